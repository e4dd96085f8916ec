"""A task's snippets, in the order in which trials and audits run them."""

import io
import os
import posixpath
import re
import secrets
import tarfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from shlex import join, quote

from panebench.agents.profile import fill_with_context
from panebench.errors import FatalRigError, RigError, TaskError
from panebench.host import stopping
from panebench.sandbox.container import Container
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.script import Script
from panebench.specs.fields import fill
from panebench.specs.files import Files, Overlay, copied_sources, parent_paths, sources_of, top_paths
from panebench.specs.sources import FileKind, Member, Source
from panebench.specs.steps import Check
from panebench.specs.task import Task
from panebench.trials.judging import Probe
from panebench.trials.probes import MOST_OUTPUT, NEEDING, probe, tools_for

SETUP_TIMEOUT = 300.0
PROBE_TIMEOUT = 300.0  # the least that a look of our own gets, such as that of `unchanged`
REUSED_HOME = "reused home\n"  # ends the baseline of a container in which earlier agents may have left hooks
_ENTER = Script(__file__, "enter_workdir.sh")
_REFUSE_LINKS = Script(__file__, "refuse_links.sh")
_BASELINE = Script(__file__, "clean_folder.sh", "clean_sums.sh", "clean_baseline.sh")
_BASELINE_PYTHON = Script(__file__, "clean_baseline.py")
_CLEAN_CHECK = Script(__file__, "clean_folder.sh", "clean_sums.sh", "clean_check.sh")
_CLEAN_TOOL = Script(__file__, "clean_sums.sh", "clean_git.sh", "clean_shell.sh", "clean_tool.sh")
_CLEAN_START = Script(__file__, "clean_start.py")
_CLEAN_PYTHON = Script(__file__, "clean_python.py")
_PATH = re.compile(r"(?<![\w./$})*-])(?!/(?:bin|dev|etc|lib|proc|sbin|sys|usr|var)\b)~?(?:/\w[\w.-]*)+")


def enter(workdir: str) -> Snippet:
    return Snippet("entering the working directory", _ENTER.given(workdir))


def wipe(tasks: Iterable[Task]) -> Snippet:
    """Removes what the tasks name under `wipe`, but nothing that lies behind a symbolic link."""
    lines: dict[str, None] = {}
    for task in tasks:
        for path in task.wipe:
            parts = path.split("/")
            paths = [
                quote("/".join([task.workdir.rstrip("/"), *parts[:n]])) for n in range(1, len(parts) + 1)
            ]
            lines["".join(f"[ -L {parent} ] || " for parent in paths[:-1]) + f"rm -rf {paths[-1]}"] = None
    return Snippet("wipe", "\n".join(lines), SETUP_TIMEOUT)


def snippet(
    task: Task, name: str, text: str, values: Mapping[str, str], timeout: float = SETUP_TIMEOUT
) -> Snippet:
    return Snippet(name, text, timeout, task.workdir, values)


def preparation(
    task: Task, values: Mapping[str, str], wiped: Iterable[Task], *, offline: bool
) -> list[Snippet]:
    """All that comes before the prompt. `offline` says whether the stand-in takes the remote's place."""
    named = {"offline": task.offline if offline else "", "requires": task.requires, "setup": task.setup}
    return [
        enter(task.workdir),
        wipe(wiped),
        *_files(task, values),
        *(snippet(task, name, text, values) for name, text in named.items() if text),
        *_tools(task),
    ]


def _tools(task: Task) -> list[Snippet]:
    """Without these, the agent would be blamed for what the image lacks."""
    needed = sorted(
        {tool for step in task.conversation for check in step.checks for tool in tools_for(check)}
    )
    return [Snippet("looking for the checks' tools", NEEDING.given(*needed))] if needed else []


def _files(task: Task, values: Mapping[str, str]) -> list[Snippet]:
    if not task.files:
        return []
    paths = {
        each for path in (*task.files, *top_paths(task.files)) for each in (*parent_paths(path), path)
    } - {"."}
    guard = snippet(task, "placing files", _REFUSE_LINKS.given(*sorted(paths)), {})
    return [guard, placing(guard.name, task.files, values, task.workdir)]


def baseline(task: Task) -> list[Snippet]:
    """To run after `preparation`. What it prints lets clean checks tell the task's files from the agent's."""
    if not task.cleans_checks:
        return []
    text = _BASELINE.given(_BASELINE_PYTHON.text, _named_folders(task))
    return [Snippet("preparing clean_checks", text, SETUP_TIMEOUT, task.workdir, max_bytes=MOST_OUTPUT)]


def _named_folders(task: Task) -> str:
    """A line for each path that a check spells out. It may hold tests or a repository of the task's."""
    code = "\n".join(snippet for step in task.conversation for snippet in step.snippets)
    return "\n".join(sorted(set(_PATH.findall(code))))


def prepare(container: Container, task: Task, snippets: Sequence[Snippet]) -> tuple[Outcome, str]:
    """Runs `preparation`'s snippets. The last outcome, and the baseline for `verification`."""
    last = container.run(snippets)[-1]
    return last, note_baseline(container, task) if last.ok else ""


def note_baseline(container: Container, task: Task) -> str:
    """Run `baseline` in an exec of its own, or a service that setup started could print into it."""
    if not task.cleans_checks:
        return ""
    (noted,) = container.run(baseline(task))
    if not noted.ok:
        raise TaskError(f"{noted.snippet.name} failed: {noted.explain()}")
    return noted.output


def probes(
    task: Task, values: Mapping[str, str], baseline: str = "", number: int = -1, *, may_fail: bool = False
) -> list[Probe]:
    """One for each item of a step's `verify`. With points, all of them run.

    `baseline` is what the snippet of that name printed, or the path of a file that holds it.
    """
    items, may_fail = task.conversation[number].verify, may_fail or task.has_points
    found, is_clean = [], task.cleans_checks
    for place, given in enumerate(items, 1):
        item = given if isinstance(given, str) else given.with_values(values)
        text = item if isinstance(item, str) else probe(item, task.workdir)
        is_own = isinstance(item, Check) and not item.run  # it runs nothing of the task's or the agent's
        # It would take `verify_files` for a change, or for the agent's file that they replace.
        is_early = isinstance(item, Check) and bool(item.unchanged and task.verify_files)
        made = Snippet(
            "verify" if len(items) == 1 else f"verify {place}",
            _clean(task, text, baseline) if is_clean and not is_own else text,
            max(task.verify_timeout, PROBE_TIMEOUT) if is_own else task.verify_timeout,
            "/" if is_own else task.workdir,
            {} if is_own else values,
            may_fail,
            max_bytes=MOST_OUTPUT if isinstance(item, Check) else None,
        )
        found.append(Probe(item, made, is_early))
    return found


def verification(task: Task, values: Mapping[str, str], baseline: str = "") -> list[Snippet]:
    """The snippets of the last step's probes."""
    return [each.snippet for each in probes(task, values, baseline)]


def unchanged(task: Task, values: Mapping[str, str]) -> dict[str, Check]:
    """A check for each path that is to stay unchanged."""
    checks = [check.with_values(values) for step in task.conversation for check in step.checks]
    return {check.unchanged: check for check in checks if check.unchanged}


def noting(task: Task, values: Mapping[str, str]) -> list[Probe]:
    """Their probes, to run just before the first prompt."""
    timeout = max(task.verify_timeout, PROBE_TIMEOUT)
    return [
        Probe(check, Snippet("noting files", probe(check, task.workdir), timeout, max_bytes=MOST_OUTPUT))
        for check in unchanged(task, values).values()
    ]


def _clean(task: Task, check: str, baseline: str) -> str:
    hidden = "".join(f"{task.workdir}/{path}\n" for path in top_paths(task.verify_files))
    scripts = (_CLEAN_TOOL.text, _CLEAN_START.text, _CLEAN_PYTHON.text)
    return _CLEAN_CHECK.given(f"{check}\n", baseline, hidden, _named_folders(task), *scripts)


_WORTH_DISCARDING = 32 * 2**20
_TYPES = {FileKind.FOLDER: tarfile.DIRTYPE, FileKind.LINK: tarfile.SYMTYPE}


def placing(name: str, files: Files, values: Mapping[str, str], workdir: str) -> Snippet:
    """Make the snippet that places a task's files. What is copied goes in first, and text over it."""
    named = {posixpath.join(workdir, path): content for path, content in files.items()}
    lines = [
        f"mkdir -p {quote(posixpath.dirname(path))}; printf %s {quote(fill(text, values))} > {quote(path)}"
        for path, text in named.items()
        if isinstance(text, str)
    ]
    copied = list(members(copied_sources(named.items())))
    return Snippet(name, "\n".join(lines), upload=partial(write_archive, copied) if copied else None)


def write_archive(copied: Sequence[tuple[str, Member]], archive: tarfile.TarFile) -> None:
    now = int(time.time())
    for path, member in copied:
        stopping.check()
        data = member.read() if member.origin else b""
        header = tarfile.TarInfo(path.lstrip("/"))
        header.type = _TYPES.get(member.kind, tarfile.REGTYPE)
        header.mode, header.mtime, header.size = member.mode, now, len(data)
        header.linkname = member.content if member.kind is FileKind.LINK else ""
        archive.addfile(header, io.BytesIO(data))


def members(placed: Sequence[tuple[str, Source]]) -> Iterator[tuple[str, Member]]:
    """List what the sources hold, each with its path.

    A source's own folder is left out unless it is empty: one such as /tmp must keep its owner and mode.
    """
    for top, source in placed:
        for member in source.members[1:] or source.members:
            yield f"{top}/{member.name}" if member.name else top, member


def discard(container: Container, files: Files, workdir: str) -> None:
    """For a container that is about to go. Unmounting it would first write them all to disk, for seconds."""
    size = sum(member.size for source in sources_of(files) for member in source.members)
    if size > _WORTH_DISCARDING and not stopping.requested():
        with suppress(RigError):
            container.run([Snippet("discarding files", f"rm -rf -- {join(top_paths(files))}", 10, workdir)])


def write_to_host(files: Overlay, values: Mapping[str, str], folder: Path) -> None:
    """`folder` is a new one of our own."""
    folder.mkdir()
    named = [(fill(template, values).lstrip("/"), content) for template, content in files.items()]
    for name, member in members(copied_sources(named)):
        stopping.check()
        path = _inside(folder, name)
        if member.kind is FileKind.FOLDER:
            path.mkdir(exist_ok=True)
        elif member.kind is FileKind.LINK:
            path.symlink_to(member.content)
        else:
            path.write_bytes(member.read())
            path.chmod(member.mode)
    for name, content in named:
        if isinstance(content, str):
            _inside(folder, name).write_text(fill_with_context(content, values), encoding="utf-8")


def _inside(folder: Path, name: str) -> Path:
    """With its parents made. A placeholder can bring a path under a link, which reading could not tell."""
    path = folder / name
    if not f"{os.path.realpath(path)}/".startswith(f"{os.path.realpath(folder)}/"):
        raise RigError(f'"{name}" in files leads out of the agent\'s folder. Give it another path.')
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


_MOVE_ASIDE = Script(__file__, "wipe_paths.sh", "move_aside.sh")
_NOTE_LEFTOVERS = Script(__file__, "wipe_paths.sh", "note_leftovers.sh")


@contextmanager
def cleared(container: Container, tasks: Iterable[Task], say: Callable[[str], None]) -> Iterator[None]:
    """Move the user's files away from the tasks' `wipe` paths, and at the end record what the run left there.

    Only what a run left, and nobody has touched since, counts as ours. So files that the user moves back
    are safe from the next run too, and a run that is killed costs no more than a needless move.
    """
    paths = {(task.workdir, path) for task in tasks for path in task.wipe}
    # A folder comes before the paths inside it, so that it is moved whole.
    arguments = [word for pair in sorted(paths, key=lambda pair: posixpath.join(*pair)) for word in pair]
    _move_aside(container, arguments, say)
    try:
        yield
    finally:
        with suppress(RigError), stopping.postponed():
            container.run([Snippet("noting leftovers", _NOTE_LEFTOVERS.given(*arguments), 60)])


def _move_aside(container: Container, arguments: Sequence[str], say: Callable[[str], None]) -> None:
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


class StepSetupError(TaskError):
    """A later step could not be set up, perhaps because of what the agent did in an earlier one."""
