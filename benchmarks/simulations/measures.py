"""Simulates `run --decide --on` with the product's own scheduler and tests.

Usage: `python -m benchmarks.simulations.measures [--runs N] [WORD...]`, where a word picks
the rows whose names hold it. Exits 1 on a miss.

The tasks are the 12 mixed ones of `deciding`, and the flags are the defaults. Costs are log-normal with a
spread of 0.35, and the dearest task costs 8 times the cheapest. A runaway costs 5 times the usual.
"""

import argparse
import math
import sys
from collections.abc import Callable, Iterator
from functools import partial
from statistics import fmean

from tests.run.measure_simulation import Agent, bisect_once, estimate_trials, simulate
from tests.run.simulation import RESCUED, shifted

COST, USUAL = ("cost",), Agent()
Finding = tuple[str, bool]  # in words, and whether it meets its target


def settles(on: tuple[str, ...], a: Agent, b: Agent, verdict: str, target: int, runs: int) -> Finding:
    """Find after how many trials the last measure is first proven. The run may go on for the pass rate."""
    outcomes = [simulate(on, a, b, seed) for seed in range(runs)]
    trials = [one.first_proofs.get((on[-1], verdict), 2 * len(one.test.pairs)) for one in outcomes]
    right = fmean((on[-1], verdict) in one.first_proofs for one in outcomes)
    whole = fmean(2 * len(one.test.pairs) for one in outcomes)
    text = f"{right:.1%} {verdict}, in {fmean(trials):.1f} trials; the run takes {whole:.0f}"
    return text, right >= 0.95 and fmean(trials) <= target


def never_proves(on: tuple[str, ...], a: Agent, b: Agent, false: tuple[str, ...], runs: int) -> Finding:
    """Find how often a false verdict is proven at any moment, as the live view would show it."""
    proofs = [simulate(on, a, b, seed).first_proofs for seed in range(runs)]
    share = fmean(any(verdict in false for _, verdict in of_run) for of_run in proofs)
    return f"{share:.1%} {' or '.join(false)}", share <= 0.05


def catches_giving_up(runs: int) -> Finding:
    a, b = Agent(rates=[0.8] * 12), Agent(0.5, rates=[0.6] * 12)
    tests = [simulate(COST, a, b, seed).test for seed in range(runs)]
    better = fmean(test.results()["cost"].verdict == "better" for test in tests)
    worse = fmean(test.verdict == "worse" for test in tests)
    return f"{better:.1%} better, {worse:.1%} exit 1", better <= 0.05 and worse >= 0.9


def estimates(on: tuple[str, ...], a: Agent, b: Agent, runs: int) -> Finding:
    """Find how often the estimate is within a factor of 2 of the trials that such a run takes on average."""
    truth = fmean(2 * len(simulate(on, a, b, seed).test.pairs) for seed in range(math.ceil(runs / 10)))
    share = fmean(0.5 <= estimate_trials(on, a, b, seed) / truth <= 2 for seed in range(runs))
    return f"{share:.1%} within a factor of 2 of {truth:.0f} trials", share >= 0.8


def bisects(on: tuple[str, ...], good: Agent, bad: Agent, runs: int) -> Finding:
    outcomes = [bisect_once(on, good, bad, seed) for seed in range(math.ceil(runs / 10))]
    right, trials = (fmean(column) for column in zip(*outcomes, strict=True))
    return f"{right:.1%} of {len(outcomes)} right, in {trials:.0f} trials", right >= 0.95


def list_cases() -> Iterator[tuple[str, Callable[[int], Finding]]]:
    either = ("better", "worse")
    yield "20% cheaper", partial(settles, COST, USUAL, Agent(0.8), "better", 230)
    yield "40% dearer", partial(settles, COST, USUAL, Agent(1.4), "worse", 210)
    yield "40% dearer, on pass,cost", partial(settles, ("pass", "cost"), USUAL, Agent(1.4), "worse", 210)
    yield "the same cost", partial(never_proves, COST, USUAL, USUAL, ("better",))
    yield (
        "10% cheaper, 1 in 25 at 5 times",
        partial(never_proves, COST, USUAL, Agent(0.9, 1 / 25), ("better",)),
    )
    yield (
        "23% cheaper, 1 in 12 at 5 times",
        partial(never_proves, COST, USUAL, Agent(0.77, 1 / 12), ("better",)),
    )
    yield "half the cost, by giving up", catches_giving_up
    yield (
        "a rule from 30% to 80%",
        partial(settles, ("rule",), Agent(obeys=0.3), Agent(obeys=0.8), "better", 45),
    )
    yield "no change, on pass,cost", partial(never_proves, ("pass", "cost"), USUAL, USUAL, either)
    yield "no change, on cost,rule", partial(never_proves, ("cost", "rule"), USUAL, USUAL, either)
    for spread in (0.05, 0.35):  # the hardest that we found: it looks 20% cheaper until it runs away
        a, b = Agent(spread=spread), Agent(0.8, 1 / 16, spread=spread)
        yield f"a tie, 1 in 16 at 5 times, spread {spread}", partial(never_proves, COST, a, b, ("better",))
    margin = Agent(1.1 / (1 + 4 / 25), 1 / 25)
    yield "10% dearer, by runaways", partial(never_proves, COST, USUAL, margin, ("equivalent",))
    for name, *case in (
        ("20% cheaper", COST, USUAL, Agent(0.8)),
        ("40% dearer", COST, USUAL, Agent(1.4)),
        ("the same cost", COST, USUAL, USUAL),
        ("giving up", COST, Agent(rates=[0.8] * 12), Agent(0.5, rates=[0.6] * 12)),
        ("a rule", ("rule",), Agent(obeys=0.3), Agent(obeys=0.8)),
        ("the same pass rate", ("pass",), USUAL, USUAL),
        ("8 points more", ("pass",), USUAL, Agent(rates=RESCUED)),
        ("19 points more", ("pass",), USUAL, Agent(rates=shifted(0.19))),
    ):
        yield f"estimate: {name}", partial(estimates, *case)
    yield "bisect: 40% dearer", partial(bisects, COST, USUAL, Agent(1.4))
    yield "bisect: dearer by runaways", partial(bisects, COST, USUAL, Agent(runaways=0.2))
    yield "bisect: a rule from 80% to 30%", partial(bisects, ("rule",), Agent(obeys=0.8), Agent(obeys=0.3))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--runs", type=int, default=2000)
    options, misses = parser.parse_args(), 0
    for name, measure in list_cases():
        if any(word in name for word in options.words):
            text, is_met = measure(options.runs)
            print(f"{name:<48} {text:<52} {'met' if is_met else 'MISSED'}", flush=True)
            misses += not is_met
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
