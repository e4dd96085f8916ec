"""Judges measures other than pass rate on a fixed number of trials, by pairing those up within each task."""

from collections.abc import Sequence
from itertools import cycle, islice

from panebench.analysis import exact
from panebench.analysis.doubts import group_doubts, score_against
from panebench.analysis.measure_tests import MeasureTests
from panebench.analysis.measures import Criteria
from panebench.analysis.sides import B, MatchedTasks, count_strata, without_shared_trials
from panebench.results.record import Row


def count_fixed_trials(matched: MatchedTasks, criteria: Criteria) -> MeasureTests:
    """Return the tests of the measures, after all trials of the tasks that both sides tried.

    Each task weighs as many pairs as the fewest trials that a side has of any. Where there are more, all
    count, each as a part of a pair, which can only make the tests more cautious. A trial that is on both
    sides is no evidence.
    """
    tried = [[_without_skips(rows) for rows in both] for both in without_shared_trials(matched).values()]
    tried = [both for both in tried if all(both)]
    fewest = min((len(rows) for both in tried for rows in both), default=0)
    doubtful = {id(row) for group in group_doubts(matched) for row in group.rows}
    tests = MeasureTests(criteria)
    for rows_a, rows_b in tried:
        most = max(len(rows_a), len(rows_b))
        for a, b in islice(zip(cycle(rows_a), cycle(rows_b)), most):
            tests.add(a, b, id(a) in doubtful, id(b) in doubtful, weight=fewest / most)
    return tests


def _without_skips(rows: Sequence[Row]) -> list[Row]:
    return sorted((row for row in rows if row.result != "SKIP"), key=lambda row: row.repeat)


def is_pass_rate_safe(matched: MatchedTasks, max_drop: float) -> bool:
    """Return whether the exact test's interval rules out this loss, with each doubt scored against B."""
    strata = count_strata(score_against(B, without_shared_trials(matched), list(group_doubts(matched))))
    return (
        bool(strata)
        and exact.difference_interval(strata, len(strata), exact.exact_test(strata))[0] > -max_drop
    )
