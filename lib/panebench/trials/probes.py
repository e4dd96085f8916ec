"""Builds the probe of each check in `verify`: the shell snippet that looks at the container for it.

A probe prints what it saw between random marks, which set that apart from the output of a service. The
functions at the end read such output, and `judging` decides from it whether the check holds.
"""

import posixpath
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, replace

from panebench.sandbox.snippets import Snippet
from panebench.script import Script
from panebench.specs.files import top_paths
from panebench.specs.steps import Check
from panebench.specs.task import Task

MAX_TEXT = 4 * 2**20  # bytes of a file or an output that is compared
MAX_FILE = 2**30
MAX_OUTPUT = 32 * 2**20  # bytes that a probe may print
MAX_REPORT = 32 * 2**20  # bytes of JUnit XML
_OWN_TIMEOUT = 300.0  # the least time that a script of ours gets, whatever `verify_timeout` says
_MARK = secrets.token_hex(16)
_PARTS = re.compile(rf"(.*?){_MARK}(.*){_MARK}(?:(\d+);)?(.*)", re.DOTALL)
_PATH = re.compile(r"(?<![\w./$})*-])(?!/(?:bin|dev|etc|lib|proc|sbin|sys|usr|var)\b)~?(?:/\w[\w.-]*)+")
_RUNNER = re.compile(r"\A\s*(pytest|python3?|tox|uv|node|npm|npx|pnpm|yarn|go|gotestsum|cargo|mvn|gradle)\s")
_FILE = Script(__file__, "tools.sh", "file.sh")
_ABSENT = Script(__file__, "tools.sh", "absent.sh")
_LISTING = Script(__file__, "tools.sh", "listing.sh")
_OUTPUT = Script(__file__, "tools.sh", "output.sh")
_TESTS = Script(__file__, "tools.sh", "clean_folder.sh", "tests.sh")
_BASELINE = Script(__file__, "clean_folder.sh", "clean_sums.sh", "clean_baseline.sh")
_BASELINE_PYTHON = Script(__file__, "clean_baseline.py")
_CLEAN_CHECK = Script(__file__, "clean_folder.sh", "clean_sums.sh", "clean_check.sh")
_CLEAN_TOOL = Script(__file__, "clean_sums.sh", "clean_git.sh", "clean_shell.sh", "clean_tool.sh")
_CLEAN_START = Script(__file__, "clean_start.py")
_CLEAN_PYTHON = Script(__file__, "clean_python.py")


@dataclass(frozen=True, eq=False)
class Probe:
    item: str | Check  # of `verify`, with its placeholders filled
    snippet: Snippet
    is_early: bool = False  # it runs before `verify_files` are placed, which it would take for a change


def make_probes(
    task: Task, values: Mapping[str, str], baseline: str, number: int, *, may_fail: bool = False
) -> list[Probe]:
    """Return a probe for each item of that step's `verify`. `baseline` is what `baseline_snippet` printed."""
    items = task.conversation[number].verify
    probes = []
    for place, written in enumerate(items, 1):
        name = "verify" if len(items) == 1 else f"verify {place}"
        item = written if isinstance(written, str) else written.with_values(values)
        text = item if isinstance(item, str) else _probe_script(item, task.workdir)
        max_bytes = None if isinstance(item, str) else MAX_OUTPUT + (MAX_REPORT if item.tests else 0)
        if isinstance(item, Check) and not item.snippet:  # it runs nothing of the task's or the agent's
            timeout = max(task.verify_timeout, _OWN_TIMEOUT)
            snippet = Snippet(name, text, timeout, may_fail=may_fail, max_bytes=max_bytes)
            probes.append(
                Probe(item, snippet, is_early=bool(item.unchanged and task.replaces_files_for_checks))
            )
        else:
            text = _wrap_in_clean_check(task, text, baseline) if task.cleans_checks else text
            snippet = Snippet(name, text, task.verify_timeout, task.workdir, values, may_fail)
            probes.append(Probe(item, replace(snippet, max_bytes=max_bytes)))
    return probes


def _probe_script(check: Check, workdir: str) -> str:
    """Return the shell code that looks at what a check is about. If it exits 0, the check may still fail."""
    if check.file:
        path = _absolute_path(check.file, workdir)
        wanted = "a folder" if check.file.endswith("/") else "a file"
        limit = MAX_TEXT if check.compares else MAX_FILE
        return _FILE.given(_MARK, path, wanted, limit, str(check.executable), str(check.compares))
    if check.absent:
        return _ABSENT.given(_MARK, _absolute_path(check.absent, workdir))
    if check.unchanged:
        return _LISTING.given(_MARK, _absolute_path(check.unchanged, workdir), MAX_FILE)
    if check.tests:
        return _TESTS.given(_MARK, f"{check.tests}\n", MAX_REPORT + 1)
    if check.run and check.compares:
        return _OUTPUT.given(_MARK, f"{check.run}\n", MAX_TEXT + len(_MARK) + 1)
    return check.run or ":"


def _absolute_path(path: str, workdir: str) -> str:
    """Resolve a check's path, and drop a final slash. One under ~ is left for the script to resolve."""
    whole = path if path.partition("/")[0] == "~" else posixpath.join(workdir, path)
    return re.sub(r"(/\.?)+$", "", whole) or "/"


def required_programs(task: Task) -> list[str]:
    """List the programs that the image must have for the task's probes."""
    programs: set[str] = set()
    for check in (check for step in task.conversation for check in step.checks):
        if check.unchanged:
            programs |= {"find", "readlink", "sha256sum", "stat"}
        if check.file:
            programs.add("stat")
        if check.compares:
            programs |= {"head", "tr"}
        if check.tests:
            programs |= {"head", "mktemp"}
            # With the network, it may be the agent's job to install the runner.
            programs.update([] if task.net else _RUNNER.findall(check.tests))
    return sorted(programs)


def unchanged_paths(task: Task, values: Mapping[str, str]) -> list[str]:
    """List the paths that the task's `unchanged` checks name."""
    checks = [check.with_values(values) for step in task.conversation for check in step.checks]
    return list(dict.fromkeys(check.unchanged for check in checks if check.unchanged))


def listing_snippet(task: Task, path: str) -> Snippet:
    """Return the snippet that lists a path before the first prompt, for `unchanged` to compare with."""
    text = _LISTING.given(_MARK, _absolute_path(path, task.workdir), MAX_FILE)
    return Snippet("noting files", text, max(task.verify_timeout, _OWN_TIMEOUT), max_bytes=MAX_OUTPUT)


def baseline_snippet(task: Task) -> Snippet:
    """Return the snippet whose output lets clean checks tell the task's files from the agent's later ones."""
    text = _BASELINE.given(_BASELINE_PYTHON.text, _paths_in_checks(task))
    return Snippet("preparing clean_checks", text, _OWN_TIMEOUT, task.workdir, max_bytes=MAX_OUTPUT)


def _wrap_in_clean_check(task: Task, code: str, baseline: str) -> str:
    """Wrap a check's code so that the tools that it calls load no hook or settings that the agent left.

    No file of the agent's is moved or changed. Variables and wrappers on PATH lead the tools to copies, so
    the guard has these limits, besides those in the manual:

    - A tool that is called by its path, or where no folder can run a wrapper, gets only the variables. They
      guard Python and git's global settings, but not a repository's.
    - A Python that is called by its path, and given its own PYTHONPATH, is not patched. If the agent changed
      pytest's files or a hook in the user site, it then loads none of that kind, not even the task's.
    - A pytest file that the agent edited is not loaded at all if it was too large for the baseline's copies.
    - The agent's pytest file is taken for the check's own if the check names it and then edits it, or copies
      it or changes its mode from outside the working directory.
    - A repository that the baseline did not find, such as one that a check makes, runs no hooks and has only
      the settings that the same check sets. Those of a submodule or a local remote are not guarded.
    - Of a project's .npmrc, only script-shell and node-options are overridden.
    """
    hidden = "".join(f"{task.workdir}/{path}\n" for path in top_paths(task.verify_files))
    scripts = (_CLEAN_TOOL.text, _CLEAN_START.text, _CLEAN_PYTHON.text)
    return _CLEAN_CHECK.given(f"{code}\n", baseline, hidden, _paths_in_checks(task), *scripts)


def _paths_in_checks(task: Task) -> str:
    """Return a line for each absolute path in the checks' code. It may hold tests or a git repository."""
    return "\n".join(sorted(set(_PATH.findall(task.check_code))))


def marked_text(output: str) -> str | None:
    """Return what a probe printed between its first and last mark, or None if it printed no pair."""
    parts = _PARTS.fullmatch(output)
    return parts[2] if parts else None


def marked_sections(output: str) -> list[str]:
    """Return what a probe printed between each pair of marks, as far as it got."""
    return output.split(_MARK)[1:-1:2]


def status_and_stderr(output: str) -> tuple[int | None, str]:
    """Return those of a `tests` check or a compared `run`. The status is None if the probe was cut off."""
    parts = _PARTS.fullmatch(output)
    if parts and parts[3]:
        return int(parts[3]), parts[1] + parts[4]
    return None, output.partition(_MARK)[0]


def without_marks(output: str) -> str:
    return output.replace(_MARK, "")
