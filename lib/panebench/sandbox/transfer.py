"""Copies files into a container, with no help from the programs in it."""

import tempfile

from panebench.errors import RigError
from panebench.sandbox import podman
from panebench.text import one_line


def unpack(archive: bytes, container: str, folder: str) -> None:
    """Unpack a tar file into a folder that exists. Its members keep their owners."""
    with tempfile.TemporaryFile() as file:
        file.write(archive)
        file.seek(0)
        done = podman.start("cp", "--archive=false", "-", f"{container}:{folder}", _in=file, _timeout=600)
    if done.exit_code != 0:
        said = one_line(done.stderr.decode(errors="replace"), 400)
        raise RigError(f"podman could not copy files to {folder}: {said or f'exit {done.exit_code}'}")
