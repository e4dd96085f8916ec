"""Finds out whether a solution fails only because of `clean_checks` or `keep_running`, and says so."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import combinations

from panebench.errors import RigError
from panebench.plan.trial import Trial
from panebench.results.attempt import Finding
from panebench.sandbox.container import fresh_container
from panebench.specs.task import Task
from panebench.trials.environment import StandIn, environment_for
from panebench.trials.grade import Grade, list_findings
from panebench.trials.judging import TurnFacts

_ADVICE = {
    "clean_checks": "Set clean_checks: false, since the checks need a hook or a setting of the solution.",
    "keep_running": "Set keep_running: true, since the checks need a process of the solution.",
}


def find_advice(task: Task, passes: Callable[[Task], bool]) -> str:
    """Name the fewest settings to change so that the task `passes`. The result is empty if none helps."""
    settings = [("clean_checks", False)] if task.cleans_checks else []
    settings += [("keep_running", True)] if task.verify_files and not task.keep_running else []
    for count in range(1, len(settings) + 1):
        for changed in map(dict, combinations(settings, count)):
            if passes(task.model_copy(update=changed)):
                return " ".join(_ADVICE[name] for name in changed)
    return ""


def with_advice(trial: Trial, grade: Grade) -> Grade:
    """Add such advice to a FAIL of the oracle. To find it, the solution runs again in fresh containers."""
    failed = [finding for finding in grade.findings if finding.holds is False]
    if trial.model.is_oracle and grade.result == "FAIL" and failed and trial.image:
        with suppress(RigError):  # the grade stands without it
            if advice := find_advice(trial.task, partial(_fixes_a_check, trial, failed)):
                return replace(grade, check_output=f"{grade.check_output}\n{advice}")
    return grade


def _fixes_a_check(trial: Trial, failed: list[Finding], task: Task) -> bool:
    """Return whether one of the failed checks holds when the solution runs in this variant of the task."""
    assert trial.image
    environment = environment_for(task, trial.image, trial.values, oracle=True)
    with fresh_container(environment.sandbox) as container:
        if not environment.prepare(container).ok:
            return False
        stand_in = StandIn(task, environment, container, trial.timeout)
        for number in range(failed[0].step):
            checked = stand_in.verify(number, TurnFacts(stand_in.solve(number).output, asked=None))
    holding = {one.check for one in list_findings(task, trial.values, number, checked) if one.holds}
    return any(finding.check in holding for finding in failed)
