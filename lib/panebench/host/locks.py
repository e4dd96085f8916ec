"""Locks between runs. The kernel releases one when its holder dies.

Not the filelock package: its fork hook can deadlock the child that `sh` forks from one of our threads.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from panebench.host import stopping


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold an exclusive lock on a file, which exists only while it is held.

    If another process holds it, wait for that, or without `wait` raise BlockingIOError.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with path.open("ab") as file:
            if not _try_lock(file.fileno(), fcntl.LOCK_EX):
                if not wait:
                    raise BlockingIOError(f"{path} is locked.")
                stopping.sleep(0.1)
            elif _is_at(file.fileno(), path):  # else its last holder removed it after we opened it
                try:
                    yield
                finally:
                    with suppress(OSError):
                        path.unlink()
                return


@contextmanager
def shared_lock(folder: Path) -> Iterator[None]:
    """Hold a shared lock on a folder, once nobody holds an exclusive one.

    A missing folder is made, and removed again if it stays empty. If we cannot make or lock it, the block
    runs without the lock.
    """
    with ExitStack() as stack:
        with suppress(OSError):
            is_new = not folder.exists()
            while True:
                folder.mkdir(parents=True, exist_ok=True)
                descriptor = _open_folder(folder, stack)
                if _try_lock(descriptor, fcntl.LOCK_SH) and _is_at(descriptor, folder):
                    break
                stack.close()
                stopping.sleep(0.1)
            if is_new:
                stack.callback(_remove_if_unused, folder, descriptor)
        yield


def _remove_if_unused(folder: Path, descriptor: int) -> None:
    with suppress(OSError):
        if _try_lock(descriptor, fcntl.LOCK_EX):
            folder.rmdir()


@contextmanager
def try_exclusive_lock(folder: Path) -> Iterator[bool]:
    """Try to lock a folder without waiting, and yield whether that worked. A missing folder yields True."""
    with ExitStack() as stack:
        is_ours = True
        with suppress(FileNotFoundError):
            is_ours = _try_lock(_open_folder(folder, stack), fcntl.LOCK_EX)
        yield is_ours


def _open_folder(folder: Path, stack: ExitStack) -> int:
    """Return a file descriptor of the folder, which is closed with the stack."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    stack.callback(os.close, descriptor)
    return descriptor


def _is_at(descriptor: int, path: Path) -> bool:
    """Return whether the path still leads to this open file. On macOS, a removed folder keeps its links."""
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
