"""Lists what a store holds. What a link leads to is read, as runs read it, but is never ours to remove."""

import gzip
import json
import os
import re
import stat
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from panebench.agents.git import Repository
from panebench.agents.implied_files import STORE_FOLDERS
from panebench.errors import RigError, UsageError
from panebench.results import attempt
from panebench.results.files import DATED, read_record, split_reference
from panebench.results.lookup import AttemptIndex, AttemptPointer
from panebench.results.pruned import TOMBSTONE, key_in_any_image
from panebench.results.store import FORMAT, ROW, SNAPSHOT, TRIAL_FILES, Store
from panebench.results.uses import IMAGE_ID, Uses

_QUOTED_TRIAL = re.compile(rb'"([0-9a-f]{26})"')
_IMAGE = re.compile(IMAGE_ID.pattern.encode())  # a key can have several, under any name
_OF_A_RECORD = re.compile(rb'"(?:ts|rows)"\s*:')
_HEAD = 4096


@dataclass(frozen=True)
class Names:
    trials: frozenset[str] = frozenset()  # lenders among them
    images: frozenset[str] = frozenset()

    @classmethod
    def within(cls, text: bytes) -> "Names":
        found = (pattern.findall(text) for pattern in (_QUOTED_TRIAL, _IMAGE))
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
        ours = STORE_FOLDERS if parent == str(store) else ()
        folders[:] = [name for name in folders if name not in ours and not name.startswith(".")]
        yield from (Path(parent, name) for name in files if name.endswith(".json"))


def _tracked(folder: Path) -> list[Path]:
    """We find the repository ourselves: git fails alike where there is none, and where it refuses one."""
    above = (real := folder.resolve(), *real.parents) if os.path.isdir(folder) else ()
    if not (top := next(filter(_is_a_checkout, above), None)):
        return []
    try:
        return Repository.containing(top / "any").tracked_files("*.json")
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


_KEY, _TRIAL = "[0-9a-f]{32}", "[0-9a-f]{26}"
_FOLDER = re.compile(
    rf"trials/(?P<graded>{_KEY})|ungraded/{_TRIAL}"
    rf"|aside/(?P<aside>{_KEY})/(?:again-)*(?P<why>forced|invalid|second)-(?:{_TRIAL}|[0-9a-f]{{16}})"
)
_POINTER = re.compile(rf"attempts/{_KEY}/{_KEY}\.(?:json|[0-9a-f]{{16}})")
_HASH = re.compile(f'"({attempt.NAME.pattern})"'.encode())


@dataclass(frozen=True)
class Item:
    path: Path
    size: int  # on the disk
    time: float  # when it was written, or last reused
    is_ours: bool


@dataclass(frozen=True)
class StoredTrial(Item):
    """One grade of an attempt, or an ERROR."""

    trial: str  # empty if its row is damaged
    key: str
    key_in_any_image: str
    names: Names  # itself, its lender and its image
    task: str
    is_standing: bool  # a run would reuse it
    needs_mark: bool  # it stands, or was forced aside, so a rerun of it is a second try


def trials_in(store: Store) -> list[StoredTrial]:
    folders = (path for place in ("trials/*", "ungraded/*", "aside/*/*") for path in store.root.glob(place))
    return [_trial(store.root, folder) for folder in sorted(folders) if os.path.isdir(folder)]


def _trial(root: Path, folder: Path) -> StoredTrial:
    """It is ours only if all in it is."""
    name = _FOLDER.fullmatch(folder.relative_to(root).as_posix())
    is_tombstone = bool(TOMBSTONE.fullmatch(folder.name))  # of a `prune` that did not finish
    is_ours = bool(name or is_tombstone) and is_direct(root, folder)
    text, trial, task, loose_key, known = b"", "", "", "", {*TRIAL_FILES}
    try:
        data = json.loads(text := (folder / ROW).read_bytes())
        is_ours &= data["format"] == FORMAT
        known |= set(data["sizes"])
        trial, task = str(data["row"]["trial"]), str(data["row"]["id"])
        loose_key = key_in_any_image(data["row"]["parts"])
    except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
        pass
    except OSError:
        is_ours = False
    try:
        files = {path.name: path.lstat() for path in folder.iterdir()}
    except OSError:
        files, is_ours = {}, False
    is_ours &= files.keys() <= known and all(stat.S_ISREG(one.st_mode) for one in files.values())
    own, parts = folder.stat(), name.groupdict("") if name else {}
    return StoredTrial(
        folder,
        sum(map(_size, (own, *files.values()))),
        0 if is_tombstone else own.st_mtime,
        is_ours,
        "" if is_tombstone else trial,
        parts.get("graded") or parts.get("aside", ""),
        loose_key,
        Names.within(text),
        task,
        is_standing=bool(trial and parts.get("graded")),
        needs_mark=bool(trial and parts.get("graded")) or parts.get("why") == "forced",
    )


def records_in(store: Store) -> list[Item]:
    """Those under a name that we gave."""
    return [_file(store.root, path) for path in sorted(store.root.glob("*")) if DATED.fullmatch(path.name)]


def is_our_record(path: Path) -> bool:
    with suppress(UsageError):
        return read_record(path).format is not None
    return False


def contents_in(store: Store) -> list[Item]:
    paths = store.contents.folder.glob("*")
    ours = (p for p in paths if attempt.NAME.fullmatch(p.name) or attempt.HALF_WRITTEN.fullmatch(p.name))
    return [_file(store.root, path) for path in ours]


def pointers_in(store: Store) -> Iterator[tuple[Item, AttemptPointer | None]]:
    """None for one that is damaged or half written."""
    for path in AttemptIndex(store).folder.glob("*/*"):
        if _POINTER.fullmatch(path.relative_to(store.root).as_posix()):
            item, pointer = _file(store.root, path), None
            with suppress(OSError, ValueError):
                pointer = (
                    AttemptPointer.model_validate_json(path.read_bytes()) if os.path.isfile(path) else None
                )
            yield item, pointer


def contents_of(trial: StoredTrial) -> set[str]:
    """Any hash in its snapshot, whatever the format. Raises OSError if that cannot be read."""
    if not os.path.isfile(snapshot := trial.path / SNAPSHOT) and os.access(trial.path, os.X_OK):
        return set()
    packed = snapshot.read_bytes()
    with suppress(OSError, EOFError, zlib.error):  # a damaged one is of no use
        return set(map(bytes.decode, _HASH.findall(gzip.decompress(packed))))
    return set()


def _file(root: Path, path: Path) -> Item:
    try:
        found = path.lstat()
    except FileNotFoundError:  # a live run has just renamed it
        return Item(path, 0, 0, is_ours=False)
    return Item(path, _size(found), found.st_mtime, stat.S_ISREG(found.st_mode) and is_direct(root, path))


def is_direct(root: Path, path: Path) -> bool:
    """No link leads to it from the store."""
    inner = path.relative_to(root)
    return not any((root / part).is_symlink() for part in (inner, *inner.parents[:-1]))


def _size(found: os.stat_result) -> int:
    return found.st_blocks * 512
