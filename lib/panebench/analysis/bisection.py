"""Estimates from noisy trials where along a line of candidates the pass rate dropped. Pure.

Each place is a hypothesis: one rate before it and another from it on, both unknown with uniform priors. Its
likelihood is then a product of two Beta functions, so every trial is evidence about every place. The next
trial goes where the chances are split most evenly, as in Horstein's probabilistic bisection (1963).
"""

import math
from itertools import accumulate, pairwise
from typing import NamedTuple

_SURE = 0.98  # the model is simple, so we ask for more than the 95% that we claim
_SURE_DESPITE_ERRORS = 0.95


class Gap(NamedTuple):
    """The drop lies after `good`, and at `bad` or at a candidate between them that cannot be tried."""

    good: int
    bad: int
    chance: float


class Bisection:
    def __init__(self, candidates: int) -> None:
        self.passes, self.failures, self.errors = ([0] * candidates for _ in range(3))
        self._usable = list(range(candidates))

    def add(self, at: int, result: str, times: int = 1) -> None:
        """Count a trial's result for a candidate. With `times=-1`, take one back."""
        if at in self._usable:
            {"PASS": self.passes, "ERROR": self.errors}.get(result, self.failures)[at] += times

    def skip(self, at: int) -> None:
        """Drop a candidate and its results, which joins the gaps on either side of it."""
        self._usable.remove(at)
        self.passes[at] = self.failures[at] = self.errors[at] = 0

    def next_candidate(self) -> int:
        """Return the candidate between the ends that the drop is as likely to precede as to follow."""
        gaps = self._weigh_gaps(self.passes, self.failures)[:-1]
        distances = [abs(before - 0.5) for before in accumulate(gap.chance for gap in gaps)]
        return gaps[distances.index(min(distances))].bad

    def likeliest_gap(self) -> Gap:
        return max(self._weigh_gaps(self.passes, self.failures), key=lambda gap: gap.chance)

    def is_settled(self) -> bool:
        """Return whether the likeliest gap is sure, even with each ERROR scored against it."""
        best = self.likeliest_gap()
        if best.chance < _SURE or not any(self.errors):
            return best.chance >= _SURE
        passes, failures = list(self.passes), list(self.failures)
        for at, errors in enumerate(self.errors):
            (failures if at < best.bad else passes)[at] += errors
        chance = next(gap.chance for gap in self._weigh_gaps(passes, failures) if gap.bad == best.bad)
        return chance >= _SURE_DESPITE_ERRORS

    def _weigh_gaps(self, passes: list[int], failures: list[int]) -> list[Gap]:
        """Return each gap between usable candidates, with its chance to hold the drop given these counts."""
        passed, failed = list(accumulate(passes)), list(accumulate(failures))
        ends = list(pairwise(self._usable))
        logs = [
            math.log(bad - good)
            + _log_beta(passed[good], failed[good])
            + _log_beta(passed[-1] - passed[good], failed[-1] - failed[good])
            for good, bad in ends
        ]
        top = max(logs)
        weights = [math.exp(log - top) for log in logs]
        total = math.fsum(weights)
        return [Gap(good, bad, weight / total) for (good, bad), weight in zip(ends, weights, strict=True)]


def _log_beta(passes: int, failures: int) -> float:
    """Return the logarithm of the likelihood of these results, at an unknown rate with a uniform prior."""
    return math.lgamma(passes + 1) + math.lgamma(failures + 1) - math.lgamma(passes + failures + 2)
