"""What the keys of a trial and of its attempt depend on."""

from dataclasses import replace

import pytest

from panebench.plan.options import Options
from panebench.plan.plan import make_plan
from panebench.plan.request import read_request
from panebench.plan.trial import GRADING, attempt_key
from panebench.sandbox.images import ImageIndex
from tests.harbor_folder import harbor_task
from tests.project import task

SETTINGS = [{}, {"clean_checks": False}, {"keep_running": True}]


@pytest.fixture
def trial_of(project, monkeypatch):
    monkeypatch.setattr(ImageIndex, "_look_up", lambda self, name: "an id")
    monkeypatch.chdir(project.folder)

    def trial_of(spec):
        project.spec(spec)
        (trial,) = make_plan(read_request(Options(models=("oracle",))), strict=False).trials
        return trial

    return trial_of


def test_the_settings_of_the_last_checks_change_the_trials_key_and_not_the_attempts(trial_of):
    trials = [trial_of(task(**fields)) for fields in SETTINGS]
    assert len({trial.key for trial in trials}) == len(SETTINGS)
    assert len({trial.parts.task for trial in trials}) == 1
    (key,) = {attempt_key(trial) for trial in [*trials, trial_of(task(clean_checks=True))]}
    assert key


def test_they_change_the_attempts_key_where_an_earlier_step_has_checks(trial_of):
    steps = [{"prompt": "p", "verify": "test -d .", "solution": ":"}] * 2
    keys = {attempt_key(trial_of({"id": "one", "steps": steps, **fields})) for fields in SETTINGS}
    assert len(keys) == len(SETTINGS)


def test_an_attempt_from_an_earlier_grading_is_not_found(trial_of):
    trial = trial_of(task())
    earlier = replace(trial, parts=replace(trial.parts, grading=str(GRADING - 1)))
    assert attempt_key(earlier).family != attempt_key(trial).family


def test_the_last_verifiers_image_is_in_the_trials_key_and_not_in_the_attempts(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr(ImageIndex, "_look_up", lambda self, name: name)
    trials = []
    for text in ("FROM a", "FROM b"):
        config = "[verifier]\nenvironment_mode = 'separate'"
        harbor_task(project.folder / "specs/one", config, {"tests/Dockerfile": text})
        trials += make_plan(read_request(Options(models=("oracle",))), strict=False).trials
    assert trials[0].key != trials[1].key
    assert attempt_key(trials[0]) == attempt_key(trials[1]) is not None


def test_podman_is_in_the_key(trial_of):
    assert trial_of(task()).known_parts["engine"] == "podman"
