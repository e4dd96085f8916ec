import pytest

from panebench.audit.attempts import Attempt, AttemptResult
from panebench.audit.task_audit import audit_key, draw_values, find_wrong_grades
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.specs.task import Task
from tests.project import task


def made(**fields):
    return Task.model_validate(task(**fields))


@pytest.mark.parametrize(
    "edit",
    [
        {"verify": "true"},
        {"setup": "true"},
        {"solution": "true"},
        {"alternatives": ["true"]},
        {"cheats": ["true"]},
        {"incidental": ["log"]},
        {"wipe": ["log"]},
        {"vary": {"n": "word"}},
        {"timeout": 1},
        {"verify_timeout": 1},
        {"image": "other"},
    ],
)
def test_the_key_covers_the_whole_task(edit):
    assert audit_key(made(**edit), "image") != audit_key(made(), "image")


def test_the_key_covers_the_image():
    assert audit_key(made(), "one") != audit_key(made(), "another")


@pytest.mark.parametrize(
    ("vary", "count"), [({}, 1), ({"n": ["a"]}, 1), ({"n": ["a", "b"]}, 2), ({"n": "word"}, 3)]
)
def test_only_draws_that_differ_are_played(vary, count):
    assert len(draw_values(made(vary=vary))) == count


def test_a_solution_that_passes_once_in_two_is_a_finding():
    attempt, verify = Attempt("the solution", "x", {}, is_right=True), Snippet("verify", "x")
    results = [AttemptResult(attempt, verified=Outcome(verify, n, "tails")) for n in (0, 1)]
    assert find_wrong_grades(results, lambda _: "") == [
        "the solution passes one time and fails another: tails"
    ]
