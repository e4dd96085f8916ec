"""A test of the mean of scores in {-1, 0, 1} that holds however often one looks.

To test "the mean is at most m", a gambler starts with 1 and stakes a share c of it on each score d, which
multiplies it by 1 + c (d - m) / (1 + m). If the claim is true, no step is expected to gain. So by Ville's
inequality the capital ever reaches 1/a with a chance of at most a, and the same holds for a mix of such
gamblers. The values of m that are not rejected make a confidence sequence. See Waudby-Smith and Ramdas,
"Estimating means of bounded random variables by betting", JRSS B 86 (2024).
"""

import math
from functools import lru_cache
from typing import NamedTuple

# Each share c with its part of the first capital. The best c is the mean score over the mean square. Shared
# replies make most differences one-sided, where that is near 1. A benchmark measures the mix.
# A record keeps no verdict, only its rows. So another mix needs a field in `Decision` that names it.
_GAMBLERS = ((0.98, 0.27), (0.5, 0.38), (0.24, 0.33), (0.06, 0.02))
_STEPS = 20  # of a search for an interval's end


class Scores(NamedTuple):
    """How many of each."""

    losses: int = 0
    ties: int = 0
    wins: int = 0

    def plus(self, score: int) -> "Scores":
        return Scores(self.losses + (score < 0), self.ties + (score == 0), self.wins + (score > 0))

    @property
    def mirrored(self) -> "Scores":
        return Scores(self.wins, self.ties, self.losses)

    @property
    def mean(self) -> float:
        return (self.wins - self.losses) / max(1, sum(self))


def exceeds(scores: Scores, mean: float, risk: float) -> bool:
    """Whether the true mean is proven to be above that one."""
    losses, ties, wins = scores
    if wins - losses <= mean * (losses + ties + wins):
        return False
    capital = 0.0
    for weight, loss, tie, win in _logs(mean):
        capital += weight * math.exp(min(losses * loss + ties * tie + wins * win, 700))
    return capital * risk >= 1


@lru_cache(8)
def _logs(mean: float) -> list[tuple[float, ...]]:
    """For each gambler: its weight, and the logarithm of what each score multiplies its capital by."""
    return [
        (weight, *(math.log1p(share * (score - mean) / (1 + mean)) for score in (-1, 0, 1)))
        for share, weight in _GAMBLERS
    ]


def lower_bound(scores: Scores, risk: float) -> float:
    """The capital falls as m rises, so bisection finds the highest m that is rejected."""
    low, high = -1.0, 1.0
    for _ in range(_STEPS):
        middle = (low + high) / 2
        low, high = (middle, high) if exceeds(scores, middle, risk) else (low, middle)
    return low
