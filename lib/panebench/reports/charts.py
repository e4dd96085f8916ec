"""Lays out the HTML report's charts: intervals on a gauge, and cost against pass rate.

A place is a share of a chart's width or height. The templates draw what is worked out here.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from panebench.analysis.ablation_result import Effect, SectionResult
from panebench.analysis.measures import AMOUNTS, COST, TOKENS, as_change, read_values
from panebench.analysis.verdicts import MeasureResult
from panebench.reports import measure_text
from panebench.reports.page_model import Column

_REACHES = (0.25, 0.5, 0.75, 1.0, 2.0, 4.0)  # how far a gauge may go from no difference
_TICKS = 4


@dataclass(frozen=True)
class Gauge:
    """An interval on a line whose middle is no difference. More of the measure is to the right."""

    low: float
    high: float
    point: float | None
    left: str  # the words at the two ends
    right: str


def _find_reach(measure: str, results: Sequence[MeasureResult | Effect]) -> float:
    """Return how far a gauge must go to hold these intervals, or as much of them as is worth showing."""
    ends = [as_change(measure, end) for result in results for end in result.interval or () if end is not None]
    ends += [as_change(measure, result.estimate) for result in results if result.estimate is not None]
    return next((reach for reach in _REACHES if reach >= max(map(abs, ends), default=0)), _REACHES[-1])


def find_reaches(sections: Sequence[SectionResult]) -> dict[str, float]:
    """Return a reach for each measure of an ablation, so that its sections are drawn to one scale."""
    return {
        name: _find_reach(name, [one.measures[name] for one in sections]) for name in sections[0].measures
    }


def lay_out_gauge(measure: str, result: MeasureResult | Effect, reach: float | None = None) -> Gauge | None:
    """Place a result on a gauge. Those that stand in one column pass the same `reach`."""
    if not result.interval:
        return None
    right = reach or _find_reach(measure, [result])
    left = min(right, 1)  # no amount is more than 100% less

    def place(value: float | None) -> float:
        change = as_change(measure, value)
        return 0.5 + max(min(change / (right if change > 0 else left), 1), -1) / 2

    unit, (less, more) = ("%", ("better", "worse")) if measure in AMOUNTS else ("", ("worse", "better"))
    return Gauge(
        low=place(result.interval[0]),
        high=place(result.interval[1]),
        point=None if result.estimate is None else place(result.estimate),
        left=f"−{left * 100:.0f}{unit} {less}",
        right=f"{more} +{right * 100:.0f}{unit}",
    )


class Point(NamedTuple):
    column: Column
    x: float
    amount: str  # its mean, in words


@dataclass(frozen=True)
class Scatter:
    """The mean cost of each side's trials against its pass rate, or else their mean tokens."""

    measure: str
    points: Sequence[Point]
    ticks: Sequence[tuple[float, str]]


def lay_out_scatter(columns: Sequence[Column]) -> Scatter | None:
    """Place the sides by their counted trials. None unless two differ in an amount, on the same tasks."""
    counted = {column: [row for row in column.run.rows if row.is_counted] for column in columns}
    if not columns[0].run.record.decision and len({frozenset(one.summary.tasks) for one in columns}) > 1:
        return None
    rows = [row for of_side in counted.values() for row in of_side]
    for measure in (COST, TOKENS):
        values = dict(zip(map(id, rows), read_values(measure, rows), strict=True))
        means = {}
        for column, of_side in counted.items():
            known = [value for row in of_side if (value := values[id(row)]) is not None]
            if known and len(known) == len(of_side):
                means[column] = math.fsum(known) / len(known)
        if len(set(means.values())) > 1:
            step = _round_up(max(means.values()) * 1.1 / _TICKS)
            ticks = [(n / _TICKS, measure_text.format_mean(measure, n * step)) for n in range(_TICKS + 1)]
            points = [
                Point(column, mean / step / _TICKS, measure_text.format_mean(measure, mean))
                for column, mean in means.items()
            ]
            return Scatter(measure, points, ticks)
    return None


def _round_up(value: float) -> float:
    """Return the next number that makes a plain step on an axis."""
    power = math.pow(10, math.floor(math.log10(value)))
    return next(factor * power for factor in (1, 1.5, 2, 3, 5, 10) if factor * power >= value)
