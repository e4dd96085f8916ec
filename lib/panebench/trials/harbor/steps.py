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
from panebench.trials.harbor.containers import ROOT, Layout, copy_in, insist
from panebench.trials.harbor.verifier import Testing
from panebench.trials.judging import Rewarded

_SOLUTION_ENV = "/solution/.panebench-env"
_HEALTHCHECK = Script(__file__, "healthcheck.sh")
_SETUP_TIMEOUT = 3600.0  # Harbor has none


class TaskSteps:
    def __init__(self, task: HarborTask, image: str, *, oracle: bool) -> None:
        """`oracle` says whether the solution will be played, and so is copied into the container."""
        if oracle and task.solution_env.error:
            raise TaskError(task.solution_env.error)
        self._task, self._image, self._oracle = task, image, oracle
        self._layout = Layout(task.container, image, task.agent_user)
        self.sandbox, self.workdir = self._layout.sandbox, self._layout.workdir
        first = task.harbor_steps[0]
        self.is_timeless = not (
            task.healthcheck or self.sandbox.entrypoint or first.inputs or first.healthcheck
        )

    def solution_command(self, number: int) -> str:
        # The command shows on the agent's screen, so the values are in a file.
        command = f". {_SOLUTION_ENV}; bash -c {self._task.conversation[number].solution}"
        return f"{command} # step {number + 1}" if number else command  # or it is labelled a repeated call

    def prepare(self, container: Container) -> Outcome:
        task, layout = self._task, self._layout
        variables = format_exports({"DEBIAN_FRONTEND": "noninteractive", **task.solution_env.values})
        outcome = layout.prepare(container, *((_SOLUTION_ENV, variables) if self._oracle else ()))
        if outcome.ok and layout.user not in (ROOT, "root"):
            outcome = layout.run(container, layout.user, preparation.enter(self.workdir))
        if outcome.ok and task.healthcheck:
            outcome = layout.run(container, layout.image_user, _healthcheck(task.healthcheck, self.workdir))
        return (outcome.ok and self._set_up(container, task.harbor_steps[0])) or outcome

    def set_up_later_step(self, container: Container, number: int) -> str:
        """Remove the tests of the step before, and set this one up. Return why that failed, or nothing."""
        earlier, step = self._task.harbor_steps[number - 1 : number + 1]
        cleared = (
            None if earlier.verifier.separate else self._testing(number - 1).clear(container, self._layout)
        )
        failed = cleared if cleared and not cleared.ok else self._set_up(container, step)
        return f"{failed.snippet.name} of step {number + 1} failed: {failed.explain()}" if failed else ""

    def _set_up(self, container: Container, step: HarborStep) -> Outcome | None:
        """The outcome of what failed, if anything did."""
        copy_in(step.inputs, container, self.workdir)
        snippets = [_healthcheck(step.healthcheck, self.workdir)] if step.healthcheck else []
        if step.inputs and "setup.sh" in step.inputs.members:
            command = f"bash {quote(posixpath.join(self.workdir, 'setup.sh'))}"
            snippets.insert(0, Snippet("setup.sh", command, _SETUP_TIMEOUT, self.workdir))
        for snippet in snippets:
            if not (outcome := self._layout.run(container, self._layout.user, snippet)).ok:
                return outcome
        if self._oracle:
            copy_in(step.solution, container, "/solution")
        return None

    def _testing(self, number: int) -> Testing:
        return Testing(self._task.harbor_steps[number], self._layout)

    def place_checks(self, container: Container, number: int) -> tuple[list[str], Mapping[str, str]]:
        if (verifier := self._task.harbor_steps[number].verifier).separate:
            return [], {}
        insist(self._testing(number).place(container, self._layout))
        return ["/tests"], verifier.env.values

    def test(self, container: Container, number: int) -> Rewarded:
        return self._testing(number).verify(container)


def _healthcheck(check: Healthcheck, workdir: str) -> Snippet:
    retries, period = max(1, check.retries), math.ceil(check.start_period_sec)
    timeout, interval = f"{check.timeout_sec:g}", f"{check.interval_sec:g}"
    script = _HEALTHCHECK.given(
        check.command, retries, timeout, interval, period, f"{check.start_interval_sec:g}"
    )
    tries = (retries + 1) * (check.timeout_sec + check.interval_sec)
    return Snippet("the healthcheck", script, period + check.start_interval_sec + tries + 60, workdir)
