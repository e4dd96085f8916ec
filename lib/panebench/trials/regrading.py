"""Grades a stored attempt in a fresh container, and tries whether a task can be graded so at all."""

import dataclasses
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from panebench.errors import RigError, TaskError
from panebench.plan.trial import Trial
from panebench.results.attempt import Attempt, LastTurn, Left
from panebench.results.contents import Contents
from panebench.results.record import Row
from panebench.sandbox import images
from panebench.sandbox.container import Container, Sandbox
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.specs.harbor.task import HarborTask
from panebench.text import one_line
from panebench.trials.checks.judging import Conduct
from panebench.trials.environment import Environment, environment_for, unless_wrecked
from panebench.trials.grade import Grade, findings_of, grade, scored
from panebench.trials.snapshots import Snapshots

Opening = Callable[[Sandbox], AbstractContextManager[Container]]


def regrade(trial: Trial, first: Row, attempt: Attempt, contents: Contents, opening: Opening) -> Grade:
    task, turn = trial.task, attempt.turn
    if turn.step < len(task.conversation) - 1:  # it never got to the checks that have changed
        earlier = Grade(first.result, first.verify_out, reward=first.reward, failed_step=first.failed_step)
        return scored(task, trial.values, turn, earlier, None)
    return grade(task, trial.values, turn, _checked(trial, attempt, contents, opening))


def _checked(trial: Trial, attempt: Attempt, contents: Contents, opening: Opening) -> Outcome:
    environment, turn, left = _environment(trial, oracle=False), attempt.turn, attempt.left
    assert left.files
    with opening(still(environment.sandbox)) as container:
        environment.restore(container, left.files, left.originals, contents)
        conduct = Conduct(turn.message or "", turn.asked)
        return unless_wrecked(container, partial(environment.verify, container, turn.step, conduct))


def still(sandbox: Sandbox) -> Sandbox:
    """For a snapshot, which has the work of the image's entrypoint already."""
    return dataclasses.replace(sandbox, entrypoint=())


def _environment(trial: Trial, *, oracle: bool) -> Environment:
    assert trial.image
    return environment_for(trial.task, trial.image, trial.values, oracle=oracle)


def known_objection(trial: Trial) -> str | None:
    """Why no attempt at this task can be graded from its files, as far as its spec tells."""
    task = trial.task
    if task.needs_network:
        return "it has the network"
    return (
        "its test.sh downloads" if isinstance(task, HarborTask) and task.downloads else task.lack_of_solution
    )


def tried_objection(trial: Trial, opening: Opening) -> str | None:
    """The same, from playing its solution: is there more than files, and do the checks see more?"""
    assert trial.image
    try:
        if volumes := images.defaults(trial.image).volumes:
            return f"its image keeps {one_line(volumes[0])} in a volume"
        with tempfile.TemporaryDirectory() as folder:
            return _solved_and_restored(trial, Contents(Path(folder)), opening)
    except RigError as error:
        return f"its solution could not be tried: {one_line(str(error), 200)}"


def _solved_and_restored(trial: Trial, contents: Contents, opening: Opening) -> str | None:
    task, environment = trial.task, _environment(trial, oracle=True)
    turn = LastTurn(len(task.conversation) - 1)
    with opening(environment.sandbox) as container:
        left = _solved(trial, environment, container, contents)
        if left.gap:
            return f"after its solution, {left.gap}"
        try:
            live = environment.verify(container, turn.step, Conduct(asked=None))
        except TaskError:  # each regrade will say so, for less than a trial costs
            return None
    restored = _checked(trial, Attempt(turn, left, trial.values), contents, opening)
    for before, after in zip(
        *(findings_of(task, trial.values, -1, one) for one in (live, restored)), strict=True
    ):
        if before.holds != after.holds:
            return f"`{one_line(before.check, 60)}` sees more than a snapshot keeps"
    return None


def _solved(trial: Trial, environment: Environment, container: Container, contents: Contents) -> Left:
    assert trial.image
    snapshots = Snapshots(container, trial.image, contents, trial.task.secrets)
    if not (prepared := environment.prepare(container)).ok:
        raise TaskError(f"{prepared.snippet.name} failed: {prepared.explain()}")
    originals = environment.note_originals(container)
    snapshots.note_start()
    for number, step in enumerate(trial.task.conversation):
        if number:
            environment.begin(container, number)
        command, cap = environment.solution_command(number), step.timeout or trial.timeout
        if container.run([Snippet("its solution", command, cap, environment.workdir)])[0].status is None:
            raise TaskError(f"it did not finish in {cap:g} s")
    return dataclasses.replace(snapshots.left(range(0)), originals=originals)
