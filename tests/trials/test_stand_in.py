"""A solution that fails only because of a default says which setting the task needs."""

import pytest

from panebench.specs.task import Task
from panebench.trials.stand_in import find_advice
from tests.project import task

ALIAS = {
    "solution": "git config --global alias.five '!echo 5'",
    "verify": "mkdir once; git five",  # which a second run in the same container would fail
    "wipe": [".gitconfig", "once"],
}
SLEEPER = "setsid sleep {0} >/dev/null 2>&1 & until pgrep -fx 'sleep {0}'; do :; done"
SERVICE = {
    "setup": SLEEPER.format(600),
    "solution": SLEEPER.format(700),
    "verify_files": {"look": "pgrep -fx 'sleep 600' && pgrep -fx 'sleep 700'"},
    "verify": "sh look",
}


def made(**fields):
    return Task.model_validate(task(**fields))


@pytest.mark.parametrize(
    ("passes", "named"),
    [
        (lambda one: not one.clean_checks, ["clean_checks"]),
        (lambda one: one.keep_running, ["keep_running"]),
        (lambda one: one.keep_running and not one.clean_checks, ["clean_checks", "keep_running"]),
        (lambda _: False, []),
    ],
)
def test_only_the_settings_that_are_needed_are_named(passes, named):
    told = find_advice(made(**SERVICE), passes)
    assert [name for name in ("clean_checks", "keep_running") if name in told] == named


@pytest.mark.slow(in_process=True)
def test_the_oracles_failure_names_the_setting_with_which_it_passes(project):
    project.spec(
        task("alias", **ALIAS),
        task("service", **SERVICE),
        task("wrong", solution="true"),
        task("hooked", **ALIAS, clean_checks=False),
        task("kept", **SERVICE, keep_running=True),
    )
    ran = project("run", "--model", "oracle")
    assert list(ran.results.values()) == ["FAIL", "FAIL", "FAIL", "PASS", "PASS"], ran.out
    told = [row["verify_out"].partition("\nSet ")[2].partition(",")[0] for row in ran.rows[:3]]
    assert told == ["clean_checks: false", "keep_running: true", ""]
    assert "clean_checks: false" in ran.out and "keep_running: true" in ran.out


@pytest.mark.slow(in_process=True)
def test_the_audits_finding_names_it_too(project):
    project.spec(task("alias", **ALIAS))
    ran = project("audit")
    assert ran.code == 1
    assert "Set clean_checks: false" in ran.out
