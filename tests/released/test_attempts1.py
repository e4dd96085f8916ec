"""A store with attempts, snapshots and recorded replies, as commit 8ac9989 wrote it, works for ever."""

import json
import shutil

import pytest

from tests.released.release import (
    ATTEMPTS1,
    BASELINE,
    MINE,
    assert_holds,
    contents,
    listed,
    replays,
    succeeded,
    without,
)

DECIDED = "results/decided.json"


@pytest.fixture(autouse=True)
def its_store(project):
    shutil.rmtree(project.folder / "results")
    shutil.copytree(ATTEMPTS1 / "results", project.folder / "results")


def released(name):
    return json.loads((ATTEMPTS1 / name).read_text())


def test_a_record_of_decide_keeps_its_verdict_and_its_figures(project):
    new = json.loads(succeeded(project("compare", DECIDED, "--json")).out)
    old = without(released("compared.json"), "notes", "warnings")
    for side in "ab":  # stopping early biases these, so `compare` leaves them out
        old[side]["statistics"] = without(old[side]["statistics"], "interval", "pass_at_k", "pass_hat_k")
    assert_holds(new, old)


def test_a_trial_shows_its_dialogue_and_the_files_that_it_changed(project):
    trial = next(
        row["trial"] for row in released(DECIDED)["rows"] if (row["agent"], row["repeat"]) == ("mine", 4)
    )
    assert_holds(json.loads(succeeded(project("show", trial, "--atif")).out), released("shown.json"))
    assert "/srv/sums/hazel.txt" in succeeded(project("show", trial)).out


def test_a_report_holds_every_recording(project):
    succeeded(
        project("report", BASELINE, DECIDED, "--html", "r.html", "--markdown", "r.md", "--junit", "r.xml")
    )
    assert len(replays((project.folder / "r.html").read_text())) == len(project.stored())
    assert "inconclusive" in (project.folder / "r.md").read_text()


@pytest.mark.slow
def test_a_record_replays_and_a_run_keeps_every_stored_file(project, model):
    before = contents(project.folder / "results")
    tasks = ("sum", "fetch", "greet", "--suite", "specs,harbor", *MINE)
    replayed = succeeded(project("run", *tasks, "--replay", BASELINE))
    assert "3 of 3 trials went as recorded" in replayed.out
    assert model.requests == []

    assert succeeded(project("run", "sum", *MINE, *model.flags)).results == {"sum": "PASS"}
    assert listed(project("list", "--status", "--only", "sum,slow", *MINE, *model.flags)) == {
        "sum": "U",
        "slow": "R",
    }
    assert before.items() <= contents(project.folder / "results").items()
