"""Keeps sides that name no config from being called equal while the project's configuration goes untested."""

import os
from collections.abc import Sequence
from dataclasses import replace
from glob import escape

from panebench.agents.agent import Agent
from panebench.agents.config import WORKING_TREE, Config, Reason
from panebench.agents.config_reader import ConfigReader
from panebench.agents.inventory import FOR_THE_MODEL
from panebench.errors import UsageError
from panebench.plan.sides import Side
from panebench.specs.files import sources_of
from panebench.text import counted, one_line


def imply_configs(sides: Sequence[Side], reader: ConfigReader) -> tuple[list[Side], list[str]]:
    """Give FILE@REV the config of REV, and FILE the working tree's, if they differ in a file that no key has.

    Return the sides, and a warning if they were changed.
    """
    bare = {side.name: side.agent for side in sides if side.agent.profile.reads and not side.config}
    labels = {name: a.checkout.revision if a.checkout else WORKING_TREE for name, a in bare.items()}
    tops = {agent.checkout.top for agent in bare.values() if agent.checkout}
    if len(set(labels.values())) < 2 or not reader.is_in_git or tops != {reader.repository.top}:
        return list(sides), []
    configs = {name: reader.read(labels[name], agent.profile.reads) for name, agent in bare.items()}
    untested = set()
    for name, agent in bare.items():
        for label in set(labels.values()):
            changed = _changed_paths(configs[name], reader.read(label, agent.profile.reads))
            untested |= {path for path in changed if not _is_in_key(f"{reader.repository.top}/{path}", bare)}
    if not untested:
        return list(sides), []
    warning = (
        f"the agent reads {one_line(min(untested))}, which differs between the revisions. So each side "
        "gets the project's files of its own revision, as with --config."
    )
    return [replace(side, config=configs.get(side.name, side.config)) for side in sides], [warning]


def _changed_paths(one: Config, other: Config) -> set[str]:
    return {path for path in {*one.files, *other.files} if one.files.get(path) != other.files.get(path)}


def _is_in_key(path: str, agents: dict[str, Agent]) -> bool:
    """Return whether a profile's `files` copy that path of the working tree, or a revision's own."""
    for agent in agents.values():
        own = f"{agent.checkout.prefix}{path}" if agent.checkout else path
        if any(f"{own}/".startswith(os.path.join(s.path, "")) for s in sources_of(agent.profile.files)):
            return True
    return False


def check_config_is_tested(sides: Sequence[Side], reader: ConfigReader) -> None:
    """Refuse to judge two sides that would be equal only because the agent misses the project's files."""
    first, *later = sides
    for side in later:
        if _settings(side) != _settings(first):
            continue
        if first.config and side.config and reader.is_in_git:
            _check_nothing_is_missed(first.config, side.config, reader)
        if side.agent.profile.reads and reader.is_in_git:
            _check_nothing_is_ignored(first, side, reader)
        has_revision = first.config or side.config or first.agent.checkout or side.agent.checkout
        if has_revision or not side.agent.profile.reads:
            continue
        if reader.is_in_git and (files := reader.read(WORKING_TREE, side.agent.profile.reads).files):
            raise UsageError(
                f"{first.name} and {side.name} are the same, and neither gets the files of this project that "
                f"it reads, such as {one_line(min(files))}. To test those, give one --agent with "
                '--config main,. or give each side a "config".'
            )


def _check_nothing_is_missed(one: Config, other: Config, reader: ConfigReader) -> None:
    """Raise if they differ in a file that is read only from our subfolder."""
    top = reader.repository.top
    globs = [text.removeprefix("**/") for text in one.reads]
    if (folder := os.path.relpath(os.getcwd(), top)) != ".":
        below = tuple(f"{escape(folder)}/{text}" for text in globs)
        changed = _changed_paths(reader.read(one.label, below), reader.read(other.label, below))
        # Exposure tells whether the agent found instructions there. It cannot for hooks and settings.
        taken = {**one.files, **other.files}
        seen = {p for p, file in taken.items() if file.reason is Reason.IMPORTED or FOR_THE_MODEL.search(p)}
        if missed := changed - seen:
            raise UsageError(
                f"{one_line(min(missed))} differs, but the agent starts at the top of the repository, and "
                f'does not read it from there. Move it to {top}, or place it with a side\'s "files".'
            )


def _check_nothing_is_ignored(one: Side, other: Side, reader: ConfigReader) -> None:
    """Raise if the sides have equal configs, and the change may be in a file that git ignores."""
    if (one.config and one.config.digest) != (other.config and other.config.digest):
        return
    is_empty = bool(one.config and not one.config.files)
    if not (is_empty or _is_of_working_tree(one) or _is_of_working_tree(other)):
        return
    ignored = reader.list_ignored(one.agent.profile.reads)
    # An agent writes personal settings, such as settings.local.json, so most projects have some.
    missed = [path for path in ignored if is_empty or ".local." not in path or FOR_THE_MODEL.search(path)]
    if missed:
        first = min(missed, key=lambda path: not FOR_THE_MODEL.search(path))
        more = f" and {counted(len(missed) - 1, 'other file')}" if missed[1:] else ""
        raise UsageError(
            f"{one.name} and {other.name} are the same, but git ignores {one_line(first)}{more}, which the "
            "agent reads and neither side gets. Add the files to test with git add --force, or compare two "
            "commits."
        )


def _is_of_working_tree(side: Side) -> bool:
    return side.config.label == WORKING_TREE if side.config else not side.agent.checkout


def _settings(side: Side) -> object:
    return side.agent.profile_hash, side.agent.files_hash, side.model, side.params
