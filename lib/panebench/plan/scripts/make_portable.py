"""Frees an installed folder from its image. It runs there, on the sandbox image's Python.

Each link from the folder to a program of the image, such as a virtual environment's python3, is turned to a
copy inside the folder. The copy brings its libraries and their loader, so it needs nothing of another image.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from shlex import quote

FOLDER = Path(sys.argv[1])
OWN = FOLDER / ".portable"
PYTHON = Path(sys.executable).resolve()
# What a compiled module may want of the C library's other files must not come from the task's image.
OF_LIBC = re.compile(r"lib(m|dl|rt|util|pthread|resolv|gcc_s)\.so\.\d+")


def copy_libraries(files: list[Path]) -> Path | None:
    """Gives the loader, unless all of them are static."""
    listed = subprocess.run(["ldd", *files], capture_output=True, text=True, check=False).stdout
    needed = {Path(path) for path in re.findall(r"=> (/\S+) \(", listed)}
    for libc in [path for path in needed if path.name.startswith("libc.so")]:
        needed |= {path for path in libc.parent.iterdir() if OF_LIBC.fullmatch(path.name)}
    for library in needed:
        if not library.resolve().is_relative_to(FOLDER):
            shutil.copy2(library, OWN / "lib" / library.name)
    return next(map(Path, re.findall(r"^\s(/\S+) \(", listed, re.MULTILINE)), None)


def copy_program(program: Path) -> Path:
    """Gives what starts it. LD_LIBRARY_PATH would reach the agent's commands, so the loader gets a flag."""
    starter = OWN / "bin" / program.name
    if starter.exists():
        return starter
    if not (loader := copy_libraries([program])):
        return Path(shutil.copy2(program, starter))
    copy = shutil.copy2(program, OWN / "programs" / program.name)
    named = shutil.copy2(loader, OWN / "loaders" / program.name)  # a process is named after it
    words = f'{quote(str(named))} --library-path {quote(str(OWN / "lib"))} --argv0 "$0" {quote(str(copy))}'
    starter.write_text(f'#!/bin/sh\nexec {words} "$@"\n')
    starter.chmod(0o755)
    return starter


def copy_python() -> None:
    library = Path(sysconfig.get_path("stdlib"))
    left_out = shutil.ignore_patterns("config-*", "test", "sitecustomize.py", "EXTERNALLY-MANAGED")
    shutil.copytree(library, OWN / "lib" / library.name, ignore=left_out, ignore_dangling_symlinks=True)
    (OWN / "bin/python3").symlink_to(copy_program(PYTHON).name)
    copy_libraries(list(FOLDER.rglob("*.so")))
    for settings in FOLDER.rglob("pyvenv.cfg"):
        if (settings.parent / "bin/python3").resolve() == PYTHON:
            settings.write_text(re.sub(r"(?m)^home = .*", f"home = {OWN / 'bin'}", settings.read_text()))


def main() -> None:
    if FOLDER.resolve() != FOLDER or not (FOLDER.is_dir() and any(FOLDER.iterdir())):
        sys.exit(f"{FOLDER}, which the profile names as portable, is no folder that its install fills.")
    links = [path for path in FOLDER.rglob("*") if path.is_symlink()]
    targets = {link: link.resolve() for link in links if link.is_file() and os.access(link, os.X_OK)}
    for name in ("bin", "lib", "loaders", "programs"):
        (OWN / name).mkdir(parents=True)
    copy_python()  # for the relay too
    for link, target in targets.items():
        if not target.is_relative_to(FOLDER):
            link.unlink()
            link.symlink_to(copy_program(target))


if __name__ == "__main__":
    main()
