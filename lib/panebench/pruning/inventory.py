"""Lists the baselines that a user means to keep, and the trials, records and files that a store holds.

What a link leads to is read, as runs read it, but is never ours to remove.
"""

import gzip
import json
import os
import re
import stat
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from panebench.agents.harness import STORE_FOLDERS
from panebench.errors import RigError, UsageError
from panebench.host.file_names import list_folder
from panebench.host.git import Repository
from panebench.results import attempt
from panebench.results.files import DATED, read_record, split_reference, try_read_record
from panebench.results.lookup import AttemptIndex, AttemptPointer
from panebench.results.pruned import TOMBSTONE, key_in_any_image
from panebench.results.store import FORMAT, ROW, SNAPSHOT, TRIAL_FILES, Store
from panebench.results.uses import IMAGE_ID

_KEY = "[0-9a-f]{32}"
_TRIAL = "[0-9a-f]{26}"
_FOLDER = re.compile(
    rf"trials/(?P<graded>{_KEY})|ungraded/{_TRIAL}"
    rf"|aside/(?P<aside>{_KEY})/(?:again-)*(?P<why>forced|invalid|second)-(?:{_TRIAL}|[0-9a-f]{{16}})"
)
_POINTER = re.compile(rf"attempts/{_KEY}/{_KEY}\.(?:json|[0-9a-f]{{16}})")
_HASH = re.compile(f'"({attempt.NAME.pattern})"'.encode())
# A key can have several images, under any name, so an image's id counts wherever it stands.
_IDS = (re.compile(f'"({_TRIAL})"'.encode()), re.compile(IMAGE_ID.pattern.encode()))
_RECORD_FIELD = re.compile(rb'"(?:ts|rows)"\s*:')


def ids_in_record(record: Path) -> frozenset[str]:
    """Return the ids of the trials and images that a record names.

    It is searched, and not parsed. So one that is from a newer release, was reformatted or is in the middle
    of a merge still keeps its trials.
    """
    try:
        return _find_ids(record.read_bytes().replace(b"\0", b""))  # it may be UTF-16
    except OSError as error:
        raise RigError(
            f"{record} cannot be read: {error.strerror}. It may name trials to keep, so nothing is removed."
        ) from None


def _find_ids(text: bytes) -> frozenset[str]:
    """Return all that looks like the id of a trial or an image."""
    return frozenset(found.decode() for pattern in _IDS for found in pattern.findall(text))


def find_own_baselines(store: Path, references: Sequence[str]) -> set[Path]:
    """Return the records that the user named to spare, and the baselines of the current project."""
    named = set()
    for reference in references:
        read_record(reference)  # a mistyped name must not cost its trials
        if not (path := split_reference(reference)[0]).is_file():
            raise UsageError(f"{reference}: a record to spare must be a file.")
        named.add(path.resolve())
    return named | find_baselines(Path.cwd(), store)


def find_baselines(project: Path, store: Path | None) -> set[Path]:
    """Return a project's records that git tracks, and those that the user has named and kept nearby."""
    nearby = [*_glob(project, "*.json"), *_glob(project / "results", "*.json")]
    tracked = _git_tracked_files(project)
    if store:
        tracked += _git_tracked_files(store)
        nearby += _glob(store, "*")
        for parent, folders, files in os.walk(store):  # the folders that the user made there
            ours = STORE_FOLDERS if parent == str(store) else ()
            folders[:] = [name for name in folders if name not in ours and not name.startswith(".")]
            nearby += [Path(parent, name) for name in files if name.endswith(".json")]
    named = [path for path in nearby if path.is_symlink() or not DATED.fullmatch(path.name)]
    return {path.resolve() for path in (*named, *tracked) if _may_be_a_record(path)}


def _glob(folder: Path, pattern: str) -> list[Path]:
    """List what matches in a folder, which is nothing if it cannot be read."""
    with suppress(OSError):
        return list(folder.glob(pattern))
    return []


def _git_tracked_files(folder: Path) -> list[Path]:
    """Return the JSON files that git tracks in the repository around a folder, if there is one."""
    if not os.path.isdir(folder):
        return []
    # We find the repository ourselves: git fails alike where there is none, and where it refuses one.
    for top in (folder.resolve(), *folder.resolve().parents):
        if os.path.isfile(top / ".git") or os.path.isfile(top / ".git/HEAD"):
            try:
                return Repository.containing(top).tracked_files("*.json")
            except (UsageError, OSError) as error:
                raise RigError(f"git may track baselines in {top}, so nothing is removed: {error}") from None
    return []


def _may_be_a_record(path: Path) -> bool:
    """Return whether a file's name or start looks like a run record's."""
    if not os.path.isfile(path):  # a pipe would never end
        return False
    if path.name.startswith("baseline"):
        return True
    with suppress(OSError), path.open("rb") as file:
        return bool(_RECORD_FIELD.search(file.read(4096).replace(b"\0", b"")))  # it may be UTF-16
    return False


@dataclass(frozen=True)
class Item:
    path: Path
    size: int  # on the disk
    time: float  # when it was written, or last reused
    is_ours: bool  # we made it, so we may remove it


@dataclass(frozen=True)
class StoredTrial(Item):
    """One grade of an attempt, or an ERROR."""

    trial: str  # empty if its row is damaged
    key: str
    key_in_any_image: str
    ids: frozenset[str]  # of itself, its lender and its images
    task: str
    is_reusable: bool
    needs_mark: bool  # it is reusable or was forced aside, so a rerun must be marked as a second try


def list_trials(store: Store) -> list[StoredTrial]:
    folders = (path for place in ("trials/*", "ungraded/*", "aside/*/*") for path in store.root.glob(place))
    return [_read_trial_folder(store.root, folder) for folder in sorted(folders) if os.path.isdir(folder)]


def _read_trial_folder(root: Path, folder: Path) -> StoredTrial:
    """Describe a trial's folder, even a damaged one. It is ours only if everything in it is."""
    name = _FOLDER.fullmatch(folder.relative_to(root).as_posix())
    is_tombstone = bool(TOMBSTONE.fullmatch(folder.name))  # of a `prune` that did not finish
    is_ours = bool(name or is_tombstone) and is_direct(root, folder)
    text = b""
    trial = task = loose_key = ""
    known = set(TRIAL_FILES)
    try:
        text = (folder / ROW).read_bytes()
        data = json.loads(text)
        is_ours &= data["format"] == FORMAT
        known |= set(data["sizes"])
        trial, task = str(data["row"]["trial"]), str(data["row"]["id"])
        loose_key = key_in_any_image(data["row"]["parts"])
    except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
        pass
    except OSError:
        is_ours = False
    try:
        files = {name: (folder / name).lstat() for name in list_folder(folder)}
    except OSError:
        files, is_ours = {}, False
    is_ours &= files.keys() <= known and all(stat.S_ISREG(one.st_mode) for one in files.values())
    own = folder.stat()
    parts = name.groupdict("") if name else {}
    return StoredTrial(
        folder,
        sum(one.st_blocks * 512 for one in (own, *files.values())),
        0 if is_tombstone else own.st_mtime,
        is_ours,
        "" if is_tombstone else trial,
        parts.get("graded") or parts.get("aside", ""),
        loose_key,
        _find_ids(text),
        task,
        is_reusable=bool(trial and parts.get("graded")),
        needs_mark=bool(trial and parts.get("graded")) or parts.get("why") == "forced",
    )


def list_dated_records(store: Store) -> list[Item]:
    """List the files in a store that have the kind of name that a run gives its record."""
    paths = sorted(store.root.glob("*"))
    return [_file_item(store.root, path) for path in paths if DATED.fullmatch(path.name)]


def is_our_record(path: Path) -> bool:
    """Return whether a file is a run record in a format that we can read, and that we wrote."""
    record = try_read_record(path)
    return record is not None and record.format is not None


def list_contents(store: Store) -> list[Item]:
    """List the stored contents of files, which snapshots refer to by hash."""
    paths = store.contents.folder.glob("*")
    ours = (p for p in paths if attempt.NAME.fullmatch(p.name) or attempt.HALF_WRITTEN.fullmatch(p.name))
    return [_file_item(store.root, path) for path in ours]


def list_pointers(store: Store) -> Iterator[tuple[Item, AttemptPointer | None]]:
    """Yield each file of the index of attempts with its pointer, which is None if it is damaged."""
    for path in AttemptIndex(store).folder.glob("*/*"):
        if _POINTER.fullmatch(path.relative_to(store.root).as_posix()):
            pointer = AttemptPointer.try_read(path) if os.path.isfile(path) else None
            yield _file_item(store.root, path), pointer


def contents_used_by(trial: StoredTrial) -> set[str]:
    """Return every hash in a trial's snapshot, whatever its format. Raise OSError if it is unreadable."""
    snapshot = trial.path / SNAPSHOT
    if not os.path.isfile(snapshot) and os.access(trial.path, os.X_OK):
        return set()
    packed = snapshot.read_bytes()
    with suppress(OSError, EOFError, zlib.error):  # a damaged one is of no use
        return set(map(bytes.decode, _HASH.findall(gzip.decompress(packed))))
    return set()


def _file_item(root: Path, path: Path) -> Item:
    """Describe a file of the store at `root`. Only a plain file with no link on its way is ours."""
    try:
        found = path.lstat()
    except FileNotFoundError:  # a live run has just renamed it
        return Item(path, 0, 0, is_ours=False)
    is_ours = stat.S_ISREG(found.st_mode) and is_direct(root, path)
    return Item(path, found.st_blocks * 512, found.st_mtime, is_ours)


def is_direct(root: Path, path: Path) -> bool:
    """Return whether the way from the store's root to a path has no link in it."""
    inner = path.relative_to(root)
    return not any((root / part).is_symlink() for part in (inner, *inner.parents[:-1]))
