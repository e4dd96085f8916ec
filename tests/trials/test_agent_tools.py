"""An agent gets its task's skills and MCP servers, and no trial goes on without a server."""

import json
import tomllib

import pytest

from panebench.agents.mcp import add_servers, read_servers
from panebench.trials import agent_tools
from tests.harbor_folder import harbor_task, rewarding
from tests.mcp_server import SERVER, write_agent
from tests.project import task
from tests.scripted_model import prompt_of, say

TOOLS = """workdir = "/app"
skills_dir = "skills"
[[environment.mcp_servers]]
name = "words"
transport = "stdio"
command = "sh"
args = ["/app/server.sh"]
"""
FILES = {"environment/server.sh": SERVER, "environment/skills/fold/SKILL.md": "Fold."}


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(agent_tools, "_SAMPLE_SECONDS", 0)


def test_a_token_that_a_failing_server_prints_is_masked(project, model):
    server = {"command": "sh", "args": ["-c", "echo bad $TOKEN >&2"], "env": {"TOKEN": "a-test-token"}}
    project.spec(task())
    ran = project("run", *write_agent(project, {"words": server}), *model.flags)
    assert "does not start: bad [key]" in ran.out
    assert "a-test-token" not in ran.out + ran.err


def test_a_server_that_does_not_answer_is_an_error_with_no_model_call(project, model):
    start = '[ "$1 $TOKEN $MODE" = "it\'s none test" ] || exit; exec ./run'
    server = {"command": "sh", "args": ["-c", start, "sh", "it's"], "env": {"TOKEN": "${SECRET:-none}"}}
    project.env["SECRET"] = "the host's"
    project.spec(
        task("starts", setup="echo '. ./server.sh' > run; chmod +x run"),
        task("crashes", setup="echo 'echo No module named mcp >&2' > run; chmod +x run"),
    )
    ran = project("run", *write_agent(project, {"words": server}, env={"MODE": "test"}), *model.flags)
    assert ran.results == {"starts": "PASS", "crashes": "ERROR"}
    assert '"words" of .mcp.json does not start: No module named mcp' in ran.rows[1]["reason"]
    assert {prompt_of(request) for request in model.requests} == {"touch starts.txt"}


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ({"command": "no-such-server"}, "the container has no no-such-server"),
        ({"command": "sh", "env": {"A": "${TOKEN}"}}, "TOKEN: it has no value in the container"),
    ],
)
def test_a_missing_command_or_needed_variable_is_named(project, model, server, cause):
    project.spec(task())
    files = {".pi/mcp.json": json.dumps({"mcpServers": {"m": server}})}
    ran = project("run", *write_agent(project, {}, reads=[".pi"], files=files), *model.flags)
    assert cause in ran.rows[0]["reason"]


def test_a_harbor_tasks_tools_go_where_the_profile_says(project, model):
    both = "test -f ~/.mine/skills/fold/SKILL.md && grep -q server.sh /tmp/own && grep -q kept /tmp/own"
    harbor_task(project.folder / "specs/one", TOOLS, FILES | {"tests/test.sh": rewarding(both)})
    fields = {"skills_dir": "~/.mine/skills", "mcp_file": "/tmp/own", "files": {"/tmp/own": '{"kept": 1}'}}
    assert project("run", *write_agent(project, {}, **fields), *model.flags).results == {"one": "PASS"}
    assert prompt_of(model.requests[0]).strip() == "touch /tmp/done"


def test_an_agent_with_no_place_for_them_is_told_in_the_prompt(project, model):
    harbor_task(project.folder / "specs/one", TOOLS, FILES)
    model.script = lambda request: say("No.")
    assert project("run", *model.flags).results == {"one": "FAIL"}
    assert "each folder in skills has a SKILL.md" in prompt_of(model.requests[0])
    assert "words: sh /app/server.sh" in prompt_of(model.requests[0])


def test_only_the_oracle_does_without_a_harbor_tasks_server(project, model):
    harbor_task(project.folder / "specs/one", TOOLS)
    assert project("run", "--model", "oracle").results == {"one": "PASS"}
    assert '"words" of task.toml does not start' in project("run", *model.flags).rows[0]["reason"]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (".mcp.json", '{"kept": 1}'),
        (".codex/config.toml", "kept = 1\n[a]"),
        (".vibe/config.toml", "kept = 1\n[[models]]"),
        ("opencode.json", '{"kept": 1,}'),
    ],
)
def test_added_servers_read_back_as_they_were_given(path, text):
    command = ("a b", 'it\'s "ü" \\ 😀')
    added = add_servers(path, text, {"x.y": command})
    assert [(one.name, one.command) for one in read_servers({path: added.encode()})] == [("x.y", command)]
    assert (tomllib if path.endswith("toml") else json).loads(added)["kept"] == 1
