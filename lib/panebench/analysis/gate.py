"""The one gate: turns the evidence of a run or a comparison into its exit code. Pure.

It serves --min-pass, --decide, --replay and `compare`, and every report shows what it found. A gate fails on
evidence of a loss. It passes only if the change was tried, on tasks that could have shown one. Anything
else is undecided.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

from pydantic import Field

from panebench.analysis import exact
from panebench.analysis.comparison import Comparison, Sequential
from panebench.analysis.doubts import doubts_in, errors_of, scored_against
from panebench.analysis.sides import A, B, Pairs, SideRun, match_tasks, strata_of
from panebench.analysis.statistics import describe_missing_grades, is_mostly_missing, summarize
from panebench.results.record import Record, Row, Side
from panebench.text import counted
from panebench.values import Value


class Drop(Value):
    max_drop: float
    dropped: bool
    missing: tuple[str, ...] = Field(description="Graded in the baseline, and not compared.")
    too_little: bool = Field(description="The evidence is mostly missing, or of an interrupted run.")
    doubts: tuple[str, ...] = Field(description="Why `dropped` could as well be the opposite.")


def measure_drop(comparison: Comparison, a: SideRun, b: SideRun, max_drop: float) -> Drop:
    graded = {row.id for row in a.rows if row.graded}
    missing = tuple(task for task in comparison.left_out if task in graded)
    dropped = comparison.difference is not None and -comparison.difference > max_drop
    recorded = {row.id for row in (*a.rows, *b.rows)}
    too_little = bool(comparison.lacking) or is_mostly_missing(comparison.tasks, len(recorded))
    pairs = {
        task: pair for task, pair in match_tasks(a.rows, b.rows)[0].items() if task not in comparison.left_out
    }
    doubts = _doubts_about_drop(pairs, max_drop, dropped=dropped)
    return Drop(
        max_drop=max_drop,
        dropped=dropped,
        missing=missing,
        too_little=too_little,
        doubts=doubts,
    )


def _doubts_about_drop(pairs: Pairs, max_drop: float, *, dropped: bool) -> tuple[str, ...]:
    ahead = A if dropped else B
    found = [*doubts_in(pairs), *(() if dropped else errors_of(B, pairs))]
    if not (found := [doubt for doubt in found if doubt.helps(ahead)]):
        return ()
    would_drop = -exact.difference(strata_of(scored_against(ahead, pairs, found))) > max_drop
    return () if would_drop == dropped else tuple(doubt.note for doubt in found)


class Status(IntEnum):
    """The values are the exit codes."""

    PASSED = 0
    FAILED = 1
    UNDECIDED = 2


class Reason(Value):
    """One thing that the gate found. `text` is ours alone, and names from the user's files stand apart."""

    status: Status = Field(description="The exit code that it calls for.")
    text: str
    names: tuple[str, ...] = Field((), description="The tasks or trials that it is about.")
    side: str = Field("", description="The side that it is about, where there are several.")


class Outcome(Value):
    exit_code: Status
    reasons: tuple[Reason, ...] = Field(description="The decisive ones first.")


@dataclass(frozen=True)
class Evidence:
    record: Record | None = None  # a run that is judged by its own rows: any but one of --decide
    comparisons: Sequence[Comparison] = ()
    drop: Drop | None = None  # with --max-drop, of the only comparison


def evaluate_gate(evidence: Evidence) -> Outcome:
    """Return the exit code and the reasons for it. A failure outranks a doubt, and a doubt a pass."""
    found = list(_of_run(evidence.record)) if evidence.record else []
    for comparison in evidence.comparisons:
        side = comparison.b.side if len(evidence.comparisons) > 1 else ""
        found += _about(side, _of_comparison(comparison, evidence.drop))
    objections = sorted((reason for reason in found if reason.status), key=lambda reason: reason.status)
    if objections:
        return Outcome(exit_code=objections[0].status, reasons=tuple(objections))
    return Outcome(exit_code=Status.PASSED, reasons=tuple(found))


def has_own_gate(record: Record) -> bool:
    """Return whether the run had --min-pass or --replay, and its record holds what that gate needs."""
    if record.replay_of:
        return all(row.recorded for row in record.rows if row.graded)
    return bool(record.min_pass)


def _passed(text: str) -> Reason:
    return Reason(status=Status.PASSED, text=text)


def _failed(text: str, names: Sequence[str] = ()) -> Reason:
    return Reason(status=Status.FAILED, text=text, names=tuple(names))


def _undecided(text: str, names: Sequence[str] = ()) -> Reason:
    return Reason(status=Status.UNDECIDED, text=text, names=tuple(names))


def _about(side: str, reasons: Iterator[Reason]) -> Iterator[Reason]:
    return (reason.model_copy(update={"side": side}) for reason in reasons)


def _ungraded(tasks: Sequence[str]) -> Reason:
    return _undecided("Most of the selected tasks have no grade:", tasks)


def _of_run(record: Record) -> Iterator[Reason]:
    if not record.sides:
        text = "No trial was selected." + (" These tasks are ignored:" if record.ignored else "")
        yield (_failed if record.min_pass else _undecided)(text, record.ignored)
        return
    if record.interrupted:
        yield _undecided("The run was interrupted.")
        return
    errors = [row.id for row in record.rows if row.result == "ERROR"]
    found = list(_of_replay(record.rows)) if record.replay_of else []
    if errors:
        found.append(_undecided(f"It has {counted(len(errors), 'ERROR')}, in:", list(dict.fromkeys(errors))))
    yield from found
    if (record.min_pass or record.replay_of) and not any(reason.status for reason in found):
        for side in record.sides:
            yield from _about(side.name if len(record.sides) > 1 else "", _of_side(record, side))


def _of_replay(rows: Sequence[Row]) -> Iterator[Reason]:
    played = [row for row in rows if row.recorded]
    left = [f"{row.id} #{row.repeat}" for row in played if row.result == "SKIP"]
    changed = [
        f"{row.id} #{row.repeat} ({row.recorded} → {row.result})"
        for row in played
        if row.graded and row.result != row.recorded
    ]
    if left:
        yield _failed("These trials left the recording:", left)
    if changed:
        yield _failed("These trials made the recorded requests, and got another grade:", changed)
    yield _passed("Each replayed trial went as recorded.") if played else _undecided("No trial was replayed.")


def _of_side(record: Record, side: Side) -> Iterator[Reason]:
    rows = record.rows_of(side)
    if record.min_pass:
        repeats = max((row.repeat for row in rows), default=1)
        if few := describe_missing_grades(rows, ignored=len(record.ignored) * repeats):
            yield _failed(f"The run has {few}. --min-pass needs grades for at least half.")
        elif (summarize(rows).rate or 0) < record.min_pass - 1e-9:
            yield _failed(f"The pass rate is below --min-pass {record.min_pass:g}.")
        else:
            yield _passed(f"The pass rate reaches --min-pass {record.min_pass:g}.")
    graded = {row.id for row in rows if row.graded}
    selected = dict.fromkeys((*(row.id for row in rows), *record.ignored))
    if is_mostly_missing(len(graded), len(selected)):
        yield _ungraded([task for task in selected if task not in graded])


def _of_comparison(found: Comparison, drop: Drop | None) -> Iterator[Reason]:
    if found.verdict == "worse":
        yield _failed("The verdict is worse.")
    if found.doubtful:
        yield _undecided("Only these doubtful trials keep the verdict from worse:", found.doubtful)
    if found.ungraded:
        yield _ungraded(found.ungraded)
    if found.nothing_passed:
        yield _undecided("Nothing passed, so no task could have shown a loss.")
    if found.sequential:
        yield _of_decision(found, found.sequential)
    elif not found.tasks:
        yield _undecided("No task could be compared.")
    elif drop:
        yield from _judge_drop(drop)
    elif found.lacking:
        yield _undecided("There is too little evidence.")


def _of_decision(found: Comparison, run: Sequential) -> Reason:
    """Judge how --decide ended. A verdict allows for its ERRORs, so they count only without one."""
    if found.verdict != "inconclusive":
        return _passed(f"The verdict is {found.verdict}.")
    if run.ending not in ("decided", "max_trials"):
        return _undecided("The run ended before it had a verdict.")
    if run.errors:
        return _undecided("There is no verdict, and ERRORs may be why.")
    return _passed("No loss was proven.") if run.pairs else _undecided("No pair was judged.")


def _judge_drop(drop: Drop) -> Iterator[Reason]:
    moved = "dropped" if drop.dropped else "did not drop"
    text = f"The pass rate {moved} by more than {drop.max_drop * 100:g} points."
    if drop.doubts:
        yield _undecided(" ".join((text, *drop.doubts)))
    else:
        yield _failed(text) if drop.dropped else _passed(text)
    if drop.missing:
        yield _failed("These tasks of the baseline are missing:", drop.missing)
    if drop.too_little:
        yield _failed("It needs finished runs, and grades for at least half of the tasks and of the trials.")
