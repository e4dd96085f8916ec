"""Sorts the files that a side places into instructions, skills, MCP servers and the rest. Pure."""

import hashlib
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from panebench.agents.command_files import SCRIPT_SUFFIXES
from panebench.agents.config import PROSE_SUFFIXES, Config, Reason, follow_links, is_under
from panebench.agents.globs import PathGlobs
from panebench.agents.mcp import McpServer, read_servers
from panebench.agents.settings import SETTINGS_SUFFIXES, Setting, mask_secrets, read_settings
from panebench.errors import UsageError
from panebench.specs.files import parent_paths
from panebench.specs.sources import FileKind
from panebench.text import FRONT_MATTER
from panebench.values import FileRole, digest

SKILL_FILE = "SKILL.md"
_MAX_TEXT_BYTES = 2**20
# Markdown, and whatever else lies among the skills: neither is a hook or a setting.
FOR_THE_MODEL = re.compile(r"\.(md|mdc|markdown)$|(^|/)skills?(/|$)", re.IGNORECASE)
_HOLDS_SECRETS = re.compile(r"\.env|(netrc|pgpass|credentials|/id_\w+|\.pem|\.key)$")
_READ_AS_TEXT = re.compile(r"\.(txt|rst)$|(^|/)\.\w+rules$|(^|/)commands/")


@dataclass(frozen=True)
class Placed:
    """One file of a side. The declaration of an MCP server counts as a file of its own."""

    path: str
    hash: str  # empty if the side takes away what a task has there
    text: str = ""  # empty also if it is binary or huge
    role: FileRole = FileRole.OTHER
    name: str = ""  # of its skill or its server
    settings: Sequence[Setting] | None = None

    @property
    def item(self) -> str:
        """The name in a row's `exposure` of what it belongs to. Hooks and settings have none."""
        if self.role is FileRole.OTHER:
            return ""
        return self.path if self.role is FileRole.INSTRUCTIONS else f"{self.role} {self.name}"

    @cached_property
    def front_matter(self) -> dict[str, str]:
        """The fields at the top of a Markdown file. Agents also take them where they are no valid YAML."""
        head = FRONT_MATTER.match(self.text)
        fields = re.findall(
            r"^([\w-]+):[ \t]*(?:[>|][+-]?$)?(.*(?:\n[ \t].*)*)", head[0] if head else "", re.M
        )
        return {name: " ".join(value.split()).strip("\"'") for name, value in fields}

    def masked_text(self) -> str | None:
        """Return its text as a record may hold it, or None if we cannot tell what in it is secret."""
        is_for_model = self.role in (
            FileRole.INSTRUCTIONS,
            FileRole.SKILL,
        )  # its lines must keep their numbers
        if self.settings is not None and not is_for_model:
            return "".join(f"{setting}\n" for setting in self.settings)
        if self.path.endswith(SETTINGS_SUFFIXES):
            is_safe = self.settings is not None and not any(one.is_private for one in self.settings)
        else:
            is_code = self.path.endswith(SCRIPT_SUFFIXES) or self.text.startswith("#!")
            is_plain = is_for_model and not _HOLDS_SECRETS.search(self.path)
            is_safe = is_code or is_plain or self.path.endswith(PROSE_SUFFIXES)
        return mask_secrets(self.text) if self.text and is_safe else None


def take_inventory(
    contents: Mapping[str, bytes], config: Config | None, reads: Sequence[str], removed: Collection[str] = ()
) -> list[Placed]:
    """Say what each placed file is. One that links lead to is listed once, under its own path."""
    known = config.files if config else {}
    links = {path: os.fsdecode(file.data) for path, file in known.items() if file.kind is FileKind.LINK}
    targets = {path: follow_links(path, links.get)[0] or path for path in contents}
    own = [path for path, to in targets.items() if to == path or contents.get(to) != contents[path]]
    own = [path for path in own if contents[path] or not path.endswith("keep")]  # as in .gitkeep
    programs = {path for path, file in known.items() if file.kind is FileKind.PROGRAM}
    files = {path: _decode(path, contents[path], is_program=path in programs) for path in sorted(own)}
    servers: list[McpServer] = []
    with suppress(UsageError):  # the plan has refused those that the agent reads
        servers = [replace(s, path=targets[s.path]) for s in read_servers(contents) if not s.is_disabled]
    named = [path for path, file in known.items() if file.reason in (Reason.NAMED, Reason.HELPER)]
    code = _find_server_code(servers, [path for path in files if path in named or path not in known], named)
    globs, found = PathGlobs(reads), []
    for path, file in files.items():
        main = next(filter(None, (files.get(f"{up}/{SKILL_FILE}") for up in parent_paths(path)[::-1])), None)
        is_imported = path in known and known[path].reason is Reason.IMPORTED
        if main:
            name = main.front_matter.get("name") or main.path.split("/")[-2]
            found.append(replace(file, role=FileRole.SKILL, name=name))
        elif path in code:
            found.append(replace(file, role=FileRole.SERVER, name=code[path]))
        elif (
            is_imported or FOR_THE_MODEL.search(path) or (_READ_AS_TEXT.search(path) and globs.matches(path))
        ):
            found.append(replace(file, role=FileRole.INSTRUCTIONS))
        else:
            found += _split_settings(file, [one.name for one in servers if one.path == path])
    for path, text in links.items():  # one with nothing behind it is a change that no trial can use
        target = follow_links(path, links.get)[0]
        has_target = target == "" or (target and any(is_under(one, [target]) for one in (*known, *contents)))
        if path not in contents and not has_target:
            found.append(Placed(path, digest(text), role=FileRole.INSTRUCTIONS))
    for path in removed:
        role = FileRole.INSTRUCTIONS if FOR_THE_MODEL.search(path) else FileRole.OTHER
        found.append(Placed(path, "", role=role))
    return found


def list_secrets(files: Iterable[Placed]) -> list[str]:
    """List the tokens and passwords in these files' settings. A skill's examples are none."""
    settings = (one for file in files if file.role is not FileRole.SKILL for one in file.settings or ())
    return [secret for setting in settings for secret in setting.secrets]


def _decode(path: str, data: bytes, *, is_program: bool) -> Placed:
    is_text = len(data) <= _MAX_TEXT_BYTES and b"\0" not in data
    text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n") if is_text else ""
    settings = read_settings(path, text) if text and path.endswith(SETTINGS_SUFFIXES) else None
    if path.endswith(PROSE_SUFFIXES):  # git may have converted its line endings in the working tree
        data = data.replace(b"\r\n", b"\n")
    return Placed(path, digest([hashlib.sha256(data).hexdigest(), is_program]), text, settings=settings)


def _find_server_code(
    servers: Sequence[McpServer], paths: Sequence[str], helpers: Collection[str]
) -> dict[str, str]:
    """Map each file that a server's command names, and the `helpers` in its folder, to the server's name."""
    found: dict[str, str] = {}
    for server in servers:
        words = [word.replace(".", "/") for word in server.command[1:] if re.fullmatch(r"[\w.]+", word)]
        words += [word for part in server.command for word in (part, *part.split())]
        ends = {"/".join(word.split("/")[at:]) for word in words for at in range(word.count("/") + 1)}
        ends |= {posixpath.normpath(f"{server.cwd}/{word}") for word in words}
        own = [path for path in paths if ends & {path, re.sub(r"(/__main__)?\.py$", "", path)}]
        folders = {posixpath.dirname(path) for path in own}
        beside = [path for path in helpers if posixpath.dirname(path) in folders and path not in found]
        found |= dict.fromkeys([*own, *beside], server.name)
    return found


def _split_settings(file: Placed, servers: Sequence[str]) -> Iterator[Placed]:
    """Yield the declaration of each of these servers in a file, and the rest of it if there is any."""
    if file.settings is None:
        yield file
        return
    parts: dict[str, list[Setting]] = {}
    for setting in file.settings:
        name = next((key for key in setting.keys[1:3] if key in servers and "mcp" in setting.keys[0]), "")
        parts.setdefault(name, []).append(setting)
    for name, settings in parts.items():
        hashed = digest([(one.keys, repr(one.value)) for one in sorted(settings, key=lambda one: one.keys)])
        if name:
            yield Placed(f"{file.path}: {name}", hashed, role=FileRole.SERVER, name=name, settings=settings)
        else:
            yield Placed(file.path, hashed, settings=settings)
