"""Places the `files` of a profile or a side over the task's, in the container.

They follow the task's links, as a person's edits would, and git does not show them as changes.
"""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from shlex import quote

from panebench.agents.profile import fill_with_context
from panebench.errors import TaskError
from panebench.sandbox.container import Container
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.script import Script
from panebench.specs.fields import fill
from panebench.specs.files import Overlay, copied_sources
from panebench.specs.sources import FileKind, Member
from panebench.trials.placing import members, write_archive

_LOCATE = Script(__file__, "locate.sh")
_HIDE_FROM_GIT = Script(__file__, "hide_from_git.sh")
_NAME = "placing the agent's files"

Content = str | Member | None  # text, a copy, or the removal of what is there


@dataclass(frozen=True)
class _File:
    content: Content
    path: str
    work_tree: str  # the top of the git work tree that holds it, or empty
    exists: bool

    def is_copy_of(self, form: FileKind) -> bool:
        return isinstance(self.content, Member) and self.content.kind is form


def place_overlay(container: Container, overlay: Overlay, values: Mapping[str, str]) -> None:
    if not (wanted := _contents(overlay, values)):
        return
    files = _locate(container, wanted)
    copied = [(file.path, file.content) for file in files if isinstance(file.content, Member)]
    texts = [_write(file.path, file.content) for file in files if isinstance(file.content, str)]
    placing = Snippet(_NAME, "\n".join(texts), upload=partial(write_archive, copied) if copied else None)
    hiding = Snippet(
        "hiding the agent's files from git", "\n".join(_hiding_from_git(files, values["workdir"]))
    )
    *_, last = container.run([placing, hiding] if hiding.text else [placing])
    if last.snippet is hiding and not last.ok:  # an image's `.git` is often root's
        (last,) = container.run([hiding], user="0")
    _output(last)


def _contents(files: Overlay, values: Mapping[str, str]) -> list[tuple[str, Content]]:
    """Each single path with its content. Removals come first, so that a folder can be emptied and filled."""
    named = {_anchored(fill(path, values), values["workdir"]): content for path, content in files.items()}
    removed = [path for path, content in named.items() if content is None]
    contents: dict[str, Content] = {}
    for top, source in copied_sources(named.items()):
        left_out = tuple(f"{path}/" for path in removed if path.startswith(f"{top}/"))
        contents |= {
            path: one for path, one in members([(top, source)]) if not f"{path}/".startswith(left_out)
        }
    contents |= {
        path: fill_with_context(text, values) for path, text in named.items() if isinstance(text, str)
    }
    return [*((path, None) for path in removed), *contents.items()]


def _anchored(path: str, workdir: str) -> str:
    """Make the path absolute, unless it is in the home folder, which only the container knows."""
    is_at_home = path == "~" or path.startswith("~/")
    return posixpath.normpath(path if is_at_home else posixpath.join(workdir, path))


def _locate(container: Container, wanted: Sequence[tuple[str, Content]]) -> list[_File]:
    """Do the removals, and find where each of the other files goes."""
    arguments = chain.from_iterable(("remove" if one is None else "find", path) for path, one in wanted)
    (located,) = container.run([Snippet(_NAME, _LOCATE.given(*arguments), max_bytes=2**26)])
    fields = iter(_output(located).split("\0")[1:])

    def read(content: Content) -> _File:
        return _File(content, next(fields), next(fields), bool(next(fields)))

    found = [(read(content), read(content)) for _, content in wanted]
    claims = Counter(target.path for _, target in found if target.content is not None)
    files = []
    for own, target in found:
        if own.is_copy_of(FileKind.FOLDER):
            files += [] if target.exists else [target]
        # Given both CLAUDE.md and the AGENTS.md that it links to, each must get its own text.
        elif own.content is None or own.is_copy_of(FileKind.LINK) or claims[target.path] > 1:
            files.append(own)
        else:
            files.append(target)
    return files


def _write(path: str, text: str) -> str:
    """A regular file that is there keeps its mode, unless that forbids writing."""
    file, folder = quote(path), quote(posixpath.dirname(path))
    clear = f"if [ -L {file} ] || [ ! -w {file} ]; then rm -f {file}; fi"
    return f"mkdir -p {folder}; {clear}; printf %s {quote(text)} > {file}"


def _hiding_from_git(files: Sequence[_File], workdir: str) -> Iterator[str]:
    """Give a command for each work tree, and for the working directory, where the agent may yet make one.

    A file that was there and untracked stays as git showed it.
    """
    trees: dict[str, list[_File]] = defaultdict(list)
    for file in files:
        if file.work_tree or file.path.startswith(f"{workdir}/"):
            trees[file.work_tree or workdir].append(file)
    for top, inside in trees.items():
        new, old = [], []
        for file in inside:
            if file.exists:
                old.append(posixpath.relpath(file.path, top))
            elif file.content is not None and not file.is_copy_of(FileKind.FOLDER):
                new.append(posixpath.relpath(file.path, top))
        yield _HIDE_FROM_GIT.given(top, "\n".join(new), "\n".join(old))


def _output(outcome: Outcome) -> str:
    if not outcome.ok:
        cause = outcome.explain().rpartition("\0")[2]
        raise TaskError(f"{outcome.snippet.name} failed: {cause}")
    return outcome.output
