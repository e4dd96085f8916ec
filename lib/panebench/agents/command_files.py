"""Finds the files that an agent's command names, and whether the agent's key covers them."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from panebench.agents.globs import Pattern, normalize, parse_exclusions
from panebench.agents.harness import Harness, format_path
from panebench.agents.profile import Profile
from panebench.agents.profile_files import MergedProfile
from panebench.specs.fields import PLACEHOLDER, fill
from panebench.specs.files import copied_sources

SCRIPT_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".pl")
_QUOTED = re.compile(r"""(["'])(.*?)\1""")
_PROGRAM = re.compile(
    r"\s*(?:exec +)?(?:(?:\{\{ ?python ?\}\}|python[\d.]*|(?:ba|da|z)?sh|node|perl|ruby) +(?:-\w+ +)*)?(\S+)"
)


def find_doubt(
    merged: MergedProfile, mounts: Sequence[Path], harness: Harness, patterns: Sequence[Pattern], cwd: Path
) -> str:
    """Say why the key may not cover all that this agent runs. Return "" if we see no reason."""
    profile = merged.profile
    exclusions = parse_exclusions(patterns)

    def is_named_or_excluded(path: str) -> bool:
        slash = "" if os.path.isfile(path) else "/"
        matches = (spec.match_file(os.path.relpath(path, folder) + slash) for folder, spec in exclusions)
        return any(matches) or _is_in_harness(path, harness)

    if profile.build and len([mount for mount in mounts if not _is_in_harness(str(mount), harness)]) > 1:
        for path in map(str, mounts):
            if not is_named_or_excluded(path):
                return (
                    f"we cannot tell whether its build makes the mount {format_path(path)}. "
                    'If so, leave it out with "!". If not, name it under "harness"'
                )
    if harness.doubt or profile.runs_in != "host" or not profile.command:
        return harness.doubt
    if not harness.contents and not _runs_only_placed_files(merged):
        return 'it runs on the host, and nothing names its files. Name them under "harness"'
    if not profile.build:  # else what its command names are outputs
        for path in find_named_files(profile, merged.folders, cwd):
            if not is_named_or_excluded(path):
                return f'it is given {format_path(path)}. Name that under "harness", or leave it out with "!"'
    return ""


def _is_in_harness(path: str, harness: Harness) -> bool:
    """Return whether the path is a harness file, under any name, or a folder that holds one."""
    if not os.path.isfile(path):
        return any(name.startswith(f"{path}/") for name in harness.contents)
    info = os.stat(path)
    inodes = (entry.stamp[4:] for entry in harness.stamps.values())
    return path in harness.contents or (info.st_ino, info.st_dev) in inodes


def _runs_only_placed_files(merged: MergedProfile) -> bool:
    """Return whether the command starts one of the profile's `files`, and nothing uses {{here}}."""
    profile = merged.profile
    program = _PROGRAM.match(profile.command or "")
    placed = {os.path.normpath(path) for path, content in profile.files.items() if content is not None}
    for top, source in copied_sources(profile.files.items()):
        placed |= {os.path.normpath(f"{top}/{member.name}") for member in source.members}
    is_placed = program and os.path.normpath(program[1]) in placed
    return bool(is_placed) and not merged.folders.keys() & PLACEHOLDER.findall(profile.start_text)


def find_named_files(profile: Profile, folders: Mapping[str, Path], cwd: Path) -> Iterator[str]:
    """Yield the user's files and folders that a word of the agent's commands or variables names."""
    text = re.sub(PLACEHOLDER, r"{{\1}}", "\n".join([*profile.commands, *profile.env.values()]))
    words = [*re.split(r"""[\s"'=:;,&|<>()]+""", text), *(quoted for _, quoted in _QUOTED.findall(text))]
    for module in re.findall(r"(?<!-P) -m +([\w.]+)", text):
        words += [module.replace(".", "/") + ending for ending in (".py", "/__main__.py")]
    homes = [normalize(folder.absolute()) for folder in (*folders.values(), cwd)]
    # With `files` it starts among those. It may change to a folder of the profile's, if it is told one.
    starts = [] if profile.files else [cwd]
    starts += [folders[name] for name in folders if name in PLACEHOLDER.findall(text)]
    for word in (word for word in words if "/" in word or "." in word):
        named = Path(os.path.expanduser(fill(word, {name: str(folder) for name, folder in folders.items()})))
        paths = [named] if named.is_absolute() and not starts else [normalize(s / named) for s in starts]
        for path in paths:
            is_at_home = any(home in path.parents for home in homes)
            is_script = path.suffix in (*SCRIPT_SUFFIXES, ".md") and not path.is_relative_to("/usr")
            is_above = any(home.is_relative_to(path) for home in homes)
            if os.path.exists(path) and (is_at_home or is_script) and not is_above:
                yield str(path)
