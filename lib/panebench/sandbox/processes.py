"""Describes a container's processes, from what its monitor reads in the container's own /proc."""

import re
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from panebench.errors import RigError
from panebench.sandbox.monitor import Monitor
from panebench.script import Script

_TICKS_A_SECOND = 100  # on every architecture that the engines run on
_LIST = Script(__file__, "list_processes.sh")
_MEASURE = Script(__file__, "measure_load.sh")
_READ_CLOCK = 'read -r _uptime _ < /proc/uptime && echo "$_uptime"'
_BOOT_ID = re.compile(r"[0-9a-f-]{36}\n")
_UPTIME = re.compile(r"[\d.]+ [\d.]+\n")
_COUNT = 'set -- /proc/[0-9]*; echo "$#"'
_STAT = re.compile(
    r"(\d+) \((.*)\) ([A-Za-z]) (\d+)(?: \S+){9} (\d+) (\d+) (\d+) (\d+)(?: \S+){4} (\d+) ", re.S
)


@dataclass(frozen=True)
class ContainerProcess:
    pid: int
    start_ticks: int  # on the clock of `ProcessTable.ticks_now`. A pid is reused, but not with these.
    parent: int = field(compare=False)  # 0 for process 1, and for what an `exec` started
    name: str = field(compare=False)
    command: str = field(compare=False)  # empty if it has just ended
    started: float = field(compare=False)  # on our wall clock, and late by the time that the answer took


@dataclass(frozen=True)
class Load:
    """How busy a container keeps the CPU."""

    cores_wanted: float  # at this moment
    cpu_secs: float  # so far, with the children that have ended


class _Stat(NamedTuple):
    """The fields of /proc/PID/stat that we use."""

    pid: int
    name: str
    state: str
    parent: int
    cpu_ticks: int
    start_ticks: int


class ProcessTable:
    """The processes of one container, other than its monitor."""

    def __init__(self, monitor: Monitor, most_cores: float | None) -> None:
        self._monitor, self._most_cores = monitor, most_cores

    def ticks_now(self) -> int:
        """Return the `start_ticks` that a process would have if it started in the container now."""
        answer = self._monitor.ask(_READ_CLOCK)
        if not answer or answer.status:
            raise RigError("the container does not answer. It has been stopped, or cannot run `sh`.")
        return round(float(answer.output) * _TICKS_A_SECOND)

    def list(self) -> list[ContainerProcess]:
        """List those that have not ended. The list is empty if the container does not answer."""
        answer = self._monitor.ask(_LIST.text)
        separator = answer and _BOOT_ID.match(answer.output)
        if not (answer and separator):
            return []
        _, *parts, uptime = answer.output.split(separator[0])
        if len(parts) % 2 or not _UPTIME.fullmatch(uptime):  # the agent has killed that `cat`
            return []
        boot = time.time() - float(uptime.split()[0])
        found = []
        for text, words in zip(parts[::2], parts[1::2], strict=True):
            if (stat := _parse_stat(text)) and stat.state not in "ZX":
                # A program that sets its own title pads it with NULs.
                command = words.rstrip("\0").replace("\0", " ")
                started = boot + stat.start_ticks / _TICKS_A_SECOND
                found.append(
                    ContainerProcess(stat.pid, stat.start_ticks, stat.parent, stat.name, command, started)
                )
        return found

    def count(self) -> int:
        """Count them, with those that have ended and are not yet reaped. 0 if it does not answer."""
        answer = self._monitor.ask(_COUNT)
        return int(answer.output) if answer else 0

    def measure_load(self) -> Load | None:
        """Count the runnable threads, up to the cores that they may use, and add up the CPU time."""
        answer = self._monitor.ask(_MEASURE.text)
        if not answer or answer.status:
            return None
        *lines, last = answer.output.splitlines()
        runnable, online, mask = last.split()
        cores = min(int(online), int(mask.replace(",", ""), 16).bit_count())
        ticks = sum(stat.cpu_ticks for stat in map(_parse_stat, lines) if stat)
        return Load(min(int(runnable), cores, self._most_cores or cores), ticks / _TICKS_A_SECOND)


def _parse_stat(text: str) -> _Stat | None:
    if not (match := _STAT.match(text)):
        return None
    pid, name, state, parent, *times, start = match.groups()
    return _Stat(int(pid), name, state, int(parent), sum(map(int, times)), int(start))
