"""Runs tasks.json in Inspect AI, and writes grades.json. peers.py runs it with Inspect's own Python."""

import json
from pathlib import Path

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import solver
from inspect_ai.util import sandbox


@solver
def oracle():
    async def solve(state, generate):
        await sandbox().exec(["sh", "-c", state.input_text])
        return state

    return solve


@scorer(metrics=[accuracy()])
def verify():
    async def score(state, target):
        return Score(value=int((await sandbox().exec(["sh", "-c", target.text])).success))

    return score


samples = [
    Sample(input=solution, target=check) for solution, check in json.loads(Path("tasks.json").read_text())
]
task = Task(dataset=samples, solver=oracle(), scorer=verify(), sandbox=("podman", "compose.yaml"))
(log,) = eval(task, model="none", max_samples=1, max_sandboxes=1, display="none", log_realtime=False)
assert log.status == "success", log.error.traceback
Path("grades.json").write_text(json.dumps([sample.scores["verify"].value for sample in log.samples]))
