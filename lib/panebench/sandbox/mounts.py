"""Shows folders of the host, or of another image, in containers, read-only.

An engine that shares our files binds them. Any other gets a copy, in an anonymous volume that a container of
ours holds. So a copy goes with the containers, also after a killed run.
"""

import os
import posixpath
import stat
import tarfile
import threading
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from panebench.errors import RigError
from panebench.host import stopping
from panebench.sandbox import choice, cli, transfer
from panebench.sandbox.backend import Mounts, backend, host_path, is_within
from panebench.sandbox.container import HOLDER_PREFIX, Container, Sandbox, fresh_container, new_name

MAX_COPY_BYTES = 2 * 2**30
_VOLUME = "/panebench-copy"  # where its holder has a copy

_Identity = tuple[int, int]  # of a file: its device and inode, which no spelling of its path changes
_Files = Mapping[str, tuple[str, os.stat_result] | None]  # by container path. None is an empty file.


class SharedFolders(ExitStack):
    """What several containers share. Close it after they are removed."""

    def __init__(self) -> None:
        super().__init__()
        self._holders: dict[tuple[str, str], str] = {}
        self._copies: dict[Hashable, tuple[Container, str]] = {}  # each with its volume's name
        self._lock = threading.Lock()

    def container_for(self, image: str, folder: str) -> str:
        """Return the name of a container with that folder of the image as its volume, for `volumes_from`."""
        with self._lock:
            if (image, folder) not in self._holders:
                container = self.enter_context(fresh_container(Sandbox(image, volume=folder)))
                self._holders[image, folder] = container.name
            return self._holders[image, folder]

    def provide(
        self, sandbox: Sandbox, version: Hashable = None, check: Callable[[], object] = lambda: None
    ) -> Sandbox:
        """Return the sandbox with its mounts as the engine can have them: as they are, or as volumes.

        A copy is used again for the same `version` of the files. `check` runs after each is made, and
        raises if they have changed meanwhile.
        """
        if not sandbox.mounts or backend().shares_files:
            return sandbox
        volumes = []
        for root, mounts in _group_by_root(sandbox.mounts).items():
            key = (version, tuple(mounts), sandbox.masks)
            with self._lock:
                if key not in self._copies:
                    files = _list_files(mounts, sandbox.masks)
                    self._copies[key] = self._make_copy(sandbox.image, root, files, check)
                holder, volume = self._copies[key]
            if not holder.state():  # the engine would make an empty volume of that name
                raise RigError(f"the container that held the copy of {root} was removed from outside.")
            volumes.append((volume, root))
        return replace(sandbox, mounts=tuple(volumes), masks=())

    def _make_copy(
        self, image: str, root: str, files: _Files, check: Callable[[], object]
    ) -> tuple[Container, str]:
        """Copy files into a new volume. Return its holder and its name."""
        with ExitStack() as stack:
            holding = fresh_container(Sandbox(image, volume=_VOLUME), new_name(HOLDER_PREFIX))
            holder = stack.enter_context(holding)
            # From the container's root, since Docker refuses a link that leads out of the target folder.
            transfer.unpack(partial(_write_archive, root, files), holder.name)
            check()
            mounts = cli.call_json("container", "inspect", "--", holder.name)[0]["Mounts"]
            (volume,) = (mount["Name"] for mount in mounts if mount["Destination"] == _VOLUME)
            self.push(stack.pop_all())
        return holder, volume


def _group_by_root(mounts: Mounts) -> dict[str, list[tuple[str, str]]]:
    """Group mounts by the outermost folder that shows them, since a volume cannot be a single file."""
    groups: dict[str, list[tuple[str, str]]] = {}
    placed = [(source, posixpath.normpath(target)) for source, target in mounts]
    folders = [target if os.path.isdir(source) else posixpath.dirname(target) for source, target in placed]
    for source, target in sorted(placed, key=lambda mount: len(mount[1])):
        root = min((folder for folder in folders if is_within(target, [folder])), key=len)
        groups.setdefault(root, []).append((source, target))
    return groups


def _list_files(mounts: Mounts, masks: Sequence[str]) -> _Files:
    """List what a container with these mounts would show, outer mounts first. Raise if it is too much."""
    hidden = {_identity(shown.stat()) for mask in masks if (shown := host_path(mask, mounts))}
    files: dict[str, tuple[str, os.stat_result] | None] = {}
    size = 0
    for source, target in mounts:
        files = {path: file for path, file in files.items() if not f"{path}/".startswith(f"{target}/")}
        for path, file in _walk(os.path.realpath(source), target, hidden):
            files[path] = file
            size += file[1].st_size if file else 0
            if size > MAX_COPY_BYTES:
                raise RigError(
                    f"{source} must be copied, since {choice.name()} does not share this machine's files, "
                    f"but it holds more than {MAX_COPY_BYTES // 2**30} GiB. Name a smaller folder."
                )
    return files


def _walk(
    source: str, target: str, hidden: Collection[_Identity]
) -> Iterator[tuple[str, tuple[str, os.stat_result] | None]]:
    """Yield a path and all under it. A hidden one is empty, and one that we cannot read is left out."""
    stopping.check()
    with suppress(FileNotFoundError, PermissionError):
        found = os.lstat(source)
        is_hidden, is_folder = _identity(found) in hidden, stat.S_ISDIR(found.st_mode)
        yield target, None if is_hidden and not is_folder else (source, found)
        for name in sorted(os.listdir(source)) if is_folder and not is_hidden else ():
            yield from _walk(f"{source}/{name}", f"{target}/{name}", hidden)


def _identity(found: os.stat_result) -> _Identity:
    return found.st_dev, found.st_ino


def _write_archive(root: str, files: _Files, archive: tarfile.TarFile) -> None:
    """Add the files under `_VOLUME`. They belong to root, and any user of a container can read them."""
    for path, file in files.items():
        stopping.check()
        header = tarfile.TarInfo(f"{_VOLUME}{path.removeprefix(root)}".lstrip("/"))
        if not file:
            archive.addfile(header)
            continue
        source, found = file
        header.mtime, header.mode = int(found.st_mtime), 0o755 if found.st_mode & 0o100 else 0o644
        try:
            with suppress(FileNotFoundError, PermissionError):
                if stat.S_ISDIR(found.st_mode):
                    header.type = tarfile.DIRTYPE
                    archive.addfile(header)
                elif stat.S_ISLNK(found.st_mode):
                    header.type, header.linkname = tarfile.SYMTYPE, os.readlink(source)
                    archive.addfile(header)
                elif stat.S_ISREG(found.st_mode):
                    with Path(source).open("rb") as content:
                        header.size = os.fstat(content.fileno()).st_size
                        archive.addfile(header, content)
        except OSError as error:
            raise RigError(f"{source} could not be copied for a container: {error}.") from None
