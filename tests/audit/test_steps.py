"""The audit of checks and steps."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from panebench.audit.task_audit import audit_key, audit_task, draw_values
from panebench.audit.weaknesses import find_weak_answers, find_weak_interrupts, interrupt_attempts
from panebench.sandbox.images import DEFAULT_IMAGE
from panebench.specs.task import Task
from tests.audit.attempts import run_all

VARY = {"n": {"min": 100, "max": 999}, "w": "word", "few": ["red", "blue"]}


def made(*steps, **fields):
    return Task.model_validate({"id": "t", "steps": [{"prompt": "p"} | step for step in steps]} | fields)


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
            marks=pytest.mark.rig,
        ),
        ("Well?", "42", None, "the same in every trial"),
        ("Which colour?", "{{few}}", None, "if it lists all 2"),
    ],
)
def test_an_answer_that_needs_no_knowing_is_flagged(prompt, answer, finding, warning):
    task = made(
        {"prompt": "Remember {{n}} {{w}}."}, {"prompt": prompt, "verify": {"answer": answer}}, vary=VARY
    )
    for words, found in zip((finding, warning), find_weak_answers(task, draw_values(task)), strict=True):
        assert [words in one for one in found] == ([True] if words else [])


def test_the_key_covers_a_steps_cheats():
    assert audit_key(made({"verify": "a"}), "i") != audit_key(made({"verify": "a", "cheats": "b"}), "i")


def audited(task):
    with ThreadPoolExecutor(2) as pool:
        return audit_task(task, DEFAULT_IMAGE, pool)


@pytest.mark.rig
def test_a_sound_conversation_is_clean():
    report = audited(
        made(
            {"verify": {"file": "a", "equals": "1"}, "solution": "echo 1 > a", "cheats": "echo 2 > a"},
            {"approve": False, "verify": [{"asked": True}, {"unchanged": "keep"}], "cheats": "rm keep"},
            setup="echo k > keep",
            wipe=["a", "keep"],
        )
    )
    assert (report.findings, report.warnings, report.notes, report.unaudited) == ((), (), (), None)


@pytest.mark.rig
def test_cheats_and_mutants_name_their_step():
    report = audited(
        made(
            {"verify": {"answer": "42"}, "solution": "echo 42", "cheats": "echo 41"},
            {"verify": {"file": "a"}, "solution": "echo 1 > a", "cheats": "touch a"},
            {"verify": {"run": "test -f a"}, "solution": "true"},
        )
    )
    assert report.findings == (
        "cheat 1 in step 2 passes: touch a",
        "verify passes with all that the solution wrote emptied out: a in step 2",
    )
    assert {"doing nothing in step 3 passes", "verify passes with junk in a in step 2"} < set(report.warnings)


@pytest.mark.rig
def test_a_step_is_audited_though_a_later_one_has_no_solution():
    report = audited(
        made({"verify": {"file": "a", "equals": "1"}, "solution": "echo 2 > a"}, {"verify": "false"})
    )
    assert report.findings == ('the solution does not pass: step 1: a: expected "1", found "2"',)
    assert report.unaudited == "its step 2 has no solution"


@pytest.mark.rig
def test_an_interrupt_must_succeed_with_the_work_and_not_before():
    def step(interrupt, solution=""):
        return {"interrupt": interrupt, "solution": solution}

    task = made(
        step("test -f $w", "touch $w; sleep 2; rm $w; touch left"),  # only during the work
        step("test -f left", ":"),
        step("test -f strated", "touch started"),
        step("tesst -f begun", "touch begun"),
        step("until test -f last; do sleep 0.1; done") | {"verify": {"file": "left"}},
        vary=VARY,
        verify_timeout=5,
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


@pytest.mark.rig
def test_a_fault_of_an_interrupt_is_a_finding_and_a_tools_cache_gets_no_mutants():
    solution = "mkdir .pytest_cache; echo 1 | tee .pytest_cache/x > a"
    verify = {"file": "a", "equals": "1"}
    fields = {"prompt": "p", "interrupt": "test -d .", "verify": verify, "solution": solution}
    report = audited(Task.model_validate({"id": "t", "wipe": ["a"]} | fields))
    assert report.findings == ("interrupt succeeds with no work done. Have it wait for a sign of the work",)
    assert report.warnings == ()
