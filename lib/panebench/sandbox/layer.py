"""Takes a snapshot of a container's files, and restores one into another container."""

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
from panebench.sandbox import cli, snapshot, transfer
from panebench.sandbox.container import Container, Sandbox, fresh_container
from panebench.sandbox.overlay import Overlay
from panebench.sandbox.snapshot import Entry, Form, Mtimes, SizeCounter, Snapshot, SnapshotError, StoreContent
from panebench.sandbox.snippets import Snippet
from panebench.script import Script

_MAKE_WAY = Script(__file__, "make_way.sh")
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_TYPES: dict[Form, bytes] = {
    "file": tarfile.REGTYPE,
    "folder": tarfile.DIRTYPE,
    "link": tarfile.SYMTYPE,
    "hard link": tarfile.LNKTYPE,
    "pipe": tarfile.FIFOTYPE,
}
_PACK = Script(__file__, "pack.sh")
_AS_OLD_AS_THE_CONTAINER = "/etc/hostname"
_MAX_TAR_BYTES = snapshot.MAX_BYTES + 8192 * snapshot.MAX_ENTRIES  # with room for the headers
_MAX_LARGE_TAR_BYTES = 4 * 2**30  # with `any_size`, since the archive lies in a temporary file
_XATTR = "SCHILY.xattr."
_FORMS = {kind: form for form, kind in _TYPES.items()}


class Layer:
    """Reads a container's changes from its overlay if we may open that, and otherwise through the engine."""

    def __init__(self, container: Container, image: str, store: StoreContent, *, any_size: bool) -> None:
        """With `any_size` the limits of size are lifted, for snapshots that are not stored."""
        self._container, self._store, self._any_size = container, store, any_size
        self._diff = EngineDiff(container, image, any_size=any_size)

    @cached_property
    def _overlay(self) -> Overlay | None:
        state = self._container.state()
        return Overlay.find(state.pid, state.id) if state and state.running else None

    def changes(self) -> tuple[Snapshot, Mtimes]:
        """Take a snapshot, and return it with the modification times of the writable mounts."""
        with suppress(OSError):
            if self._overlay:
                return self._overlay.changes(self._store, any_size=self._any_size)
        return self._diff.changes(self._store)

    def originals(self, changed: Snapshot) -> Snapshot:
        """Return the entries that the image has at the paths of `changed`."""
        with suppress(OSError):
            if self._overlay:
                return self._overlay.originals(changed, self._store)
        return self._diff.originals(changed, self._store)


class EngineDiff:
    """Reads a container's changes the slow way: the engine lists them, and tar packs them."""

    def __init__(self, container: Container, image: str, *, any_size: bool = False) -> None:
        self._container, self._image, self._any_size = container, image, any_size
        self._added: set[str] = set()

    def changes(self, store: StoreContent) -> tuple[Snapshot, Mtimes]:
        """Take a snapshot, and return it with the modification times of the writable mounts."""
        kinds = self._list_changes()
        self._added = {path for path, kind in kinds.items() if kind == "A"}
        packed = self._read_with_tar(self._container, list(kinds), store, snapshot.MAX_BYTES)
        entries: dict[str, Entry] = {}
        for path, kind in kinds.items():
            if entries.get(posixpath.dirname(path), Entry("folder")).form != "folder":
                continue
            if not (entry := packed.get(path)):  # tar passes over a socket, and a name that the list garbled
                entry = snapshot.GONE if kind == "D" else Entry("special")
            # podman lists a folder that was removed and made again as deleted.
            entries[path] = entry._replace(is_opaque=kind == "D" and entry.form == "folder")
        return entries, {path: packed[path].modified for path in snapshot.WRITABLE_MOUNTS if path in packed}

    def _list_changes(self) -> dict[str, str]:
        """Map each changed path to "A" for added, "C" for changed or "D" for deleted."""
        kinds = {}
        counter = SizeCounter(any_size=self._any_size)
        for line in filter(None, cli.call("diff", "--", self._container.name).split("\n")):
            counter.add()
            if not line.startswith(("A /", "C /", "D /")):
                raise SnapshotError("a file's name held a line break")
            if line[0] == "D" and "\ufffd" in line:
                raise SnapshotError("a deleted file's name was no UTF-8")
            kinds[line[2:]] = line[0]
        # The engine misses a file that has kept its size and mtime, so look for a new ctime too.
        find = ("find", "/", "-xdev", "!", "-type", "d", "-cnewer", _AS_OLD_AS_THE_CONTAINER, "-print0")
        touched = cli.call("exec", "--user=0", "--", self._container.name, *find).split("\0")[:-1]
        kinds = dict.fromkeys(touched, "C") | kinds
        mounted = tuple(f"{path}/" for path in snapshot.ENGINE_MOUNTS)
        kinds = {path: kind for path, kind in kinds.items() if not f"{path}/".startswith(mounted)}
        return dict(sorted(kinds.items(), key=lambda item: item[0].split("/")))

    def originals(self, changed: Snapshot, store: StoreContent) -> Snapshot:
        """Return the image's entries at these paths. Folders are taken as they are now."""
        found = {path: entry for path, entry in changed.items() if path not in self._added}
        if wanted := [path for path, entry in found.items() if entry.form != "folder"]:
            with fresh_container(Sandbox(self._image)) as pristine:
                packed = self._read_with_tar(pristine, wanted, store, snapshot.MAX_ORIGINAL_BYTES)
            found |= {path: packed.get(path, Entry("special")) for path in wanted}
        return found

    def _read_with_tar(
        self, source: Container, paths: Sequence[str], store: StoreContent, max_bytes: int
    ) -> dict[str, Entry]:
        """Return the entries at these paths and the writable mounts. Store the files of up to `max_bytes`.

        The first mount always exists and is packed after the paths, so it proves that the archive is whole.
        """
        mounts = snapshot.WRITABLE_MOUNTS
        names = b"".join(os.fsencode(path) + b"\0" for path in (*paths, *mounts))
        command = ("exec", "-i", "--user=0", "--", source.name, "sh", "-c", _PACK.text, "sh")
        most = _MAX_LARGE_TAR_BYTES if self._any_size else _MAX_TAR_BYTES
        members = []
        counter = SizeCounter(any_size=self._any_size)
        with tempfile.TemporaryFile() as file:
            cli.start(*command, str(most), _in=names, _out=file, _timeout=120)
            file.seek(0)
            with suppress(tarfile.TarError), tarfile.open(fileobj=file, mode="r:") as archive:
                for member in archive:
                    counter.add(member.size)
                    members.append(member)
                if mounts[0] in {member.name for member in members}:
                    kept = {m for m in members if m.size <= max_bytes and m.name not in mounts}
                    return {m.name: _tar_entry(m, archive, store if m in kept else None) for m in members}
        raise SnapshotError("its files could not be packed, which takes GNU tar in the image")


def _tar_entry(member: tarfile.TarInfo, archive: tarfile.TarFile, store: StoreContent | None) -> Entry:
    """Turn a member of the archive into an entry. A file's content is kept only if `store` is given."""
    form, headers = _FORMS.get(member.type, "special"), member.pax_headers
    file = archive.extractfile(member) if form == "file" else None
    modified, changed = (int(Decimal(headers.get(n, member.mtime)) * 10**9) for n in ("mtime", "ctime"))
    attributes = [name.removeprefix(_XATTR) for name in headers if name.startswith(_XATTR)]
    return Entry(
        form,
        member.mode,
        member.uid,
        member.gid,
        modified,
        changed,
        member.size,
        store(file.read()) if store and file else member.linkname,
        has_attributes=any(map(snapshot.is_user_attribute, attributes)),
    )


def restore(container: Container, changes: Snapshot, read: Callable[[str], bytes]) -> None:
    """Apply a snapshot to a container. `read` returns a file's content, given its hash."""
    words = " ".join(f"{_wanted_kind(entry)} {_quote_path(path)}" for path, entry in changes.items())
    (made,) = container.run([Snippet("removing files", f"set -- {words}\n{_MAKE_WAY.text}")], user="0")
    if not made.ok:
        raise RigError(f"the snapshot cannot be restored: {made.explain()}")
    if any(entry.form in _TYPES for entry in changes.values()):  # podman refuses an empty archive
        transfer.unpack(partial(_write_archive, changes, read), container.name)


def _wanted_kind(entry: Entry) -> str:
    """Return what make_way.sh may leave at the entry's path. It removes anything else."""
    if entry.form == "gone" or entry.is_opaque:
        return "gone"
    return "folder" if entry.form == "folder" else "other"


def _quote_path(path: str) -> str:
    """Quote a path for the shell. A byte that is no UTF-8 leaves the single quotes, to be made by printf."""
    return _NOT_UTF8.sub(lambda byte: f"'\"$(printf '\\{ord(byte[0]) - 0xDC00:o}')\"'", quote(path))


def _write_archive(changes: Snapshot, read: Callable[[str], bytes], archive: tarfile.TarFile) -> None:
    """Add the snapshot's entries to a tar archive, with their owners and exact times."""
    archive.format = tarfile.PAX_FORMAT  # for fractions of a second
    for path, entry in changes.items():
        if entry.form not in _TYPES:
            continue
        data = read(entry.content) if entry.form == "file" else b""
        header = tarfile.TarInfo(path.lstrip("/"))
        header.type, header.size = _TYPES[entry.form], len(data)
        header.mode, header.uid, header.gid = entry.mode, entry.uid, entry.gid
        header.linkname = {"link": entry.content, "hard link": entry.content.lstrip("/")}.get(entry.form, "")
        header.pax_headers = {"mtime": f"{Decimal(entry.modified).scaleb(-9):f}"}
        archive.addfile(header, io.BytesIO(data))
