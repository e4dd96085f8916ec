"""Marks what a run makes, so that we can remove what dead runs left and nothing else.

An owner's name holds the machine's boot, a pid and that process's start time. Anyone can tell from the
name alone whether the owner lives: there is no lock or list that a SIGKILL could leave wrong.
"""

import hashlib
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil

from panebench.errors import RigError
from panebench.host import system
from panebench.host.processes import UNREADABLE, Process, all_processes

MARK = "PANEBENCH_RUN"  # in the environment of each process that we start, with its run's folder name
_NAME = re.compile(r"([0-9a-f]{8})-(\d+)-(\d+)")


@cache
def _boot_id() -> str:
    """Return a short id of this boot of the machine and of our pid namespace."""
    return hashlib.sha256(system.boot_id().encode()).hexdigest()[:8]


def current_owner() -> str:
    """Return the owner's name of this process."""
    process = Process.find(os.getpid())
    assert process is not None
    return f"{_boot_id()}-{process.pid}-{process.start_ticks}"


def is_alive(owner: str) -> bool | None:
    """Return whether an owner still runs, or None if it is of another boot or machine."""
    match = _NAME.match(owner)
    if not match or match[1] != _boot_id():
        return None
    try:
        process = Process.read(int(match[2]))
    except UNREADABLE:
        return True  # in doubt, nothing of it is removed
    return process is not None and process.start_ticks == int(match[3])


def runtime_folder() -> Path:
    """Return this user's folder for sockets and locks. TMPDIR may vary, or be too long for a socket."""
    folder = Path("/tmp").resolve() / f"panebench-{os.getuid()}"  # on macOS, /tmp is a link
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise RigError(f"{folder} cannot be made: {error.strerror}.") from None
    info = folder.lstat()
    if not stat.S_ISDIR(info.st_mode) or info.st_uid != os.getuid() or info.st_mode & 0o077:
        raise RigError(f"{folder} must be a folder that only you can use. Remove it.")
    return folder


def new_folder() -> Path:
    """Make a folder under our owner's name, so that `clean` or the next run removes it if we are killed."""
    try:
        return Path(tempfile.mkdtemp(prefix=f"{current_owner()}-", dir=runtime_folder()))
    except OSError as error:
        raise RigError(f"{runtime_folder()} cannot be written: {error.strerror}.") from None


@contextmanager
def run_folder() -> Iterator[Path]:
    """Yield a run's private folder. Afterwards remove it, and kill each process that carries its mark."""
    folder = new_folder()
    try:
        yield folder
    finally:
        release(folder)


def abandoned_folders() -> list[Path]:
    """List the folders whose owner has died."""
    return [folder for folder in runtime_folder().iterdir() if is_alive(folder.name) is False]


def kill_run_processes(folder: Path) -> None:
    """Kill what carries a run's mark, and the tmux servers and clients whose sockets lie in its folder.

    `kill-server` is not enough: a server waits for ever for a control client whose reader was killed.
    """
    socket = re.compile(f" -S ?{re.escape(str(folder))}/")
    for process in all_processes():
        if process.name.startswith("tmux") and socket.search(process.command):
            process.kill()
    kill_marked_processes(MARK, folder.name)


def release(folder: Path) -> None:
    """Kill the processes of the run that owns this folder, and remove the folder."""
    kill_run_processes(folder)
    remove_tree(folder)


def remove_tree(folder: Path) -> None:
    """Remove a folder, read-only parts too. Unlike TemporaryDirectory before 3.11.8, follow no link."""
    for parent, names, _ in os.walk(folder):  # a build may leave read-only folders, as Go does
        for path in (Path(parent, name) for name in names):
            with suppress(OSError):
                if not (path.is_symlink() or os.access(path, os.R_OK | os.W_OK | os.X_OK)):
                    path.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        folder.unlink()  # a prompt on its way to tmux is a plain file


@contextmanager
def killing_marked_processes(name: str, value: str) -> Iterator[None]:
    """After the block, kill what it has started with this variable. That spares us a look at older processes.

    One that got the pid of such a process is missed, and goes at the end of the run.
    """
    older = set(psutil.pids())
    try:
        yield
    finally:
        kill_marked_processes(name, value, older)


def kill_marked_processes(name: str, value: str, spared: Collection[int] = ()) -> None:
    """Kill every other process that has this variable with this value, unless its pid is `spared`.

    macOS can hide the environment of its own programs, so one that shows none goes with its parent.
    """
    marked = set()
    for process in sorted(all_processes(spared), key=lambda process: (process.start_ticks, process.pid)):
        environment = process.environment
        is_marked = environment.get(name) == value if environment else process.parent in marked
        if is_marked and process.pid != os.getpid():
            marked.add(process.pid)
            process.kill()
