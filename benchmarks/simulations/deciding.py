"""Simulates `run --decide` and `bisect` with the product's own scheduler, test and search.

Usage: `python -m benchmarks.simulations.deciding [--runs N] [WORD...]`, where a word picks
the rows whose names hold it. Exits 1 on a miss.

The cases are in tests/run/simulation.py. The 12 "mixed" tasks pass at 2% to 80%, and a "rescue" turns 11.7%
of each task's failures into passes, which is 8 points. Trials are counted over all sides. At least 95% of the
runs must get the right verdict, or at most 5% a false one. `bisect` searches 64 commits for a drop from 0.9
to 0.5, and is right if the commit or the range that it names holds the culprit.
"""

import argparse
import statistics
import sys
from collections.abc import Callable

from tests.run.simulation import CASES, Case, bisect_once, simulate


def judge(case: Case, runs: int) -> bool:
    outcomes = [simulate(case, seed) for seed in range(runs)]
    mean = statistics.fmean(trials for _, trials in outcomes)
    right = sum(verdicts == [case.wanted] for verdicts, _ in outcomes) / runs
    false = sum(bool(set(verdicts) & set(case.false)) for verdicts, _ in outcomes) / runs
    is_met = false <= 0.05 and (not case.wanted or (right >= 0.95 and mean <= case.target))
    found = f"{right:.1%} {case.wanted}" if case.wanted else f"{false:.1%} {' or '.join(case.false)}"
    print(f"{case.name:<45} {mean:7.0f} trials  {found:<24} {'met' if is_met else 'MISSED'}", flush=True)
    return is_met


def judge_bisect(name: str, runs: int, broken: Callable[[int], bool]) -> bool:
    outcomes = [bisect_once(seed, 64, broken) for seed in range(runs)]
    right, mean = sum(found for found, _ in outcomes) / runs, statistics.fmean(n for _, n in outcomes)
    found = f"{right:.1%} right"
    print(f"{name:<45} {mean:7.0f} trials  {found:<24} {'met' if right >= 0.95 else 'MISSED'}", flush=True)
    return right >= 0.95


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--runs", type=int, default=2000)
    options = parser.parse_args()

    def is_picked(name: str) -> bool:
        return any(word in name for word in options.words)

    met = [judge(case, options.runs) for case in CASES if is_picked(case.name)]
    for name, broken in (
        ("bisect", lambda _: False),
        ("bisect, a fifth do not build", lambda at: at % 5 == 2),
    ):
        met += [judge_bisect(name, options.runs, broken)] if is_picked(name) else []
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
