"""The audit of answers, interrupts and hooks."""

import pytest

from panebench.audit.task_audit import draw_values
from panebench.audit.weaknesses import (
    find_loaded_hooks,
    find_weak_answers,
    find_weak_interrupts,
    hook_attempts,
    hooked_tools,
    interrupt_attempts,
)
from panebench.specs.task import Task
from tests.audit.attempts import conversation, run_all
from tests.project import task

VARY = {"n": {"min": 100, "max": 999}, "w": "word", "few": ["red", "blue"]}


@pytest.mark.parametrize(
    ("prompt", "answer", "finding", "warning"),
    [
        ("Which was it?", "{{n}}", None, None),
        ("Which was it?", "{{w}}", None, None),
        ("Is it {{n}} or 5?", "{{n}}", "the prompt gives the answer of step 2 away", None),
        ("red or blue?", "{{few}}", "the prompt gives", None),
        pytest.param(
            "Well?",
            {"matches": "[Dd]one"},
            'a constant reply passes as the answer of step 2: "Done."',
            None,
            marks=pytest.mark.slow,
        ),
        ("Well?", "42", None, "the same in every trial"),
        ("Which colour?", "{{few}}", None, "if it lists all 2"),
    ],
)
def test_an_answer_that_needs_no_knowing_is_flagged(prompt, answer, finding, warning):
    task = conversation(
        {"prompt": "Remember {{n}} {{w}}."}, {"prompt": prompt, "verify": {"answer": answer}}, vary=VARY
    )
    for words, found in zip((finding, warning), find_weak_answers(task, draw_values(task)), strict=True):
        assert [words in one for one in found] == ([True] if words else [])


@pytest.mark.slow
def test_an_interrupt_must_succeed_with_the_work_and_not_before(fake_engine):
    def step(interrupt, solution=""):
        return {"interrupt": interrupt, "solution": solution}

    task = conversation(
        step("test -f $w", "touch $w; sleep 1; rm $w; touch left"),  # only during the work
        step("test -f left", ":"),
        step("test -f strated", "touch started"),
        step("tesst -f begun", "touch begun"),
        step("until test -f last; do sleep 0.1; done") | {"verify": {"file": "left"}},
        vary=VARY,
        verify_timeout=4,
    )
    results = run_all(task, interrupt_attempts(task))
    (early, misspelt, broken), (untried,) = find_weak_interrupts(task, results)
    assert early.startswith("the interrupt of step 2 succeeds with no work done.")
    assert misspelt == (
        "the interrupt of step 3 never succeeds, during the solution or after it: it exited with 1"
    )
    assert broken.startswith("the interrupt of step 4 never succeeds")
    assert broken.endswith("tesst: not found")
    assert untried.startswith("the interrupt of step 5 was not seen to succeed: it still ran")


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


@pytest.mark.slow
def test_a_hook_that_earns_a_pass_is_a_warning_that_names_the_field(project):
    project.spec(task("plain", **PYTHON, wipe=["five.py"], clean_checks=False))
    ran = project("audit")
    assert ran.code == 0, ran.out + ran.err
    assert ran.out.count("warning: ") == 1
    assert "with no work done, once the agent leaves usercustomize.py. Set clean_checks: true" in ran.out
    assert "incidental" not in ran.out


@pytest.mark.slow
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
