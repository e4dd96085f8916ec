"""An agent is told the length of its model's context, where the server tells us."""

import json

import pytest

from panebench.agents.agent import load_agent
from panebench.agents.profile import context_values, fill_with_context
from tests.project import task
from tests.small_agent import install


@pytest.mark.parametrize(
    ("length", "window", "reply"), [(0, "", ""), (32768, "32768", "4096"), (200000, "200000", "")]
)
def test_the_shipped_agents_get_the_length_and_keep_their_own_limits_without_one(length, window, reply):
    values = {"model": "m", "url": "u", **context_values(length)}
    env = load_agent("claude-code").profile.env
    assert fill_with_context(env["CLAUDE_CODE_MAX_CONTEXT_TOKENS"], values) == window
    assert fill_with_context(env["CLAUDE_CODE_MAX_OUTPUT_TOKENS"], values) == reply
    settings = fill_with_context(load_agent("pi").profile.files["/tmp/.pi/models.json"], values)
    (model,) = json.loads(settings)["providers"]["gateway"]["models"]
    assert model.get("contextWindow", 0) == length


@pytest.mark.rig
@pytest.mark.parametrize(("length", "result"), [(8192, "PASS"), (4096, "ERROR")])
def test_a_context_that_is_too_short_for_the_agent_is_no_grade(project, model, length, result):
    install(project.folder)
    profile = project.folder / "small/mine.yaml"
    profile.write_text(profile.read_text() + "min_context: 8000\nenv: {WINDOW: '{{context}}'}\n")
    model.pages["/props"] = {"default_generation_settings": {"n_ctx": length}}
    project.spec(task(prompt="echo $WINDOW > told", verify=f"grep -x {length} told"))
    (row,) = project("run", "--agent", profile, *model.flags).rows
    assert row["result"] == result
    assert result == "PASS" or "needs a context of 8000 tokens, and scripted has 4096" in row["reason"]
