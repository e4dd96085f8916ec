"""Saves images to a file and loads them from it. The file has a header of ours, then the engine's tar file.

    panebench images 1
    SHA-256 of all that follows this line
    {"NAME": "ID", ...}
    the tar file

An engine loads what it can of a damaged archive, and moves tags as it goes. So we check every byte first.
"""

import hashlib
import io
import json
import os
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from panebench.errors import RigError, UsageError
from panebench.host import ownership, stopping
from panebench.sandbox import choice, cli
from panebench.sandbox.backend import backend

_MAGIC = b"panebench images "
_HEADER = _MAGIC + b"1\n"
_DIGEST_BYTES = 65
_NOT_OURS = "no archive that `images save` made"
_END_OF_TAR = bytes(2 * tarfile.BLOCKSIZE)

Images = Mapping[str, str]  # each name that a run looks up, with its id


class Archive(NamedTuple):
    """An open archive whose checksum is right."""

    images: Images
    file: io.BufferedIOBase
    start: int  # of the tar file

    def load(self) -> None:
        """Load its images into the engine."""
        os.lseek(self.file.fileno(), self.start, os.SEEK_SET)
        _call_with_stream("load", "--quiet", _in=self.file)


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    """Open an archive, after checking its header and its checksum."""
    if not path.is_file():
        raise UsageError(f"{path}: there is no such file. `images save` makes one.")
    with path.open("rb") as file:
        header = file.readline(len(_HEADER))
        if not _HEADER.startswith(header):
            if header.startswith(_MAGIC):
                raise UsageError(f"{path}: is damaged, or from a newer panebench. Nothing is loaded.")
            raise UsageError(f"{path}: is {_NOT_OURS}, or is damaged. Nothing is loaded.")
        digest = file.read(_DIGEST_BYTES)
        start = file.tell()
        if digest != _hash_rest(file):
            raise UsageError(f"{path}: is damaged or cut short, so nothing is loaded. Save it again.")
        file.seek(start)
        yield Archive(json.loads(file.readline()), file, file.tell())


def check_replaceable(path: Path) -> None:
    """Raise if the path holds anything but an archive of ours, or the start of one."""
    if path.is_file():
        with path.open("rb") as file:
            if _MAGIC.startswith(file.read(len(_MAGIC))):
                return
    if path.exists():
        raise UsageError(f"{path}: exists, and is {_NOT_OURS}. Remove it, or name another.")


def has_images(path: Path, images: Images) -> bool:
    """Return whether the file is an undamaged archive of exactly these images."""
    with suppress(UsageError), open_archive(path) as archive:
        return archive.images == images
    return False


@contextmanager
def saving(path: Path, images: Images) -> Iterator[None]:
    """Save the images to a temporary file, which replaces `path` if the block ends without an error."""
    path = path.resolve()
    partial = path.with_name(f".{ownership.current_owner()}.images")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for left in path.parent.glob(".*.images"):  # a killed command's would go into a CI cache too
            if ownership.is_alive(left.name[1:]) is False:
                left.unlink(missing_ok=True)
        with partial.open("w+b") as file:
            _write_archive(file, images)
        yield
        partial.replace(path)
    except OSError as error:
        raise RigError(f"{path}: cannot be written: {error.strerror}.") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def _write_archive(file: io.BufferedIOBase, images: Images) -> None:
    """Write the header and the engine's tar file, and then fill in the checksum."""
    file.write(_HEADER + bytes(_DIGEST_BYTES) + json.dumps(images).encode() + b"\n")
    file.flush()
    start = file.tell()
    _call_with_stream("save", *backend().save_flags, "--", *images, _out=file)
    if not _is_whole_tar(file, start):  # podman exits 0 on SIGTERM
        raise RigError(f"{choice.name()} save was cut short. Run again.")
    file.seek(len(_HEADER) + _DIGEST_BYTES)
    digest = _hash_rest(file)
    file.seek(len(_HEADER))
    file.write(digest)
    file.flush()
    os.fsync(file.fileno())


def _is_whole_tar(file: io.BufferedIOBase, start: int) -> bool:
    """Return whether the file holds, from `start` on, a tar file with a manifest and an end mark."""
    file.seek(0, os.SEEK_END)  # the engine has moved it
    file.seek(start)
    with suppress(tarfile.TarError), tarfile.open(fileobj=file, mode="r:") as tar:
        has_manifest = "manifest.json" in tar.getnames()
        file.seek(tar.offset)
        return has_manifest and file.read(len(_END_OF_TAR)) == _END_OF_TAR
    return False


def _hash_rest(file: io.BufferedIOBase) -> bytes:
    """Return the header's checksum line for the file from its current position on."""
    return f"{hashlib.file_digest(file, 'sha256').hexdigest()}\n".encode()


def _call_with_stream(*arguments: str, **streams: io.BufferedIOBase) -> None:
    """Run the engine on a file as its input or output. It has no time limit, and ends if we are stopped."""
    with stopping.on_signals(at_once=False):
        started = cli.start(*arguments, _bg=True, _bg_exc=False, **streams)
        try:
            while started.process.is_alive()[0]:
                stopping.sleep(0.02)
        except BaseException:
            with suppress(ProcessLookupError):
                started.terminate()  # so that it removes its temporary files
            cli.wait_for_exit(started)
            raise
        stopping.check()
    if (code := cli.wait_for_exit(started)) != 0:
        command = f"{choice.name()} {arguments[0]}"
        raise cli.CallFailed(cli.describe_failure(command, code or -1, started.process.stderr))
