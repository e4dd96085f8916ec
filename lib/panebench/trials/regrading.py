"""Grades a stored attempt in a fresh container, and tries whether a task can be graded so at all."""

import dataclasses
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from panebench.errors import RigError, TaskError
from panebench.plan.trial import Trial
from panebench.results.attempt import Attempt, Contents, LastTurn
from panebench.results.record import Row
from panebench.sandbox import images
from panebench.sandbox.container import Container, Sandbox
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.specs.steps import Check
from panebench.specs.task import Task
from panebench.text import one_line
from panebench.trials.advice import with_advice
from panebench.trials.environment import Environment, environment_for, unless_wrecked
from panebench.trials.grade import Grade, failures, grade, list_findings, scored
from panebench.trials.judging import TurnFacts
from panebench.trials.redaction import redacted_line
from panebench.trials.snapshots import Snapshots

Opening = Callable[[Sandbox], AbstractContextManager[Container]]


def regrade(trial: Trial, first: Row, attempt: Attempt, contents: Contents, opening: Opening) -> Grade:
    task, turn = trial.task, attempt.turn
    if turn.step < len(task.conversation) - 1:  # it never got to the checks that have changed
        earlier = Grade(first.result, first.verify_out, reward=first.reward, failed_step=first.failed_step)
        return scored(task, trial.values, turn, earlier, None)
    return with_advice(trial, grade(task, trial.values, turn, _checked(trial, attempt, contents, opening)))


def _checked(trial: Trial, attempt: Attempt, contents: Contents, opening: Opening) -> Outcome:
    environment, turn, left = _environment(trial, oracle=False), attempt.turn, attempt.left
    assert left.files
    with opening(without_entrypoint(environment.sandbox)) as container:
        environment.restore(container, left.files, left.originals, contents)
        conduct = TurnFacts(turn.message or "", turn.asked, bool(failures(trial.task, turn.findings)))
        return unless_wrecked(container, partial(environment.verify, container, turn.step, conduct))


def without_entrypoint(sandbox: Sandbox) -> Sandbox:
    """For a snapshot, which has the work of the image's entrypoint already."""
    return dataclasses.replace(sandbox, entrypoint=())


def _environment(trial: Trial, *, oracle: bool) -> Environment:
    assert trial.image
    return environment_for(trial.task, trial.image, trial.values, oracle=oracle)


def known_regrade_obstacle(trial: Trial) -> str | None:
    """Why no attempt at this task can be graded from its files, as far as its spec tells."""
    return trial.task.no_regrade_reason


def find_regrade_obstacle(trial: Trial, opening: Opening) -> str | None:
    """The same, from trying it: is there more than files, and do the checks see more?

    What a snapshot loses can fail a solution, and it can pass an agent that did nothing. So we try both.
    """
    assert trial.image
    trial = dataclasses.replace(trial, task=_with_every_check_run(trial.task))
    try:
        if volumes := images.image_config(trial.image).volumes:
            return f"its image keeps {one_line(volumes[0])} in a volume"
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
            tried = partial(_live_and_restored, trial, Contents(Path(folder)), opening)
            solved, idle = (pool.submit(tried, solves=solves) for solves in (True, False))
            return solved.result() or idle.result()
    except RigError as error:
        return f"its solution could not be tried: {redacted_line(str(error), trial.task.secrets, 200)}"


def _with_every_check_run(task: Task) -> Task:
    """Where there are points, a check that fails does not end the others."""
    return task.model_copy(update={"verify": (*task.verify, Check(asked=False, points=1))})


def _live_and_restored(trial: Trial, contents: Contents, opening: Opening, *, solves: bool) -> str | None:
    assert trial.image
    task, environment = trial.task, _environment(trial, oracle=solves)
    turn = LastTurn(len(task.conversation) - 1)
    with opening(environment.sandbox) as container:
        snapshots = Snapshots(container, trial.image, contents, task.secrets)
        if solves:
            _prepare(environment, container)
        elif gap := _gap_of_setup(environment, container, snapshots):
            return f"after its setup, {gap}"
        originals = environment.note_originals(container)
        snapshots.note_start()
        if solves:
            _solve(trial, environment, container)
        left = dataclasses.replace(snapshots.left(range(0), for_a_diff=False), originals=originals)
        if left.gap:  # an idle agent's own attempt has that gap too
            return f"after its solution, {left.gap}" if solves else None
        try:
            live = environment.verify(container, turn.step, TurnFacts(asked=None))
        except TaskError:  # each regrade will say so, for less than a trial costs
            return None
    restored = _checked(trial, Attempt(turn, left, trial.values), contents, opening)
    for before, after in zip(
        *(list_findings(task, trial.values, -1, one) for one in (live, restored)), strict=True
    ):
        if before.holds != after.holds:
            return f"`{one_line(before.check, 60)}` sees more than a snapshot keeps"
    return None


def _gap_of_setup(environment: Environment, container: Container, snapshots: Snapshots) -> str:
    """An attempt's gaps count only from its prompt, so no attempt would tell of this one."""
    snapshots.note_start()
    _prepare(environment, container)
    return snapshots.left(None, for_a_diff=False).gap


def _prepare(environment: Environment, container: Container) -> None:
    if not (prepared := environment.prepare(container)).ok:
        raise TaskError(f"{prepared.snippet.name} failed: {prepared.explain()}")


def _solve(trial: Trial, environment: Environment, container: Container) -> None:
    for number, step in enumerate(trial.task.conversation):
        if number:
            environment.begin(container, number)
        command, cap = environment.solution_command(number), step.timeout or trial.timeout
        if container.run([Snippet("its solution", command, cap, environment.workdir)])[0].status is None:
            raise TaskError(f"it did not finish in {cap:g} s")
