"""Whether side B did better than side A on the same tasks.

`Comparison` is what `compare --json` prints. fixed_comparison.py makes one from a fixed number of trials,
and decide/verdict.py makes one from the pairs of --decide.
"""

from collections.abc import Sequence

from pydantic import Field

from panebench.analysis import sides
from panebench.analysis.file_changes import FileChange, find_file_changes
from panebench.analysis.forecast import Forecast
from panebench.analysis.sides import SideRun
from panebench.analysis.statistics import summarize
from panebench.analysis.verdicts import (
    MeasureResult,
    Verdict,
    reopen,
)
from panebench.results.record import Ending, Row, Sum, Summary, Tally
from panebench.values import FileRole, Value

NOTHING_PASSED = "No trial of any side passed. Check the tasks with --model oracle."
_UNTRIED = "What differs was never used, so these trials cannot show its effect. Add a task that needs it."
_UNSEEN = (
    "A file that differs never reached the model. Check that the agent reads it, in a task that needs it."
)
_UNOFFERED = "The model was never offered an MCP server that differs. Check that the agent loads it."
_UNREADABLE = "We could read no model call of this agent, so nothing shows that it used what differs."
# The differences that come with a change of files, or that are no change of a side.
_NO_OTHER_CHANGE = {"agent", "config", "run", "specs", "grading", "engine", "trials at once"}


class ComparedSide(Value):
    side: str = ""
    agent: str
    model: str
    ts: str
    statistics: Summary = Field(description="Of the compared tasks alone.")


class TaskChange(Value):
    id: str
    canary: bool
    a: Tally
    b: Tally


class RepeatsNeeded(Value):
    """A fresh run with this many repeats finds a true difference of this size four times in five."""

    repeats: int
    difference: float


class Sharing(Value):
    """How many of A's model replies B borrowed, over the graded pairs in which it could."""

    pairs: int
    calls: int = Field(description="B's model calls, with shared replies or not.")
    lent: int
    tokens: Sum | None = Field(description="Of the calls that got shared replies.")
    cost: Sum | None
    parted: int = Field(description="The pairs in which B made a request that A had not.")
    usual_call: int | None = Field(description="The call at which they most often did, counted from 1.")
    usual_difference: str = Field(description="An example of what differed there.")
    older: int = Field(description="The pairs whose replies are older than B's files.")


class SequentialFacts(Value):
    """What a verdict of --decide rests on."""

    pairs: int = Field(description="Those that the interval rests on.")
    graded_pairs: int = Field(description="Those with no ERROR, which the rates and the difference rest on.")
    ending: Ending
    margin: float
    level: float = Field(description="Of the interval.")
    reused: int = Field(description="Trials of the graded pairs that came from the store.")
    errors: int
    are_twins: bool = Field(description="The two sides have equal keys.")
    sharing: Sharing | None


class Comparison(Value):
    verdict: Verdict | None = Field(None, description="Null where no test applies. The notes say why.")
    measures: dict[str, MeasureResult] = Field({}, description="Those of --on, and pass if it is worse.")
    max_drop: float | None = Field(None, description="With other measures: the loss of passes to rule out.")
    is_pass_rate_safe: bool = Field(True, description="That loss is ruled out.")
    difference: float | None = Field(None, description="B's pass rate less A's.")
    p: float | None = None
    interval: tuple[float, float] | None = None
    notes: tuple[str, ...] = Field((), description="Why the verdict is inconclusive, or there is none.")
    warnings: tuple[str, ...] = Field((), description="What weakens the verdict.")
    lacking: tuple[str, ...] = Field((), description="Why there is too little evidence for exit code 0.")
    doubtful: tuple[str, ...] = Field((), description="The trials that alone keep the verdict from worse.")
    ungraded: tuple[str, ...] = Field((), description="If most selected tasks have no grade: those tasks.")
    nothing_passed: bool = Field(False, description="There is a verdict, and no trial of any side passed.")
    has_own_trials: bool = Field(True, description="Some task has unshared trials on both sides.")
    other_changes: tuple[str, ...] = Field((), description="With equal keys: the changed non-agent files.")
    untried: tuple[str, ...] = Field((), description="The unused changes that bar an all-clear.")
    files: tuple[FileChange, ...] = Field((), description="Those of the sides' files that differ.")
    needed: RepeatsNeeded | None = None
    forecast: Forecast | None = Field(None, description="When inconclusive: the trials that would settle it.")
    sequential: SequentialFacts | None = Field(None, description="For a verdict of --decide.")
    tasks: int
    differences: dict[str, str]
    fixed: tuple[TaskChange, ...]
    broken: tuple[TaskChange, ...]
    left_out: dict[str, str] = Field(description="Each task that was not compared, and why.")
    a: ComparedSide
    b: ComparedSide

    def updated(self, **fields: object) -> "Comparison":
        return self.model_copy(update=fields)

    def with_nothing_passed(self) -> "Comparison":
        """Return a copy that points to the oracle first. It advises no more repeats, as none would help."""
        return self.without_all_clear(NOTHING_PASSED).updated(nothing_passed=True)

    def without_all_clear(self, note: str) -> "Comparison":
        """Return a copy in which nothing is better or equivalent, for a reason that no more trials mend."""
        verdict = "worse" if self.verdict == "worse" else "inconclusive"
        measures = reopen(self.measures, "better", "equivalent")
        return self.updated(
            verdict=verdict, measures=measures, needed=None, forecast=None, notes=(note, *self.notes)
        )

    def name_untried(self) -> tuple[str, ...]:
        """Name what differs and did not reach the model. Of something that was used, name the very change."""
        counts = (*self.a.statistics.exposure.items(), *self.b.statistics.exposure.items())
        used = {item for item, count in counts if count.used}
        untried = (change for change in self.files if not change.is_tried)
        return tuple(dict.fromkeys(f"the change to {c.path}" if c.item in used else c.item for c in untried))

    def with_untried_changes(self) -> "Comparison":
        """Return it with no all-clear if the sides differ only in files that no trial put before the model.

        An MCP server of B that differs and was never offered is enough for that, whatever else differs.
        """
        of_a, of_b = self.a.statistics.exposure, self.b.statistics.exposure  # none if no call could be read
        if not (self.verdict == "equivalent" or (self.verdict == "inconclusive" and (of_a or of_b))):
            return self
        servers = dict.fromkeys(change.item for change in self.files if change.role is FileRole.SERVER)
        untried = tuple(item for item in servers if item in of_b and not of_b[item].offered)
        offered = {item for item, count in (*of_a.items(), *of_b.items()) if count.offered}
        if untried:
            note = _UNOFFERED
        elif not (of_a or of_b):
            note = _UNREADABLE
        else:
            note = _UNTRIED if all(change.item in offered for change in self.files) else _UNSEEN
        if self.differences.keys() <= _NO_OTHER_CHANGE and not any(one.is_tried for one in self.files):
            untried = self.name_untried()
        return self.without_all_clear(note).updated(untried=untried) if untried else self


def describe_sides(
    a: SideRun, b: SideRun, rows_a: Sequence[Row], rows_b: Sequence[Row], left_out: dict[str, str]
) -> Comparison:
    """Return a comparison with no verdict yet, of these rows. Their counted trials are of the same tasks."""
    first, second = (
        ComparedSide(side=side.name, agent=side.agent, model=side.model, ts=ts, statistics=summarize(rows))
        for side, ts, rows in ((a.side, a.record.ts, rows_a), (b.side, b.record.ts, rows_b))
    )
    canaries = {row.id for row in (*rows_a, *rows_b) if "canary" in row.tags}
    changes = [
        TaskChange(id=task, canary=task in canaries, a=tally, b=second.statistics.tasks[task])
        for task, tally in first.statistics.tasks.items()
    ]
    changes.sort(key=lambda change: (not change.canary, -abs(change.b.rate - change.a.rate)))
    if decision := b.record.decision:
        is_own_baseline = a.record.decision == decision and a.side.name == decision.sides[0]
    else:
        is_own_baseline = a.record is b.record and a.side is a.record.sides[0]
    return Comparison(
        tasks=len(changes),
        differences=sides.find_differences(a, b),
        files=tuple(find_file_changes(a, b, rows_a, rows_b)),
        fixed=tuple(change for change in changes if change.b.rate > change.a.rate),
        broken=tuple(change for change in changes if change.b.rate < change.a.rate),
        left_out=left_out,
        warnings=tuple(sides.find_warnings(a, b, rows_a, rows_b)),
        other_changes=b.side.other_changes if is_own_baseline else (),
        a=first,
        b=second,
    )


def has_no_pass(found: Comparison, a: SideRun, b: SideRun) -> bool:
    """Return whether no compared trial passed, and none of a third side of the run on the same tasks."""
    if found.a.statistics.passes or found.b.statistics.passes:
        return False
    others = (row for row in a.record.rows if row.side not in ("", a.side.name, b.side.name) and row.judged)
    return not any(row.result == "PASS" and row.id in found.a.statistics.tasks for row in others)
