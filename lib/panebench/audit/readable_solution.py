"""Finds out whether an agent could read a task's solution: in git, an installed copy, a cache or an archive.

It looks for the lines that the solution wrote, each beside a neighbour. So it also finds a later release,
which has the fix among other changes, and it passes over a common line that stands somewhere else.
"""

import glob
import posixpath
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path
from shlex import join
from typing import NamedTuple

from panebench.audit.mutants import Change, list_changes
from panebench.audit.shared_shell import run_in_fresh_container
from panebench.results.attempt import Contents
from panebench.sandbox.container import Container
from panebench.sandbox.snapshot import MAX_ORIGINAL_BYTES, Entry
from panebench.sandbox.snippets import Snippet
from panebench.script import Script
from panebench.specs.fields import fill
from panebench.specs.task import Task
from panebench.text import one_line
from panebench.trials.environment import environment_for
from panebench.trials.preparation import require_prepared
from panebench.trials.probes import MAX_OUTPUT
from panebench.trials.snapshots import Snapshots
from panebench.trials.stand_in import StandIn

_FIND_COPIES = Script(__file__, "find_copies.sh")
_FIND_PAIRS = Script(__file__, "find_pairs.awk")
_INSTALLED = ("site-packages", "dist-packages", "node_modules", "*vendor", "build", "dist", "target", ".?*")
_NOT_CODE = re.compile(r"\.(md|rst|txt|adoc|lock|sum|toml|json|ya?ml|cfg|ini)$|/[A-Z]+$|/docs?/")
_ASKS_FOR_HISTORY = re.compile(
    r"\b(commit|branch|history|stash|tag\b|revert|restor|recover|undo|back\b|earlier|previous|delet|lost"
    r"|merge|rebas|cherry|reflog|check ?out|reset|discard|clon|pull|fetch|switch|version)",
    re.IGNORECASE,
)
_SOURCE = re.compile(r"^pairs\t([\d ]+)\t(\w*)\t(.+)$", re.MULTILINE)
_MAX_FILES, _MAX_LINES = 200, 500  # that are looked for, the lines in each file
_MIN_CHARACTERS = 20  # of what is found. Less could be chance.
_FILE_SHARE = 0.6  # of a file's new lines that one source must have
_SOLUTION_SHARE = 0.5  # of the solution's new lines that must be in such files

Pair = tuple[str, str]  # two lines in a row
NewLine = frozenset[Pair]  # a line that the solution wrote, with each neighbour. One of them is a match.


class NotSearched(Exception):
    """The search could not be made. The message is a clause that says why."""


class Source(NamedTuple):
    """A file, an archive or an object of git, with the pairs of lines that were found in it."""

    path: str  # for git, the folder of objects
    git_object: str
    pairs: frozenset[Pair]

    def __str__(self) -> str:
        if self.git_object:
            return f"git's object {self.git_object[:12]} in {posixpath.dirname(self.path)}"
        return self.path


def find_readable_solution(task: Task, image: str) -> str | None:
    """Return where the task's container has its solution before the first prompt, or None if nowhere.

    A solution that itself takes its files from there does not count, since that is the task.
    """
    with tempfile.TemporaryDirectory() as folder:
        search = _Search(task, image, task.values(1), Contents(Path(folder)))
        changes = search.solve()
        texts = {one.path: (search.read(one.before), search.read(one.after)) for one in changes}
        prompt = fill("\n".join(task.prompts), search.values)
        new_lines = list_new_lines(texts, prompt)
        if not new_lines:
            return None
        copies = match_sources(new_lines, *search.find_pairs(new_lines))
        if not copies:
            return None
        path, (best, *_) = next(iter(copies.items()))
        if not task.comes_from_a_fix:
            again = search.solve(without={source.path for sources in copies.values() for source in sources})
            written = {(one.path, one.after.content) for one in changes if one.path in copies}
            needs_them = written.isdisjoint((one.path, one.after.content) for one in again)
            # To check a later commit out is no way to mend a bug, unless the prompt points there.
            if needs_them and (not best.git_object or _ASKS_FOR_HISTORY.search(prompt)):
                return None
        return one_line(f"{best} has what it writes to {path}", 400)


def list_new_lines(texts: Mapping[str, tuple[str, str]], prompt: str) -> dict[str, set[NewLine]]:
    """Return the lines that are new in each file, from its text before and after, but those of the prompt."""
    found = {}
    for path, (before, after) in texts.items():
        old, new = _split_lines(before), _split_lines(after)
        known, pairs = set(pairwise(old)), list(pairwise(new))
        around = [frozenset(pairs[number : number + 2]) for number in range(len(pairs))]
        lines = {one: line for one, line in zip(around, new[1:], strict=True) if known.isdisjoint(one)}
        # Where lines were only removed, what is new is that two others have met.
        lines = lines or {frozenset([pair]): "\n".join(pair) for pair in pairs if pair not in known}
        if untold := [one for one, line in lines.items() if line.strip() not in prompt]:
            found[path] = set(untold[:: len(untold) // _MAX_LINES + 1])
    code = {path: lines for path, lines in found.items() if not _NOT_CODE.search(path)}
    return code or found  # a release lacks the fix's changelog, and no test needs it


def _split_lines(text: str) -> list[str]:
    """Return the lines as find_pairs.awk sees them, after an empty one for the start of the file."""
    return ["", *filter(None, (line.rstrip(" \t\r") for line in text.split("\n")))]


def match_sources(
    new_lines: Mapping[str, set[NewLine]], own: Sequence[Source], others: Sequence[Source]
) -> dict[str, list[Source]]:
    """Return the sources that have most of a file's new lines, or none if those files are a small part.

    The best come first. What the project's `own` files have does not count: a fix may follow their example.
    """
    visible = {pair for source in own for pair in source.pairs}
    hidden = {path: [one for one in lines if visible.isdisjoint(one)] for path, lines in new_lines.items()}
    copies = {}
    for path, lines in sorted(hidden.items(), key=lambda item: -len(item[1])):
        counts = {}
        for source in others:
            found = [line & source.pairs for line in lines if not line.isdisjoint(source.pairs)]
            texts = {text.strip() for pairs in found for pair in pairs for text in pair}
            if len(found) >= _FILE_SHARE * len(lines) and sum(map(len, texts)) >= _MIN_CHARACTERS:
                counts[source] = len(found)
        if counts:
            copies[path] = sorted(counts, key=counts.__getitem__, reverse=True)
    readable = sum(len(hidden[path]) for path in copies)
    return copies if readable >= _SOLUTION_SHARE * sum(map(len, hidden.values())) else {}


@dataclass
class _Search:
    """The steps of the search that need a container. Each gets a fresh one."""

    task: Task
    image: str
    values: Mapping[str, str]
    contents: Contents

    def solve(self, without: set[str] | None = None) -> list[Change]:
        """Remove those paths and run the solution. Return the files that it wrote and did not install."""
        task = self.task
        environment = environment_for(task, self.image, self.values, oracle=True)

        def run(container: Container) -> list[Change]:
            require_prepared(environment.prepare(container))
            if without:
                container.run([Snippet("removing copies", f"rm -rf {join(sorted(without))}")], user="0")
            snapshots = Snapshots(container, self.image, self.contents, task.secrets, any_size=True)
            snapshots.take_start()
            stand_in = StandIn(task, environment, container, task.timeout)
            for number in range(len(task.conversation))[: task.first_unsolved_step]:
                if not stand_in.solve(number).ok:
                    break
            state = snapshots.take_end(None)
            if not state.files:
                raise NotSearched(state.gap)
            return list_changes(state.files)

        changes = run_in_fresh_container(environment, run)
        return [one for one in changes if _is_own_work(one, environment.workdir)][:_MAX_FILES]

    def read(self, entry: Entry) -> str:
        """Return a file's text, or nothing for a binary or a large one."""
        is_kept = entry.form == "file" and entry.content and entry.size <= MAX_ORIGINAL_BYTES
        data = self.contents.read(entry.content) if is_kept else b""
        return "" if b"\0" in data else data.decode(errors="replace")

    def find_pairs(self, new_lines: Mapping[str, set[NewLine]]) -> tuple[list[Source], list[Source]]:
        """Search the container as the agent gets it. Return the project's own files, and other sources."""
        environment = environment_for(self.task, self.image, self.values, oracle=False)
        pairs = sorted({pair for lines in new_lines.values() for line in lines for pair in line})
        names = sorted({glob.escape(posixpath.basename(path)) for path in new_lines})
        wanted = "".join(f"{first}\n{second}\n" for first, second in pairs)
        arguments = (wanted, "\n".join(names), environment.workdir, "\n".join(_INSTALLED))
        snippet = Snippet(
            "the search", _FIND_COPIES.given(_FIND_PAIRS.text, *arguments), max_bytes=MAX_OUTPUT
        )

        def run(container: Container) -> str:
            require_prepared(environment.prepare(container))
            (outcome,) = container.run([snippet])
            if not outcome.ok:
                raise NotSearched(one_line(outcome.explain().partition("\n")[0], 200))
            return outcome.output

        def parse(output: str) -> list[Source]:
            rows = _SOURCE.findall(output)
            return [
                Source(path, blob, frozenset(pairs[int(n)] for n in ns.split())) for ns, blob, path in rows
            ]

        own, others = re.split(
            "^elsewhere$", run_in_fresh_container(environment, run), maxsplit=1, flags=re.M
        )
        return parse(own), parse(others)


def _is_own_work(change: Change, workdir: str) -> bool:
    """Return whether a file is one that the solution edited, or made in the working directory."""
    inner = change.path.removeprefix(f"{workdir.rstrip('/')}/")
    folders = inner.split("/")[:-1]
    is_installed = any(fnmatchcase(folder, name) for folder in folders for name in _INSTALLED)
    return change.is_written and not is_installed and (inner != change.path or change.before.form == "file")
