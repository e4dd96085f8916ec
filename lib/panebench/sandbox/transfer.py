"""Copies files into a container, with no help from the programs in it."""

import tarfile
import tempfile
from collections.abc import Callable
from typing import IO

from panebench.errors import RigError
from panebench.sandbox import cli
from panebench.text import one_line

Upload = Callable[[tarfile.TarFile], object]  # adds the members


def unpack(write: Upload, container: str, folder: str = "/") -> None:
    """Into a folder that exists. The members keep their owners."""
    _copy(write, container, folder, "--archive=false")


def upload(write: Upload, container: str) -> None:
    """At the root. The container's user gets the members, and their new parents."""
    _copy(write, container, "/", "--archive=true")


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
        raise RigError(f"podman could not copy files to {folder}: {said or f'exit {done.exit_code}'}")
