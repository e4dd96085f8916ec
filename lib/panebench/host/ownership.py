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
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from panebench.errors import RigError
from panebench.host.processes import Process, all_processes

MARK = "PANEBENCH_RUN"  # in the environment of each process that we start, with its run's folder name
_NAME = re.compile(r"([0-9a-f]{8})-(\d+)-(\d+)")


@cache
def _boot() -> str:
    # psutil's boot time moves with the wall clock, and does not tell one pid namespace from another.
    boot = Path("/proc/sys/kernel/random/boot_id").read_text() + os.readlink("/proc/self/ns/pid")
    return hashlib.sha256(boot.encode()).hexdigest()[:8]


def me() -> str:
    process = Process.find(os.getpid())
    assert process is not None
    return f"{_boot()}-{process.pid}-{process.ticks}"


def launched() -> bool:
    """Whether a run started this process."""
    return MARK in os.environ


def is_alive(owner: str) -> bool | None:
    """None if the owner is of another boot or machine, whose processes we cannot see."""
    match = _NAME.match(owner)
    if not match or match[1] != _boot():
        return None
    process = Process.find(int(match[2]))
    return process is not None and process.ticks == int(match[3])


def runtime_folder() -> Path:
    """This user's folder for sockets and locks. TMPDIR may vary between runs, or be too long for one."""
    folder = Path(f"/tmp/panebench-{os.getuid()}")
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise RigError(f"{folder} cannot be made: {error.strerror}.") from None
    info = folder.lstat()
    if not stat.S_ISDIR(info.st_mode) or info.st_uid != os.getuid() or info.st_mode & 0o077:
        raise RigError(f"{folder} must be a folder that only you can use. Remove it.")
    return folder


def new_folder() -> Path:
    """Under our name, so that `clean` or the next run removes it if we are killed."""
    try:
        return Path(tempfile.mkdtemp(prefix=f"{me()}-", dir=runtime_folder()))
    except OSError as error:
        raise RigError(f"{runtime_folder()} cannot be written: {error.strerror}.") from None


@contextmanager
def run_folder() -> Iterator[Path]:
    """A private folder. When it goes, so does each process that carries its mark."""
    folder = new_folder()
    try:
        yield folder
    finally:
        release(folder)


@contextmanager
def empty_folder() -> Iterator[Path]:
    """One with a name that no other machine has."""
    folder = new_folder()
    try:
        yield folder
    finally:
        folder.rmdir()


def abandoned_folders() -> list[Path]:
    return [folder for folder in runtime_folder().iterdir() if is_alive(folder.name) is False]


def end_processes(folder: Path) -> None:
    """End what carries a run's mark, and the tmux servers and clients whose sockets lie in its folder.

    `kill-server` is not enough: a server waits for ever for a control client whose reader was killed.
    """
    socket = re.compile(f" -S ?{re.escape(str(folder))}/")
    for process in all_processes():
        if process.name.startswith("tmux") and socket.search(process.command):
            process.kill()
    end_marked(MARK, folder.name)


def release(folder: Path) -> None:
    end_processes(folder)
    remove(folder)


def remove(folder: Path) -> None:
    """No link is followed, which TemporaryDirectory does in a read-only folder before Python 3.11.8."""
    for parent, names, _ in os.walk(folder):  # a build may leave read-only folders, as Go does
        for path in (Path(parent, name) for name in names):
            with suppress(OSError):
                if not (path.is_symlink() or os.access(path, os.R_OK | os.W_OK | os.X_OK)):
                    path.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        folder.unlink()  # a prompt on its way to tmux is a plain file


def end_marked(name: str, value: str) -> None:
    for process in all_processes():
        if process.pid != os.getpid() and process.environment.get(name) == value:
            process.kill()
