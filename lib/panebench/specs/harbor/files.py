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
from panebench.host.file_names import list_folder
from panebench.specs.sources import walk
from panebench.values import digest

_MAX_TREE_BYTES = 512 * 2**20
_BASE_IMAGE = re.compile(
    r"^[ \t]*FROM\s+(?:--\S+\s+)*(\S+)(?:[ \t]+AS\s+(\S+))?|^[ \t]*COPY\s.*?--from=(\S+)", re.I | re.M
)


@dataclass
class MemoryBudget:
    """How much of a suite's files is held in memory. The rest stays on disk, and is checked when used."""

    free_bytes: int = 64 * 2**20


class Member(NamedTuple):
    """A file or folder of a `FileTree`."""

    mode: int
    hash: str = ""  # a folder has none
    content: bytes | str = b""  # or the path of a file that did not fit in memory

    def read(self) -> bytes:
        """Return the file's bytes. Raise if they are on disk, and no longer those that were hashed."""
        if isinstance(self.content, bytes):
            return self.content
        try:
            data = Path(self.content).read_bytes()
        except OSError as error:
            raise TaskError(describe_read_error(error, self.content)) from None
        if hashlib.sha256(data).hexdigest() != self.hash:
            raise TaskError(f"{self.content} was edited during the run. Run again.")
        return data


def describe_read_error(error: OSError, place: object) -> str:
    """Say which file cannot be read, and why. `place` names it where the error does not."""
    return f"{error.filename or place}: it cannot be read: {error.strerror}."


@dataclass(frozen=True)
class _Contents:
    digest: str = ""
    members: dict[str, Member] = field(default_factory=dict)
    bases: tuple[str, ...] = ()
    error: str = ""


class _LazyFolder:
    """A folder that is read when it is first needed. Two are equal if their contents are."""

    @cached_property
    def _contents(self) -> _Contents:
        """What was read from the disk, or the error that kept it from being read."""
        try:
            return self._load()
        except (UsageError, OSError) as error:
            cause = describe_read_error(error, "a file") if isinstance(error, OSError) else str(error)
            return _Contents(digest(cause), error=cause)

    def _load(self) -> _Contents:
        """Read the folder from the disk. Each subclass has its own way."""
        raise NotImplementedError

    @property
    def digest(self) -> str:
        return self._contents.digest

    @property
    def error(self) -> str:
        """Why the folder cannot be used. Empty if it can."""
        return self._contents.error

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and other.digest == self.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the files' contents too, since a cluster's worker has none of our files."""
        try:
            members = {name: one._replace(content=one.read()) for name, one in self._contents.members.items()}
        except TaskError as error:
            return {"_contents": _Contents(self.digest, error=str(error))}
        return {"_contents": _Contents(self.digest, members, self._contents.bases, self.error)}


@dataclass(eq=False, repr=False)
class FileTree(_LazyFolder):
    """Folders laid over each other, to be copied into a container."""

    folders: Sequence[str]
    task_folder: str  # links are followed, but not out of it
    memory: MemoryBudget
    script: str = ""  # the name of a file that is made executable

    @property
    def members(self) -> dict[str, Member]:
        """Its files and folders by path, each folder before what it holds."""
        return self._contents.members

    def archive(self, archive: tarfile.TarFile) -> None:
        """Add its files and folders to a tar archive, owned by root."""
        for path, member in self.members.items():
            header, content = tarfile.TarInfo(path), member.read()
            header.mode, header.mtime, header.size = member.mode, int(time.time()), len(content)
            header.type = tarfile.REGTYPE if member.hash else tarfile.DIRTYPE
            archive.addfile(header, io.BytesIO(content))

    def _load(self) -> _Contents:
        """Read and hash the folders' files. A later folder's file replaces an earlier one's."""
        members: dict[str, Member] = {}
        for folder in self.folders:
            size, above = 0, folder
            while len(above) > len(self.task_folder):  # a folder on the way here may be a link too
                if os.path.islink(above):
                    self._check_link(above, ())
                above = os.path.dirname(above)
            for name, path in self._walk(folder, "", ()):
                status = os.stat(path)
                size += status.st_size
                if size > _MAX_TREE_BYTES:
                    cause = "it is over the limit of 512 MiB. Put large files in the image."
                    raise UsageError(f"{folder}: {cause}")
                members[name] = self._read_member(name, path, status)
        listing = [(name, one.mode, one.hash or False) for name, one in members.items()]
        return _Contents(digest(listing), members)

    def _walk(self, folder: str, prefix: str, above: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        """Yield the name in the tree and the path on disk of all that is under a folder."""
        for name in list_folder(folder):
            path = os.path.join(folder, name)
            if os.path.islink(path):
                self._check_link(path, (*above, folder))
            yield prefix + name, path
            if os.path.isdir(path):
                yield from self._walk(path, f"{prefix}{name}/", (*above, folder))

    def _check_link(self, path: str, above: Sequence[str]) -> None:
        """Raise if a link leads out of the task's folder, or to one of the folders `above` it."""
        real = os.path.realpath(path)
        if not Path(real).is_relative_to(os.path.realpath(self.task_folder)):
            raise UsageError(f"{path}: this link leads out of the task's folder. Put a copy in its place.")
        if real in map(os.path.realpath, above):
            raise UsageError(f"{path}: this link leads to a folder that holds it. Remove it.")

    def _read_member(self, name: str, path: str, status: os.stat_result) -> Member:
        """Hash one file, and keep its bytes in memory if the budget allows."""
        if stat.S_ISDIR(status.st_mode):
            return Member(0o755)
        if not stat.S_ISREG(status.st_mode):
            raise UsageError(f"{path}: this is no file or folder, so it cannot be copied. Remove it.")
        # Only the executable bit survives git, so the rest must not be in a key.
        mode = 0o755 if status.st_mode & stat.S_IXUSR or name == self.script else 0o644
        if name != self.script:
            if status.st_size > self.memory.free_bytes:
                return Member(mode, _hash_file(path), os.path.abspath(path))
            self.memory.free_bytes -= status.st_size
        data = Path(path).read_bytes()
        return Member(mode, hashlib.sha256(data).hexdigest(), data)


def _hash_file(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class BuildContext(_LazyFolder):
    """A folder with a Dockerfile. It can be large and only the build needs it, so it stays on disk."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path.cwd() / folder

    @property
    def bases(self) -> tuple[str, ...]:
        """The images that the Dockerfile builds on or copies from."""
        return self._contents.bases

    def _load(self) -> _Contents:
        """Hash the name, the mode, and the content or link target of all that is in the folder."""
        dockerfile = (self.folder / "Dockerfile").read_text("utf-8", errors="replace")
        listing = []
        for name, path, status in walk(f"{self.folder}/"):  # the folder itself may be a link
            content = _hash_file(path) if stat.S_ISREG(status.st_mode) else ""
            listing.append((name, status.st_mode, os.readlink(path) if os.path.islink(path) else content))
        return _Contents(digest(listing[1:]), bases=bases_of(dockerfile))


def bases_of(dockerfile: str) -> tuple[str, ...]:
    """Return the images that a Dockerfile names, less its own stages and names with variables in them."""
    stages = {"scratch"}
    bases: dict[str, None] = {}
    for base, stage, copied in _BASE_IMAGE.findall(re.sub(r"\\[ \t]*\n", " ", dockerfile)):
        name = base or copied
        # A here-document may hold Python's "from x import y" or SQL's FROM.
        if "<<" in dockerfile and not re.search("[:/]", name):
            continue
        if name.lower() not in stages and re.fullmatch(r"(?!\d+$)\w[\w./:@+-]*", name):
            bases[name] = None
        stages.add(stage.lower())
    return tuple(bases)
