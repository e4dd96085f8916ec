"""Whether side B did better than side A on the same tasks.

`Comparison` is what `compare --json` prints. This module makes one from a fixed number of trials, and
decide/verdict.py makes one from the pairs of --decide.
"""

from collections.abc import Iterator, Sequence
from typing import get_args

from pydantic import Field

from panebench.analysis import exact, sides
from panebench.analysis.doubts import Doubt, DoubtfulTrials, group_doubts, score_against
from panebench.analysis.file_changes import FileChange, find_file_changes
from panebench.analysis.fixed_measures import count_fixed_trials, is_pass_rate_safe
from panebench.analysis.forecast import Forecast, count_pairs_needed, forecast_spending
from panebench.analysis.measures import DEFAULT_CRITERIA, PASS, Criteria, share_risk
from panebench.analysis.sides import A, B, MatchedTasks, SideRun, count_strata, match_tasks, rows_of_side
from panebench.analysis.statistics import describe_missing_grades, is_mostly_missing, summarize
from panebench.analysis.verdicts import (
    MeasureResult,
    Verdict,
    combine_verdicts,
    name_dearest,
    name_trials,
    reopen,
    settle_measures,
)
from panebench.results.record import Ending, Row, Sum, Summary, Tally
from panebench.text import counted
from panebench.values import FileRole, Value

NOTHING_PASSED = "No trial of any side passed. Check the tasks with --model oracle."
_UNTRIED = "What differs was never used, so these trials cannot show its effect. Add a task that needs it."
_UNOFFERED = "The model was never offered an MCP server that differs. Check that the agent loads it."
_UNREADABLE = "We could read no model call of this agent, so nothing shows that it used what differs."
# The differences that come with a change of files, or that are no change of a side.
_NO_OTHER_CHANGE = {"agent", "config", "run", "specs", "grading", "engine", "trials at once"}
_SMALL_GAP = 0.02  # below it, the repeats needed for the measured difference say nothing useful
_PLANNED_GAP = 0.1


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
    calls: int = Field(description="B's model calls, lent or not.")
    lent: int
    tokens: Sum | None = Field(description="Of the lent calls.")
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
        note = _UNOFFERED if untried else _UNTRIED if of_a or of_b else _UNREADABLE
        if self.differences.keys() <= _NO_OTHER_CHANGE and not any(one.is_tried for one in self.files):
            untried = self.name_untried()
        return self.without_all_clear(note).updated(untried=untried) if untried else self


def compare_fixed_runs(a: SideRun, b: SideRun, criteria: Criteria = DEFAULT_CRITERIA) -> Comparison:
    """Compare B with the baseline A by the exact test, where that applies."""
    matched, left_out = match_tasks(a.rows, b.rows)
    tasks = {task: rows for task, rows in matched.items() if task not in left_out}
    left_out |= dict.fromkeys((*a.record.ignored, *b.record.ignored), "ignored")
    selected_a, selected_b = ({row.id for row in run.rows}.union(run.record.ignored) for run in (a, b))
    selected = selected_a & selected_b
    ungraded = selected - tasks.keys() if is_mostly_missing(len(tasks), len(selected)) else set()
    found = describe_sides(a, b, rows_of_side(A, tasks), rows_of_side(B, tasks), left_out).updated(
        lacking=tuple(_describe_missing_evidence(a, b, len(tasks))),
        ungraded=tuple(sorted(ungraded)),
    )
    if not tasks:
        return found.updated(notes=("The two sides have no graded task in common.",))
    found = found.updated(difference=exact.mean_difference(count_strata(tasks)))
    if a.is_from_hack_house != b.is_from_hack_house:
        why = (
            "One record is from hack-house's own runner, whose prompts, verifiers and clock differ from ours."
        )
        return found.updated(notes=(why,))
    if why := why_not_testable(a) or why_not_testable(b):
        return found.updated(lacking=(why,))
    found = _add_measures(_add_verdict(found, tasks, matched), matched, criteria)
    if a.record.interrupted or b.record.interrupted:
        found = found.updated(verdict="inconclusive", measures=reopen(found.measures, *get_args(Verdict)))
    return found.with_nothing_passed() if has_no_pass(found, a, b) else found.with_untried_changes()


def why_not_testable(run: SideRun) -> str:
    """Return why the side's trials are no independent sample of a fixed size, or "" if they are one."""
    if run.record.decision:
        return (
            "A run with --decide stops by its results and shares replies, so its only verdicts are those "
            "against its own first side."
        )
    return "A replay asks no model, so it gives no verdict." if run.record.replay_of else ""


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


def _describe_missing_evidence(a: SideRun, b: SideRun, compared_tasks: int) -> Iterator[str]:
    """Yield why there is too little evidence, on the tasks that both sides have. A user may run fewer."""
    common = {row.id for row in a.rows} & {row.id for row in b.rows}
    if compared_tasks and is_mostly_missing(compared_tasks, len(common)):
        yield f"Only {compared_tasks} of the {len(common)} tasks that both sides have could be compared."
    for name, run in (("A", a), ("B", b)):
        if run.record.interrupted:
            yield f"{name} lacks the trials that had not ended, the slow ones above all. Let its run finish."
        elif common and (few := describe_missing_grades([row for row in run.rows if row.id in common])):
            yield f"{name} has {few}."


def _add_measures(found: Comparison, matched: MatchedTasks, criteria: Criteria) -> Comparison:
    """Give each measure its result, that of pass rate from the exact test, and make one verdict of them."""
    assert found.verdict and found.p
    is_too_weak = found.verdict == "better" and found.p >= 2 * share_risk(criteria.on)[1]
    verdict = "inconclusive" if is_too_weak else found.verdict
    results = {
        PASS: MeasureResult(
            verdict=verdict,
            proven=None if verdict == "inconclusive" else verdict,
            estimate=found.difference,
            interval=found.interval,
            a=found.a.statistics.rate,
            b=found.b.statistics.rate,
        )
    }
    if criteria.on == (PASS,):
        return found.updated(measures=results)
    tests = count_fixed_trials(matched, criteria)
    results = {name: results.get(name) or test.result() for name, test in tests.by_name.items()}
    is_safe = is_pass_rate_safe(matched, criteria.max_drop)
    results = settle_measures(results, criteria.on, is_pass_rate_safe=is_safe)
    verdict = combine_verdicts([result.verdict for result in results.values()])
    doubtful = (*found.doubtful, *name_trials(tests.hiding_a_loss))
    rows_a, rows_b = rows_of_side(A, matched), rows_of_side(B, matched)
    pairs = count_pairs_needed(tests, at_least=tests.pairs + 1) if verdict == "inconclusive" else None
    return found.updated(
        verdict="inconclusive" if doubtful and verdict != "worse" else verdict,
        measures=name_dearest(results, rows_a, rows_b),
        max_drop=criteria.max_drop,
        is_pass_rate_safe=is_safe,
        forecast=forecast_spending(2 * pairs, [*rows_a, *rows_b]) if pairs else None,
        doubtful=() if verdict == "worse" else tuple(dict.fromkeys(doubtful)),
        needed=None,
    )


def _add_verdict(found: Comparison, tasks: MatchedTasks, matched: MatchedTasks) -> Comparison:
    """Run the exact test, and make its verdict inconclusive if ERRORs or other doubts could overturn it.

    `tasks` are those with grades on both sides. `matched` also has those where a side has only ERRORs.
    """
    difference, own = found.difference or 0.0, sides.without_shared_trials(matched)
    strata = count_strata(own)
    outcome = exact.exact_test(strata)
    verdict, notes, warnings = outcome.verdict, [], list(found.warnings)
    hiding_a_loss: list[DoubtfulTrials] = []
    if shared := sum(len(tasks[task][A]) - len(own[task][A]) for task in tasks):
        warnings.append(f"The records share {counted(shared, 'trial')}: a shared trial is no evidence.")
    if is_mostly_missing(len(tasks), len(tasks) + len(found.left_out)):
        warnings.append(f"Most tasks are left out: the verdict is about {counted(len(tasks), 'task')} alone.")
    if not strata:
        notes.append("No outcome could have been significant: no task has trials of its own on both sides.")
    elif not exact.can_be_significant(strata):
        notes.append("No outcome could have been significant with so few trials.")
    if (verdict == "better" and difference <= 0) or (verdict == "worse" and difference >= 0):
        notes.append("The tasks with the most trials point one way, and the mean of all tasks does not.")
        verdict = "inconclusive"
    with_errors = count_strata(own, errors_fail=True)
    if with_errors != strata and (other := exact.exact_test(with_errors).verdict) != outcome.verdict:
        notes.append(f"It would be {outcome.verdict} without the ERRORs, and {other} with them as failures.")
        if "worse" in (verdict, other):
            hiding_a_loss = [group for group in group_doubts(matched) if group.doubt is Doubt.ERROR]
        verdict = "inconclusive"
    if verdict != "inconclusive":
        winner = B if verdict == "better" else A
        groups = [one for one in group_doubts(tasks) if one.doubt is not Doubt.ERROR and one.favours(winner)]
        if groups and exact.exact_test(count_strata(score_against(winner, own, groups))).verdict != verdict:
            notes += [group.note for group in groups]
            hiding_a_loss = groups if verdict == "worse" else []
            verdict = "inconclusive"
    rerun = count_strata({task: rows for task, rows in tasks.items() if any(own[task])})
    return found.updated(
        verdict=verdict,
        p=outcome.p,
        has_own_trials=bool(strata),
        interval=exact.difference_interval(rerun, len(tasks), outcome) if rerun else None,
        notes=tuple(notes),
        warnings=tuple(warnings),
        doubtful=name_trials(row for group in hiding_a_loss for row in group.rows),
        needed=_advise_repeats(count_strata(tasks), strata, outcome) if verdict == "inconclusive" else None,
    )


def _advise_repeats(
    strata: list[exact.Stratum], tested: list[exact.Stratum], outcome: exact.Significance
) -> RepeatsNeeded:
    """Work out how many repeats a fresh run needs. `tested` is the part of `strata` that gave `outcome`."""
    measured = abs(exact.mean_difference(strata))
    gap = measured if measured >= _SMALL_GAP else _PLANNED_GAP
    repeats = exact.repeats_needed(strata, gap)
    if gap == measured and outcome.verdict == "inconclusive" and tested == strata:
        # The present repeats did not show this very difference, so advise more than those.
        repeats = max(repeats, 1 + min(min(s.trials_a, s.trials_b) for s in strata))
    return RepeatsNeeded(repeats=repeats, difference=gap)
