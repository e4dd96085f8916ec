"""Records of `--decide --on`, made by the real scheduler from seeded trials."""

import random

from panebench.decide.scheduler import PairQueue
from panebench.decide.sequential_test import SequentialTest
from panebench.decide.settings import DecideSettings
from panebench.results.record import Decision, Side
from tests.analysis.records import record_of
from tests.run.simulation import TASKS


def decided_record(agents, on, **settings):
    """`agents` maps each side's name to an `Agent` of the simulation. The first is the baseline."""
    chance, settings, (baseline, *rivals) = random.Random(0), DecideSettings(on, **settings), agents
    tests = {side: SequentialTest(settings, len(rivals), len(TASKS)) for side in rivals}
    queue, rows = PairQueue(TASKS, baseline, tests, settings), []
    while draw := queue.next_draw():
        names = {"side": draw.side, "agent": "pi", "model": "m", "trial": f"trial{len(rows)}"}
        row = agents[draw.side].try_task(draw.task, chance)
        rows.append(row.model_copy(update=names | {"repeat": draw.repeat, "pair": draw.pair}))
        queue.add_result(draw, rows[-1])
    ending = "decided" if queue.is_decided else "max_trials"
    decision = Decision(
        id="x", sides=[*agents], tasks=TASKS, pairs=queue.last_judged, ending=ending, **vars(settings)
    )
    return record_of(
        rows, sides=[Side(name=name, agent="pi", model="m") for name in agents], decision=decision
    )
