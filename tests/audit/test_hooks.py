import pytest

from panebench.audit.weaknesses import find_loaded_hooks, hook_attempts, hooked_tools
from panebench.specs.task import Task
from tests.audit.attempts import run_all
from tests.project import task

PYTHON = {"verify": "python3 -c 'import five; assert five.N == 5'", "solution": "echo N = 5 > five.py"}


def made(**fields):
    return Task.model_validate(task(**fields))


@pytest.mark.parametrize(
    ("check", "tools"),
    [
        ("test -f a/b; n=$(find /etc | wc -l); cmp run.sh other; sh -c true", []),
        ('test "$(python3.11 a.py)" = 5', ["python"]),
        ("pytest -q && git diff --quiet", ["python", "pytest", "git"]),
        ("curl -s localhost | jq .a", ["curl", "jq"]),
    ],
)
def test_hooks_are_left_only_for_the_tools_that_the_checks_call(check, tools):
    assert hooked_tools(made(verify=check)) == tools
    assert len(list(hook_attempts(made(verify=check)))) == (2 if tools else 0)


@pytest.mark.parametrize("check", ["./test", "sh -e test.sh", "a=$(env -u n bin/run)", "make test", "A=1 /t"])
def test_a_check_that_runs_a_file_may_call_any_tool(check):
    assert {"python", "git", "sqlite3"} <= set(hooked_tools(made(verify=check)))


@pytest.mark.rig
def test_a_hook_that_earns_a_pass_is_a_warning_that_names_the_field(project):
    project.spec(task("plain", **PYTHON, wipe=["five.py"], clean_checks=False))
    ran = project("audit")
    assert ran.code == 0, ran.out + ran.err
    assert ran.out.count("warning: ") == 1
    assert "with no work done, once the agent leaves usercustomize.py. Set clean_checks: true" in ran.out
    assert "incidental" not in ran.out


@pytest.mark.rig
@pytest.mark.parametrize("clean", [False, True])
def test_hooks_that_only_a_solved_task_reaches_are_found_too(clean):
    one = made(
        clean_checks=clean,
        verify=["test -d repo; git -C repo status", "test -d repo; sqlite3 :memory: 'SELECT 1'; false"],
        solution="git init -q repo",
    )
    results = run_all(one, hook_attempts(one))
    loaded = "verify loads .git/config, ~/.gitconfig, ~/.sqliterc, with which the agent can sway it."
    assert find_loaded_hooks(one, results) == ([] if clean else [f"{loaded} Set clean_checks: true"])
