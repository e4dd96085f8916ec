"""Works out which MCP servers a side starts, which of them a task cannot reach, and what they fetch."""

import json
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from panebench.agents.globs import PathGlobs
from panebench.agents.mcp import MCP_FILES, VARIABLE, McpServer, read_servers
from panebench.agents.profile import Profile
from panebench.errors import UsageError
from panebench.models.endpoint import is_own_machine
from panebench.plan.images import ImageNeed
from panebench.plan.sides import Side
from panebench.plan.trial import placed_files
from panebench.sandbox.images import DEFAULT_IMAGE
from panebench.specs.task import Task

FOLDER = "/opt/panebench-mcp"  # holds what was fetched, in its image and in a trial's container
SEARCH_PATH = f'export PATH="{FOLDER}/launchers:$PATH"'
_SCRIPTS = Path(__file__).with_name("scripts")
_NUMBER_PLACEHOLDER = re.compile(rb"\{\{ ?(context|max_reply) ?\}\}")  # it may stand outside a JSON string
# The options that we understand, by launcher: those that stand alone, and those that take a value.
_SWITCHES = {
    "npx": {"-y", "--yes", "-q", "--quiet", "-s", "--silent", "--prefer-online", "--prefer-offline", "--"},
    "uvx": {"-q", "--quiet", "-n", "--no-cache", "--refresh", "--isolated", "--no-progress", "--native-tls"},
}
_OPTIONS = {
    "npx": {"-p", "--package", "--registry", "--loglevel"},
    "uvx": {
        *("--from", "-w", "--with", "-p", "--python", "--prerelease", "--exclude-newer", "--refresh-package"),
        *("-i", "--index", "--index-url", "--default-index", "--extra-index-url", "--index-strategy"),
    },
}
_IN_CONTAINER = re.compile(r"(^|@ ?)([./~]|file:)|\$")  # a path or a variable, which only a trial can resolve


def servers_of(side: Side, workdir: str) -> tuple[McpServer, ...]:
    """Return the enabled servers in those of a side's files that its agent reads, in the container."""
    profile = side.agent.profile
    if profile.runs_in == "host" or not profile.reads:
        return ()
    placed, globs = placed_files(profile, side.config, workdir), PathGlobs(profile.reads)
    read = [path for path in MCP_FILES if path in placed and globs.matches(path)]
    try:
        servers = read_servers({path: _NUMBER_PLACEHOLDER.sub(b"0", placed[path]) for path in read})
    except UsageError as error:
        raise UsageError(f"side {side.name}: {error}") from None
    return tuple(server for server in servers if not server.is_disabled)


def loopback_port(server: McpServer, env: Mapping[str, str]) -> int | None:
    """Return the port of a server whose URL means the container itself. `env` is the agent's."""
    url = VARIABLE.sub(lambda match: env.get(match[1]) or match[2] or "", server.url)
    with suppress(ValueError):
        parts = urlsplit(url)
        if is_own_machine(parts.hostname or ""):
            return parts.port or (443 if parts.scheme in ("https", "wss") else 80)
    return None


def refuse_remote_servers(servers: Sequence[McpServer], side: Side, task: Task) -> None:
    """Raise if one of a side's servers is remote, and the task gives its agent no network."""
    remote = [one for one in servers if one.url and not loopback_port(one, side.agent.profile.env)]
    if remote and not task.agent_has_network:
        lines = [f"side {side.name}: {one} is remote, and task {task.id} has no network." for one in remote]
        advice = (
            "Give the tasks `net: true`, as under `defaults`. Or test without that server: disable it, or "
            f'replace {remote[0].path} under "files" in the file of --sides.'
        )
        raise UsageError("\n".join([*lines, advice]))


def with_tools_named(task: Task, profile: Profile) -> Task:
    """Add to a task's prompt those of its skills and servers that the agent has no place for.

    Harbor does so for its agents that have only a shell.
    """
    tools, is_inside, lines = task.agent_tools, profile.runs_in == "container", []
    if tools.skills_dir and not (is_inside and profile.skills_dir):
        lines.append(
            f"Skills: each folder in {tools.skills_dir} has a SKILL.md. Read those that fit the task."
        )
    if tools.mcp_commands and not (is_inside and profile.mcp_file):
        lines.append("These commands start MCP servers for this task, which speak over stdio:")
        lines += [f"- {name}: {shlex.join(command)}" for name, command in tools.mcp_commands.items()]
    return task.with_note("\n".join(lines)) if lines else task


def mcp_need(servers: Iterable[McpServer]) -> ImageNeed | None:
    """Return the image that provides what these servers fetch to the container of any task, if they do."""
    fetches = sorted({fetch for server in servers if (fetch := _find_fetch(server.command))})
    if not fetches:
        return None
    program, launcher = ((_SCRIPTS / name).read_text("utf-8") for name in ("fetch_mcp.py", "mcp_launcher.sh"))
    command = shlex.join(["python3", "-I", "-c", program, FOLDER, launcher, *map(json.dumps, fetches)])
    return ImageNeed(DEFAULT_IMAGE, agent="each MCP server", mcp_fetch=command, portable=FOLDER)


class _Fetch(NamedTuple):
    """The part of a server's command that says what `npx` or `uvx` fetches."""

    launcher: str
    words: tuple[str, ...]  # its arguments, up to and including the package or program that it runs
    options: tuple[tuple[str, str], ...]  # those among them that have a value


def _find_fetch(command: Sequence[str]) -> _Fetch | None:
    """Return what a command fetches, also behind `env` or `sh -c`. None if nothing, or if we cannot tell."""
    words = list(command)
    if len(words) > 2 and re.fullmatch(r"(.*/)?(ba|da|z)?sh -l?c", " ".join(words[:2])):
        with suppress(ValueError):
            words = shlex.split(words[2])
    while words and (words[0] in ("env", "/usr/bin/env", "exec") or re.match(r"\w+=", words[0])):
        del words[0]
    if not words or words[0] not in _OPTIONS:
        return None
    launcher, *arguments = words
    options = []
    remaining = enumerate(arguments, 1)
    for count, word in remaining:
        name, has_value, value = word.partition("=")
        if name in _OPTIONS[launcher]:
            options.append((name, value if has_value else next(remaining, (0, ""))[1]))
        elif name not in _SWITCHES[launcher]:
            is_plain = not any(map(_IN_CONTAINER.search, [word, *(value for _, value in options)]))
            is_package = is_plain and not word.startswith("-")
            return _Fetch(launcher, tuple(arguments[:count]), tuple(options)) if is_package else None
    return None
