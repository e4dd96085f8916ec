"""Estimates how many trials a verdict will take, and what they will cost, from trials that have been run."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from statistics import fmean

from pydantic import Field

from panebench.analysis import measures
from panebench.analysis.exact import exact_test
from panebench.analysis.measure_tests import MeasureTests
from panebench.analysis.sides import MatchedTasks, count_strata
from panebench.results.record import Row
from panebench.values import Value

_MAX_PAIRS = 50_000
_MAX_TRIALS_OF_A_TASK = 20  # of one side. More say little more, and each is set against all the others.
_STEP = 1.05
_CHANCE = 0.15  # the p above which a difference in pass rate is put down to chance


class Forecast(Value):
    """Trials that are yet to be run, with what they will take in all."""

    trials: int
    tokens: float | None
    cost: float | None = Field(description="In dollars.")
    secs: float | None = Field(description="Of the agents.")


def forecast_spending(trials: int, like: Sequence[Row]) -> Forecast:
    """Return what so many trials will take, if they are like these on average."""

    def total(measure: str) -> float | None:
        values = [measures.read_value(measure, row) for row in like if row.graded]
        known = [value for value in values if value is not None]
        return trials * fmean(known) if known else None

    return Forecast(trials=trials, tokens=total("tokens"), cost=total("cost"), secs=total("time"))


def count_pairs_needed(tests: MeasureTests, at_least: float = 1) -> int | None:
    """Return how many pairs in all give a verdict, if they go like those that the tests have had.

    Return None if no likely number does.
    """
    wanted = at_least
    while tests.pairs and wanted <= _MAX_PAIRS:
        if tests.times(wanted / tests.pairs).verdict():
            return math.ceil(wanted)
        wanted *= _STEP
    return None


def forecast_pairs(stored: MatchedTasks, criteria: measures.Criteria, rivals: int = 1) -> int | None:
    """Return about how many pairs a verdict takes, from independent trials of some tasks on both sides.

    A few trials nearly always show some difference in pass rate, which a long run would not bear out. So one
    that chance could well explain is taken to be none.
    """
    rows = [row for both in stored.values() for side in both for row in side]
    known = tuple(on for on in criteria.on if any(measures.read_value(on, row) is not None for row in rows))
    criteria = replace(criteria, on=known or (measures.PASS,))
    tests, as_if_alike = MeasureTests(criteria, rivals), MeasureTests(criteria, rivals)
    for rows_a, rows_b in filter(any, stored.values()):
        pairs = _list_possible_pairs(rows_a, rows_b, rows)
        for a, b in pairs:
            tests.add(a, b, weight=1 / len(pairs))
            as_if_alike.add(a, b, weight=0.5 / len(pairs))
            as_if_alike.add(b, a, weight=0.5 / len(pairs))
    if exact_test(count_strata(stored)).p > _CHANCE:
        tests.by_name[measures.PASS] = as_if_alike.by_name[measures.PASS]
    return count_pairs_needed(tests)


def _list_possible_pairs(
    rows_a: Sequence[Row], rows_b: Sequence[Row], of_all_tasks: Sequence[Row]
) -> list[tuple[Row, Row]]:
    """Pair each trial of A with each of B. A side that has none of the task is taken to be like the other."""
    of_a, of_b = (side[:_MAX_TRIALS_OF_A_TASK] for side in (rows_a or rows_b, rows_b or rows_a))
    if pairs := [(a, b) for a, b in product(of_a, of_b) if a is not b]:
        return pairs
    # One trial says nothing of how its task varies, so the other tasks stand in for that.
    others = of_all_tasks[:_MAX_TRIALS_OF_A_TASK]
    return [pair for other in others for pair in ((of_a[0], other), (other, of_a[0]))]
