"""--config in a run: its sides, their keys, and the gate on equal keys."""

import pytest

from tests.project import task
from tests.repository import Repository, snapshot
from tests.small_agent import install

pytestmark = pytest.mark.slow(in_process=True)  # each run takes a dozen git processes

MINE = ("--agent", "mine.yaml")
COMMIT = "git init -q; git add -A; git -c user.name=a -c user.email=a@b commit -qm one"


@pytest.fixture
def repo(project):
    install(project.folder)
    project.spec(task())
    repo = Repository(project.folder)
    profile = "extends: small/mine.yaml\nreads: [MINE.md, .mine/skills]\n"
    repo.commit({"mine.yaml": profile, "MINE.md": "Wait.", ".gitignore": "results\n.doit*\n__pycache__"})
    return repo


def test_each_side_has_its_files_and_neither_git_nor_the_diff_shows_them(project, repo, model):
    repo.write({"MINE.md": "Act.", ".mine/skills/a/SKILL.md": ""})
    prompt = "grep Act MINE.md && test -f .mine/skills/a/SKILL.md && touch one.txt"
    verify = 'test "$(git status --porcelain)" = "?? one.txt"'
    project.spec(task(workdir="/app", setup=f"echo Act > MINE.md; {COMMIT}", prompt=prompt, verify=verify))
    project.write(
        "sides.yaml",
        "defaults: {agent: mine.yaml, config: .}\nsides:\n  now: {}\n  main: {config: main}\n"
        "  over: {files: {MINE.md: null}}\n",
    )
    rows = project("run", "--sides", "sides.yaml", *model.flags).rows
    assert {row["side"]: row["result"] for row in rows} == {"now": "PASS", "main": "FAIL", "over": "FAIL"}
    shown = project("show", "one", *MINE, "--config", ".", *model.flags).out
    assert "PASS" in shown.splitlines()[0]
    assert "SKILL.md" not in shown.partition("Changed")[2]


def test_sides_are_named_for_their_values_and_keyed_by_content(project, repo):
    project.outcomes = {"one": "PASS"}
    repo.git("branch", "topic/a")
    flags = (*MINE, "--model", "oracle")
    first = project("run", *flags, "--config", "topic/a,none")
    assert [row["side"] for row in first.rows] == ["mine+topic/a", "mine+none"]
    assert project("run", *flags, "--config", "HEAD~0,.").fresh == []
    assert project("run", *flags).fresh == ["one"]
    assert "one:mine+topic%2Fa/1" in project("list", "--all", *flags, "--config", "topic/a,none").out
    assert project("show", "one:mine+topic%2Fa/1").code == 0


def test_with_equal_keys_the_verdict_lists_the_other_changes(project, repo, model):
    repo.write({"code.py": "", "small/rescuer.yaml": "extends: mine.yaml"})
    before = snapshot(repo.folder / ".git")
    ran = project("run", *MINE, "--config", "main,.", "--decide", *model.flags)
    assert (ran.code, project.trials) == (0, [])
    assert ran.record["sides"][1]["other_changes"] == ["code.py", "small/rescuer.yaml"]
    assert snapshot(repo.folder / ".git") == before


def test_a_new_skill_is_tested_also_if_only_the_profiles_name_revisions(project, repo, model):
    project.outcomes = lambda trial: "PASS" if ".mine/skills/a/SKILL.md" in trial.config.files else "FAIL"
    flags = ("--agent", "mine.yaml@main,mine.yaml", "--decide", "--max-trials", 2, *model.flags)
    assert project("run", *flags).record["decision"]["twins"] == ["mine"]
    repo.write({".mine/skills/a/SKILL.md": ""})
    ran = project("run", *flags)
    assert {row["side"]: row["result"] for row in ran.rows} == {"mine@main": "FAIL", "mine": "PASS"}
    assert "the agent reads .mine/skills/a/SKILL.md, which differs" in ran.err


def test_a_must_pass_list_outside_the_suite_is_never_imported(project, repo):
    project.outcomes = {"one": "PASS"}
    project.spec(task(verify={"tests": 'run "$JUNIT"', "must_pass": {"from": "ids.txt"}}))
    repo.write({"specs/ids.txt": "test_a", "MINE.md": "@specs/ids.txt @dodo.py"})
    ran = project("run", *MINE, "--model", "oracle", "--config", ".", "--suite", "specs/suite.yaml")
    assert (ran.code, project.trials) == (3, [])
    assert "MINE.md leads to specs/ids.txt" in ran.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--agent", "small/mine.yaml", "--config", "."), 'whose profile has no "reads"'),
        (("--target", "live", "--config", "."), "in attach mode a live agent has read its project already"),
        (("--sides", "sides.yaml", "--decide"), "a and b are the same, and neither gets the files"),
    ],
)
def test_what_would_test_no_configuration_is_refused(project, repo, model, flags, message):
    project.write("sides.yaml", "defaults: {agent: mine.yaml}\nsides: {a: {}, b: {}}")
    ran = project("run", *flags, *model.flags)
    assert ran.code == 3
    assert message in ran.err


DECIDE = ("--decide", "--margin", 0.9)


def test_a_new_skill_behind_a_link_that_leads_nowhere_was_never_tried(project, repo, model):
    project.outcomes = {"one": "PASS"}
    (repo.folder / ".mine/skills").mkdir(parents=True)
    (repo.folder / ".mine/skills/a").symlink_to("../../../elsewhere/a")
    ran = project("run", *MINE, "--config", "main,.", *DECIDE, *model.flags)
    assert ran.code == 2
    assert "no trial used them: .mine/skills/a" in " ".join(ran.out.split())


def test_a_skill_that_a_profile_copies_must_be_used_too(project, repo, model):
    project.outcomes = {"one": "PASS"}
    profile = "extends: small/mine.yaml\nfiles: {.mine/skills/a: {from: kit}}"
    repo.commit({"kit/SKILL.md": "old", "mine.yaml": profile})
    repo.write({"kit/SKILL.md": "new"})
    ran = project("run", "--agent", "mine.yaml@main,mine.yaml", *DECIDE, *model.flags)
    assert ran.code == 2, ran.out


def test_sides_are_not_equivalent_because_git_ignores_the_whole_configuration(project, repo, model):
    repo.git("rm", "-q", "--cached", "MINE.md")
    repo.commit({".gitignore": "MINE.md"})
    ran = project("run", *MINE, "--config", "none,.", *DECIDE, *model.flags)
    assert ran.code == 3
    assert "git ignores MINE.md" in ran.err


@pytest.mark.parametrize("sides", [(*MINE, "--config", "main,."), ("--agent", "mine.yaml@main,mine.yaml")])
def test_sides_are_not_equivalent_because_git_ignores_a_new_skill(project, repo, model, sides):
    profile = "extends: small/mine.yaml\nreads: [MINE.md, .mine]\n"
    repo.commit({"mine.yaml": profile, ".gitignore": "results\n.doit*\n__pycache__\n.mine/"})
    repo.write({".mine/settings.local.json": "{}"})
    assert project("run", *sides, *DECIDE, *model.flags).code == 0
    repo.write({".mine/skills/a/SKILL.md": "new"})
    ran = project("run", *sides, *DECIDE, *model.flags)
    assert ran.code == 3
    assert "git ignores .mine/skills/a/SKILL.md, which" in ran.err
    assert project("run", *MINE, "--config", "main,HEAD", *DECIDE, *model.flags).code == 0


def test_a_change_beside_a_project_in_a_subfolder_is_not_taken_for_tried(project, model):
    install(project.folder)
    project.spec(task())
    project.write("mine.yaml", "extends: small/mine.yaml\nreads: ['**/MINE.md', .mine]\n")
    project.outcomes = {"one": "PASS"}
    repo, name = Repository(project.folder.parent), project.folder.name
    repo.commit({f"{name}/MINE.md": "Wait.", f"{name}/.mine/hooks.json": "[1]"})
    flags = (*MINE, "--config", "main,.", *DECIDE, *model.flags)
    assert project("run", *flags).code == 0
    project.write("MINE.md", "Act.")
    assert project("run", *flags).code == 2
    project.write("MINE.md", "Wait.")
    project.write(".mine/hooks.json", "[2]")
    ran = project("run", *flags)
    assert ran.code == 3
    assert f"{name}/.mine/hooks.json differs" in ran.err
