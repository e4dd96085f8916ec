"""Copies files into a container and out of it, with no help from the programs in it but its shell."""

import tarfile
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import compress
from pathlib import PurePosixPath
from typing import IO

from panebench.errors import RigError
from panebench.sandbox import choice, cli
from panebench.sandbox.backend import backend
from panebench.script import Script
from panebench.text import one_line

Upload = Callable[[tarfile.TarFile], object]  # adds the members

_OWNER = Script(__file__, "owner.sh")


def unpack(write: Upload, container: str, folder: str = "/") -> None:
    """Into a folder that exists. The members keep their owners."""
    _copy(write, container, folder, "--archive=false")


def upload(write: Upload, container: str) -> None:
    """At the root. The container's user gets the members, and their new parents."""
    if flag := backend().UPLOAD:
        _copy(write, container, "/", flag)
    elif cli.call("container", "inspect", "--format={{.Config.User}}", "--", container) in ("", "0", "root"):
        unpack(write, container)
    else:
        unpack(partial(_as_the_users, write, container), container)


def _as_the_users(write: Upload, container: str, archive: tarfile.TarFile) -> None:
    """Adds the members with their owner changed, after the parents that the container lacks."""
    with tempfile.TemporaryFile() as file:
        with tarfile.open(fileobj=file, mode="w") as given:
            write(given)
        file.seek(0)
        with tarfile.open(fileobj=file) as given:
            members = given.getmembers()
            above = {str(parent) for member in members for parent in PurePosixPath(member.name).parents}
            uid, gid, missing = _ask_user(container, sorted(above - {".", *given.getnames()}))
            for member in (*map(_folder, missing), *members):
                content = given.extractfile(member) if member.isreg() else None
                member.uid, member.gid = uid, gid
                archive.addfile(member, content)


def _ask_user(container: str, folders: Sequence[str]) -> tuple[int, int, list[str]]:
    """The container's user and group, and which of the folders are missing."""
    script = _OWNER.given(*(f"/{folder}" for folder in folders))
    words = cli.call("exec", "-i", "--", container, "sh", _in=script).split()
    if len(words) != 2 + len(folders) or not all(map(str.isdecimal, words)):
        raise RigError("files could not be copied, since the container did not say who its user is.")
    uid, gid, *is_missing = map(int, words)
    return uid, gid, list(compress(folders, is_missing))


def _folder(name: str) -> tarfile.TarInfo:
    header = tarfile.TarInfo(name)
    header.type, header.mode, header.mtime = tarfile.DIRTYPE, 0o755, int(time.time())
    return header


def download(container: str, path: str, file: IO[bytes]) -> tarfile.TarFile:
    """A file or folder under its own name, kept in `file`. The path must hold no link."""
    done = cli.start("cp", f"{container}:{path}", "-", _out=file, _timeout=600)
    said = one_line(done.stderr.decode(errors="replace"), 400)
    file.seek(0)
    with suppress(tarfile.TarError):
        if done.exit_code == 0 and (archive := tarfile.TarFile(fileobj=file)).getmembers():
            return archive
    raise RigError(f"{choice.name()} could not copy {one_line(path)} out: {said or 'it was cut short'}")


def _write_unpadded(write: Upload, file: IO[bytes]) -> None:
    """podman stops reading at a tar file's end mark, and can fail with "closed pipe" on what follows that."""
    with tarfile.open(fileobj=file, mode="w", format=tarfile.GNU_FORMAT, copybufsize=2**20) as archive:  # type: ignore[call-overload]
        write(archive)
    file.truncate(archive.offset)


def _copy(write: Upload, container: str, folder: str, owners: str) -> None:
    with tempfile.TemporaryFile() as file:
        _write_unpadded(write, file)
        file.seek(0)
        done = cli.start("cp", owners, "-", f"{container}:{folder}", _in=file, _timeout=600)
    if done.exit_code != 0:
        said = one_line(done.stderr.decode(errors="replace"), 400)
        raise RigError(
            f"{choice.name()} could not copy files to {folder}: {said or f'exit {done.exit_code}'}"
        )
