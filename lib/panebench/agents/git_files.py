"""Lists and reads the files of a commit or of the working tree, without a checkout."""

import os
import stat
from collections.abc import Collection, Iterable

from panebench.errors import UsageError
from panebench.host.git import LINK, SUBMODULE, Repository, start_git
from panebench.host.git_objects import ObjectReader
from panebench.specs.sources import GIT_KINDS, FileKind

Content = tuple[FileKind, bytes]  # the bytes of a link are its text


class CommitFiles:
    """The files of the commit that a revision names, and of its submodules."""

    def __init__(self, repository: Repository, revision: str) -> None:
        try:
            self.commit = repository.resolve(revision)
        except UsageError as error:
            raise UsageError(f"{error} Give a git revision, . for the working tree, or none.") from None
        self._repository = repository
        self._entries = repository.list_commit(self.commit)
        self._contents: dict[str, Content] = {}
        self.paths: Collection[str] = self._entries.keys()

    def is_link(self, path: str) -> bool:
        return path in self._entries and self._entries[path][0] == LINK

    def read(self, paths: Iterable[str]) -> dict[str, Content]:
        """Return the content of each of these paths that is a file or a link."""
        entries = {path: self._entries[path] for path in paths if path in self._entries}
        unread: dict[Repository, dict[str, str]] = {}
        for path, (mode, object_id, repository) in entries.items():
            if mode == SUBMODULE:
                advice = "Run git submodule update --init."
                raise UsageError(f"{path} is a submodule whose commit has not been fetched. {advice}")
            if path not in self._contents:
                unread.setdefault(repository, {})[path] = object_id
        for repository, objects in unread.items():
            with start_git(repository.git_dir, "cat-file", "--batch", GIT_DIR=str(repository.git_dir)) as git:
                for path, object_id in objects.items():
                    data = repository.without_lfs_pointer(ObjectReader(repository, git).read(object_id), path)
                    self._contents[path] = GIT_KINDS.get(entries[path][0], FileKind.FILE), data
        return {path: self._contents[path] for path in entries}

    def last_edit(self, paths: Iterable[str]) -> float:
        return self._repository.commit_time(self.commit)


class WorkingFiles:
    """The files of the working tree that git does not ignore, whether it tracks them or not."""

    commit = ""

    def __init__(self, repository: Repository) -> None:
        self._top = repository.top
        listing = repository.list_files()
        paths = dict.fromkeys((*listing.tracked, *listing.untracked))
        for name in listing.untracked:  # a skill may be a clone, which git lists as one name
            if os.path.isdir(f"{self._top}/{name}/.git") and not self.is_link(name):
                paths |= dict.fromkeys(
                    f"{name}/{p}" for p in WorkingFiles(Repository.containing(self._top / name)).paths
                )
        self.paths: Collection[str] = paths.keys()

    def is_link(self, path: str) -> bool:
        return os.path.islink(f"{self._top}/{path}")

    def read(self, paths: Iterable[str]) -> dict[str, Content]:
        """Return the content of each of these paths that is a file or a link."""
        found: dict[str, Content] = {}
        for name in paths:
            path = self._top / name
            # The index may still list a file whose folder has become a link.
            if name not in self.paths or os.path.realpath(path.parent) != str(path.parent):
                continue
            try:
                mode = path.lstat().st_mode
                if stat.S_ISLNK(mode):
                    found[name] = FileKind.LINK, os.fsencode(os.readlink(path))
                elif stat.S_ISREG(mode):
                    found[name] = (
                        FileKind.PROGRAM if mode & stat.S_IXUSR else FileKind.FILE,
                        path.read_bytes(),
                    )
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                raise UsageError(f"{name} cannot be read: {error.strerror}.") from None
        return found

    def last_edit(self, paths: Iterable[str]) -> float:
        return max((os.lstat(self._top / path).st_mtime for path in paths), default=0.0)
