"""`FILE@REV`: where an agent's files are read, in the working tree or in a checkout of a git revision."""

import dataclasses
import os
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from panebench.agents.git import (
    Commit,
    GitError,
    Listing,
    Repository,
    empty,
    real,
    surround,
    twin,
    write_commit,
)
from panebench.agents.globs import Glob, tidy
from panebench.agents.harness import Harness, files_hash
from panebench.agents.profile_files import SHIPPED, shipped_names
from panebench.errors import RigError, UsageError
from panebench.host import ownership

__all__ = ["Checkout", "Commit", "Tree", "checked_out", "commits_between", "split_reference"]

Mounts = Sequence[tuple[Path, str]]

PACKAGE = SHIPPED.parents[1]
_ENDINGS = (".yaml", ".yml", ".json")


def split_reference(reference: str) -> tuple[str, str | None]:
    """The profile, and its revision if it has one. Both may hold an @."""
    if os.path.isfile(os.path.expanduser(reference)):
        return reference, None
    splits = [
        (reference[:at], reference[at + 1 :]) for at, sign in enumerate(reference) if at and sign == "@"
    ]
    likely = [
        *(split for split in splits if os.path.isfile(os.path.expanduser(split[0]))),
        *(split for split in splits if split[0].endswith(_ENDINGS)),
        *(() if reference.endswith(_ENDINGS) else splits),
    ]
    return likely[0] if likely else (reference, None)


def commits_between(reference: str, good: str, bad: str) -> list[Commit]:
    """Those of the profile's repository, from `good` to `bad` with both, along first parents where it can."""
    return Repository.containing(_profile_path(split_reference(reference)[0])).line(good, bad)


def _profile_path(file: str) -> Path:
    if file in shipped_names():
        raise UsageError(f'"{file}" ships with panebench, so it has no revisions. Name a file of yours.')
    return tidy(Path(os.path.expanduser(file)).absolute())


@dataclass(frozen=True, eq=False)
class Tree:
    """The working tree, where each path is what it says."""

    cwd: Path

    def original(self, path: Path) -> Path:
        """The path that one of ours stands for."""
        return path

    def place(self, path: Path) -> Path:
        """Where the agent has it."""
        return path

    def both(self, paths: Sequence[Path]) -> Sequence[Path]:
        """With any that stand for them."""
        return paths

    def pattern(self, text: str) -> str:
        return text

    def make_cwd(self) -> None:
        """For an agent that starts there."""

    def listing(self, folder: Path) -> Listing | None:
        """List the files of the folder's repository, or return None if git tracks nothing in that folder."""
        try:
            repository = Repository.containing(folder / "any")
        except UsageError:
            return None
        return repository.listing() if repository.tracked_files(f":(literal){real(folder)}") else None

    def harness(self, globs: Sequence[Glob], skipped: Sequence[Path]) -> Harness:
        return Harness.scan(globs, skipped)

    def files_hash(self, harness: Harness, folder: Path, mounts: Mounts, *, starts_here: bool) -> str:
        return files_hash(harness, folder, mounts, starts_here=starts_here)


@dataclass(frozen=True, eq=False)
class Checkout(Tree):
    """It serves one agent, so nothing that another wrote is in it. It is removed with the last reference."""

    file: str  # these two as they were typed
    revision: str
    commit: str
    time: float  # of the commit
    repository: Repository
    root: Path
    profile: Path
    links: tuple[Path, ...]
    holes: Mapping[Path, str]  # what git could not give, with the cause
    private: tuple[Path, ...]  # the run's suite and store

    @property
    def top(self) -> Path:
        """The root of the working tree."""
        return self.repository.top

    def original(self, path: Path) -> Path:
        return "/" / path.relative_to(self.root) if path.is_relative_to(self.root) else path

    def twin(self, path: Path) -> Path:
        return twin(self.original(path), self.root)

    def place(self, path: Path) -> Path:
        """In the checkout if it is the repository's, and else where it is."""
        if path.is_relative_to(PACKAGE):  # a shipped profile's, though it be installed in the project
            return path
        is_inside = self.original(path).is_relative_to(self.top) or self.holds(self.twin(path))
        return self.twin(path) if is_inside else self.original(path)

    def holds(self, path: Path) -> bool:
        return real(path).is_relative_to(self.twin(self.top))

    def is_live(self, path: Path | str) -> bool:
        """Whether it leads into the working tree."""
        end = real(path)
        return end.is_relative_to(self.top) and not end.is_relative_to(self.root)

    def is_tracked(self, path: str) -> bool:
        """Whether a full path leads to something in the working tree of which the revision has its own.

        What the revision lacks, such as an interpreter in .venv, is the same for every side.
        """
        return os.path.isabs(path) and self.is_live(path) and self.twin(real(path)).exists()

    def both(self, paths: Sequence[Path]) -> Sequence[Path]:
        return [*paths, *map(self.twin, paths)]

    def pattern(self, text: str) -> str:
        """One that names the repository by its full path means the revision too."""
        sign = "!" * text.startswith("!")
        full = os.path.expanduser(text.removeprefix(sign))
        is_ours = os.path.isabs(full) and self.place(Path(full)).is_relative_to(self.root)
        return f"{sign}{self.root}{full}" if is_ours else text

    def make_cwd(self) -> None:
        if self.holds(self.cwd) and not os.path.lexists(self.cwd):
            self.cwd.mkdir(parents=True)

    def listing(self, folder: Path) -> Listing | None:
        if not self.holds(folder):
            return super().listing(folder)
        top = self.twin(self.top)
        files = (path for path in top.rglob("*") if path.is_symlink() or not path.is_dir())
        return Listing(top, [str(path.relative_to(top)) for path in files], [])

    def harness(self, globs: Sequence[Glob], skipped: Sequence[Path]) -> Harness:
        placed = [
            glob.moved(self.twin if self.place(glob.root).is_relative_to(self.root) else self.original)
            for glob in globs
        ]
        return Harness.scan(placed, list(dict.fromkeys(self.both(skipped))), lasts=False)

    def files_hash(self, harness: Harness, folder: Path, mounts: Mounts, *, starts_here: bool) -> str:
        """Under the working tree's paths, so that equal files give its hash."""
        root = str(self.root)
        original = dataclasses.replace(
            harness,
            globs=tuple(glob.moved(self.original) for glob in harness.globs),
            stamps={path.removeprefix(root): entry for path, entry in harness.stamps.items()},
            contents={path.removeprefix(root): content for path, content in harness.contents.items()},
        )
        mounts = [(self.original(source), target) for source, target in mounts]
        return files_hash(original, self.original(folder), mounts, starts_here=starts_here)

    def layout(self, layout: Sequence[str], folders: Iterable[Path]) -> tuple[str, ...]:
        """How a profile's folders lie to each other in the working tree."""
        start = next((folder for folder in folders if folder != SHIPPED), SHIPPED)
        ends = [self.original(Path(os.path.normpath(start / way))) for way in layout]
        return tuple(
            way and os.path.relpath(end, self.original(start)) for way, end in zip(layout, ends, strict=True)
        )

    def masks(self, mounts: Mounts) -> tuple[str, ...]:
        return tuple(
            f"{target}/{path.relative_to(real(source))}"
            for source, target in mounts
            for path in (real(self.twin(path)) for path in self.private)
            if self.holds(path) and path.is_relative_to(real(source))
        )

    def hide(self, needed: Sequence[Path | str]) -> None:
        """Empty the revision's suite and store, unless the agent's own files are among them."""
        real_folder, links = cache(os.path.realpath), set(map(str, self.links))
        ends = [f"{real_folder(folder)}/{name}" for folder, name in map(os.path.split, map(str, needed))]
        ends += [os.path.realpath(end) for end in ends if end in links]
        for path in (real(self.twin(path)) for path in self.private):
            is_needed = any(f"{end}/".startswith(f"{path}/") for end in ends)
            if self.holds(path) and path.exists() and not is_needed:
                empty(path)

    def shown(self, text: str) -> str:
        """With the user's names for our paths."""
        text = text.replace(f" {os.path.relpath(self.root)}/", f" {self.root}/")
        text = text.replace(f"{self.profile}:", f"{self.file}@{self.revision}:")
        return text.replace(f"{self.cwd}/", "").replace(f"{self.root}/", "/")


@contextmanager
def checked_out(file: str, revision: str, private: Sequence[Path]) -> Iterator[Checkout]:
    """It outlives the block, unless that fails. Then the error names the revision."""
    label = f"{file}@{revision}"
    folder = ownership.new_folder()
    checkout = None
    try:
        checkout = _write(file, revision, real(folder) / "files", private)
        yield checkout
    except BaseException as error:
        ownership.remove_tree(folder)
        if not isinstance(error, UsageError):
            raise
        text = checkout.shown(str(error)) if checkout else str(error)
        raise UsageError(text if text.startswith(label) else f"{label}: {text}") from None
    weakref.finalize(checkout, ownership.remove_tree, folder)


def _write(file: str, revision: str, root: Path, private: Sequence[Path]) -> Checkout:
    path, cwd = _profile_path(file), Path.cwd()
    repository = Repository.containing(path)
    commit = repository.resolve(revision)
    try:
        links, holes = write_commit(repository, commit, root)
        surround(repository.top, (cwd, path.parent), root, private)
    except GitError as error:
        raise UsageError(f"commit {commit[:12]} cannot be checked out. {error}") from None
    except OSError as error:
        raise RigError(f"{file}@{revision} cannot be checked out in {root}: {error.strerror}.") from None
    if not os.path.isfile(profile := twin(path, root)):
        name = os.path.relpath(real(path.parent) / path.name, repository.top)
        raise UsageError(f"commit {commit[:12]} of {repository.top} has no file {name}.")
    time = repository.time_of(commit)
    return Checkout(
        twin(cwd, root),
        file,
        revision,
        commit,
        time,
        repository,
        root,
        profile,
        tuple(links),
        holes,
        tuple(private),
    )
