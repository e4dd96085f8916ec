"""What a run keeps, writes and exits with, when trials time out or have no grade."""

import json
from pathlib import Path

import pytest

from panebench.errors import UsageError
from panebench.run.conclusion import check_out_path, why_not_overwrite
from tests.analysis.records import record_of, rows_of, saved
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


@pytest.mark.parametrize("data", [b"tasks: []\n", b"{}", b'{"rows": [1]}', b"\xff\x00", b'{"format": 1, "ts'])
def test_a_file_that_is_no_record_is_refused_also_through_a_link(tmp_path, data):
    (tmp_path / "mine").write_bytes(data)
    (tmp_path / "link").symlink_to("mine")
    for name in ("mine", "link"):
        with pytest.raises(UsageError, match=f"{name} is not a run record"):
            check_out_path(tmp_path / name)
        assert why_not_overwrite(tmp_path / name, record_of(rows_of("P")))  # if it came during the run


def test_a_new_file_an_empty_one_a_stream_and_a_record_are_taken(tmp_path):
    (tmp_path / "empty").touch()
    for out in (tmp_path / "new/run.json", tmp_path / "empty", Path("/dev/null"), saved(tmp_path / "a", [])):
        check_out_path(out)
        assert why_not_overwrite(out, record_of(rows_of("PE"))) is None


@pytest.mark.parametrize(
    ("earlier", "now", "is_spared"),
    [
        ("PPP", "PEE", True),
        (["PPP"], ["PPE"], True),
        ("PP", ["PPP", "EEE"], True),  # more grades in all, but a task is lost
        ("PE", "EP", True),
        ("PP", "SS", True),
        ("PEE", "PPE", False),
        ("PP", "PPE", False),
        ("PPP", "F", False),  # a smaller selection is the user's choice
    ],
)
def test_a_run_with_errors_never_replaces_a_fuller_record(tmp_path, earlier, now, is_spared):
    out = saved(tmp_path / "baseline.json", rows_of(earlier))
    assert bool(why_not_overwrite(out, record_of(rows_of(now)))) == is_spared


def test_a_replay_does_not_replace_the_record_that_it_played(tmp_path):
    out = saved(tmp_path / "baseline.json", rows_of("P"), ts="then")
    assert why_not_overwrite(out, record_of(rows_of("P"), replay_of="then"))
    assert why_not_overwrite(out, record_of(rows_of("P"), replay_of="another time")) is None
