"""Finds the records that a user means to keep, and tells what they name.

A record is searched for ids, and not parsed. So one that is from a newer release, was reformatted or is in
the middle of a merge still keeps its trials.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from panebench.agents.git import Repository
from panebench.agents.implied_files import IN_THE_STORE
from panebench.errors import RigError, UsageError
from panebench.results.files import DATED, read_record, split_reference
from panebench.results.uses import IMAGE_ID, Uses

_TRIAL = re.compile(rb'"([0-9a-f]{26})"')
_IMAGE = re.compile(IMAGE_ID.pattern.encode())  # a key can have several, under any name
_OF_A_RECORD = re.compile(rb'"(?:ts|rows)"\s*:')
_HEAD = 4096


@dataclass(frozen=True)
class Names:
    trials: frozenset[str] = frozenset()  # lenders among them
    images: frozenset[str] = frozenset()

    @classmethod
    def within(cls, text: bytes) -> "Names":
        found = (pattern.findall(text) for pattern in (_TRIAL, _IMAGE))
        return cls(*(frozenset(map(bytes.decode, names)) for names in found))

    @classmethod
    def union(cls, several: Iterable["Names"]) -> "Names":
        each = list(several)
        return cls(
            frozenset().union(*(one.trials for one in each)), frozenset().union(*(one.images for one in each))
        )


def names_in(record: Path) -> Names:
    try:
        return Names.within(_plain(record.read_bytes()))
    except OSError as error:
        raise RigError(
            f"{record} cannot be read: {error.strerror}. It may name trials to keep, so nothing is removed."
        ) from None


@dataclass(frozen=True)
class Baselines:
    own: list[Path]  # of this project
    paths: frozenset[Path]  # of all
    names: Names


def find_baselines(store: Path, references: Sequence[str], projects: Iterable[Uses]) -> Baselines:
    """Other projects have images on this machine too, and may share the store."""
    for reference in references:
        read_record(reference)  # a mistyped name must not cost its trials
        if not split_reference(reference)[0].is_file():
            raise UsageError(f"{reference}: a record to spare must be a file.")
    own = {*(split_reference(one)[0].resolve() for one in references), *_baselines_of(Path.cwd(), store)}
    theirs = {path for uses in projects for path in _baselines_of(uses.project, uses.store)}
    return Baselines(sorted(own), frozenset(own | theirs), Names.union(map(names_in, own | theirs)))


def _baselines_of(project: Path, store: Path | None) -> list[Path]:
    """Those that git tracks, and those with a name of the user's in the store or at the project's top."""
    nearby = [*_files_in(project, "*.json"), *_files_in(project / "results", "*.json")]
    named = [
        path
        for path in (*nearby, *_in_the_store(store))
        if path.is_symlink() or not DATED.fullmatch(path.name)
    ]
    tracked = [path for folder in dict.fromkeys((project, store)) if folder for path in _tracked(folder)]
    return sorted({path.resolve() for path in (*named, *tracked) if _may_be_a_record(path)})


def _files_in(folder: Path, pattern: str) -> list[Path]:
    with suppress(OSError):
        return list(folder.glob(pattern))
    return []


def _in_the_store(store: Path | None) -> Iterator[Path]:
    if not store:
        return
    yield from _files_in(store, "*")
    for parent, folders, files in os.walk(store):
        ours = IN_THE_STORE if parent == str(store) else ()
        folders[:] = [name for name in folders if name not in ours and not name.startswith(".")]
        yield from (Path(parent, name) for name in files if name.endswith(".json"))


def _tracked(folder: Path) -> list[Path]:
    """We find the repository ourselves: git fails alike where there is none, and where it refuses one."""
    above = (real := folder.resolve(), *real.parents) if os.path.isdir(folder) else ()
    if not (top := next(filter(_is_a_checkout, above), None)):
        return []
    try:
        return Repository.holding(top / "any").tracked_files("*.json")
    except (UsageError, OSError) as error:
        raise RigError(f"git may track baselines in {top}, so nothing is removed: {error}") from None


def _is_a_checkout(folder: Path) -> bool:
    return os.path.isfile(folder / ".git") or os.path.isfile(folder / ".git/HEAD")


def _may_be_a_record(path: Path) -> bool:
    if not os.path.isfile(path):  # a pipe would never end
        return False
    if path.name.startswith("baseline"):
        return True
    with suppress(OSError), path.open("rb") as file:
        return bool(_OF_A_RECORD.search(_plain(file.read(_HEAD))))
    return False


def _plain(text: bytes) -> bytes:
    """Ids are ASCII, also in UTF-16."""
    return text.replace(b"\0", b"")
