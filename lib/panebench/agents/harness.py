"""The files that make up the agent under test: their hashes, and whether they changed during a run.

The hashes cannot show that Python runs an old __pycache__, as it does after an edit that keeps a source's
size and its time to the second.
"""

import hashlib
import os
import stat
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from operator import eq
from pathlib import Path

from panebench.agents.globs import Glob, Pattern
from panebench.agents.profile import Profile
from panebench.agents.walk import Entry, Mark, Walk, read_mark, real_prefix, significant_mode
from panebench.errors import FatalRigError, TaskError
from panebench.host import system
from panebench.host.file_hashes import RECORD, FileHashes, is_settled

Stamps = Mapping[str, Entry]  # by path
STORE_FOLDERS = (
    *("trials", "aside", "ungraded", "partial", "attempts", "contents", "contexts", "audits", "from-git"),
)


@dataclass(frozen=True)
class RunFiles:
    """The files that a run reads and writes for itself, which are no part of an agent."""

    suite: tuple[Path, ...] = ()
    store: Path | None = None

    @property
    def private(self) -> tuple[Path, ...]:
        """Return the paths that an agent must not see."""
        return (*self.suite, self.store) if self.store else self.suite

    def written(self, profile: Profile) -> list[Path]:
        """List what the run writes: its store, and the files to which its output is redirected."""
        paths = []
        if self.store:  # a container sees nothing of it, but the host sees the user's own files in it
            is_masked = profile.runs_in == "container" and profile.command and not profile.build
            paths += [self.store] if is_masked else [self.store / name for name in STORE_FOLDERS]
        for descriptor in (1, 2):
            with suppress(OSError):
                if stat.S_ISREG(os.fstat(descriptor).st_mode):
                    paths.append(system.path_of_descriptor(descriptor))
        return paths


class Harness:
    """One scan of the files that some globs match. Paths are strings, since 50,000 `Path`s are too slow."""

    def __init__(self, globs: Sequence[Glob], skipped: Sequence[Path] = (), cache: FileHashes | None = None):
        self.globs = tuple(globs)
        self.skipped = tuple(skipped)  # what the run writes, which a wide glob must not match
        self.file_hashes = cache or FileHashes()
        self.stamps: dict[str, Entry] = {}
        self.contents: dict[str, str] = {}  # by path, the hash of each file's bytes
        self.implied: set[str] = set()  # the paths that count though no glob of the user's names them
        self.matched: set[Pattern] = set()  # those that name a file, even one that is left out
        self.marks: dict[str, Mark] = {}  # while these stay the same, another scan would find the same
        self.doubt = ""  # describes the first path that the scan could not look into
        self._latest_scan: Harness | None = None
        began = time.time_ns()
        prefixes = tuple(map(real_prefix, skipped))
        for glob in globs:
            self._add_matches(glob, prefixes)
        self._are_marks_settled = all(is_settled(changed, began) for changed, _ in self.marks.values())

    @staticmethod
    def scan(globs: Sequence[Glob], skipped: Sequence[Path] = ()) -> "Harness":
        """Scan the files, with a cache of their hashes that lasts from one run to the next."""
        harness = Harness(globs, skipped, FileHashes([(str(glob.root), glob.parts) for glob in globs]))
        harness.file_hashes.save(entry.stamp for entry in harness.stamps.values())
        return harness

    def _add_matches(self, glob: Glob, skipped: tuple[str, ...]) -> None:
        """Record and hash what the glob matches, unless an earlier glob has matched it."""
        walk = Walk(glob, skipped, self.contents if glob.is_implied else ())
        self.marks = walk.marks | self.marks  # the first look at a path is the one that must still hold
        if glob.is_implied or walk.has_file or Walk(replace(glob, exclusions=()), skipped).has_file:
            self.matched.add((glob.folder, glob.text))
        is_literal = bool(glob.literal_names(glob.start))
        for path, entry in walk.entries.items():
            if path in self.stamps:
                continue
            if entry.is_file:
                self.marks[path] = entry.stamp[1], entry.stamp[4]
                try:
                    content = self.file_hashes.hash_file(path, entry.stamp)
                except FileNotFoundError:
                    continue
                except OSError:
                    walk.doubts.append((path, "cannot be read"))
                    content = ""
                if content.startswith(RECORD) and not is_literal:  # the --out of this run or an earlier one
                    continue
                self.contents[path] = content.removeprefix(RECORD)
            self.stamps[path] = entry
            if glob.is_implied:
                self.implied.add(path)
        if walk.doubts and not self.doubt:
            path, cause = walk.doubts[0]
            self.doubt = f'{format_path(path)} {cause}. Mend that, or leave it out with "!"'

    def current(self) -> "Harness":
        """Return a scan of the files as they are now. If none has changed, that costs a `stat` for each."""
        last = self._latest_scan or self
        if not (last._are_marks_settled and all(map(eq, map(read_mark, last.marks), last.marks.values()))):
            last = self._latest_scan = Harness(self.globs, self.skipped, self.file_hashes)
        return last

    def moved(self, relocate: Callable[[Path], Path]) -> "Harness":
        """Scan a copy of the files. `relocate` gives the copy's path for each of the original's."""
        return Harness([glob.moved(relocate) for glob in self.globs], list(map(relocate, self.skipped)))

    @cached_property
    def by_path(self) -> dict[str, str]:
        """Map each path to the hash of its content, mode and link."""
        return {path: _hash_entry(entry, self.contents.get(path, "")) for path, entry in self.stamps.items()}

    @cached_property
    def hashes(self) -> dict[str, str]:
        """Map short names to hashes, for people to read. A name that repeats gets a prime."""
        named: dict[str, str] = {}
        for path, entry in self.stamps.items():
            name = escape_bytes(entry.name)
            while name in named:
                name += "'"
            named[name] = self.by_path[path]
        return named

    @property
    def files(self) -> list[Path]:
        return list(map(Path, self.contents))

    @cached_property
    def newest(self) -> tuple[str, float]:
        """Return the path that changed last, and when."""
        path = max(self.stamps, key=lambda path: self.stamps[path].changed)
        return format_path(path), self.stamps[path].changed / 1e9

    def check(self, since: Stamps | None = None) -> Stamps:
        """Return the files' stamps. Raise if they differ from this scan, or were even touched `since`."""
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


def format_path(path: str) -> str:
    """Return a path for a message, relative to the working directory if it is under that."""
    return escape_bytes(path).removeprefix(os.path.join(os.getcwd(), ""))


def escape_bytes(path: str) -> str:
    """Return the path with backslash escapes for the bytes that are no UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def _hash_entry(entry: Entry, content: str) -> str:
    """Return the hash of an entry, which for a file with the usual mode is that of its content."""
    mode = significant_mode(entry.stamp[0])
    if mode == stat.S_IFREG | 0o644 and not entry.link:
        return content
    link = entry.link and (entry.link.text, entry.link.folder)
    # Another function than for contents, so that no file's bytes can give the same.
    return hashlib.blake2b(ascii((mode, link, content)).encode(), digest_size=16).hexdigest()


def _first_change(before: Mapping[str, object], after: Mapping[str, object]) -> str:
    """Return the first path whose value differs, for a message."""
    return format_path(min(path for path in {*before, *after} if before.get(path) != after.get(path)))
