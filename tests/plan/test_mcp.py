"""Which MCP servers a side has, what they fetch, and which are refused."""

import json
import shlex

import pytest

from panebench.agents.mcp import McpServer
from panebench.plan.mcp import SEARCH_PATH, loopback_port, mcp_need
from panebench.sandbox.snippets import Snippet
from tests.mcp_server import write_agent
from tests.project import task


def need(*commands):
    return mcp_need(McpServer("m", ".mcp.json", tuple(shlex.split(command))) for command in commands)


@pytest.mark.parametrize(
    ("command", "same"),
    [
        ("npx -y a@latest /data --port 1", "npx -y a@latest"),
        ("npx --package=a -p b run x", "npx --package=a -p b run"),
        ("uvx --from a --with b run ${HOME}", "uvx --from a --with b run"),
        ("env A=1 npx @scope/a", "npx @scope/a"),
        ("bash -lc 'exec uvx a --b'", "uvx a"),
    ],
)
def test_a_servers_own_arguments_need_no_other_image(command, same):
    assert need(command) == need(same, same, "node server.js") is not None
    assert need(command) != need(f"{same}2")


@pytest.mark.parametrize(
    "command",
    ["npx", "npx -y", "npx ./a", "npx --no-install a", "npx a@${V}", "uvx --from . a", "uvx --new value a"],
)
def test_nothing_is_fetched_unless_the_package_is_plain_to_see(command):
    assert need(command) is None


@pytest.mark.parametrize(
    ("url", "port"),
    [
        ("http://localhost:3000/mcp", 3000),
        ("${UNSET:-http://[::1]}/mcp", 80),
        ("http://127.0.0.1:${PORT}", 7),
        ("https://localhost.example/mcp", None),
        ("${UNSET}", None),
    ],
)
def test_only_a_loopback_url_has_a_port_in_the_container(url, port):
    assert loopback_port(McpServer("m", ".mcp.json", url=url), {"PORT": "7"}) == port


def test_a_remote_server_is_refused_unless_it_is_disabled_unread_or_reachable(project, model):
    def run(server, *, net=False, **fields):
        project.spec(task(net=net))
        return project("run", *write_agent(project, {"docs": server}, **fields), *model.flags)

    project.outcomes = {"one": "PASS"}
    remote = {"url": "https://docs.example/mcp"}
    ran = run(remote)
    assert (ran.code, project.trials) == (3, [])
    assert 'server "docs" of .mcp.json is remote, and task one has no network' in ran.err
    assert "net: true" in ran.err
    allowed = run(remote | {"enabled": False}), run(remote, reads=["AGENTS.md"]), run(remote, net=True)
    assert [ran.code for ran in allowed] == [0, 0, 0]


def test_what_was_fetched_is_in_the_key(project, model):
    project.spec(task("a"), task("b"))
    project.outcomes = lambda trial: "PASS"
    flags = write_agent(project, {"m": {"command": "npx", "args": ["a"]}})
    for image in ("1a" * 32, "2b" * 32):
        need("npx a").resolve(lambda tag, id=image: project.engine.images.setdefault(tag, id))
        ran = project("run", *flags, *model.flags)
        assert [(row["parts"]["mcp image"], row["cached"]) for row in ran.rows] == [(image, False)] * 2
        project.engine.images = {tag: id for tag, id in project.engine.images.items() if id != image}


# Each installs one program, which says how it was installed and started.
PROGRAM = """printf '#!/bin/sh\\necho %s: "$*"\\n' "'$asked'" > "$program"; chmod +x "$program" """
MANIFEST = json.dumps({"bin": {"serve": "index.js"}})
INSTALLERS = {
    "npm": f"""cd "$(mkdir -p "$3" && echo "$3")"; shift 6; asked=$*; program=node_modules/.bin/serve
        mkdir -p node_modules/.bin node_modules/a; echo '{MANIFEST}' > node_modules/a/package.json
        echo '{{"dependencies": {{"a": "1"}}}}' > package.json; {PROGRAM}""",
    "uv": f"""[ "$1" = pip ] || exit 0; mkdir -p "$5/bin"; program=$5/bin/b; shift 8; asked=$*; {PROGRAM}""",
    "node": "",
    "npx": 'echo "own: $*"',
}


@pytest.mark.slow
def test_the_launchers_start_what_was_fetched_and_pass_other_calls_on(container):
    commands = [
        "npx -y a@latest",
        "npx -p a -p z serve",
        "uvx b@1.2",
        "uvx --from c[d,e] --with 'f,g>1,<2' b",
    ]
    stubs = [
        f"printf '#!/bin/sh\\n%s\\n' {shlex.quote(text)} > /usr/local/bin/{name}; chmod +x /usr/local/bin/*"
        for name, text in INSTALLERS.items()
    ]
    calls = [f"env -i PATH=$PATH {command} 1" for command in commands]
    others = ["npx -y other", "uvx other 2>/dev/null || echo $?", "mkdir -p node_modules/serve", commands[1]]
    script = "\n".join([*stubs, need(*commands).mcp_fetch, SEARCH_PATH, *calls, *others])
    (outcome,) = container.run([Snippet("launching", script)])
    assert outcome.output.splitlines() == [
        *("a@latest: 1", "a z: 1", "b==1.2: 1", "c[d,e] f g>1,<2: 1"),
        *("own: -y other", "127", "own: -p a -p z serve"),
    ]
