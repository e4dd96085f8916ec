"""An environment: one task's container, and what happens in it before and after the agent's turn."""

import math
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from panebench.errors import RigError, TaskError
from panebench.gateway import oracle
from panebench.host.clock import awake_time
from panebench.plan.trial import Trial
from panebench.results.attempt import Contents, Files, Originals
from panebench.sandbox import layer
from panebench.sandbox.container import Container, Sandbox
from panebench.sandbox.snapshot import changes_since
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.specs.files import top_paths
from panebench.specs.harbor.task import HarborTask
from panebench.specs.task import Task
from panebench.trials import preparation, verifier
from panebench.trials.harbor.environment import HarborEnvironment
from panebench.trials.judging import IDLE_TURN, TurnFacts
from panebench.trials.verifier import Verifier

_CONTROL_FAILURE_SECONDS = 300.0  # how long a failure stands, until the network gets another chance
WRECKED = "the agent wrecked its container"


class Environment(Protocol):
    """Specs and Harbor folders differ only here."""

    sandbox: Sandbox
    workdir: str
    is_timeless: bool  # `prepare` runs nothing of the task's, so it makes no difference when it runs

    def prepare(self, container: Container) -> Outcome:
        """All that comes before the prompt. The last snippet's outcome."""

    def begin(self, container: Container, number: int) -> None:
        """All that comes before the prompt of a later step."""

    def note_originals(self, container: Container) -> Originals:
        """Just before the first prompt."""

    def restore(self, container: Container, files: Files, originals: Originals, contents: Contents) -> None:
        """In place of `prepare` and the agent's turns."""

    def place_checks(self, container: Container, number: int) -> tuple[list[str], Mapping[str, str]]:
        """For a person to try them. The paths that were placed, and the checks' variables."""

    def solution_command(self, number: int) -> str:
        """What the oracle runs in that step."""

    def verify(self, container: Container, number: int = -1, conduct: TurnFacts = IDLE_TURN) -> Outcome:
        """That step's checks. The outcome that ended them."""

    def run_control(self, timeout: float) -> str:
        """Try the checks in a fresh container, with no agent. Return why that failed, or nothing."""


class SpecEnvironment:
    def __init__(self, task: Task, image: str, values: Mapping[str, str]) -> None:
        self._task, self._values = task, values
        self.sandbox = Sandbox(image, task.needs_network)
        self.workdir = task.workdir
        self.is_timeless = not (task.setup or task.requires or task.offline)
        self._verifier = Verifier(task, values)

    def prepare(self, container: Container) -> Outcome:
        before = preparation.preparation(self._task, self._values, [self._task], offline=True)
        return container.run(before)[-1]

    def begin(self, container: Container, number: int) -> None:
        """A spec's steps have no set-up of their own."""

    def note_originals(self, container: Container) -> Originals:
        self._verifier.baseline = preparation.note_baseline(
            container, self._task
        )  # with a side's files in place
        self._verifier.note_originals(container)
        return self._verifier.originals

    def restore(self, container: Container, files: Files, originals: Originals, contents: Contents) -> None:
        self._verifier.originals, rest = originals, files.end
        if self._task.cleans_checks:  # they know the agent's files as those that came after the baseline
            layer.restore(container, files.start, contents.read)
            self._verifier.baseline = preparation.note_baseline(container, self._task)
            rest = changes_since(files.start, files.end)
        layer.restore(container, rest, contents.read)

    def place_checks(self, container: Container, number: int) -> tuple[list[str], Mapping[str, str]]:
        with verifier.placed(container, self._task, self._values, is_last=True):
            return top_paths(self._task.verify_files), self._values

    def solution_command(self, number: int) -> str:
        return oracle.as_command(self._task.conversation[number].solution, self._values)

    def verify(self, container: Container, number: int = -1, conduct: TurnFacts = IDLE_TURN) -> Outcome:
        return self._verifier.verify(container, number, conduct)

    def run_control(self, timeout: float) -> str:
        """Return no failure, since a spec's checks need no control."""
        return ""


def environment_for(task: Task, image: str, values: Mapping[str, str], *, oracle: bool) -> Environment:
    """`oracle` says whether the solution will be played, and so may be in the container."""
    if isinstance(task, HarborTask):
        return HarborEnvironment(task, image, oracle=oracle)
    return SpecEnvironment(task, image, values)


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


def unless_wrecked(container: Container, check: Callable[[], Outcome]) -> Outcome:
    """That outcome, or a failure if the agent has left its container in no state to give one."""
    try:
        return check()
    except RigError as error:
        if isinstance(error, TaskError) or not container.is_broken_from_inside(error):
            raise
        return wrecked(str(error))


class Wrecked(Outcome):
    """The failure of an agent in whose container no check could run."""


def wrecked(cause: str) -> Outcome:
    return Wrecked(Snippet("verify", ""), 1, f"{WRECKED}: {cause}")
