"""A task's own image is made when its first trial needs it."""

import secrets

import pytest

from panebench.errors import RigError
from panebench.host import stopping
from panebench.sandbox import images
from panebench.setup import images as setup_images
from panebench.trials.launcher import Launcher
from tests.project import task
from tests.repository import Repository
from tests.small_agent import BOTH, install, writes_it_as_text

ORACLE = ("--model", "oracle")


def own(name, **fields):
    return task(name, image=f"localhost/{name}:1", **fields)


@pytest.fixture
def pulls(project, monkeypatch):
    """List each image that is pulled, with the number of trials that had been started by then."""
    pulled = []

    def pull(name):
        pulled.append((short := name.removeprefix("localhost/").removesuffix(":1"), len(project.trials)))
        if short == "stop":
            project.interrupt()
            stopping.check()
        if short == "broken":
            raise RigError("no such image")
        project.engine.images[name] = secrets.token_hex(32)

    monkeypatch.setattr(images, "pull", pull)
    return pulled


def test_an_image_is_made_once_when_its_trial_is_next_and_its_id_is_in_the_key(project, pulls):
    project.spec(task("plain"), own("a"), own("b"), own("c"), own("d"), own("e"), own("f"))
    project.outcomes = lambda trial: "PASS"
    ran = project("run", *ORACLE, "--repeats", 2)
    assert (ran.code, len(ran.fresh), [name for name, _ in pulls]) == (0, 14, list("abcdef"))
    assert pulls[-1][1] > 0
    assert all(trial.image == project.engine.images[trial.task.image] for trial in project.trials[1:7])
    assert project("run", *ORACLE, "--repeats", 2).fresh == []

    del project.engine.images["localhost/b:1"]
    assert "2 of 14 trials would run" in project("run", *ORACLE, "--repeats", 2, "--dry-run").out
    again = project("run", *ORACLE, "--repeats", 2)
    assert [row["id"] for row in again.rows if not row["cached"]] == ["b", "b"]


def test_an_image_that_comes_back_with_its_old_id_has_its_trials_reused(project, monkeypatch):
    monkeypatch.setattr(images, "pull", lambda name: project.engine.images.update({name: "1b" * 32}))
    project.spec(own("a"))
    assert project("run", *ORACLE).results == {"a": "PASS"}
    del project.engine.images["localhost/a:1"]
    again = project("run", *ORACLE)
    assert (again.results, again.fresh) == ({"a": "PASS"}, [])


def test_later_repeats_are_started_ahead_in_their_order(project, pulls, monkeypatch):
    expected = []
    monkeypatch.setattr(Launcher, "expect", lambda _, trials: expected.extend(map(str, trials)))
    project.spec(own("a"), own("b"))
    project.outcomes = lambda trial: "PASS"
    project("run", *ORACLE, "--repeats", 2)
    assert expected == ["a:1", "b:1", "a:2", "b:2"]


def test_an_image_that_fails_is_tried_once_and_costs_only_its_own_trials(project, pulls):
    unsolved = own("unsolved")
    del unsolved["solution"]
    project.spec(own("broken"), own("a"), unsolved)
    ran = project("run", *ORACLE, "--repeats", 4)
    assert (ran.code, ran.results) == (2, {"broken": "ERROR", "a": "PASS", "unsolved": "SKIP"})
    assert [row["reason"] for row in ran.rows if row["id"] == "broken"] == ["no such image"] * 4
    assert (len(ran.rows), [name for name, _ in pulls]) == (12, ["broken", "a"])


def test_a_run_that_has_ended_makes_no_more_images(project, pulls):
    names = "abcdefghijkl"
    project.spec(*map(own, names))
    project.outcomes = lambda trial: "fatal"
    ran = project("run", *ORACLE)
    assert ran.results == dict.fromkeys(names, "ERROR")
    assert len(pulls) < len(names) and "not run" in ran.rows[-1]["reason"]


def test_ctrl_c_during_a_build_keeps_the_finished_trials(project, pulls, monkeypatch):
    project.spec(own("a"))
    assert project("run", *ORACLE).results == {"a": "PASS"}
    project.spec(own("a"), own("stop"), own("b"))
    ran = project("run", *ORACLE)
    assert (ran.code, ran.results, project.leftovers()) == (130, {"a": "PASS"}, [])
    assert [name for name, _ in pulls] == ["a", "stop"]


def test_sides_with_equal_keys_still_share_their_trials(project, pulls, model):
    install(project.folder)
    project.write("small/twin.yaml", "extends: ./mine.yaml\n")
    project.spec(own("a"), own("b"))
    project.outcomes = lambda trial: "PASS"
    ran = project("run", "--agent", "small/mine.yaml,small/twin.yaml", *model.flags)
    assert (len(ran.rows), len(project.trials), "[2/2]" in ran.out) == (4, 2, True)


def test_decide_makes_only_the_images_of_the_tasks_that_it_draws_and_still_lends(project, pulls, model):
    install(project.folder)
    project.spec(own("asks", approve="yes"))  # a SKIP that is known beforehand
    project.spec(*(own(f"t{number}") for number in range(60)), name="many")
    model.script = writes_it_as_text
    flags = ("run", *BOTH, *model.flags, "--decide")
    ran = project(*flags)
    assert "Verdict better" in " ".join(ran.out.split()), ran.out + ran.err
    assert {name for name, _ in pulls} == {trial.task.id for trial in project.trials}
    assert len(pulls) < 30 and ran.results["asks"] == "SKIP"
    assert all(row["borrowed"] for row in ran.rows if row["side"] == "rescuer" and row["result"] == "PASS")

    made = len(pulls)
    again = project(*flags)
    assert "Verdict better" in " ".join(again.out.split())
    assert (len(pulls), [row for row in again.rows if row["result"] != "SKIP" and not row["cached"]]) == (
        made,
        [],
    )


def test_bisect_skips_a_commit_whose_agent_cannot_be_installed_on_a_task_s_image(
    project, pulls, model, monkeypatch
):
    def derive(tag, _base, snippet, _whose):
        if snippet == "false":
            raise RigError("its install failed")
        project.engine.images[tag] = secrets.token_hex(32)

    monkeypatch.setattr(setup_images, "derive", derive)
    install(project.folder)
    project.spec(own("a"), own("b"))
    project.outcomes = lambda trial: "FAIL" if trial.agent.profile.install == "echo bad" else "PASS"
    repo, profile = Repository(project.folder), (project.folder / "small/mine.yaml").read_text()
    for number, snippet in enumerate(["echo good", "echo still", "false", "echo fine", "echo bad"]):
        repo.commit({"small/mine.yaml": f'{profile}install: "{snippet}"\n'})
        repo.git("tag", f"v{number}")
    ran = project("bisect", "v0..v4", "--agent", "small/mine.yaml", *model.flags)
    assert ran.out.splitlines()[-1] == (project.folder / ".git/refs/tags/v4").read_text().strip(), ran.out
    assert "its install failed" in ran.out and sorted(name for name, _ in pulls) == ["a", "b"]
