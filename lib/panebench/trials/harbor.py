"""The environment of a Harbor task: its folders go in, its scripts run, and its reward comes out."""

import dataclasses
import math
from collections.abc import Mapping

from panebench.errors import TaskError
from panebench.results.attempt import Files, Originals
from panebench.results.contents import Contents
from panebench.sandbox import images, layer
from panebench.sandbox.container import Container, Sandbox
from panebench.sandbox.snippets import Outcome, Snippet, exports
from panebench.sandbox.transfer import unpack
from panebench.script import Script
from panebench.specs.harbor.config import Healthcheck
from panebench.specs.harbor.task import HarborTask
from panebench.trials import steps
from panebench.trials.checks.judging import IDLE, Conduct
from panebench.trials.redaction import redact
from panebench.trials.reward import parse_reward
from panebench.trials.session import Rewarded

_ROOT = "0"
_SOLUTION_ENV = "/solution/.panebench-env"
_PREPARE = Script(__file__, "harbor_folders.sh", "harbor_prepare.sh")
_BEFORE_TESTS = Script(__file__, "harbor_folders.sh", "harbor_before_tests.sh")
_HEALTHCHECK = Script(__file__, "harbor_healthcheck.sh")
_READ_REWARD = Snippet("reading the reward", Script(__file__, "harbor_reward.sh").text, 60)


class HarborEnvironment:
    def __init__(self, task: HarborTask, image: str, *, oracle: bool) -> None:
        if oracle and task.solution_env.complaint:
            raise TaskError(task.solution_env.complaint)
        self._task, self._oracle = task, oracle
        defaults = images.defaults(image)
        self._image_user = defaults.user or _ROOT
        self._agent = task.agent_user or self._image_user
        self._verifier = task.verifier_user or self._image_user
        self.workdir = task.workdir or defaults.workdir
        self.is_timeless = not (task.healthcheck or defaults.entrypoint)
        # As the container's default user, the agent's holds for every exec, whoever makes it.
        self.sandbox = Sandbox(
            image,
            task.net,
            memory_mb=task.memory_mb or Sandbox.memory_mb,
            cpus=task.cpus,
            env=task.env.values,
            user=task.agent_user or None,
            entrypoint=defaults.entrypoint,
        )

    def solution_command(self, number: int) -> str:
        # The command shows on the agent's screen, so the values are in a file.
        return f". {_SOLUTION_ENV}; bash -c {self._task.solution}"

    def note_originals(self, container: Container) -> Originals:
        """Its format has no `unchanged`."""
        return {}

    def restore(self, container: Container, files: Files, originals: Originals, contents: Contents) -> None:
        layer.restore(container, files.end, contents.read)

    def _run(self, container: Container, user: str, *snippets: Snippet) -> Outcome:
        return container.run(snippets, None if user == self._agent else user)[-1]

    def prepare(self, container: Container) -> Outcome:
        task, arguments = self._task, [self.workdir]
        solution = task.solution_files if self._oracle else None
        if solution:
            variables = exports({"DEBIAN_FRONTEND": "noninteractive", **task.solution_env.values})
            arguments += [_SOLUTION_ENV, variables]
        outcome = self._run(container, _ROOT, Snippet("preparing the container", _PREPARE.given(*arguments)))
        if outcome.ok and self._agent not in (_ROOT, "root"):
            outcome = self._run(container, self._agent, steps.enter(self.workdir))
        if not outcome.ok:
            return outcome
        if task.inputs and task.inputs.entries:
            unpack(task.inputs.archive, container.name, self.workdir)
        if solution:
            unpack(solution.archive, container.name, "/solution")
        if task.healthcheck:
            return self._run(container, self._image_user, _healthcheck(task.healthcheck, self.workdir))
        return outcome

    def place_checks(self, container: Container) -> tuple[list[str], Mapping[str, str]]:
        assert self._task.tests
        emptying = Snippet("emptying /tests and /logs/verifier", _BEFORE_TESTS.text)
        if not (emptied := self._run(container, _ROOT, emptying)).ok:
            raise TaskError(f"{emptying.name} failed: {emptied.explain()}")
        unpack(self._task.tests.archive, container.name, "/tests")
        return ["/tests"], self._task.verifier_env.values

    def verify(self, container: Container, number: int = -1, conduct: Conduct = IDLE) -> Outcome:
        task = self._task
        self.place_checks(container)
        # With -c, as Harbor does it: a #! line is followed, and a script without one is bash's.
        script = Snippet(
            "test.sh",
            f"bash -c {task.verify[0]}",
            task.verify_timeout,
            self.workdir,
            task.verifier_env.values,
        )
        tested = self._run(container, self._verifier, script)
        if tested.status is None:
            raise self._no_reward(f"test.sh did not finish in {script.timeout:g} s", tested)
        # An exec of its own, since what test.sh left running still writes to the last one's output.
        return self._rewarded(tested, self._run(container, _ROOT, _READ_REWARD))

    def _rewarded(self, tested: Outcome, read: Outcome) -> Rewarded:
        if not read.ok:
            raise self._no_reward(f"the reward cannot be read: {read.explain()}", tested)
        name, _, text = read.output.partition("\n")
        if not name:
            raise self._no_reward("test.sh left no reward.json or reward.txt in /logs/verifier", tested)
        try:
            reward = parse_reward(name, text)
        except ValueError as error:
            raise self._no_reward(f"/logs/verifier/{name} {error}", tested) from None
        output = f"reward {reward:.15g}\n{tested.output}".strip()
        return Rewarded(dataclasses.replace(tested.snippet, variables={}), int(reward != 1), output, reward)

    def _no_reward(self, cause: str, tested: Outcome) -> TaskError:
        output = redact(tested.output, self._task.secrets).strip()[-2000:]  # a cut could halve a secret
        return TaskError(f"{cause}." + (f" The end of its output:\n{output}" if output else ""))


def _healthcheck(check: Healthcheck, workdir: str) -> Snippet:
    retries, period = max(1, check.retries), math.ceil(check.start_period_sec)
    timeout, interval = f"{check.timeout_sec:g}", f"{check.interval_sec:g}"
    script = _HEALTHCHECK.given(
        check.command, retries, timeout, interval, period, f"{check.start_interval_sec:g}"
    )
    tries = (retries + 1) * (check.timeout_sec + check.interval_sec)
    return Snippet("the healthcheck", script, period + check.start_interval_sec + tries + 60, workdir)
