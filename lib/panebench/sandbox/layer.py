"""A container's own layer of files: read into a snapshot, and written from one."""

import io
import re
import tarfile
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from shlex import quote

from panebench.errors import RigError
from panebench.sandbox import transfer
from panebench.sandbox.container import Container
from panebench.sandbox.listed import Listed
from panebench.sandbox.overlay import Overlay
from panebench.sandbox.snapshot import Entry, Keep, Snapshot, Times
from panebench.sandbox.snippets import Snippet
from panebench.script import Script

_MAKE_WAY = Script(__file__, "make_way.sh")
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_TYPES = {
    "file": tarfile.REGTYPE,
    "folder": tarfile.DIRTYPE,
    "link": tarfile.SYMTYPE,
    "hard link": tarfile.LNKTYPE,
    "pipe": tarfile.FIFOTYPE,
}


class Layer:
    """Whoever is not root may not open all of an overlay, and not every engine has one."""

    def __init__(self, container: Container, image: str, keep: Keep) -> None:
        self._container, self._keep = container, keep
        self._listed = Listed(container, image)

    @cached_property
    def _overlay(self) -> Overlay | None:
        return Overlay.of(init.pid) if (init := self._container.init) else None

    def changes(self) -> tuple[Snapshot, Times]:
        with suppress(OSError):
            if self._overlay:
                return self._overlay.changes(self._keep)
        return self._listed.changes(self._keep)

    def originals(self, changed: Snapshot) -> Snapshot:
        """Those of the paths that the image has."""
        with suppress(OSError):
            if self._overlay:
                return self._overlay.originals(changed, self._keep)
        return self._listed.originals(changed, self._keep)


def restore(container: Container, snapshot: Snapshot, read: Callable[[str], bytes]) -> None:
    """`read` gives the content with that hash."""
    words = " ".join(f"{_way(entry)} {_word(path)}" for path, entry in snapshot.items())
    (made,) = container.run([Snippet("removing files", f"set -- {words}\n{_MAKE_WAY.text}")], user="0")
    if not made.ok:
        raise RigError(f"the snapshot cannot be restored: {made.explain()}")
    if any(entry.form in _TYPES for entry in snapshot.values()):  # podman refuses an empty archive
        transfer.unpack(partial(_write_archive, snapshot, read), container.name)


def _way(entry: Entry) -> str:
    if entry.form == "gone" or entry.is_anew:
        return "gone"
    return "folder" if entry.form == "folder" else "other"


def _word(path: str) -> str:
    """A name that is no UTF-8 is never safe for `quote`, so it stands in single quotes."""
    return _NOT_UTF8.sub(lambda byte: f"'\"$(printf '\\{ord(byte[0]) - 0xDC00:o}')\"'", quote(path))


def _write_archive(snapshot: Snapshot, read: Callable[[str], bytes], archive: tarfile.TarFile) -> None:
    archive.format = tarfile.PAX_FORMAT  # for fractions of a second
    for path, entry in snapshot.items():
        if entry.form in _TYPES:
            data = read(entry.content) if entry.form == "file" else b""
            archive.addfile(_header(path, entry, len(data)), io.BytesIO(data))


def _header(path: str, entry: Entry, size: int) -> tarfile.TarInfo:
    header = tarfile.TarInfo(path.lstrip("/"))
    header.type, header.size = _TYPES[entry.form], size
    header.mode, header.uid, header.gid = entry.mode, entry.uid, entry.gid
    header.linkname = {"link": entry.content, "hard link": entry.content.lstrip("/")}.get(entry.form, "")
    seconds, nanoseconds = divmod(abs(entry.modified), 10**9)
    header.pax_headers = {"mtime": f"{'-' * (entry.modified < 0)}{seconds}.{nanoseconds:09}"}
    return header
