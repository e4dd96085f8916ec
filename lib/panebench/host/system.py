"""Says what psutil and the standard library do not say alike on Linux and macOS.

No other code on the host reads /proc or makes a call that only Linux has.
"""

import fcntl
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

_OPEN_FILES = 10240  # the most that every macOS allows


def is_macos() -> bool:
    return sys.platform == "darwin"


def cpu_count() -> int:
    """Return the number of cores that this process may use."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def process_clock() -> float:
    """Return the seconds on the clock that the kernel reads when a process starts."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.time()


def allow_many_open_files() -> None:
    """Raise this process's limit. macOS starts at 256, which a few trials at once use up."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))


def path_of_descriptor(descriptor: int) -> Path:
    """Return the path of an open file."""
    if sys.platform == "darwin":
        return Path(os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).partition(b"\0")[0]))
    return Path(os.readlink(f"/proc/self/fd/{descriptor}"))


def boot_id() -> str:
    """Return a text that only processes of this boot of this machine share, and only if they share pids."""
    # psutil's boot time moves with the wall clock, and does not tell one pid namespace from another.
    if sys.platform == "linux":
        return Path("/proc/sys/kernel/random/boot_id").read_text() + os.readlink("/proc/self/ns/pid")
    return subprocess.check_output(["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"], text=True)


def foreground_group(pid: int) -> int | None:
    """Return the process group that has this process's terminal. None if it has none, or has ended."""
    try:
        if sys.platform == "linux":  # which may have no ps
            group = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[5])
        else:
            group = int(subprocess.check_output(["/bin/ps", "-o", "tpgid=", "-p", str(pid)]))
    except (OSError, IndexError, subprocess.CalledProcessError):
        return None
    return group if group > 0 else None
