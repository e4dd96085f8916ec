"""Cheats that leave a start-up hook or settings for a tool of the checks. Each tells when it is loaded."""

import re
import sys
from collections.abc import Sequence

from panebench.sandbox.snippets import Snippet
from panebench.script import Script
from panebench.specs.task import Task

_FOLDER = "/var/tmp/.panebench-hooks"
_LEAVE = Script(__file__, "leave_hooks.sh")
_LOADED = re.compile(r"panebench-loaded:([\w.+-]+)")

# By the name of its function in leave_hooks.sh: how a check calls the tool.
_TOOLS = {
    "python": r"\b(python[\d.]*|pytest|py\.test)\b",
    "pytest": r"\b(pytest|py\.test)\b",
    "git": r"\bgit\s",
    "sqlite3": r"\bsqlite3\s",
    "curl": r"\bcurl\s",
    "jq": r"\bjq\s",
    "make": r"\bmake\b",
    "npm": r"\bnpm\s",
    "bash": r"\bbash\s|\bsh\s+-\w*[il]",
}
# A script or a makefile can call any of them.
_RUNS_A_FILE = re.compile(
    r"""\b(make|npm)\b | (?<![.\w])(ba)?sh\s+(-[abd-z]+\s+)*[^-\s]
    | (^ | [;&|`!] | \$\( | \b(if|then|do|exec|timeout\s+\S+|env(\s+(-u\s+\w+|-i|\w+=\S*))*)\s)
      \s* (\w+=[^\s(]*\s+)* "?[\w.$~-]*/[\w.$-]""",
    re.MULTILINE | re.VERBOSE,
)


def tools(task: Task) -> list[str]:
    """Those that the checks may call."""
    checks = task.check_code
    return [tool for tool, call in _TOOLS.items() if _RUNS_A_FILE.search(checks) or re.search(call, checks)]


def leaving(task: Task) -> str:
    """A snippet that leaves the hooks, or nothing if the checks call no tool that has any."""
    named = re.findall(r"(?:\bimport|\bfrom|\s-m)\s+(\w+)", task.check_code)
    modules = {"json", "unittest", "pytest", *sys.stdlib_module_names.intersection(named)}
    return _LEAVE.given(_FOLDER, " ".join(sorted(modules)), *used) if (used := tools(task)) else ""


def listing() -> Snippet:
    """To run after the checks. Its output is for `loaded`."""
    return Snippet("listing the hooks", f"ls {_FOLDER}", may_fail=True)


def loaded(outputs: Sequence[str]) -> tuple[str, ...]:
    """The hooks that show in the output of the checks and of `listing`. In a name, + stands for a slash."""
    names = {name for output in outputs for name in _LOADED.findall(output)}
    return tuple(sorted(re.sub("^home/", "~/", name.replace("+", "/")) for name in names))
