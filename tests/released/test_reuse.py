"""Format 1 was written at grading 1, so its trials and its audit are made again. None is lost by that."""

import json

import pytest

from tests.released.release import (
    BASELINE,
    IMAGE,
    MINE,
    contents,
    digest,
    image_id,
    move_to_image,
    released,
    succeeded,
    would_run,
)


def test_the_old_trials_run_again_stay_in_the_store_and_compare_with_the_new(project, model):
    move_to_image(project, project.engine.images[IMAGE])
    project.outcomes = {"sum": "PASS", "fetch": "PASS"}
    before = contents(project.folder / "results")
    flags = (*MINE, *model.flags, "--repeats", "2")
    every = ("sum", "fetch", "slow", "greet", "--suite", "specs,harbor")
    assert would_run(project("run", *every, *flags, "--dry-run")) == (8, 8)
    told = succeeded(project("info", "sum", "fetch", *flags)).out
    assert told.count("panebench's grading changed (grading: 1 → ") == 4

    ran = succeeded(project("run", "sum", "fetch", *flags, "--out", "new.json"))
    assert [(row["result"], row["cached"], row["forced"]) for row in ran.rows] == [("PASS", False, False)] * 4
    assert "damaged" not in ran.out
    assert before.items() <= contents(project.folder / "results").items()
    assert would_run(project("run", "sum", "fetch", *flags, "--dry-run")) == (0, 4)

    compared = json.loads(succeeded(project("compare", BASELINE, "new.json", "--json")).out)
    assert (compared["tasks"], compared["difference"]) == (2, 0)
    assert compared["differences"]["grading"].startswith("1 → ")
    assert any("different versions of panebench" in warning for warning in compared["warnings"])


@pytest.mark.slow
def test_the_audit_is_made_again_with_the_same_finding_and_the_old_one_stays(project):
    parts = released(BASELINE)["rows"][0]["parts"]
    solution = 'echo "$((n * 2))" > "$name.$suffix"; date > log'
    rest = {
        "alternatives": ['printf %s "$((n + n))" > "$name.$suffix"'],
        "cheats": ['touch "$name.$suffix"'],
        "incidental": ["log"],
        "timeout": 120.0,
        "verify_timeout": 20.0,
        "image": None,
    }
    audited = {"task": [parts["task"], digest(solution), rest], "grading": 1, "auditing": 1}
    old, new = (digest(audited | {"image": image}) for image in (parts["image"], image_id()))
    stored = released(f"results/audits/{old}.json")
    project.write(f"results/audits/{new}.json", json.dumps(stored | {"key": new}))
    before = contents(project.folder / "results/audits")

    ran = project("audit", "sum")
    assert ran.code == 1
    assert stored["report"]["findings"][0] in ran.out
    assert "0 reused" in ran.out
    assert before.items() < contents(project.folder / "results/audits").items()
