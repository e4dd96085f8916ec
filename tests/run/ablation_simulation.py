"""Drives the queue and the tests of `ablate` with seeded results, for tests and for the benchmark."""

import heapq
import random
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

from panebench.ablation.phases import AblationQueue, Phases
from panebench.decide.settings import DecideSettings
from panebench.results.record import Row

TASKS = [f"t{number}" for number in range(12)]
RATES = dict(zip(TASKS, (0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55), strict=True))


@dataclass(frozen=True)
class Case:
    name: str
    gain: Callable[[Collection[int]], float]  # over a mean pass rate of 30%, given a trial's sections
    sections: int = 8
    settings: DecideSettings = field(default_factory=DecideSettings)
    reaches: Callable[[int, bool], bool] = lambda _at, is_had: is_had  # whether its text reaches the model


ONE_MATTERS = Case("one of 8 sections is worth 30 points", lambda had: 0.3 * (0 in had))
NONE_MATTERS = Case("none of 8 sections matters", lambda _: 0)


@dataclass(frozen=True)
class Outcome:
    phases: Phases
    judged: int  # trials, of both phases

    @property
    def verdicts(self) -> list[str]:
        return [test.word_for(test.verdict) for test in self.phases.screening.tests]

    def trials_for(self, section: int) -> int:
        """Return the trials that were judged until that section had its verdict, or phase 1 was over."""
        return 2 * len(self.phases.screening.tests[section].pairs)


def simulate(case: Case, seed: int, jobs: int = 1) -> Outcome:
    """Run one ablation. A result depends only on its draw, and a failure takes ten times as long."""
    settings = replace(case.settings, seed=seed)
    phases = Phases(settings, case.sections, len(TASKS))
    queue = AblationQueue(TASKS, phases, settings, jobs)
    running, now = [], 0
    while True:
        while len(running) < jobs and (draw := queue.next_draw()):
            variant = queue.variant_of(draw)
            luck = random.Random(f"{case.name} {seed} {draw.pair} {draw.side}").random()
            passes = luck < RATES[draw.task] + case.gain(variant.sections)
            reached = (case.reaches(at, at in variant.sections) for at in range(case.sections))
            exposure = tuple("used" if has_reached else "unseen" for has_reached in reached)
            variant = variant.model_copy(update={"exposure": exposure})
            row = Row(id=draw.task, result="PASS" if passes else "FAIL", pair=draw.pair, variant=variant)
            heapq.heappush(running, (now + (1 if passes else 10), draw, row))
        if not running:
            return Outcome(phases, 2 * (len(phases.screening.pairs) + len(phases.confirming.pairs)))
        now, draw, row = heapq.heappop(running)
        queue.add_result(draw, row)
