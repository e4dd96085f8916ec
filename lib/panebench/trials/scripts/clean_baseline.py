"""Prints what clean_python.py must know of the working directory as it was before the prompt."""

from __future__ import annotations

import binascii
import importlib.util
import marshal
import os
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress

SETTINGS = {"conftest.py", "pyproject.toml", "tox.ini", "setup.cfg", "entry_points.txt"}
SETTINGS |= {"pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"}
MAX_BYTES = 40_000  # bytes, compressed. Each check is sent them, and each Python of a check unpacks them.


def walk(root: str) -> Iterator[tuple[str, list[str], list[str]]]:
    """Walk a folder as os.walk does, but not into hidden folders, installed packages, /proc or /sys."""
    for folder, folders, files in os.walk(os.path.realpath(os.path.expanduser(root))):
        folders[:] = [name for name in folders if not name.endswith(("_modules", "-packages"))]
        folders[:] = [n for n in folders if n[0] != "." and os.path.join(folder, n) not in ("/proc", "/sys")]
        yield folder, folders, files


def read_settings(paths: set[str]) -> dict[str, bytes]:
    """Return the content of as many of these files as fit into `MAX_BYTES`, the least nested first."""
    found, bytes_left = {}, MAX_BYTES
    for path in sorted(filter(os.path.isfile, paths), key=lambda path: (path.count("/"), path)):
        with suppress(OSError), open(path, "rb") as file:
            text = file.read(100 * MAX_BYTES)
            size = len(zlib.compress(os.fsencode(path) + text))
            if size <= bytes_left and not file.read(1):
                found[path], bytes_left = text, bytes_left - size
    return found


def main() -> None:
    """Print the time, the task's modules that shadow others, and its pytest settings, packed in one line."""
    settings, modules = set(), set()
    for root in (".", *sys.argv[1].split()):  # the working directory, and the folders that checks name
        for folder, folders, files in walk(root):
            settings |= {os.path.join(folder, name) for name in SETTINGS.intersection(files)}
            if root == "." and "__init__.py" not in files:
                modules |= {name[:-3] for name in files if name.endswith(".py")}
                modules |= {name for name in folders if os.path.exists(f"{folder}/{name}/__init__.py")}
    shadows = [n for n in modules if n.isidentifier() and n != "__main__" and importlib.util.find_spec(n)]
    baseline = marshal.dumps((time.time(), shadows, read_settings(settings)), 2)
    print("baseline", binascii.b2a_base64(zlib.compress(baseline)).decode(), end="")
    time.sleep(0.02)  # the clock that stamps files lags by up to a tick


main()
