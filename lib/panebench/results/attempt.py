"""What is kept of a launched attempt, so that it can be shown, entered and graded again."""

import dataclasses
import gzip
import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field

from panebench.results.contents import Damaged
from panebench.results.findings import Finding
from panebench.sandbox.snapshot import Entry, Snapshot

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
class Left:
    """The container, as the agent left it."""

    files: Files | None
    gap: str = ""  # why they are not its whole state
    originals: Originals = field(default_factory=dict)


@dataclass(frozen=True)
class Attempt:
    turn: LastTurn
    left: Left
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


def unpacked(packed: bytes) -> Attempt:
    try:
        data = json.loads(gzip.decompress(packed))
        if data["format"] != FORMAT:
            raise Damaged("its snapshot is from a newer panebench")
        turn, left = LastTurn(**data["turn"]), Left(**data["left"])
        snapshots = {
            name: {path: Entry(*fields) for path, fields in entries.items()}
            for name, entries in (data["left"]["files"] or {}).items()
        }
        findings = tuple(map(Finding.model_validate, turn.findings))
        left = dataclasses.replace(left, files=Files(**snapshots) if snapshots else None)
        return Attempt(dataclasses.replace(turn, findings=findings), left, data["values"])
    except (OSError, EOFError, zlib.error, ValueError, LookupError, TypeError, AttributeError):
        raise Damaged("its snapshot is damaged") from None
