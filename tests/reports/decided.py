"""Records of `--decide --on` and of `ablate`, made by the real queues from seeded trials."""

import random

from panebench.ablation.phases import AblationQueue, Phases
from panebench.decide.pair_queue import PairQueue
from panebench.decide.sequential_test import SequentialTest
from panebench.decide.settings import DecideSettings
from panebench.results.record import Ablation, Decision, Row, SectionSize, Side, Usage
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


def ablation_record(titles, gain, **settings):
    """Each section reaches the model, and adds 40 tokens. `gain` is as in a simulation's case."""
    settings, chance = DecideSettings(**settings), random.Random(0)
    queue, rows = AblationQueue(TASKS, Phases(settings, len(titles), len(TASKS)), settings), []
    while draw := queue.next_draw():
        variant = queue.variant_of(draw)
        exposure = tuple("used" if at in variant.sections else "unseen" for at in range(len(titles)))
        row = Row(
            id=draw.task,
            result="PASS" if chance.random() < 0.1 + gain(variant.sections) else "FAIL",
            variant=variant.model_copy(update={"exposure": exposure}),
            usage=Usage(calls=1, input_tokens=1000 + 40 * len(variant.sections), output_tokens=0),
            side="pi",
            trial=f"trial{len(rows)}",
            repeat=draw.repeat,
            pair=draw.pair,
        )
        rows.append(row)
        queue.add_result(draw, row)
    sections = [SectionSize(title=title, tokens=40) for title in titles]
    ending = "decided" if queue.is_decided else "max_trials"
    run = Ablation(
        file="AGENTS.md",
        sections=sections,
        tasks=TASKS,
        pairs=queue.last_judged,
        ending=ending,
        **vars(settings),
    )
    return record_of(rows, sides=[Side(name="pi", agent="pi", model="m")], ablation=run)
