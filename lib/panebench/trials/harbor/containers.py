"""A container of a Harbor task, the agent's or a separate verifier's: how it is made, and who works in it."""

import posixpath
import tarfile
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial

from panebench.errors import TaskError
from panebench.sandbox import images, transfer
from panebench.sandbox.container import Container, Sandbox
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.sandbox.transfer import unpack
from panebench.script import Script
from panebench.specs.harbor.config import Artifact
from panebench.specs.harbor.files import FileTree
from panebench.specs.harbor.task import ContainerConfig

ROOT = "0"
_PREPARE = Script(__file__, "folders.sh", "prepare.sh")


class Layout:
    def __init__(self, setting: ContainerConfig, image: str, user: str = "") -> None:
        """As the container's default, `user` holds for every exec, whoever makes it."""
        defaults = images.image_config(image)
        self._inputs = setting.inputs
        self.image_user = defaults.user or ROOT
        self.user = user or self.image_user
        self.workdir = setting.workdir or defaults.workdir
        self.sandbox = Sandbox(
            image,
            setting.net,
            memory_mb=setting.memory_mb or Sandbox.memory_mb,
            cpus=setting.cpus,
            env=setting.env.values,
            user=user or None,
            entrypoint=defaults.entrypoint,
        )

    def run(self, container: Container, user: str, snippet: Snippet) -> Outcome:
        """An empty `user` is the image's."""
        user = user or self.image_user
        return container.run([snippet], None if user == self.user else user)[-1]

    def prepare(self, container: Container, *solution_env: str) -> Outcome:
        making = Snippet("preparing the container", _PREPARE.given(self.workdir, *solution_env))
        if (outcome := self.run(container, ROOT, making)).ok:
            copy_in(self._inputs, container, self.workdir)
        return outcome


def copy_in(tree: FileTree | None, container: Container, folder: str) -> None:
    if tree and tree.members:
        unpack(tree.archive, container.name, folder)


def insist(outcome: Outcome) -> None:
    if not outcome.ok:
        raise TaskError(f"{outcome.snippet.name} failed: {outcome.explain()}")


_FIND = Script(__file__, "find_artifacts.sh")
_MAKE_ROOM = Script(__file__, "folders.sh", "make_room.sh")
_MOST_LINKS = 40  # as in Linux


class Undeliverable(TaskError):
    """A script that moves the artifacts failed, which what the agent left can cause."""


@dataclass(frozen=True)
class Collected:
    artifact: Artifact
    archive: tarfile.TarFile


def collect(
    container: Container, artifacts: Sequence[Artifact], workdir: str, stack: ExitStack
) -> list[Collected]:
    """Those that exist. They last as long as `stack`."""
    paths = [posixpath.join(workdir, artifact.source) for artifact in artifacts]
    (found,) = container.run([Snippet("finding the artifacts", _FIND.given(*paths), 60)], "0")
    _require(found)
    collected = []
    for artifact, path in zip(artifacts, found.output.split("\0"), strict=False):
        if path.startswith("/") and path != "/":
            file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            collected.append(
                Collected(artifact, stack.enter_context(transfer.download(container.name, path, file)))
            )
    return collected


def deliver(collected: Collected, container: Container, workdir: str) -> None:
    """A folder replaces what the verifier's image has there."""
    path = posixpath.normpath(posixpath.join(workdir, collected.artifact.source))
    members = safe_members(collected.archive.getmembers(), path, collected.artifact.exclude)
    if not (top := members.pop("", None)):
        return
    making = _MAKE_ROOM.given(path, "folder" if top.isdir() else "file")
    (made,) = container.run([Snippet(f"making room for {path}", making, 60)], "0")
    _require(made)
    if not top.isdir():
        path, name = posixpath.split(path)
        members = {} if made.output else {name: top}
    if members:
        transfer.unpack(partial(_add, members, collected.archive), container.name, path)


def _require(outcome: Outcome) -> None:
    if not outcome.ok:
        kind = TaskError if outcome.status is None else Undeliverable
        raise kind(f"{outcome.snippet.name} failed: {outcome.explain()}")


def _add(members: Mapping[str, tarfile.TarInfo], source: tarfile.TarFile, target: tarfile.TarFile) -> None:
    """As root's, and with no set-id bits."""
    for name, member in members.items():
        header = tarfile.TarInfo(name)
        header.mtime, header.linkname = int(member.mtime), member.linkname
        header.mode = member.mode & 0o1777  # the tests may ask about it
        if member.isreg():
            header.size = member.size
        else:
            header.type = member.type
        target.addfile(header, source.extractfile(member) if member.isreg() else None)


def safe_members(
    members: Sequence[tarfile.TarInfo], path: str, exclude: Sequence[str]
) -> dict[str, tarfile.TarInfo]:
    """By their paths inside the artifact, which goes to `path`. A hard link becomes a copy. Pure."""

    def inner(name: str) -> str:
        return posixpath.normpath(name).lstrip("/").partition("/")[2]

    found: dict[str, tarfile.TarInfo] = {}
    for member in members:
        found[inner(member.name)] = found.get(inner(member.linkname), member) if member.islnk() else member
    links = {name: member.linkname for name, member in found.items() if member.issym()}
    return {
        name: member
        for name, member in found.items()
        if (member.isreg() or member.isdir() or (member.issym() and _stays_inside(name, links, path)))
        and not (name and any(fnmatchcase(part, p.rstrip("/")) for p in exclude for part in _stretches(name)))
    }


def _stretches(name: str) -> Iterator[str]:
    """All that `tar --exclude` tries a pattern on."""
    parts = [".", *name.split("/")]
    for end in range(2, len(parts) + 1):
        yield from ("/".join(parts[start:end]) for start in range(end))


def _stays_inside(name: str, links: Mapping[str, str], top: str) -> bool:
    """Followed as the kernel would, since `..` after a link is not what it reads as."""
    here: list[str] = []
    ahead, followed = name.split("/"), 0
    while ahead:
        part = ahead.pop(0)
        if part == "..":
            if not here:
                return False
            here.pop()
        elif (target := links.get("/".join([*here, part]))) is not None:
            if f"{target}/".startswith(f"{top}/"):
                here, target = [], f".{target.removeprefix(top)}"
            if target.startswith("/") or (followed := followed + 1) > _MOST_LINKS:
                return False
            ahead[:0] = target.split("/")
        elif part not in ("", "."):
            here.append(part)
    return bool(name)
