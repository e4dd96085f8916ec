"""Short ways to run the audit's attempts in a test."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from panebench.audit.attempts import run_attempt
from panebench.gateway.oracle import as_command
from panebench.results.attempt import Contents
from panebench.sandbox.images import DEFAULT_IMAGE
from panebench.specs.task import Task
from panebench.trials.environment import environment_for
from panebench.trials.judging import IDLE_TURN, TurnFacts
from panebench.trials.stand_in import StandIn


def run_all(task, attempts):
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(9) as pool:
        return list(pool.map(partial(run_attempt, task, DEFAULT_IMAGE, Contents(Path(folder))), attempts))


def attempt(container, task, text):
    """Wipe, set up and run a snippet in a used container. Return its outcome and that of the checks."""
    environment = environment_for(task, DEFAULT_IMAGE, task.values(1), oracle=True, is_reused=True)
    prepared = environment.prepare(container)
    assert prepared.ok, prepared.explain()
    stand_in = StandIn(task, environment, container, task.timeout)
    stand_in.start()
    action = stand_in.take_turn(0, "action", as_command(text, task.values(1)))
    return action, environment.verify(container, 0, TurnFacts(action.output, None) if text else IDLE_TURN)


def conversation(*steps, **fields):
    return Task.model_validate({"id": "t", "steps": [{"prompt": "p"} | step for step in steps]} | fields)
