"""What the trials of one agent and model add up to."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from panebench.models.endpoint import ORACLE
from panebench.results.record import Row, Spending, Sum, Summary, Tally, Usage
from panebench.text import counted

_ROUND_KS = (1, 2, 3, 5, 10, 20, 50, 100, 200, 500)


def summarize(rows: Sequence[Row]) -> Summary:
    """Work out one side's figures.

    Each task weighs the same, except with --decide. That draws tasks at random and weighs each pair the same,
    so its rate is the plain share of passes. The figures that need a fixed number of trials are left out.
    """
    judged = [row for row in rows if row.judged]
    results = Counter(row.result for row in judged)
    graded = [row for row in judged if row.graded]
    tasks = tally(graded)
    is_drawn = any(row.pair for row in rows)
    counts = [] if is_drawn else [(task.passes, task.trials) for task in tasks.values()]
    plain_rate = results["PASS"] / len(graded) if graded else None
    fewest = min((trials for _, trials in counts), default=0)
    ks = [*(k for k in _ROUND_KS if k < fewest), fewest] if counts else []
    failures = [(trials - passes, trials) for passes, trials in counts]
    seconds = sorted(row.secs for row in graded if math.isfinite(row.secs))
    return Summary(
        passes=results["PASS"],
        graded=len(graded),
        timeouts=results["TIMEOUT"],
        errors=results["ERROR"],
        skips=results["SKIP"],
        unjudged=len(rows) - len(judged),
        rate=_all_of(1, counts) if counts else plain_rate,
        interval=rate_interval(counts) if counts else None,
        pass_at_k={k: 1 - _all_of(k, failures) for k in ks},
        pass_hat_k={k: _all_of(k, counts) for k in ks},
        flaky=tuple(name for name, task in tasks.items() if 0 < task.passes < task.trials),
        median_secs=percentile(seconds, 0.5),
        p90_secs=percentile(seconds, 0.9),
        labels=dict(Counter(name for row in graded for name in row.labels).most_common()),
        tasks=tasks,
        used=total_spending(judged),
        spent=paid_spending(rows),
    )


def group_by_task(rows: Iterable[Row]) -> dict[str, list[Row]]:
    tasks: dict[str, list[Row]] = {}
    for row in rows:
        tasks.setdefault(row.id, []).append(row)
    return tasks


def tally(rows: Iterable[Row]) -> dict[str, Tally]:
    """Each task that has a graded trial, with its passes."""
    return {
        name: Tally(passes=sum(row.result == "PASS" for row in trials), trials=len(trials))
        for name, trials in group_by_task(row for row in rows if row.graded).items()
    }


def percentile(ordered: Sequence[float], share: float) -> float | None:
    """Linear interpolation between the two nearest of the sorted values."""
    if not ordered:
        return None
    position = share * (len(ordered) - 1)
    below, above = ordered[math.floor(position)], ordered[math.ceil(position)]
    return below + (above - below) * (position % 1)


def _all_of(k: int, counts: Sequence[tuple[int, int]]) -> float:
    """The mean over tasks of C(hits, k) / C(trials, k): the unbiased estimate that k trials all hit."""
    total = math.fsum(
        tasks * math.comb(hits, k) / math.comb(trials, k) for (hits, trials), tasks in Counter(counts).items()
    )
    return total / len(counts)


_TIERS = ("easy", "medium", "hard")


@dataclass(frozen=True)
class Grid:
    tiers: list[str]
    categories: dict[str, list[tuple[int, int]]]  # passes and graded trials in each tier


def count_by_category_and_tier(rows: Sequence[Row]) -> Grid:
    graded = Counter((row.category, row.tier) for row in rows if row.is_counted)
    passes = Counter((row.category, row.tier) for row in rows if row.result == "PASS" and row.judged)
    present = dict.fromkeys(row.tier for row in rows)
    tiers = [tier for tier in dict.fromkeys((*_TIERS, *present)) if tier in present]
    categories = dict.fromkeys(row.category for row in rows)
    return Grid(tiers, {name: [(passes[name, t], graded[name, t]) for t in tiers] for name in categories})


_BY_CHANCE = 0.01  # a sample that is rarer than this rules an explanation out


def is_mostly_missing(present: int, wanted: int) -> bool:
    return 2 * present < wanted or not present


def may_be_mostly_ungradable(graded: int, drawn: int, pool: int, selected: int) -> bool:
    """Return whether a random sample of tasks leaves it open that most selected tasks can get no grade.

    Of the `selected` tasks, `pool` could be drawn, `drawn` were, and `graded` got a grade. This is a
    one-sided hypergeometric test against the best case in which most can get none. Once the whole pool
    is drawn, it is a plain count.
    """
    gradable = min(pool, max(0, selected - 1) // 2)
    samples = sum(
        math.comb(gradable, hits) * math.comb(pool - gradable, drawn - hits)
        for hits in range(graded, drawn + 1)
    )
    return samples / math.comb(pool, drawn) > _BY_CHANCE


def describe_missing_grades(rows: Sequence[Row], ignored: int = 0) -> str | None:
    """Says how few of one side's trials have a grade, if that is too few. `ignored` trials have no row."""
    graded, wanted = sum(row.graded for row in rows), len(rows) + ignored
    if not is_mostly_missing(graded, wanted):
        return None
    absent: Counter[str] = Counter(row.result for row in rows if not row.graded)
    absent["ignored"] = ignored
    kinds = ", ".join(f"{count} {kind}" for kind, count in absent.items() if count)
    return f"a grade for only {graded} of {counted(wanted, 'trial')} ({kinds})" if wanted else "no trial"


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


Kind = tuple[str, str, str]  # a task's id, an agent and a model


def sum_of(parts: Sequence[float | None]) -> Sum:
    known = [part for part in parts if part is not None]
    at_least = round(sum(known), 12) if known else None
    unknown = len(parts) - len(known)
    return Sum(total=None if unknown else at_least, at_least=at_least, unknown=unknown)


def total_spending(rows: Sequence[Row]) -> Spending | None:
    """ERRORs are in it, since they were paid for. None if no model was called."""
    rows = [row for row in rows if row.model != ORACLE]
    # With no usage on any row, the agent was attached: it made calls that we did not see.
    seen = [row.usage for row in rows if row.usage]
    used = [u for u in seen if u.calls or u.tokens] if seen else [Usage() for row in rows if row.graded]
    if not used:
        return None
    return Spending(
        trials=len(used),
        calls=sum(usage.calls for usage in used) if seen else None,
        tokens=sum_of([usage.tokens for usage in used]),
        input_tokens=sum_of([usage.input_tokens for usage in used]),
        output_tokens=sum_of([usage.output_tokens for usage in used]),
        cached_tokens=sum_of([usage.cached_tokens for usage in used]),
        cost=sum_of([usage.cost for usage in used]),
    )


def paid_spending(rows: Iterable[Row]) -> Spending | None:
    """What the run itself paid, which lent calls are not. Sides with equal keys pay for their trial once."""
    fresh = {row.trial or id(row): row for row in rows if row.is_fresh}.values()
    return total_spending(
        [r.model_copy(update={"usage": r.borrowed.paid}) if r.borrowed else r for r in fresh]
    )


@dataclass(frozen=True)
class Estimate:
    trials: int  # those that it covers
    uncovered: int
    earlier: int  # the trials that it rests on
    tokens: Sum | None  # None for the oracle alone
    cost: Sum | None
    secs: float


def estimate_spending(upcoming: Sequence[Kind], earlier: Iterable[Row]) -> Estimate | None:
    """Each upcoming trial is taken for the mean of the earlier ones of its task, agent and model."""
    wanted = Counter(upcoming)
    like: dict[Kind, list[Row]] = {}
    for row in earlier:
        if (kind := (row.id, row.agent, row.model)) in wanted:
            like.setdefault(kind, []).append(row)
    if not like:
        return None

    def expected(figure: Callable[[Usage], float | None]) -> Sum | None:
        means = {
            kind: _mean_of_known([figure(row.usage) for row in rows if row.usage])
            for kind, rows in like.items()
            if rows[0].model != ORACLE
        }
        return sum_of([means[kind] for kind in upcoming if kind in means]) if means else None

    covered = sum(wanted[kind] for kind in like)
    return Estimate(
        trials=covered,
        uncovered=len(upcoming) - covered,
        earlier=sum(map(len, like.values())),
        tokens=expected(lambda usage: usage.tokens),
        cost=expected(lambda usage: usage.cost),
        secs=math.fsum(wanted[kind] * fmean(row.secs for row in rows) for kind, rows in like.items()),
    )


def _mean_of_known(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
