"""The gate, which turns the evidence of a run or a comparison into an exit code.

It serves --min-pass, --decide, --replay, `compare` and `ablate`, and every report shows what it found. A gate
fails on evidence of a loss. It passes only if the change was tried, on tasks that could have shown one.
Anything else is undecided.
"""

from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum

from pydantic import Field

from panebench.analysis import exact
from panebench.analysis.ablation_result import AblationResult
from panebench.analysis.comparison import Comparison, SequentialFacts
from panebench.analysis.doubts import Doubt, group_doubts, score_against
from panebench.analysis.measures import PASS
from panebench.analysis.sides import A, B, SideRun, count_strata, match_tasks
from panebench.analysis.statistics import describe_missing_grades, is_mostly_missing, summarize
from panebench.analysis.verdicts import MeasureResult
from panebench.results.record import Record, Row, Side
from panebench.text import counted, rate_in_points
from panebench.values import Value

_MOSTLY_UNGRADED = "Most of the selected tasks have no grade:"
_NOTHING_PASSED = "Nothing passed, so no task could have shown a loss."
_UNMEASURED = "These have no verdict, and trials that lack a value may be why:"


class Status(IntEnum):
    """The values are the exit codes."""

    PASSED = 0
    FAILED = 1
    UNDECIDED = 2


class Reason(Value):
    """One thing that the gate found. Names from the user's files are not in `text`, as they need escaping."""

    status: Status = Field(description="The exit code that it calls for.")
    text: str
    names: tuple[str, ...] = Field((), description="The tasks or trials that it is about.")
    side: str = Field("", description="The side that it is about, where there are several.")


class Outcome(Value):
    exit_code: Status
    reasons: tuple[Reason, ...] = Field(description="The decisive ones first.")

    @property
    def word(self) -> str:
        return self.exit_code.name.lower()


class Drop(Value):
    """A comparison, measured against the limit of `compare --max-drop`."""

    max_drop: float
    dropped: bool
    missing: tuple[str, ...] = Field(description="Graded in the baseline, and not compared.")
    too_little: bool = Field(description="The evidence is mostly missing, or of an interrupted run.")
    doubts: tuple[str, ...] = Field(description="Why `dropped` could as well be the opposite.")


def evaluate_gate(
    record: Record | None = None,
    comparisons: Sequence[Comparison] = (),
    drop: Drop | None = None,
    ablation: AblationResult | None = None,
) -> Outcome:
    """Return the exit code and the reasons for it. A failure outranks a doubt, and a doubt a pass.

    `record` is a run to judge by its own rows, so none of --decide. `drop` is of the only comparison.
    """
    found = _judge_run(record) if record else []
    found += _judge_ablation(ablation) if ablation else ()
    for comparison in comparisons:
        side = comparison.b.side if len(comparisons) > 1 else ""
        found += _name_the_side(side, _judge_comparison(comparison, drop))
    objections = sorted((reason for reason in found if reason.status), key=lambda reason: reason.status)
    if objections:
        return Outcome(exit_code=objections[0].status, reasons=tuple(objections))
    return Outcome(exit_code=Status.PASSED, reasons=tuple(found))


def measure_drop(comparison: Comparison, a: SideRun, b: SideRun, max_drop: float) -> Drop:
    """Find out whether B's pass rate is more than `max_drop` below A's, and whether that is in doubt."""
    dropped = comparison.difference is not None and -comparison.difference > max_drop
    tasks = {t: rows for t, rows in match_tasks(a.rows, b.rows)[0].items() if t not in comparison.left_out}
    winner = A if dropped else B
    groups = [
        group
        for group in group_doubts(tasks)
        # An ERROR is a doubt here only if it is B's, and so could hide a drop.
        if group.favours(winner) and (group.doubt is not Doubt.ERROR or group.side == winner == B)
    ]
    if groups:
        would_drop = -exact.mean_difference(count_strata(score_against(winner, tasks, groups))) > max_drop
        groups = [] if would_drop == dropped else groups
    graded, recorded = {row.id for row in a.rows if row.graded}, {row.id for row in (*a.rows, *b.rows)}
    return Drop(
        max_drop=max_drop,
        dropped=dropped,
        missing=tuple(task for task in comparison.left_out if task in graded),
        too_little=bool(comparison.lacking) or is_mostly_missing(comparison.tasks, len(recorded)),
        doubts=tuple(group.note for group in groups),
    )


def _passed(text: str) -> Reason:
    return Reason(status=Status.PASSED, text=text)


def _failed(text: str, names: Iterable[str] = ()) -> Reason:
    return Reason(status=Status.FAILED, text=text, names=tuple(names))


def _undecided(text: str, names: Iterable[str] = ()) -> Reason:
    return Reason(status=Status.UNDECIDED, text=text, names=tuple(names))


def _name_the_side(side: str, reasons: Iterable[Reason]) -> list[Reason]:
    return [reason.model_copy(update={"side": side}) for reason in reasons]


def _judge_run(record: Record) -> list[Reason]:
    """Return what the gate finds in one run: its ERRORs, and how it did on --replay or --min-pass."""
    if not record.sides:
        text = "No trial was selected." + (" These tasks are ignored:" if record.ignored else "")
        return [_failed(text, record.ignored) if record.min_pass else _undecided(text, record.ignored)]
    if record.interrupted:
        return [_undecided("The run was interrupted.")]
    found = list(_judge_replay(record.rows)) if record.replay_of else []
    if errors := [row.id for row in record.rows if row.result == "ERROR"]:
        found.append(_undecided(f"It has {counted(len(errors), 'ERROR')}, in:", dict.fromkeys(errors)))
    if (record.min_pass or record.replay_of) and not any(reason.status for reason in found):
        for side in record.sides:
            found += _name_the_side(side.name if len(record.sides) > 1 else "", _judge_side(record, side))
    return found


def _judge_replay(rows: Sequence[Row]) -> Iterator[Reason]:
    replayed = [row for row in rows if row.recorded]
    if diverged := [f"{row.id} #{row.repeat}" for row in replayed if row.result == "SKIP"]:
        yield _failed("These trials did not make the recorded requests:", diverged)
    if changed := [row for row in replayed if row.graded and row.result != row.recorded]:
        names = [f"{row.id} #{row.repeat} ({row.recorded} → {row.result})" for row in changed]
        yield _failed("These trials made the recorded requests, and got another grade:", names)
    if replayed:
        yield _passed("Each replayed trial went as recorded.")
    else:
        yield _undecided("No trial was replayed.")


def _judge_side(record: Record, side: Side) -> Iterator[Reason]:
    """Check one side's pass rate against --min-pass, that most tasks have a grade, and a replay's files."""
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
        yield _undecided(_MOSTLY_UNGRADED, [task for task in selected if task not in graded])
    if side.untried:
        yield _undecided("These differ from the recorded run's, and no trial used the change:", side.untried)


def _judge_comparison(found: Comparison, drop: Drop | None) -> Iterator[Reason]:
    if found.verdict == "worse":
        worse = [name for name, result in found.measures.items() if result.verdict == "worse"]
        is_plain = list(found.measures) in ([], [PASS])
        yield _failed("The verdict is worse.") if is_plain else _failed("The verdict is worse on:", worse)
    unmeasured = [name for name, result in found.measures.items() if lacks_values(name, result)]
    if unmeasured and found.has_own_trials:  # shared trials have equal keys, so they hide no loss
        yield _undecided(_UNMEASURED, unmeasured)
    if found.doubtful:
        yield _undecided("Only these doubtful trials keep the verdict from worse:", found.doubtful)
    if found.ungraded:
        yield _undecided(_MOSTLY_UNGRADED, found.ungraded)
    if found.nothing_passed:
        yield _undecided(_NOTHING_PASSED)
    if found.untried:
        yield _undecided("These differ, and no trial used them:", found.untried)
    if found.sequential:
        yield _judge_decide_ending(found, found.sequential)
    elif not found.tasks:
        yield _undecided("No task could be compared.")
    elif drop:
        yield from _judge_drop(drop)
    elif found.lacking:
        yield _undecided("There is too little evidence.")


def lacks_values(name: str, result: MeasureResult) -> bool:
    """Return whether a measure has no verdict, and trials with no value of it may be why."""
    return (
        name != PASS
        and result.verdict == "inconclusive"
        and not result.proven
        and bool(result.unknown or not result.pairs)
    )


def _judge_decide_ending(found: Comparison, facts: SequentialFacts) -> Reason:
    """Judge whether a run of --decide ended soundly. The caller judges the verdict itself.

    Without a verdict, a run passes only if it reached its limit of trials and had no ERROR. With one, its
    ERRORs do not matter, since the test has already scored them against that verdict.
    """
    if found.verdict != "inconclusive":
        return _passed(f"The verdict is {found.verdict}.")
    if facts.ending not in ("decided", "max_trials"):
        return _undecided("The run ended before it had a verdict.")
    if facts.errors:
        return _undecided("There is no verdict, and ERRORs may be why.")
    return _passed("No loss was proven.") if facts.pairs else _undecided("No pair was judged.")


def _judge_ablation(found: AblationResult) -> Iterator[Reason]:
    """Judge whether an ablation ended soundly. No verdict on a section fails it."""
    if found.ungraded:
        yield _undecided(_MOSTLY_UNGRADED, found.ungraded)
    if found.nothing_passed:
        yield _undecided(_NOTHING_PASSED)
    if found.never_reached:
        yield _undecided("No section was shown to have been tried, of:", [found.file])
    if found.unmeasured:
        yield _undecided(_UNMEASURED, found.unmeasured)
    if found.ending not in ("decided", "max_trials"):
        yield _undecided("The run ended before it had its verdicts.")
    elif found.rests_on_errors:
        yield _undecided("A verdict is missing, and ERRORs may be why.")
    yield _passed("The sections were tried.") if found.pairs else _undecided("No pair was judged.")


def _judge_drop(drop: Drop) -> Iterator[Reason]:
    moved = "dropped" if drop.dropped else "did not drop"
    text = f"The pass rate {moved} by more than {rate_in_points(drop.max_drop)}."
    if drop.doubts:
        yield _undecided(" ".join((text, *drop.doubts)))
    else:
        yield _failed(text) if drop.dropped else _passed(text)
    if drop.missing:
        yield _failed("These tasks of the baseline are missing:", drop.missing)
    if drop.too_little:
        yield _failed("It needs finished runs, and grades for at least half of the tasks and of the trials.")
