"""A 95% interval for the mean pass rate of a fixed set of tasks."""

import math
from collections.abc import Sequence

ALPHA = 0.05


def rate_interval(counts: Sequence[tuple[int, int]]) -> tuple[float, float]:
    """The interval for the mean of passes / trials, given one such pair for each task.

    With the same number of trials for each task this is the Clopper-Pearson interval of all trials.
    Tasks that differ in difficulty only lower the variance, so it errs on the wide side.

    Otherwise a trial weighs 1 / (trials of its task). Each Clopper-Pearson bound is a quantile of
    P / (P + F), where P and F are gamma variables for the passes and the failures, and one more trial
    is counted against the bound. Here they keep the mean and variance of the weighted sums, and the
    added trial is the heaviest. An effective sample size would not do: it covers half of the time when
    the only task that ever passes is the one with a single trial.
    """
    passes = _moments([(passed, trials) for passed, trials in counts])
    failures = _moments([(trials - passed, trials) for passed, trials in counts])
    heaviest = 1 / min(trials for _, trials in counts)
    return _lower_bound(passes, failures, heaviest), 1 - _lower_bound(failures, passes, heaviest)


def _moments(counts: Sequence[tuple[int, int]]) -> tuple[float, float]:
    return math.fsum(k / n for k, n in counts), math.fsum(k / n**2 for k, n in counts)


def _lower_bound(hits: tuple[float, float], misses: tuple[float, float], heaviest: float) -> float:
    hit_mean, hit_variance = hits
    if not hit_mean:
        return 0.0
    miss_mean, miss_variance = misses[0] + heaviest, misses[1] + heaviest**2
    share = _beta_quantile(ALPHA / 2, hit_mean**2 / hit_variance, miss_mean**2 / miss_variance)
    scaled = share * hit_variance / hit_mean
    return scaled / (scaled + (1 - share) * miss_variance / miss_mean)


def _beta_quantile(probability: float, a: float, b: float) -> float:
    low, high = 0.0, 1.0
    for _ in range(44):
        middle = (low + high) / 2
        low, high = (middle, high) if _beta_cdf(middle, a, b) < probability else (low, middle)
    return (low + high) / 2


def _beta_cdf(x: float, a: float, b: float) -> float:
    """I(x; a, b) = x^a (1-x)^b / (a B(a, b)) * 2F1(a+b, 1; a+1; x), on the side where the terms shrink."""
    if x > (a + 1) / (a + b + 2):
        return 1 - _beta_cdf(1 - x, b, a)
    total = term = 1.0
    step = 0
    while term > 1e-16 * total:
        term *= x * (a + b + step) / (a + 1 + step)
        total += term
        step += 1
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) * total / a
