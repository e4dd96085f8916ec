"""The files that make up the agent under test."""

import hashlib
import os
import stat
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import eq
from pathlib import Path

from panebench.agents.globs import Glob
from panebench.agents.profile_files import SHIPPED
from panebench.agents.walk import Entry, Mark, Walk, mark_of, significant
from panebench.errors import FatalRigError, TaskError
from panebench.host.file_hashes import RECORD, FileHashes, cache_path, is_settled

Stamps = Mapping[str, Entry]  # by path
_PLAIN = stat.S_IFREG | 0o644


@dataclass(frozen=True)
class Harness:
    """Paths are text here, since 50,000 `Path`s take longer to make than to look at."""

    globs: tuple[Glob, ...]
    skipped: tuple[Path, ...]  # what we write ourselves, which a wide glob must not make part of the agent
    stamps: Stamps
    contents: Mapping[str, str]  # by path, the hash of each file's bytes
    unnamed: frozenset[str]  # those that count though no glob of the user's names them
    doubt: str  # what we could not look into
    unmatched: tuple[Glob, ...]
    marks: Mapping[str, Mark]  # while these hold, another look would find the same
    began: int
    digests: FileHashes = field(compare=False)
    _latest: list["Harness"] = field(default_factory=list, compare=False, repr=False)

    @staticmethod
    def scan(globs: Sequence[Glob], skipped: Sequence[Path] = (), *, lasts: bool = True) -> "Harness":
        """Whatever the globs match, be it nothing. If it `lasts`, its hashes are kept for the next run."""
        if not (globs and lasts):
            return _scan(globs, skipped, FileHashes())
        cache = cache_path([(str(g.root), g.parts) for g in globs])
        harness = _scan(globs, skipped, FileHashes.load(cache))
        harness.digests.save(cache, (entry.stamp for entry in harness.stamps.values()))
        return harness

    def current(self) -> "Harness":
        """It is asked twice in each trial, and mostly costs just one `stat` for each path."""
        last = self._latest[0] if self._latest else self
        if not (last._is_settled and all(map(eq, map(mark_of, last.marks), last.marks.values()))):
            self._latest[:] = [last := _scan(self.globs, self.skipped, self.digests)]
        return last

    @cached_property
    def _is_settled(self) -> bool:
        return all(is_settled(changed, self.began) for changed, _ in self.marks.values())

    def moved(self, place: Callable[[Path], Path]) -> "Harness":
        """That of a copy, which has each path in another place."""
        return _scan([glob.moved(place) for glob in self.globs], list(map(place, self.skipped)), FileHashes())

    @cached_property
    def by_path(self) -> dict[str, str]:
        """The hash of all that counts of each entry. For an ordinary file, that is the hash of its bytes."""
        contents = self.contents
        return {path: _hash(entry, contents.get(path, "")) for path, entry in self.stamps.items()}

    @cached_property
    def hashes(self) -> dict[str, str]:
        """By name, for people to read. The key tells namesakes apart by their places instead."""
        named: dict[str, str] = {}
        for path, entry in self.stamps.items():
            name = entry.name if entry.name.isascii() else as_text(entry.name)
            while name in named:
                name += "'"
            named[name] = self.by_path[path]
        return named

    @property
    def files(self) -> list[Path]:
        return list(map(Path, self.contents))

    @cached_property
    def newest(self) -> tuple[str, float]:
        """The entry changed last, and when."""
        path = max(self.stamps, key=lambda path: self.stamps[path].changed)
        return shown(path), self.stamps[path].changed / 1e9

    def check(self, since: Stamps | None = None) -> Stamps:
        """The files' stamps now. Raises if they are not the files of our keys, or were touched `since`."""
        now = self.current()
        if now is not self and now.by_path != self.by_path:
            raise FatalRigError(
                f"a harness file changed during the run: {_first_change(self.by_path, now.by_path)}. "
                'Run again to measure it as it is now. If it is no part of the agent, leave it out with "!".'
            )
        if since is not None and now.stamps is not since and now.stamps != since:
            raise TaskError(
                "a harness file was written during this trial, so we cannot tell what ran: "
                f"{_first_change(since, now.stamps)}."
            )
        return now.stamps


def shown(path: str) -> str:
    return as_text(path).removeprefix(os.path.join(os.getcwd(), ""))


def as_text(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def _scan(globs: Sequence[Glob], skipped: Sequence[Path], digests: FileHashes) -> Harness:
    stamps: dict[str, Entry] = {}
    contents: dict[str, str] = {}
    marks: dict[str, Mark] = {}
    began, unnamed, doubts, unmatched = time.time_ns(), set(), [], []
    for glob in globs:
        walk = Walk(glob, skipped, contents if glob.is_implied else ())
        doubts += walk.doubts
        marks = walk.marks | marks  # the first look at a path is the one that must still hold
        if not (glob.is_implied or _names_a_file(walk, glob, skipped)):
            unmatched.append(glob)
        is_spelt_out = bool(glob.names(glob.start))
        for path, entry in walk.entries.items():
            if path in stamps:
                continue
            if entry.is_file:
                marks[path] = entry.stamp[1], entry.stamp[4]
                try:
                    content = digests.hash_file(path, entry.stamp)
                except FileNotFoundError:
                    continue
                except OSError:
                    doubts.append((path, "cannot be read"))
                    content = ""
                if content.startswith(RECORD) and not is_spelt_out:  # the --out of this run or an earlier one
                    continue
                contents[path] = content.removeprefix(RECORD)
            stamps[path] = entry
            if glob.is_implied:
                unnamed.add(path)
    doubt = next((f'{shown(path)} {why}. Mend that, or leave it out with "!"' for path, why in doubts), "")
    return Harness(
        tuple(globs),
        tuple(skipped),
        stamps,
        contents,
        frozenset(unnamed),
        doubt,
        tuple(unmatched),
        marks,
        began,
        digests,
    )


def _names_a_file(walk: Walk, glob: Glob, skipped: Sequence[Path]) -> bool:
    """Even one that is then left out."""
    if any(entry.is_file for entry in walk.entries.values()):
        return True
    whole = replace(glob, exclusions=())
    return bool(glob.exclusions) and _names_a_file(Walk(whole, skipped), whole, skipped)


def _hash(entry: Entry, content: str) -> str:
    mode = significant(entry.stamp[0])
    if mode == _PLAIN and not entry.link:
        return content
    link = entry.link and (entry.link.text, entry.link.folder)
    # Another function than for contents, so that no file's bytes can give the same.
    return hashlib.blake2b(ascii((mode, link, content)).encode(), digest_size=16).hexdigest()


def _first_change(before: Mapping[str, object], after: Mapping[str, object]) -> str:
    return shown(min(path for path in {*before, *after} if before.get(path) != after.get(path)))


def files_hash(
    harness: Harness, folder: Path, mounts: Sequence[tuple[Path, str]], *, starts_here: bool
) -> str:
    """`folder` is the profile's. With `starts_here`, the agent's working directory is ours."""
    anchors = _anchors(harness, folder)

    def place(path: str) -> str:
        for start, name in anchors:
            if path.startswith(start):
                return name + path[len(start) :]
        return ""  # a build's output, whose place is in the profile's hash

    lines = sorted(f"{place(path)}\0{hashed}" for path, hashed in harness.by_path.items())
    lines += [f"{place(os.path.join(source, ''))}\0mounted on {target}" for source, target in mounts]
    cwd = Path.cwd()
    if starts_here and folder != SHIPPED and (folder.is_relative_to(cwd) or cwd.is_relative_to(folder)):
        lines.append(f"{os.path.relpath(cwd, folder)}\0is the working directory")
    return hashlib.sha256(os.fsencode("\0".join(lines))).hexdigest()[:32]


def _anchors(harness: Harness, folder: Path) -> list[tuple[str, str]]:
    """Folders with the names that stand for them. A path goes by the first that holds it."""
    beside = [
        glob.root for glob in harness.globs if glob.folder == folder and not glob.text.startswith(("/", "~"))
    ]
    names = {root: os.path.relpath(root, folder) for root in (folder, *sorted(beside))}
    names.setdefault(Path.cwd(), "/project")
    for root in sorted(glob.root for glob in harness.globs):
        if not any(map(root.is_relative_to, names)):
            names[root] = f"/elsewhere-{sum(name.startswith('/elsewhere') for name in names.values())}"
    return [(os.path.join(root, ""), f"{name}/") for root, name in names.items()]
