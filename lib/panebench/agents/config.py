"""The configuration under test: the files of the user's project that an agent reads, at one revision."""

import hashlib
import os
import posixpath
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from panebench.specs.sources import FileKind
from panebench.values import digest

WORKING_TREE, NO_FILES = ".", "none"  # the values of --config that are no revision
PROSE_SUFFIXES = (".md", ".mdc", ".mdx", ".markdown", ".txt", ".rst")
_MAX_LINKS = 40


class Reason(StrEnum):
    """Why a file is part of a configuration."""

    READ = "read"  # `reads` matches it
    LINKED = "linked"  # a symbolic link leads to it
    IMPORTED = "imported"  # an instruction file has @path
    NAMED = "named"  # a settings file names it, as it does the script of a hook or an MCP server
    HELPER = "helper"  # such a script names it


class ConfigFile(NamedTuple):
    kind: FileKind  # a file, a program or a link
    data: bytes  # its content, or the link's text
    reason: Reason = Reason.READ
    is_fallback: bool = False  # it is placed only if the task has nothing at its path


@dataclass(frozen=True)
class Config:
    """One side's configuration. Paths are from the top of the repository, and of the task's workdir."""

    label: str  # as typed: a revision, "." or "none"
    reads: tuple[str, ...]
    files: Mapping[str, ConfigFile] = field(default_factory=dict, repr=False)
    linked: tuple[str, ...] = ()  # where its links lead. What the task has there goes, as under `reads`
    kept: frozenset[str] = frozenset()  # what the task keeps there all the same, since its fix touches them
    commit: str = ""  # none for the working tree and for "none"
    edited: float = 0.0  # when it last changed

    @cached_property
    def digest(self) -> str:
        """The hash of all that it does to a task. The label and the commit do not count."""
        files = {
            path: (file.kind, hashlib.sha256(file.data).hexdigest(), file.is_fallback)
            for path, file in self.files.items()
        }
        return digest([sorted(self.reads), files, self.linked, sorted(self.kept)])

    def contents_under(self, placed: Mapping[str, bytes], removed: Collection[str]) -> dict[str, bytes]:
        """Return the bytes at each path once a side's files are over it. A link's path gives its target's."""
        files = {path: file for path, file in self.files.items() if not is_under(path, removed)}
        found = {path: file.data for path, file in files.items() if file.kind is not FileKind.LINK}
        links = {path: os.fsdecode(file.data) for path, file in files.items() if path not in found}
        for path, data in placed.items():
            target = None if path.startswith(("/", "~")) else follow_links(path, links.get)[0]
            if target != path and target in placed:  # each of the two gets its own text
                links.pop(path, None)
                target = path
            found[target or path] = data
        targets = {link: follow_links(link, links.get)[0] for link in links}
        for _ in range(min(len(links), 3)):  # a linked folder may hold further links
            for link, target in targets.items():
                if target and not is_under(link, [target]):
                    found |= {link + p[len(target) :]: found[p] for p in found if is_under(p, [target])}
        return found

    def without(self, fixed: Collection[str]) -> "Config":
        """Return it for a task whose fix touches these paths, since today's copies would hold the solution.

        Only what `reads` matches stays. A script's helpers that lie among the fixed code are the task's own
        code, so they only fill gaps.
        """
        folders = {posixpath.dirname(path) for path in fixed if not path.endswith(PROSE_SUFFIXES)}
        files = {}
        for path, file in self.files.items():
            if file.reason is Reason.HELPER and _is_among(posixpath.dirname(path), folders):
                file = file._replace(is_fallback=True)
            if file.reason is Reason.READ or path not in fixed:
                files[path] = file
        kept = frozenset(path for path in fixed if is_under(path, self.linked) and path not in files)
        return replace(self, files=files, kept=kept) if kept or files != self.files else self


def _is_among(folder: str, others: Collection[str]) -> bool:
    """Return whether a folder is one of the others, or is above or below one. The top is above none."""
    return folder in others or is_under(folder, others) or any(is_under(one, [folder]) for one in others)


def is_under(path: str, tops: Iterable[str]) -> bool:
    """Return whether a relative path is one of `tops`, or lies in one."""
    return f"{path}/".startswith(tuple(f"{top}/" for top in tops))


def follow_links(path: str, read_link: Callable[[str], str | None]) -> tuple[str | None, list[str]]:
    """Return where a relative path leads, and the links on the way. None is outside, or in a circle."""
    place: list[str] = []
    links: list[str] = []
    rest = path.split("/")
    while rest:
        name = rest.pop(0)
        if name == ".." and not place:
            return None, links
        if name == "..":
            place.pop()
        elif name not in ("", "."):
            here = "/".join([*place, name])
            if (text := read_link(here)) is None:
                place.append(name)
                continue
            links.append(here)
            if text.startswith("/") or len(links) > _MAX_LINKS:
                return None, links
            rest = [*text.split("/"), *rest]
    return "/".join(place), links
