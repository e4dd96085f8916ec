"""Estimates how many trials a verdict will take, and what they will cost, from trials that have been run."""

import math
from collections.abc import Sequence
from itertools import product
from statistics import fmean

from pydantic import Field

from panebench.analysis import measures
from panebench.analysis.measure_tests import MeasureTests
from panebench.analysis.sides import MatchedTasks
from panebench.results.record import Row
from panebench.values import Value

_MAX_PAIRS = 50_000
_MAX_TRIALS_OF_A_TASK = 20  # of one side. More say little more, and each is set against all the others.
_STEP = 1.05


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

    A side that has no trial of a task is taken to be like the other there.
    """
    rows = [row for both in stored.values() for side in both for row in side]
    known = tuple(name for name in criteria.on if any(measures.read_value(name, r) is not None for r in rows))
    tests = MeasureTests(
        measures.Criteria(known or (measures.PASS,), criteria.margin, criteria.max_drop), rivals
    )
    tasks = [both for both in stored.values() if any(both)]
    for rows_a, rows_b in tasks:
        of_a, of_b = (side[:_MAX_TRIALS_OF_A_TASK] for side in (rows_a or rows_b, rows_b or rows_a))
        pairs = [(a, b) for a, b in product(of_a, of_b) if a is not b]
        # One trial says nothing of how its task varies, so the other tasks stand in for that.
        others = rows[:_MAX_TRIALS_OF_A_TASK]
        pairs = pairs or [pair for other in others for pair in ((of_a[0], other), (other, of_a[0]))]
        for a, b in pairs:
            tests.add(a, b, weight=1 / len(pairs))
    return count_pairs_needed(tests)
