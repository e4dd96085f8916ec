"""Which trial each set of sections gives, wherever the agent gets the file from."""

import json

import pytest

from panebench.agents.agent import load_agent
from panebench.agents.file_edit import FileEdit, HarnessEdit
from panebench.plan.trial import placed_files
from tests.project import task
from tests.repository import Repository, snapshot
from tests.scripted_model import ScriptedModel, call, say
from tests.trials.exchanges import skill

A, B = "# A\nRound first, and only then choose the unit.\n", "# B\nCount each of the cents twice over.\n"
IDLE = "idle: x\n"
ON_HOST = f"{IDLE}runs_in: host\nharness: [main.py, rules.md, skills]\n"
FLAGS = ("--agent", "mine.yaml", "--model", "oracle")


def ablate(project, file, profile, *flags):
    project.spec(task())
    project.write("mine.yaml", profile)
    project.outcomes = {"one": "PASS"}
    return project("ablate", file, *FLAGS, "--max-trials", 30, *flags)


@pytest.mark.parametrize(
    ("file", "fields", "targets"),
    [
        ("rules.md", {"reads": ["rules.md"]}, ["rules.md"]),
        (
            "rules.md",
            {"files": {"X.md": {"from": "rules.md"}, "Y.md": {"from": "rules.md"}}},
            ["X.md", "Y.md"],
        ),
        ("in/rules.md", {"files": {"d": {"from": "in"}}}, ["d/rules.md"]),
        ("X.md", {"files": {"./X.md": A + B}}, ["X.md"]),
    ],
)
def test_a_trial_gets_its_sections_and_its_key_differs_exactly_when_they_do(project, file, fields, targets):
    Repository(project.folder).write({"rules.md": A + B, "in/rules.md": A + B})
    ablate(project, file, json.dumps({"extends": "builtin"} | fields))
    keys = {}
    for trial in project.trials:
        placed = placed_files(trial.agent.profile, trial.config, trial.task.workdir)
        text = "".join((A, B)[at] for at in trial.variant.sections).encode()
        assert [placed[target] for target in targets] == [text] * len(targets)
        keys.setdefault(text, set()).add(trial.with_repeat(1).key)
    assert [len(of_text) for of_text in keys.values()] == [1] * 4
    assert len(set.union(*keys.values())) == 4
    plain = project("run", *FLAGS, *(("--config", ".") if "reads" in fields else ()))
    assert keys[(A + B).encode()] == {plain.rows[0]["key"]}


def test_skills_in_files_are_placed_one_by_one_and_only_a_used_one_is_tried(project):
    project.spec(task(verify="true"))
    for name, body in (("a", A), ("b", B)):
        project.write(f"skills/{name}/SKILL.md", skill(name, body))
    project.write("sides.yaml", "sides: {mine: {files: {s: {from: skills}}}}")
    with ScriptedModel(
        lambda request: (
            say("Done.")
            if request["messages"][-1]["role"] == "tool"
            else call("run_shell", command="ls s/*/*; cat s/a/SKILL.md 2>/dev/null")
        )
    ) as model:
        ran = project("ablate", "skills", "--sides", "sides.yaml", "--margin", "0.9", *model.flags)
    for variant in (row["variant"] for row in ran.rows):
        states = enumerate(("used", "offered"))
        assert variant["exposure"] == [
            state if at in variant["sections"] else "unseen" for at, state in states
        ]
    assert "b: it was offered, but its text never reached the model." in ran.out
    assert [path.name for path in project.folder.glob("results/run-*-s/*")] == ["b"]


def test_a_task_whose_fix_touches_a_file_that_it_keeps_is_left_out(project):
    repo = Repository(project.folder)
    repo.commit({"AGENTS.md": "@rules.md", "rules.md": A, "tests/t.sh": "", ".gitignore": "results\n.doit*"})
    fix = repo.commit({"rules.md": A + B, "tests/t.sh": "true"})
    project.spec({"id": "old", "repo": {"path": "..", "fix": fix}, "prompt": "Mend it.", "verify": "true"})
    project.write("mine.yaml", "extends: builtin\nreads: [AGENTS.md]")
    ran = project("ablate", "rules.md", *FLAGS)
    assert (ran.code, project.trials) == (2, [])
    assert "old (SKIP: the task has its own file at that path" in ran.out


@pytest.mark.parametrize(
    ("profile", "flags", "message"),
    [
        (f"{IDLE}command: x\nharness: [rules.md]\nbuild: make", (), '"build" may compile that in'),
        (f"{IDLE}command: x\nharness: [rules.md]", (), 'no "mount" holds it'),
        (f"{ON_HOST}command: python3 HERE/main.py", (), "in full, so it would not find a copy"),
        (f"{ON_HOST}command: x\nfiles: {{a: b}}", (), "would not find a copy of its files"),
        (f"{ON_HOST}command: x", ("--cluster", "tcp://127.0.0.1:1"), "Leave out --cluster"),
    ],
)
def test_an_agent_that_would_get_the_original_is_refused(project, profile, flags, message):
    for name in ("rules.md", "main.py", "skills/a.md"):
        project.write(name, A + B)
    ran = ablate(project, "rules.md", profile.replace("HERE", str(project.folder)), *flags)
    assert (ran.code, project.trials) == (3, [])
    assert message in ran.err


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = tmp_path / "agent"
    for name in ("main.py", "rules.md", "skills/a/SKILL.md", "skills/b/SKILL.md", "node_modules/big/x.js"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(name)
    (home / "link.md").symlink_to(home / "rules.md")
    monkeypatch.chdir(home)
    return home


def test_an_agent_on_the_host_gets_a_copy_in_which_each_way_leads_to_the_edit(home, tmp_path):
    (home / "mine.yaml").write_text(f"{ON_HOST}command: python3 {{{{here}}}}/main.py")
    agent, before = load_agent("mine.yaml"), snapshot(home)
    moved = HarnessEdit(home / "rules.md", FileEdit(b"short")).apply(agent, tmp_path / "one")
    here = moved.folders["here"]
    assert moved.start_folder == here
    assert (here / "main.py").resolve().with_name("link.md").read_text() == "short"
    assert (here / "node_modules").readlink() == home / "node_modules"
    moved = HarnessEdit(home / "skills", FileEdit(removed=frozenset("a"))).apply(agent, tmp_path / "two")
    assert sorted(snapshot(moved.folders["here"] / "skills")) == [".", "b", "b/SKILL.md"]
    assert snapshot(home) == before


def test_a_container_gets_a_shortened_folder_at_each_place_that_shows_it(home, tmp_path):
    (home / "mine.yaml").write_text(f"{IDLE}command: x\nharness: [skills]\nmount: ['.:/opt/a', 'skills:/s']")
    edit = HarnessEdit(home / "skills", FileEdit(removed=frozenset("a")))
    mounts = edit.apply(load_agent("mine.yaml"), tmp_path / "one").mounts
    copy = tmp_path / "one/skills"
    assert mounts == ((home, "/opt/a"), (copy, "/opt/a/skills"), (copy, "/s"))
    assert sorted(snapshot(copy)) == [".", "b", "b/SKILL.md"]
