"""Recordings, packed for a page."""

import base64
import gzip
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass

from panebench.reports.archive import Archive
from panebench.results.record import Record

_LARGEST = 8 << 20  # bytes of one recording; a flood of output must not sink the page
_MOST_CELLS = 1000  # columns or rows


@dataclass(frozen=True)
class Replay:
    number: int  # its place in the page
    packed: str  # asciicast v2, gzipped, in base64
    is_cut: bool


def collect_replays(records: Sequence[Record], archive: Archive) -> dict[str, Replay]:
    """By trial. Rows that share one, as a reused or regraded row does, share its replay."""
    replays: dict[str, Replay] = {}
    for row in (row for record in records for row in record.rows):
        if row.trial in replays or (path := archive.recording(row)) is None:
            continue
        try:
            with path.open("rb") as file:
                data = file.read(_LARGEST + 1)
        except OSError:
            continue
        if cast := _playable(data):
            packed = base64.b64encode(gzip.compress(cast, 6, mtime=0)).decode()
            replays[row.trial] = Replay(len(replays), packed, is_cut=len(data) > _LARGEST)
    return replays


def _playable(data: bytes) -> bytes | None:
    """The recording's size and whole output events. Its header may name a command or an environment."""
    first, *lines = data.decode(errors="replace").split("\n")
    header = _parsed(first)
    if not isinstance(header, dict) or header.get("version") != 2:
        return None
    size = {name: header.get(name) for name in ("width", "height")}
    if not all(isinstance(cells, int) and 0 < cells <= _MOST_CELLS for cells in size.values()):
        return None
    events = [line for line in lines if _is_shown(_parsed(line))]
    return "\n".join([json.dumps({"version": 2, **size}), *events, ""]).encode() if events else None


def _parsed(line: str) -> object:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _is_shown(event: object) -> bool:
    match event:
        case [float() | int() as time, "o" | "r" | "m", str()]:
            return 0 <= time < math.inf
    return False
