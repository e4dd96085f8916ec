"""Walks the disk for the files, links and folders that a glob matches. It opens no file."""

import errno
import os
import stat
from collections import deque
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

from panebench.agents.globs import EVERYTHING, Glob, Positions
from panebench.host.file_hashes import Stamp, file_stamp

Mark = tuple[int, int]  # ctime and inode
_USUAL_FOLDER = stat.S_IFDIR | 0o755
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)


class Link(NamedTuple):
    text: str
    changed: int
    folder: str = ""  # the name under which the folder that it leads to was walked


class Entry(NamedTuple):
    """A file, a link, a special file, or a folder that is empty or has an unusual mode."""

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
        """Return its ctime, since `mv` and `cp -p` keep an old mtime."""
        return max(self.stamp[1], self.link.changed if self.link else 0)


def read_mark(path: str) -> Mark:
    """Return the ctime and inode of a path, which differ after any change to it."""
    try:
        info = os.stat(path)
    except OSError:
        return 0, 0
    return info.st_ctime_ns, info.st_ino


def significant_mode(mode: int) -> int:
    """Return a mode without the bits that differ between two clones, by the umask or a folder's group."""
    return mode & ~(0o2022 if stat.S_ISDIR(mode) else 0o022)


class _Folder(NamedTuple):
    path: str  # these three end in a slash, but for the root's empty name
    real: str
    name: str
    positions: Positions
    mode: int | None = None  # if the folder itself may be an entry


class Walk:
    """The matches of one glob. Each folder is walked only once, so links cannot lead in circles."""

    def __init__(self, glob: Glob, skipped: tuple[str, ...], known: Container[str] = ()) -> None:
        """Walk the glob's root, except for `skipped` (see `real_prefix`) and the `known` files."""
        self.entries: dict[str, Entry] = {}
        self.doubts: list[tuple[str, str]] = []  # each path that we could not look into, and why
        self.marks: dict[str, Mark] = {}  # of the folders and links, which decide what is found
        self._glob, self._skipped, self._known = glob, skipped, known
        self._walked: dict[tuple[str, Positions], str] = {}
        self._links: deque[tuple[str, Entry, Positions]] = deque()
        self._root = real_prefix(glob.root)
        if not self._root.startswith(self._skipped):
            self._walk(_Folder(os.path.join(glob.root, ""), self._root, "", glob.start))
        while self._links:
            self._follow_link(*self._links.popleft())

    @property
    def has_file(self) -> bool:
        return any(entry.is_file for entry in self.entries.values())

    def _walk(self, top: _Folder) -> None:
        """Scan a folder and those below it, except for any that was scanned under another name."""
        folders = [top]
        while folders:
            folder = folders.pop()
            if self._walked.setdefault((folder.real, folder.positions), folder.name) == folder.name:
                try:
                    folders += self._scan_folder(folder)
                except OSError as error:
                    self._note_error(error)

    def _scan_folder(self, folder: _Folder) -> list[_Folder]:
        """Add the folder's matches to `entries`, and return its subfolders that may hold more."""
        glob = self._glob
        end = len(glob.parts)
        takes_folders = glob.parts[-2:] == EVERYTHING and glob.only is None  # even an empty one counts then
        below = []
        is_empty = True
        self.marks[folder.path] = read_mark(folder.path)
        skipped = {path[len(folder.real) : -1] for path in self._skipped if path.startswith(folder.real)}
        exclusions = [
            (spec, f"{os.path.relpath(folder.path, base)}/".removeprefix("./"))
            for base, spec in glob.exclusions
        ]
        names = glob.allowed_names.get(folder.name) or glob.literal_names(folder.positions)
        for name in sorted(names or os.listdir(folder.path)):
            path = folder.path + name
            if path in self._known:
                is_empty = False
                continue
            if name in skipped or not (positions := glob.advance(folder.positions, name)):
                continue
            try:
                info = os.lstat(path)
            except OSError as error:
                self._note_error(error)
                continue
            is_folder = stat.S_ISDIR(info.st_mode)
            spelling = f"{name}/" if is_folder else name
            if exclusions and any(spec.match_file(above + spelling) for spec, above in exclusions):
                continue
            is_empty = False
            if is_folder:
                mode = info.st_mode if takes_folders and end in positions else None
                inner = _Folder(f"{path}/", folder.real + spelling, folder.name + spelling, positions, mode)
                if min(positions) < end:
                    below.append(inner)
            elif stat.S_ISLNK(info.st_mode):
                self._add_link(path, folder.name + name, info, positions)
            elif end in positions:
                self.entries[path] = Entry(folder.name + name, file_stamp(info))
        # We make the folders above the store ourselves, and that must change no key.
        if folder.mode and not skipped and (is_empty or significant_mode(folder.mode) != _USUAL_FOLDER):
            self.entries[folder.path[:-1]] = Entry(folder.name, (folder.mode, 0, 0, 0, 0, 0))
        return below

    def _add_link(self, path: str, name: str, info: os.stat_result, positions: Positions) -> None:
        """Add a link to `entries`, or queue it if it leads to a folder that may hold more matches."""
        self.marks[path] = read_mark(path)
        text = os.readlink(path)
        here = os.path.join(self._glob.folder, "")
        if f"{text}/".startswith(here):
            text = f"\0{text[len(here) :]}"  # where the project lies does not count
        stamp = (0, 0, 0, 0, 0, 0)  # unless it leads somewhere
        try:
            stamp = stamp if self._glob.is_mount else file_stamp(os.stat(path))
        except OSError as error:
            self._note_error(error)
        entry = Entry(name, stamp, Link(text, info.st_ctime_ns))
        end = len(self._glob.parts)
        if entry.is_folder and min(positions) < end:
            self._links.append((path, entry, positions))
        elif end in positions:
            self.entries[path] = entry

    def _follow_link(self, path: str, entry: Entry, positions: Positions) -> None:
        """Walk the folder that a link leads to, and record under which name that folder was walked."""
        real, name = real_prefix(path), f"{entry.name}/"
        inner = (self._root, real_prefix(self._glob.project))
        is_above = all(each.startswith(real) and each != real for each in inner)  # it may be the whole disk
        if real.startswith(self._skipped):
            name = ""
        elif "**" in self._glob.parts and is_above:
            self.doubts.append((path, "is a link to a folder above the project"))
        else:
            self._walk(_Folder(f"{path}/", real, name, positions))
            name = self._walked[real, positions] or "."
        assert entry.link
        self.entries[path] = entry._replace(link=entry.link._replace(folder=name))

    def _note_error(self, error: OSError) -> None:
        """Record a doubt, unless the error only says that nothing is there."""
        if error.errno not in _ABSENT:
            self.doubts.append((error.filename, "cannot be read"))


def real_prefix(path: Path | str) -> str:
    """Resolve a path and add a slash, so that `startswith` tells whether another lies under it."""
    return os.path.join(os.path.realpath(path), "")
