"""The folders of a Harbor task: those that we copy in, and those that we build.

Each is read once, when it is first needed, so a task that is not selected costs nothing.
"""

import hashlib
import io
import os
import re
import stat
import tarfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from panebench.errors import TaskError, UsageError
from panebench.values import digest

MAX_TREE_BYTES = 512 * 2**20
_SOURCE = re.compile(
    r"^[ \t]*FROM\s+(?:--\S+\s+)*(\S+)(?:[ \t]+AS\s+(\S+))?|^[ \t]*COPY\s.*?--from=(\S+)", re.I | re.M
)


@dataclass
class MemoryBudget:
    """How much of a suite's files is held in memory. The rest stays on disk, and is checked when used."""

    left: int = 64 * 2**20

    def takes(self, size: int) -> bool:
        if fits := size <= self.left:
            self.left -= size
        return fits


class Member(NamedTuple):
    mode: int
    hash: str = ""  # a folder has none
    content: bytes | str = b""  # or the path of a file that found no room

    def read(self) -> bytes:
        if isinstance(self.content, bytes):
            return self.content
        try:
            data = Path(self.content).read_bytes()
        except OSError as error:
            raise TaskError(unreadable(error, self.content)) from None
        if hashlib.sha256(data).hexdigest() != self.hash:
            raise TaskError(f"{self.content} was edited during the run. Run again.")
        return data


def unreadable(error: OSError, place: object) -> str:
    return f"{error.filename or place}: it cannot be read: {error.strerror}."


@dataclass(frozen=True)
class _Read:
    digest: str = ""
    members: dict[str, Member] = field(default_factory=dict)
    bases: tuple[str, ...] = ()
    error: str = ""


class _Folder:
    """Two are equal if their contents are."""

    @cached_property
    def _read(self) -> _Read:
        try:
            return self._load()
        except UsageError as error:
            return _Read(digest(str(error)), error=str(error))
        except OSError as error:
            cause = unreadable(error, "a file")
            return _Read(digest(cause), error=cause)

    def _load(self) -> _Read:
        raise NotImplementedError

    @property
    def digest(self) -> str:
        return self._read.digest

    @property
    def error(self) -> str:
        """Why it cannot be used."""
        return self._read.error

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and other.digest == self.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __getstate__(self) -> dict[str, Any]:
        """A worker has none of our files."""
        try:
            members = {name: one._replace(content=one.read()) for name, one in self._read.members.items()}
        except TaskError as error:
            return {"_read": _Read(self.digest, error=str(error))}
        return {"_read": _Read(self.digest, members, self._read.bases, self.error)}


class FileTree(_Folder):
    """Folders laid over each other. What a trial gets is what its key names.

    Links are followed, but not out of the task. `script` is made executable.
    """

    def __init__(self, folders: Sequence[str], task: str, room: MemoryBudget, script: str = "") -> None:
        self._folders, self._task, self._room, self._script = folders, task, room, script

    @property
    def members(self) -> dict[str, Member]:
        """By path, each folder before what it holds."""
        return self._read.members

    def archive(self, archive: tarfile.TarFile) -> None:
        """Adds its members, as root's."""
        for path, member in self.members.items():
            header, content = tarfile.TarInfo(path), member.read()
            header.mode, header.mtime, header.size = member.mode, int(time.time()), len(content)
            header.type = tarfile.REGTYPE if member.hash else tarfile.DIRTYPE
            archive.addfile(header, io.BytesIO(content))

    def _load(self) -> _Read:
        members: dict[str, Member] = {}
        for folder in self._folders:
            size, above = 0, folder
            while len(above) > len(self._task):  # the way down from the task's folder
                if os.path.islink(above):
                    self._check_link(above, ())
                above = os.path.dirname(above)
            for name, path in self._walk(folder, "", ()):
                status = os.stat(path)
                if (size := size + status.st_size) > MAX_TREE_BYTES:
                    raise UsageError(
                        f"{folder}: it is over the limit of 512 MiB. Put large files in the image."
                    )
                members[name] = self._member(name, path, status)
        return _Read(digest([(name, one.mode, one.hash or False) for name, one in members.items()]), members)

    def _walk(self, folder: str, prefix: str, above: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        """Each name with its path."""
        for entry in _entries(folder):
            if entry.is_symlink():
                self._check_link(entry.path, (*above, folder))
            yield prefix + entry.name, entry.path
            if entry.is_dir():
                yield from self._walk(entry.path, f"{prefix}{entry.name}/", (*above, folder))

    def _check_link(self, path: str, above: Sequence[str]) -> None:
        real = os.path.realpath(path)
        if not Path(real).is_relative_to(os.path.realpath(self._task)):
            raise UsageError(f"{path}: this link leads out of the task's folder. Put a copy in its place.")
        if real in map(os.path.realpath, above):
            raise UsageError(f"{path}: this link leads to a folder that holds it. Remove it.")

    def _member(self, name: str, path: str, status: os.stat_result) -> Member:
        if stat.S_ISDIR(status.st_mode):
            return Member(0o755)
        if not stat.S_ISREG(status.st_mode):
            raise UsageError(f"{path}: this is no file or folder, so it cannot be copied. Remove it.")
        # Only the executable bit survives git, so the rest must not be in a key.
        mode = 0o755 if status.st_mode & stat.S_IXUSR or name == self._script else 0o644
        if name != self._script and not self._room.takes(status.st_size):
            return Member(mode, _hash_of(path, status), os.path.abspath(path))
        with open(path, "rb", buffering=0) as file:
            data = file.read()
        return Member(mode, hashlib.sha256(data).hexdigest(), data)


def _hash_of(path: str, status: os.stat_result) -> str:
    with open(path, "rb", buffering=0) as file:
        is_small = status.st_size < 2**18  # `file_digest` first clears a buffer of that size
        return (hashlib.sha256(file.read()) if is_small else hashlib.file_digest(file, "sha256")).hexdigest()


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return sorted(entries, key=lambda entry: entry.name)


class BuildContext(_Folder):
    """A folder with a Dockerfile. It can be large and only the build needs it, so it stays on disk."""

    def __init__(self, folder: Path | str) -> None:
        self._folder = os.path.join(os.getcwd(), folder)

    @property
    def folder(self) -> Path:
        return Path(self._folder)

    @property
    def bases(self) -> tuple[str, ...]:
        """The images that the Dockerfile names."""
        return self._read.bases

    def _load(self) -> _Read:
        with open(f"{self._folder}/Dockerfile", encoding="utf-8", errors="replace") as file:
            return _Read(digest(list(_hashes(self._folder, ""))), bases=bases_of(file.read()))


def _hashes(folder: str, prefix: str) -> Iterator[tuple[str, int, str]]:
    for entry in _entries(folder):
        status, content = entry.stat(follow_symlinks=False), ""
        if stat.S_ISLNK(status.st_mode):
            content = os.readlink(entry.path)
        elif stat.S_ISREG(status.st_mode):
            content = _hash_of(entry.path, status)
        yield prefix + entry.name, status.st_mode, content
        if stat.S_ISDIR(status.st_mode):
            yield from _hashes(entry.path, f"{prefix}{entry.name}/")


def bases_of(dockerfile: str) -> tuple[str, ...]:
    """Less its own stages, and names that only the build can work out."""
    stages = {"scratch"}
    bases: dict[str, None] = {}
    for base, stage, copied in _SOURCE.findall(re.sub(r"\\[ \t]*\n", " ", dockerfile)):
        name = base or copied
        # A here-document may hold Python's "from x import y" or SQL's FROM.
        if "<<" in dockerfile and not re.search("[:/]", name):
            continue
        if name.lower() not in stages and re.fullmatch(r"(?!\d+$)\w[\w./:@+-]*", name):
            bases[name] = None
        stages.add(stage.lower())
    return tuple(bases)
