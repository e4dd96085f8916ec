"""Drives the schedulers of `--decide` and `bisect` with seeded results, for tests and for the benchmark."""

import heapq
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from panebench.decide.pair_queue import PairQueue
from panebench.decide.sequential_test import SequentialTest
from panebench.decide.settings import DecideSettings
from panebench.results.record import Row
from panebench.run.search import Search

MIXED = (0.02, 0.02, 0.05, 0.1, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
RESCUE = 0.117
RESCUED = tuple(rate + RESCUE * (1 - rate) for rate in MIXED)
CROSSED = tuple(reversed(MIXED))  # gains and losses that cancel
TASKS = [f"t{number}" for number in range(len(MIXED))]
ROWS = {(task, word): Row(id=task, result=word) for task in TASKS for word in ("PASS", "FAIL", "ERROR")}
FINE = DecideSettings(margin=0.05, max_trials=4000)


def shifted(points: float) -> tuple[float, ...]:
    return tuple(rate + points for rate in MIXED)


@dataclass(frozen=True)
class Case:
    name: str
    rivals: Sequence[Sequence[float]]  # each one's rates
    rules: DecideSettings
    wanted: str = ""  # the verdict of 95% of the runs
    target: float = 0  # mean trials
    false: tuple[str, ...] = ("better", "worse")  # in at most 5% of the runs, on any side
    shares: bool = False  # one draw decides a pair, as when replies are lent
    errors: float = 0  # the share of a rival's failures that end as an ERROR
    jobs: int = 1  # above 1, a rival's failures take ten times as long as any other trial


CASES = [
    Case("mixed, each +0.19", [shifted(0.19)], FINE, "better", 170, ("worse",)),
    Case("mixed, rescue", [RESCUED], FINE, "better", 950, ("worse",)),
    Case("mixed, rescue, shared", [RESCUED], FINE, "better", 210, ("worse",), shares=True),
    Case("identical, shared", [MIXED], DecideSettings(), "equivalent", 105, shares=True),
    Case("identical", [MIXED], DecideSettings()),
    Case("gains and losses cancel", [CROSSED], DecideSettings()),
    Case("gains and losses cancel, shared", [CROSSED], DecideSettings(), shares=True),
    Case("three identical sides", [MIXED, MIXED], DecideSettings()),
    Case("identical, 10% of B's failures are ERRORs", [MIXED], DecideSettings(), errors=0.1),
    Case("identical, slow failures at -n 8", [MIXED], DecideSettings(), jobs=8),
    Case("the difference is the margin", [shifted(0.1)], DecideSettings(), false=("equivalent",)),
    Case(
        "the difference is the margin, shared",
        [shifted(0.1)],
        DecideSettings(),
        false=("equivalent",),
        shares=True,
    ),
]


def simulate(case: Case, seed: int) -> tuple[list[str], int]:
    """The verdicts, and the trials that were started."""
    chance, rules = random.Random(f"{case.name} {seed}"), DecideSettings(**vars(case.rules) | {"seed": seed})
    rates = {str(at): dict(zip(TASKS, own, strict=True)) for at, own in enumerate((MIXED, *case.rivals))}
    tests = {side: SequentialTest(rules, len(case.rivals), len(TASKS)) for side in list(rates)[1:]}
    pairing = PairQueue(TASKS, "0", tests, rules, tests if case.shares else (), case.jobs)
    running, luck, now, started = [], {}, 0.0, 0
    while True:
        while len(running) < case.jobs and (draw := pairing.next_draw()):
            drawn = luck.setdefault(draw.pair, chance.random()) if case.shares else chance.random()
            word = "PASS" if drawn < rates[draw.side][draw.task] else "FAIL"
            is_rivals_failure = word == "FAIL" and draw.side != "0"
            word = "ERROR" if is_rivals_failure and case.errors and chance.random() < case.errors else word
            heapq.heappush(running, (now + (10 if is_rivals_failure else 1), started, draw, word))
            started += 1
        if not running:
            return [contest.verdict or "inconclusive" for contest in tests.values()], started
        now, _, draw, word = heapq.heappop(running)
        pairing.add_result(draw, ROWS[draw.task, word])


def finish_search(search: Search, row_for: Callable, is_broken: Callable[[int], bool] = lambda _: False):
    """Give the search a row for each probe, skip broken candidates, and return the gap that it finds."""
    while batch := search.next_batch():
        if is_broken(batch[0].candidate):
            search.skip(batch[0].candidate, "no build")
        else:
            search.add_results(batch, [row_for(probe) for probe in batch])
    is_found = search.ends.verdict == "worse" and search.bisection.is_settled()
    return search.bisection.likeliest_gap() if is_found else None


def bisect_once(seed: int, commits: int, broken: Callable[[int], bool]) -> tuple[bool, int]:
    """Return whether a search over noisy trials found the culprit, and how many trials it took."""
    chance = random.Random(seed)
    culprit = chance.randint(1, commits)

    def row_for(probe):
        return ROWS[
            "t0", "PASS" if chance.random() < (0.5 if probe.candidate >= culprit else 0.9) else "FAIL"
        ]

    search = Search([*map(str, range(commits + 1))], TASKS, DecideSettings(seed=seed))
    gap = finish_search(search, row_for, lambda at: broken(at) and 0 < at < commits)
    return bool(gap) and gap.good < culprit <= gap.bad, len(search.rows)
