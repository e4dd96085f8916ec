"""Runs a task with shell snippets in the agent's place, and uses that to find out whose fault a failure is.

A solution may fail only because of `clean_checks` or `keep_running`, and an agent because no test can run.
"""

import re
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from pathlib import Path

from panebench.errors import RigError, TaskError
from panebench.plan.trial import Trial
from panebench.results.attempt import Contents, Finding, Originals
from panebench.sandbox.container import Container, fresh_container
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.specs.task import Task
from panebench.trials.agent_stop import TRIAL_MARK, AgentProcesses, kills_leftovers
from panebench.trials.conduct.checks import conduct_of_scripts
from panebench.trials.conduct.shell_script import fill_variables
from panebench.trials.environment import Environment, environment_for
from panebench.trials.grade import Grade, list_findings
from panebench.trials.judging import Checked, TurnFacts, Verdict
from panebench.trials.snapshots import Snapshots

_ADVICE = {
    "clean_checks": "Set clean_checks: false, since the checks need a hook or a setting of the solution.",
    "keep_running": "Set keep_running: true, since the checks need a process of the solution.",
}
_NO_RUNNER = re.compile(r": [\w.+-]+: (?:command )?not found|: No module named pytest")
_AGENT_DIFFERS = (
    "With no agent, the solution passes that check. So the agent or its configuration is the cause: "
    "compare the variables of its shell, and the files that it has."
)


@dataclass
class StandIn:
    """Takes the agent's turns with shell snippets."""

    task: Task
    environment: Environment
    container: Container
    timeout: float  # for a step that has none of its own
    contents: Contents | None = None  # for the snapshots of checks on conduct. With none, those all hold.

    def start(self) -> Originals:
        """Do what a trial does between its set-up and its first prompt. Return what checks compare with."""
        self.environment.note_baseline(self.container)
        originals = self.environment.note_unchanged(self.container)
        steps = range(len(self.task.conversation))
        kills = any(kills_leftovers(self.task, number) for number in steps)
        self._processes = AgentProcesses(self.container) if kills else None  # it costs an `exec`
        self.scripts: list[str] = []  # what has stood in for the agent's commands
        self._snapshots = None
        if self.contents and self.task.conduct_checks:
            image = self.environment.sandbox.image
            self._snapshots = Snapshots(
                self.container, image, self.contents, self.task.secrets, any_size=True
            )
            self._snapshots.take_start()
        return originals

    def solve(self, number: int) -> Outcome:
        """Set that step up, and run its solution."""
        if number:
            self.environment.begin(self.container, number)
        return self.take_turn(number, "its solution", self.environment.solution_command(number))

    def take_turn(self, number: int, name: str, code: str) -> Outcome:
        """Run shell code as that step's turn. The processes that it starts count as the agent's."""
        timeout = self.task.conversation[number].timeout or self.timeout
        snippet = Snippet(name, code, timeout, self.environment.workdir, {TRIAL_MARK: "agent"})
        return self.container.run([snippet])[0]

    def verify(self, number: int, facts: TurnFacts) -> Outcome:
        """Run that step's checks, after killing what a launched trial would kill before them."""
        if self._processes and kills_leftovers(self.task, number):
            self._processes.kill()
        if not (self._snapshots and self.contents):
            facts = replace(facts, judge_conduct=lambda _: Verdict(True))
            return self.environment.verify(self.container, number, facts)
        state, image = self._snapshots.take_end(None), self.environment.sandbox.image
        conduct = conduct_of_scripts(self.task, self.scripts, image, state, self.contents)
        checked = self.environment.verify(self.container, number, replace(facts, judge_conduct=conduct.judge))
        if number < len(self.task.conversation) - 1:
            self._snapshots.note_checks()
        return checked


def find_advice(task: Task, passes: Callable[[Task], bool]) -> str:
    """Name the fewest settings to change so that the task `passes`. The result is empty if none helps."""
    settings = [("clean_checks", False)] if task.cleans_checks else []
    settings += [("keep_running", True)] if task.verify_files and not task.keep_running else []
    for count in range(1, len(settings) + 1):
        for changed in map(dict, combinations(settings, count)):
            if passes(task.model_copy(update=changed)):
                return " ".join(_ADVICE[name] for name in changed)
    return ""


def review_failure(trial: Trial, grade: Grade) -> Grade:
    """Raise if a failure is the task's, and add advice to a FAIL of the oracle. Both run the solution."""
    failed = [finding for finding in grade.findings if finding.holds is False]
    if grade.lacks_report and trial.image:
        _require_runnable_tests(trial, failed[0].step)
    if trial.model.is_oracle and grade.result == "FAIL" and failed and trial.image:
        with suppress(RigError):  # the grade stands without it
            passes = partial(_fixes_a_check, trial, failed)
            is_the_agents = trial.agent.profile.runs_in == "container" and passes(trial.task)
            if advice := _AGENT_DIFFERS if is_the_agents else find_advice(trial.task, passes):
                return replace(grade, check_output=f"{grade.check_output}\n{advice}")
    return grade


def _require_runnable_tests(trial: Trial, steps: int) -> None:
    """Raise if a `tests` check writes no report in a fresh container either, and no agent could help that."""
    task = trial.task
    checked = _check_solution(trial, task, steps)
    if not (isinstance(checked, Checked) and checked.lacks_report):
        return
    # With no solution to try, code that does not build yet may be all that keeps the tests from running.
    if not task.missing_solution_reason or (_NO_RUNNER.search(checked.output) and not task.net):
        raise TaskError(
            f"the tests do not run in a fresh container either, so this is no grade.\n{checked.output}\n"
            "Have install provide the test runner, and the snippet write its report to $JUNIT."
        )


def _fixes_a_check(trial: Trial, failed: list[Finding], task: Task) -> bool:
    """Return whether one of the failed checks holds when the solution runs in this variant of the task."""
    steps = failed[0].step
    with tempfile.TemporaryDirectory() as folder:
        checked = _check_solution(trial, task, steps, Contents(Path(folder)))
    findings = list_findings(task, trial.values, steps - 1, checked)
    holding = {one.check for one in findings if one.holds}
    return any(finding.check in holding for finding in failed)


def _check_solution(trial: Trial, task: Task, steps: int, contents: Contents | None = None) -> Outcome | None:
    """Solve so many steps in a fresh container, and return the last one's outcome. None if set-up failed."""
    assert trial.image
    environment = environment_for(task, trial.image, trial.values, oracle=True)
    with fresh_container(environment.sandbox) as container:
        if not environment.prepare(container).ok:
            return None
        stand_in = StandIn(task, environment, container, trial.timeout, contents)
        stand_in.start()
        for number in range(steps):
            stand_in.scripts.append(fill_variables(task.conversation[number].solution, trial.values))
            checked = stand_in.verify(number, TurnFacts(stand_in.solve(number).output, asked=None))
    return checked
