import io
import os
import re
import signal
import subprocess
import sys

import pytest

from panebench.errors import RigError
from panebench.host.processes import Process
from panebench.host.setup_log import run_logged
from tests.project import wait_for

RUNNER = """
import sys
from panebench.host import setup_log, stopping
with stopping.on_signals(at_once=sys.argv[1] == "True"):
    setup_log.run_logged("", ["sh", "-c", "echo $$; exec sleep 600"])
"""


@pytest.fixture(autouse=True)
def logs(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "panebench/logs"


def test_a_step_shows_one_line_though_sys_stderr_is_no_file_and_its_output_is_kept(capfd, monkeypatch, logs):
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-a-build")
    assert run_logged("First.", ["sh", "-c", "cat; echo out$OPENAI_API_KEY; echo err >&2"])
    assert not run_logged("Second.", ["sh", "-c", "echo allowed; exit 1"], may_fail=True)
    (log,) = logs.iterdir()
    assert tuple(capfd.readouterr()) == ("", f"The set-up's log: {log}\nFirst.\nSecond.\n")
    assert "\nout\nerr\n" in log.read_text()


def test_a_step_that_fails_shows_the_end_of_its_own_output_as_plain_text(capfd, logs):
    run_logged("", ["echo", "earlier"])
    capfd.readouterr()
    run_logged("", ["sh", "-c", r"printf '\033[31mno http://me:pw@host.invalid\n'; exit 1"])
    (log,) = logs.iterdir()
    assert capfd.readouterr().err == f"  no http://***@host.invalid\nThe whole log: {log}\n"
    run_logged("", ["sh", "-c", "seq 1000; exit 1"])
    assert capfd.readouterr().err.split()[:-4] == [str(number) for number in range(976, 1001)]


@pytest.mark.parametrize("script", ["exit 1", "kill -9 $$"])
def test_a_step_that_fails_or_is_killed_has_not_succeeded(script):
    assert not run_logged("", ["sh", "-c", script])


def test_a_missing_program_is_a_fault_of_the_rig(tmp_path):
    with pytest.raises(RigError, match="could not be started"):
        run_logged("", [str(tmp_path / "absent")])


@pytest.mark.parametrize(
    ("send", "number", "at_once"),
    [(os.killpg, signal.SIGINT, False), (os.killpg, signal.SIGHUP, False), (os.kill, signal.SIGTERM, True)],
)
@pytest.mark.slow
def test_a_step_ends_with_the_terminals_signals_and_with_a_stopped_run(send, number, at_once, logs):
    command = [sys.executable, "-c", RUNNER, str(at_once)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as runner:
        logged = wait_for(lambda: list(logs.glob("*")))
        step = int(wait_for(lambda: re.search(r"^\d+$", logged[0].read_text(), re.MULTILINE))[0])
        wait_for(lambda: Process.find(step).name == "sleep")
        send(runner.pid, number)
        runner.communicate(timeout=30)
    assert Process.find(step) is None
