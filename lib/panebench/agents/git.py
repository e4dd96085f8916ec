"""Reads a git repository. Nothing here writes to it, runs its hooks or reaches its remotes."""

import os
import re
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from panebench.errors import UsageError
from panebench.host import keys

# git sets these for a hook. They name the hook's repository, whatever the working directory is.
REPOSITORY_VARIABLES = (
    *("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_IMPLICIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH"),
    *("GIT_GRAFT_FILE", "GIT_SHALLOW_FILE", "GIT_NAMESPACE"),
)
_SETTINGS = (
    *("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.splitIndex=false"),
    *("core.sparseCheckout=false", "index.sparse=false", "core.symlinks=true", "submodule.recurse=false"),
    # Git LFS would write to .git.
    *("filter.lfs.process=", "filter.lfs.smudge=", "filter.lfs.clean=", "filter.lfs.required=false"),
)
_OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}  # a partial clone fetches what it lacks
# Where git looks for a short name. It takes the first that exists, so a tag hides a branch.
_REF_RULES = ("refs/{}", "refs/tags/{}", "refs/heads/{}", "refs/remotes/{}", "refs/remotes/{}/HEAD")
LINK, SUBMODULE = 0o120000, 0o160000


@dataclass(frozen=True)
class Commit:
    hash: str
    subject: str


class Tracked(NamedTuple):
    mode: int
    hash: str
    name: str


class Listing(NamedTuple):
    """The files of a working tree that git does not ignore, by their paths from `top`."""

    top: Path
    tracked: list[str]
    untracked: list[str]


class GitError(UsageError):
    """git ran, and refused."""


@dataclass(frozen=True)
class Repository:
    top: Path  # of the working tree, with links resolved
    git_dir: Path

    @staticmethod
    def containing(path: Path) -> "Repository":
        """The path need not exist any more."""
        folder = next(folder for folder in path.parents if os.path.isdir(folder))
        try:
            top, git_dir = _git(folder, "rev-parse", "--show-toplevel", "--absolute-git-dir").splitlines()
        except GitError as error:
            raise UsageError(f"{folder} is in no git repository that we can read. {error}") from None
        return Repository(Path(top).resolve(), Path(git_dir))

    @property
    def common_dir(self) -> Path:
        """What linked worktrees share."""
        return self.git_dir / self._ask("rev-parse", "--git-common-dir")

    def resolve(self, revision: str) -> str:
        """Return the full hash of the commit that a revision names."""
        self._check_unambiguous(revision)
        verify = ("rev-parse", "--verify", "--quiet", "--end-of-options")
        try:  # in two steps, since :/text would take the suffix for more text
            found = self._ask(*verify, f"{self._ask(*verify, revision)}^{{commit}}")
        except GitError:
            found = ""
        if not found.isalnum():  # ^main gives ^HASH
            raise UsageError(f'the repository {self.top} has no commit "{revision}".{self._if_shallow()}')
        return found

    def _check_unambiguous(self, revision: str) -> None:
        """Refuse a name that several refs have, also with a suffix such as `~2`."""
        name = re.split(r"[~^:]|@\{", revision)[0]
        wanted = [rule.format(name) for rule in _REF_RULES]
        existing = self._ask("for-each-ref", "--format=%(refname)", *wanted).splitlines() if name else []
        refs = [ref for ref in wanted if ref in existing]
        if len(refs) > 1:
            choices = " or ".join(ref + revision.removeprefix(name) for ref in refs)
            raise UsageError(f'the name "{name}" is ambiguous in {self.top}. Write {choices}.')

    def time_of(self, commit: str) -> float:
        return float(self._ask("rev-list", "--max-count=1", "--timestamp", commit, "--").split()[0])

    def line(self, good: str, bad: str) -> list[Commit]:
        """From one revision to the other, each a parent of the next: the first that descends from `good`."""
        first, last = self.resolve(good), self.resolve(bad)
        history = self._log("--max-count=1", first) | self._log("--ancestry-path", f"{first}..{last}")
        if last not in history:
            raise UsageError(f'"{good}" is no ancestor of "{bad}" in {self.top}.{self._if_shallow()}')
        hashes = [last]
        while hashes[-1] != first:
            hashes.append(next(parent for parent in history[hashes[-1]][0] if parent in history))
        return [Commit(each, history[each][1]) for each in reversed(hashes)]

    def write(self, commit: str, folder: Path, index: Path) -> list[Tracked]:
        """Its files as `git checkout` gives them, which `git archive` does not. `index` is for scratch."""
        ours = {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(folder), "GIT_INDEX_FILE": str(index)}
        _git(folder, "read-tree", commit, **ours)
        _git(folder, "checkout-index", "--all", **ours)
        return _index(folder, **ours)

    def tracked_files(self, pattern: str) -> list[Path]:
        return [self.top / name for name in _names(self.top, "ls-files", "-z", "--", pattern)]

    def untracked(self) -> list[str]:
        """List the files that git neither tracks nor ignores. A nested repository is one name."""
        names = _names(self.top, "ls-files", "-z", "--others", "--exclude-standard")
        return [name.removesuffix("/") for name in names]

    def listing(self) -> Listing:
        """List its files, and those of each submodule that is checked out."""
        found = Listing(self.top, [], self.untracked())
        for entry in _index(self.top):
            if entry.mode != SUBMODULE:
                found.tracked.append(entry.name)
            elif (marker := self.top / entry.name / ".git").exists():
                inner = Repository.containing(marker).listing()
                found.tracked.extend(f"{entry.name}/{name}" for name in inner.tracked)
                found.untracked.extend(f"{entry.name}/{name}" for name in inner.untracked)
        return found

    def changed(self, *commits: str) -> list[str]:
        """List the tracked files that differ between two commits, or between one and the working tree."""
        with tempfile.TemporaryDirectory(prefix="panebench-") as folder:
            with suppress(FileNotFoundError):  # `git diff` may write to the index, so it gets a copy
                shutil.copy2(self.git_dir / "index", folder)
            diff = ("diff", "--name-only", "-z", "--no-renames", "--no-ext-diff", *commits, "--")
            return _names(self.top, *diff, GIT_INDEX_FILE=f"{folder}/index", GIT_OPTIONAL_LOCKS="0")

    def submodule(self, entry: Tracked) -> "Repository | None":
        """If it has been fetched, as far as the entry's commit."""
        top = self.top / entry.name
        for git_dir in (top / ".git", *(d / "modules" / entry.name for d in (self.git_dir, self.common_dir))):
            try:
                found = _git(self.git_dir, "rev-parse", "--resolve-git-dir", str(git_dir))
                repository = Repository(top, Path(found))
                repository._ask("cat-file", "-e", entry.hash)
            except GitError:
                continue
            return repository
        return None

    def _log(self, *selection: str) -> dict[str, tuple[list[str], str]]:
        """By hash, the parents and the subject."""
        text = self._ask("rev-list", "--encoding=UTF-8", "--format=%H%x00%P%x00%s", *selection, "--")
        rows = (row.split("\0", 2) for row in os.fsencode(text).decode(errors="replace").split("\n"))
        return {row[0]: (row[1].split(), row[2]) for row in rows if len(row) == 3}

    def _if_shallow(self) -> str:
        is_shallow = self._ask("rev-parse", "--is-shallow-repository") == "true"
        return " It is a shallow clone: fetch the rest, as with git fetch --unshallow." * is_shallow

    def _ask(self, *arguments: str) -> str:
        # A submodule's own setting may name a working tree that is gone.
        return _git(self.git_dir, *arguments, GIT_DIR=str(self.git_dir), GIT_WORK_TREE=str(self.git_dir))


def environment() -> dict[str, str]:
    """Ours, less what would lead git to the user's repository from any folder."""
    return {
        name: text
        for name, text in keys.environment_without_keys().items()
        if name not in REPOSITORY_VARIABLES
    }


def _index(folder: Path, **variables: str) -> list[Tracked]:
    rows = (row.split("\t", 1) for row in _names(folder, "ls-files", "-sz", **variables))
    return [Tracked(int(head.split()[0], 8), head.split()[1], name) for head, name in rows]


def _names(folder: Path, *arguments: str, **variables: str) -> list[str]:
    return [name for name in _git(folder, *arguments, **variables).split("\0") if name]


def _git(folder: Path, *arguments: str, **variables: str) -> str:
    try:
        done = subprocess.run(
            ["git", *(word for each in _SETTINGS for word in ("-c", each)), "-C", str(folder), *arguments],
            env=environment() | _OFFLINE | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except FileNotFoundError:
        raise UsageError("an agent at a revision needs git, which is not on PATH. Install it.") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().splitlines()[:4]
        raise GitError(f"git says: {' '.join(said)}")
    return os.fsdecode(done.stdout).removesuffix("\n")


_LFS_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\noid sha256:([0-9a-f]{64})\n")
_POINTER_SIZES = range(120, 200)


def twin(path: Path, root: Path) -> Path:
    """Each path keeps its whole length under `root`, so `..` leads where it did."""
    return root / path.relative_to(path.anchor)


def real(path: Path | str) -> Path:
    return Path(os.path.realpath(path))


def write_commit(repository: Repository, commit: str, root: Path) -> tuple[list[Path], dict[Path, str]]:
    """Gives its links, and each path that we could not fill, with the cause."""
    top = twin(repository.top, root)
    top.mkdir(parents=True, exist_ok=True)
    entries = repository.write(commit, top, root.with_name("index"))
    links, files = [], []
    holes: dict[Path, str] = {}
    for entry in entries:
        if entry.mode == LINK:
            links.append(top / entry.name)
        elif entry.mode != SUBMODULE:
            files.append(entry.name)
        elif inner := repository.submodule(entry):
            more_links, more_holes = write_commit(inner, entry.hash, root)
            links += more_links
            holes |= more_holes
        else:
            holes[top / entry.name] = f"is a submodule whose commit {entry.hash[:12]} has not been fetched"
    if pointers := dict(_lfs_pointers(top, files)):
        objects = repository.common_dir / "lfs/objects"
        for path, oid in pointers.items():
            if (stored := objects / oid[:2] / oid[2:4] / oid).is_file():
                shutil.copyfile(stored, path)
            else:
                holes[path] = "is a Git LFS file whose content has not been fetched"
    lowest = {Path(folder) for folder in {os.path.dirname(entry.name) for entry in entries}}
    folders = {str(folder) for each in lowest for folder in (each, *each.parents)}
    for name in (*files, *folders):
        _take_mode(f"{repository.top}/{name}", f"{top}/{name}")
    return links, holes


def _lfs_pointers(top: Path, names: Iterable[str]) -> Iterator[tuple[Path, str]]:
    for name in names:
        is_small = os.path.getsize(f"{top}/{name}") in _POINTER_SIZES
        if is_small and (pointer := _LFS_POINTER.match((top / name).read_bytes())):
            yield top / name, pointer[1].decode()


def _take_mode(theirs: str, ours: str) -> None:
    """git keeps only the owner's execute bit. The others are in the key, so they follow the working tree."""
    with suppress(OSError):
        wanted, mode = os.lstat(theirs).st_mode, os.lstat(ours).st_mode
        is_alike = stat.S_IFMT(wanted) == stat.S_IFMT(mode) and not (wanted ^ mode) & stat.S_IXUSR
        if is_alike and wanted != mode:
            os.chmod(ours, stat.S_IMODE(wanted))


def surround(top: Path, starts: Iterable[Path], root: Path, private: Collection[Path]) -> None:
    """Make the folders on the way to `top` and to `starts`, with links to all else that they hold.

    So a relative path that leaves the repository finds what it always did, and one that leads into it
    finds the checkout.
    """
    ways = {real(folder) for start in (top.parent, *starts) for folder in (start, *start.parents)}
    folders = {each for way in ways if not way.is_relative_to(top) for each in (way, *way.parents)}
    left_out = {*map(str, folders), str(top), *(str(real(path)) for path in private)}
    for folder in folders:
        twin(folder, root).mkdir(parents=True, exist_ok=True)
        with suppress(PermissionError, FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.name == ".git" or entry.path in left_out:
                    continue
                target = entry.path
                if entry.is_symlink() and ((end := real(target)) in folders or end.is_relative_to(top)):
                    target = str(twin(end, root))
                os.symlink(target, f"{root}{entry.path}")


def empty(path: Path) -> None:
    """A folder stays, as one does that is masked in a container."""
    if path.is_dir():
        shutil.rmtree(path)
        path.mkdir()
    else:
        path.unlink()
