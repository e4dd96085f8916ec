"""What `{from: PATH}` names: a file or folder, listed and hashed once, and read again when it is placed."""

import hashlib
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from panebench.errors import TaskError
from panebench.host import git, ownership
from panebench.host.cpu_limit import uncounted
from panebench.host.file_hashes import RECORD, FileHashes, file_stamp
from panebench.host.file_names import list_folder
from panebench.text import one_line
from panebench.values import digest

MAX_BYTES = 256 * 2**20
_MAX_MEMBERS = 50_000


class FileKind(StrEnum):
    """The kinds of file that we copy. Of the mode, only the execute bit counts, since git keeps no more."""

    FILE = "file"
    PROGRAM = "program"
    FOLDER = "folder"
    LINK = "link"


GIT_KINDS = {git.LINK: FileKind.LINK, git.PROGRAM: FileKind.PROGRAM}  # by mode. Any other file is plain.


class Member(NamedTuple):
    """One file, folder or link of a source."""

    name: str  # under the source; empty for the source itself
    kind: FileKind
    content: str = ""  # a file's hash, or a link's text
    origin: str = ""  # where a file is read
    size: int = 0
    data: bytes = b""  # of a file that has no origin, since it comes from a commit

    @property
    def mode(self) -> int:
        return 0o644 if self.kind is FileKind.FILE else 0o755

    def read(self) -> bytes:
        """Return the file's bytes. Raise unless they are those that were hashed into the trial's key."""
        if not self.origin:
            return self.data
        try:
            with open(os.open(self.origin, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                data = file.read(self.size + 1) or b""
        except OSError as error:
            cause = f"can no longer be read ({error.strerror})"
        else:
            if hashlib.sha256(data).hexdigest().startswith(self.content):
                return data
            cause = "changed during the run"
        raise TaskError(f"{_relative(self.origin)} {cause}. Run again to use it as it is now.")


@dataclass(frozen=True)
class Source:
    """The file or folder that one `{from: PATH}` names. Two are equal if their contents are."""

    digest: str
    path: Path = field(compare=False)
    members: tuple[Member, ...] = field(compare=False, repr=False)  # each after its folder

    @property
    def is_folder(self) -> bool:
        return self.members[0].kind is FileKind.FOLDER

    def check(self) -> None:
        """Raise if its files are no longer those that were hashed."""
        for member in self.members:
            member.read()


def locate(text: str, document: Path) -> Path:
    """Return the real path of a `from` in that document. Raise ValueError if it may not be copied."""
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
    """List and hash a file or folder. Raise ValueError if it cannot be copied."""
    digests, members, stamps = FileHashes(str(path)), [], []
    try:
        for name, origin, info in _list_within_limits(path):
            if stat.S_ISREG(info.st_mode):
                stamps.append(file_stamp(info))
                kind = FileKind.PROGRAM if info.st_mode & stat.S_IXUSR else FileKind.FILE
                content = digests.hash_file(origin, stamps[-1]).removeprefix(RECORD)
                members.append(Member(name, kind, content, origin, info.st_size))
            elif stat.S_ISDIR(info.st_mode):
                members.append(Member(name, FileKind.FOLDER))
            elif stat.S_ISLNK(info.st_mode) and name:
                members.append(Member(name, FileKind.LINK, os.readlink(origin)))
            else:
                kinds = "a pipe, socket, device or circle of links"
                raise ValueError(f"{_relative(origin)} is {kinds}. Remove it")
    except OSError as error:
        raise ValueError(f"{_relative(error.filename or path)} cannot be read: {error.strerror}") from None
    if not path.is_relative_to(ownership.runtime_folder()):  # a revision's checkout is read only once
        digests.save(stamps)
    return Source(digest([member[:3] for member in members]), path, tuple(members))


def _list_within_limits(top: Path) -> list[tuple[str, str, os.stat_result]]:
    """List what `walk` finds. It reads no file, so that too large a folder is refused at once."""
    found, size = [], 0
    for name, path, info in walk(str(top)):
        found.append((name, path, info))
        size += info.st_size if stat.S_ISREG(info.st_mode) else 0
        if size > MAX_BYTES or len(found) > _MAX_MEMBERS:
            limit = f"{MAX_BYTES >> 20} MiB" if size > MAX_BYTES else f"{_MAX_MEMBERS:,} files and folders"
            raise ValueError(f"{_relative(top)} is over the limit of {limit}. Put large files in the image")
    return found


def walk(top: str) -> Iterator[tuple[str, str, os.stat_result]]:
    """Yield the name under `top`, the path and the status of `top` and all in it, sorted. Follow no link."""
    waiting = [""]
    while waiting:
        name = waiting.pop()
        path = os.path.join(top, name) if name else top
        info = os.lstat(path)
        yield name, path, info
        if stat.S_ISDIR(info.st_mode):
            waiting += [os.path.join(name, child) for child in reversed(list_folder(path))]


def _relative(path: str | Path) -> str:
    """Return the path from the current folder, as one line for a message."""
    return one_line(os.path.relpath(path))
