"""The folders of a Harbor task: snapshots of those that we copy in, and the one that we build."""

import hashlib
import io
import os
import re
import stat
import tarfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from panebench.errors import UsageError
from panebench.values import digest

MAX_TREE_BYTES = 512 * 2**20
_SOURCE = re.compile(
    r"^[ \t]*FROM\s+(?:--\S+\s+)*(\S+)(?:[ \t]+AS\s+(\S+))?|^[ \t]*COPY\s.*?--from=(\S+)", re.I | re.M
)


@dataclass(frozen=True)
class Tree:
    """A folder's contents, read once, so what a trial gets is what its key names."""

    entries: tuple[tuple[str, int, bytes | None], ...] = field(repr=False)  # path, mode, None for a folder
    digest: str

    def archive(self, archive: tarfile.TarFile) -> None:
        """Adds its entries, as root's."""
        for path, mode, content in self.entries:
            member = tarfile.TarInfo(path)
            member.mode, member.mtime, member.size = mode, int(time.time()), len(content or b"")
            member.type = tarfile.DIRTYPE if content is None else tarfile.REGTYPE
            archive.addfile(member, io.BytesIO(content or b""))


def read_tree(folder: Path, task: Path, script: str = "") -> Tree:
    """Links are followed, but not out of the task. `script` is made executable."""
    entries: list[tuple[str, int, bytes | None]] = []
    size = 0
    for path in _walk(folder, task.resolve(), ()):
        name, status = path.relative_to(folder).as_posix(), path.stat()
        if (size := size + status.st_size) > MAX_TREE_BYTES:
            raise UsageError(f"{folder}: it is over the limit of 512 MiB. Put large files in the image.")
        if stat.S_ISDIR(status.st_mode):
            entries.append((name, 0o755, None))
        elif stat.S_ISREG(status.st_mode):
            # Only the executable bit survives git, so the rest must not be in a key.
            runs = status.st_mode & stat.S_IXUSR or name == script
            entries.append((name, 0o755 if runs else 0o644, path.read_bytes()))
        else:
            raise UsageError(f"{path}: this is no file or folder, so it cannot be copied. Remove it.")
    hashes = [
        (name, mode, data is not None and hashlib.sha256(data).hexdigest()) for name, mode, data in entries
    ]
    return Tree(tuple(entries), digest(hashes))


def _walk(path: Path, task: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    real = Path(os.path.realpath(path))
    if not real.is_relative_to(task):
        raise UsageError(f"{path}: this link leads out of the task's folder. Put a copy in its place.")
    if real in above:
        raise UsageError(f"{path}: this link leads to a folder that holds it. Remove it.")
    if above:
        yield path
    if path.is_dir():
        for child in sorted(path.iterdir()):
            yield from _walk(child, task, (*above, real))


@dataclass(frozen=True)
class Context:
    """A folder with a Dockerfile. It can be large and only the build needs it, so it stays on disk."""

    digest: str
    bases: tuple[str, ...]  # the images that the Dockerfile names
    folder: Path = field(compare=False)


def read_context(folder: Path) -> Context:
    hashes = []
    for path in sorted(folder.rglob("*")):
        mode, content = path.lstat().st_mode, ""
        if stat.S_ISLNK(mode):
            content = os.readlink(path)
        elif stat.S_ISREG(mode):
            with path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").hexdigest()
        hashes.append((path.relative_to(folder).as_posix(), mode, content))
    dockerfile = (folder / "Dockerfile").read_text(encoding="utf-8", errors="replace")
    return Context(digest(hashes), bases_of(dockerfile), folder.absolute())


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
