"""Prepares a container for a task: `wipe`, `files`, `offline`, `requires` and `setup`."""

import io
import posixpath
import secrets
import tarfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from shlex import join, quote

from panebench.errors import FatalRigError, RigError, TaskError
from panebench.host import stopping
from panebench.sandbox.container import Container
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.script import Script
from panebench.specs.fields import fill
from panebench.specs.files import Files, copied_sources, parent_paths, sources_of, top_paths
from panebench.specs.repo import is_test_file
from panebench.specs.sources import FileKind, Member, Source
from panebench.specs.task import Task
from panebench.trials.grade import Skip
from panebench.trials.probes import MAX_OUTPUT, required_programs

_TIMEOUT = 300.0
_ENTER = Script(__file__, "enter_workdir.sh")
_REFUSE_LINKS = Script(__file__, "refuse_links.sh")
_REQUIRE_PROGRAMS = Script(__file__, "tools.sh", "needing.sh")
_MOVE_ASIDE = Script(__file__, "wipe_paths.sh", "move_aside.sh")
_NOTE_LEFTOVERS = Script(__file__, "wipe_paths.sh", "note_leftovers.sh")
_KEEP_TESTS = Script(__file__, "list_project.sh", "keep_tests.sh")
_RESTORE_TESTS = Script(__file__, "list_project.sh", "restore_tests.sh")
KEPT_TESTS = "/var/lib/panebench-tests"
_TAR_TYPES = {FileKind.FOLDER: tarfile.DIRTYPE, FileKind.LINK: tarfile.SYMTYPE}
_WORTH_DISCARDING = 32 * 2**20  # bytes


class StepSetupError(TaskError):
    """A later step could not be set up, perhaps because of what the agent did in an earlier one."""


def setup_snippets(
    task: Task, values: Mapping[str, str], wiped: Iterable[Task], *, offline: bool
) -> list[Snippet]:
    """Return all that runs before the prompt. `offline` says whether the task's snippet of that name runs."""
    snippets = [enter_workdir(task.workdir), wipe_snippet(wiped)]
    if task.files:
        paths = {*task.files, *top_paths(task.files)}
        paths |= {parent for path in paths for parent in parent_paths(path)}
        guard = Snippet("placing files", _REFUSE_LINKS.given(*sorted(paths - {"."})), workdir=task.workdir)
        snippets += [guard, files_snippet(guard.name, task.files, values, task.workdir)]
    own = {"offline": task.offline if offline else "", "requires": task.requires, "setup": task.setup}
    snippets += [Snippet(name, text, _TIMEOUT, task.workdir, values) for name, text in own.items() if text]
    if task.repo and task.repo.fix and (task.wipe or task.files or any(own.values())):
        snippets.append(keep_tests_snippet(task.workdir))  # the image's copy may be out of date
    return snippets + tool_snippets(task)


def tool_snippets(task: Task) -> list[Snippet]:
    """Return what fails if the image lacks a program of the checks, so that the agent is not blamed."""
    programs = required_programs(task)
    return [Snippet("looking for the checks' tools", _REQUIRE_PROGRAMS.given(*programs))] if programs else []


def keep_tests_snippet(workdir: str) -> Snippet:
    """Return the snippet that keeps a copy of a checkout's test files."""
    return Snippet("keeping the tests", _KEEP_TESTS.given(KEPT_TESTS), workdir=workdir)


def restore_tests(container: Container, task: Task) -> list[Outcome]:
    """Put a fix's older tests back, and remove the agent's own, which could clash with the hidden ones."""
    if not (task.repo and task.repo.fix):
        return []
    name, globs = "restoring the tests", task.repo.test_files
    text = _RESTORE_TESTS.given(KEPT_TESTS, task.workdir)
    (restored,) = container.run([Snippet(name, text, max_bytes=MAX_OUTPUT)])
    new = [line for line in restored.output.split("\n") if line.startswith("./") and line.isprintable()]
    removal = "".join(f"rm -f {quote(path)} || :\n" for path in new if is_test_file(path[2:], globs))
    if not (restored.ok and removal):
        return [restored]
    return container.run([Snippet(name, removal, workdir=task.workdir)])


def require_prepared(last: Outcome) -> None:
    """Raise unless the last set-up snippet that ran succeeded. If it was `requires`, raise `Skip`."""
    if not last.ok and last.snippet.name == "requires" and last.status is not None:
        raise Skip(last.explain())
    require_success(last)


def require_success(outcome: Outcome) -> None:
    """Raise a `TaskError` that names the snippet, if it failed."""
    if not outcome.ok:
        raise TaskError(f"{outcome.snippet.name} failed: {outcome.explain()}")


def enter_workdir(workdir: str) -> Snippet:
    """Return the snippet that makes the working directory if it is missing, and enters it."""
    return Snippet("entering the working directory", _ENTER.given(workdir))


def wipe_snippet(tasks: Iterable[Task]) -> Snippet:
    """Return the snippet that removes the tasks' `wipe` paths, except any behind a symbolic link."""
    lines: dict[str, None] = {}
    for task in tasks:
        for path in task.wipe:
            parts = [task.workdir.rstrip("/"), *path.split("/")]
            *parents, whole = (quote("/".join(parts[:count])) for count in range(2, len(parts) + 1))
            lines["".join(f"[ -L {parent} ] || " for parent in parents) + f"rm -rf {whole}"] = None
    return Snippet("wipe", "\n".join(lines))


@contextmanager
def protect_user_files(
    container: Container, tasks: Iterable[Task], say: Callable[[str], None]
) -> Iterator[None]:
    """Move the user's files away from the tasks' `wipe` paths, and at the end record what the run left there.

    Only what a run left, and nobody has touched since, counts as ours. So files that the user moves back
    are safe from the next run too, and a run that is killed costs no more than a needless move.
    """
    paths = {(task.workdir, path) for task in tasks for path in task.wipe}
    # A folder comes before the paths inside it, so that it is moved whole.
    arguments = [word for pair in sorted(paths, key=lambda pair: posixpath.join(*pair)) for word in pair]
    folder = f"panebench-moved-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    try:
        (moved,) = container.run([Snippet("moving files aside", _MOVE_ASIDE.given(folder, *arguments))])
    except BaseException:
        say(f"Your files at wipe paths may now be in /var/tmp/{folder}, or in a nearby .{folder}.")
        raise
    if not moved.ok:
        raise FatalRigError(
            "the container has files at the suite's wipe paths, and not all could be moved aside. "
            f"Move them yourself, or change wipe.\n{moved.explain()}"
        )
    if moved.output:
        say(
            "The container had files at the suite's wipe paths. They were moved aside, "
            f"and you can move them back after the run:\n{moved.output.rstrip()}"
        )
    try:
        yield
    finally:
        with suppress(RigError), stopping.postponed():
            container.run([Snippet("noting leftovers", _NOTE_LEFTOVERS.given(*arguments), 60)])


def files_snippet(name: str, files: Files, values: Mapping[str, str], workdir: str) -> Snippet:
    """Return the snippet that places a task's files. What is copied goes in first, and text over it."""
    named = {posixpath.join(workdir, path): content for path, content in files.items()}
    lines = [
        f"mkdir -p {quote(posixpath.dirname(path))}; printf %s {quote(fill(text, values))} > {quote(path)}"
        for path, text in named.items()
        if isinstance(text, str)
    ]
    copied = list(list_members(copied_sources(named.items())))
    return Snippet(name, "\n".join(lines), upload=partial(write_archive, copied) if copied else None)


def list_members(sources: Sequence[tuple[str, Source]]) -> Iterator[tuple[str, Member]]:
    """List the files, folders and links in sources that go to these paths, each with its own path.

    A source's own folder is left out unless it is empty: one such as /tmp must keep its owner and mode.
    """
    for top, source in sources:
        for member in source.members[1:] or source.members:
            yield f"{top}/{member.name}" if member.name else top, member


def write_archive(members: Sequence[tuple[str, Member]], archive: tarfile.TarFile, age: int = 0) -> None:
    """Add each member to a tar archive, at its path and with the present time, less `age` seconds."""
    now = int(time.time()) - age
    for path, member in members:
        stopping.check()
        data = member.read()
        header = tarfile.TarInfo(path.lstrip("/"))
        header.type = _TAR_TYPES.get(member.kind, tarfile.REGTYPE)
        header.mode, header.mtime, header.size = member.mode, now, len(data)
        header.linkname = member.content if member.kind is FileKind.LINK else ""
        archive.addfile(header, io.BytesIO(data))


def discard_large_files(container: Container, task: Task) -> None:
    """Delete a task's large `files` before the container is removed, which would first write them to disk."""
    size = sum(member.size for source in sources_of(task.files) for member in source.members)
    if size > _WORTH_DISCARDING and not stopping.requested():
        text = f"rm -rf -- {join(top_paths(task.files))}"
        with suppress(RigError):
            container.run([Snippet("discarding files", text, 10, task.workdir)])
