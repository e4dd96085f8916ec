"""Estimates from noisy trials where along a line of candidates a measure got worse. Pure.

Each place is a hypothesis: one mean before it and another from it on, both unknown with flat priors. So every
trial is evidence about every place. The next trial goes where the chances are split most evenly, as in
Horstein's probabilistic bisection (1963).
"""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from statistics import fmean
from typing import NamedTuple

from panebench.analysis import measures
from panebench.results.record import Row

_SURE = 0.98  # the model is simple, so we ask for more than the 95% that we claim
_SURE_DESPITE_DOUBTS = 0.95
_TEMPER = 0.7  # amounts have longer tails than normal values, so each counts as less than a whole trial
_Values = list[tuple[int, float | None]]  # each with its candidate. None is of an ERROR, or unknown.


class Gap(NamedTuple):
    """The drop lies after `good`, and at `bad` or at a candidate between them that cannot be tried."""

    good: int
    bad: int
    chance: float


class _Sums(NamedTuple):
    """Of the values on one side of a place."""

    trials: float
    total: float
    squares: float


class Bisection:
    def __init__(self, candidates: int) -> None:
        self.measure = measures.PASS
        self.trials: list[tuple[int, Row]] = []  # each with its candidate
        self._candidates, self._usable = candidates, list(range(candidates))

    def add(self, at: int, row: Row) -> None:
        if at in self._usable:
            self.trials.append((at, row))

    def leave_out(self, task: str) -> None:
        self.trials = [(at, row) for at, row in self.trials if row.id != task]

    def skip(self, candidate: int) -> None:
        """Drop a candidate and its results, which joins the gaps on either side of it."""
        self._usable.remove(candidate)
        self.trials = [(at, row) for at, row in self.trials if at != candidate]

    def next_candidate(self) -> int:
        """Return the candidate between the ends that the drop is as likely to precede as to follow."""
        gaps = self._weigh_gaps(self._values_to_weigh())[:-1]
        distances = [abs(before - 0.5) for before in accumulate(gap.chance for gap in gaps)]
        return gaps[distances.index(min(distances))].bad

    def likeliest_gap(self) -> Gap:
        return max(self._weigh_gaps(self._values_to_weigh()), key=lambda gap: gap.chance)

    def is_settled(self) -> bool:
        """Return whether the likeliest gap is sure, even with each trial that has no value against it."""
        best, values = self.likeliest_gap(), self._values_to_weigh()
        if best.chance < _SURE or all(value is not None for _, value in values):
            return best.chance >= _SURE
        good, bad = 1.0, 0.0
        if self.measure in measures.AMOUNTS:
            good, bad = (fmean(part or [0]) for part in _split(values, best.bad))
        against: _Values = [
            (at, (bad if at < best.bad else good) if one is None else one) for at, one in values
        ]
        chance = next(gap.chance for gap in self._weigh_gaps(against) if gap.bad == best.bad)
        return chance >= _SURE_DESPITE_DOUBTS

    def values_around(self, gap: Gap) -> tuple[list[float], list[float]]:
        """Return what the trials measured before a gap, and from there on."""
        return _split([(at, value) for at, _, value in self._read_trials()], gap.bad)

    def _read_trials(self) -> list[tuple[int, str, float | None]]:
        """Return the candidate, the task and the value of each trial whose task has the measure."""
        rows = [(at, row) for at, row in self.trials if measures.applies_to(self.measure, [row])]
        values = measures.read_values(self.measure, [row for _, row in rows])
        return [
            (at, row.id, one if row.graded else None) for (at, row), one in zip(rows, values, strict=True)
        ]

    def _values_to_weigh(self) -> _Values:
        """Return each trial's value. An amount is given less its task's mean, as tasks differ far more."""
        trials = self._read_trials()
        if self.measure not in measures.AMOUNTS:
            return [(at, value) for at, _, value in trials]
        by_task: dict[str, list[float]] = {}
        for _, task, value in trials:
            if value is not None:
                by_task.setdefault(task, []).append(value)
        means = {task: fmean(values) for task, values in by_task.items()}
        return [(at, None if value is None else value - means[task]) for at, task, value in trials]

    def _weigh_gaps(self, values: _Values) -> list[Gap]:
        """Return each gap between usable candidates, with its chance to hold the drop given these values."""
        counts, totals, squares = ([0.0] * self._candidates for _ in range(3))
        for at, value in values:
            if value is not None:
                counts[at] += 1
                totals[at] += value
                squares[at] += value * value
        up_to = list(map(_Sums, accumulate(counts), accumulate(totals), accumulate(squares)))
        fit: Callable[[_Sums, _Sums], float] = (
            _fit_amounts if self.measure in measures.AMOUNTS else _fit_rates
        )
        ends, logs = list(pairwise(self._usable)), []
        for good, bad in ends:
            rest = _Sums(*(whole - part for whole, part in zip(up_to[-1], up_to[good], strict=True)))
            logs.append(math.log(bad - good) + fit(up_to[good], rest))
        top = max(logs)
        weights = [math.exp(log - top) for log in logs]
        total = math.fsum(weights)
        return [Gap(good, bad, weight / total) for (good, bad), weight in zip(ends, weights, strict=True)]


def _split(values: Sequence[tuple[int, float | None]], bad: int) -> tuple[list[float], list[float]]:
    """Return the known values before a candidate, and those from it on."""
    known = [(at, value) for at, value in values if value is not None]
    return [value for at, value in known if at < bad], [value for at, value in known if at >= bad]


def _fit_rates(before: _Sums, after: _Sums) -> float:
    """Return the logarithm of the likelihood of values from 0 to 1: a product of two Beta functions."""
    return sum(
        math.lgamma(part.total + 1) + math.lgamma(part.trials - part.total + 1) - math.lgamma(part.trials + 2)
        for part in (before, after)
    )


def _fit_amounts(before: _Sums, after: _Sums) -> float:
    """Return the logarithm of the likelihood of normal values of one unknown spread, whose mean has risen."""
    whole = _Sums(*map(sum, zip(before, after, strict=True)))
    if not (before.trials and after.trials and whole.squares):
        return 0.0
    has_risen = after.total / after.trials > before.total / before.trials
    parts = (before, after) if has_risen else (whole,)
    unexplained = whole.squares - sum(part.total**2 / part.trials for part in parts)
    misfit = math.log(max(unexplained / whole.squares, 1e-9))
    return -_TEMPER * (whole.trials - 2) / 2 * misfit - math.log(before.trials * after.trials) / 2
