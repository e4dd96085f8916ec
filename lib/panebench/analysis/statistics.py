"""The figures of one side's trials: pass rate and its interval, missing grades, tokens and cost."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence

from panebench.analysis.exact import ALPHA
from panebench.analysis.measures import SCORE, read_value
from panebench.models.endpoint import ORACLE
from panebench.results.record import ExposureCount, Row, RuleCount, Spending, Sum, Summary, Tally, Usage
from panebench.text import counted

_ROUND_KS = (1, 2, 3, 5, 10, 20, 50, 100, 200, 500)  # for pass@k and pass^k
_STEPS = 2**44  # into which the search for a quantile divides the range from 0 to 1


def summarize(rows: Sequence[Row]) -> Summary:
    """Work out one side's figures.

    Each task weighs the same, except with --decide. That draws tasks at random and weighs each pair the same,
    so its rate is the plain share of passes. The figures that need a fixed number of trials are left out.
    """
    judged = [row for row in rows if row.judged]
    results = Counter(row.result for row in judged)
    graded = [row for row in judged if row.graded]
    tasks = {
        task: Tally(passes=sum(row.result == "PASS" for row in trials), trials=len(trials))
        for task, trials in group_by_task(graded).items()
    }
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
        rate=_chance_that_all_hit(1, counts) if counts else plain_rate,
        interval=rate_interval(counts) if counts else None,
        pass_at_k={k: 1 - _chance_that_all_hit(k, failures) for k in ks},
        pass_hat_k={k: _chance_that_all_hit(k, counts) for k in ks},
        flaky=tuple(name for name, task in tasks.items() if 0 < task.passes < task.trials),
        median_secs=percentile(seconds, 0.5),
        p90_secs=percentile(seconds, 0.9),
        labels=dict(Counter(name for row in graded for name in row.labels).most_common()),
        tasks=tasks,
        used=total_spending(judged),
        spent=paid_spending(rows),
        exposure=count_exposure(graded),
        score=_mean_score(graded),
        rules=count_rules(graded),
    )


def _mean_score(rows: Sequence[Row]) -> float | None:
    if all(row.score is None for row in rows):
        return None
    return math.fsum(read_value(SCORE, row) or 0 for row in rows) / len(rows)


def count_rules(rows: Iterable[Row]) -> dict[str, RuleCount]:
    """Count the trials that had each rule, those that kept it, and those of which we cannot tell."""
    results: dict[str, Counter[bool | None]] = {}
    for row in rows:
        for name, is_kept in row.rules.items():
            results.setdefault(name, Counter())[is_kept] += 1
    return {
        name: RuleCount(trials=seen.total(), kept=seen[True], unknown=seen[None])
        for name, seen in results.items()
    }


def count_exposure(rows: Iterable[Row]) -> dict[str, ExposureCount]:
    """Count the trials in which each instruction file, skill and MCP server was offered and used."""
    states: dict[str, Counter[str]] = {}
    for (item, state), trials in Counter(pair for row in rows for pair in row.exposure.items()).items():
        states.setdefault(item, Counter())[state] = trials
    return {
        item: ExposureCount(trials=seen.total(), offered=seen["offered"] + seen["used"], used=seen["used"])
        for item, seen in sorted(states.items())
    }


def group_by_task(rows: Iterable[Row]) -> dict[str, list[Row]]:
    tasks: dict[str, list[Row]] = {}
    for row in rows:
        tasks.setdefault(row.id, []).append(row)
    return tasks


def percentile(ordered: Sequence[float], share: float) -> float | None:
    """Interpolate linearly between the two nearest of the sorted values."""
    if not ordered:
        return None
    position = share * (len(ordered) - 1)
    below, above = ordered[math.floor(position)], ordered[math.ceil(position)]
    return below + (above - below) * (position % 1)


def _chance_that_all_hit(k: int, counts: Sequence[tuple[int, int]]) -> float:
    """Estimate without bias the chance that k trials of a task all hit, from each task's hits and trials."""
    total = math.fsum(
        tasks * math.comb(hits, k) / math.comb(trials, k) for (hits, trials), tasks in Counter(counts).items()
    )
    return total / len(counts)


def list_tiers(rows: Sequence[Row]) -> list[str]:
    """Return the tiers that occur in the rows, the easiest first."""
    present = dict.fromkeys(row.tier for row in rows)
    return [tier for tier in dict.fromkeys(("easy", "medium", "hard", *present)) if tier in present]


def count_by_category_and_tier(rows: Sequence[Row]) -> dict[str, list[tuple[int, int]]]:
    """Return each category's passes and graded trials, for each tier of `list_tiers`."""
    graded = Counter((row.category, row.tier) for row in rows if row.is_counted)
    passes = Counter((row.category, row.tier) for row in rows if row.result == "PASS" and row.judged)
    tiers, categories = list_tiers(rows), dict.fromkeys(row.category for row in rows)
    return {name: [(passes[name, tier], graded[name, tier]) for tier in tiers] for name in categories}


def is_mostly_missing(present: int, wanted: int) -> bool:
    """Return whether less than half of the wanted evidence is there. No gate passes then."""
    return 2 * present < wanted or not present


def describe_missing_grades(rows: Sequence[Row], ignored: int = 0) -> str | None:
    """Say how few of one side's trials have a grade, if that is too few. `ignored` trials have no row."""
    graded, wanted = sum(row.graded for row in rows), len(rows) + ignored
    if not is_mostly_missing(graded, wanted):
        return None
    absent: Counter[str] = Counter(row.result for row in rows if not row.graded)
    absent["ignored"] = ignored
    kinds = ", ".join(f"{count} {kind}" for kind, count in absent.items() if count)
    return f"a grade for only {graded} of {counted(wanted, 'trial')} ({kinds})" if wanted else "no trial"


def rate_interval(counts: Sequence[tuple[int, int]]) -> tuple[float, float]:
    """Return a 95% interval for the mean pass rate of a fixed set of tasks, from their passes and trials.

    With the same number of trials for each task this is the Clopper-Pearson interval of all trials.
    Tasks that differ in difficulty only lower the variance, so it errs on the wide side.

    Otherwise a trial weighs 1 / (trials of its task). Each Clopper-Pearson bound is a quantile of
    P / (P + F), where P and F are gamma variables for the passes and the failures, and one more trial
    is counted against the bound. Here they keep the mean and variance of the weighted sums, and the
    added trial is the heaviest. An effective sample size would not do: it covers half of the time when
    the only task that ever passes is the one with a single trial.
    """
    return _lower_rate_bound(counts), 1 - _lower_rate_bound([(n - passes, n) for passes, n in counts])


def _lower_rate_bound(counts: Sequence[tuple[int, int]]) -> float:
    """Return the lower end of `rate_interval`, from each task's hits and trials."""
    hit_mean = math.fsum(hits / n for hits, n in counts)
    if not hit_mean:
        return 0.0
    hit_variance = math.fsum(hits / n**2 for hits, n in counts)
    heaviest = 1 / min(n for _, n in counts)
    miss_mean = math.fsum((n - hits) / n for hits, n in counts) + heaviest
    miss_variance = math.fsum((n - hits) / n**2 for hits, n in counts) + heaviest**2
    a, b = hit_mean**2 / hit_variance, miss_mean**2 / miss_variance
    below = bisect_left(range(1, _STEPS), ALPHA / 2, key=lambda step: _beta_cdf(step / _STEPS, a, b))
    share = (below + 0.5) / _STEPS  # the beta distribution's quantile
    scaled = share * hit_variance / hit_mean
    return scaled / (scaled + (1 - share) * miss_variance / miss_mean)


def _beta_cdf(x: float, a: float, b: float) -> float:
    """Return I(x; a, b) = x^a (1-x)^b / (a B(a, b)) * 2F1(a+b, 1; a+1; x), summed where the terms shrink."""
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


def sum_with_unknowns(parts: Sequence[float | None]) -> Sum:
    """Add up the parts, of which None is one that is unknown."""
    known = [part for part in parts if part is not None]
    at_least = round(sum(known), 12) if known else None
    unknown = len(parts) - len(known)
    return Sum(total=None if unknown else at_least, at_least=at_least, unknown=unknown)


def total_spending(rows: Sequence[Row]) -> Spending | None:
    """Add up the trials' calls, tokens and cost, those of ERRORs too. Return None if no model was called."""
    rows = [row for row in rows if row.model != ORACLE]
    # With no usage on any row, the agent was attached: it made calls that we did not see.
    seen = [row.usage for row in rows if row.usage]
    used = [u for u in seen if u.calls or u.tokens] if seen else [Usage() for row in rows if row.graded]
    if not used:
        return None
    names = ("tokens", "input_tokens", "output_tokens", "cached_tokens", "cost")
    sums = {name: sum_with_unknowns([getattr(usage, name) for usage in used]) for name in names}
    return Spending(trials=len(used), calls=sum(usage.calls for usage in used) if seen else None, **sums)


def paid_spending(rows: Iterable[Row]) -> Spending | None:
    """Add up what the run itself paid: not reused trials or lent calls, and a shared trial only once."""
    fresh = {row.trial or id(row): row for row in rows if row.is_fresh}.values()
    paid = [row.model_copy(update={"usage": row.borrowed.paid}) if row.borrowed else row for row in fresh]
    return total_spending(paid)
