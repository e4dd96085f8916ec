"""Reads a container's changes from its overlay's upper folder. It is quick, and runs nothing in there.

Only a local engine allows that. The way through the engine, in layer.py, would about double a trivial trial.

A process in the container may swap a folder for a link while we read. So each name is opened from its
folder's descriptor, and no link is followed.
"""

import os
import posixpath
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Self

from panebench.sandbox import snapshot
from panebench.sandbox.snapshot import Entry, Form, Mtimes, SizeCounter, Snapshot, SnapshotError, StoreContent

_MAX_DEPTH = 200
_FORMS: dict[int, Form] = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "folder",
    stat.S_IFLNK: "link",
    stat.S_IFIFO: "pipe",
}


class Overlay:
    """The overlay file system at the root of a container."""

    def __init__(self, pid: int, upper: str, lowers: list[str], prefix: str) -> None:
        self._pid, self._upper, self._lowers, self._prefix = pid, upper, lowers, prefix
        self._uids, self._gids = _read_id_map(pid, "uid_map"), _read_id_map(pid, "gid_map")
        self._hashes: dict[tuple[int, int, int], str] = {}  # by inode, time of change and size

    @classmethod
    def find(cls, pid: int, container_id: str) -> Self | None:
        """Find a container's overlay by its process 1, if that is on this machine and we may read it all."""
        with suppress(OSError):
            mounts = Path(f"/proc/{pid}/mountinfo").read_text(errors="replace")
            # Both engines mount files from a folder that is named after the container.
            for line in mounts.splitlines() if container_id in mounts else ():
                words = line.split()
                if words[4] == "/" and words[-3] == "overlay":
                    options = dict(option.partition("=")[::2] for option in words[-1].split(","))
                    owner = "user" if "userxattr" in options else "trusted"
                    upper, lowers = options.get("upperdir", ""), options.get("lowerdir", "").split(":")
                    if all(map(os.path.isabs, [upper, *lowers])) and (owner == "user" or not os.geteuid()):
                        return cls(pid, upper, lowers, f"{owner}.overlay.")
        return None

    def changes(self, store: StoreContent, *, any_size: bool = False) -> tuple[Snapshot, Mtimes]:
        """Take a snapshot, and return it with the modification times of the writable mounts.

        With `any_size` there are no limits, but a file that alone exceeds them is listed with no content.
        """
        if not any_size:
            for _ in self._walk(SizeCounter()):  # count first, so that nothing too large is kept
                pass
        entries: dict[str, Entry] = {}
        first_paths: dict[int, str] = {}  # by inode
        for path, folder, found in self._walk(SizeCounter(any_size=any_size)):
            entry = self._make_entry(f"/proc/self/fd/{folder}/{posixpath.basename(path)}", found)
            if entry.form == "file" and first_paths.setdefault(found.st_ino, path) != path:
                entry = entry._replace(form="hard link", content=first_paths[found.st_ino], size=0)
            elif entry.form == "file" and entry.size <= snapshot.MAX_BYTES:
                version = (found.st_ino, found.st_ctime_ns, found.st_size)
                if version not in self._hashes:
                    self._hashes[version] = store(_read_file(posixpath.basename(path), folder, found.st_size))
                entry = entry._replace(content=self._hashes[version])
            entries[path] = entry
        mtimes = {}
        for path in snapshot.WRITABLE_MOUNTS:
            with suppress(FileNotFoundError, NotADirectoryError):
                mtimes[path] = os.lstat(f"/proc/{self._pid}/root{path}").st_mtime_ns
        return entries, mtimes

    def _walk(
        self, counter: SizeCounter, path: str = "", parent: int | None = None
    ) -> Iterator[tuple[str, int, os.stat_result]]:
        """Yield each path of the upper folder, with its parent's descriptor and its `lstat`."""
        if path.count("/") > _MAX_DEPTH:
            raise SnapshotError(f"its folders were nested more than {_MAX_DEPTH} deep")
        with _open_no_follow(posixpath.basename(path) or self._upper, parent, os.O_DIRECTORY) as folder:
            inside = {}
            with os.scandir(folder) as names:
                for name in names:
                    if f"{path}/{name.name}" not in snapshot.ENGINE_MOUNTS:
                        found = inside[f"{path}/{name.name}"] = name.stat(follow_symlinks=False)
                        counter.add(found.st_size if stat.S_ISREG(found.st_mode) else 0)
            for child, found in sorted(inside.items()):
                yield child, folder, found
                if stat.S_ISDIR(found.st_mode):
                    yield from self._walk(counter, child, folder)

    def _make_entry(self, place: str, found: os.stat_result) -> Entry:
        """Describe what is at a path of the host, without reading a file's content."""
        if sys.platform != "linux":
            raise OSError("only Linux has overlays")
        if stat.S_ISCHR(found.st_mode) and not found.st_rdev:
            return snapshot.GONE
        form = _FORMS.get(stat.S_IFMT(found.st_mode), "special")
        names = os.listxattr(place, follow_symlinks=False)
        if {f"{self._prefix}metacopy", f"{self._prefix}redirect"} & set(names):
            raise OSError(f"{place} only points to a lower layer")
        opaque = f"{self._prefix}opaque"
        return Entry(
            form,
            stat.S_IMODE(found.st_mode),
            _translate_id(found.st_uid, self._uids),
            _translate_id(found.st_gid, self._gids),
            found.st_mtime_ns,
            found.st_ctime_ns,
            found.st_size if form == "file" else 0,
            os.readlink(place) if form == "link" else "",
            opaque in names and os.getxattr(place, opaque, follow_symlinks=False) == b"y",
            any(map(snapshot.is_user_attribute, names)),
        )

    def originals(self, paths: Iterable[str], store: StoreContent) -> Snapshot:
        """Return the entries that the image has at these paths."""

        @cache
        def versions(path: str) -> list[tuple[str, Entry]]:
            """List the layers that have the path, with its entry, from the top. No link is followed."""
            if path == "/":
                return [(lower, Entry("folder")) for lower in self._lowers]
            shown: list[tuple[str, Entry]] = []
            for lower, parent in versions(posixpath.dirname(path)):
                with suppress(FileNotFoundError):
                    if parent.form == "folder":
                        last = self._make_entry(lower + path, os.lstat(lower + path))
                        shown.append((lower, last))
                        if last.form != "folder" or last.is_opaque:
                            break
            return shown

        found = {}
        for path in paths:
            for lower, entry in versions(path)[:1]:
                if entry.form == "file" and entry.size <= snapshot.MAX_ORIGINAL_BYTES:
                    entry = entry._replace(content=store(_read_file(lower + path, None, entry.size)))
                if entry != snapshot.GONE:
                    found[path] = entry
        return found


@contextmanager
def _open_no_follow(name: str, folder: int | None, flags: int) -> Iterator[int]:
    """Yield a descriptor for reading a name in that folder. Raise if the name is a link."""
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | flags, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _read_file(name: str, folder: int | None, size: int) -> bytes:
    """Read a file of a known size, and raise if it has shrunk or is no regular file any more."""
    with _open_no_follow(name, folder, os.O_NONBLOCK) as descriptor:
        data = os.read(descriptor, size) if stat.S_ISREG(os.fstat(descriptor).st_mode) else b""
    if len(data) != size:
        raise SnapshotError("its files changed while they were read")
    return data


def _read_id_map(pid: int, name: str) -> list[list[int]]:
    """Read a process's uid_map or gid_map. Each range is the first id inside, that outside, and a count."""
    return [list(map(int, line.split())) for line in Path(f"/proc/{pid}/{name}").read_text().splitlines()]


def _translate_id(outside: int, ranges: list[list[int]]) -> int:
    """Translate a uid or gid of the host into the container's."""
    return next((first + outside - start for first, start, n in ranges if 0 <= outside - start < n), outside)
