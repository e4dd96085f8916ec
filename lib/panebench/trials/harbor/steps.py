"""Sets up and tests the steps of a Harbor task in one container, for a trial or for a control."""

import math
import posixpath
from collections.abc import Mapping
from shlex import quote

from panebench.errors import TaskError
from panebench.sandbox.container import Container
from panebench.sandbox.snippets import Outcome, Snippet, format_exports
from panebench.script import Script
from panebench.specs.harbor.config import Healthcheck
from panebench.specs.harbor.task import HarborStep, HarborTask
from panebench.trials import preparation
from panebench.trials.harbor.containers import ROOT, ContainerSetup, copy_in
from panebench.trials.harbor.verifier import clear_tests, place_tests, run_tests
from panebench.trials.judging import Rewarded
from panebench.trials.preparation import require_success

_SOLUTION_ENV = "/solution/.panebench-env"
_HEALTHCHECK = Script(__file__, "healthcheck.sh")
_SETUP_TIMEOUT = 3600.0  # Harbor has none


class TaskSteps:
    def __init__(self, task: HarborTask, image: str, *, oracle: bool) -> None:
        """`oracle` says whether the solution will be run, and so is copied into the container."""
        if oracle and task.solution_env.error:
            raise TaskError(task.solution_env.error)
        self._task, self._image, self._oracle = task, image, oracle
        self._setup = ContainerSetup(task.container, image, task.agent_user)
        self.sandbox, self.workdir = self._setup.sandbox, self._setup.workdir
        first = task.harbor_steps[0]
        self.can_share_a_shell = False
        self.is_timeless = not (
            task.healthcheck or self.sandbox.entrypoint or first.inputs or first.healthcheck
        )

    def solution_command(self, number: int) -> str:
        """Return the shell command that runs that step's solve.sh."""
        # The command shows on the agent's screen, so the values are in a file.
        command = f". {_SOLUTION_ENV}; bash -c {self._task.conversation[number].solution}"
        return f"{command} # step {number + 1}" if number else command  # so that no call repeats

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
        cleared = None if earlier.verifier.separate else clear_tests(earlier, container, self._setup)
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
        require_success(place_tests(step, container, self._setup))
        return ["/tests"], step.verifier.env.values

    def test(self, container: Container, number: int) -> Rewarded:
        """Run that step's tests, and return their reward."""
        return run_tests(self._task.harbor_steps[number], container, self._setup)


def _healthcheck_snippet(check: Healthcheck, workdir: str) -> Snippet:
    """Return a snippet that repeats the check's command until it succeeds or its retries are used up."""
    retries, period = max(1, check.retries), math.ceil(check.start_period_sec)
    timeout, interval = f"{check.timeout_sec:g}", f"{check.interval_sec:g}"
    script = _HEALTHCHECK.given(
        check.command, retries, timeout, interval, period, f"{check.start_interval_sec:g}"
    )
    tries = (retries + 1) * (check.timeout_sec + check.interval_sec)
    return Snippet("the healthcheck", script, period + check.start_interval_sec + tries + 60, workdir)
