"""Reads a configuration from git: the files that `reads` matches, and those that they lead to."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from panebench.agents.command_files import SCRIPT_SUFFIXES
from panebench.agents.config import (
    NO_FILES,
    PROSE_SUFFIXES,
    WORKING_TREE,
    Config,
    ConfigFile,
    Reason,
    follow_links,
    is_under,
)
from panebench.agents.git_files import CommitFiles, WorkingFiles
from panebench.agents.globs import DEPENDENCY_FOLDERS, PathGlobs, is_ignored
from panebench.agents.implied_files import MANIFESTS
from panebench.agents.mcp import read_servers
from panebench.agents.settings import SETTINGS_SUFFIXES
from panebench.errors import UsageError
from panebench.host.git import Repository
from panebench.specs.files import parent_paths
from panebench.specs.sources import FileKind
from panebench.text import one_line

_MAX_BYTES = 64 * 2**20
_SKILL = "SKILL.md"
_PACKAGE_FILES = (*MANIFESTS, "__main__.py", "index.js", "main.go")
_FRONT_MATTER = re.compile(r"\ufeff?---\s(.*?)^---", re.DOTALL | re.MULTILINE)
_COMMAND = re.compile(r"^[ -]+(?:command|args):(.*)", re.MULTILINE)
_CODE = re.compile(r"^ *(```|~~~).*?^ *\1|`[^`\n]*`", re.DOTALL | re.MULTILINE)  # no agent imports from it
_IMPORT = re.compile(r"(?<![\w@])@((?:\\ |[^\s\\])+)")
_PERMISSION = re.compile(r'"\w+\((?:\\.|[^"\\])*\)"')  # "Edit(src/main.py)" names a file, and needs none
_PROJECT_VARIABLE = re.compile(r"(\$\{[^}]*\}|\$\w+|\$\([^)]*\))[\\\"']*/")  # as in "$PROJECT_DIR"/hook.sh
_WORD = re.compile(r"[\w@+./-]+")
_QUOTED = re.compile(r'"([^"\n]*)"')  # a path may hold spaces
_PROSE_GLOB = re.compile(r'"(?:\./)?([\w.-]+/[^"\s*]*\*[^"\s]*\.mdc?)"')  # as in "docs/rules/*.md"
_MODULE = re.compile(r"""(?<![\w-])-m["',\s]+([\w.]+)""")


class ConfigReader:
    """Reads the configurations of the repository that holds a folder. None has a `private` path."""

    def __init__(self, folder: Path, private: Sequence[Path]) -> None:
        self._folder, self._private = folder, private
        self._trees: dict[str, CommitFiles | WorkingFiles] = {}
        self.read = cache(self._read)

    @cached_property
    def repository(self) -> Repository:
        return Repository.containing(self._folder)

    @cached_property
    def is_in_git(self) -> bool:
        try:
            return bool(self.repository)
        except UsageError:
            return False

    def _read(self, label: str, reads: tuple[str, ...]) -> Config:
        """Return what an agent that reads these globs gets from a revision, "." or "none"."""
        if label == NO_FILES:
            return Config(label, reads)
        try:
            repository = self.repository
            if label not in self._trees:
                is_commit = label != WORKING_TREE
                self._trees[label] = CommitFiles(repository, label) if is_commit else WorkingFiles(repository)
            tree = self._trees[label]
            found = _Collector(tree, PathGlobs(reads), self._private_paths)
        except UsageError as error:
            raise UsageError(f'config "{label}": {error}') from None
        files, linked = dict(sorted(found.files.items())), tuple(sorted(found.linked))
        return Config(label, reads, files, linked, commit=tree.commit, edited=tree.last_edit(files))

    def list_ignored(self, reads: tuple[str, ...]) -> list[str]:
        """List the files that would be in the working tree's configuration if git did not ignore them."""
        config, top = self.read(WORKING_TREE, reads), self.repository.top
        ignored = set(self.repository.ignored_files())
        found = set(PathGlobs(reads).select(ignored, lambda path: os.path.islink(top / path)))
        found.update(path for path in ignored if is_under(path, config.linked))
        for path, file in config.files.items():
            found |= ignored & set(
                map(posixpath.normpath, _imports(path, file.data.decode(errors="replace")))
            )
        return sorted(
            path
            for path in found
            if not is_under(path, self._private_paths)
            and not any(name in DEPENDENCY_FOLDERS or is_ignored(name) for name in path.split("/"))
        )

    @cached_property
    def _private_paths(self) -> list[str]:
        return [os.path.relpath(os.path.realpath(path), self.repository.top) for path in self._private]


class _Collector:
    """Takes the files that the globs match in a tree, and then those that each file taken leads to."""

    def __init__(self, tree: CommitFiles | WorkingFiles, globs: PathGlobs, private: Sequence[str]) -> None:
        self._tree, self._private = tree, private
        self.files: dict[str, ConfigFile] = {}
        self.linked: set[str] = set()
        wanted = [(path, Reason.READ) for path in globs.select(tree.paths, tree.is_link)]
        done: set[tuple[str, Reason]] = set()
        while wanted := [one for one in dict.fromkeys(wanted) if one not in done and self._may_take(one[0])]:
            done.update(wanted)
            read = tree.read([path for path, _ in wanted])
            for path, reason in wanted:
                if path in read:
                    self.files.setdefault(path, ConfigFile(*read[path], reason))
            if sum(len(file.data) for file in self.files.values()) > _MAX_BYTES:
                largest = max(self.files, key=lambda path: len(self.files[path].data))
                raise UsageError(f"its files are over the limit of 64 MiB. The largest is {largest}.")
            leads = [
                (path, *more) for path, why in wanted if path in read for more in self._follow(path, why)
            ]
            for source, path, reason in leads:
                if not self._may_take(path) and self._is_needed_by(source, path, reason):
                    raise _withheld(source, path)
            wanted = [(path, reason) for _, path, reason in leads]
        # Today's code or manifest would break a task from an older commit, and the agent only has to read it.
        needed = {path for path, reason in done if reason is not Reason.IMPORTED}
        for path in self.files.keys() - needed:
            self.files[path] = self.files[path]._replace(is_fallback=not path.endswith(PROSE_SUFFIXES))

    def _may_take(self, path: str) -> bool:
        return not is_under(path, self._private)

    def _is_needed_by(self, source: str, path: str, reason: Reason) -> bool:
        """Return whether `source` imports `path`, or is a settings file that names that document or script.

        Any other mention, such as in a permission rule, does not mean that the agent needs the file.
        """
        if reason is not Reason.NAMED or not path.endswith((*PROSE_SUFFIXES, *SCRIPT_SUFFIXES)):
            return reason is Reason.IMPORTED
        text = _PERMISSION.sub("", self.files[source].data.decode(errors="replace"))
        return path in text or PathGlobs(_PROSE_GLOB.findall(text)).matches(path)

    def _follow(self, path: str, reason: Reason) -> Iterator[tuple[str, Reason]]:
        """Yield the files that one leads to, each with the reason."""
        file = self.files[path]
        text = file.data.decode(errors="replace")
        if file.kind is FileKind.LINK:
            yield from self._follow_link(path)
        elif path.endswith(SETTINGS_SUFFIXES):
            is_in_skill = any(f"{folder}/{_SKILL}" in self._tree.paths for folder in parent_paths(path))
            if reason in (Reason.READ, Reason.LINKED) and not is_in_skill:
                yield from self._find(self._named_by_settings(path, text), Reason.NAMED)
                yield from self._find(self._server_packages(path, file.data), Reason.HELPER)
        elif path.endswith(".md"):
            if reason is not Reason.HELPER:
                yield from self._find(_imports(path, text), Reason.IMPORTED)
                yield from self._find(self._named_by_settings(path, _declared_commands(text)), Reason.NAMED)
        elif reason in (Reason.NAMED, Reason.HELPER) and (path.endswith(SCRIPT_SUFFIXES) or text[:2] == "#!"):
            yield from self._find(self._helpers_of(path, text), Reason.HELPER)

    def _follow_link(self, path: str) -> Iterator[tuple[str, Reason]]:
        """Yield the links on a link's way, and the file or all of the folder at its end."""
        target, links = follow_links(path, self._read_link)
        yield from ((link, Reason.LINKED) for link in links)
        if not target or is_under(path, [target]):
            return
        if not self._may_take(target):
            if self._paths_under(target):
                raise _withheld(path, target)
            return
        self.linked.add(target)
        yield from ((each, Reason.LINKED) for each in self._paths_under(target))
        if found := self._tree.read([target]).get(target):  # its imports may be relative to the link
            yield from self._find(_imports(path, found[1].decode(errors="replace")), Reason.IMPORTED)

    def _read_link(self, path: str) -> str | None:
        found = self._tree.read([path]).get(path) if self._tree.is_link(path) else None
        return os.fsdecode(found[1]) if found else None

    def _paths_under(self, top: str) -> list[str]:
        prefix = f"{top}/" if top else ""
        return [path for path in self._tree.paths if path.startswith(prefix) or path == top]

    def _find(self, paths: Iterable[str], reason: Reason) -> Iterator[tuple[str, Reason]]:
        """Yield each of these paths that leads to a file of the tree, and the links on its way."""
        for path in dict.fromkeys(paths):
            target, links = follow_links(path, self._read_link)
            # A script may name the project's manifest, but the task's dependencies and checks need their own.
            is_wanted = reason is Reason.IMPORTED or target not in MANIFESTS
            if target and target in self._tree.paths and is_wanted:
                yield from ((each, reason) for each in (*links, target))

    def _named_by_settings(self, path: str, text: str) -> Iterator[str]:
        """Yield the paths that a settings file may mean: from the top, its folder, or one that it names."""
        text = _PROJECT_VARIABLE.sub("", _PERMISSION.sub("", text))
        words = [word for word in {*_WORD.findall(text), *_QUOTED.findall(text)} if not word.startswith("/")]
        for name in (module.replace(".", "/") for module in _MODULE.findall(text)):
            words += [f"{top}{name}{end}" for top in ("", "src/") for end in (".py", "/__main__.py")]
        words += PathGlobs(_PROSE_GLOB.findall(text)).select(self._tree.paths, lambda _: False)
        bases = ("", posixpath.dirname(path))
        places = {posixpath.normpath(posixpath.join(base, word)) for base in bases for word in words}
        named = sorted(place for place in places if place in self._folders)
        for folder in (*bases, *named):
            yield from (posixpath.join(folder, word) for word in sorted(words))
        for skill in (
            one for folder in named for one in self._paths_under(folder) if one.endswith(f"/{_SKILL}")
        ):
            yield from self._paths_under(posixpath.dirname(skill))

    def _server_packages(self, path: str, data: bytes) -> Iterator[str]:
        """Yield all of each package that an MCP server is started from, as by `uv run --directory DIR`."""
        with suppress(UsageError):  # a malformed file is reported once its servers are needed
            for server in read_servers({path: data}):
                operands = [word for word in server.command[1:] if word != "run" and not word.startswith("-")]
                for word in (*operands[:1], server.cwd):
                    folder = posixpath.normpath(_PROJECT_VARIABLE.sub("", word))
                    if any(f"{folder}/{name}" in self._tree.paths for name in _PACKAGE_FILES):
                        yield from self._paths_under(folder)

    @cached_property
    def _folders(self) -> set[str]:
        lowest = {path.rpartition("/")[0] for path in self._tree.paths}
        return {folder for each in lowest for folder in parent_paths(f"{each}/")}

    def _helpers_of(self, script: str, text: str) -> Iterator[str]:
        """Yield the scripts that a script names by their paths, and what it names in its own folder."""
        words = set(_WORD.findall(_PROJECT_VARIABLE.sub("", text)))
        yield from (word for word in sorted(words) if word.endswith(SCRIPT_SUFFIXES) and word[0] != "/")
        names = {name for word in words for name in re.split("[./]", word)}
        folder = posixpath.dirname(script)
        for path in self._paths_under(folder):
            first, slash, _ = path.removeprefix(f"{folder}/").partition("/")
            if folder:
                is_needed = first.partition(".")[0] in names or first in (*MANIFESTS, "__init__.py")
            else:  # the top's folders and other files are the project
                is_needed = not slash and first.endswith(SCRIPT_SUFFIXES) and first.partition(".")[0] in names
            if is_needed:
                yield path


def _withheld(source: str, path: str) -> UsageError:
    return UsageError(
        f"{one_line(source)} leads to {one_line(path)}, which the agent never gets, since it is in the "
        "suite, its hidden files or the store. Move it, or name another --suite or --results."
    )


def _imports(path: str, text: str) -> Iterator[str]:
    """Yield the paths that a Markdown file may import with @path, which is relative to its folder."""
    for written in _IMPORT.findall(_CODE.sub("", text)) if path.endswith(".md") else ():
        name = written.replace("\\ ", " ").partition("#")[0]
        if not name.startswith(("/", "~")):
            yield from (posixpath.join(posixpath.dirname(path), n) for n in (name, name.rstrip(".,;:!?)*_")))


def _declared_commands(text: str) -> str:
    """Return the commands of the hooks and servers in a Markdown file's front matter, as a skill may have."""
    front_matter = _FRONT_MATTER.match(text)
    return "\n".join(_COMMAND.findall(front_matter[1])) if front_matter else ""
