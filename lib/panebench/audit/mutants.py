"""Makes mutants from the files that a solution changed. Each is the solution's work with some damage."""

import os
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from shlex import quote

from panebench.results.attempt import Files, pair_entries
from panebench.sandbox.snapshot import GONE, Entry, Snapshot, restorable_part
from panebench.script import Script
from panebench.specs.task import Task
from panebench.trials.comparisons import TOOL_CACHES

MAX_FILES = 6  # that get mutants of their own: each costs up to four containers
NO_DAMAGE = 99  # the exit status of a damage that finds nothing to do
_BACKUP = "/dev/shm/.panebench-audit"  # it is moved away before the checks run
_JUNK = "zq7 #!? junk ) from the audit"
_RESTORE = Script(__file__, "restore.sh")
_RESTORE_MISSING = Script(__file__, "restore_missing.sh")
_CACHES = {"__pycache__", *TOOL_CACHES}
_FOLDER_FACTS = attrgetter("form", "mode")  # its times only echo its files
_FILE_FACTS = attrgetter("form", "mode", "size", "modified", "content")


@dataclass(frozen=True)
class Change:
    path: str
    before: Entry  # GONE if there was nothing
    after: Entry
    stored: Entry = GONE  # `after` as the snapshot has it, where it may be a hard link
    is_cleared: bool = False  # a folder of the image that was removed. No snapshot lists what it has lost.

    @property
    def is_written(self) -> bool:
        """Whether it is now a regular file, and more than its mode has changed."""
        old, new = self.before, self.after
        has_other_hash = old.content not in ("", new.content)  # a large file of the image has no hash
        is_rewritten = (old.form, old.size, old.modified) != (new.form, new.size, new.modified)
        return new.form == "file" and (is_rewritten or has_other_hash)


@dataclass(frozen=True)
class Mutant:
    what: str  # ends the sentence "verify passes ..."
    damage: str  # a snippet to run after the solution. If it fails, there is no such mutant.
    backup: str = ""  # a snippet to run before the solution
    files: Snapshot | None = None  # to restore after `damage`
    is_finding: bool = False  # if it passes; else that is a warning


def list_changes(files: Files) -> list[Change]:
    """List what differs between two snapshots, less Python's caches. A rewrite of the same text counts."""
    changes = []
    for path, old, new in pair_entries(files):
        compared = _FOLDER_FACTS if new.form == "folder" else _FILE_FACTS
        was_shown = old.form == "folder" and not files.start.get(path, GONE).is_opaque
        is_cleared = was_shown and (new.is_opaque or files.end.get(path) == GONE)
        if (is_cleared or compared(old) != compared(new)) and _CACHES.isdisjoint(path.split("/")):
            changes.append(Change(path, old, new, files.end.get(path, GONE), is_cleared))
    return changes


def make_mutants(task: Task, changes: Sequence[Change], other_draw: Sequence[Change]) -> list[Mutant]:
    """Return the mutants of a solution. `other_draw` is what it changed with other values of `vary`."""
    targets = files_to_mutate(task, changes)
    if len(targets) > MAX_FILES:  # neighbours in the list tend to be alike, so take from all over it
        targets = [targets[n * (len(targets) - 1) // (MAX_FILES - 1)] for n in range(MAX_FILES)]
    return [
        *_empty_all_files(task, changes),
        *(mutant for change in targets for mutant in _damage_one_file(task, change, changes)),
        *_use_other_draw(task, changes, other_draw),
    ]


def files_to_mutate(task: Task, changes: Sequence[Change]) -> list[Change]:
    """List the changes that `verify` should notice one by one. A folder is left to what is in it."""
    parents = {posixpath.dirname(change.path) for change in changes}
    return [c for c in changes if (c.is_cleared or c.path not in parents) and _matters(task, c.path)]


def _empty_all_files(task: Task, changes: Sequence[Change]) -> Iterator[Mutant]:
    """Yield the mutant in which every file that the solution wrote is empty, if it wrote any."""
    paths = [c.path for c in changes if c.is_written and c.after.size and not _is_incidental(task, c.path)]
    if paths:
        # The names of git's objects depend on the clock, so some are not there a second time.
        lines = [
            _overwrite(p) if _matters(task, p) else f"[ ! -f {quote(p)} ] || true > {quote(p)}" for p in paths
        ]
        what = f"with all that the solution wrote emptied out: {_format_paths(task, paths)}"
        yield Mutant(what, "\n".join(lines), is_finding=True)


def _damage_one_file(task: Task, change: Change, changes: Sequence[Change]) -> Iterator[Mutant]:
    """Yield the mutants in which one change is undone, or its file is emptied, junk or not executable."""
    name, path = _format_paths(task, [change.path]), quote(change.path)
    old, new = change.before, change.after
    backup = f"cp -a {path} {_BACKUP}"
    listed = [c.path.removeprefix(change.path) for c in changes if c.path.startswith(f"{change.path}/")]
    if change.is_cleared and (listed or new != GONE):
        damage = _RESTORE_MISSING.given(change.path, _BACKUP, NO_DAMAGE, *listed)
        yield Mutant(f"with the old files of {name} not removed", damage, backup)
    elif old != GONE:
        arguments = [change.path, posixpath.dirname(change.path), _BACKUP]
        if new.mode == old.mode and change.is_written:
            # A file that was written again with the same text, as git checkout does, has nothing to undo.
            arguments.append(str(NO_DAMAGE))
        what = f"with {name} {'not removed' if new == GONE else 'left as it was'}"
        yield Mutant(what, _RESTORE.given(*arguments), backup)
    else:
        yield Mutant(f"without {name}", f"[ -e {path} ] || [ -L {path} ]; rm -rf {path}")
    if change.is_written:
        if new.size:
            yield Mutant(f"with {name} emptied", _overwrite(change.path))
        yield Mutant(f"with junk in {name}", _overwrite(change.path, f"echo {quote(_JUNK)}"))
        if new.mode & 0o111 and not (old.form == "file" and old.mode & 0o111):
            yield Mutant(f"with {name} not executable", f"chmod a-x {path}")


def _use_other_draw(task: Task, changes: Sequence[Change], other: Sequence[Change]) -> Iterator[Mutant]:
    """Yield the mutant that has another draw's files, if they differ: a script may fit every draw."""
    ours, theirs = (
        {c.path: c.after.content for c in draw if c.after.form in ("file", "link")}
        for draw in (changes, other)
    )
    differing = [p for p in sorted({*ours, *theirs}) if ours.get(p) != theirs.get(p) and _matters(task, p)]
    if ours and theirs and differing:
        removal = "\n".join(f"rm -rf {quote(change.path)}" for change in changes if change.before == GONE)
        links_last = sorted(other, key=lambda change: change.stored.form == "hard link")
        files = {c.path: c.stored._replace(is_opaque=False) for c in links_last if c.after != GONE}
        what = f"with the answer for other vary values in {_format_paths(task, differing)}"
        yield Mutant(what, removal, files=restorable_part(files))


def _is_incidental(task: Task, path: str) -> bool:
    """Return whether the path is one that the task lists under `incidental`, or lies below one."""
    return any(f"{path}/".startswith(f"{posixpath.join(task.workdir, named)}/") for named in task.incidental)


def _matters(task: Task, path: str) -> bool:
    """Return whether `verify` should notice a change of this one path. It need not for git's own files."""
    return not _is_incidental(task, path) and ".git" not in path.split("/")


def _format_paths(task: Task, paths: Sequence[str]) -> str:
    """Name the first few paths for a message, relative to the working directory."""
    prefix = task.workdir.rstrip("/") + "/" if task.workdir else ""  # a Harbor task may leave it to its image
    names = [os.fsencode(path.removeprefix(prefix)).decode(errors="replace") for path in paths]
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")


def _overwrite(path: str, command: str = "true") -> str:
    """Return shell code that replaces a file's content with a command's output. It fails if there is none."""
    return f"test -f {quote(path)}; {command} > {quote(path)}"
