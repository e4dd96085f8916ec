"""What `{from: PATH}` names: a file or folder, listed and hashed once, and read again when it is placed."""

import hashlib
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from panebench.errors import TaskError
from panebench.host import ownership
from panebench.host.cpu_limit import uncounted
from panebench.host.file_hashes import RECORD, FileHashes, Stamp, cache_path, file_stamp
from panebench.text import one_line
from panebench.values import digest

MOST_BYTES = 256 * 2**20
MOST_MEMBERS = 50_000


class FileKind(StrEnum):
    """Of the mode, only the execute bit counts, since git keeps no more."""

    FILE = "file"
    PROGRAM = "program"
    FOLDER = "folder"
    LINK = "link"


class Member(NamedTuple):
    name: str  # under the source; empty for the source itself
    kind: FileKind
    content: str = ""  # a file's hash, or a link's text
    origin: str = ""  # where a file is read
    size: int = 0
    stamp: Stamp | None = None  # while a file has it, it needs no second hashing

    @property
    def mode(self) -> int:
        return 0o644 if self.kind is FileKind.FILE else 0o755

    def read(self) -> bytes:
        """The bytes that were hashed, and so are in the key, or else an error."""
        try:
            with open(os.open(self.origin, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                data = file.read(self.size + 1) or b""
                is_untouched = file_stamp(os.fstat(file.fileno())) == self.stamp
        except OSError as error:
            raise self._stale(f"can no longer be read ({error.strerror})") from None
        if not (is_untouched or hashlib.sha256(data).hexdigest().startswith(self.content)):
            raise self._stale("changed during the run")
        return data

    def _stale(self, cause: str) -> TaskError:
        return TaskError(
            f"{one_line(os.path.relpath(self.origin))} {cause}. Run again to use it as it is now."
        )


@dataclass(frozen=True)
class Source:
    digest: str
    path: Path = field(compare=False)
    members: tuple[Member, ...] = field(compare=False, repr=False)  # each after its folder

    @property
    def is_folder(self) -> bool:
        return self.members[0].kind is FileKind.FOLDER

    def check(self) -> None:
        """Raises if its files are no longer those that were hashed."""
        for member in self.members:
            if member.origin:
                member.read()

    def stored_in(self, folder: Path) -> "Source":
        """The same, read from a folder that holds each file under its hash."""
        members = (
            m._replace(origin=f"{folder}/{m.content}", stamp=None) if m.origin else m for m in self.members
        )
        return replace(self, members=tuple(members))


def locate(text: str, document: Path) -> Path:
    """The real path of what `document` names. Raises ValueError if it may not name that."""
    folder = Path(os.path.realpath(document.parent))
    path = Path(os.path.realpath(folder / text))
    if text.startswith(("/", "~")) or not path.is_relative_to(folder):
        raise ValueError(f'"{text}" leads out of the folder of {document.name}. Put a copy in that folder')
    if (folder / document.name).is_relative_to(path):
        raise ValueError(f'"{text}" would copy {document.name} itself. Name a file or folder beside it')
    if not os.path.lexists(path):
        raise ValueError(f'there is no file or folder "{text}" beside {document.name}')
    return path


@uncounted()  # it has limits of its own, and a spec may name many
def read_source(path: Path) -> Source:
    """Raises ValueError for what cannot be copied."""
    cache = cache_path(str(path))
    digests, members, stamps = FileHashes.load(cache), [], []
    try:
        for name, origin, info in _within_limits(path):
            if stat.S_ISREG(info.st_mode):
                stamps.append(stamp := file_stamp(info))
                form = FileKind.PROGRAM if info.st_mode & stat.S_IXUSR else FileKind.FILE
                content = digests.hash_file(origin, stamp).removeprefix(RECORD)
                trusted = stamp if digests.is_cached(stamp) else None
                members.append(Member(name, form, content, origin, info.st_size, trusted))
            elif stat.S_ISDIR(info.st_mode):
                members.append(Member(name, FileKind.FOLDER))
            elif stat.S_ISLNK(info.st_mode) and name:
                members.append(Member(name, FileKind.LINK, os.readlink(origin)))
            else:
                raise ValueError(f"{_shown(origin)} is a pipe, socket, device or circle of links. Remove it")
    except OSError as error:
        raise ValueError(f"{_shown(error.filename or path)} cannot be read: {error.strerror}") from None
    if not path.is_relative_to(ownership.runtime_folder()):  # a revision's checkout is read only once
        digests.save(cache, stamps)
    return Source(digest([member[:3] for member in members]), path, tuple(members))


def _within_limits(path: Path) -> list[tuple[str, str, os.stat_result]]:
    """All is listed before any is read, so that too large a folder is refused at once."""
    found, size = [], 0
    for entry in _walk(str(path)):
        found.append(entry)
        size += entry[2].st_size if stat.S_ISREG(entry[2].st_mode) else 0
        if size > MOST_BYTES or len(found) > MOST_MEMBERS:
            limit = f"{MOST_BYTES >> 20} MiB" if size > MOST_BYTES else f"{MOST_MEMBERS:,} files and folders"
            raise ValueError(f"{_shown(path)} is over the limit of {limit}. Put large files in the image")
    return found


def _walk(top: str) -> Iterator[tuple[str, str, os.stat_result]]:
    """No link is followed. Paths are text, since `Path`s take longer to make than to look at."""
    waiting = [""]
    while waiting:
        name = waiting.pop()
        path = f"{top}/{name}" if name else top
        yield name, path, (info := os.lstat(path))
        if stat.S_ISDIR(info.st_mode):
            waiting += [
                f"{name}/{child}" if name else child for child in sorted(os.listdir(path), reverse=True)
            ]


def _shown(path: str | Path) -> str:
    return one_line(os.path.relpath(path))
