"""Describes the host's processes, those in containers included, with psutil and, where it must, /proc."""

import os
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

from panebench.host import system

_TICKS_A_SECOND = 100
UNREADABLE = (OSError, psutil.Error, SystemError)  # psutil 7 can raise the last on macOS


@dataclass(frozen=True)
class Process:
    pid: int
    parent: int
    name: str
    start_ticks: int  # its start on the clock of `ticks_now`. A pid is reused, but never with the same ticks.

    @staticmethod
    def find(pid: int) -> "Process | None":
        """Return the process with this pid, or None if there is none, it has ended or it cannot be read."""
        try:
            return Process.read(pid)
        except UNREADABLE:
            return None

    @staticmethod
    def read(pid: int) -> "Process | None":
        """Like `find`, but raise one of `UNREADABLE` if such a process may run and cannot be read."""
        if pid <= 0:  # on macOS the kernel is process 0, and its own parent
            return None
        try:
            process = psutil.Process(pid)
            with process.oneshot():
                if process.status() in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD):
                    return None
                # This is how psutil tells processes apart. Its public start time moves with the wall clock.
                start = process._proc.create_time(monotonic=True)  # type: ignore[attr-defined]
                ticks = int(round(start * _TICKS_A_SECOND, 2))  # 0.29 * 100 is just below 29
                return Process(pid, process.ppid(), process.name(), ticks)
        except psutil.ZombieProcess:
            return None
        except psutil.NoSuchProcess:
            with suppress(ProcessLookupError):
                os.kill(pid, 0)  # this raises PermissionError if another user's process is hidden from us
            return None

    @property
    def alive(self) -> bool:
        now = Process.find(self.pid)
        return now is not None and now.start_ticks == self.start_ticks

    @property
    def started(self) -> float:
        """The time of its start on the wall clock, to a hundredth of a second."""
        return time.time() - system.process_clock() + self.start_ticks / _TICKS_A_SECOND

    @property
    def command(self) -> str:
        """Its command line, which is empty once it has ended."""
        try:
            words = psutil.Process(self.pid).cmdline()
        except UNREADABLE:
            return ""
        # A program that sets its own title pads it with NULs.
        return os.fsencode("\0".join(words).rstrip("\0").replace("\0", " ")).decode(errors="replace")

    @property
    def environment(self) -> dict[str, str]:
        """Its environment, which is empty once it has ended, if it is another user's or if macOS hides it."""
        try:
            return psutil.Process(self.pid).environ()
        except UNREADABLE:
            return {}

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(self.pid, signal.SIGKILL)


def ticks_now() -> int:
    """Return the `start_ticks` that a process would have if it started on this machine now."""
    return int(system.process_clock() * _TICKS_A_SECOND)


def all_processes() -> Iterator[Process]:
    return filter(None, map(Process.find, psutil.pids()))


@dataclass(frozen=True)
class Load:
    """How busy a group of processes keeps the CPU."""

    cores_wanted: float  # at this moment
    cpu_secs: float  # so far, with the children that have ended


def measure_load(processes: Iterable[Process], most_cores: float | None) -> Load:
    """Count the runnable threads of these processes, up to the cores they may use, and their CPU time."""
    runnable, secs = 0, 0.0
    for process in processes:
        with suppress(OSError, psutil.Error):
            described = psutil.Process(process.pid)
            secs += sum(described.cpu_times()[:4])
            threads = [psutil.Process(thread.id) for thread in described.threads()]
            runnable += sum(thread.status() == psutil.STATUS_RUNNING for thread in threads)
    cores = system.cpu_count()
    return Load(min(runnable, cores, most_cores or cores), secs)


@dataclass(frozen=True)
class ContainerProcesses:
    """A container's processes, seen from the host.

    What an `exec` starts is no child of process 1, so they are found by their pid namespace or cgroup.
    """

    init: Process
    group_of: Callable[[int], str]  # gives the namespace or cgroup of a pid

    @classmethod
    def find(cls, pid: int, container_id: str) -> Self | None:
        """Find a container by its process 1. Return None if that has ended, or is on another machine."""
        # Both engines mount files from a folder that is named after the container.
        init = Process.find(pid)
        if not init or container_id not in _read(f"/proc/{pid}/mountinfo"):
            return None
        # Only root may read the namespaces of what root's daemon starts.
        is_under_root_daemon = not _namespace(init.parent) and container_id in _cgroups(pid)
        return cls(init, _cgroups if is_under_root_daemon else _namespace)

    @property
    def is_ending(self) -> bool:
        """Whether its process 1 has been killed, and waits for the others to end."""
        return not _read(f"/proc/{self.init.pid}/cmdline")

    @property
    def is_frozen(self) -> bool:
        """Whether the engine has paused the container, under cgroups v1 or v2."""
        groups = dict(line.split(":", 2)[1:] for line in _cgroups(self.init.pid).splitlines())
        if "freezer" in groups:
            return "FROZEN" in _read(f"/sys/fs/cgroup/freezer{groups['freezer']}/freezer.state")
        return "" in groups and "frozen 1" in _read(f"/sys/fs/cgroup{groups['']}/cgroup.events")

    def processes(self) -> list[Process]:
        """List the container's processes. The list is empty if we may not see them."""
        group = self.init.alive and self.group_of(self.init.pid)
        pids = [pid for pid in psutil.pids() if self.group_of(pid) == group] if group else []
        return list(filter(None, map(Process.find, pids)))

    def count(self) -> int:
        """Count the container's processes, with its zombies if we may read its /proc."""
        try:
            return sum(map(str.isdigit, os.listdir(f"/proc/{self.init.pid}/root/proc")))
        except OSError:
            return len(self.processes())


def _namespace(pid: int) -> str:
    try:
        return os.readlink(f"/proc/{pid}/ns/pid")
    except OSError:
        return ""


def _cgroups(pid: int) -> str:
    return _read(f"/proc/{pid}/cgroup")


def _read(path: str) -> str:
    """Return a file's text, or nothing if it cannot be read."""
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""
