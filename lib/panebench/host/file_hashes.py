"""Hashes files' contents. A cache by stamp (times, size and inode) saves reading an unchanged file."""

import hashlib
import marshal
import os
import re
import stat
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from panebench.host import ownership
from panebench.values import digest

Stamp = tuple[int, int, int, int, int, int]  # mode, ctime, mtime, size, inode, device
RECORD = "record:"  # prefixes the hash of a file that is a run record
_RECORD_START = re.compile(rb'\{\s+"format": \d+,\s+"ts": "[^"]+",\s+"model": ')
_SECOND = 10**9
_CHUNK = 2**18
# Below both of these, hashing the files again is quicker than reading a cache.
_FEW_FILES, _FEW_BYTES = 200, 2**23


def file_stamp(info: os.stat_result) -> Stamp:
    """Return the facts about a file that change whenever its content does."""
    if stat.S_ISREG(info.st_mode):
        return info.st_mode, info.st_ctime_ns, info.st_mtime_ns, info.st_size, info.st_ino, info.st_dev
    return info.st_mode, 0, 0, 0, 0, 0  # a folder's times change with files that we ignore


def is_settled(changed: int, now: int) -> bool:
    """Return whether a ctime is so old that any edit from `now` on must give another.

    Some file systems count only every other second.
    """
    return changed < now - (_SECOND // 10 if changed % _SECOND else 3 * _SECOND)


class FileHashes:
    """The hashes of the files that were read so far, by stamp."""

    def __init__(self, cache_name: object = None) -> None:
        """Start from the cache that this JSON value names, if any. A damaged one counts as empty."""
        self._cache = ownership.runtime_folder() / "hashes" / digest(cache_name) if cache_name else None
        self._known: dict[Stamp, str] = {}
        self._has_new_hashes = False
        with suppress(OSError, ValueError, EOFError):
            data = self._cache.read_bytes() if self._cache else b""
            if hashlib.sha256(data[32:]).digest() == data[:32]:
                self._known = marshal.loads(data[32:])

    def save(self, in_use: Iterable[Stamp]) -> None:
        """Write the hashes that are still in use to the cache, if there are enough to be worth it."""
        if not (self._cache and self._has_new_hashes):
            return
        kept = {stamp: self._known[stamp] for stamp in in_use if stamp in self._known}
        if len(kept) > _FEW_FILES or sum(stamp[3] for stamp in kept) > _FEW_BYTES:
            data = marshal.dumps(kept)
            with suppress(OSError):
                self._cache.parent.mkdir(exist_ok=True)
                with tempfile.TemporaryDirectory(dir=self._cache.parent) as folder:
                    Path(folder, "new").write_bytes(hashlib.sha256(data).digest() + data)
                    Path(folder, "new").replace(self._cache)

    def hash_file(self, path: str, stamp: Stamp) -> str:
        """Return the hash of a file's content, from the cache if its stamp is there."""
        return self._known.get(stamp) or self._read_and_hash(path)

    def _read_and_hash(self, path: str) -> str:
        now = time.time_ns()
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # it may have become a FIFO meanwhile
        try:
            stamp = file_stamp(os.fstat(descriptor))
            head = os.read(descriptor, _CHUNK) if stat.S_ISREG(stamp[0]) else b""
            summed = hashlib.sha256(head)
            while head and (chunk := os.read(descriptor, _CHUNK)):
                summed.update(chunk)
        finally:
            os.close(descriptor)
        found = f"{RECORD if _RECORD_START.match(head) else ''}{summed.hexdigest()[:32]}"
        if stamp[3] and is_settled(stamp[1], now):  # a file in /proc has no size, and changes under one stamp
            self._known[stamp] = found
            self._has_new_hashes = True
        return found
