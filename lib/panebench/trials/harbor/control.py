"""Control runs: they tell a reward of 0 that the agent earned from one that this machine's network caused.

A control plays the task's own solution in a fresh container. One comes before a trial and one after it,
whatever its result: were only the zeros put in doubt, only they would get a second try.
"""

import threading
from collections import defaultdict
from dataclasses import dataclass

from panebench.errors import TaskError
from panebench.host import stopping
from panebench.host.clock import awake
from panebench.plan.trial import Trial
from panebench.sandbox.container import Container, fresh_container
from panebench.sandbox.snippets import Snippet
from panebench.specs.harbor.task import HarborTask
from panebench.trials.harbor.containers import insist
from panebench.trials.harbor.environment import HarborEnvironment
from panebench.trials.harbor.network import unreached
from panebench.trials.redaction import redact

_FAILURE_STANDS = 300.0  # seconds, after which the network gets another chance


@dataclass
class _Latest:
    started: float = float("-inf")
    ended: float = float("-inf")
    failure: str | None = None  # empty if it passed, and None before the first


class Controls:
    """Those of one run on one machine. Trials of a task that run side by side share them."""

    def __init__(self) -> None:
        self._latest: dict[tuple[str, str | None], tuple[threading.Lock, _Latest]] = defaultdict(
            lambda: (threading.Lock(), _Latest())
        )
        self._lock = threading.Lock()

    def before(self, trial: Trial) -> None:
        """Raises, so that no model's time is spent."""
        task = trial.task
        if (
            isinstance(task, HarborTask)
            and (task.net or task.downloads)
            and (failure := self._check(trial, task))
        ):
            raise TaskError(f"no model was asked, since a reward of 0 would say nothing of it: {failure}")

    def after(self, trial: Trial) -> None:
        task = trial.task
        if isinstance(task, HarborTask) and task.net and (failure := self._check(trial, task, awake())):
            raise TaskError(
                f"its reward does not count, since the network may have failed meanwhile: {failure}"
            )

    def _check(self, trial: Trial, task: HarborTask, since: float = float("-inf")) -> str:
        if trial.model.is_oracle or task.fault:
            return ""
        with self._lock:
            lock, latest = self._latest[task.id, trial.image]
        with lock:
            is_over = latest.failure and awake() - latest.ended > _FAILURE_STANDS
            if latest.failure is None or latest.started < since or is_over:
                started = awake()
                latest.failure = redact(_control(trial, task), task.secrets)
                latest.started, latest.ended = started, awake()
            return latest.failure


def _control(trial: Trial, task: HarborTask) -> str:
    """Why it failed, or nothing."""
    assert trial.image
    stopping.check()
    solves = task.unsolved is None and not task.solution_env.complaint
    environment = HarborEnvironment(task, trial.image, oracle=solves)
    with fresh_container(environment.sandbox) as container:
        if not solves:
            line = _untouched(task, environment, container)
            return line and f"with no agent at work, test.sh cannot download what it needs: {line}"
        try:
            _solve(task, environment, container, max(task.timeout, trial.timeout))
        except TaskError as error:
            return f"the task's own solution does not pass here. `--model oracle` plays it. {error}"
    return ""


def _solve(task: HarborTask, environment: HarborEnvironment, container: Container, cap: float) -> None:
    """Any reward above 0 shows that the tests can run."""
    insist(environment.prepare(container))
    for number in range(len(task.harbor_steps)):
        if number:
            environment.begin(container, number)
        command = environment.solution_command(number)
        (solved,) = container.run([Snippet("solve.sh", command, cap, environment.workdir)])
        tested = environment.verify(container, number)
        if tested.reward <= 0 and (task.counts(number) or not tested.goes_on):
            failed = [tested] if solved.ok else [solved, tested]
            ends = (f"{one.snippet.name}: {redact(one.explain(), task.secrets)[-1000:]}" for one in failed)
            raise TaskError("\n".join([f"It got reward {tested.reward:g}.", *ends]))


def _untouched(task: HarborTask, environment: HarborEnvironment, container: Container) -> str:
    """With no solution the tests must fail, so only their words are evidence."""
    insist(environment.prepare(container))
    for number in range(len(task.harbor_steps)):
        try:
            said = environment.verify(container, number).output
        except TaskError as error:
            said = str(error)
        if line := unreached(redact(said, task.secrets)):
            return line
    return ""
