"""Did B do better than A on the same tasks?"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from pydantic import Field

from panebench.analysis import exact
from panebench.analysis.doubts import DoubtfulTrials, doubts_in, errors_of, scored_against
from panebench.analysis.exact import FixedVerdict, Outcome, Stratum
from panebench.analysis.sides import (
    A,
    B,
    Pairs,
    SideRun,
    find_differences,
    match_tasks,
    rows_on,
    strata_of,
    unshared,
)
from panebench.analysis.statistics import describe_missing_grades, is_mostly_missing, summarize
from panebench.results.record import Ending, Row, Sum, Summary, Tally
from panebench.text import counted
from panebench.values import Value

Verdict = Literal["better", "worse", "equivalent", "inconclusive"]
_SMALL_GAP = 0.02  # below it, the repeats needed for the measured difference say nothing useful
_PLANNED_GAP = 0.1
NOTHING_PASSED = "No trial of any side passed. Check the tasks with --model oracle."


class Contender(Value):
    side: str = ""
    agent: str
    model: str
    ts: str
    statistics: Summary = Field(description="Of the compared tasks alone.")


class Change(Value):
    id: str
    canary: bool
    a: Tally
    b: Tally


class Plan(Value):
    """A fresh run with this many repeats finds a true difference of this size four times in five."""

    repeats: int
    difference: float


class Sharing(Value):
    """Of the graded pairs in which B could borrow."""

    pairs: int
    calls: int = Field(description="B's, lent or not.")
    lent: int
    tokens: Sum | None = Field(description="Of the lent calls.")
    cost: Sum | None
    parted: int = Field(description="The pairs in which B made a request that A had not.")
    usual_call: int | None = Field(description="The call at which they most often did, counted from 1.")
    usual_difference: str = Field(description="An example of what differed there.")
    older: int = Field(description="The pairs whose replies are older than B's files.")


class Sequential(Value):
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
    difference: float | None = Field(None, description="B's pass rate less A's.")
    p: float | None = None
    interval: tuple[float, float] | None = None
    notes: tuple[str, ...] = Field((), description="Why the verdict is inconclusive, or there is none.")
    warnings: tuple[str, ...] = Field((), description="What weakens the verdict.")
    lacking: tuple[str, ...] = Field((), description="Why there is too little evidence for exit code 0.")
    doubtful: tuple[str, ...] = Field((), description="The trials that alone keep the verdict from worse.")
    ungraded: tuple[str, ...] = Field((), description="If most selected tasks have no grade: those tasks.")
    nothing_passed: bool = Field(False, description="There is a verdict, and no trial of any side passed.")
    other_changes: tuple[str, ...] = Field(
        (), description="If the keys are equal: the changed files that are no part of the agent."
    )
    needed: Plan | None = None
    sequential: Sequential | None = Field(None, description="For a verdict of --decide.")
    tasks: int
    differences: dict[str, str]
    fixed: tuple[Change, ...]
    broken: tuple[Change, ...]
    left_out: dict[str, str] = Field(description="Each task that was not compared, and why.")
    a: Contender
    b: Contender

    def judged(self, **findings: object) -> "Comparison":
        return self.model_copy(update=findings)


def compare_samples(a: SideRun, b: SideRun) -> Comparison:
    matched, left_out = match_tasks(a.rows, b.rows)
    pairs = {task: pair for task, pair in matched.items() if task not in left_out}
    left_out |= dict.fromkeys((*a.record.ignored, *b.record.ignored), "ignored")
    found = _described(a, b, rows_on(A, pairs), rows_on(B, pairs), left_out).judged(
        lacking=tuple(_lacking(a, b, len(pairs))), ungraded=tuple(_mostly_ungraded(a, b, pairs))
    )
    if not pairs:
        return found.judged(notes=("The two sides have no graded task in common.",))
    if a.foreign != b.foreign:
        note = (
            "One record is from hack-house's own runner, whose prompts, verifiers and clock differ from ours."
        )
        return found.judged(notes=(note,), difference=exact.difference(strata_of(pairs)))
    if unfit := why_not_testable(a) or why_not_testable(b):
        return found.judged(lacking=(unfit,), difference=exact.difference(strata_of(pairs)))
    found = _judge(found, pairs, matched, is_whole=not (a.record.interrupted or b.record.interrupted))
    return _without_a_pass(found) if _nothing_passed(found, a, b) else found


def why_not_testable(run: SideRun) -> str:
    """Why its trials cannot be taken for an independent sample of a fixed size, if so."""
    if run.record.decision:
        return (
            "A run with --decide stops by its results and shares replies, so its only verdicts are those "
            "against its own first side."
        )
    return "A replay asks no model, so it gives no verdict." if run.record.replay_of else ""


def _without_a_pass(found: Comparison) -> Comparison:
    """More trials would not help, so the pointer to the oracle comes first, and no repeats are advised."""
    return found.judged(nothing_passed=True, needed=None, notes=(NOTHING_PASSED, *found.notes))


def _described(
    a: SideRun, b: SideRun, rows_a: Sequence[Row], rows_b: Sequence[Row], left_out: dict[str, str]
) -> Comparison:
    """Describe the two sides by these rows, whose counted trials are of the same tasks."""
    first, second = _contender(a, rows_a), _contender(b, rows_b)
    canaries = {row.id for row in (*rows_a, *rows_b) if "canary" in row.tags}
    tallies_a, tallies_b = first.statistics.tasks, second.statistics.tasks
    changes = [
        Change(id=task, canary=task in canaries, a=tallies_a[task], b=tallies_b[task]) for task in tallies_a
    ]
    changes.sort(key=lambda change: (not change.canary, -abs(change.b.rate - change.a.rate)))
    return Comparison(
        tasks=len(changes),
        differences=find_differences(a, b),
        fixed=tuple(change for change in changes if change.b.rate > change.a.rate),
        broken=tuple(change for change in changes if change.b.rate < change.a.rate),
        left_out=left_out,
        warnings=(*_weaknesses("A", a, rows_a), *_weaknesses("B", b, rows_b), *_regraded(rows_a, rows_b)),
        other_changes=b.side.other_changes if _is_first_side(a, b) else (),
        a=first,
        b=second,
    )


def _is_first_side(a: SideRun, b: SideRun) -> bool:
    """Return whether A is the first side of the run that made B."""
    if decision := b.record.decision:
        return a.record.decision == decision and a.side.name == decision.sides[0]
    return a.record is b.record and a.side is a.record.sides[0]


def _nothing_passed(found: Comparison, a: SideRun, b: SideRun) -> bool:
    """Return whether no compared trial passed, and none of a third side of the run on the same tasks."""
    if found.a.statistics.passes or found.b.statistics.passes:
        return False
    others = (row for row in a.record.rows if row.side not in ("", a.side.name, b.side.name) and row.judged)
    return not any(row.result == "PASS" and row.id in found.a.statistics.tasks for row in others)


def _named(rows: Iterable[Row]) -> tuple[str, ...]:
    """Name each trial by its task, its repeat and the id that `show` takes."""
    return tuple(dict.fromkeys(f"{row.id} #{row.repeat} {row.trial}".rstrip() for row in rows))


def _mostly_ungraded(a: SideRun, b: SideRun, pairs: Pairs) -> list[str]:
    """Return the tasks that both runs selected and that are not compared, if they are most of them."""
    first, second = ({row.id for row in run.rows}.union(run.record.ignored) for run in (a, b))
    selected = first & second
    return sorted(selected - pairs.keys()) if is_mostly_missing(len(pairs), len(selected)) else []


def _lacking(a: SideRun, b: SideRun, compared: int) -> Iterator[str]:
    """To run only some of a baseline's tasks is the user's choice, so this looks at those that both have."""
    common = {row.id for row in a.rows} & {row.id for row in b.rows}
    if compared and is_mostly_missing(compared, len(common)):
        yield f"Only {compared} of the {len(common)} tasks that both sides have could be compared."
    for name, run in (("A", a), ("B", b)):
        if run.record.interrupted:
            yield f"{name} lacks the trials that had not ended, the slow ones above all. Let its run finish."
        elif common and (few := describe_missing_grades([row for row in run.rows if row.id in common])):
            yield f"{name} has {few}."


def _contender(run: SideRun, rows: Sequence[Row]) -> Contender:
    side = run.side
    return Contender(
        side=side.name, agent=side.agent, model=side.model, ts=run.record.ts, statistics=summarize(rows)
    )


def _judge(found: Comparison, pairs: Pairs, matched: Pairs, *, is_whole: bool) -> Comparison:
    everything = strata_of(pairs)
    difference = exact.difference(everything)
    own = unshared(matched)
    evidence = strata_of(own)
    outcome = exact.exact_test(evidence)
    verdict, notes, doubts = outcome.verdict, [], list[DoubtfulTrials]()
    warnings = list(found.warnings)
    if shared := sum(len(pairs[task][0]) - len(own[task][0]) for task in pairs):
        warnings.append(f"The records share {counted(shared, 'trial')}: a shared trial is no evidence.")
    if is_mostly_missing(found.tasks, found.tasks + len(found.left_out)):
        warnings.append(
            f"Most tasks are left out: the verdict is about {counted(found.tasks, 'task')} alone."
        )
    if not evidence:
        notes.append("No outcome could have been significant: no task has trials of its own on both sides.")
    elif not exact.can_be_significant(evidence):
        notes.append("No outcome could have been significant with so few trials.")
    if verdict != "inconclusive" and (difference <= 0 if verdict == "better" else difference >= 0):
        notes.append("The tasks with the most trials point one way, and the mean of all tasks does not.")
        verdict = "inconclusive"
    with_errors = strata_of(own, errors_fail=True)
    if with_errors != evidence and (other := exact.exact_test(with_errors).verdict) != outcome.verdict:
        notes.append(f"It would be {outcome.verdict} without the ERRORs, and {other} with them as failures.")
        if "worse" in (verdict, other):
            doubts = [*errors_of(A, matched), *errors_of(B, matched)]
        verdict = "inconclusive"
    if verdict != "inconclusive" and (unsure := _doubts(verdict, pairs, own)):
        notes += [doubt.note for doubt in unsure]
        doubts = unsure if verdict == "worse" else []
        verdict = "inconclusive"
    if not is_whole:
        verdict = "inconclusive"
    return found.judged(
        verdict=verdict,
        difference=difference,
        p=outcome.p,
        interval=_interval(pairs, own, outcome),
        notes=tuple(notes),
        warnings=tuple(warnings),
        doubtful=_named(row for doubt in doubts for row in doubt.rows),
        needed=_plan(everything, difference, evidence, outcome) if verdict == "inconclusive" else None,
    )


def _doubts(verdict: FixedVerdict, pairs: Pairs, own: Pairs) -> list[DoubtfulTrials]:
    """Return the doubts that help the verdict, if it does not hold with them scored against it."""
    ahead = B if verdict == "better" else A
    found = [doubt for doubt in doubts_in(pairs) if doubt.helps(ahead)]
    if found and exact.exact_test(strata_of(scored_against(ahead, own, found))).verdict != verdict:
        return found
    return []


def _interval(pairs: Pairs, own: Pairs, outcome: Outcome) -> tuple[float, float] | None:
    rerun = strata_of({task: pair for task, pair in pairs.items() if any(own[task])})
    return exact.difference_interval(rerun, len(pairs), outcome) if rerun else None


def _plan(
    strata: Sequence[Stratum], difference: float, evidence: Sequence[Stratum], outcome: Outcome
) -> Plan:
    gap = abs(difference) if abs(difference) >= _SMALL_GAP else _PLANNED_GAP
    repeats = exact.repeats_needed(strata, gap)
    if gap == abs(difference) and outcome.verdict == "inconclusive" and list(evidence) == list(strata):
        # This many did not show this very difference.
        repeats = max(repeats, 1 + min(min(s.trials_a, s.trials_b) for s in strata))
    return Plan(repeats=repeats, difference=gap)


def _weaknesses(name: str, run: SideRun, rows: Sequence[Row]) -> Iterator[str]:
    graded = [row for row in rows if row.graded]
    if forced := sum(row.forced for row in graded):
        yield f"{name} has {counted(forced, 'trial')} forced to rerun. Rerunning bad results biases a rate."
    # hack-house's own runner never clears its agent's context.
    if attached := sum(row.shared_context or run.foreign for row in graded):
        yield f"{name} has {counted(attached, 'attached trial')} that shared one context: p may be too low."
    if run.record.interrupted and not run.record.decision:  # whose verdict holds wherever it stops
        yield f"{name} is from a run that was interrupted."


def _regraded(a: Sequence[Row], b: Sequence[Row]) -> Iterator[str]:
    before, after = ({row.parts["grading"] for row in rows if "grading" in row.parts} for rows in (a, b))
    if before and after and before != after:
        yield (
            "The sides were graded by different versions of panebench, which can change a grade or a hash "
            "by itself. Make the older record again."
        )
