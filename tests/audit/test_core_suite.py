import pytest

from panebench.audit.shared_shell import shared_shell_container
from panebench.sandbox.container import Sandbox
from panebench.sandbox.images import DEFAULT_IMAGE
from panebench.specs.suite import load_suite
from tests.audit.attempts import attempt
from tests.project import CHECKOUT

CORE = load_suite([CHECKOUT / "specs"]).tasks
EACH = pytest.mark.parametrize("task", CORE, ids=[task.id for task in CORE])


@EACH
def test_each_task_has_a_solution_an_alternative_and_cheats(task):
    assert task.solution
    assert task.alternatives
    assert task.cheats


@pytest.mark.slow
@EACH
def test_right_answers_pass_and_wrong_ones_fail(task):
    """The audit's listed checks on one draw, in one container: a fraction of the cost of a whole audit."""
    answers = {"": False, task.solution: True} | dict.fromkeys(task.alternatives, True)
    answers |= dict.fromkeys(task.cheats, False)
    with shared_shell_container(Sandbox(DEFAULT_IMAGE)) as container:
        assert {text: attempt(container, task, text)[1].ok for text in answers} == answers


@pytest.mark.parametrize(
    "id",
    [
        pytest.param("code-easy", marks=pytest.mark.slow),
        pytest.param("shell-easy", marks=pytest.mark.slow(in_process=True)),
    ],
)
def test_the_audit_is_clean_on_a_script_task_and_a_plain_one(project, id):
    ran = project("audit", "--suite", CHECKOUT / "specs", id)
    assert ran.code == 0, ran.out + ran.err
    assert "1 task, 0 reused: 0 findings, 0 warnings." in ran.out
