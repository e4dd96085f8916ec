"""Copies files into and out of a container. It needs no program in the container but the shell."""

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

Upload = Callable[[tarfile.TarFile], object]  # adds the files to a tar archive

_OWNER = Script(__file__, "owner.sh")


def unpack(write: Upload, container: str, folder: str = "/", owner_flag: str = "--archive=false") -> None:
    """Copy files into an existing folder of the container. By default they keep the archive's owners."""
    with tempfile.TemporaryFile() as file:
        with tarfile.TarFile(fileobj=file, mode="w", format=tarfile.GNU_FORMAT, copybufsize=2**20) as archive:
            write(archive)
        # podman stops reading at the end mark, and can fail with "closed pipe" on the padding after it.
        file.truncate(archive.offset)
        file.seek(0)
        done = cli.start("cp", owner_flag, "-", f"{container}:{folder}", _in=file, _timeout=600)
    if done.exit_code != 0:
        cause = one_line(done.stderr.decode(errors="replace"), 400) or f"exit {done.exit_code}"
        raise RigError(f"{choice.name()} could not copy files to {folder}: {cause}")


def upload(write: Upload, container: str) -> None:
    """Copy files to the container's root. They and their new parents belong to the container's user."""
    if flag := backend().cp_chown_flag:
        unpack(write, container, "/", flag)
    elif cli.call("container", "inspect", "--format={{.Config.User}}", "--", container) in ("", "0", "root"):
        unpack(write, container)
    else:
        unpack(partial(_write_with_owner, write, container), container)


def _write_with_owner(write: Upload, container: str, archive: tarfile.TarFile) -> None:
    """Add the files to `archive`, after the parents that the container lacks, all owned by its user."""
    with tempfile.TemporaryFile() as file:
        with tarfile.open(fileobj=file, mode="w") as given:
            write(given)
        file.seek(0)
        with tarfile.open(fileobj=file) as given:
            names = given.getnames()
            above = {str(parent) for name in names for parent in PurePosixPath(name).parents}
            uid, gid, missing = _query_owner(container, sorted(above - {".", *names}))
            folders = [tarfile.TarInfo(name) for name in missing]
            for folder in folders:
                folder.type, folder.mode, folder.mtime = tarfile.DIRTYPE, 0o755, int(time.time())
            for member in (*folders, *given.getmembers()):
                member.uid, member.gid = uid, gid
                archive.addfile(member, given.extractfile(member) if member.isreg() else None)


def _query_owner(container: str, folders: Sequence[str]) -> tuple[int, int, list[str]]:
    """Return the uid and gid of the container's user, and those of the folders that do not exist there."""
    script = _OWNER.given(*(f"/{folder}" for folder in folders))
    words = cli.call("exec", "-i", "--", container, "sh", _in=script).split()
    if len(words) != 2 + len(folders) or not all(map(str.isdecimal, words)):
        raise RigError("files could not be copied, since the container did not say who its user is.")
    uid, gid, *is_missing = map(int, words)
    return uid, gid, list(compress(folders, is_missing))


def download(container: str, path: str, file: IO[bytes]) -> tarfile.TarFile:
    """Copy a file or folder out, as a tar archive that is kept in `file`. The path must hold no link."""
    done = cli.start("cp", f"{container}:{path}", "-", _out=file, _timeout=600)
    cause = one_line(done.stderr.decode(errors="replace"), 400)
    file.seek(0)
    with suppress(tarfile.TarError):
        if done.exit_code == 0 and (archive := tarfile.TarFile(fileobj=file)).getmembers():
            return archive
    raise RigError(f"{choice.name()} could not copy {one_line(path)} out: {cause or 'it was cut short'}")
