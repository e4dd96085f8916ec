"""Lists the first-parent commits of a repository, and reads their messages and files."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from shlex import quote

from panebench.errors import UsageError
from panebench.host.git import Repository, run_git
from panebench.host.git_objects import ObjectReaders
from panebench.specs.repo import is_test_file

_DOCUMENT = re.compile(
    r"(?i).*\.(md|rst|adoc)|(.*/)?(changelog|changes|history|news|authors|readme|licen[cs]e)(\.txt)?"
)
_LOG = ("log", "-z", "--no-show-signature", "--encoding=UTF-8")


is_test = cache(is_test_file)  # a long history has the same paths again and again


@cache
def is_code(path: str) -> bool:
    """Return whether a path is neither a test nor a document."""
    return not is_test(path) and not _DOCUMENT.fullmatch(path)


@dataclass(frozen=True)
class Commit:
    hash: str
    parents: tuple[str, ...]
    paths: tuple[str, ...]  # that differ from its first parent, within the project's folder

    @property
    def unfit_reason(self) -> str:
        """Why it cannot become a task, as far as its paths tell. Empty if it may."""
        if not self.parents:
            return "this clone has no commit before it"
        if not any(map(is_test, self.paths)):
            return "it changes no test"
        return "" if any(map(is_code, self.paths)) else "it changes only tests and documents"


@dataclass(frozen=True)
class History:
    """The history of a project, which is a whole repository or one folder of it."""

    repository: Repository
    folder: str  # from the repository's top. Empty for all of it.

    @staticmethod
    def of(folder: Path) -> "History":
        repository = Repository.containing(folder)
        return History(repository, "/".join(folder.resolve().relative_to(repository.top).parts))

    def list_commits(self, revisions: str) -> list[Commit]:
        """List the commits of REV or OLD..NEW that touch the project, newest first."""
        old, dots, new = revisions.rpartition("..")
        selection = [self.repository.resolve(new or "HEAD")]
        if dots:
            selection.append(f"^{self.repository.resolve(old or 'HEAD')}")
        diffs = ("--first-parent", "--diff-merges=first-parent", "--name-only", "--no-renames")
        text = self._git(*_LOG, *diffs, "--format=/%H %P", *selection, "--", *filter(None, [self.folder]))
        commits = []
        for entry in f"\0{text}".split("\0/")[1:]:  # no path starts with a slash
            header, _, paths = entry.partition("\0")
            own, *parents = header.split()
            names = filter(None, paths.removeprefix("\n").split("\0"))
            commits.append(Commit(own, tuple(parents), tuple(names)))
        if not commits:
            advice = f" that touches {self.folder}/. For all, run this at the top" if self.folder else ""
            raise UsageError(f"{revisions} has no commit{advice}.")
        return commits

    def read_messages(self, commit: Commit) -> list[str]:
        """Return a commit's message. For a merge, those of the merged commits follow, oldest first."""
        text = self._git(*_LOG, "--format=%B%x00", "--max-count=1", commit.hash, "--")
        if len(commit.parents) > 1:
            merged = ("--no-merges", "--reverse", f"{commit.parents[0]}..{commit.hash}")
            text += self._git(*_LOG, "--format=%B%x00", *merged, "--", *filter(is_code, commit.paths[:200]))
        return text.encode(errors="surrogateescape").decode(errors="replace").split("\0\0")[:-1]

    def read_files(self, commit: str, paths: Iterable[str]) -> dict[str, str]:
        """Return the text of those of the files that the commit has. A binary file has no text."""
        with ObjectReaders() as readers:
            reader = readers.open(self.repository.top)
            found = {path: reader.read_file(commit, path) for path in paths}
        return {
            path: "" if b"\0" in data else data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
            for path, data in found.items()
            if data is not None
        }

    def read_project_files(self, commit: str, names: Iterable[str]) -> dict[str, str]:
        """Return the same for files that are named from the project's folder."""
        files = self.read_files(commit, (posixpath.join(self.folder, name) for name in names))
        return {path.removeprefix(self.folder).lstrip("/"): text for path, text in files.items()}

    def in_folder(self, snippet: str) -> str:
        """Return a snippet that runs this one in the project's folder."""
        folder = quote(f"./{self.folder}" if self.folder.startswith("-") else self.folder)
        return f"cd {folder} && {snippet}" if snippet and self.folder else snippet

    def _git(self, *arguments: str) -> str:
        return run_git(self.repository.top, "--literal-pathspecs", "-c", "log.follow=false", *arguments)
