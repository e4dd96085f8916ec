"""What a run keeps, writes and exits with, when trials time out or have no grade."""

import json

import pytest

from tests.project import task

ORACLE = ("--model", "oracle")


def test_a_timeout_is_reused_at_a_lower_n(project, model):
    project.spec(task(prompt="sleep 1000"))
    flags = (*model.flags, "--timeout", 0.2)
    assert project("run", *flags, "-n", 2).results == {"one": "TIMEOUT"}
    again = project("run", *flags, "-n", 1)
    assert (again.results, again.fresh, again.rows[0]["jobs"]) == ({"one": "TIMEOUT"}, [], 2)
    assert "run every trial again with -a" in again.out


def test_min_pass_needs_grades_for_half_of_the_selection(project):
    project.spec(task("a"), task("needy", requires="false"), task("off"))
    gate = (*ORACLE, "--min-pass", 1)
    project("ignore", "off")
    ran = project("run", *gate)
    assert (ran.code, "only 1 of 3 trials (1 SKIP, 1 ignored)" in ran.out) == (1, True)
    assert project("run", "a", "off", *gate).code == 0


def test_a_run_with_errors_leaves_a_fuller_record_and_out_is_checked_before_any_trial(project):
    project.spec(task("a"), task("b"))
    out = project.folder / "baseline.json"
    assert project("run", *ORACLE, "--out", out).code == 0
    before = out.read_text()
    project.spec(task("a"), task("b", setup="false"))
    ran = project("run", *ORACLE, "--out", out)
    assert (ran.code, ran.results, out.read_text()) == (2, {"a": "PASS", "b": "ERROR"}, before)

    project.write("notes.json", '{"rows": "mine"}')
    refused = project("run", *ORACLE, "--out", "notes.json")
    assert (refused.code, "trial" in refused.out) == (3, False)
    assert (project.folder / "notes.json").read_text() == '{"rows": "mine"}'


@pytest.mark.parametrize(("fields", "code"), [({"setup": "false"}, 2), ({"requires": "false"}, 0)])
def test_a_run_that_graded_nothing_writes_a_new_out_and_spares_an_existing_one(project, fields, code):
    project.spec(task(**fields))
    out = project.folder / "baseline.json"
    first = project("run", *ORACLE, "--out", out)
    assert (first.code, first.record) == (code, json.loads(before := out.read_text()))
    ran = project("run", *ORACLE, "--out", out)
    (dated,) = project.folder.glob("results/run-*.json")
    assert (ran.code, out.read_text(), ran.record) == (2, before, json.loads(dated.read_text()))
    assert f"left as it was. This run's record is results/{dated.name}." in ran.out


def test_a_run_that_is_asked_for_a_record_and_has_only_ignored_tasks_exits_2(project):
    project.spec(task("off"))
    project("ignore", "off")
    assert project("run", *ORACLE).code == 0
    ran = project("run", *ORACLE, "--out", "run.json")
    assert (ran.code, "These tasks are ignored: off" in " ".join(ran.out.split())) == (2, True)
