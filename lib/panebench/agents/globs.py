"""Which paths the patterns of `harness` name."""

import fnmatch
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from glob import glob, has_magic
from pathlib import Path

from pathspec import GitIgnoreSpec

from panebench.errors import UsageError

Pattern = tuple[Path, str]  # with the folder that it is relative to
Positions = frozenset[int]  # the parts of a glob that the next name may match

IGNORED_NAMES = (
    *(".git", ".hg", ".svn", ".bzr", ".jj"),
    *("__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis", ".eslintcache"),
    *(".idea", ".vscode", ".*.sw[a-p]", "*~", ".#*", "#*#", ".DS_Store"),
    *(".doit.db*", ".*.[0-9]*.partial"),  # the second is a record while we write it
)
is_litter = re.compile("|".join(map(fnmatch.translate, IGNORED_NAMES))).match
EVERYTHING = ("**", "*")


@dataclass(frozen=True)
class Exclusion:
    """Lines as in a .gitignore that lies in `folder`."""

    folder: Path
    lines: tuple[str, ...]

    @cached_property
    def spec(self) -> GitIgnoreSpec:
        return GitIgnoreSpec.from_lines(self.lines)


@dataclass(frozen=True)
class Glob:
    """A shell glob, matched one name at a time, so that a walk can tell where it has been before."""

    text: str
    folder: Path
    project: Path  # a link to a folder above it is not followed
    root: Path  # its fixed part
    parts: tuple[str, ...]
    exclusions: tuple[Exclusion, ...] = ()
    is_mount: bool = False  # its links lead to wherever they do in the container, so none is followed
    only: frozenset[str] | None = None  # if set, just these paths from the root match, with all below them

    @property
    def is_implied(self) -> bool:
        """Whether we added it to those that the user wrote."""
        return self.is_mount or self.only is not None

    @property
    def takes_folders(self) -> bool:
        return self.parts[-2:] == EVERYTHING and self.only is None

    @property
    def start(self) -> Positions:
        return _with_empty_matches(self.parts, frozenset([0]))

    def names(self, positions: Positions) -> list[str] | None:
        """The only names that can match there, unless there is a wildcard."""
        parts = {self.parts[at] for at in positions if at < len(self.parts)}
        return None if any(map(has_magic, parts)) else list(parts)

    def listed_in(self, folder: str) -> list[str] | None:
        """Return the names that `only` allows in a folder, or None for all. Its path ends in a slash."""
        return self._listed.get(folder)

    @cached_property
    def _listed(self) -> dict[str, list[str]]:
        names: dict[str, set[str]] = defaultdict(set)
        for path in self.only or ():
            while path:
                path, slash, name = path.rpartition("/")
                names[path + slash].add(name)
        return {folder: list(each) for folder, each in names.items()}

    def stepper(self, positions: Positions) -> Callable[[str], Positions]:
        """Gives the positions after a name. The whole glob has matched if len(parts) is among them."""
        return _stepper(self.parts, positions)

    def moved(self, place: Callable[[Path], Path]) -> "Glob":
        exclusions = tuple(Exclusion(place(each.folder), each.lines) for each in self.exclusions)
        folder, project, root = map(place, (self.folder, self.project, self.root))
        return replace(self, folder=folder, project=project, root=root, exclusions=exclusions)


def read_globs(patterns: Sequence[Pattern]) -> list[Glob]:
    """A `!pattern` takes from the globs before it, or from all of them if it stands before the first."""
    first = next((at for at, pattern in enumerate(patterns) if not _excludes(pattern)), 0)
    return [
        Glob(text, folder, Path.cwd(), root, parts, exclusions_in([*patterns[:first], *patterns[at:]]))
        for at, (folder, text) in enumerate(patterns)
        if not _excludes((folder, text))
        for root, parts in _split(folder, os.path.expanduser(text))
    ]


def mount_glob(source: Path, folder: Path, exclusions: Iterable[Exclusion]) -> Glob:
    return Glob(str(source), folder, Path.cwd(), source, EVERYTHING, tuple(exclusions), is_mount=True)


def exclusions_in(patterns: Iterable[Pattern]) -> tuple[Exclusion, ...]:
    lines: dict[Path, list[str]] = {}
    for folder, text in filter(_excludes, patterns):
        lines.setdefault(folder, []).extend(_lines(folder, text))
    return tuple(Exclusion(folder, tuple(each)) for folder, each in lines.items())


def _excludes(pattern: Pattern) -> bool:
    folder, text = pattern
    return text.startswith("!") and not os.path.lexists(folder / text)


def _lines(folder: Path, pattern: str) -> list[str]:
    text = os.path.expanduser(pattern[1:])
    lines = [re.sub(r"^\./", "/", re.sub(r"^[!#]", r"\\\g<0>", text))]
    lines += [f"/{os.path.relpath(text, folder)}"] if text.startswith("/") else []
    try:
        if text.strip():
            GitIgnoreSpec.from_lines(lines)
            return lines
    except (ValueError, re.error):
        pass
    raise UsageError(f'the harness pattern "{pattern}" is not valid. Write one such as "!*.log" or "!docs".')


def _split(folder: Path, text: str) -> Iterator[tuple[Path, tuple[str, ...]]]:
    """Its fixed part and the rest. Only a ".." after a wildcard gives several."""
    if os.path.isdir(folder / text):
        yield tidy(folder / text), EVERYTHING
        return
    parts = Path(text).parts
    fixed = next((at for at, part in enumerate(parts) if has_magic(part)), len(parts) - 1)
    heads = [os.path.join("", *parts[:fixed])]
    if ".." in parts[fixed:-1]:
        fixed = len(parts) - parts[::-1].index("..")
        heads = sorted(glob(os.path.join(*parts[:fixed]), root_dir=folder, recursive=True)) or heads
    rest = (*parts[fixed:], "*") if parts[-1] == "**" else parts[fixed:]
    for root in dict.fromkeys(tidy(folder / head) for head in heads):
        yield root, rest


def tidy(path: Path) -> Path:
    """Without "..", which after a link is not the folder that the text suggests."""
    plain = os.path.abspath(path)
    if ".." in path.parts and os.path.realpath(plain) != os.path.realpath(path):
        return Path(os.path.realpath(path))
    return Path(plain)


@cache
def _with_empty_matches(parts: tuple[str, ...], positions: Positions) -> Positions:
    more = positions | {at + 1 for at in positions if parts[at : at + 1] == ("**",)}
    return positions if more == positions else _with_empty_matches(parts, more)


@cache
def _stepper(parts: tuple[str, ...], positions: Positions) -> Callable[[str], Positions]:
    """A wildcard passes over litter, unless it reads as litter itself, as *~ does."""
    nowhere: Positions = frozenset()
    moves = [
        (
            None if part in EVERYTHING else re.compile(fnmatch.translate(part)).match,
            not has_magic(part) or bool(is_litter(part)),
            _with_empty_matches(parts, frozenset([at if part == "**" else at + 1])),
        )
        for at, part in enumerate(parts)
        if at in positions
    ]

    def step(name: str) -> Positions:
        reached, is_left_out = nowhere, is_litter(name)
        for matches, takes_litter, then in moves:
            if (takes_litter or not is_left_out) and (matches is None or matches(name)):
                reached |= then
        return reached

    return step
