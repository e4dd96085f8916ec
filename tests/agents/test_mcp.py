"""Reading the MCP servers that a project's files declare."""

import pytest

from panebench.agents.mcp import McpServer, read_servers
from panebench.errors import UsageError

STDIO = '{"mcpServers": {"m": {"command": "npx", "args": ["-y", "a//b"]}}}'


def read(files: dict[str, str]) -> list[McpServer]:
    return read_servers({path: text.encode() for path, text in files.items()})


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (".mcp.json", STDIO),
        (".mcp.json", f"\ufeff{STDIO}\r\n"),
        (".pi/mcp.json", STDIO),
        (".github/mcp.json", STDIO),
        (".kimi-code/mcp.json", STDIO),
        (".vibe/config.toml", '[[mcp_servers]]\nname = "m"\ncommand = "npx \'-y\'"\nargs = ["a//b"]'),
        (".vibe/config.toml", '[[mcp_servers]]\nname = "m"\ncommand = ["npx", "-y", "a//b"]'),
        (".gemini/settings.json", f"// ours\n{STDIO}"),
        (".qwen/settings.json", f'/* "a" */{STDIO}'),
        (".codex/config.toml", '[mcp_servers.m]\r\ncommand = "npx"\r\nargs = ["-y", "a//b"]'),
        ("opencode.jsonc", '{"mcp": {"m": {"command": ["npx", "-y", "a//b",], // ours\n}}}'),
        ("gptme.toml", '[mcp]\nenabled = true\n[[mcp.servers]]\nname="m"\ncommand="npx"\nargs=["-y","a//b"]'),
    ],
)
def test_each_agents_format_gives_the_same_server(path: str, text: str) -> None:
    assert read({path: text, "docs/.mcp.json": "?"}) == [McpServer("m", path, ("npx", "-y", "a//b"))]


@pytest.mark.parametrize(
    "files",
    [
        {".mcp.json": STDIO, ".claude/settings.json": '{"disabledMcpjsonServers": ["m"]}'},
        {".gemini/settings.json": '{"mcp": {"excluded": ["m"]}, ' + STDIO[1:]},
        {".qwen/settings.json": '{"mcp": {"allowed": ["other"]}, ' + STDIO[1:]},
        {".codex/config.toml": '[mcp_servers.m]\nurl = "https://a.example"\nenabled = false'},
        {"gptme.toml": '[[mcp.servers]]\nname = "m"\ncommand = "x"'},
        {".vibe/config.toml": '[[mcp_servers]]\nname = "m"\nurl = "https://a.example"\ndisabled = true'},
    ],
)
def test_a_server_is_disabled_as_its_agent_has_it(files: dict[str, str]) -> None:
    assert [server.is_disabled for server in read(files)] == [True]


def test_variables_are_written_in_one_way_and_never_filled_in(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("TOKEN", "secret")
    gemini, opencode = read(
        {
            ".gemini/settings.json": '{"mcpServers": {"m": {"httpUrl": "https://a.example/$TOKEN"}}}',
            "opencode.json": '{"mcp": {"m": {"command": ["x"], "environment": {"A": "{env:TOKEN}"}}}}',
        }
    )
    assert (gemini.url, opencode.env) == ("https://a.example/${TOKEN}", (("A", "${TOKEN}"),))


@pytest.mark.parametrize(
    ("path", "data", "message"),
    [
        (".mcp.json", b"{\n// ours\n}", ".mcp.json:2: the agent allows no comment there"),
        (".gemini/settings.json", b"/*\n*/ {,}", ".gemini/settings.json:2: not valid JSON"),
        (".mcp.json", "{}".encode("utf-16"), ".mcp.json is not UTF-8"),
        (".mcp.json", b"[]", ".mcp.json must hold a JSON object"),
        (".mcp.json", b'{"mcpServers": []}', '.mcp.json: "mcpServers" must map'),
        (".mcp.json", b'{"mcpServers": {"m": {"command": "x", "args": "y"}}}', '"m" of .mcp.json needs a'),
        (".mcp.json", b'{"mcpServers": {"m": {"comand": "x"}}}', '"m" of .mcp.json needs a "command"'),
        (".codex/config.toml", b"[mcp_servers", ".codex/config.toml cannot be parsed"),
        (".vibe/config.toml", b'[[mcp_servers]]\nname = "m"\ncommand = "a \'b"', "has an unclosed quote"),
        (".vibe/config.toml", b'[[mcp_servers]]\nname = "m"', '"m" of .vibe/config.toml needs a'),
    ],
)
def test_a_malformed_file_is_named_with_the_cause(path: str, data: bytes, message: str) -> None:
    with pytest.raises(UsageError, match=message):
        read_servers({path: data})
