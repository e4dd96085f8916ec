"""Finds the files that an agent changed in the working directory, and when, from the trial's snapshots.

What git ignores is asked in a fresh container that has the files from before the prompt. So nothing that the
agent wrote, such as a line in .gitignore, can hide a change.
"""

import math
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from pathspec import GitIgnoreSpec

from panebench.errors import RigError
from panebench.results.attempt import Contents, Files, FinalState, pair_entries
from panebench.sandbox import images, layer
from panebench.sandbox.container import Container, Sandbox, fresh_container
from panebench.sandbox.snapshot import GONE, Entry, restorable_part
from panebench.sandbox.snippets import Snippet
from panebench.script import Script
from panebench.specs.task import Task
from panebench.text import one_line
from panebench.trials.comparisons import TOOL_CACHES
from panebench.trials.probes import MAX_OUTPUT

_IGNORED = Script(__file__, "ignored.sh")
_LIST_FILES = Script(__file__, "list_files.sh")
_NOT_WORK = {*TOOL_CACHES, "__pycache__", ".cache", ".npm", ".git"}
_NO_FILE = ("folder", "gone")


class NoEvidence(RigError):
    """What is kept of a trial cannot show what a check asks. The message is a clause that says why."""


@dataclass(frozen=True)
class Write:
    """The last time that the agent wrote or removed one file."""

    path: str  # from the working directory
    how: str  # "added", "changed" or "removed". Empty if it was written, and is as it was.
    earliest: float  # in seconds since 1970
    latest: float


def find_writes(
    task: Task, image: str, state: FinalState, contents: Contents, placed: Collection[str] = ()
) -> list[Write]:
    """List the agent's writes, but for caches, its own state, what git ignores and its side's `placed` files.

    Raises `RigError` if we cannot tell.
    """
    files = state.files
    if not files:
        raise NoEvidence(f"it has no snapshot: {state.gap}")
    if state.by_checks is None and any(step.snippets for step in task.conversation[:-1]):
        raise NoEvidence(
            "its snapshot does not tell the agent's changes from those of an earlier step's checks"
        )
    with fresh_container(Sandbox(image, entrypoint=())) as container:
        layer.restore(container, restorable_part(files.start), contents.read)
        workdir = _ask(container, "pwd -P", task.workdir).removesuffix("\n")
        prefix = workdir.rstrip("/") + "/"
        for volume in images.image_config(image).volumes:
            if prefix.startswith(volume.rstrip("/") + "/") or volume.startswith(prefix):
                raise NoEvidence(f"its image keeps {one_line(volume)} in a volume, which no snapshot has")
        is_state = GitIgnoreSpec.from_lines(state.agent_state).match_file
        by_checks = state.by_checks or {}
        writes = {
            path: Write(path.removeprefix(prefix), how, *_find_times(path, files))
            for path, how in _compare(container, files, prefix)
            if path.startswith(prefix) and _NOT_WORK.isdisjoint(path.removeprefix(prefix).split("/"))
            if not is_state(path) and path.removeprefix(prefix) not in placed
            if by_checks.get(path) != files.end.get(path, GONE).changed
        }
        ignored = _list(container, _IGNORED, [workdir, *sorted(writes)]) if writes else []
    return [writes[path] for path in sorted(writes.keys() - set(ignored))]


def _compare(container: Container, files: Files, prefix: str) -> Iterator[tuple[str, str]]:
    """Yield each file that was written, and how it differs. As in git, a folder counts only by its files."""
    cleared = []  # the paths at which nothing is left of what was there
    for path, before, after in pair_entries(files):
        if files.start.get(path) == files.end.get(path):
            continue
        if after.form == "gone" or after.form != before.form or after.is_opaque > before.is_opaque:
            cleared.append(path)
        if after.form in _NO_FILE:
            continue
        if before.form in _NO_FILE:
            yield path, "added"
        elif _essence(before) != _essence(after):
            yield path, "changed"
        elif before.modified != after.modified:
            yield path, ""
    # A snapshot does not list the image's files in a folder that was removed, or removed and made again.
    cleared = [path for path in cleared if path.startswith(prefix) or prefix.startswith(f"{path}/")]
    for path in _list(container, _LIST_FILES, cleared) if cleared else ():
        if files.end.get(path, GONE).form in _NO_FILE and _is_lost(path, files):
            yield path, "removed"


def _is_lost(path: str, files: Files) -> bool:
    """Return whether a file from before the prompt is gone, given that the last snapshot has none there."""
    if path in files.start or path in files.end:
        return True
    return any(entry.form != "folder" or entry.is_opaque for entry in _entries_above(path, files))


def _entries_above(path: str, files: Files) -> Iterator[Entry]:
    """Yield what the last snapshot has at the folders above a path, the nearest first."""
    while (path := posixpath.dirname(path)) != "/":
        if path in files.end:
            yield files.end[path]


def _essence(entry: Entry) -> tuple[object, ...]:
    """Return what git would see of a file. Of one whose content is not kept, its time stands in."""
    return entry.form, entry.mode & 0o100, entry.size, entry.content or entry.modified


def _find_times(path: str, files: Files) -> tuple[float, float]:
    """Return the times between which a file was last written. A removal leaves only its folder's time."""
    entry = files.end.get(path, GONE)
    if entry.form not in _NO_FILE:
        return min(entry.modified, entry.changed) / 1e9, entry.changed / 1e9
    times = (above.changed / 1e9 for above in _entries_above(path, files) if above.changed)
    return -math.inf, next(times, math.inf)


def _list(container: Container, script: Script, arguments: Sequence[str]) -> list[str]:
    """Run a script that prints paths, and return them."""
    if re.search("[\udc80-\udcff]", "".join(arguments)):
        raise NoEvidence("the name of a changed file is no UTF-8")
    return _ask(container, script.given(*arguments)).split("\0")[:-1]


def _ask(container: Container, code: str, workdir: str = "/") -> str:
    """Run shell code on the files from before the prompt, and return its output."""
    (outcome,) = container.run([Snippet("listing the changes", code, workdir=workdir, max_bytes=MAX_OUTPUT)])
    if not outcome.ok:
        raise NoEvidence(f"its changes could not be listed: {one_line(outcome.explain(), 200)}")
    return outcome.output
