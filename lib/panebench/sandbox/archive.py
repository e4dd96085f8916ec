"""A file of images: a heading of ours, then the engine's own archive.

    panebench images 1
    SHA-256 of all that follows this line
    {"NAME": "ID", ...}
    the tar file

An engine loads what it can of a damaged archive, and moves tags as it goes. So we check every byte first.
"""

import hashlib
import json
import os
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from panebench.errors import RigError, UsageError
from panebench.host import ownership, stopping
from panebench.sandbox import choice, cli
from panebench.sandbox.backend import backend
from panebench.sandbox.cli import refusal

_KIND = b"panebench images "
_HEADING = _KIND + b"1\n"
_DIGEST_LINE = 65
_END_OF_TAR = bytes(2 * tarfile.BLOCKSIZE)

Images = Mapping[str, str]  # by the name that a run looks up, the id


@dataclass(frozen=True)
class Archive:
    """One that is whole."""

    images: Images
    _file: BinaryIO
    _start: int  # of the tar file

    def load(self) -> None:
        os.lseek(self._file.fileno(), self._start, os.SEEK_SET)
        _stream("load", "--quiet", _in=self._file)


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    if not path.is_file():
        raise UsageError(f"{path}: there is no such file. `images save` makes one.")
    with path.open("rb") as file:
        _check_heading(path, file.readline(len(_HEADING)))
        digest, start = file.read(_DIGEST_LINE), file.tell()
        if digest != _digest_from_here(file):
            raise UsageError(f"{path}: is damaged or cut short, so nothing is loaded. Save it again.")
        file.seek(start)
        yield Archive(json.loads(file.readline()), file, file.tell())


def _check_heading(path: Path, heading: bytes) -> None:
    if _HEADING.startswith(heading):
        return
    if heading.startswith(_KIND):
        raise UsageError(f"{path}: is damaged, or from a newer panebench. Nothing is loaded.")
    raise UsageError(f"{path}: is no archive that `images save` made, or is damaged. Nothing is loaded.")


def check_replaceable(path: Path) -> None:
    """Only an archive of ours is, or what is left of one."""
    if not path.exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            if _KIND.startswith(file.read(len(_KIND))):
                return
    raise UsageError(
        f"{path}: exists, and is no archive that `images save` made. Remove it, or name another."
    )


def has_images(path: Path, images: Images) -> bool:
    """Whether it is whole, and has just those."""
    with suppress(UsageError), open_archive(path) as archive:
        return archive.images == images
    return False


@contextmanager
def saving(path: Path, images: Images) -> Iterator[None]:
    """The file is put in place when the block ends well, and is otherwise left as it was."""
    path = path.resolve()
    partial = path.with_name(f".{ownership.current_owner()}.images")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_partials(path.parent)
        with partial.open("w+b") as file:
            _write(file, images)
        yield
        partial.replace(path)
    except OSError as error:
        raise RigError(f"{path}: cannot be written: {error.strerror}.") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def _remove_partials(folder: Path) -> None:
    """Those of killed commands, which would otherwise go into a CI cache with the archive."""
    for path in folder.glob(".*.images"):
        if ownership.is_alive(path.name[1:]) is False:
            path.unlink(missing_ok=True)


def _write(file: BinaryIO, images: Images) -> None:
    file.write(_HEADING + bytes(_DIGEST_LINE) + json.dumps(images).encode() + b"\n")
    file.flush()
    start = file.tell()
    _stream("save", *backend().SAVE, "--", *images, _out=file)
    if not _is_whole_tar(file, start):  # podman exits 0 on SIGTERM
        raise RigError(f"{choice.name()} save was cut short. Run again.")
    file.seek(len(_HEADING) + _DIGEST_LINE)
    digest = _digest_from_here(file)
    file.seek(len(_HEADING))
    file.write(digest)
    file.flush()
    os.fsync(file.fileno())


def _is_whole_tar(file: BinaryIO, start: int) -> bool:
    file.seek(0, os.SEEK_END)  # the engine has moved it
    file.seek(start)
    with suppress(tarfile.TarError), tarfile.open(fileobj=file, mode="r:") as tar:
        has_manifest = "manifest.json" in tar.getnames()
        file.seek(tar.offset)
        return has_manifest and file.read(len(_END_OF_TAR)) == _END_OF_TAR
    return False


def _digest_from_here(file: BinaryIO) -> bytes:
    digest = hashlib.sha256()
    while chunk := file.read(2**20):
        digest.update(chunk)
    return f"{digest.hexdigest()}\n".encode()


def _stream(*arguments: str, **streams: BinaryIO) -> None:
    """With no time limit, since images can be of any size. It ends with us."""
    with stopping.on_signals(at_once=False):
        started = cli.start(*arguments, _bg=True, _bg_exc=False, **streams)
        try:
            while started.process.is_alive()[0]:
                stopping.sleep(0.02)
        except BaseException:
            with suppress(ProcessLookupError):
                started.terminate()  # so that it removes its temporary files
            cli.exit_code(started)
            raise
        stopping.check()
    if (code := cli.exit_code(started)) != 0:
        raise cli.Refused(refusal(f"{choice.name()} {arguments[0]}", code or -1, started.process.stderr))
