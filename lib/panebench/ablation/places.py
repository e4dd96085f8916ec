"""Finds FILE among what a side's agent reads, and gives a trial an edited version of it.

It may be in the side's `files`, in its `config` or in its `harness`. Each of those is a `Place`.
"""

import hashlib
import os
import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Protocol

from panebench.agents.agent import Agent
from panebench.agents.config import Config, follow_links, is_under
from panebench.agents.file_edit import FileEdit, HarnessEdit, why_not_editable
from panebench.agents.revisions import realpath
from panebench.errors import UsageError
from panebench.host.git import Repository
from panebench.plan.sides import Side
from panebench.plan.trial import Trial, placed_files
from panebench.specs.files import Overlay, copied_sources
from panebench.specs.sources import FileKind, Member, Source, read_source
from panebench.text import one_line
from panebench.values import digest


class Place(Protocol):
    """Where an agent gets FILE from."""

    field: ClassVar[str]  # of the side or its profile

    @property
    def path(self) -> str:
        """The path by which the agent knows it."""

    def members(self) -> list[Member]:
        """Return FILE under the name "", or else what the folder holds."""

    def linked_contents(self) -> Mapping[str, bytes]:
        """Return the files behind the folder's links, by their paths in the folder."""

    def is_given_to(self, trial: Trial) -> bool:
        """Return whether this trial's agent gets FILE, and not another file at its path."""

    def edited(self, trial: Trial, edit: FileEdit) -> Trial:
        """Return the trial with that edit, and with a key of its own."""


def _name_under(path: str, top: str) -> str | None:
    """Return a path's name under `top`, which is "" for `top` itself, or None if it lies elsewhere."""
    return path[len(top) + 1 :] if is_under(path, [top]) else None


def _members_under(members: Mapping[str, Member], top: str) -> list[Member]:
    named = ((_name_under(path, top), member) for path, member in sorted(members.items()))
    return [member._replace(name=name) for name, member in named if name is not None]


def _edited_hash(original: str, path: str, edit: FileEdit) -> str:
    content = None if edit.data is None else hashlib.sha256(edit.data).hexdigest()
    return digest([original, path, content, sorted(edit.removed)])


@dataclass(frozen=True)
class InConfig:
    field: ClassVar[str] = "config"
    config: Config
    path: str

    @classmethod
    def find(cls, side: Side, typed: str) -> "InConfig | None":
        """Look for the typed path in the side's configuration, through that revision's own links."""
        if not (side.config and side.config.files):
            return None
        files, top = side.config.files, realpath(Repository.containing(Path.cwd()).top)
        links = {path: os.fsdecode(file.data) for path, file in files.items() if file.kind is FileKind.LINK}
        for spelling in (os.path.abspath(typed), os.path.realpath(typed)):
            path = follow_links(os.path.relpath(spelling, top), links.get)[0]
            if path and any(is_under(one, [path]) for one in files):
                return cls(side.config, path)
        return None

    def members(self) -> list[Member]:
        members = {
            path: Member("", kind, os.fsdecode(data))
            if kind is FileKind.LINK
            else Member("", kind, data=data)
            for path, (kind, data, *_) in self.config.files.items()
        }
        return _members_under(members, self.path)

    def linked_contents(self) -> Mapping[str, bytes]:
        contents = self.config.contents_under({}, ())
        return {name: data for path, data in contents.items() if (name := _name_under(path, self.path))}

    def is_given_to(self, trial: Trial) -> bool:
        """Return False if the side's `files` go over FILE, or the task keeps its own because of its fix."""
        placed = placed_files(trial.agent.profile, trial.config, trial.task.workdir)
        files = (one for one in self.members() if one.kind is not FileKind.LINK)
        return all(placed.get(f"{self.path}/{one.name}".rstrip("/")) == one.data for one in files)

    def edited(self, trial: Trial, edit: FileEdit) -> Trial:
        files = {
            path: file
            for path, file in self.config.files.items()
            if not edit.removes(_name_under(path, self.path) or "")
        }
        if edit.data is not None:
            files[self.path] = files[self.path]._replace(data=edit.data)
        side = replace(trial.side, config=replace(self.config, files=files))
        config = side.config_for(trial.task)
        assert config
        return replace(trial, side=side, config=config, parts=replace(trial.parts, config=config.digest))


def _target_path(template: str, name: str = "") -> str:
    """Return the path at which an entry of `files` puts its member with this name."""
    return posixpath.normpath(posixpath.join(template, name)).removeprefix("{{workdir}}/")


@dataclass(frozen=True)
class InFiles:
    field: ClassVar[str] = "files"
    files: Overlay
    paths: tuple[str, ...]  # one file of the host may be copied to several

    @classmethod
    def find(cls, side: Side, typed: str) -> "InFiles | None":
        """Look for the typed path among what the user's `files` copy, and then among where they put it."""
        agent = side.agent
        files = {path: content for path, content in agent.profile.files.items() if path in agent.own_paths}
        members, real = cls(files, ()).by_path(), _host_path(agent, typed)
        sources = [(top, one) for top, one in copied_sources(files.items()) if real.is_relative_to(one.path)]
        paths = [_target_path(top, str(real.relative_to(source.path))) for top, source in sources]
        found = [path for path in paths or [_target_path(typed)] if _members_under(members, path)]
        return cls(files, tuple(found)) if found else None

    @property
    def path(self) -> str:
        return self.paths[0]

    def by_path(self) -> dict[str, Member]:
        """Return each file, folder and link that the `files` place."""
        sources = copied_sources(self.files.items())
        members = {_target_path(top, one.name): one for top, source in sources for one in source.members}
        for template, text in self.files.items():
            if isinstance(text, str):
                members[_target_path(template)] = Member("", FileKind.FILE, data=text.encode())
        removed = [_target_path(template) for template, content in self.files.items() if content is None]
        return {p: one for p, one in members.items() if not (one.name and is_under(p, removed))}

    def members(self) -> list[Member]:
        return _members_under(self.by_path(), self.path)

    def linked_contents(self) -> Mapping[str, bytes]:
        return {}

    def is_given_to(self, trial: Trial) -> bool:
        return True

    def edited(self, trial: Trial, edit: FileEdit) -> Trial:
        agent, files = trial.agent, dict(trial.agent.profile.files)
        for template, content in self.files.items():
            if self._is_removed(_target_path(template), edit):
                del files[template]
            elif isinstance(content, Source):
                members = tuple(self._edit_members(template, content.members, edit))
                files[template] = Source(digest([member[:3] for member in members]), content.path, members)
            elif _target_path(template) in self.paths and edit.data is not None:
                files[template] = edit.data.decode()
        agent = replace(
            agent,
            profile=agent.profile.model_copy(update={"files": files}),
            side_paths=tuple(path for path in agent.side_paths if path in files),
        )
        parts = replace(trial.parts, profile=_edited_hash(trial.parts.profile, "\0".join(self.paths), edit))
        return replace(trial, side=replace(trial.side, agent=agent), parts=parts)

    def _is_removed(self, path: str, edit: FileEdit) -> bool:
        return any(edit.removes(_name_under(path, top) or "") for top in self.paths)

    def _edit_members(self, template: str, members: Iterable[Member], edit: FileEdit) -> Iterable[Member]:
        for member in members:
            path = _target_path(template, member.name)
            if path in self.paths and edit.data is not None:
                content = hashlib.sha256(edit.data).hexdigest()[:32]
                yield Member(member.name, member.kind, content, size=len(edit.data), data=edit.data)
            elif not self._is_removed(path, edit):
                yield member


@dataclass(frozen=True)
class InHarness:
    field: ClassVar[str] = "harness"
    real: Path
    path: str  # from the working directory
    keyed: frozenset[Path]  # those of its files that are in the harness

    @classmethod
    def find(cls, side: Side, typed: str) -> "InHarness | None":
        """Look for the typed path in the agent's harness. Raise if the agent would not see an edit there."""
        agent, real = side.agent, _host_path(side.agent, typed)
        keyed = frozenset(f for f in map(realpath, agent.keyed_files.files) if f.is_relative_to(real))
        if not keyed:
            return None
        if reason := why_not_editable(agent, real):
            raise UsageError(f"{one_line(typed)} is in the harness of {agent.name}, but {reason}")
        root = agent.checkout.original(real) if agent.checkout else real
        return cls(real, os.path.relpath(root), keyed)

    def members(self) -> list[Member]:
        try:
            members = read_source(self.real).members
        except ValueError as error:
            raise UsageError(f"{error}.") from None
        return [one for one in members if one.kind is FileKind.LINK or Path(one.origin) in self.keyed]

    def linked_contents(self) -> Mapping[str, bytes]:
        return {}

    def is_given_to(self, trial: Trial) -> bool:
        return True

    def edited(self, trial: Trial, edit: FileEdit) -> Trial:
        parts = replace(trial.parts, harness=_edited_hash(trial.parts.harness, self.path, edit))
        return replace(trial, parts=parts, harness_edit=HarnessEdit(self.real, edit))


def _host_path(agent: Agent, typed: str) -> Path:
    """Return the real path of what the user typed: in the checkout, for an agent at a revision."""
    path = Path(os.path.abspath(typed))
    return realpath(agent.checkout.locate(path) if agent.checkout else path)


def describe_what_is_read(side: Side) -> str:
    """Say which Markdown files and other paths the agent does read, for an error."""
    agent = side.agent
    harness = [os.path.relpath(path) for path in agent.harness.files if path.suffix in (".md", ".txt")]
    found = {
        f'"config" {side.config.label if side.config else ""} has': side.config.files if side.config else (),
        'its "files" have': sorted(agent.own_paths),
        'its "harness" has': sorted(harness),
        "in a project it reads": agent.profile.reads,
    }
    lines = [f"\n  {lead}: {one_line(', '.join(names), 300)}" for lead, names in found.items() if names]
    return "".join(lines) or '\n  Its profile has no "reads" or "files", and no Markdown in its "harness".'
