"""A container's own layer of files: read into a snapshot, and written from one."""

import io
import os
import posixpath
import re
import tarfile
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property, partial
from shlex import quote

from panebench.errors import RigError
from panebench.sandbox import cli, transfer
from panebench.sandbox.container import Container, Sandbox, fresh_container
from panebench.sandbox.overlay import Overlay
from panebench.sandbox.snapshot import (
    GONE,
    MAX_ORIGINAL_BYTES,
    MOST_BYTES,
    MOST_ENTRIES,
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

    def changes(self) -> tuple[Snapshot, Mtimes]:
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


_PACK = Script(__file__, "pack.sh")
_MADE_AT_THE_START = "/etc/hostname"
_XATTR = "SCHILY.xattr."
_FORMS: dict[bytes, Form] = {
    tarfile.REGTYPE: "file",
    tarfile.DIRTYPE: "folder",
    tarfile.SYMTYPE: "link",
    tarfile.LNKTYPE: "hard link",
    tarfile.FIFOTYPE: "pipe",
}


class Listed:
    def __init__(self, container: Container, image: str) -> None:
        self._container, self._image = container, image
        self._added: set[str] = set()

    def changes(self, keep: Keep) -> tuple[Snapshot, Mtimes]:
        kinds = self._kinds()
        self._added = {path for path, kind in kinds.items() if kind == "A"}
        packed = _packed(self._container, list(kinds), keep, MOST_BYTES, WATCHED)
        entries: dict[str, Entry] = {}
        for path, kind in kinds.items():
            if entries.get(posixpath.dirname(path), Entry("folder")).form != "folder":
                continue
            if not (entry := packed.get(path)):  # tar passes over a socket, and a name that the list garbled
                entry = GONE if kind == "D" else Entry("special")
            # podman lists a folder that was removed and made again as deleted.
            entries[path] = entry._replace(is_anew=kind == "D" and entry.form == "folder")
        return entries, {path: packed[path].modified for path in WATCHED if path in packed}

    def _kinds(self) -> dict[str, str]:
        """By path: Added, Changed or Deleted."""
        kinds, allowance = {}, Allowance()
        for line in filter(None, cli.call("diff", "--", self._container.name).split("\n")):
            allowance.spend()
            if not line.startswith(("A /", "C /", "D /")):
                raise SnapshotError("a file's name held a line break")
            if line[0] == "D" and "\ufffd" in line:
                raise SnapshotError("a deleted file's name was no UTF-8")
            kinds[line[2:]] = line[0]
        kinds = dict.fromkeys(self._touched(), "C") | kinds
        mounted = tuple(f"{path}/" for path in MOUNTED)
        kinds = {path: kind for path, kind in kinds.items() if not f"{path}/".startswith(mounted)}
        return dict(sorted(kinds.items(), key=lambda item: item[0].split("/")))

    def _touched(self) -> list[str]:
        """The engine's list passes over a file with its old size and time, as when two such are swapped."""
        find = ("find", "/", "-xdev", "!", "-type", "d", "-cnewer", _MADE_AT_THE_START, "-print0")
        return cli.call("exec", "--user=0", "--", self._container.name, *find).split("\0")[:-1]

    def originals(self, changed: Snapshot, keep: Keep) -> Snapshot:
        """Those of the paths that the image has. A folder is taken to have been as it is."""
        found = {path: entry for path, entry in changed.items() if path not in self._added}
        if wanted := [path for path, entry in found.items() if entry.form != "folder"]:
            with fresh_container(Sandbox(self._image)) as pristine:
                packed = _packed(pristine, wanted, keep, MAX_ORIGINAL_BYTES, WATCHED[:1])
            found |= {path: packed.get(path, Entry("special")) for path in wanted}
        return found


def _packed(
    container: Container, paths: Sequence[str], keep: Keep, most: int, last: Sequence[str]
) -> dict[str, Entry]:
    """Keeps files of up to `most` bytes. The first of `last` is always there, and proves the rest whole."""
    names = b"".join(os.fsencode(path) + b"\0" for path in (*paths, *last))
    command = ("exec", "-i", "--user=0", "--", container.name, "sh", "-c", _PACK.text, "sh")
    members, allowance = [], Allowance()
    with tempfile.TemporaryFile() as file:
        cli.start(*command, str(MOST_BYTES + 8192 * MOST_ENTRIES), _in=names, _out=file, _timeout=120)
        file.seek(0)
        with suppress(tarfile.TarError), tarfile.open(fileobj=file, mode="r:") as archive:
            for member in archive:
                allowance.spend(member.size)
                members.append(member)
            if last[0] in {member.name for member in members}:
                kept = {m.name for m in members if m.size <= most} - set(last)
                return {m.name: _entry(m, archive, keep if m.name in kept else None) for m in members}
    raise SnapshotError("its files could not be packed, which takes GNU tar in the image")


def _entry(member: tarfile.TarInfo, archive: tarfile.TarFile, keep: Keep | None) -> Entry:
    form, headers = _FORMS.get(member.type, "special"), member.pax_headers
    file = archive.extractfile(member) if form == "file" else None
    modified, changed = (int(Decimal(headers.get(n, member.mtime)) * 10**9) for n in ("mtime", "ctime"))
    return Entry(
        form,
        member.mode,
        member.uid,
        member.gid,
        modified,
        changed,
        member.size,
        keep(file.read()) if keep and file else member.linkname,
        has_attributes=any(is_own_attribute(n.removeprefix(_XATTR)) for n in headers if n.startswith(_XATTR)),
    )
