import os
import shutil
import signal
import subprocess

import psutil

from panebench.trials.agent_processes import AgentProcesses, HostBrake
from tests.project import wait_for


def test_pausing_an_agent_on_the_host_spares_its_podman_which_may_hold_a_lock(tmp_path):
    for name in ("podman", "agent"):
        shutil.copy(shutil.which("sleep"), tmp_path / name)
    with subprocess.Popen(
        ["sh", "-c", "./podman 300 & ./agent 300 & wait"], cwd=tmp_path, start_new_session=True
    ) as pane:
        try:
            shell = psutil.Process(pane.pid)
            wait_for(lambda: {child.name() for child in shell.children()} == {"podman", "agent"})
            children = {child.name(): child for child in shell.children()}
            HostBrake(AgentProcesses(None), pane.pid, "").pause(ends_leftovers=False)
            wait_for(lambda: children["agent"].status() == psutil.STATUS_STOPPED)
            children["podman"].terminate()  # a stopped process would not act on it
            wait_for(lambda: not children["podman"].is_running())
        finally:
            os.killpg(pane.pid, signal.SIGKILL)
