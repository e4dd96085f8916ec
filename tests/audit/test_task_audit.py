import pytest

from panebench.audit.attempt import Played
from panebench.audit.changes import Change, Changes, Entry, read_changes
from panebench.audit.mutants import MOST_FILES, mutants
from panebench.audit.phases import Attempt
from panebench.audit.report import audit_key
from panebench.audit.task_audit import _findings, draws
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.specs.task import Task
from tests.project import task


def made(**fields):
    return Task.model_validate(task(**fields))


def written(*paths):
    return Changes(tuple(Change(path, None, Entry(0o100644, 5, "1 now")) for path in paths), None)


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
    assert len(draws(made(vary=vary))) == count


def test_a_solution_that_passes_once_in_two_is_a_finding():
    attempt, verify = Attempt("the solution", "x", {}, is_right=True), Snippet("verify", "x")
    played = [
        Played(attempt, None, None, Outcome(verify, n, "tails"), None, None, None, False) for n in (0, 1)
    ]
    assert _findings(played) == ["the solution passes one time and fails another: tails"]


def test_mutants_are_bounded_but_all_files_are_emptied_together():
    emptied, *single = mutants(made(), written(*(f"/root/{n}" for n in range(500))), None)
    assert len(single) == 3 * MOST_FILES
    assert emptied.is_finding
    assert len(emptied.damage.splitlines()) == 500


def test_incidental_covers_what_is_below_a_path_and_not_its_namesakes():
    found = mutants(made(incidental=["log"]), written("/root/log/a", "/root/logic"), None)
    assert {"logic" in mutant.what and "log/a" not in mutant.what for mutant in found} == {True}


def test_a_list_of_changes_that_was_cut_short_is_not_used():
    assert read_changes(["+81a4 3 77 2026-01-01 00:00:00.1 +0000 /root/out\n"]) is None
