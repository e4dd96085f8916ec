"""Reads commits, trees and files from a git repository through one git process, which only reads."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from panebench.errors import UsageError
from panebench.host.git import Repository, start_git

FOLDER = "40000"  # its mode in a tree


class Entry(NamedTuple):
    """What a tree has under one name."""

    mode: str
    object_id: str


class ObjectReader:
    """Reads the objects of one repository. A suite of hundreds of commits takes no further process."""

    def __init__(self, repository: Repository, process: "subprocess.Popen[bytes]") -> None:
        self.repository = repository
        self._process = process

    def resolve(self, revision: str) -> str:
        """Return the full hash of the commit that a revision names."""
        if re.fullmatch(r"[0-9a-f]{7,64}", revision) and (found := self._find(f"{revision}^{{commit}}")):
            return found[0]
        return self.repository.resolve(revision)

    def first_parent(self, commit: str) -> str:
        """Return a commit's first parent. Raise if it has none, or if the clone lacks it."""
        parent = re.match(rb"tree \w+\nparent (\w+)\n", self.read(commit))
        if not parent:
            raise UsageError(
                f"{commit[:12]} is the first commit, so there is no earlier state to start from."
            )
        return self.resolve(parent[1].decode())

    def read(self, object_id: str) -> bytes:
        """Return an object's content. Raise if the clone lacks it."""
        if found := self._find(object_id):
            return found[1]
        raise UsageError(
            f"the repository {self.repository.top} lacks the object {object_id[:12]}. "
            "If it is a partial clone, clone it again without --filter."
        )

    def read_file(self, commit: str, path: str) -> bytes | None:
        """Return a file's content at a commit, or None if it is not there."""
        found = self._find(f"{commit}:{path}") if path.isprintable() else None
        return found[1] if found else None

    def changes(self, old: str, new: str) -> dict[str, Entry | None]:
        """Map each path that differs between two commits to what the second has there."""
        old_tree, new_tree = (self.read(commit).split(None, 2)[1].decode() for commit in (old, new))
        return dict(self._compare_trees(old_tree, new_tree, ""))

    def _compare_trees(self, old: str, new: str, prefix: str) -> Iterator[tuple[str, Entry | None]]:
        """Yield the files that differ between two trees. An empty id stands for no tree."""
        before, after = self._read_tree(old), self._read_tree(new)
        for name in sorted(before.keys() | after.keys()):
            pair = before.get(name), after.get(name)
            if pair[0] == pair[1]:
                continue
            files = [entry if entry and entry.mode != FOLDER else None for entry in pair]
            trees = [entry.object_id if entry and entry.mode == FOLDER else "" for entry in pair]
            if any(files):
                yield prefix + name, files[1]
            if any(trees):
                yield from self._compare_trees(trees[0], trees[1], f"{prefix}{name}/")

    def _read_tree(self, tree: str) -> dict[str, Entry]:
        if not tree:
            return {}
        rows = re.findall(rb"(?s)0*(\d+) ([^\0]+)\0(.{%d})" % (len(tree) // 2), self.read(tree))
        return {os.fsdecode(name): Entry(mode.decode(), raw_id.hex()) for mode, name, raw_id in rows}

    def _find(self, name: str) -> tuple[str, bytes] | None:
        """Return the id and the content of the object that git knows by that name, if there is one."""
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        with suppress(BrokenPipeError):  # git exits when a partial clone lacks an object
            os.write(requests.fileno(), os.fsencode(name) + b"\n")
        header = re.fullmatch(rb"(\w+) \w+ (\d+)\n", replies.readline())
        return (header[1].decode(), replies.read(int(header[2]) + 1)[:-1]) if header else None


class ObjectReaders(ExitStack):
    """Opens one reader for each folder, and closes them all at the end of the block."""

    def __init__(self) -> None:
        super().__init__()
        self._readers: dict[Path, ObjectReader] = {}

    def open(self, folder: Path) -> ObjectReader:
        """Return the reader of the repository that holds the folder."""
        if folder not in self._readers:
            repository = Repository.containing(folder)
            process = self.enter_context(
                start_git(repository.top, "cat-file", "--batch", GIT_NO_REPLACE_OBJECTS="1")
            )
            self._readers[folder] = ObjectReader(repository, process)
        return self._readers[folder]
