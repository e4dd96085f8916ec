"""Defines a snapshot: the files in which a container differs from its image.

An agent chose the paths, so on the host they are only text, and contents are stored under their hashes.
"""

import os
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

MAX_BYTES = 256 * 2**20
MAX_ENTRIES = 20_000
MAX_ORIGINAL_BYTES = 2**20  # of a file of the image that is kept for a diff
MAX_PATH_BYTES = 4000  # no engine can unpack a path much longer
WITHHELD = ""  # in place of the hash of a file that holds a secret
_NETWORK_FILES = ("/etc/hosts", "/etc/hostname", "/etc/resolv.conf")
# The engine mounts these, so they are no part of the image or of a snapshot.
ENGINE_MOUNTS = ("/dev", "/proc", "/sys", "/run/.containerenv", *_NETWORK_FILES)
# Those that a program can write to. Their modification times show whether one has.
WRITABLE_MOUNTS = ("/dev", "/dev/shm", *_NETWORK_FILES)

Form = Literal["file", "folder", "link", "hard link", "pipe", "special", "gone"]
StoreContent = Callable[[bytes], str]  # stores a file's content, and returns its hash


class Entry(NamedTuple):
    form: Form
    mode: int = 0
    uid: int = 0
    gid: int = 0
    modified: int = 0  # in nanoseconds
    changed: int = 0  # likewise. It cannot be restored, but tells whether anything has touched the file.
    size: int = 0
    content: str = ""  # a file's hash, or a link's target
    is_opaque: bool = False  # of a folder: it hides all that the image has in it
    has_attributes: bool = False  # extended ones, such as an ACL, which are not kept

    @property
    def is_restorable(self) -> bool:
        return self.form != "special" and not self.has_attributes

    @property
    def is_withheld(self) -> bool:
        """Return whether this is a file whose content was not stored, since it holds a secret."""
        return self.form == "file" and self.content == WITHHELD


GONE = Entry("gone")
Snapshot = Mapping[str, Entry]  # by absolute path, each folder before what it holds
Mtimes = Mapping[str, int]  # of WRITABLE_MOUNTS


class SnapshotError(Exception):
    """No snapshot can be taken. The message is a clause that says why."""


class SizeCounter:
    """Counts the entries and bytes of a snapshot, and raises once there are too many, unless `any_size`."""

    def __init__(self, *, any_size: bool = False) -> None:
        self._entries = self._bytes = 0
        self._any_size = any_size

    def add(self, size: int = 0) -> None:
        self._entries += 1
        self._bytes += size
        if self._entries > MAX_ENTRIES and not self._any_size:
            raise SnapshotError(f"more than {MAX_ENTRIES:,} files differed from the image")
        if self._bytes > MAX_BYTES and not self._any_size:
            raise SnapshotError(f"more than {MAX_BYTES // 2**20} MiB of files differed from the image")


def is_user_attribute(name: str) -> bool:
    """Return whether a program set this extended attribute, and not the file system or the engine."""
    return not name.startswith(("trusted.overlay.", "user.overlay.", "security.selinux"))


def changes_since(before: Snapshot, after: Snapshot) -> Snapshot:
    """Return the snapshot that turns a container that has `before` into one that has `after`."""
    delta = {path: GONE for path in before if path not in after}
    # A folder that was moved away and back is opaque, with files that seem untouched.
    emptied: set[str] = set()
    for path, entry in after.items():
        is_lost = path.rpartition("/")[0] in emptied
        if entry.form == "folder":
            delta[path] = entry._replace(is_opaque=entry.is_opaque and not before.get(path, GONE).is_opaque)
            if is_lost or delta[path].is_opaque:
                emptied.add(path)
        elif is_lost or entry != before.get(path) or (entry.form == "hard link" and entry.content in delta):
            delta[path] = entry
    return delta


def restorable_part(snapshot: Snapshot) -> Snapshot:
    """Return the snapshot without the entries that cannot be unpacked, so that the others can be."""
    lost = {path for path, entry in snapshot.items() if entry.is_withheld}
    lost |= {path for path in snapshot if len(os.fsencode(path)) > MAX_PATH_BYTES}
    lost |= {path for path, entry in snapshot.items() if entry.form == "hard link" and entry.content in lost}
    return {path: entry for path, entry in snapshot.items() if path not in lost}
