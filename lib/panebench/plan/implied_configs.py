"""Keeps sides that name no config from being called equal while the project's configuration goes untested."""

import os
from collections.abc import Sequence
from dataclasses import replace

from panebench.agents.agent import Agent
from panebench.agents.config import WORKING_TREE, Config
from panebench.agents.config_reader import ConfigReader
from panebench.errors import UsageError
from panebench.plan.sides import Side
from panebench.specs.files import sources_of
from panebench.text import one_line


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
    """Refuse to judge two equal sides that get none of the project's files, though they would read some."""
    first, *later = sides
    for side in later:
        has_revision = first.config or side.config or first.agent.checkout or side.agent.checkout
        if has_revision or not side.agent.profile.reads or _settings(side) != _settings(first):
            continue
        if reader.is_in_git and (files := reader.read(WORKING_TREE, side.agent.profile.reads).files):
            raise UsageError(
                f"{first.name} and {side.name} are the same, and neither gets the files of this project that "
                f"it reads, such as {one_line(min(files))}. To test those, give one --agent with "
                '--config main,. or give each side a "config".'
            )


def _settings(side: Side) -> object:
    return side.agent.profile_hash, side.agent.files_hash, side.model, side.params
