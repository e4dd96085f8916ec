"""A task's snippets, in the order in which trials and audits run them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from shlex import quote

from panebench.errors import TaskError
from panebench.sandbox.container import Container
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.script import Script
from panebench.specs.files import parent_paths, top_paths
from panebench.specs.steps import Check
from panebench.specs.task import Task
from panebench.trials.checks.judging import Probe
from panebench.trials.checks.probes import MOST_OUTPUT, NEEDING, probe, tools_for
from panebench.trials.placing import placing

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
