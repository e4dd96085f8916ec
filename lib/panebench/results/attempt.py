"""What is kept of a launched attempt to show, enter and regrade it: its files, and what its checks found."""

import gzip
import hashlib
import json
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import Field

from panebench.errors import RigError
from panebench.results.files import write_atomically
from panebench.sandbox.snapshot import GONE, Entry, Snapshot
from panebench.values import Value

FORMAT = 1
MAX_ORIGINALS = 2000  # paths that are looked up in the image
Originals = Mapping[str, Mapping[str, Mapping[str, str]]]  # by the path that `unchanged` names, its listing
NAME = re.compile(r"[0-9a-f]{64}")
HALF_WRITTEN = re.compile(rf"{NAME.pattern}\.[0-9a-f]{{16}}")


class Finding(Value):
    """What one check found."""

    step: int  # counted from 1
    check: str  # as a spec has it, with its placeholders filled
    holds: bool | None  # None: it did not run
    found: str = ""


class Findings(Value):
    findings: tuple[Finding, ...]
    rules: dict[str, Finding] = Field({})  # by name. Here a `holds` of None says that we cannot tell.


class DamagedSnapshot(RigError):
    """A snapshot is not as it was stored."""


class Contents:
    """The contents of the files in snapshots, each stored once and named by its hash."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def keep(self, data: bytes) -> str:
        """Store the data unless an intact copy is there, and return its name."""
        name = hashlib.sha256(data).hexdigest()
        try:
            self.read(name)
        except DamagedSnapshot:
            write_atomically(self.folder / name, data)
        return name

    def read(self, name: str) -> bytes:
        with suppress(OSError):
            if NAME.fullmatch(name):
                data = (self.folder / name).read_bytes()
                if hashlib.sha256(data).hexdigest() == name:
                    return data
        raise DamagedSnapshot("a file of its snapshot is missing from the store, or damaged")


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
    has_died: bool = False  # the agent exited in it


@dataclass(frozen=True)
class Files:
    start: Snapshot  # before the first prompt
    end: Snapshot  # before the last checks
    image: Snapshot = field(default_factory=dict)  # the image's files that the agent replaced or removed

    @property
    def hashes(self) -> set[str]:
        """The names in `Contents` of all these files."""
        entries = (*self.start.values(), *self.end.values(), *self.image.values())
        return {entry.content for entry in entries if entry.form == "file" and entry.content}


@dataclass(frozen=True)
class FinalState:
    """The container, as the agent left it."""

    files: Files | None
    gap: str = ""  # why the files are not the whole state of the container
    originals: Originals = field(default_factory=dict)
    agent_state: Sequence[str] = ()  # patterns, as in a .gitignore at the root, for the agent's own files
    # The paths that only the checks of earlier steps changed, each with its entry's `changed` after them.
    by_checks: Mapping[str, int] | None = None  # None: it was not noted


@dataclass(frozen=True)
class Attempt:
    turn: LastTurn
    final_state: FinalState
    values: Mapping[str, str]  # of `vary`

    def packed(self) -> bytes:
        """Return the attempt as the gzipped JSON that `unpack_attempt` reads."""
        turn = vars(self.turn) | {"findings": [finding.model_dump() for finding in self.turn.findings]}
        files = self.final_state.files
        state = vars(self.final_state) | {"files": files and vars(files)}
        data = {"format": FORMAT, "values": self.values, "turn": turn, "left": state}
        return gzip.compress(json.dumps(data, separators=(",", ":")).encode(), 1)


def unpack_attempt(packed: bytes) -> Attempt:
    try:
        data = json.loads(gzip.decompress(packed))
        if data["format"] != FORMAT:
            raise DamagedSnapshot("its snapshot is from a newer panebench")
        turn, state = data["turn"], data["left"]
        findings = tuple(map(Finding.model_validate, turn.pop("findings", ())))
        snapshots = {
            name: {path: Entry(*fields) for path, fields in entries.items()}
            for name, entries in (state.pop("files") or {}).items()
        }
        files = Files(**snapshots) if snapshots else None
        return Attempt(LastTurn(**turn, findings=findings), FinalState(files, **state), data["values"])
    except (OSError, EOFError, zlib.error, ValueError, LookupError, TypeError, AttributeError):
        raise DamagedSnapshot("its snapshot is damaged") from None


def pair_entries(files: Files) -> Iterator[tuple[str, Entry, Entry]]:
    """Yield each path in the snapshots, with what was there before the first prompt and at the end."""
    visible = {path: entry for path, entry in files.image.items() if not _hides(files.start, path)}
    before = {**visible, **files.start}
    for path in sorted({*files.start, *files.end}):
        yield path, _follow_hard_link(path, before), _follow_hard_link(path, files.end)


def _hides(snapshot: Snapshot, path: str) -> bool:
    """Return whether a folder above the path was removed or replaced, and the image's file with it."""
    above = filter(None, (snapshot.get(str(folder)) for folder in Path(path).parents))
    return any(entry.form != "folder" or entry.is_opaque for entry in above)


def _follow_hard_link(path: str, snapshot: Snapshot) -> Entry:
    entry = snapshot.get(path, GONE)
    return snapshot.get(entry.content, entry) if entry.form == "hard link" else entry
