"""Reads a container's changes from its overlay's upper folder. It is quick, and runs nothing in there.

A process in the container may swap a folder for a link while we read. So each name is opened from its
folder's descriptor, and no link is followed.
"""

import os
import posixpath
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Self

from panebench.sandbox.snapshot import (
    GONE,
    MAX_ORIGINAL_BYTES,
    MOUNTED,
    WATCHED,
    Allowance,
    Entry,
    Form,
    Keep,
    Mtimes,
    Snapshot,
    SnapshotError,
    is_own_attribute,
)

_MOST_DEPTH = 200
_FORMS: dict[int, Form] = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "folder",
    stat.S_IFLNK: "link",
    stat.S_IFIFO: "pipe",
}


class Indirect(OSError):
    """The upper folder only points to a lower one, as with the overlay's metacopy or redirect_dir."""


class Overlay:
    def __init__(self, pid: int, upper: str, lowers: list[str], prefix: str) -> None:
        self._pid, self._upper, self._lowers, self._prefix = pid, upper, lowers, prefix
        self._uids, self._gids = _id_map(pid, "uid_map"), _id_map(pid, "gid_map")
        self._hashes: dict[tuple[int, int, int], str] = {}  # by inode, time of change and size

    @classmethod
    def of(cls, pid: int) -> Self | None:
        """Under that process. None if its root is no overlay whose marks we can read."""
        with suppress(OSError):
            for line in Path(f"/proc/{pid}/mountinfo").read_text(errors="replace").splitlines():
                words = line.split()
                if words[4] == "/" and words[-3] == "overlay":
                    options = dict(option.partition("=")[::2] for option in words[-1].split(","))
                    owner = "user" if "userxattr" in options else "trusted"
                    upper, lowers = options.get("upperdir", ""), options.get("lowerdir", "").split(":")
                    if all(map(os.path.isabs, [upper, *lowers])) and (owner == "user" or not os.geteuid()):
                        return cls(pid, upper, lowers, f"{owner}.overlay.")
        return None

    def changes(self, keep: Keep) -> tuple[Snapshot, Mtimes]:
        for _ in self._walk(Allowance()):  # so that nothing is kept of what turns out too large
            pass
        entries: dict[str, Entry] = {}
        firsts: dict[int, str] = {}  # by inode
        for path, folder, found in self._walk(Allowance()):
            entry = self._entry(f"/proc/self/fd/{folder}/{posixpath.basename(path)}", found)
            if entry.form == "file" and (first := firsts.setdefault(found.st_ino, path)) != path:
                entry = entry._replace(form="hard link", content=first, size=0)
            elif entry.form == "file":
                version = (found.st_ino, found.st_ctime_ns, found.st_size)
                if version not in self._hashes:
                    self._hashes[version] = keep(_read(posixpath.basename(path), folder, found.st_size))
                entry = entry._replace(content=self._hashes[version])
            entries[path] = entry
        return entries, self._times()

    def _times(self) -> Mtimes:
        times = {}
        for path in WATCHED:
            with suppress(FileNotFoundError, NotADirectoryError):
                times[path] = os.lstat(f"/proc/{self._pid}/root{path}").st_mtime_ns
        return times

    def _walk(
        self, allowance: Allowance, path: str = "", parent: int | None = None
    ) -> Iterator[tuple[str, int, os.stat_result]]:
        """Each path, with its folder's descriptor."""
        if path.count("/") > _MOST_DEPTH:
            raise SnapshotError(f"its folders were nested more than {_MOST_DEPTH} deep")
        with _opened(posixpath.basename(path) or self._upper, parent, os.O_DIRECTORY) as folder:
            inside = {}
            with os.scandir(folder) as names:
                for name in names:
                    if f"{path}/{name.name}" not in MOUNTED:
                        found = inside[f"{path}/{name.name}"] = name.stat(follow_symlinks=False)
                        allowance.spend(found.st_size if stat.S_ISREG(found.st_mode) else 0)
            for child, found in sorted(inside.items()):
                yield child, folder, found
                if stat.S_ISDIR(found.st_mode):
                    yield from self._walk(allowance, child, folder)

    def _entry(self, place: str, found: os.stat_result) -> Entry:
        """Without a file's content."""
        if stat.S_ISCHR(found.st_mode) and not found.st_rdev:
            return GONE
        form = _FORMS.get(stat.S_IFMT(found.st_mode), "special")
        names = os.listxattr(place, follow_symlinks=False)
        if {f"{self._prefix}metacopy", f"{self._prefix}redirect"} & set(names):
            raise Indirect(place)
        opaque = f"{self._prefix}opaque"
        return Entry(
            form,
            stat.S_IMODE(found.st_mode),
            _inside(found.st_uid, self._uids),
            _inside(found.st_gid, self._gids),
            found.st_mtime_ns,
            found.st_ctime_ns,
            found.st_size if form == "file" else 0,
            os.readlink(place) if form == "link" else "",
            opaque in names and os.getxattr(place, opaque, follow_symlinks=False) == b"y",
            any(map(is_own_attribute, names)),
        )

    def originals(self, paths: Iterable[str], keep: Keep) -> Snapshot:
        """Those of the paths that the image has."""

        @cache
        def versions(path: str) -> list[tuple[str, Entry]]:
            """The layers that show it, from the top. Only a real folder is looked into."""
            if path == "/":
                return [(lower, Entry("folder")) for lower in self._lowers]
            shown: list[tuple[str, Entry]] = []
            for lower, parent in versions(posixpath.dirname(path)):
                with suppress(FileNotFoundError):
                    if parent.form == "folder":
                        shown.append((lower, last := self._entry(lower + path, os.lstat(lower + path))))
                        if last.form != "folder" or last.is_anew:
                            break
            return shown

        found = {}
        for path in paths:
            for lower, entry in versions(path)[:1]:
                if entry.form == "file" and entry.size <= MAX_ORIGINAL_BYTES:
                    entry = entry._replace(content=keep(_read(lower + path, None, entry.size)))
                if entry != GONE:
                    found[path] = entry
        return found


@contextmanager
def _opened(name: str, folder: int | None, flags: int) -> Iterator[int]:
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | flags, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _read(name: str, folder: int | None, size: int) -> bytes:
    with _opened(name, folder, os.O_NONBLOCK) as descriptor:
        data = os.read(descriptor, size) if stat.S_ISREG(os.fstat(descriptor).st_mode) else b""
    if len(data) != size:
        raise SnapshotError("its files changed while they were read")
    return data


def _id_map(pid: int, name: str) -> list[list[int]]:
    return [list(map(int, line.split())) for line in Path(f"/proc/{pid}/{name}").read_text().splitlines()]


def _inside(outside: int, ranges: list[list[int]]) -> int:
    """A user's or group's number, as the container sees it."""
    return next((first + outside - start for first, start, n in ranges if 0 <= outside - start < n), outside)
