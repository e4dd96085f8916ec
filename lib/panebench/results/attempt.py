"""What is kept of a launched attempt, so that it can be shown, entered and graded again."""

import dataclasses
import gzip
import hashlib
import json
import re
import secrets
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from panebench.errors import RigError
from panebench.sandbox.snapshot import GONE, MAX_ORIGINAL_BYTES, Entry, Snapshot
from panebench.values import Value


class Finding(Value):
    step: int  # counted from 1
    check: str  # as a spec has it, with its placeholders filled
    holds: bool | None  # None: it did not run
    found: str = ""


class Findings(Value):
    findings: tuple[Finding, ...]


NAME = re.compile(r"[0-9a-f]{64}")
HALF_WRITTEN = re.compile(rf"{NAME.pattern}\.[0-9a-f]{{16}}")


class DamagedSnapshot(RigError):
    """A snapshot is not as it was stored."""


class Contents:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def keep(self, data: bytes) -> str:
        """A damaged copy is replaced."""
        path = self.folder / hashlib.sha256(data).hexdigest()
        with suppress(OSError):
            if path.read_bytes() == data:
                return path.name
        self.folder.mkdir(parents=True, exist_ok=True)
        written = path.with_suffix(f".{secrets.token_hex(8)}")
        written.write_bytes(data)
        written.replace(path)
        return path.name

    def read(self, name: str) -> bytes:
        with suppress(OSError):
            if NAME.fullmatch(name):
                data = (self.folder / name).read_bytes()
                if hashlib.sha256(data).hexdigest() == name:
                    return data
        raise DamagedSnapshot("a file of its snapshot is missing from the store, or damaged")


FORMAT = 1
MOST_ORIGINALS = 2000  # paths that are looked up in the image
Originals = Mapping[str, Mapping[str, Mapping[str, str]]]  # by the path that `unchanged` names, its listing


@dataclass(frozen=True)
class LastTurn:
    """What a grade takes from the conversation."""

    step: int  # counted from 0
    timed_out: bool = False
    missed_interrupt: bool = False
    message: str | None = ""  # the closing one. None if we could not read it.
    asked: bool | None = None
    earned: float = 0.0  # by the steps before the task's last
    findings: tuple[Finding, ...] = ()  # likewise


@dataclass(frozen=True)
class Files:
    start: Snapshot  # before the first prompt
    end: Snapshot  # before the last checks
    image: Snapshot = field(default_factory=dict)  # what the agent replaced or removed of it

    @property
    def hashes(self) -> set[str]:
        entries = (*self.start.values(), *self.end.values(), *self.image.values())
        return {entry.content for entry in entries if entry.form == "file" and entry.content}


@dataclass(frozen=True)
class FinalState:
    """The container, as the agent left it."""

    files: Files | None
    gap: str = ""  # why they are not its whole state
    originals: Originals = field(default_factory=dict)


@dataclass(frozen=True)
class Attempt:
    turn: LastTurn
    left: FinalState
    values: Mapping[str, str]  # of `vary`

    def packed(self) -> bytes:
        findings = [finding.model_dump() for finding in self.turn.findings]
        data = {
            "format": FORMAT,
            "values": self.values,
            "turn": vars(self.turn) | {"findings": findings},
            "left": vars(self.left) | {"files": self.left.files and vars(self.left.files)},
        }
        return gzip.compress(json.dumps(data, separators=(",", ":")).encode(), 1)


def unpack_attempt(packed: bytes) -> Attempt:
    try:
        data = json.loads(gzip.decompress(packed))
        if data["format"] != FORMAT:
            raise DamagedSnapshot("its snapshot is from a newer panebench")
        turn, left = LastTurn(**data["turn"]), FinalState(**data["left"])
        snapshots = {
            name: {path: Entry(*fields) for path, fields in entries.items()}
            for name, entries in (data["left"]["files"] or {}).items()
        }
        findings = tuple(map(Finding.model_validate, turn.findings))
        left = dataclasses.replace(left, files=Files(**snapshots) if snapshots else None)
        return Attempt(dataclasses.replace(turn, findings=findings), left, data["values"])
    except (OSError, EOFError, zlib.error, ValueError, LookupError, TypeError, AttributeError):
        raise DamagedSnapshot("its snapshot is damaged") from None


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


def find_changes(attempt: Attempt, contents: Contents) -> Changes:
    if not (files := attempt.left.files):
        return Changes((), f"The files were not kept: {attempt.left.gap}.")
    reader, before = _Reader(contents), {**files.image, **files.start}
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
        except DamagedSnapshot:
            self.notes["The store has lost the contents of some files."] = None
            return None
        return None if b"\0" in data else data.decode(errors="replace")
