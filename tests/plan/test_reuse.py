"""Keys, as a user meets them in a run."""

import json

from tests.project import task

ON_HOST = {"runs_in": "host", "command": "sh {{here}}/agent.sh {{container}}", "idle": "^ready>$"}


def test_host_agents_with_no_harness_are_compared_and_never_reused(project, model):
    project.spec(task())
    for name, act in (("a", 'podman exec "$1" touch /root/one.txt'), ("b", ":")):
        project.write(f"{name}/agent.sh", act)
        project.write(f"{name}/{name}.yaml", json.dumps(ON_HOST))
    project.outcomes = lambda trial: "PASS" if trial.agent.name == "a" else "FAIL"
    both = project("run", "--agent", "a/a.yaml,b/b.yaml", *model.flags)
    assert [(row["agent"], row["result"]) for row in both.rows] == [("a", "PASS"), ("b", "FAIL")]
    assert "nothing is reused for a, since we cannot tell what it runs" in both.err
    told = project("info", "one", "--agent", "a/a.yaml", *model.flags).out
    assert "would run: we cannot tell what the agent runs" in told
    assert '"harness"' in told


def test_a_harness_of_the_whole_project_is_reused_until_a_hidden_file_changes(project, model):
    project.spec(task())
    project.write("agent.sh", ":")
    project.outcomes = {"one": "FAIL"}
    project.write("mine.yaml", json.dumps(ON_HOST | {"harness": "."}))
    flags = ("--agent", "mine.yaml", *model.flags)
    assert project("run", *flags, "--out", "first.json").fresh == ["one"]
    assert project("run", *flags, "--out", "out/second.json").fresh == []
    project.write(".prompts/system.md", "Be brief.")
    assert "the file edited last is .prompts/system.md" in project("info", "one", *flags).out
    assert "up to date" in project("info", "one", *flags, "--harness", "!.prompts").out
