"""Recordings, packed for a page."""

import base64
import gzip
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from panebench.results.record import Record, Row

_LARGEST = 8 << 20  # bytes of one recording; a flood of output must not sink the page
_MOST_CELLS = 1000  # columns or rows


@dataclass(frozen=True)
class Replays:
    packed: dict[str, str]  # by trial: asciicast v2, gzipped, in base64
    cut: frozenset[str] = frozenset()
    withheld: frozenset[str] = frozenset()


def collect_replays(
    records: Sequence[Record], recording: Callable[[Row], Path | None], *, attached: bool
) -> Replays:
    live = {row.trial for record in records if record.mode == "attach" for row in record.rows if row.trial}
    withheld = frozenset() if attached else frozenset(live)
    packed, cut = {}, set()
    for trial, row in {row.trial: row for record in records for row in record.rows}.items():
        if trial in withheld or not trial or (path := recording(row)) is None:
            continue
        try:
            with path.open("rb") as file:
                data = file.read(_LARGEST + 1)
        except OSError:
            continue
        if cast := _playable(data):
            packed[trial] = base64.b64encode(gzip.compress(cast, 6, mtime=0)).decode()
            if len(data) > _LARGEST:
                cut.add(trial)
    return Replays(packed, frozenset(cut), withheld)


def without_screens(record: Record) -> Record:
    """An attached ERROR's reason may quote the live pane below its first line."""
    if record.mode != "attach":
        return record
    rows = [
        row.model_copy(update={"reason": row.reason.strip().partition("\n")[0]})
        if row.result == "ERROR" and row.reason
        else row
        for row in record.rows
    ]
    return record.model_copy(update={"rows": tuple(rows)})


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
