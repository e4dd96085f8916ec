"""Finds an agent's files in the working tree or, for `FILE@REV`, in a temporary checkout of a git revision.

A checkout mirrors absolute paths under its root, so that `..` leads where it did. Around the repository it
has links to the real files.
"""

import os
import shutil
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from panebench.agents.globs import Glob, normalize
from panebench.agents.harness import Harness
from panebench.agents.profile_files import SHIPPED, shipped_names
from panebench.errors import RigError, UsageError
from panebench.host import ownership
from panebench.host.git import Commit, GitError, Listing, Repository

Mounts = Sequence[tuple[Path, str]]

PACKAGE = SHIPPED.parents[1]
_SUFFIXES = (".yaml", ".yml", ".json")


def split_reference(reference: str) -> tuple[str, str | None]:
    """Split FILE@REV into the file and the revision, or None if it names none. Both may hold an @."""
    if os.path.isfile(os.path.expanduser(reference)):
        return reference, None
    signs = [at for at in range(1, len(reference)) if reference[at] == "@"]
    splits = [(reference[:at], reference[at + 1 :]) for at in signs]
    likely = [
        *(split for split in splits if os.path.isfile(os.path.expanduser(split[0]))),
        *(split for split in splits if split[0].endswith(_SUFFIXES)),
        *(() if reference.endswith(_SUFFIXES) else splits),
    ]
    return likely[0] if likely else (reference, None)


def commits_between(reference: str, good: str, bad: str) -> list[Commit]:
    """List the commits of the profile's repository from `good` to `bad`, with both."""
    path = _profile_path(split_reference(reference)[0])
    return Repository.containing(path.parent).commits_between(good, bad)


def _profile_path(file: str) -> Path:
    """Return the absolute path of the FILE in FILE@REV. Raise for the name of a shipped profile."""
    if file in shipped_names():
        raise UsageError(
            f'"{file}" ships with panebench, so it has no revisions. Name a file of yours. '
            "To test a revision's instructions, skills or MCP servers with it, use run --config REV."
        )
    return normalize(Path(os.path.expanduser(file)).absolute())


def realpath(path: Path | str) -> Path:
    """Resolve links. Unlike `Path.resolve`, this does not raise on a loop."""
    return Path(os.path.realpath(path))


class Tree:
    """The working tree, where an agent's files are at the paths that its profile gives."""

    prefix = ""  # what a checkout's paths have before those of the working tree

    def __init__(self, cwd: Path) -> None:
        self.cwd = cwd

    def original(self, path: Path) -> Path:
        """Return the working tree's path that a path of this tree stands for."""
        return Path(str(path).removeprefix(self.prefix) or "/")

    def mirror(self, path: Path) -> Path:
        """Return this tree's path that stands for a path of the working tree."""
        return Path(f"{self.prefix}{self.original(path)}")

    def locate(self, path: Path) -> Path:
        """Return where the agent finds a path: its mirror if it is in the repository, else the original."""
        return path

    def locate_pattern(self, text: str) -> str:
        """Rewrite a harness pattern that names the repository by its full path, to name this tree."""
        sign = "!" if text.startswith("!") else ""
        full = os.path.expanduser(text.removeprefix(sign))
        is_moved = os.path.isabs(full) and self.locate(Path(full)) != Path(full)
        return f"{sign}{self.prefix}{full}" if is_moved else text

    def with_mirrors(self, paths: Sequence[Path]) -> list[Path]:
        """Return the working tree's paths together with this tree's versions of them."""
        return list(dict.fromkeys([*paths, *map(self.mirror, paths)]))

    def list_repository(self, folder: Path) -> Listing | None:
        """List the files of the folder's repository, or return None if git tracks nothing in that folder."""
        try:
            repository = Repository.containing(folder)
        except UsageError:
            return None
        return repository.list_files() if repository.tracked_files(f":(literal){realpath(folder)}") else None

    def scan(self, globs: Sequence[Glob], skipped: Sequence[Path]) -> Harness:
        """Scan the files that the globs match in this tree."""
        return Harness.scan(globs, skipped)


class Checkout(Tree):
    """The files of a commit, written under `root`. Each agent has its own, so no other writes into it."""

    def __init__(self, file: str, revision: str, root: Path, private: Sequence[Path]) -> None:
        self.label = f"{file}@{revision}"
        self.revision = revision
        self.root = root
        self.prefix = str(root)
        self.hook_folder = root.with_name("python")  # for the module that redirects a Python's imports
        self.private = tuple(private)  # the run's suite and store
        super().__init__(self.mirror(Path.cwd()))
        path = _profile_path(file)
        self.profile = self.mirror(path)
        self.repository = Repository.containing(path.parent)
        self.top = self.repository.top  # of the working tree
        self.commit = self.repository.resolve(revision)
        try:
            index = root.with_name("index")
            # `missing` has the submodules and LFS files that are not here, each with the cause.
            self.links, self.missing = self.repository.write(self.commit, self.mirror(self.top), index)
            self._link_surroundings((self.top.parent, Path.cwd(), path.parent))
        except GitError as error:
            raise UsageError(f"commit {self.commit[:12]} cannot be checked out. {error}") from None
        except OSError as error:
            raise RigError(f"{self.label} cannot be checked out in {root}: {error.strerror}.") from None
        if not os.path.isfile(self.profile):
            name = os.path.relpath(realpath(path.parent) / path.name, self.top)
            raise UsageError(f"commit {self.commit[:12]} of {self.top} has no file {name}.")
        self._private_copies = [realpath(each) for each in map(self.mirror, private) if self.contains(each)]

    def _link_surroundings(self, starts: Sequence[Path]) -> None:
        """Mirror the folders on the way to `starts`, with links to all else that they hold.

        So a relative path that leaves the repository finds what it always did, and one that leads into it
        finds the checkout.
        """
        ways = {realpath(folder) for start in starts for folder in (start, *start.parents)}
        folders = {each for way in ways if not way.is_relative_to(self.top) for each in (way, *way.parents)}
        left_out = {*folders, self.top, *map(realpath, self.private)}
        for folder in folders:
            self.mirror(folder).mkdir(parents=True, exist_ok=True)
            with suppress(PermissionError, FileNotFoundError, NotADirectoryError):
                for path in folder.iterdir():
                    if path.name == ".git" or path in left_out:
                        continue
                    end = realpath(path) if os.path.islink(path) else path
                    is_mirrored = end in folders or end.is_relative_to(self.top)
                    self.mirror(path).symlink_to(self.mirror(end) if is_mirrored else path)

    def locate(self, path: Path) -> Path:
        if path.is_relative_to(PACKAGE):  # a shipped profile's, even if panebench is installed in the project
            return path
        is_inside = self.original(path).is_relative_to(self.top) or self.contains(self.mirror(path))
        return self.mirror(path) if is_inside else self.original(path)

    def list_repository(self, folder: Path) -> Listing | None:
        if not self.contains(folder):
            return super().list_repository(folder)
        top = self.mirror(self.top)
        files = (path for path in top.rglob("*") if path.is_symlink() or not path.is_dir())
        return Listing(top, [str(path.relative_to(top)) for path in files], [])

    def scan(self, globs: Sequence[Glob], skipped: Sequence[Path]) -> Harness:
        located = [
            glob.moved(self.mirror if self.locate(glob.root).is_relative_to(self.root) else self.original)
            for glob in globs
        ]
        return Harness(located, self.with_mirrors(skipped))

    def contains(self, path: Path) -> bool:
        """Return whether the path leads to the commit's own files."""
        return realpath(path).is_relative_to(self.mirror(self.top))

    def is_in_working_tree(self, path: Path | str) -> bool:
        end = realpath(path)
        return end.is_relative_to(self.top) and not end.is_relative_to(self.root)

    def has_own_version(self, path: str) -> bool:
        """Return whether a full path leads to something in the working tree that the revision also has.

        What the revision lacks, such as an interpreter in .venv, is the same for every side.
        """
        return os.path.isabs(path) and self.is_in_working_tree(path) and self.mirror(realpath(path)).exists()

    def masks(self, mounts: Mounts) -> tuple[str, ...]:
        """Return the container's paths at which these mounts would show the revision's suite and store."""
        return tuple(
            f"{target}/{path.relative_to(realpath(source))}"
            for source, target in mounts
            for path in self._private_copies
            if path.is_relative_to(realpath(source))
        )

    def empty_private(self, needed: Sequence[Path | str]) -> None:
        """Empty the revision's suite and store, unless they hold one of the paths that the agent needs."""
        real_folder = cache(os.path.realpath)
        links = set(map(str, self.links))
        ends = [f"{real_folder(folder)}/{name}" for folder, name in map(os.path.split, map(str, needed))]
        ends += [os.path.realpath(end) for end in ends if end in links]
        for path in self._private_copies:
            if any(f"{end}/".startswith(f"{path}/") for end in ends):
                continue
            if path.is_dir():  # the folder itself stays, as one does that is masked in a container
                shutil.rmtree(path)
                path.mkdir()
            elif path.exists():
                path.unlink()

    def with_user_paths(self, message: str) -> str:
        """Replace the checkout's paths in a message with those that the user knows."""
        message = message.replace(f" {os.path.relpath(self.root)}/", f" {self.root}/")
        message = message.replace(f"{self.profile}:", f"{self.label}:")
        return message.replace(f"{self.cwd}/", "").replace(f"{self.root}/", "/")


@contextmanager
def checked_out(file: str, revision: str, private: Sequence[Path]) -> Iterator[Checkout]:
    """Check a revision out. It is removed with its last reference, or at once if the block fails."""
    label = f"{file}@{revision}"
    folder = ownership.new_folder()
    checkout = None
    try:
        checkout = Checkout(file, revision, realpath(folder) / "files", private)
        yield checkout
    except BaseException as error:
        ownership.remove_tree(folder)
        if not isinstance(error, UsageError):
            raise
        text = checkout.with_user_paths(str(error)) if checkout else str(error)
        raise UsageError(text if text.startswith(label) else f"{label}: {text}") from None
    weakref.finalize(checkout, ownership.remove_tree, folder)
