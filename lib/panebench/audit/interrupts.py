"""Finds the `interrupt` snippets that would stop an agent before it has begun, or never."""

import math
from collections.abc import Iterator, Sequence

from panebench.audit.attempt import Played
from panebench.audit.phases import Attempt
from panebench.script import Script
from panebench.specs.task import Task
from panebench.text import one_line

_WATCH = Script(__file__, "watch_interrupt.sh")
_ALONE = "interrupt with no work done"
_BESIDE = "interrupt beside the solution"


def watching(task: Task) -> Iterator[Attempt]:
    """Each takes the place of its step's solution, and exits 0 if the snippet succeeded."""
    for number, step in enumerate(task.conversation):
        if step.interrupt and (task.first_unsolved_step is None or number <= task.first_unsolved_step):
            for name, work in ({_ALONE: ""} | ({_BESIDE: step.solution} if step.solution else {})).items():
                text = _WATCH.given(f"{step.interrupt}\n", f"{work}\n", math.ceil(10 * task.verify_timeout))
                yield Attempt(name, text, task.values(1), step=number, length=number + 1)


def weak_interrupts(task: Task, played: Sequence[Played]) -> tuple[list[str], list[str]]:
    """Findings, and warnings."""
    findings, warnings = [], []
    for one in played:
        if not one.action or one.action.snippet.name != one.attempt.name:
            continue  # an earlier step failed, which is a finding of its own
        number, is_alone = one.attempt.step, one.attempt.name == _ALONE
        what = f"the interrupt of step {number + 1}" if task.steps else "interrupt"
        said = one_line(one.action.explain().removeprefix(f"step {number + 1}: "), 300)
        if one.action.ok:
            if is_alone:
                findings.append(f"{what} succeeds with no work done. Have it wait for a sign of the work")
        elif not is_alone:
            findings.append(f"{what} never succeeds, during the solution or after it: {said}")
        elif not task.conversation[number].solution:
            warnings.append(f"{what} was not seen to succeed: {said}. Add a solution that begins the work")
    return findings, warnings
