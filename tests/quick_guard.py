"""Fails a test that is not marked as slow if it starts Python, a container engine, tmux or a browser."""

import os
import re
import shutil
import sys
from contextlib import contextmanager, suppress

import pytest

from tests.project import scratch_folder

_SLOW_PROGRAM = re.compile(r"python[\d.]*|podman|docker|dockerd|tmux|chromium|node")  # node is Playwright's
_WRAPPERS = ("sh", "bash", "env")

_started = None  # while a quick test runs, the slow programs that it has tried to start


def slow_program(arguments, path):
    """Return the slow program that a command would start, or None. A test's own stub for one is fine."""
    program = shutil.which(arguments[0], path=path)
    if not program:
        return None
    name = os.path.basename(program)
    if name in _WRAPPERS:
        is_ours = re.compile(rf"{re.escape(os.path.dirname(sys.executable))}/(python|doit|panebench)")
        return "Python" if any(map(is_ours.search, arguments)) else None
    with suppress(OSError), open(program, "rb") as file:
        first_line = file.readline(200)
        if first_line.startswith(b"#!") and b"python" in first_line:
            return "Python"
        if first_line.startswith(b"#!") and program.startswith(("/tmp/", scratch_folder())):
            return None
    return name if _SLOW_PROGRAM.fullmatch(name) else None


def _audit(event, details):
    if _started is None:
        return
    if event in ("subprocess.Popen", "os.posix_spawn"):
        command, env = [details[0], *details[1][1:]], details[-1]
    elif event == "os.fork" and (caller := sys._getframe(1)).f_globals["__name__"] == "sh":
        command, env = caller.f_locals["cmd"], None  # a failure at its exec would stay in the child
    else:
        return
    if found := slow_program([*map(os.fsdecode, command)], (env or os.environ).get("PATH")):
        _started.append(found)
        pytest.fail(_advice(found))


def _advice(program):
    return (
        f"This test starts {program}, which a quick test must not. Test it in the process, as "
        "tests/in_process.py explains, or mark it with @pytest.mark.slow if only the real thing can show it."
    )


@contextmanager
def forbidding_slow_programs():
    """Fail at the end too, since the code under test may have caught the first failure."""
    global _started
    before = _started
    _started = found = []
    try:
        yield
    finally:
        _started = before
    if found:
        pytest.fail(_advice(found[0]), pytrace=False)


sys.addaudithook(_audit)
