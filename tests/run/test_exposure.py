import json

import pytest

from tests.project import task
from tests.scripted_model import ScriptedModel, call, say
from tests.trials.exchanges import skill

SECRET = "correct-horse-battery"
BODY = "Round first, and only then choose the unit."
EDIT = "Then <b>check</b> ``` the largest one."


def write_sides(project, most=2):
    sides = {}
    for name, body in (("old", BODY), ("new", f"{BODY}\n{EDIT}")):
        files = {"s/round/SKILL.md": skill("round", body), "x.json": json.dumps({"env": {"API_KEY": SECRET}})}
        sides[name] = {
            "files": files | {f"s/n{n}/SKILL.md": skill(f"n{n}", f"Count to {n}.") for n in range(9)}
        }
    project.write("sides.yaml", json.dumps({"sides": sides}))
    return "run", "--sides", "sides.yaml", "--decide", "--max-trials", most, "--out", "run.json"


def runs(*commands):
    def script(request):
        done = sum(message["role"] == "tool" for message in request["messages"])
        return call("run_shell", command=commands[done]) if commands[done:] else say("Done.")

    return ScriptedModel(script)


def test_an_edit_to_an_unused_skill_is_inconclusive_everywhere_and_no_secret_is_shown(project):
    project.spec(task(verify="true"))
    with runs("cat x.json") as model:
        ran = project(*write_sides(project), *model.flags)
    compared = project("compare", "run.json")
    assert (ran.code, compared.code) == (2, 2)
    project("report", "run.json", "--markdown", "run.md", "--html", "run.html", "--junit", "run.xml")
    markdown, page, junit, record = (
        (project.folder / f"run.{kind}").read_text() for kind in ("md", "html", "xml", "json")
    )
    for text in (ran.out, compared.out, markdown, page, junit):
        assert "inconclusive" in text
        assert "These differ, and no trial used them: skill round" in text
    assert "skills n0, n1, n2 and 7 more: unseen in" in ran.out
    assert f"+{EDIT}" in compared.out
    assert f"+{EDIT}\n````" in markdown
    assert "Then &lt;b&gt;check" in page
    shown = project("show", json.loads(record)["rows"][0]["trial"]).out
    assert "unseen: skills n0" in shown
    assert '"API_KEY": "[key]"' in shown
    assert SECRET not in record + shown


def test_an_edit_to_a_skills_body_shares_replies_up_to_its_use_and_old_trials_get_their_exposure(project):
    project.spec(task(verify="true"))
    with runs("true", "cat s/round/SKILL.md") as model:
        ran = project(*write_sides(project), *model.flags)
        for path in project.folder.glob("results/trials/*/row.json"):
            stored = json.loads(path.read_text())
            assert stored["row"].pop("exposure")["skill round"] == "used"
            path.write_text(json.dumps(stored))
        again = project(*write_sides(project), *model.flags)
    assert (ran.code, again.code) == (0, 0)
    assert "skill round: offered in 1 of 1 trial, used in 1" in again.out
    rows = json.loads((project.folder / "run.json").read_text())["rows"]
    assert {(row["cached"], row["exposure"]["skill round"]) for row in rows} == {(True, "used")}
    assert {(row["borrowed"]["calls"], row["borrowed"]["parted_at"]) for row in rows if row["borrowed"]} == {
        (2, 3)
    }


@pytest.mark.parametrize(
    ("state", "verdict", "code"), [("offered", "inconclusive", 2), ("used", "equivalent", 0)]
)
def test_a_verdict_of_equivalent_needs_the_skill_to_be_used(project, state, verdict, code):
    project.spec(task())
    unsent = {"s/round/SKILL.md": ()} if state == "used" else {}
    project.outcomes = {"one": {"result": "PASS", "exposure": {"skill round": state}, "unsent_lines": unsent}}
    with runs() as model:
        ran = project(*write_sides(project, 100), "--margin", "0.5", *model.flags)
    assert (f"Verdict     {verdict}" in ran.out, ran.code) == (True, code)


def test_a_replay_is_undecided_on_a_changed_skill_that_no_trial_used(project):
    def run_with(body, *flags):
        side = {"files": {"s/round/SKILL.md": skill("round", body)}}
        project.write("sides.yaml", json.dumps({"sides": {"mine": side}}))
        return project("run", "--sides", "sides.yaml", *flags)

    project.spec(task(verify="true"))
    with runs("true") as model:
        run_with(BODY, *model.flags, "--out", "first.json")
    assert run_with(BODY, "--replay", "first.json").code == 0
    ran = run_with(EDIT, "--replay", "first.json", "--out", "replay.json")
    assert ran.code == 2
    assert "replay only the recorded tasks" not in ran.out
    project("report", "replay.json", "--markdown", "replay.md")
    for text in (ran.out, (project.folder / "replay.md").read_text()):
        assert "no trial used the change: s/round/SKILL.md" in " ".join(text.replace("`", "").split())
