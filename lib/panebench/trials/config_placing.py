"""Puts the configuration under test into a container, in place of the task's own."""

import os
from glob import escape

from panebench.agents.config import Config, ConfigFile, is_under
from panebench.agents.globs import PathGlobs
from panebench.sandbox.container import Container
from panebench.sandbox.snippets import Snippet
from panebench.script import Script
from panebench.specs.files import parent_paths
from panebench.specs.sources import FileKind, Member
from panebench.trials.agent_start import Content, place_contents
from panebench.trials.preparation import require_success

_LIST = Script(__file__, "list_config.sh")
_AGE = 2  # seconds. Hiding a file from git has to wait while the file is from this very second


def place_config(container: Container, config: Config, workdir: str) -> None:
    """Remove what the task has at the configuration's paths, and place its files. git shows no change."""
    globs = PathGlobs(config.reads)
    fallbacks = [path for path, file in config.files.items() if file.is_fallback]
    patterns = [*(f"*{escape(word)}*" for word in globs.words), *(f"./{escape(p)}" for p in fallbacks)]
    patterns += [f"./{escape(path)}*" for path in config.linked]
    present, ignored = _list_paths(container, patterns, workdir)
    above_kept = {folder for path in config.kept for folder in parent_paths(f"{path}/")}
    removed = {
        path
        for path, is_link in present.items()
        if globs.matches(path, is_link=is_link, closed=ignored)
        or (is_under(path, config.linked) and path not in above_kept)
    }
    files = {path: file for path, file in config.files.items() if not (file.is_fallback and path in present)}
    removed |= files.keys()  # or one would be written through a link of the task's
    outermost = [path for path in sorted(removed) if removed.isdisjoint(parent_paths(path))]
    contents: list[tuple[str, Content]] = [(f"{workdir}/{path}", None) for path in outermost]
    contents += [(f"{workdir}/{path}", _as_member(file)) for path, file in files.items()]
    place_contents(container, contents, workdir, _AGE)


def _list_paths(container: Container, patterns: list[str], workdir: str) -> tuple[dict[str, bool], set[str]]:
    """Map each path that `find` matches to whether it is a link. Also return the folders that git ignores."""
    tests = [word for pattern in patterns for word in ("-o", "-path", pattern)][1:]
    snippet = Snippet(
        "looking for the task's configuration", _LIST.given(*tests), 300, workdir, max_bytes=2**26
    )
    (outcome,) = container.run([snippet])
    require_success(outcome)
    entries = [(entry[0], entry[1:].removeprefix("./")) for entry in outcome.output.split("\0")[1:] if entry]
    ignored = {path.removesuffix("/") for letter, path in entries if letter == "I" and path.endswith("/")}
    return {path: letter == "L" for letter, path in entries if letter in "LF" and path != "."}, ignored


def _as_member(file: ConfigFile) -> Member:
    if file.kind is FileKind.LINK:
        return Member("", file.kind, os.fsdecode(file.data))
    return Member("", file.kind, data=file.data)
