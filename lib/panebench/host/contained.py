"""A container's processes, seen from the host. psutil knows no namespaces or cgroups, so this reads /proc."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

from panebench.host.processes import Process


@dataclass(frozen=True)
class Contained:
    """What an `exec` starts is no child of process 1. So `mark` gives, for a pid, what they all share."""

    init: Process
    mark: Callable[[int], str]

    @classmethod
    def find(cls, pid: int, container_id: str) -> Self | None:
        """None if it has ended, or if that pid is one of another machine, where the engine is."""
        # Both engines mount files from a folder that is named after the container.
        if not (init := Process.find(pid)) or container_id not in _read(pid, "mountinfo"):
            return None
        # Only root may read the namespaces of what root's daemon starts.
        is_daemons = not _namespace(init.parent) and container_id in _cgroups(pid)
        return cls(init, _cgroups if is_daemons else _namespace)

    @property
    def is_ending(self) -> bool:
        """Its process 1 has been killed, and waits for the others to go."""
        return not _read(self.init.pid, "cmdline")

    @property
    def is_frozen(self) -> bool:
        """As an engine's `pause` leaves it, under cgroups v1 or v2."""
        groups = dict(line.split(":", 2)[1:] for line in _cgroups(self.init.pid).splitlines())
        if "freezer" in groups:
            return "FROZEN" in _text(f"/sys/fs/cgroup/freezer{groups['freezer']}/freezer.state")
        return "" in groups and "frozen 1" in _text(f"/sys/fs/cgroup{groups['']}/cgroup.events")

    def processes(self) -> list[Process]:
        """Empty if we cannot see them."""
        if not (self.init.alive and (mark := self.mark(self.init.pid))):
            return []
        return list(filter(None, (Process.find(pid) for pid in psutil.pids() if self.mark(pid) == mark)))

    def count(self) -> int:
        """With those that have ended and were not reaped, if we may look."""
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
    return _read(pid, "cgroup")


def _read(pid: int, name: str) -> str:
    return _text(f"/proc/{pid}/{name}")


def _text(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""
