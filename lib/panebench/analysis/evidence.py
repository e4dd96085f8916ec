"""Evidence from pairs of values that the first's mean exceeds the second's, however often one looks at it.

Both kinds are e-processes: if the claim is false, no further pair is expected to raise them. So by Ville's
inequality they ever reach 1/a with a chance of at most a. The values that are not rejected in this way make a
confidence sequence.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Protocol, Self

Gamblers = Sequence[tuple[float, float]]  # the share that each stakes, with its part of the first capital

# The best share is the mean difference over its mean square. A record keeps no verdict, only its rows. So
# any change to the constants of this module needs a field in `Decision` that names it.
# Shared replies make most differences in pass rate one-sided, where the best share is near 1.
FOR_RESULTS: Gamblers = ((0.98, 0.27), (0.5, 0.38), (0.24, 0.33), (0.06, 0.02))
# An instruction differs from the first request on, so its trials are independent, and its effect is large.
FOR_RULES: Gamblers = ((0.95, 0.15), (0.8, 0.45), (0.5, 0.22), (0.24, 0.16), (0.06, 0.02))

RUNAWAY = 5.0  # a ratio allows for unseen trials that cost so many times the usual
_PRIOR_PAIRS = 8.0  # the mixture expects a mean of about 1 / sqrt(8) standard deviations
_ROUNDING = 1e-12


class Evidence(Protocol):
    parity: float  # the difference or the ratio of two equal means

    def add(self, x: float, y: float, weight: float = 1) -> None:
        """Count a pair of values, as so many pairs."""

    def exceeds(self, value: float, risk: float) -> bool:
        """Return whether the true difference or ratio is proven to be above `value`, with this risk."""

    def lower_bound(self, risk: float) -> float:
        """Return the highest value that the true difference or ratio is proven to exceed."""

    def estimate(self) -> float:
        """Return the difference or the ratio of the means so far."""

    def invert(self, value: float) -> float:
        """Turn a difference or ratio of x against y into that of y against x."""

    def times(self, factor: float) -> Self:
        """Return the evidence of `factor` times as many pairs that went the same way."""


class Difference:
    """The mean difference of values from 0 to 1. It assumes nothing about their distribution.

    To test "the mean is at most m", a gambler starts with 1 and stakes a share c of it on each difference d,
    which multiplies it by 1 + c (d - m) / (1 + m). The evidence is the capital of a mix of such gamblers. See
    Waudby-Smith and Ramdas, "Estimating means of bounded random variables by betting", JRSS B 86 (2024).
    """

    parity = 0.0

    def __init__(self, gamblers: Gamblers = FOR_RESULTS) -> None:
        self._gamblers = gamblers
        self._counts: dict[float, float] = defaultdict(float)  # by difference
        self._sum = self._pairs = 0.0

    def add(self, x: float, y: float, weight: float = 1) -> None:
        self._counts[x - y] += weight
        self._sum += weight * (x - y)
        self._pairs += weight

    def exceeds(self, value: float, risk: float) -> bool:
        if self._sum <= value * self._pairs:
            return False
        if value <= -1:
            return True
        capital = 0.0
        for share, weight in self._gamblers:
            stake, growth = share / (1 + value), 0.0
            for difference, count in self._counts.items():
                growth += count * math.log1p(stake * (difference - value))
            capital += weight * math.exp(min(growth, 700))
        return capital * risk >= 1

    def lower_bound(self, risk: float) -> float:
        low, high = -1.0, 1.0  # the capital falls as the tested mean rises
        for _ in range(20):
            middle = (low + high) / 2
            low, high = (middle, high) if self.exceeds(middle, risk) else (low, middle)
        return low

    def estimate(self) -> float:
        return self._sum / self._pairs if self._pairs else 0.0

    def invert(self, value: float) -> float:
        return -value

    def times(self, factor: float) -> Self:
        scaled = type(self)(self._gamblers)
        for difference, count in self._counts.items():
            scaled.add(difference, 0, count * factor)
        return scaled


class Ratio:
    """The ratio of the means of two amounts, in which each value counts in full.

    To test "x is at most r times y", it takes the sequential t-test of x - r y, with a normal mixture over
    the effect size. See Wang and Ramdas, "Anytime-valid t-tests and confidence sequences for Gaussian means
    with unknown variance", arXiv 2310.03722. Amounts are not normal: y may now and then run away, and a
    sample without such a trial looks both cheap and steady. So the bound must also survive runaways of y at
    the highest rate that the sample could have missed. A benchmark measures the risk that remains.
    """

    parity = 1.0

    def __init__(self, sums: Sequence[float] = (0.0,) * 6) -> None:
        self._sums = sums  # of 1, x, y, x², xy and y²

    def add(self, x: float, y: float, weight: float = 1) -> None:
        terms = (1, x, y, x * x, x * y, y * y)
        self._sums = [total + weight * term for total, term in zip(self._sums, terms, strict=True)]

    def exceeds(self, value: float, risk: float) -> bool:
        return self.estimate() > value and self.lower_bound(risk) > value

    def lower_bound(self, risk: float) -> float:
        pairs, x, y, _, _, yy = self._sums
        if not x:
            return 0.0
        # If a few dear trials make up most of the bill, the sample is worth fewer pairs than it has.
        effective_pairs = y * y / yy if yy else pairs
        missed_rate = 1 - math.pow(risk, 1 / effective_pairs)
        return min(self._t_bound(risk), self.estimate() / (1 + (RUNAWAY - 1) * missed_rate))

    def _t_bound(self, risk: float) -> float:
        """Return the highest r below the estimate at which the t-test of x - r y rejects a mean of 0.

        It does when (Σ d)² ≥ k Σ d², for the differences d, which is a quadratic in r.
        """
        pairs, x, y, xx, xy, yy = self._sums
        spread = pairs + _PRIOR_PAIRS
        k = spread * (1 - math.pow((2 * risk) ** 2 * _PRIOR_PAIRS / spread, 1 / pairs))
        square, linear, constant = y * y - k * yy, x * y - k * xy, x * x - k * xx
        if not y:
            return math.inf if constant > 0 else 0.0
        # Where x is an exact multiple of y, the discriminant is 0 but for rounding.
        discriminant = linear * linear - square * constant
        if discriminant <= _ROUNDING * linear * linear:
            return x / y if square > 0 else 0.0
        denominator = linear + math.sqrt(discriminant)
        root = constant / denominator if denominator else 0.0
        return root if 0 < root <= x / y else 0.0

    def estimate(self) -> float:
        _, x, y, *_ = self._sums
        return x / y if y else math.inf if x else 1.0

    def invert(self, value: float) -> float:
        return 1 / value if value else math.inf

    def times(self, factor: float) -> Self:
        return type(self)([total * factor for total in self._sums])
