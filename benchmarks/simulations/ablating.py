"""Simulates `ablate` with the product's own queue and tests.

Usage: `python -m benchmarks.simulations.ablating [--runs N] [WORD...]`, where a word picks
the rows whose names hold it. Exits 1 on a miss.

It has 8 sections, the default flags, and 12 tasks that pass at 5% to 55%. Either one section adds 30 points,
or none matters. A `helps` or `hurts` for any other section is false.
"""

import argparse
import sys
from collections import Counter

from tests.run.ablation_simulation import NONE_MATTERS, ONE_MATTERS, Case, simulate

MAX_TRIALS_TO_FIND, MAX_FALSE = 180, 0.05


def judge(case: Case, runs: int) -> bool:
    """Print a case's figures, and return whether they meet the targets. Only section 0 may matter."""
    matters = bool(case.gain([0]))
    sums = Counter[str]()
    for seed in range(runs):
        outcome = simulate(case, seed)
        idle = outcome.verdicts[matters:]
        is_written = bool(outcome.phases.dropped) and outcome.phases.confirming.is_safe
        sums["found"] += outcome.verdicts[0] == "helps"
        sums["until found"] += outcome.trials_for(0)
        sums["false"] += bool({"helps", "hurts"} & set(idle))
        sums["no effect"] += idle.count("no effect") / len(idle)
        sums["trials"] += outcome.judged
        sums["written"] += is_written
        sums["lost"] += is_written and 0 in outcome.phases.dropped
    mean = {name: total / runs for name, total in sums.items()}
    is_found = mean["found"] >= 0.95 and mean["until found"] <= MAX_TRIALS_TO_FIND
    is_met = mean["false"] <= MAX_FALSE and (is_found or not matters)
    print(f"{case.name}: {'met' if is_met else 'MISSED'}")
    if matters:
        print(f"  found in {mean['found']:.1%} of the runs, after a mean of {mean['until found']:.0f} trials")
        print(f"  a shortened file that lacks it is written in {mean['lost']:.1%}")
    print(f"  a false helps or hurts in {mean['false']:.1%}")
    print(f"  {mean['no effect']:.1%} of the idle sections end as no effect")
    print(f"  a shortened file in {mean['written']:.1%}, and {mean['trials']:.0f} trials in all", flush=True)
    return is_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--runs", type=int, default=2000)
    options = parser.parse_args()
    cases = [one for one in (ONE_MATTERS, NONE_MATTERS) if any(word in one.name for word in options.words)]
    met = [judge(case, options.runs) for case in cases]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
