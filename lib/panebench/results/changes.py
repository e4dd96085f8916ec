"""What an agent changed in its container, between the first prompt and its end."""

from dataclasses import dataclass
from typing import Literal

from panebench.results.attempt import MOST_ORIGINALS
from panebench.results.contents import Contents, Damaged
from panebench.results.record import Row
from panebench.results.store import Store
from panebench.sandbox.snapshot import GONE, MAX_ORIGINAL_BYTES, Entry, Snapshot

_MOST_TEXT = 32 * 2**20  # of all files


@dataclass(frozen=True)
class FileState:
    form: Literal["file", "folder", "link", "other"]
    mode: int
    size: int
    text: str | None = None  # None if it is binary, very large or not kept
    link: str = ""


@dataclass(frozen=True)
class Change:
    path: str
    before: FileState | None
    after: FileState | None


@dataclass(frozen=True)
class Changes:
    files: tuple[Change, ...]
    note: str = ""  # what is missing


def changes_of(row: Row, store: Store) -> Changes | None:
    """None if the trial has no snapshot."""
    try:
        attempt = store.attempt(row)
    except Damaged as damage:
        return Changes((), f"The files are not known: {damage}.")
    if not attempt:
        return None
    if not (files := attempt.left.files):
        return Changes((), f"The files were not kept: {attempt.left.gap}.")
    reader, before = _Reader(store.contents), {**files.image, **files.start}
    changes = [
        Change(path, reader.state(path, before), reader.state(path, files.end))
        for path in sorted({*files.start, *files.end})
        if _version(path, before) != _version(path, files.end)
    ]
    is_guessed = len(files.end.keys() - files.start.keys()) > MOST_ORIGINALS
    notes = ["So many files changed that one of the image's may be shown as new."] * is_guessed
    return Changes(tuple(changes), " ".join([*notes, *reader.notes]))


def _resolved(path: str, snapshot: Snapshot) -> Entry:
    entry = snapshot.get(path, GONE)
    return snapshot.get(entry.content, entry) if entry.form == "hard link" else entry


def _version(path: str, snapshot: Snapshot) -> tuple[object, ...]:
    """A file that was only touched is no change."""
    entry = _resolved(path, snapshot)
    return entry.form, entry.mode, entry.uid, entry.gid, entry.size, entry.content


class _Reader:
    def __init__(self, contents: Contents) -> None:
        self._contents, self._room = contents, _MOST_TEXT
        self.notes: dict[str, None] = {}

    def state(self, path: str, snapshot: Snapshot) -> FileState | None:
        match entry := _resolved(path, snapshot):
            case Entry(form="gone"):
                return None
            case Entry(form="file"):
                return FileState("file", entry.mode, entry.size, self._text(entry))
            case Entry(form="folder"):
                return FileState("folder", entry.mode, 0)
            case Entry(form="link"):
                return FileState("link", entry.mode, 0, link=entry.content)
        return FileState("other", entry.mode, 0)

    def _text(self, entry: Entry) -> str | None:
        if not entry.content or entry.size > min(MAX_ORIGINAL_BYTES, self._room):
            return None
        self._room -= entry.size
        try:
            data = self._contents.read(entry.content)
        except Damaged:
            self.notes["The store has lost the contents of some files."] = None
            return None
        return None if b"\0" in data else data.decode(errors="replace")
