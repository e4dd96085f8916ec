"""A task's environment: its container, and what runs in it before and after each of the agent's turns."""

import math
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from panebench.errors import TaskError
from panebench.gateway import oracle
from panebench.host.clock import awake_time
from panebench.host.processes import ticks_now
from panebench.plan.trial import Trial
from panebench.results.attempt import Contents, Files, Originals
from panebench.sandbox import layer
from panebench.sandbox.container import Container, Sandbox
from panebench.sandbox.snapshot import changes_since
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.specs.files import top_paths
from panebench.specs.harbor.task import HarborTask
from panebench.specs.task import Task
from panebench.trials.agent_stop import TRIAL_MARK, AgentProcesses, kills_leftovers
from panebench.trials.harbor.environment import HarborEnvironment
from panebench.trials.judging import IDLE_TURN, TurnFacts
from panebench.trials.preparation import setup_snippets
from panebench.trials.verifier import Verifier

_CONTROL_FAILURE_SECONDS = 300.0  # how long a failure stands, until the network gets another chance


class Environment(Protocol):
    """What a trial does with its task. A spec's task and a Harbor task each implement it."""

    sandbox: Sandbox
    workdir: str
    is_timeless: bool  # `prepare` runs none of the task's code, so it makes no difference when it runs
    can_share_a_shell: bool  # the audit may run all of its snippets through one call of the engine

    def prepare(self, container: Container) -> Outcome:
        """Run all that comes before the first prompt, and return the outcome of the last snippet that ran."""

    def begin(self, container: Container, number: int) -> None:
        """Run all that comes before the prompt of a later step."""

    def note_originals(self, container: Container) -> Originals:
        """Record and return what checks will compare with. Call it just before the first prompt."""

    def restore(self, container: Container, files: Files, originals: Originals, contents: Contents) -> None:
        """Put a stored attempt's files into a fresh container, in place of `prepare` and the turns."""

    def place_checks(self, container: Container, number: int) -> tuple[list[str], Mapping[str, str]]:
        """Place the checks' files for a person to try. Return their paths, and the checks' variables."""

    def solution_command(self, number: int) -> str:
        """Return the shell command that runs that step's solution."""

    def verify(self, container: Container, number: int = -1, facts: TurnFacts = IDLE_TURN) -> Outcome:
        """Run that step's checks. Return the outcome of the first that failed, or else of the last."""

    def run_control(self, timeout: float) -> str:
        """Try the checks in a fresh container, with no agent. Return why that failed, or nothing."""


def environment_for(
    task: Task, image: str, values: Mapping[str, str], *, oracle: bool, **verifier_options: bool
) -> Environment:
    """Return the task's environment. Only with `oracle` may the solution be put in the container."""
    if isinstance(task, HarborTask):
        return HarborEnvironment(task, image, oracle=oracle)
    return SpecEnvironment(task, image, values, **verifier_options)


class SpecEnvironment(Verifier):
    """The `Environment` of a task from a YAML spec."""

    def __init__(self, task: Task, image: str, values: Mapping[str, str], **options: Any) -> None:
        super().__init__(task, values, **options)
        self.sandbox = Sandbox(image, task.needs_network)
        self.workdir = task.workdir
        self.is_timeless = not (task.setup or task.requires or task.offline)
        self.can_share_a_shell = not task.verify_files  # or the agent's processes must be told apart

    def prepare(self, container: Container) -> Outcome:
        return container.run(setup_snippets(self.task, self.values, [self.task], offline=True))[-1]

    def begin(self, container: Container, number: int) -> None:
        """Do nothing, since a spec's steps have no set-up of their own."""

    def note_originals(self, container: Container) -> Originals:
        self.note_baseline(container)
        self.note_unchanged(container)
        return self.originals

    def restore(self, container: Container, files: Files, originals: Originals, contents: Contents) -> None:
        self.originals = originals
        rest = files.end
        if self.task.cleans_checks:  # they know the agent's files as those that came after the baseline
            layer.restore(container, files.start, contents.read)
            self.note_baseline(container)
            rest = changes_since(files.start, files.end)
        layer.restore(container, rest, contents.read)

    def place_checks(self, container: Container, number: int) -> tuple[list[str], Mapping[str, str]]:
        with self.verify_files_placed(container, -1):  # as in the last step, so that they stay
            return top_paths(self.task.verify_files), self.values

    def solution_command(self, number: int) -> str:
        return oracle.as_command(self.task.conversation[number].solution, self.values)

    def run_control(self, timeout: float) -> str:
        """Return no failure, since a spec's checks need no control."""
        return ""


@dataclass
class StandIn:
    """Takes the agent's turns with shell snippets, in a container that has just been prepared."""

    task: Task
    environment: Environment
    container: Container
    timeout: float  # for a step that has none of its own

    def __post_init__(self) -> None:
        self.originals = self.environment.note_originals(self.container)
        self._processes = AgentProcesses(self.container, ticks_now())

    def solve(self, number: int) -> Outcome:
        """Set that step up, and run its solution."""
        if number:
            self.environment.begin(self.container, number)
        return self.run(number, "its solution", self.environment.solution_command(number))

    def run(self, number: int, name: str, code: str) -> Outcome:
        """Run shell code as that step's turn. The processes that it starts count as the agent's."""
        timeout = self.task.conversation[number].timeout or self.timeout
        snippet = Snippet(name, code, timeout, self.environment.workdir, {TRIAL_MARK: "agent"})
        return self.container.run([snippet])[0]

    def verify(self, number: int, facts: TurnFacts) -> Outcome:
        """Run that step's checks, after killing what a launched trial would kill before them."""
        if kills_leftovers(self.task, number):
            self._processes.kill()
        return self.environment.verify(self.container, number, facts)


@dataclass
class _LatestControl:
    lock: threading.Lock = field(default_factory=threading.Lock)
    started: float = -math.inf
    ended: float = -math.inf
    failure: str | None = None  # empty if it passed, and None before the first


class Controls:
    """Guards the trials of one run on one machine against checks that cannot download what they need.

    One control comes before a trial and one after it, whatever its result. If only the zeros were put in
    doubt, only they would get a second try. Trials of a task that run side by side share their controls.
    """

    def __init__(self) -> None:
        self._latest: dict[tuple[str, str | None], _LatestControl] = {}

    def before(self, trial: Trial) -> None:
        """Raise if the checks cannot run here, so that no model's time is spent."""
        if failure := self._find_failure(trial):
            raise TaskError(f"no model was asked, since a reward of 0 would say nothing of it: {failure}")

    def after(self, trial: Trial) -> None:
        """Raise if the trial had the network, and a control that starts now fails."""
        if trial.task.net and (failure := self._find_failure(trial, since=awake_time())):
            cause = "its reward does not count, since the network may have failed meanwhile"
            raise TaskError(f"{cause}: {failure}")

    def _find_failure(self, trial: Trial, since: float = -math.inf) -> str:
        """Return the failure of the task's latest control. Run a new one if that started before `since`."""
        task = trial.task
        if not task.needs_control or trial.model.is_oracle or task.error_reason:
            return ""
        assert trial.image
        latest = self._latest.setdefault((task.id, trial.image), _LatestControl())
        with latest.lock:
            has_expired = latest.failure and awake_time() - latest.ended > _CONTROL_FAILURE_SECONDS
            if latest.failure is None or latest.started < since or has_expired:
                started = awake_time()
                environment = environment_for(task, trial.image, {}, oracle=False)
                latest.failure = environment.run_control(max(task.timeout, trial.timeout))
                latest.started, latest.ended = started, awake_time()
            return latest.failure
