import dataclasses
from shlex import quote

import pytest

from panebench.specs.suite import load_suite
from panebench.trials import preparation
from tests.project import CHECKOUT

CORE = load_suite([CHECKOUT / "specs"]).tasks
EACH = pytest.mark.parametrize("task", CORE, ids=[task.id for task in CORE])


@EACH
def test_each_task_has_a_solution_an_alternative_and_cheats(task):
    assert task.solution
    assert task.alternatives
    assert task.cheats


@pytest.mark.rig
@EACH
def test_right_answers_pass_and_wrong_ones_fail(task, container):
    """The audit's listed checks on one draw, in one container: a fraction of the cost of a whole audit."""
    values = task.values(1)
    answers = {"": False, task.solution: True} | dict.fromkeys(task.alternatives, True)
    answers |= dict.fromkeys(task.cheats, False)
    checks = preparation.verification(task, values, "/dev/shm/baseline")
    verify = " && ".join(f"sh -ec {quote(check.text)}" for check in checks)
    noting = [
        dataclasses.replace(one, text=f"exec >/dev/shm/baseline\n{one.text}")
        for one in preparation.baseline(task)
    ]
    batch = []
    for text in answers:
        batch += preparation.preparation(task, values, [task], offline=True) + noting
        for name, snippet in ("answer", text), ("verify", verify):
            batch.append(dataclasses.replace(preparation.snippet(task, name, snippet, values), may_fail=True))
    grades = [outcome.ok for outcome in container.run(batch) if outcome.snippet.name == "verify"]
    assert dict(zip(answers, grades, strict=True)) == answers


@pytest.mark.rig
def test_the_audit_is_clean_on_a_script_task_and_a_plain_one(project):
    ran = project("audit", "--suite", CHECKOUT / "specs", "code-easy", "shell-easy")
    assert ran.code == 0, ran.out + ran.err
    assert "2 tasks, 0 reused: 0 findings, 0 warnings." in ran.out
