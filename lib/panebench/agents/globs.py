"""Parses the patterns of `harness` and `reads` into globs, which match a path one name at a time."""

import fnmatch
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from glob import glob, has_magic
from pathlib import Path

from pathspec import GitIgnoreSpec

from panebench.errors import UsageError

Pattern = tuple[Path, str]  # with the folder that it is relative to
Exclusion = tuple[Path, GitIgnoreSpec]  # the `!` patterns of a folder, as a .gitignore in it
Positions = frozenset[int]  # the indexes of a glob's parts that the next name may match

IGNORED_NAMES = (
    *(".git", ".hg", ".svn", ".bzr", ".jj"),
    *("__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis", ".eslintcache"),
    *(".idea", ".vscode", ".*.sw[a-p]", "*~", ".#*", "#*#", ".DS_Store", "._*"),
    *(".doit.db*", ".*.[0-9]*.partial"),  # the second is a record while we write it
)
is_ignored = re.compile("|".join(map(fnmatch.translate, IGNORED_NAMES))).match
EVERYTHING = ("**", "*")
DEPENDENCY_FOLDERS = ("node_modules", "site-packages")


@dataclass(frozen=True)
class Glob:
    """A shell glob, matched one name at a time, so that a walk can tell where it has been before."""

    text: str
    folder: Path
    root: Path  # its fixed part
    parts: tuple[str, ...]
    exclusions: tuple[Exclusion, ...] = ()
    is_mount: bool = False  # its links lead to wherever they do in the container, so none is followed
    only: frozenset[str] | None = None  # if set, just these paths from the root match, with all below them
    project: Path = field(default_factory=Path.cwd)  # a link to a folder above it is not followed

    @property
    def is_implied(self) -> bool:
        """Return whether we added it to the globs that the user wrote."""
        return self.is_mount or self.only is not None

    @property
    def start(self) -> Positions:
        """Return the positions for the names directly in its root."""
        return _with_empty_matches(self.parts, frozenset([0]))

    def advance(self, positions: Positions, name: str) -> Positions:
        """Return the positions after a name. With len(parts) among them, the whole glob has matched.

        A wildcard skips IGNORED_NAMES, unless it looks like one of them itself, as *~ does.
        """
        is_left_out = is_ignored(name)
        reached = []
        for at, part in enumerate(self.parts):
            may_match = at in positions and not (is_left_out and has_magic(part) and not is_ignored(part))
            if may_match and (part in EVERYTHING or fnmatch.fnmatchcase(name, part)):
                reached.append(at if part == "**" else at + 1)
        return _with_empty_matches(self.parts, frozenset(reached))

    def literal_names(self, positions: Positions) -> list[str] | None:
        """Return the only names that can match at these positions, or None if one has a wildcard."""
        parts = {self.parts[at] for at in positions if at < len(self.parts)}
        return None if any(map(has_magic, parts)) else list(parts)

    @cached_property
    def allowed_names(self) -> dict[str, list[str]]:
        """Map each folder above a path of `only`, with its slash, to the names that may match in it."""
        names: dict[str, set[str]] = defaultdict(set)
        for path in self.only or ():
            while path:
                path, slash, name = path.rpartition("/")
                names[path + slash].add(name)
        return {folder: list(each) for folder, each in names.items()}

    def moved(self, relocate: Callable[[Path], Path]) -> "Glob":
        """Return the glob with `relocate` applied to each of its paths."""
        exclusions = tuple((relocate(folder), spec) for folder, spec in self.exclusions)
        folder, project, root = map(relocate, (self.folder, self.project, self.root))
        return replace(self, folder=folder, project=project, root=root, exclusions=exclusions)


class PathGlobs:
    """Matches relative paths against the globs of `reads`. One that matches a folder matches all in it."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._globs = [Glob(text, Path(), Path(), Path(text).parts, project=Path()) for text in patterns]

    def matches(self, path: str, *, is_link: bool = False, closed: Collection[str] = ()) -> bool:
        """Return whether a glob matches the path. A link also matches if a glob names it on its way down.

        A wildcard leads into no folder of dependencies, and into none of `closed`.
        """
        names = path.split("/")
        for each in self._globs:
            positions = each.start
            for at, name in enumerate(names):
                if name in DEPENDENCY_FOLDERS or (closed and "/".join(names[: at + 1]) in closed):
                    positions = frozenset(p for p in positions if each.parts[p] == name)
                positions = each.advance(positions, name)
                if len(each.parts) in positions:
                    if not any(map(is_ignored, names[at + 1 :])):
                        return True
                    break
            else:
                if is_link and any(each.parts[at - 1] not in EVERYTHING for at in positions if at):
                    return True
        return False

    def select(self, paths: Collection[str], is_link: Callable[[str], bool]) -> list[str]:
        """Return the paths that match, sorted. A search for a part of each glob first rules out most."""
        likely = {path for word in self.words for path in paths if word in path}
        return sorted(path for path in likely if self.matches(path, is_link=is_link(path)))

    @property
    def words(self) -> set[str]:
        """For each glob, the longest plain text in its first part that is not a mere wildcard."""
        firsts = (next((part for part in each.parts if part not in EVERYTHING), "") for each in self._globs)
        return {max(re.split(r"\[.*\]|[*?]", first), key=len) for first in firsts}


def parse_globs(patterns: Sequence[Pattern]) -> list[Glob]:
    """Parse patterns. A `!pattern` applies to the globs before it, or to all if it comes first."""
    first = next((at for at, pattern in enumerate(patterns) if not _is_exclusion(pattern)), 0)
    return [
        Glob(text, folder, root, parts, parse_exclusions([*patterns[:first], *patterns[at:]]))
        for at, (folder, text) in enumerate(patterns)
        if not _is_exclusion((folder, text))
        for root, parts in _split_root(folder, os.path.expanduser(text))
    ]


def parse_exclusions(patterns: Iterable[Pattern]) -> tuple[Exclusion, ...]:
    """Gather the `!` patterns, into one exclusion for each folder."""
    lines: dict[Path, list[str]] = {}
    for folder, text in filter(_is_exclusion, patterns):
        lines.setdefault(folder, []).extend(_gitignore_lines(folder, text))
    return tuple((folder, GitIgnoreSpec.from_lines(each)) for folder, each in lines.items())


def _is_exclusion(pattern: Pattern) -> bool:
    """Return whether the pattern starts with "!", and is not the name of an existing file."""
    folder, text = pattern
    return text.startswith("!") and not os.path.lexists(folder / text)


def _gitignore_lines(folder: Path, pattern: str) -> list[str]:
    """Translate a `!pattern` into lines of a .gitignore in that folder. Raise if it is not valid."""
    text = os.path.expanduser(pattern[1:])
    lines = [re.sub(r"^\./", "/", re.sub(r"^[!#]", r"\\\g<0>", text))]
    lines += [f"/{os.path.relpath(text, folder)}"] if text.startswith("/") else []
    with suppress(ValueError, re.error):
        if text.strip():
            GitIgnoreSpec.from_lines(lines)
            return lines
    raise UsageError(f'the harness pattern "{pattern}" is not valid. Write one such as "!*.log" or "!docs".')


def _split_root(folder: Path, text: str) -> Iterator[tuple[Path, tuple[str, ...]]]:
    """Yield a pattern's fixed folder and its other parts. Only a ".." after a wildcard gives several."""
    if os.path.isdir(folder / text):
        yield normalize(folder / text), EVERYTHING
        return
    parts = Path(text).parts
    fixed = next((at for at, part in enumerate(parts) if has_magic(part)), len(parts) - 1)
    heads = [os.path.join("", *parts[:fixed])]
    if ".." in parts[fixed:-1]:
        fixed = len(parts) - parts[::-1].index("..")
        heads = sorted(glob(os.path.join(*parts[:fixed]), root_dir=folder, recursive=True)) or heads
    rest = (*parts[fixed:], "*") if parts[-1] == "**" else parts[fixed:]
    for root in dict.fromkeys(normalize(folder / head) for head in heads):
        yield root, rest


def normalize(path: Path) -> Path:
    """Return the absolute path without "..". Links are resolved only if they change where ".." leads."""
    plain = os.path.abspath(path)
    if ".." in path.parts and os.path.realpath(plain) != os.path.realpath(path):
        return Path(os.path.realpath(path))
    return Path(plain)


@cache
def _with_empty_matches(parts: tuple[str, ...], positions: Positions) -> Positions:
    """Add the position after each "**", since that can match no folder at all."""
    more = positions | {at + 1 for at in positions if parts[at : at + 1] == ("**",)}
    return positions if more == positions else _with_empty_matches(parts, more)
