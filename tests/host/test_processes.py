import hashlib
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest

from panebench.host import ownership, system
from panebench.host.processes import Process, all_processes, ticks_now
from tests.project import wait_for


@contextmanager
def waiting(*arguments, program="sh", **options):
    command = [program, "-c", "echo; read _", *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as child:
        child.stdout.readline()
        yield child


def test_an_owner_has_the_name_that_earlier_releases_give_it():
    boot = Path("/proc/sys/kernel/random/boot_id").read_text() + os.readlink("/proc/self/ns/pid")
    ticks = Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19]
    assert (
        ownership.current_owner() == f"{hashlib.sha256(boot.encode()).hexdigest()[:8]}-{os.getpid()}-{ticks}"
    )


def test_an_owner_lives_on_when_the_wall_clock_is_stepped(monkeypatch):
    owner, boot, now = ownership.current_owner(), psutil.boot_time(), time.time()
    monkeypatch.setattr("psutil._pslinux.boot_time", lambda: boot + 3600)
    monkeypatch.setattr(time, "time", lambda: now + 3600)
    assert (ownership.current_owner(), ownership.is_alive(owner)) == (owner, True)


def test_an_owner_that_cannot_be_read_is_not_taken_for_dead(monkeypatch):
    def no_more_files(*_):
        raise OSError(24, "Too many open files")

    owner = ownership.current_owner()
    monkeypatch.setattr(psutil.Process, "status", no_more_files)
    assert ownership.is_alive(owner) is True


@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_the_foreground_group_is_the_one_that_has_the_terminal(platform, monkeypatch):
    ours, theirs = os.openpty()
    take_terminal = ["sh", "-c", f"exec 3<> {os.ttyname(theirs)}; echo; read _"]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(take_terminal, **options) as child, waiting(start_new_session=True) as detached:
        child.stdout.readline()
        monkeypatch.setattr(sys, "platform", platform)
        assert (system.foreground_group(child.pid), system.foreground_group(detached.pid)) == (
            child.pid,
            None,
        )
    assert system.foreground_group(child.pid) is None
    os.close(ours)
    os.close(theirs)


def test_a_process_is_described_whatever_its_name_and_arguments(tmp_path):
    program = tmp_path / "a) Z (b"
    program.symlink_to(shutil.which("sh"))
    before = ticks_now()
    with waiting("two words", b"\xff", "", program=program, env={"MARK": "a=b"}) as child:
        (process,) = (process for process in all_processes() if process.pid == child.pid)
        assert (process.name, process.parent) == (program.name, os.getpid())
        assert process.command == f"{program} -c echo; read _ two words \ufffd"
        assert process.environment == {"MARK": "a=b"}
        assert before - 1 <= process.start_ticks <= ticks_now() + 1


def test_a_process_has_ended_before_it_is_reaped():
    with waiting() as child:
        process = Process.find(child.pid)
        process.kill()
        wait_for(lambda: not process.alive)
        assert (psutil.pid_exists(child.pid), process.command, process.environment) == (True, "", {})


@pytest.mark.parametrize("pid", [-1, 0])
def test_what_stands_for_no_terminal_or_no_parent_is_no_process(pid):
    assert Process.find(pid) is None


def test_a_process_that_shows_no_environment_is_killed_with_its_marked_parent():
    mark = ownership.current_owner()
    command = ["sh", "-c", "env -i sh -c 'echo $$; exec env -i /bin/sleep 600'; :"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, env={"MARK": mark}) as parent,
        waiting(env={}) as other,
    ):
        child = Process.find(int(parent.stdout.readline()))
        wait_for(lambda: child.command == "/bin/sleep 600")
        ownership.kill_marked_processes("MARK", mark)
        wait_for(lambda: not child.alive)
        assert (parent.wait(), other.poll()) == (-9, None)


def test_after_a_block_only_the_marked_processes_that_it_started_are_killed():
    env = {"MARK": ownership.current_owner()}
    with ExitStack() as stack:
        older = stack.enter_context(waiting(env=env))
        with ownership.killing_marked_processes("MARK", env["MARK"]):
            marked, other = (stack.enter_context(waiting(env=one)) for one in (env, {"MARK": "other"}))
        assert (marked.wait(), older.poll(), other.poll()) == (-9, None, None)
