"""Compares two sides on a number of trials that was fixed beforehand: pass rate by the exact test."""

from collections.abc import Iterator
from typing import get_args

from panebench.analysis import exact, sides
from panebench.analysis.comparison import Comparison, RepeatsNeeded, describe_sides, has_no_pass
from panebench.analysis.doubts import Doubt, DoubtfulTrials, group_doubts, score_against
from panebench.analysis.fixed_measures import count_fixed_trials, is_pass_rate_safe
from panebench.analysis.forecast import count_pairs_needed, forecast_spending
from panebench.analysis.measures import DEFAULT_CRITERIA, PASS, Criteria, share_risk
from panebench.analysis.sides import A, B, MatchedTasks, SideRun, count_strata, match_tasks, rows_of_side
from panebench.analysis.statistics import describe_missing_grades, is_mostly_missing
from panebench.analysis.verdicts import (
    MeasureResult,
    Verdict,
    combine_verdicts,
    name_dearest,
    name_trials,
    reopen,
    settle_measures,
)
from panebench.text import counted

_SMALL_GAP = 0.02  # below it, the repeats needed for the measured difference say nothing useful
_PLANNED_GAP = 0.1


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
