"""A task's `repo`: the commit that it starts from, and the hidden tests and the solution that a fix gives."""

import base64
import hashlib
import os
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from shlex import quote
from typing import Annotated, Self

from pathspec import GitIgnoreSpec
from pydantic import AfterValidator, Field, PrivateAttr, ValidationInfo, model_validator

from panebench.errors import UsageError
from panebench.host.git import SUBMODULE
from panebench.host.git_objects import ObjectReader
from panebench.specs.fields import OneOrMany, Strict, Text
from panebench.specs.sources import GIT_KINDS, MAX_BYTES, FileKind, Member, Source
from panebench.specs.task_image import Checkout
from panebench.specs.yaml_document import Document
from panebench.text import one_line
from panebench.values import digest

DEFAULT_WORKDIR = "/app"
USUAL_TEST_FILES = (
    *("test/", "tests/", "Test/", "Tests/", "*.Tests/", "__tests__/", "/spec/", "e2e/"),
    *("testdata/", "__snapshots__/", "__mocks__/", "__fixtures__/"),
    *("test_*.py", "tests.py", "conftest.py", "*_test.*", "*_tests.*", "*_spec.rb"),
    *("*.test.*", "*.spec.*", "*.test-d.ts", "test.js", "test.?js", "test.ts"),
)


@cache
def _parse_globs(globs: tuple[str, ...]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(re.sub(r"^\./", "/", glob) for glob in globs)


def is_test_file(path: str, globs: Sequence[str] = ()) -> bool:
    """Return whether a path of a repository matches those globs, or without any, a usual name of a test."""
    return _parse_globs(tuple(globs) or USUAL_TEST_FILES).match_file(path)


def _check_globs(globs: tuple[str, ...]) -> tuple[str, ...]:
    try:
        _parse_globs(globs)
    except (ValueError, re.error):
        raise ValueError('it takes patterns as in a .gitignore, such as "checks/" or "*.t"') from None
    return globs


@dataclass(frozen=True)
class Fix:
    """What a commit changed, divided into its tests and the rest."""

    paths: tuple[str, ...] = ()
    tests: Mapping[str, Source] = field(default_factory=dict)
    removed_tests: tuple[str, ...] = ()
    solution: str = ""


class Repo(Strict):
    path: Text = Field(exclude=True, description="A local repository, relative to this file.")
    at: Text = Field("", description="The commit that the task starts from.")
    fix: Text = Field("", description="In place of at: the commit with the hidden tests and the solution.")
    test_files: Annotated[OneOrMany[Text], AfterValidator(_check_globs)] = Field(
        (), description="Which files are tests, as in a .gitignore. Default: the usual names."
    )
    _change: Fix = PrivateAttr(Fix())

    @model_validator(mode="after")
    def _resolve(self, info: ValidationInfo) -> Self:
        """Return a copy with the repository's real path, the full hashes, and what the fix changed."""
        if bool(self.at) == bool(self.fix):
            raise ValueError("it needs either at, the commit to start from, or fix, the commit to make again")
        if self.test_files and not self.fix:
            raise ValueError("test_files says which files of a fix are tests, so it goes with fix")
        assert isinstance(info.context, Document)
        try:
            reader = _open(self.path, info.context)
            fix = self.fix and reader.resolve(self.fix)
            at = reader.first_parent(fix) if fix else reader.resolve(self.at)
            resolved = self.model_copy(update={"path": str(reader.repository.top), "at": at, "fix": fix})
            if fix:
                resolved._change = _read_fix(reader, at, fix, self.test_files)
        except UsageError as error:
            raise ValueError(str(error)) from None
        return resolved

    @property
    def change(self) -> Fix:
        """What the fix changed. It is empty for a task with `at`."""
        return self._change

    @property
    def changed_paths(self) -> tuple[str, ...]:
        """Each path that the fix touches."""
        return self._change.paths

    def checkout(self, workdir: str) -> Checkout:
        test_files = (self.test_files or USUAL_TEST_FILES) if self.fix else ()
        return Checkout(self.at, workdir, test_files, Path(self.path))


def _open(path: str, document: Document) -> ObjectReader:
    """Return a reader of the repository that a spec names. Raise unless the path is its top folder."""
    if re.match(r"\w+://|[\w.-]+@[\w.-]+:", path):
        raise UsageError("path takes a local repository. Clone it first, and name the clone")
    folder = Path(os.path.realpath(document.path.parent / os.path.expanduser(path)))
    if not folder.is_dir():
        raise UsageError(f'there is no folder "{one_line(path)}" beside {document.path.name}')
    reader = document.repositories.open(folder)
    top = reader.repository.top
    if folder != top:
        raise UsageError(
            f'"{one_line(path)}" is a folder inside a repository, which is checked out whole. '
            f"Set path to {os.path.relpath(top, os.path.realpath(document.path.parent))}, "
            f"and start install and the checks with: cd {quote(str(folder.relative_to(top)))}"
        )
    return reader


def _read_fix(reader: ObjectReader, at: str, fix: str, test_files: Sequence[str]) -> Fix:
    """Read the files that a commit changed."""
    members: dict[str, Member | None] = {}
    size = 0
    for path, entry in reader.changes(at, fix).items():
        if entry and entry.mode == SUBMODULE:
            cause = f"{fix[:12]} moves the submodule {one_line(path)}, which an agent cannot do offline"
            raise UsageError(f"{cause}. Make the task in the submodule's own repository")
        data = reader.repository.without_lfs_pointer(reader.read(entry.object_id), path) if entry else b""
        size += len(data)
        if size > MAX_BYTES:
            raise UsageError(f"the files that {fix[:12]} changes are over the limit of {MAX_BYTES >> 20} MiB")
        members[path] = _as_member(GIT_KINDS.get(entry.mode, FileKind.FILE), data) if entry else None
    tests = {path: member for path, member in members.items() if is_test_file(path, test_files)}
    place = reader.repository.git_dir / fix  # no file lies there, so none of the user's is taken for these
    return Fix(
        tuple(members),
        {path: Source(digest(one[:3]), place / path, (one,)) for path, one in tests.items() if one},
        tuple(path for path, member in tests.items() if not member),
        _solution_snippet({path: member for path, member in members.items() if path not in tests}),
    )


def _as_member(kind: FileKind, data: bytes) -> Member:
    if kind is FileKind.LINK:
        return Member("", kind, os.fsdecode(data))
    return Member("", kind, hashlib.sha256(data).hexdigest(), size=len(data), data=data)


def _solution_snippet(members: Mapping[str, Member | None]) -> str:
    """Return a snippet that writes these files whole, and removes those that are None.

    A patch would need git in the image, and would not apply to a file that --config has replaced.
    """
    lines = [f"rm -rf ./{quote(path)}" for path in members]
    for path, member in members.items():
        if not member:
            continue
        target = f"./{quote(path)}"
        lines.append(f"mkdir -p ./{quote(posixpath.dirname(path))}")
        if member.kind is FileKind.LINK:
            lines.append(f"ln -s -- {quote(member.content)} {target}")
        else:
            lines.append(f"{_print_command(member.data)} > {target}")
        if member.kind is FileKind.PROGRAM:
            lines.append(f"chmod +x {target}")
    return "\n".join(lines)


def _print_command(data: bytes) -> str:
    """Return a shell command that prints these bytes. Plain text stays readable."""
    text = data.decode(errors="replace")
    if re.search("[\0-\x08\x0b-\x1f\ufffd]", text):
        return f"printf %s {base64.b64encode(data).decode()} | base64 -d"
    return f"printf %s {quote(text)}"
