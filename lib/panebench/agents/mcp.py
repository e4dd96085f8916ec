"""Reads the MCP servers that a project's files declare, in the formats of the shipped agents.

A variable in a declaration is never filled in here: it gets its value in the container, or none.
"""

import json
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from panebench.errors import UsageError
from panebench.text import one_line
from panebench.values import as_dict

# The files that declare servers, each with the field that holds them.
_TABLES = {
    ".mcp.json": "mcpServers",
    ".codex/config.toml": "mcp_servers",
    ".gemini/settings.json": "mcpServers",
    ".qwen/settings.json": "mcpServers",
    ".pi/mcp.json": "mcpServers",
    "gptme.toml": "mcp",
    "opencode.json": "mcp",
    "opencode.jsonc": "mcp",
    ".opencode/opencode.json": "mcp",
    ".opencode/opencode.jsonc": "mcp",
}
_CLAUDE_SETTINGS = (".claude/settings.json", ".claude/settings.local.json")
MCP_FILES = (*_TABLES, *_CLAUDE_SETTINGS)  # all that `read_servers` looks at, from the project's top
_GEMINI_SETTINGS = (".gemini/settings.json", ".qwen/settings.json")
# The first group of each matches a string, which is kept.
_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_TRAILING_COMMA = re.compile(r'("(?:\\.|[^"\\])*")|,(?=\s*[]}])', re.DOTALL)


@dataclass(frozen=True)
class McpServer:
    """A declared server. It has a `command` if it speaks over stdio, and else a `url`."""

    name: str
    path: str  # of the file that declares it
    command: tuple[str, ...] = ()  # the program and its arguments
    url: str = ""
    env: tuple[tuple[str, str], ...] = ()
    cwd: str = ""
    is_disabled: bool = False

    def __str__(self) -> str:
        return f'the MCP server "{one_line(self.name, 60)}" of {self.path}'


def read_servers(files: Mapping[str, bytes]) -> list[McpServer]:
    """Return the servers that these files declare, given by their paths in the project.

    Files that are not among MCP_FILES are ignored. Raise if one of those is malformed.
    """
    servers = []
    for path, field in _TABLES.items():
        if path not in files:
            continue
        settings = _parse(path, files[path])
        entries = settings.get(field, {})
        if path == "gptme.toml":
            entries = _gptme_entries(as_dict(entries))
        if not isinstance(entries, dict):
            raise UsageError(f'{path}: "{field}" must map the name of each MCP server to its settings.')
        switched_off = _switched_off(path, settings, files, set(entries))
        servers += [_read_server(path, name, entry, name in switched_off) for name, entry in entries.items()]
    return [server for server in servers if server.command or server.url]


def _parse(path: str, data: bytes) -> dict[str, Any]:
    """Parse a file of settings. JSON may have comments only where its agent allows them."""
    try:
        text = data.decode("utf-8-sig")
        if path.endswith(".toml"):
            return tomllib.loads(text)
        if path in _GEMINI_SETTINGS or "opencode" in path:
            text = _COMMENT.sub(_blank_unless_string, text)
        if "opencode" in path:
            text = _TRAILING_COMMA.sub(_blank_unless_string, text)
        settings = json.loads(text.rstrip() or "{}")
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8. Save it as that.") from None
    except json.JSONDecodeError as error:
        is_comment = error.doc.startswith(("//", "/*"), error.pos)
        cause = "the agent allows no comment there" if is_comment else f"not valid JSON: {error.msg}"
        raise UsageError(f"{path}:{error.lineno}: {cause}. Mend the file.") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} cannot be parsed: {one_line(str(error), 200)}. Mend the file.") from None
    if not isinstance(settings, dict):
        raise UsageError(f"{path} must hold a JSON object. Mend the file.")
    return settings


def _blank_unless_string(match: re.Match[str]) -> str:
    """Return a string as it is, and spaces for anything else, so that the lines keep their numbers."""
    return match[1] or re.sub(r"[^\n]", " ", match[0])


def _gptme_entries(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return gptme's list of servers by name. It starts none unless the table itself is enabled."""
    listed = table.get("servers")
    entries = map(as_dict, listed if isinstance(listed, list) else ())
    off = {} if table.get("enabled") else {"enabled": False}
    return {str(entry.get("name", "")): entry | off for entry in entries}


def _switched_off(
    path: str, settings: Mapping[str, Any], files: Mapping[str, bytes], names: set[str]
) -> set[str]:
    """Return the names of a file's servers that a list elsewhere in the settings switches off."""

    def listed(value: object) -> set[str]:
        return set(map(str, value)) if isinstance(value, list) else set()

    if path == ".mcp.json":
        others = (_parse(other, files[other]) for other in _CLAUDE_SETTINGS if other in files)
        return {name for other in others for name in listed(other.get("disabledMcpjsonServers"))}
    lists = as_dict(settings.get("mcp")) if path in _GEMINI_SETTINGS else {}
    return listed(lists.get("excluded")) | (names - (listed(lists.get("allowed")) or names))


def _read_server(path: str, name: str, entry: object, is_switched_off: bool) -> McpServer:
    """Read one server. An entry that only switches a server on or off gives no command and no URL."""
    fields = as_dict(entry)
    program, arguments = fields.get("command") or [], fields.get("args") or []
    command = program if isinstance(program, list) and "opencode" in path else [program] if program else []
    url, cwd = fields.get("httpUrl") or fields.get("url") or "", fields.get("cwd") or ""
    env = as_dict(fields.get("env") or fields.get("environment"))
    texts = [*command, *arguments, url, cwd] if isinstance(arguments, list) else [None]
    is_text = all(isinstance(text, str) and "\0" not in text for text in texts)
    if not (is_text and (command or url or "enabled" in fields)):
        shape = "as a list of texts" if "opencode" in path else 'as a text, with "args" as a list of texts'
        raise UsageError(f'{McpServer(name, path)} needs a "command" {shape}, or else a "url".')

    def plain(text: str) -> str:
        """Write each variable as ${NAME}, however the agent has it."""
        if path in _GEMINI_SETTINGS:
            return re.sub(r"\$([A-Za-z_]\w*)", r"${\1}", text)
        return re.sub(r"\{env:(\w+)\}", r"${\1}", text) if "opencode" in path else text

    return McpServer(
        name,
        path,
        tuple(map(plain, [*command, *arguments])) if command else (),
        "" if command else plain(url),
        tuple((variable, plain(str(value))) for variable, value in env.items()),
        plain(cwd),
        is_switched_off or fields.get("enabled") is False,
    )
