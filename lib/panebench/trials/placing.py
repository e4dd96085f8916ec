"""Puts the `files` of a spec into a container, and those of a profile into a host folder."""

import io
import os
import posixpath
import tarfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from shlex import join, quote

from panebench.agents.profile import fill_with_context
from panebench.errors import RigError
from panebench.host import stopping
from panebench.sandbox.container import Container
from panebench.sandbox.snippets import Snippet
from panebench.specs.fields import fill
from panebench.specs.files import Files, Overlay, copied_sources, sources_of, top_paths
from panebench.specs.sources import FileKind, Member, Source

_WORTH_DISCARDING = 32 * 2**20
_TYPES = {FileKind.FOLDER: tarfile.DIRTYPE, FileKind.LINK: tarfile.SYMTYPE}


def placing(name: str, files: Files, values: Mapping[str, str], workdir: str) -> Snippet:
    """Make the snippet that places a task's files. What is copied goes in first, and text over it."""
    named = {posixpath.join(workdir, path): content for path, content in files.items()}
    lines = [
        f"mkdir -p {quote(posixpath.dirname(path))}; printf %s {quote(fill(text, values))} > {quote(path)}"
        for path, text in named.items()
        if isinstance(text, str)
    ]
    copied = list(members(copied_sources(named.items())))
    return Snippet(name, "\n".join(lines), upload=partial(write_archive, copied) if copied else None)


def write_archive(copied: Sequence[tuple[str, Member]], archive: tarfile.TarFile) -> None:
    now = int(time.time())
    for path, member in copied:
        stopping.check()
        data = member.read() if member.origin else b""
        header = tarfile.TarInfo(path.lstrip("/"))
        header.type = _TYPES.get(member.kind, tarfile.REGTYPE)
        header.mode, header.mtime, header.size = member.mode, now, len(data)
        header.linkname = member.content if member.kind is FileKind.LINK else ""
        archive.addfile(header, io.BytesIO(data))


def members(placed: Sequence[tuple[str, Source]]) -> Iterator[tuple[str, Member]]:
    """List what the sources hold, each with its path.

    A source's own folder is left out unless it is empty: one such as /tmp must keep its owner and mode.
    """
    for top, source in placed:
        for member in source.members[1:] or source.members:
            yield f"{top}/{member.name}" if member.name else top, member


def discard(container: Container, files: Files, workdir: str) -> None:
    """For a container that is about to go. Unmounting it would first write them all to disk, for seconds."""
    size = sum(member.size for source in sources_of(files) for member in source.members)
    if size > _WORTH_DISCARDING and not stopping.requested():
        with suppress(RigError):
            container.run([Snippet("discarding files", f"rm -rf -- {join(top_paths(files))}", 10, workdir)])


def write_to_host(files: Overlay, values: Mapping[str, str], folder: Path) -> None:
    """`folder` is a new one of our own."""
    folder.mkdir()
    named = [(fill(template, values).lstrip("/"), content) for template, content in files.items()]
    for name, member in members(copied_sources(named)):
        stopping.check()
        path = _inside(folder, name)
        if member.kind is FileKind.FOLDER:
            path.mkdir(exist_ok=True)
        elif member.kind is FileKind.LINK:
            path.symlink_to(member.content)
        else:
            path.write_bytes(member.read())
            path.chmod(member.mode)
    for name, content in named:
        if isinstance(content, str):
            _inside(folder, name).write_text(fill_with_context(content, values), encoding="utf-8")


def _inside(folder: Path, name: str) -> Path:
    """With its parents made. A placeholder can bring a path under a link, which reading could not tell."""
    path = folder / name
    if not f"{os.path.realpath(path)}/".startswith(f"{os.path.realpath(folder)}/"):
        raise RigError(f'"{name}" in files leads out of the agent\'s folder. Give it another path.')
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
