"""Copes with a Mac's disk, which takes several spellings for one name, and which Finder adds files to."""

import os
import re
import tempfile
import unicodedata
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from panebench.errors import PanebenchError, UsageError
from panebench.host import system

_FINDER_START = re.compile(rb"\0\0\0\x01Bud1|\0\x05\x16\x07")  # of .DS_Store, and of AppleDouble


def list_folder(folder: str | Path) -> list[str]:
    """List a folder's names in order, without the files that macOS has added."""
    names = os.listdir(folder)
    return sorted(set(names) - finder_files(folder, names))


def finder_files(folder: str | Path, names: Iterable[str]) -> set[str]:
    """Return those of a folder's files that macOS wrote for its own use. A user's may have such a name."""
    likely = (name for name in names if name == ".DS_Store" or name.startswith("._"))
    return {name for name in likely if _has_finder_format(Path(folder, name))}


def _has_finder_format(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_FINDER_START.match(file.read(8)))


def check_distinct(paths: Iterable[str], folder: Path, error: type[PanebenchError] = UsageError) -> None:
    """Raise if two of these relative paths, or of the folders above them, would be one in that folder."""
    seen: dict[tuple[str, str], str] = {}
    for path in paths:
        while path:
            path, _, name = path.rpartition("/")
            other = seen.setdefault((path, _fold(name)), name)
            if other != name and _are_one(folder, other, name):
                raise error(
                    f'this disk takes "{os.path.join(path, other)}" and "{os.path.join(path, name)}" for one '
                    "name, so it cannot hold both. Rename one of them, or run on Linux."
                )


def _are_one(folder: Path, first: str, second: str) -> bool:
    """Try whether the folder's file system takes two names for the same."""
    with tempfile.TemporaryDirectory(dir=folder) as empty:
        Path(empty, first).touch()
        return os.path.lexists(Path(empty, second))


def as_on_disk(path: Path) -> Path:
    """Spell an absolute path as its folders list it, so that it can be compared with what a walk finds."""
    if not (system.is_macos() and path.name):
        return path
    parent = as_on_disk(path.parent)
    spellings = _spellings_in(parent).get(_fold(path.name), [])
    is_other = spellings and path.name not in spellings and os.path.lexists(parent / path.name)
    return parent / (spellings[0] if is_other else path.name)


@cache
def _spellings_in(folder: Path) -> dict[str, list[str]]:
    """Group a folder's names by their folded form."""
    found: dict[str, list[str]] = {}
    for name in os.listdir(folder) if folder.is_dir() and os.access(folder, os.R_OK) else ():
        found.setdefault(_fold(name), []).append(name)
    return found


def _fold(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()
