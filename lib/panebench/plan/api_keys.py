"""Finds the API keys that an agent could read, so that they are masked.

A run is refused if it would record a key, or grade a task whose text the mask would change.
"""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from panebench.agents.agent import Agent
from panebench.errors import UsageError
from panebench.host import keys
from panebench.models import key_masking
from panebench.plan.sides import Side
from panebench.specs.files import Overlay, sources_of
from panebench.specs.sources import Source
from panebench.specs.suite import SNIPPETS
from panebench.specs.task import Task

_CREDENTIAL = re.compile(r'"([\w-]*api[_-]?key|authorization)": "([^"]*)"', re.IGNORECASE)
_PACKAGES = re.compile(r"/(?:node_modules|site-packages)/")  # many folders, and none of the user's keys
_SPEC_TEXTS = {*SNIPPETS, "prompt", "steps", "vary", "files", "verify_files"}
_MAX_CHECK_BYTES = 2**20
_IF_MADE_UP = "If it is made up, make it a few lower-case words, such as my-test-key."


def protect_api_keys(sides: Sequence[Side], tasks: Sequence[Task], suite: Sequence[Task]) -> list[str]:
    """Mask the keys within reach of these sides and tasks, check both for keys, and return the warnings."""
    _hide_agents_keys([side.agent for side in sides])
    for side in sides:
        _check_side(side)
        for path, file in side.config.files.items() if side.config else ():
            if keys.is_dotenv(path):
                keys.hide_values(keys.keys_in(file.data.decode(errors="replace")))
    warnings = list(_hide_tasks_keys(tasks, suite))
    if all(side.model.is_oracle for side in sides):
        return []
    for key, variable in keys.secrets().items():
        _check_tasks(tasks, key, variable)
    return warnings


def _hide_agents_keys(agents: Sequence[Agent]) -> None:
    """Mask the keys in the agents' profiles, and in the .env files among their folders."""
    tops: set[Path] = set()
    folders: set[str] = set()
    for agent in agents:
        profile = agent.profile
        tops |= {*agent.folders.values(), *(source for source, _ in agent.mounts)}
        tops |= {Path.cwd()} if profile.runs_in == "host" else set()
        # Whole folders, since a .env file is often ignored or excluded, and so is not listed itself.
        folders |= set(map(os.path.dirname, agent.keyed_files.contents))
        texts = [*profile.commands, *(f"{name}={value}" for name, value in profile.env.items())]
        texts += [
            each for path, each in profile.files.items() if isinstance(each, str) and keys.is_dotenv(path)
        ]
        keys.hide_values(keys.keys_in("\n".join(texts)) | _copied_keys(profile.files))
    keys.hide_dotenv_keys(tops, _with_folders_between(tops, folders))


def _with_folders_between(tops: set[Path], folders: set[str]) -> set[str]:
    """Return the folders, and those between them and `tops`, but for installed packages."""
    below = tuple(os.path.join(top, "") for top in tops)
    found = set()
    for folder in (folder for folder in folders if not _PACKAGES.search(folder)):
        while folder not in found:
            found.add(folder)
            folder = os.path.dirname(folder) if folder.startswith(below) else folder
    return found


def _copied_keys(files: Overlay) -> dict[str, str]:
    """Return the keys in the .env files that `{from: PATH}` copies, by their old names or their new."""
    origins = [
        member.origin
        for path, source in files.items()
        if isinstance(source, Source)
        for member in source.members
        if keys.is_dotenv(member.origin) or keys.is_dotenv(member.name or path)
    ]
    return {key: variable for origin in origins for key, variable in keys.dotenv_keys(origin).items()}


def _hide_tasks_keys(tasks: Sequence[Task], suite: Sequence[Task]) -> Iterator[str]:
    """Mask the keys in the files that tasks copy, and yield a warning for each.

    A value that a spec or its checks spell out is what a task is about, and so is no key.
    A Harbor task's files are not searched.
    """
    seen: set[tuple[str, str]] = set()
    holders: dict[str, tuple[Task, str]] = {}
    for task in tasks:
        for path, source in task.files.items():
            if isinstance(source, Source) and (path, source.digest) not in seen:  # many tasks may share one
                seen.add((path, source.digest))
                holders = {key: (task, name) for key, name in _copied_keys({path: source}).items()} | holders
    written = "\n".join([*map(_spec_text, suite), *_read_verify_files(suite)]) if holders else ""
    for key, (task, variable) in holders.items():
        if key not in written:
            keys.hide_values({key: variable})
            yield (
                f"task {task.id} copies a .env file that sets {variable}, so the model gets {keys.MASK} "
                f"in place of the value. {_IF_MADE_UP}"
            )


def _spec_text(task: Task) -> str:
    """Return the task's prompts, snippets and inline files as one text to search."""
    return str(task.model_dump(include=_SPEC_TEXTS, exclude_defaults=True))


def _read_verify_files(tasks: Sequence[Task]) -> Iterator[str]:
    """Yield the text of the `verify_files` that are not also copies of the agent's files."""
    shown = {member.content for one in set(sources_of(*(t.files for t in tasks))) for member in one.members}
    for source in set(sources_of(*(task.verify_files for task in tasks))):
        for member in source.members:
            is_check = member.origin and member.content not in shown and not keys.is_dotenv(member.origin)
            if is_check and member.size <= _MAX_CHECK_BYTES:
                yield member.read().decode(errors="replace")


def _check_tasks(tasks: Sequence[Task], key: str, variable: str) -> None:
    """Refuse a task that the mask would change, since the model would be graded on what it never saw."""
    pattern = re.compile(key_masking.key_pattern(key))
    may_be_made_up = not keys.is_exported(key)  # then its checks may well expect the model to repeat it
    for task in tasks:
        if pattern.search(_spec_text(task) if may_be_made_up else str([task.prompts, task.vary])):
            whose, advice = f"your {variable}", "If it is made up, unset that variable."
            if may_be_made_up:
                whose, advice = f"the {variable} of a .env file, profile or side", _IF_MADE_UP
            raise UsageError(
                f"task {task.id} holds {whose}. The model would get {keys.MASK} in its place, so the grade "
                f"would be wrong. Take it out of the task. {advice}"
            )


def _check_side(side: Side) -> None:
    """Raise if the side's params or its model's name hold a key, since both are recorded."""
    if held := _describe_key_in(json.dumps(side.params)):
        raise UsageError(
            f'side {side.name}: "params" holds {held}, which would go into each request and into the '
            'record. Take it out. To send a key, name the variable that holds it with "key_env".'
        )
    if held := _describe_key_in(json.dumps([side.model.name, side.model.model_id])):
        raise UsageError(f"a model's name or id holds {held}, which would go into the record. Take it out.")


def _describe_key_in(text: str) -> str | None:
    """Describe the first key that some JSON holds."""
    for key, variable in keys.secrets().items():
        if re.search(key_masking.key_pattern(key), text):
            return f"your {variable}"
    named = (name for name, value in _CREDENTIAL.findall(text) if keys.is_secret(value))
    return next((f'a key under "{name}"' for name in named), None)
