"""The exact test of two sides on the same tasks, its interval, and the repeats that it needs."""

import math
from collections import Counter
from collections.abc import Sequence
from operator import mul
from typing import Literal, NamedTuple

ALPHA = 0.05  # the risk of a false verdict
_Z = 1.959964  # two-sided 5%
_Z_POWER = 0.841621  # 80% power
_NEGLIGIBLE = 1e-70  # tails below this are dropped, which keeps 10,000 tasks quick
_SMALLEST_P = 1e-60


class Stratum(NamedTuple):
    """One task's graded trials on both sides. Each side has at least one."""

    passes_a: int
    trials_a: int
    passes_b: int
    trials_b: int

    @property
    def variance(self) -> float:
        """The unbiased variance of one trial, if both sides are alike."""
        passes, trials = self.passes_a + self.passes_b, self.trials_a + self.trials_b
        return passes * (trials - passes) / (trials * (trials - 1))


class Significance(NamedTuple):
    verdict: Literal["better", "worse", "inconclusive"]
    p: float


class _Distribution(NamedTuple):
    first: int
    chances: list[float]  # of first, first + 1 and so on


def mean_difference(strata: Sequence[Stratum]) -> float:
    """Return B's pass rate less A's. Rounding keeps a tie at 0, and a drop of 1/10 within a gate of 0.1."""
    total = math.fsum(s.passes_b / s.trials_b - s.passes_a / s.trials_a for s in strata)
    return round(total / len(strata), 12) + 0.0


def exact_test(strata: Sequence[Stratum]) -> Significance:
    """Run Fisher's exact test, stratified by task.

    If the sides are alike, B's share of a task's passes is hypergeometric. B's total is the sum of those,
    and p is the chance of every total that is no likelier than the one seen.
    """
    margins = Counter((s.passes_a + s.passes_b, s.trials_a, s.trials_b) for s in strata)
    null = _Distribution(0, [1.0])
    for margin, tasks in margins.items():
        null = _convolve(null, _sum_of_copies(_hypergeometric(*margin), tasks))
    seen = sum(stratum.passes_b for stratum in strata)
    chance = null.chances[seen - null.first] if 0 <= seen - null.first < len(null.chances) else 0.0
    as_rare = math.fsum(other for other in null.chances if other <= chance * (1 + 1e-9))
    p = max(float(f"{as_rare / math.fsum(null.chances):.12g}"), _SMALLEST_P)
    if p >= ALPHA:
        return Significance("inconclusive", p)
    excess = seen - math.fsum(tasks * passes * b / (a + b) for (passes, a, b), tasks in margins.items())
    return Significance("better" if excess > 0 else "worse", p)


def can_be_significant(strata: Sequence[Stratum]) -> bool:
    """Return whether the most lopsided outcome of this many trials would have had a verdict."""
    if sum(s.trials_a + s.trials_b for s in strata) > 2 / ALPHA:
        return True
    return exact_test([Stratum(0, s.trials_a, s.trials_b, s.trials_b) for s in strata]).p < ALPHA


def difference_interval(strata: Sequence[Stratum], tasks: int, outcome: Significance) -> tuple[float, float]:
    """Return a 95% interval for the difference over `tasks` tasks. Those not in `strata` count as 0.

    It is a score interval with a continuity correction. Its variance is that of the stratified test. On
    the way out from the estimate the variance grows as a Poisson count's does, so two runs that fail
    everything still get an interval. Whether it holds 0 is left to the exact test.
    """
    estimate = mean_difference(strata) * len(strata) / tasks
    variance = math.fsum(s.variance * (1 / s.trials_a + 1 / s.trials_b) for s in strata) / tasks**2
    step = 1 / (tasks * min(min(s.trials_a, s.trials_b) for s in strata))

    def upper_end(centre: float) -> float:
        start = centre + step / 2
        plain = start + _Z * math.sqrt(variance)
        if plain <= abs(centre):
            return plain
        growth = _Z**2 * step / 2
        return start + growth + math.sqrt(growth**2 + _Z**2 * (variance + step * (start - abs(centre))))

    low, high = max(-upper_end(-estimate), -1.0), min(upper_end(estimate), 1.0)
    if outcome.verdict == "inconclusive":
        return min(low, 0.0), max(high, 0.0)
    if outcome.verdict == "better" and estimate > 0:
        return max(low, 0.0), high
    if outcome.verdict == "worse" and estimate < 0:
        return low, min(high, 0.0)
    return low, high


def repeats_needed(strata: Sequence[Stratum], gap: float) -> int:
    """Return about how many repeats find a true difference of `gap` four times in five.

    With N trials a side, gap * N - 1 must reach (z + z_power) * sqrt(2 N variance).
    """
    measured = math.fsum(stratum.variance for stratum in strata) / len(strata)
    variance = min(max(measured, gap / 2 * (1 - gap / 2)), 0.25)
    spread = (_Z + _Z_POWER) * math.sqrt(2 * variance)
    trials = ((spread + math.sqrt(spread**2 + 4 * gap)) / (2 * gap)) ** 2
    return math.ceil(trials / len(strata))


def _hypergeometric(passes: int, trials_a: int, trials_b: int) -> _Distribution:
    """Return the distribution of B's share of a task's passes, if both sides are alike."""
    first = max(0, passes - trials_a)
    ways = math.comb(trials_b, first) * math.comb(trials_a, passes - first)
    total = math.comb(trials_a + trials_b, passes)
    chances = []
    for k in range(first, min(passes, trials_b) + 1):
        chances.append(ways / total)
        ways = ways * (trials_b - k) * (passes - k) // ((k + 1) * (trials_a - passes + k + 1))
    return _without_negligible_tails(first, chances)


def _convolve(left: _Distribution, right: _Distribution) -> _Distribution:
    """Return the distribution of the sum of two independent counts."""
    long, short = sorted((left.chances, right.chances), key=len, reverse=True)
    margin = [0.0] * (len(short) - 1)
    padded, flipped = margin + long + margin, short[::-1]
    sums = [sum(map(mul, padded[k : k + len(short)], flipped)) for k in range(len(long) + len(margin))]
    return _without_negligible_tails(left.first + right.first, sums)


def _sum_of_copies(single: _Distribution, count: int) -> _Distribution:
    """Return the distribution of the sum of `count` independent counts that are each like `single`."""
    if count == 1:
        return single
    half = _sum_of_copies(single, count // 2)
    return _convolve(_convolve(half, half), single) if count % 2 else _convolve(half, half)


def _without_negligible_tails(first: int, chances: list[float]) -> _Distribution:
    kept = [index for index, chance in enumerate(chances) if chance > _NEGLIGIBLE]
    return _Distribution(first + kept[0], chances[kept[0] : kept[-1] + 1])
