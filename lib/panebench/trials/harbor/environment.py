"""The environment of a Harbor trial: it sets up and tests the steps, and tells whose fault a failure is.

For that it runs a control: the task's own solution and tests in a fresh container, or with no solution the
tests alone. If the control fails too, the agent is not to blame.
"""

import math
import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from shlex import quote

from panebench.errors import RigError, TaskError
from panebench.host import stopping
from panebench.results.attempt import Contents, Files, Originals
from panebench.sandbox import layer
from panebench.sandbox.container import Container, fresh_container
from panebench.sandbox.snippets import Outcome, Snippet, format_exports, outlast_kill_zero
from panebench.script import Script
from panebench.specs.harbor.config import Healthcheck
from panebench.specs.harbor.task import HarborStep, HarborTask
from panebench.trials import preparation
from panebench.trials.harbor import verifier
from panebench.trials.harbor.containers import ROOT, ContainerSetup, copy_in
from panebench.trials.harbor.verifier import NoReward, find_failed_download, find_network_error
from panebench.trials.judging import IDLE_TURN, Rewarded, TurnFacts
from panebench.trials.preparation import StepSetupError, require_success
from panebench.trials.redaction import redact

_SOLUTION_ENV = "/solution/.panebench-env"
_HEALTHCHECK = Script(__file__, "healthcheck.sh")
_SETUP_TIMEOUT = 3600.0  # Harbor has none
_SOLUTION_FAILS = "the task's own solution does not pass here. `--model oracle` runs it."
_NO_SOLUTION = "A solution/ would show whether the task can be passed."


class TaskSteps:
    """Sets up and tests the steps of a Harbor task in one container, for a trial or for a control."""

    def __init__(self, task: HarborTask, image: str, *, oracle: bool) -> None:
        """`oracle` says whether the solution will be run, and so is copied into the container."""
        if oracle and task.solution_env.error:
            raise TaskError(task.solution_env.error)
        self._task, self._image, self._oracle = task, image, oracle
        self._setup = ContainerSetup(task.container, image, task.agent_user)
        self.sandbox, self.workdir = self._setup.sandbox, self._setup.workdir
        first = task.harbor_steps[0]
        self.can_share_a_shell = False
        runs_own_code = task.healthcheck or self.sandbox.entrypoint or first.inputs or first.healthcheck
        self.is_timeless = not runs_own_code

    def solution_command(self, number: int) -> str:
        """Return the shell command that runs that step's solve.sh."""
        return outlast_kill_zero(f". {_SOLUTION_ENV}; bash -c {self._task.conversation[number].solution}")

    def prepare(self, container: Container) -> Outcome:
        """Do all that comes before the first prompt. Return the first failure, or else the last outcome."""
        task, setup = self._task, self._setup
        variables = format_exports({"DEBIAN_FRONTEND": "noninteractive", **task.solution_env.values})
        outcome = setup.prepare(container, *((_SOLUTION_ENV, variables) if self._oracle else ()))
        if outcome.ok and setup.user not in (ROOT, "root"):
            outcome = setup.run(container, setup.user, preparation.enter_workdir(self.workdir))
        if outcome.ok and task.healthcheck:
            outcome = setup.run(container, "", _healthcheck_snippet(task.healthcheck, self.workdir))
        if not outcome.ok:
            return outcome
        return self._set_up_step(container, task.harbor_steps[0]) or outcome

    def set_up_later_step(self, container: Container, number: int) -> str:
        """Remove the tests of the step before, and set this one up. Return why that failed, or nothing."""
        earlier, step = self._task.harbor_steps[number - 1 : number + 1]
        cleared = None if earlier.verifier.separate else verifier.clear_tests(earlier, container, self._setup)
        failed = cleared if cleared and not cleared.ok else self._set_up_step(container, step)
        return f"{failed.snippet.name} of step {number + 1} failed: {failed.explain()}" if failed else ""

    def _set_up_step(self, container: Container, step: HarborStep) -> Outcome | None:
        """Copy a step's inputs in, and run its setup.sh and healthcheck. Return the outcome that failed."""
        copy_in(step.inputs, container, self.workdir)
        snippets = [_healthcheck_snippet(step.healthcheck, self.workdir)] if step.healthcheck else []
        if step.inputs and "setup.sh" in step.inputs.members:
            command = f"bash {quote(posixpath.join(self.workdir, 'setup.sh'))}"
            snippets.insert(0, Snippet("setup.sh", command, _SETUP_TIMEOUT, self.workdir))
        for snippet in snippets:
            outcome = self._setup.run(container, self._setup.user, snippet)
            if not outcome.ok:
                return outcome
        if self._oracle:
            copy_in(step.solution, container, "/solution")
        return None

    def place_checks(self, container: Container, number: int) -> tuple[list[str], Mapping[str, str]]:
        """Place a step's tests for a person to try. Return the paths placed, and the tests' variables."""
        step = self._task.harbor_steps[number]
        if step.verifier.separate:
            return [], {}
        require_success(verifier.place_tests(step, container, self._setup))
        return ["/tests"], step.verifier.env.values

    def solve(self, container: Container, number: int, timeout: float) -> Outcome:
        """Run that step's solve.sh."""
        return container.run([Snippet("solve.sh", self.solution_command(number), timeout, self.workdir)])[0]

    def test(self, container: Container, number: int) -> Rewarded:
        """Run that step's tests, and return their reward."""
        return verifier.run_tests(self._task.harbor_steps[number], container, self._setup)


def _healthcheck_snippet(check: Healthcheck, workdir: str) -> Snippet:
    """Return a snippet that repeats the check's command until it succeeds or its retries are used up."""
    retries, period = max(1, check.retries), math.ceil(check.start_period_sec)
    timeout, interval = f"{check.timeout_sec:g}", f"{check.interval_sec:g}"
    start_interval = f"{check.start_interval_sec:g}"
    script = _HEALTHCHECK.given(check.command, retries, timeout, interval, period, start_interval)
    tries = (retries + 1) * (check.timeout_sec + check.interval_sec)
    return Snippet("the healthcheck", script, period + check.start_interval_sec + tries + 60, workdir)


def _excerpt(outcome: Outcome, secrets: Sequence[str]) -> str:
    """Return the first line and the end of the output. Secrets go first, since a cut could halve one."""
    first, _, rest = redact(outcome.explain(), secrets).partition("\n")
    return f"{first[:1000]}\n{rest[-2000:]}".strip()


@dataclass(frozen=True)
class Control:
    """Runs controls. Each public method runs one, and returns why it failed, or nothing."""

    task: HarborTask
    image: str
    timeout: float  # the seconds that a step's solution gets

    def test_failure(self, numbers: Sequence[int], *, needs_reward: bool) -> str:
        """Run a control that fails if the tests of those steps say that they could not download something.

        With `needs_reward`, it also fails unless they give a reward: above 0, if there is a solution.
        """
        solves = _can_solve(self.task, numbers[-1])
        with self._start(solves=solves) as (steps, container):
            for number in range(numbers[-1] + 1):
                set_up_failure = steps.set_up_later_step(container, number) if number else ""
                solved = steps.solve(container, number, self.timeout) if solves else None
                tested = steps.test(container, number)
                if number not in numbers:
                    continue
                if line := find_failed_download(tested, self.task.secrets):
                    who = "after the task's own solution" if solved else "with no agent at work"
                    return f"{who}, test.sh cannot download what it needs: {line}"
                if needs_reward and (failure := self._judge_reward(number, set_up_failure, solved, tested)):
                    return failure
        return ""

    def set_up_failure(self, number: int) -> str:
        """Run a control that fails if that step cannot be set up after the ones before it."""
        solves = _can_solve(self.task, number - 1)
        with self._start(solves=solves) as (steps, container):
            for earlier in range(number):
                if solves:
                    steps.solve(container, earlier, self.timeout)
                steps.test(container, earlier)
                failure = steps.set_up_later_step(container, earlier + 1)
        if not failure:
            return ""
        return _SOLUTION_FAILS if solves else f"that fails with no agent at work too. {_NO_SOLUTION}"

    @contextmanager
    def _start(self, *, solves: bool) -> Iterator[tuple[TaskSteps, Container]]:
        """Start a container that is set up for the task's first step."""
        stopping.check()
        steps = TaskSteps(self.task, self.image, oracle=solves)
        with fresh_container(steps.sandbox) as container:
            require_success(steps.prepare(container))
            yield steps, container

    def _judge_reward(self, step: int, set_up_failure: str, solved: Outcome | None, tested: Rewarded) -> str:
        """Return a failure if the step's tests gave no reward, or gave the solution 0, or else nothing."""
        if not solved:
            cause = f"test.sh gives no reward with no agent at work either. {_NO_SOLUTION}"
            return cause if isinstance(tested, NoReward) else ""
        if set_up_failure:
            return f"{_SOLUTION_FAILS} {redact(set_up_failure, self.task.secrets)}"
        if tested.reward > 0 or (tested.goes_on and not self.task.counts_step(step)):
            return ""
        failed = [tested] if solved.ok else [solved, tested]
        excerpts = [f"{one.snippet.name}: {_excerpt(one, self.task.secrets)}" for one in failed]
        return "\n".join([_SOLUTION_FAILS, *excerpts])


def _can_solve(task: HarborTask, number: int) -> bool:
    """Return whether the solution can be run up to and including that step."""
    unsolved = task.first_unsolved_step
    return (unsolved is None or number < unsolved) and not task.solution_env.error


class HarborEnvironment(TaskSteps):
    """Runs a Harbor task's steps for a trial, and runs a control when one breaks.

    A trial that has already failed a step gets no control: as an ERROR it would get a second try.
    """

    _has_failed = False

    def note_baseline(self, container: Container) -> None:
        """Do nothing, since Harbor's tests are not clean checks."""

    def note_unchanged(self, container: Container) -> Originals:
        """Note nothing, since Harbor's format has no `unchanged` check."""
        return {}

    def restore(self, container: Container, files: Files, originals: Originals, contents: Contents) -> None:
        """Put a stored attempt's files into a fresh container, to grade it again."""
        layer.restore(container, files.end, contents.read)

    def begin(self, container: Container, number: int) -> None:
        """Set up a later step. Raise `StepSetupError` if the agent's work prevents that."""
        if failure := self.set_up_later_step(container, number):
            if not self._has_failed:
                # The outage may be over before a control starts.
                if self._task.net and find_network_error(failure):
                    raise TaskError(failure)
                self._require_control(failure, lambda control: control.set_up_failure(number))
            raise StepSetupError(failure)

    def verify(self, container: Container, number: int = -1, facts: TurnFacts = IDLE_TURN) -> Rewarded:
        """Run a step's tests. Raise if they give no reward or cannot download, unless the agent did it."""
        task = self._task
        tested = self.test(container, number)
        step = range(len(task.harbor_steps))[number]
        if isinstance(tested, NoReward):
            if not facts.has_failed:
                failure = _excerpt(tested, task.secrets)
                self._require_control(
                    failure, lambda control: control.test_failure([step], needs_reward=True)
                )
        # A trial with the network is followed by a control in any case.
        elif (line := find_failed_download(tested, task.secrets)) and (self._oracle or not task.net):
            failure = f"test.sh gave reward {tested.reward:g}, and could not download what it needs: {line}"
            self._require_control(failure, lambda control: control.test_failure([step], needs_reward=False))
        self._has_failed |= not tested.ok and task.counts_step(step)
        return tested

    def run_control(self, timeout: float) -> str:
        """Run all steps' solutions and tests in a fresh container. Return why that failed, or nothing.

        Where the tests are known to need the network, the solution must get a reward. Elsewhere the control
        fails only if the tests say that a download failed.
        """
        task = self._task
        numbers = range(len(task.harbor_steps))
        needs_reward = (task.net or task.downloads) and _can_solve(task, numbers[-1])
        return Control(task, self._image, timeout).test_failure(numbers, needs_reward=needs_reward)

    def _require_control(self, failure: str, run: Callable[[Control], str]) -> None:
        """Raise, unless the control passes and so shows that the agent's work caused the failure."""
        if self._oracle:  # this was the solution
            raise TaskError(failure)
        try:
            control_failure = run(Control(self._task, self._image, self._task.timeout))
        except RigError as error:  # as it is, it could be taken for the agent breaking its own container
            stopping.check()
            control_failure = f"the control could not be run: {error}"
        if control_failure:
            raise TaskError(f"{failure}\nThe agent is not blamed for it, since {control_failure}")
