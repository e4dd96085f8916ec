"""Prepares the containers of a Harbor task, and copies artifacts from the agent's to a separate verifier's.

An agent wrote the artifacts. So they are never unpacked on the host, and a link that leaves its artifact is
dropped: it could lead the tests to their own expected output.
"""

import posixpath
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from fnmatch import fnmatchcase
from functools import partial
from tarfile import TarFile, TarInfo

from panebench.errors import TaskError
from panebench.sandbox import images, transfer
from panebench.sandbox.container import Container, Sandbox
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.script import Script
from panebench.specs.harbor.config import Artifact
from panebench.specs.harbor.files import FileTree
from panebench.specs.harbor.task import ContainerConfig

ROOT = "0"
_PREPARE = Script(__file__, "folders.sh", "prepare.sh")
_FIND = Script(__file__, "find_artifacts.sh")
_MAKE_ROOM = Script(__file__, "folders.sh", "make_room.sh")
_MAX_LINKS = 40  # as in Linux

Collected = list[tuple[Artifact, TarFile]]


class ContainerSetup:
    """How the agent's or a separate verifier's container is started, and with which user and folder."""

    def __init__(self, config: ContainerConfig, image: str, user: str = "") -> None:
        """`user` becomes the container's default, so it holds for every exec, whoever makes it."""
        defaults = images.image_config(image)
        self._inputs = config.inputs
        self.image_user = defaults.user or ROOT
        self.user = user or self.image_user
        self.workdir = config.workdir or defaults.workdir
        self.sandbox = Sandbox(
            image,
            config.net,
            memory_mb=config.memory_mb or Sandbox.memory_mb,
            cpus=config.cpus,
            env=config.env.values,
            user=user or None,
            entrypoint=defaults.entrypoint,
        )

    def run(self, container: Container, user: str, snippet: Snippet) -> Outcome:
        """Run a snippet as that user, or as the image's if `user` is empty."""
        user = user or self.image_user
        return container.run([snippet], None if user == self.user else user)[-1]

    def prepare(self, container: Container, *solution_env: str) -> Outcome:
        """Make Harbor's folders and copy the inputs in. `solution_env` is a file's path and its text."""
        making = Snippet("preparing the container", _PREPARE.given(self.workdir, *solution_env))
        outcome = self.run(container, ROOT, making)
        if outcome.ok:
            copy_in(self._inputs, container, self.workdir)
        return outcome


def copy_in(tree: FileTree | None, container: Container, folder: str) -> None:
    """Copy the tree's files, if it has any, into that folder of the container."""
    if tree and tree.members:
        transfer.unpack(tree.archive, container.name, folder)


class ArtifactError(TaskError):
    """A script that moves the artifacts failed. The agent's work can cause that."""


def collect_artifacts(
    container: Container, artifacts: Sequence[Artifact], workdir: str, stack: ExitStack
) -> Collected:
    """Download each artifact that exists as a tar archive, which stays open as long as `stack`."""
    paths = [posixpath.join(workdir, artifact.source) for artifact in artifacts]
    found = _run_artifact_script(container, "finding the artifacts", _FIND.given(*paths))
    collected = []
    for artifact, path in zip(artifacts, found.split("\0"), strict=False):
        if path.startswith("/") and path != "/":
            file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            archive = stack.enter_context(transfer.download(container.name, path, file))
            collected.append((artifact, archive))
    return collected


def deliver_artifact(artifact: Artifact, archive: TarFile, container: Container, workdir: str) -> None:
    """Unpack an artifact in the verifier's container. A folder replaces what the image has there."""
    path = posixpath.normpath(posixpath.join(workdir, artifact.source))
    members = safe_members(archive.getmembers(), path, artifact.exclude)
    top = members.pop("", None)
    if not top:
        return
    making = _MAKE_ROOM.given(path, "folder" if top.isdir() else "file")
    is_taken = _run_artifact_script(container, f"making room for {path}", making)
    if not top.isdir():
        path, name = posixpath.split(path)
        members = {} if is_taken else {name: top}
    if members:
        transfer.unpack(partial(_copy_members, members, archive), container.name, path)


def _run_artifact_script(container: Container, name: str, script: str) -> str:
    """Run a script as root, and return its output. Running out of time is never the agent's doing."""
    (outcome,) = container.run([Snippet(name, script, 60)], ROOT)
    if not outcome.ok:
        kind = TaskError if outcome.status is None else ArtifactError
        raise kind(f"{name} failed: {outcome.explain()}")
    return outcome.output


def _copy_members(members: Mapping[str, TarInfo], source: TarFile, target: TarFile) -> None:
    """Copy members from one archive to another under new names, owned by root and with no set-id bits."""
    for name, member in members.items():
        header = TarInfo(name)
        header.mtime, header.linkname = int(member.mtime), member.linkname
        header.mode = member.mode & 0o1777  # the tests may ask about it
        if member.isreg():
            header.size = member.size
        else:
            header.type = member.type
        target.addfile(header, source.extractfile(member) if member.isreg() else None)


def safe_members(members: Sequence[TarInfo], path: str, exclude: Sequence[str]) -> dict[str, TarInfo]:
    """Return the members that are safe to unpack at `path`, by their paths inside the artifact.

    Devices, excluded paths and links that lead out are dropped. A hard link becomes a copy.
    """

    def inner(name: str) -> str:
        return posixpath.normpath(name).lstrip("/").partition("/")[2]

    found: dict[str, TarInfo] = {}
    for member in members:
        found[inner(member.name)] = found.get(inner(member.linkname), member) if member.islnk() else member
    links = {name: member.linkname for name, member in found.items() if member.issym()}
    return {
        name: member
        for name, member in found.items()
        if (member.isreg() or member.isdir() or (member.issym() and _link_stays_inside(name, links, path)))
        and not (name and any(fnmatchcase(part, p.rstrip("/")) for p in exclude for part in _subpaths(name)))
    }


def _subpaths(name: str) -> Iterator[str]:
    """Yield each run of a path's components, which is what `tar --exclude` tries a pattern on."""
    parts = [".", *name.split("/")]
    for end in range(2, len(parts) + 1):
        yield from ("/".join(parts[start:end]) for start in range(end))


def _link_stays_inside(name: str, links: Mapping[str, str], top: str) -> bool:
    """Return whether a link resolves to a place under `top`, followed step by step as the kernel would."""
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
            followed += 1
            if target.startswith("/") or followed > _MAX_LINKS:
                return False
            ahead[:0] = target.split("/")
        elif part not in ("", "."):
            here.append(part)
    return bool(name)
