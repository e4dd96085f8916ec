"""A test that is not marked as slow cannot start Python, an engine, tmux or a browser unnoticed."""

import os
import subprocess
import sys
from contextlib import suppress

import pytest
import sh

from tests.project import BIN
from tests.quick_guard import forbidding_slow_programs, slow_program


@pytest.mark.parametrize(
    ("command", "found"),
    [
        ([f"{BIN}/python", "-V"], "python"),
        ([f"{BIN}/doit"], "Python"),
        (["sh", "-c", f"exec {sys.executable} -V"], "Python"),
        (["sh", "-c", "true"], None),
        (["git", "status"], None),
    ],
)
def test_a_command_is_slow_by_the_program_that_it_starts(command, found):
    assert slow_program(command, os.environ["PATH"]) == found


@pytest.mark.parametrize(
    "start", [lambda *words: subprocess.run(words), lambda program, flag: sh.Command(program)(flag)]
)
def test_it_fails_even_if_the_failure_is_caught_or_happens_in_a_fork(start):
    with (
        pytest.raises(pytest.fail.Exception, match="which a quick test must not"),
        forbidding_slow_programs(),
        suppress(BaseException),
    ):
        start(sys.executable, "-V")
