"""Finds what a glob names on disk. It opens no file."""

import errno
import os
import stat
from collections import deque
from collections.abc import Container, Iterable
from pathlib import Path
from typing import NamedTuple

from panebench.agents.globs import Glob, Positions
from panebench.host.file_hashes import Stamp, file_stamp

Mark = tuple[int, int]  # ctime and inode
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)


class Link(NamedTuple):
    text: str
    changed: int
    folder: str = ""  # the name under which the folder that it leads to was walked


class Entry(NamedTuple):
    """A file, a link, a special file, or a folder of which no other entry tells."""

    name: str  # from the fixed part of its glob down
    stamp: Stamp  # for a link, of what it leads to
    link: Link | None = None

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.stamp[0])

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.stamp[0])

    @property
    def changed(self) -> int:
        """ctime, because `mv` and `cp -p` keep an old mtime."""
        return max(self.stamp[1], self.link.changed if self.link else 0)


def mark_of(path: str) -> Mark:
    try:
        info = os.stat(path)
    except OSError:
        return 0, 0
    return info.st_ctime_ns, info.st_ino


def _bare(mode: int) -> Stamp:
    return mode, 0, 0, 0, 0, 0


def significant(mode: int) -> int:
    """Without the bits that differ between two clones, by the umask or by a folder's group."""
    return mode & ~(0o2022 if stat.S_ISDIR(mode) else 0o022)


class _Folder(NamedTuple):
    path: str  # these three end in a slash, but for the root's empty name
    real: str
    name: str
    positions: Positions
    mode: int | None = None  # if the folder itself may be an entry


class Walk:
    """Each folder is walked once, under its own name if it has one, so links cannot lead in circles."""

    def __init__(self, glob: Glob, skipped: Iterable[Path], known: Container[str] = ()) -> None:
        """`known` are files that need no second look."""
        self.entries: dict[str, Entry] = {}
        self.doubts: list[tuple[str, str]] = []  # each path that we could not look into, and why
        self.marks: dict[str, Mark] = {}  # of the folders and links, which decide what is found
        self._glob, self._known = glob, known
        self._skipped = tuple(_slashed(os.path.realpath(path)) for path in skipped)
        self._walked: dict[tuple[str, Positions], str] = {}
        self._links: deque[tuple[str, Entry, Positions]] = deque()
        self._root = _slashed(os.path.realpath(glob.root))
        if not self._root.startswith(self._skipped):
            self._walk(_Folder(_slashed(str(glob.root)), self._root, "", glob.start))
        while self._links:
            self._follow(*self._links.popleft())

    def _walk(self, top: _Folder) -> None:
        folders = [top]
        while folders:
            folder = folders.pop()
            if self._walked.setdefault((folder.real, folder.positions), folder.name) == folder.name:
                try:
                    folders += self._look_into(folder)
                except OSError as error:
                    self._note(error)

    def _look_into(self, folder: _Folder) -> list[_Folder]:
        """Adds its entries, and gives the folders below it."""
        glob, end, below, is_empty = self._glob, len(self._glob.parts), [], True
        self.marks[folder.path] = mark_of(folder.path)
        step = glob.stepper(folder.positions)
        ours = {path[len(folder.real) : -1] for path in self._skipped if path.startswith(folder.real)}
        exclusions = [
            (each.spec.match_file, _slashed(os.path.relpath(folder.path, each.folder)).removeprefix("./"))
            for each in glob.exclusions
        ]
        for name in sorted(
            glob.listed_in(folder.name) or glob.names(folder.positions) or os.listdir(folder.path)
        ):
            path = folder.path + name
            if path in self._known:
                is_empty = False
                continue
            if name in ours or not (positions := step(name)):
                continue
            try:
                info = os.lstat(path)
            except OSError as error:
                self._note(error)
                continue
            is_folder = stat.S_ISDIR(info.st_mode)
            if exclusions and any(has(f"{above}{name}{'/' * is_folder}") for has, above in exclusions):
                continue
            is_empty = False
            if is_folder:
                mode = info.st_mode if glob.takes_folders and end in positions else None
                if min(positions) < end:
                    below.append(
                        _Folder(f"{path}/", f"{folder.real}{name}/", f"{folder.name}{name}/", positions, mode)
                    )
            elif stat.S_ISLNK(info.st_mode):
                self._add_link(path, folder.name + name, info, positions)
            elif end in positions:
                self.entries[path] = Entry(folder.name + name, file_stamp(info))
        # We make the folders above the store ourselves, and that must change no key.
        if folder.mode and not ours and (is_empty or significant(folder.mode) != stat.S_IFDIR | 0o755):
            self.entries[folder.path[:-1]] = Entry(folder.name, _bare(folder.mode))
        return below

    def _add_link(self, path: str, name: str, info: os.stat_result, positions: Positions) -> None:
        self.marks[path] = mark_of(path)
        text, stamp, end = os.readlink(path), _bare(0), len(self._glob.parts)
        if f"{text}/".startswith(here := _slashed(str(self._glob.folder))):
            text = f"\0{text[len(here) :]}"  # where the project lies does not count
        try:
            stamp = stamp if self._glob.is_mount else file_stamp(os.stat(path))
        except OSError as error:
            self._note(error)
        entry = Entry(name, stamp, Link(text, info.st_ctime_ns))
        if entry.is_folder and min(positions) < end:
            self._links.append((path, entry, positions))
        elif end in positions:
            self.entries[path] = entry

    def _follow(self, path: str, entry: Entry, positions: Positions) -> None:
        real, name = _slashed(os.path.realpath(path)), f"{entry.name}/"
        if real.startswith(self._skipped):
            name = ""
        elif "**" in self._glob.parts and self._is_far_above(real):
            self.doubts.append((path, "is a link to a folder above the project"))
        else:
            self._walk(_Folder(f"{path}/", real, name, positions))
            name = self._walked[real, positions] or "."
        assert entry.link
        self.entries[path] = entry._replace(link=entry.link._replace(folder=name))

    def _is_far_above(self, real: str) -> bool:
        """Such a circle may span the whole disk."""
        below = (self._root, _slashed(os.path.realpath(self._glob.project)))
        return all(path.startswith(real) and path != real for path in below)

    def _note(self, error: OSError) -> None:
        if error.errno not in _ABSENT:
            self.doubts.append((error.filename, "cannot be read"))


def _slashed(path: str) -> str:
    return os.path.join(path, "")
