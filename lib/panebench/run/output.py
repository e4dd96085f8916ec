"""Decides whether a run's record may go to --out, so that it replaces nothing of more worth."""

import os
from pathlib import Path

from panebench.errors import UsageError
from panebench.results.files import holds_data, try_read_record
from panebench.results.record import Record, Row


def check_out(out: Path) -> None:
    """Refuse an --out that cannot take a record, before any trial is paid for."""
    folder = next((folder for folder in out.absolute().parents if folder.exists()), out)
    if out.is_dir() or not folder.is_dir() or not os.access(out if out.exists() else folder, os.W_OK):
        raise UsageError(f"--out {out} cannot be written. Name a file in a folder of yours.")
    if holds_data(out) and not try_read_record(out):
        raise UsageError(f"--out {out} is not a run record, and would be overwritten. Name another file.")


def why_spared(out: Path, record: Record) -> str | None:
    """Return why this record must not go to `out`, or None if it may."""
    if record.interrupted:
        return "The run did not finish"
    if not holds_data(out):
        return None
    if not (earlier := try_read_record(out)):
        return "Something other than a run record was written there meanwhile"
    if record.replay_of == earlier.ts and not earlier.replay_of:
        return "A replay does not replace the record that it played"
    if not any(row.graded for row in record.rows) and not (record.decision and record.decision.twins):
        return "Nothing was graded"
    return "The run has ERRORs, and the earlier record is fuller" if _is_fuller(earlier, record) else None


def _is_fuller(earlier: Record, record: Record) -> bool:
    """Return whether `record` has ERRORs, and `earlier` has more grades or a task that they cost."""
    errors = [row for row in record.rows if row.result == "ERROR"]
    before, now = ([row for row in one.rows if row.graded] for one in (earlier, record))
    return bool(errors) and (len(before) > len(now) or bool(_tasks(errors) & (_tasks(before) - _tasks(now))))


def _tasks(rows: list[Row]) -> set[tuple[str, str | None]]:
    """Each task with its side, and with none, since a side's name may change between runs."""
    return {(row.id, side) for row in rows for side in (row.side, None)}
