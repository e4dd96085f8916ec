"""Drives the scheduler of `--decide --on` with seeded costs and rules, for tests and for the benchmark."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from panebench.analysis.forecast import forecast_pairs
from panebench.decide.pair_queue import PairQueue
from panebench.decide.sequential_test import SequentialTest
from panebench.decide.settings import DecideSettings
from panebench.results.record import Row, Usage
from panebench.run.search import Search
from tests.run.simulation import MIXED, TASKS, finish_search

SCALES = [8 ** (number / 11) for number in range(12)]  # the dearest task costs 8 times the cheapest


@dataclass(frozen=True)
class Agent:
    cost: float = 1.0  # as a share of its task's usual cost
    runaways: float = 0.0  # the share of its trials that cost 5 times as much
    rates: Sequence[float] = MIXED
    obeys: float = 0.5  # how often it keeps the rule
    spread: float = 0.35

    def try_task(self, task: str, chance: random.Random) -> Row:
        number = TASKS.index(task)
        cost = self.cost * SCALES[number] * chance.lognormvariate(-(self.spread**2) / 2, self.spread)
        cost *= 5 if chance.random() < self.runaways else 1
        result = "PASS" if chance.random() < self.rates[number] else "FAIL"
        usage, rules = Usage(calls=1, cost=cost), {"rule": chance.random() < self.obeys}
        return Row(id=task, result=result, usage=usage, rules=rules)


class Outcome(NamedTuple):
    test: SequentialTest
    first_proofs: dict[tuple[str, str], int]  # the trials after which a measure first had each verdict


def estimate_trials(on: tuple[str, ...], a: Agent, b: Agent, seed: int) -> int:
    """Return what --dry-run would expect the run to take, from 3 stored repeats of each side."""
    chance, settings = random.Random(f"stored {seed}"), DecideSettings(on)
    stored = {task: [[side.try_task(task, chance) for _ in range(3)] for side in (a, b)] for task in TASKS}
    return min(2 * (forecast_pairs(stored, settings) or settings.max_trials), settings.max_trials)


def simulate(on: tuple[str, ...], a: Agent, b: Agent, seed: int) -> Outcome:
    chance, settings = random.Random(f"{on} {a} {b} {seed}"), DecideSettings(on, seed=seed)
    test, proofs = SequentialTest(settings, 1, len(TASKS)), {}
    queue, agents, judged = PairQueue(TASKS, "a", {"b": test}, settings), {"a": a, "b": b}, 0
    while draw := queue.next_draw():
        queue.add_result(draw, agents[draw.side].try_task(draw.task, chance))
        if queue.judged_trials > judged:
            judged = queue.judged_trials
            for name in on:
                proofs.setdefault((name, test.measures.by_name[name].proven()), judged)
    return Outcome(test, proofs)


def bisect_once(
    on: tuple[str, ...], good: Agent, bad: Agent, seed: int, commits: int = 64
) -> tuple[bool, int]:
    """Return whether a search found the commit at which `good` became `bad`, and how many trials it took."""
    chance = random.Random(seed)
    culprit = chance.randint(1, commits)
    search = Search([*map(str, range(commits + 1))], TASKS, DecideSettings(on, seed=seed))
    gap = finish_search(
        search, lambda probe: (bad if probe.candidate >= culprit else good).try_task(probe.task, chance)
    )
    return bool(gap) and gap.bad == culprit, len(search.rows)
