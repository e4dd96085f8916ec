"""Copies files into a container, with no help from the programs in it."""

import tempfile
from collections.abc import Callable
from typing import IO

from panebench.errors import RigError
from panebench.sandbox import podman
from panebench.text import one_line

Upload = Callable[[IO[bytes]], object]  # writes a tar file


def unpack(archive: bytes, container: str, folder: str) -> None:
    """Unpack a tar file into a folder that exists. Its members keep their owners."""
    _copy(lambda file: file.write(archive), container, folder, "--archive=false")


def unpack_written(write: Upload, container: str) -> None:
    """The same at the root."""
    _copy(write, container, "/", "--archive=false")


def upload(write: Upload, container: str) -> None:
    """Unpack a tar file at the root. The container's user gets its members, and their new parents."""
    _copy(write, container, "/", "--archive=true")


def _copy(write: Upload, container: str, folder: str, owners: str) -> None:
    with tempfile.TemporaryFile() as file:
        write(file)
        file.seek(0)
        done = podman.start("cp", owners, "-", f"{container}:{folder}", _in=file, _timeout=600)
    if done.exit_code != 0:
        said = one_line(done.stderr.decode(errors="replace"), 400)
        raise RigError(f"podman could not copy files to {folder}: {said or f'exit {done.exit_code}'}")
