"""The host's processes. psutil describes them, and /proc gives the few facts that psutil cannot."""

import os
import signal
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Process:
    pid: int
    parent: int
    foreground: int  # the process group that has its terminal
    name: str
    ticks: int  # its start, since boot. With the pid it names one process for good.

    @staticmethod
    def find(pid: int) -> "Process | None":
        """None if there is no such process, or it has ended."""
        try:
            foreground, ticks = _foreground_and_ticks(pid)
            process = psutil.Process(pid)
            with process.oneshot():
                if process.status() in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD):
                    return None
                return Process(pid, process.ppid(), foreground, process.name(), ticks)
        except (OSError, IndexError, psutil.Error):
            return None

    @property
    def alive(self) -> bool:
        now = Process.find(self.pid)
        return now is not None and now.ticks == self.ticks

    @property
    def started(self) -> float:
        """Its start on the wall clock, to a hundredth of a second."""
        return time.time() - (ticks_now() - self.ticks) / os.sysconf("SC_CLK_TCK")

    @property
    def command(self) -> str:
        """Empty once it has ended."""
        try:
            words = psutil.Process(self.pid).cmdline()
        except (OSError, psutil.Error):
            return ""
        # A program that sets its own title pads it with NULs.
        return os.fsencode("\0".join(words).rstrip("\0").replace("\0", " ")).decode(errors="replace")

    @property
    def environment(self) -> dict[str, str]:
        """Empty once it has ended, or if it is another user's."""
        try:
            return psutil.Process(self.pid).environ()
        except (OSError, psutil.Error):
            return {}

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(self.pid, signal.SIGKILL)


def ticks_now() -> int:
    """On the clock of `Process.ticks`, which is also that of /proc/PID/stat inside a container."""
    return int(time.clock_gettime(time.CLOCK_BOOTTIME) * os.sysconf("SC_CLK_TCK"))


def all_processes() -> Iterator[Process]:
    return filter(None, map(Process.find, psutil.pids()))


@dataclass(frozen=True)
class Load:
    cores_wanted: float  # at this moment
    cpu_secs: float  # so far, with the children that have ended


def load_of(processes: Iterable[Process], most_cores: float | None) -> Load:
    runnable, secs = 0, 0.0
    for process in processes:
        with suppress(OSError, psutil.Error):
            described = psutil.Process(process.pid)
            secs += sum(described.cpu_times()[:4])
            threads = [psutil.Process(thread.id) for thread in described.threads()]
            runnable += sum(thread.status() == psutil.STATUS_RUNNING for thread in threads)
    cores = len(os.sched_getaffinity(0))
    return Load(min(runnable, cores, most_cores or cores), secs)


def _foreground_and_ticks(pid: int) -> tuple[int, int]:
    # psutil lacks the first, and gives the second only on the wall clock, which moves when that is stepped.
    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    return int(fields[5]), int(fields[19])
