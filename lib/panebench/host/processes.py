"""Describes the host's processes, with psutil."""

import os
import signal
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass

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


def all_processes(but: Collection[int] = ()) -> Iterator[Process]:
    """Yield this machine's processes, except those with these pids."""
    return filter(None, (Process.find(pid) for pid in psutil.pids() if pid not in but))
