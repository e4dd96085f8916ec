"""A seeded simulation of `compare` and of the intervals, on agents whose true pass rates are known.

    python -m benchmarks.simulations.comparing

It exits 1 if false verdicts pass 5% or an interval covers less than 93%.
"""

import functools
import random
import statistics
import sys
from collections.abc import Sequence

from panebench.analysis import exact
from panebench.analysis.exact import Stratum
from panebench.analysis.statistics import rate_interval

SEED = 1
RUNS = 2000
MIXED = (0.02, 0.02, 0.05, 0.1, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
SUITES = {
    "all 0.01": (0.01,) * 12,
    "all 0.08": (0.08,) * 12,
    "all 0.5": (0.5,) * 12,
    "all 0.92": (0.92,) * 12,
    "all 0.99": (0.99,) * 12,
    "mixed": MIXED,
    "one flaky": (0.5, *(0.0,) * 11),
    "3 tasks": (0.2, 0.5, 0.9),
}
# In the last, ERRORs left the first task a single trial.
REPEATS = {"1": (1,) * 12, "3": (3,) * 12, "5": (5,) * 12, "10": (10,) * 12, "uneven": (1, 3, *(5,) * 10)}
GAIN = 0.19

chance = random.Random(SEED)
cached_rate_interval = functools.cache(rate_interval)
cached_test = functools.cache(exact.exact_test)


def passes(rate: float, trials: int) -> int:
    return sum(chance.random() < rate for _ in range(trials))


def run(rates_a: Sequence[float], rates_b: Sequence[float], repeats: Sequence[int]) -> tuple[Stratum, ...]:
    """A has every trial, and B those in `repeats`."""
    full = max(repeats)
    tasks = zip(rates_a, rates_b, repeats, strict=False)
    return tuple(sorted(Stratum(passes(a, full), full, passes(b, n), n) for a, b, n in tasks))


def measure(rates_a: Sequence[float], rates_b: Sequence[float], repeats: Sequence[int]) -> dict[str, float]:
    """The share of runs with each verdict, and in which each interval holds the truth."""
    rate = statistics.fmean(rates_b)
    gain = rate - statistics.fmean(rates_a)
    counts = dict.fromkeys(("better", "worse", "inconclusive", "rate", "difference"), 0)
    for _ in range(RUNS):
        strata = run(rates_a, rates_b, repeats)
        outcome = cached_test(strata)
        counts[outcome.verdict] += 1
        low, high = cached_rate_interval(tuple(sorted((s.passes_b, s.trials_b) for s in strata)))
        counts["rate"] += low <= rate <= high
        low, high = exact.difference_interval(strata, len(strata), outcome)
        counts["difference"] += low <= gain <= high
    return {name: count / RUNS for name, count in counts.items()}


def improved(rates: Sequence[float], gain: float) -> list[float]:
    return [min(rate + gain, 1.0) for rate in rates]


def show(title: str, table: dict[str, list[float]]) -> None:
    print(f"\n{title:<34}" + "".join(f"{name:>8}" for name in REPEATS))
    for name, shares in table.items():
        print(f"  {name:<32}" + "".join(f"{share:>8.1%}" for share in shares))


def main() -> int:
    print(f"seed {SEED}, {RUNS} runs a cell; the columns are repeats")
    alike = {name: [measure(rates, rates, n) for n in REPEATS.values()] for name, rates in SUITES.items()}
    gained = {
        name: [measure(SUITES[name], improved(SUITES[name], gain), n) for n in REPEATS.values()]
        for name, gain in (
            ("mixed", GAIN),
            ("all 0.01", GAIN),
            ("all 0.5", GAIN),
            ("all 0.92", 0.07),
            ("3 tasks", 0.6),
        )
    }
    both = {**alike, **{f"{name}, with a gain": cells for name, cells in gained.items()}}
    false = {name: [1 - cell["inconclusive"] for cell in cells] for name, cells in alike.items()}
    rate = {name: [cell["rate"] for cell in cells] for name, cells in both.items()}
    difference = {name: [cell["difference"] for cell in cells] for name, cells in both.items()}
    show("False verdicts", false)
    show("Coverage of the pass rate", rate)
    show("Coverage of the difference", difference)
    show("A gain of 19 points is found", {"mixed": [cell["better"] for cell in gained["mixed"]]})

    needed = exact.repeats_needed(run(MIXED, improved(MIXED, GAIN), (1000,) * 12), GAIN)
    power = measure(MIXED, improved(MIXED, GAIN), (needed,) * 12)["better"]
    print(f"\nThe advice for that gain is {needed} repeats, which find it in {power:.1%} of runs.")
    worst_false = max(map(max, false.values()))
    worst_rate, worst_difference = min(map(min, rate.values())), min(map(min, difference.values()))
    print(f"Worst: {worst_false:.1%} false verdicts, coverage {worst_rate:.1%} and {worst_difference:.1%}.")
    return 0 if worst_false <= 0.05 and min(worst_rate, worst_difference) >= 0.93 else 1


if __name__ == "__main__":
    sys.exit(main())
