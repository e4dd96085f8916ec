"""Reads the MCP servers that a project's files declare, and writes more, in each agent's format.

A variable in a declaration is never filled in here: it gets its value in the container, or none.
"""

import json
import re
import shlex
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from panebench.errors import UsageError
from panebench.text import one_line
from panebench.values import as_dict


@dataclass(frozen=True)
class _Format:
    """How an agent declares its servers. The defaults are the usual way, in JSON."""

    files: Sequence[str] = ()  # in a project
    user_files: Sequence[str] = ()  # how the paths of other files in this format end
    field: str = "mcpServers"
    disabled_in: Sequence[str] = ()  # further files, which can switch servers off
    has_comments: bool = False
    has_trailing_commas: bool = False
    lists_servers: bool = False  # the field has a list of them, and a switch for all
    field_is_list: bool = False  # it is the list of them itself. A command in one text is split into words.
    command_is_list: bool = False
    needs_variables: bool = False  # it drops a server whose `env` names a variable that has no value
    variable: Sequence[str] = ()  # a pattern and its replacement, which turn its own way into ${NAME}


_TABLES = tomllib.loads(Path(__file__).with_name("mcp_formats.toml").read_text("utf-8"))
_FORMATS = {path: _Format(**table) for table in _TABLES.values() for path in table["files"]}
# All that `read_servers` looks at, from the project's top.
MCP_FILES = (*_FORMATS, *(path for each in _FORMATS.values() for path in each.disabled_in))
VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}", re.ASCII)  # its name, and its default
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
    needed_variables: tuple[str, ...] = ()  # without a value for each, the agent does not start it

    def __str__(self) -> str:
        return f'the MCP server "{one_line(self.name, 60)}" of {self.path}'


def read_servers(files: Mapping[str, bytes]) -> list[McpServer]:
    """Return the servers that these files declare, given by their paths in the project.

    Files that are not among MCP_FILES are ignored. Raise if one of those is malformed.
    """
    servers = []
    for path, form in _FORMATS.items():
        if path not in files:
            continue
        settings = _parse(path, files[path], form)
        entries = settings.get(form.field, {})
        if form.lists_servers:
            entries = _listed_entries(as_dict(entries))
        if form.field_is_list and isinstance(entries, list):
            entries = _named_entries(path, entries)
        if not isinstance(entries, dict):
            raise UsageError(f'{path}: "{form.field}" must map the name of each MCP server to its settings.')
        switched_off = _switched_off(form, settings, files, set(entries))
        servers += [_read_server(path, name, entry, name in switched_off) for name, entry in entries.items()]
    return [server for server in servers if server.command or server.url]


def add_servers(path: str, text: str, commands: Mapping[str, Sequence[str]]) -> str:
    """Return the text of an agent's settings with these stdio servers added. The path tells the format."""
    form = next((one for one in _FORMATS.values() if path.endswith((*one.files, *one.user_files))), _Format())
    entries = {name: {"command": program, "args": rest} for name, (program, *rest) in commands.items()}
    if form.field_is_list:
        entries = {
            name: {"name": name, "transport": "stdio", "command": list(command)}
            for name, command in commands.items()
        }
    elif form.command_is_list:
        entries = {name: {"type": "local", "command": list(command)} for name, command in commands.items()}
    if not path.endswith(".toml"):
        settings = _parse(path, text.encode(), form)
        return json.dumps(settings | {form.field: as_dict(settings.get(form.field)) | entries}, indent=2)
    as_toml = partial(json.dumps, ensure_ascii=False)
    for name, entry in entries.items():
        text += f"\n[[{form.field}]]\n" if form.field_is_list else f"\n[{form.field}.{as_toml(name)}]\n"
        text += "".join(f"{key} = {as_toml(value)}\n" for key, value in entry.items())
    _parse(path, text.encode(), form)  # it may have a server of that name already
    return text


def _parse(path: str, data: bytes, form: _Format) -> dict[str, Any]:
    """Parse a file of settings. JSON may have comments only where its agent allows them."""
    try:
        text = data.decode("utf-8-sig")
        if path.endswith(".toml"):
            return tomllib.loads(text)
        if form.has_comments:
            text = _COMMENT.sub(_blank_unless_string, text)
        if form.has_trailing_commas:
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


def _listed_entries(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return a table's list of servers by name. None starts unless the table itself is enabled."""
    listed = table.get("servers")
    entries = map(as_dict, listed if isinstance(listed, list) else ())
    off = {} if table.get("enabled") else {"enabled": False}
    return {str(entry.get("name", "")): entry | off for entry in entries}


def _named_entries(path: str, listed: Sequence[object]) -> dict[str, Any]:
    """Return a list of servers by name, each with its command as a list of words."""
    entries = {}
    for entry in map(as_dict, listed):
        name, command = str(entry.get("name", "")), entry.get("command")
        try:
            words = shlex.split(command) if isinstance(command, str) else command
        except ValueError:
            raise UsageError(f'{McpServer(name, path)} has an unclosed quote in its "command".') from None
        entries[name] = entry | {"command": words} | ({"enabled": False} if entry.get("disabled") else {})
    return entries


def _switched_off(
    form: _Format, settings: Mapping[str, Any], files: Mapping[str, bytes], names: set[str]
) -> set[str]:
    """Return the names of a file's servers that a list elsewhere in the settings switches off."""

    def listed(value: object) -> set[str]:
        return set(map(str, value)) if isinstance(value, list) else set()

    others = (_parse(path, files[path], form) for path in form.disabled_in if path in files)
    disabled = {name for other in others for name in listed(other.get("disabledMcpjsonServers"))}
    lists = {} if form.field == "mcp" else as_dict(settings.get("mcp"))
    return disabled | listed(lists.get("excluded")) | (names - (listed(lists.get("allowed")) or names))


def _read_server(path: str, name: str, entry: object, is_switched_off: bool) -> McpServer:
    """Read one server. An entry that only switches a server on or off gives no command and no URL."""
    fields, form = as_dict(entry), _FORMATS[path]
    program, arguments = fields.get("command") or [], fields.get("args") or []
    command = program if isinstance(program, list) and form.command_is_list else [program] if program else []
    url, cwd = fields.get("httpUrl") or fields.get("url") or "", fields.get("cwd") or ""
    env = as_dict(fields.get("env") or fields.get("environment"))
    texts = [*command, *arguments, url, cwd] if isinstance(arguments, list) else [None]
    is_text = all(isinstance(text, str) and "\0" not in text for text in texts)
    if not (is_text and (command or url or "enabled" in fields)):
        shape = "as a list of texts" if form.command_is_list else 'as a text, with "args" as a list of texts'
        raise UsageError(f'{McpServer(name, path)} needs a "command" {shape}, or else a "url".')

    def plain(text: str) -> str:
        """Write each variable as ${NAME}, however the agent has it."""
        return re.sub(form.variable[0], form.variable[1], text) if form.variable else text

    return McpServer(
        name,
        path,
        tuple(map(plain, [*command, *arguments])) if command else (),
        "" if command else plain(url),
        tuple((variable, plain(str(value))) for variable, value in env.items()),
        plain(cwd),
        is_switched_off or fields.get("enabled") is False,
        tuple(re.findall(r"\$\{?([A-Za-z_]\w*)", str(env), re.ASCII)) if form.needs_variables else (),
    )
