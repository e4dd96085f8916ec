"""Reads a git repository. Nothing here writes to it, runs its hooks or reaches its remotes."""

import os
import re
import shutil
import stat
import subprocess
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from subprocess import PIPE
from typing import NamedTuple

from panebench.errors import UsageError
from panebench.host import keys
from panebench.host.file_names import check_distinct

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
LINK, SUBMODULE, PROGRAM = "120000", "160000", "100755"  # modes in the index
_LFS_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\noid sha256:([0-9a-f]{64})\n")
_POINTER_SIZES = range(120, 200)


class Commit(NamedTuple):
    hash: str
    subject: str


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
        """Return the repository that holds a folder, which need not exist any more."""
        folder = next(folder for folder in (path, *path.parents) if os.path.isdir(folder))
        try:
            top, git_dir = run_git(folder, "rev-parse", "--show-toplevel", "--absolute-git-dir").splitlines()
        except GitError as error:
            raise UsageError(f"{folder} is in no git repository that we can read. {error}") from None
        return Repository(Path(top).resolve(), Path(git_dir))

    @cached_property
    def _common_dir(self) -> Path:
        """Return the git directory that linked worktrees share."""
        return self.git_dir / self._query("rev-parse", "--git-common-dir")

    def resolve(self, revision: str) -> str:
        """Return the full hash of the commit that a revision names."""
        self._check_unambiguous(revision)
        verify = ("rev-parse", "--verify", "--quiet", "--end-of-options")
        with suppress(GitError):  # in two steps, since :/text would take the suffix for more text
            found = self._query(*verify, f"{self._query(*verify, revision)}^{{commit}}")
            if found.isalnum():  # ^main gives ^HASH
                return found
        raise UsageError(f'the repository {self.top} has no commit "{revision}".{self._shallow_hint()}')

    def _check_unambiguous(self, revision: str) -> None:
        """Refuse a name that several refs have, also with a suffix such as `~2`."""
        name = re.split(r"[~^:]|@\{", revision)[0]
        wanted = [rule.format(name) for rule in _REF_RULES]
        existing = self._query("for-each-ref", "--format=%(refname)", *wanted).splitlines() if name else []
        refs = [ref for ref in wanted if ref in existing]
        if len(refs) > 1:
            choices = " or ".join(ref + revision.removeprefix(name) for ref in refs)
            raise UsageError(f'the name "{name}" is ambiguous in {self.top}. Write {choices}.')

    def commit_time(self, commit: str) -> float:
        return float(self._query("rev-list", "--max-count=1", "--timestamp", commit, "--").split()[0])

    def commits_between(self, good: str, bad: str) -> list[Commit]:
        """List the commits from `good` to `bad`, following the first parent that descends from `good`."""
        first, last = self.resolve(good), self.resolve(bad)
        history = self._log("--max-count=1", first) | self._log("--ancestry-path", f"{first}..{last}")
        if last not in history:
            raise UsageError(f'"{good}" is no ancestor of "{bad}" in {self.top}.{self._shallow_hint()}')
        hashes = [last]
        while hashes[-1] != first:
            hashes.append(next(parent for parent in history[hashes[-1]][0] if parent in history))
        return [Commit(each, history[each][1]) for each in reversed(hashes)]

    def write(self, commit: str, top: Path, index: Path) -> tuple[list[Path], dict[Path, str]]:
        """Write a commit's files into `top`, with its submodules and LFS files. `index` is a scratch file.

        Return the links among them, and each path whose content is not here, with the cause.
        """
        top.mkdir(parents=True, exist_ok=True)
        variables = {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(top), "GIT_INDEX_FILE": str(index)}
        run_git(top, "read-tree", commit, **variables)
        entries = _read_index(top, **variables)
        check_distinct((name for *_, name in entries), top)
        run_git(top, "checkout-index", "--all", **variables)  # `git archive` would obey export-ignore
        links: list[Path] = []
        missing: dict[Path, str] = {}
        for mode, object_id, _, name in entries:
            path = top / name
            if mode == LINK:
                links.append(path)
            elif mode != SUBMODULE:
                try:
                    self.fill_lfs_file(path, name)
                except UsageError:
                    missing[path] = "is a Git LFS file whose content has not been fetched"
                _copy_mode(self.top / name, path)
            elif submodule := self.find_submodule(name, object_id):
                more_links, more_missing = submodule.write(object_id, path, index)
                links += more_links
                missing |= more_missing
            else:
                missing[path] = f"is a submodule whose commit {object_id[:12]} has not been fetched"
        lowest = map(Path, {os.path.dirname(name) for *_, name in entries})
        for folder in {folder for each in lowest for folder in (each, *each.parents)}:
            _copy_mode(self.top / folder, top / folder)
        return links, missing

    def fill_lfs_file(self, file: Path, name: str) -> bool:
        """If the file is a Git LFS pointer, replace it with its content and return True."""
        stored = os.path.getsize(file) in _POINTER_SIZES and self._find_lfs_content(file.read_bytes(), name)
        return bool(stored and shutil.copyfile(stored, file))

    def without_lfs_pointer(self, data: bytes, name: str) -> bytes:
        """Return the bytes of a file in a commit, or if they are a Git LFS pointer, what that stands for."""
        stored = self._find_lfs_content(data, name)
        return stored.read_bytes() if stored else data

    def _find_lfs_content(self, data: bytes, name: str) -> Path | None:
        """Return the file that a Git LFS pointer names, or None for other data. Raise if we lack it."""
        if not (pointer := _LFS_POINTER.match(data)):
            return None
        oid = pointer[1].decode()
        stored = self._common_dir / "lfs/objects" / oid[:2] / oid[2:4] / oid
        if not stored.is_file():
            raise UsageError(f"your clone lacks the Git LFS file {name}. Run git lfs fetch --all.")
        return stored

    def list_tags(self) -> list[tuple[str, str, bool]]:
        """List each tag's name, the object that it marks, and whether it is annotated."""
        text = self._query(
            "for-each-ref", "--format=%(refname:strip=2) %(objectname) %(*objectname)", "refs/tags"
        )
        rows = (row.split(" ") for row in text.split("\n") if row)
        return [(name, marked or own, bool(marked)) for name, own, marked in rows]

    def list_commit(self, commit: str) -> dict[str, tuple[str, str, "Repository"]]:
        """Map each path of a commit to its mode, object and repository, also in fetched submodules."""
        entries: dict[str, tuple[str, str, Repository]] = {}
        for row in self._query("ls-tree", "-rz", "--full-tree", commit).split("\0")[:-1]:
            head, _, name = row.partition("\t")
            mode, _, object_id = head.split(" ")
            if mode == SUBMODULE and (submodule := self.find_submodule(name, object_id)):
                entries |= {f"{name}/{path}": one for path, one in submodule.list_commit(object_id).items()}
            else:
                entries[name] = mode, object_id, self
        return entries

    def tracked_files(self, pattern: str) -> list[Path]:
        return [self.top / name for name in _git_names(self.top, "ls-files", "-z", "--", pattern)]

    def untracked_files(self) -> list[str]:
        """List the files that git neither tracks nor ignores. A nested repository is one name."""
        return self._other_files()

    def ignored_files(self) -> list[str]:
        return self._other_files("--ignored")

    def _other_files(self, *flags: str) -> list[str]:
        names = _git_names(self.top, "ls-files", "-z", "--others", *flags, "--exclude-standard")
        return [name.removesuffix("/") for name in names]

    def list_files(self) -> Listing:
        """List its files, and those of each submodule that is checked out."""
        found = Listing(self.top, [], self.untracked_files())
        for mode, _, _, name in _read_index(self.top):
            if mode != SUBMODULE:
                found.tracked.append(name)
            elif (self.top / name / ".git").exists():
                inner = Repository.containing(self.top / name).list_files()
                found.tracked.extend(f"{name}/{path}" for path in inner.tracked)
                found.untracked.extend(f"{name}/{path}" for path in inner.untracked)
        return found

    def changed_files(self, *commits: str) -> list[str]:
        """List the tracked files that differ between two commits, or between one and the working tree."""
        with tempfile.TemporaryDirectory(prefix="panebench-") as folder:
            with suppress(FileNotFoundError):  # `git diff` may write to the index, so it gets a copy
                shutil.copy2(self.git_dir / "index", folder)
            diff = ("diff", "--name-only", "-z", "--no-renames", "--no-ext-diff", *commits, "--")
            return _git_names(self.top, *diff, GIT_INDEX_FILE=f"{folder}/index", GIT_OPTIONAL_LOCKS="0")

    def find_submodule(self, name: str, commit: str) -> "Repository | None":
        """Return the repository of a submodule, if it has been fetched as far as that commit."""
        top = self.top / name
        for git_dir in (top / ".git", self.git_dir / "modules" / name, self._common_dir / "modules" / name):
            with suppress(GitError):
                found = run_git(self.git_dir, "rev-parse", "--resolve-git-dir", str(git_dir))
                repository = Repository(top, Path(found))
                repository._query("cat-file", "-e", commit)
                return repository
        return None

    def _log(self, *selection: str) -> dict[str, tuple[list[str], str]]:
        """Map the hash of each selected commit to its parents and its subject."""
        text = self._query("rev-list", "--encoding=UTF-8", "--format=%H%x00%P%x00%s", *selection, "--")
        rows = (row.split("\0", 2) for row in os.fsencode(text).decode(errors="replace").split("\n"))
        return {row[0]: (row[1].split(), row[2]) for row in rows if len(row) == 3}

    def _shallow_hint(self) -> str:
        """Return a sentence of advice for an error message, if this is a shallow clone."""
        is_shallow = self._query("rev-parse", "--is-shallow-repository") == "true"
        return " It is a shallow clone: fetch the rest, as with git fetch --unshallow." if is_shallow else ""

    def _query(self, *arguments: str) -> str:
        """Run a git command that needs no working tree. A submodule's settings may name one that is gone."""
        folder = str(self.git_dir)
        return run_git(self.git_dir, *arguments, GIT_DIR=folder, GIT_WORK_TREE=folder)


def environment() -> dict[str, str]:
    """Return our environment, without keys or the variables that tie git to one repository."""
    variables = keys.environment_without_keys()
    return {name: text for name, text in variables.items() if name not in REPOSITORY_VARIABLES}


def _read_index(folder: Path, **variables: str) -> list[list[str]]:
    """List the mode, hash, stage and name of each entry of the index."""
    rows = _git_names(folder, "ls-files", "-sz", **variables)
    return [row.replace("\t", " ", 1).split(" ", 3) for row in rows]


def _git_names(folder: Path, *arguments: str, **variables: str) -> list[str]:
    """Run git, and split its output at NULs."""
    return [name for name in run_git(folder, *arguments, **variables).split("\0") if name]


def run_git(folder: Path, *arguments: str, stdin: str = "", **variables: str) -> str:
    """Run git offline in that folder, with these variables, and return its output."""
    with start_git(folder, *arguments, **variables) as process:
        try:
            output, errors = process.communicate(os.fsencode(stdin))
        except BaseException:
            process.kill()
            raise
    if process.returncode:
        lines = errors.decode(errors="replace").strip().splitlines()[:4]
        raise GitError(f"git says: {' '.join(lines)}")
    return os.fsdecode(output).removesuffix("\n")


def start_git(folder: Path, *arguments: str, **variables: str) -> "subprocess.Popen[bytes]":
    """Start git offline in that folder, with a pipe for each of its streams."""
    command = ["git", *(word for each in _SETTINGS for word in ("-c", each)), "-C", str(folder), *arguments]
    env = environment() | _OFFLINE | variables
    try:
        return subprocess.Popen(command, env=env, stdin=PIPE, stdout=PIPE, stderr=PIPE)
    except FileNotFoundError:
        raise UsageError("reading a repository needs git, which is not on PATH. Install it.") from None


def _copy_mode(source: Path, target: Path) -> None:
    """Copy the mode bits that git does not keep from the working tree's file, since they are in the key."""
    with suppress(OSError):
        wanted, mode = os.lstat(source).st_mode, os.lstat(target).st_mode
        is_alike = stat.S_IFMT(wanted) == stat.S_IFMT(mode) and not (wanted ^ mode) & stat.S_IXUSR
        if is_alike and wanted != mode:
            os.chmod(target, stat.S_IMODE(wanted))
