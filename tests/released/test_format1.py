"""Format 1 opens, compares and reports for ever. No change to keys or grading may change these tests."""

import json
from xml.etree import ElementTree

import pytest

from tests.released.release import (
    BASELINE,
    FORMAT1,
    IMAGE,
    LAZY,
    MINE,
    RECORDS,
    TWO_SIDES,
    UNGRADED,
    assert_holds,
    contents,
    events,
    move_to_image,
    released,
    replays,
    succeeded,
    without,
)

ELEMENTS = {"PASS": None, "FAIL": "failure", "TIMEOUT": "failure", "ERROR": "error", "SKIP": "skipped"}


def test_a_baseline_and_a_record_compare_as_they_did(either):
    ran = either("compare", BASELINE, LAZY, "--json", "--max-drop", "0.1")
    new, old = json.loads(ran.out), released("compared.json")
    assert ran.code == 1
    assert_holds(new, without(old, "notes", "warnings", "differences"))
    assert new["differences"].keys() >= old["differences"].keys()
    assert isinstance(new["notes"], list)
    assert any("rerun" in warning for warning in new["warnings"])  # one of the baseline's trials was forced


def test_a_record_with_two_sides_compares_alone(project):
    ran = project("compare", TWO_SIDES, "--json")
    old = released("compared.json")
    assert ran.code == 1
    expected = {name: old[name] for name in ("verdict", "difference", "interval", "p", "tasks", "broken")}
    assert_holds(json.loads(ran.out), expected | {side: without(old[side], "ts") for side in "ab"})


def test_a_better_run_passes_the_gate(project):
    new = json.loads(succeeded(project("compare", LAZY, BASELINE, "--json", "--max-drop", "0")).out)
    fixed = [task | {"a": task["b"], "b": task["a"]} for task in released("compared.json")["broken"]]
    assert_holds(new, {"verdict": "better", "difference": 0.75, "fixed": fixed, "gate": {"passed": True}})


def test_an_inconclusive_comparison_names_what_it_left_out_and_what_it_needs(project):
    new = json.loads(succeeded(project("compare", LAZY, UNGRADED, "--json")).out)
    assert_holds(new, {"verdict": "inconclusive", "tasks": 1, "gate": None})
    assert new["left_out"].keys() == {"fetch", "slow", "greet", "unmet", "broken"}
    assert (type(new["needed"]["repeats"]), type(new["needed"]["difference"])) == (int, float)


def test_the_gate_fails_when_tasks_of_the_baseline_are_missing(project):
    ran = project("compare", BASELINE, UNGRADED, "--json", "--max-drop", "1")
    assert ran.code == 1
    assert set(json.loads(ran.out)["gate"]["missing"]) == {"fetch", "slow", "greet"}


def test_records_with_no_task_in_common_exit_2(project):
    ran = project("compare", UNGRADED, "results/named-weights.json", "--json")
    assert ran.code == 2
    assert_holds(json.loads(ran.out), {"verdict": None, "p": None, "tasks": 0})


def test_the_text_of_a_comparison_has_the_verdict_and_the_broken_tasks(project):
    ran = project("compare", BASELINE, LAZY)
    assert ran.code == 1
    assert {"worse", "sum", "fetch", "greet"} <= set(ran.out.split())


def test_a_report_holds_every_row_and_every_recording(either, project):
    succeeded(either("report", *RECORDS, "--html", "r.html", "--markdown", "r.md", "--junit", "r.xml"))
    page, markdown = ((project.folder / name).read_text() for name in ("r.html", "r.md"))
    rows = [row for name in RECORDS for row in released(name)["rows"]]
    cases = list(ElementTree.parse(project.folder / "r.xml").iter("testcase"))
    for row, case in zip(rows, cases, strict=True):
        assert case.get("name") == row["id"] + " #2" * (row["repeat"] == 2)
        assert float(case.get("time")) == pytest.approx(row["secs"])
        assert all(row[name] in case.get("classname") for name in ("agent", "model", "category"))
        assert {child.tag for child in case} & set(ELEMENTS.values()) == {ELEMENTS[row["result"]]} - {None}
        cause = "" if row["result"] == "PASS" else row["reason"] or row["verify_out"].strip()
        texts = (row["summary"], cause, *row["labels"], *row["evidence"].values())
        assert [text for text in texts if text not in "".join(case.itertext())] == []
        assert row["id"] in markdown
    casts = list((FORMAT1 / "results").rglob("pane.cast"))
    assert {path.relative_to(FORMAT1).parts[1] for path in casts} == {"trials", "aside", "ungraded"}
    shown = replays(page)
    assert [path for path in casts if events(path.read_text()) not in shown] == []


def test_a_report_finds_the_recordings_of_a_store_that_was_moved(project):
    (project.folder / BASELINE).rename(project.folder / "baseline.json")
    (project.folder / "results").rename(project.folder / "cache")
    succeeded(project("report", "baseline.json", "--results", "cache", "--html", "r.html"))
    assert len(replays((project.folder / "r.html").read_text())) == len(released(BASELINE)["rows"])


def test_no_command_deletes_a_stored_file(project, model):
    move_to_image(project, project.engine.images[IMAGE])
    project.outcomes = {"fetch": "PASS"}
    stored = contents(project.folder / "results")
    succeeded(project("run", "fetch", "-a", *MINE, *model.flags))
    succeeded(project("forget", *MINE, *model.flags))
    succeeded(project("clean", "--results", "results"))
    kept = {(path.name, data) for path, data in contents(project.folder / "results").items()}
    assert [path for path, data in stored.items() if (path.name, data) not in kept] == []
