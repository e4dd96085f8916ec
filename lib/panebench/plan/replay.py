"""`run --replay`: a trial for each of a record's, which gets that one's replies and no others."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from panebench.errors import UsageError
from panebench.models.model import Model
from panebench.plan.sides import Side
from panebench.plan.trial import Trial
from panebench.results import record
from panebench.results.files import read_record, split_reference
from panebench.results.store import Store
from panebench.results.transcript import Loan
from panebench.text import one_line


@dataclass(frozen=True)
class Recording:
    path: Path
    ts: str
    rows: Mapping[str, Sequence[record.Row]]  # by the side that plays them


def recorded_sides(reference: str, sides: Sequence[Side]) -> tuple[list[Side], Recording]:
    """The sides with the models that were recorded, and no server."""
    found = read_record(reference)
    if found.mode == "attach":
        raise UsageError(f"--replay {reference}: we saw no model's replies in attach mode.")
    played = {side.name: _counterpart(reference, found, side) for side in sides}
    rows = {name: [row for row in found.rows_of(side) if row.pair != 0] for name, side in played.items()}
    models = {name: _model(side, rows[name]) for name, side in played.items()}
    recording = Recording(split_reference(reference)[0], found.ts, rows)
    return [side.with_model(models[side.name]) for side in sides], recording


def _counterpart(reference: str, found: record.Record, side: Side) -> record.Side:
    names = {found.name_of(recorded): recorded for recorded in found.sides}
    if len(names) > 1 and side.name not in names:
        raise UsageError(
            f"--replay {reference}: it has several sides, and none is {side.name}. "
            f"Name one as RECORD:SIDE: {one_line(', '.join(names))}."
        )
    return names.get(side.name, found.sides[0])


def _model(side: record.Side, rows: Sequence[record.Row]) -> Model:
    context = next((row.parts["context"] for row in rows if row.parts.get("context", "").isdecimal()), 0)
    return Model(side.model, side.weights or "url:unknown", int(context))


def replayed(firsts: Sequence[Trial], recording: Recording, results: Path) -> Iterator[Trial]:
    """`firsts` has one trial for each task and side."""
    stores = [Store(root) for root in dict.fromkeys((results, recording.path.parent))]
    by_task: dict[tuple[str, str], list[record.Row]] = {}
    for side, rows in recording.rows.items():
        for row in rows:
            by_task.setdefault((side, row.id), []).append(row)
    for first in firsts:
        if not (rows := by_task.get((first.side.name, first.task.id), [])):
            yield _left_out(first, "the record has no trial of this task")
        for row in rows:
            seed = row.parts.get("seed", "")
            trial = first.with_repeat(row.repeat, int(seed) if seed.isdecimal() else 0)
            if row.result in ("PASS", "FAIL"):
                exchange, volatile = _exchange(row, stores, recording), first.agent.profile.volatile
                yield trial.with_loan(Loan(row.trial, exchange, row.result, volatile, is_replay=True))
            else:
                yield _left_out(trial, f"it is not replayed, since it was recorded as {row.result}")


def _left_out(trial: Trial, why: str) -> Trial:
    """With a key that no stored trial has."""
    return dataclasses.replace(trial, parts=dataclasses.replace(trial.parts, replay="none"), skip_reason=why)


def _exchange(row: record.Row, stores: Sequence[Store], recording: Recording) -> bytes:
    for store in stores:
        if (exchange := store.exchange(row)) is not None:
            return exchange
    raise UsageError(
        f"--replay {recording.path}: {stores[0].root} lacks the replies of {one_line(row.id)}. "
        "Name the store of that run with --results. If an earlier release made the record, make it again."
    )
