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
    """The file exists only while it is held. Unless we `wait`, another holder raises BlockingIOError."""
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with path.open("ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if not wait:
                    raise
                stopping.sleep(0.1)
                continue
            if os.fstat(file.fileno()).st_nlink == 0:  # its last holder removed it after we opened it
                continue
            try:
                yield
            finally:
                with suppress(OSError):
                    path.unlink()
            return


@contextmanager
def sharing(folder: Path) -> Iterator[None]:
    """Waits for whoever has the folder `alone`. One that we cannot make or lock is not held.

    One that we make for this goes again if it stays empty.
    """
    with ExitStack() as stack:
        with suppress(OSError):
            is_new = not folder.exists()
            while True:
                folder.mkdir(parents=True, exist_ok=True)
                descriptor = stack.enter_context(_opened(folder))
                if _takes(descriptor, fcntl.LOCK_SH) and os.fstat(descriptor).st_nlink:
                    break
                stack.close()
                stopping.sleep(0.1)
            if is_new:
                stack.callback(_remove_if_unused, folder, descriptor)
        yield


def _remove_if_unused(folder: Path, descriptor: int) -> None:
    with suppress(OSError):
        if _takes(descriptor, fcntl.LOCK_EX):
            folder.rmdir()


@contextmanager
def alone(folder: Path) -> Iterator[bool]:
    """Gives False, at once, if another holds it. Nobody holds one that does not exist."""
    with ExitStack() as stack:
        is_ours = True
        with suppress(FileNotFoundError):
            is_ours = _takes(stack.enter_context(_opened(folder)), fcntl.LOCK_EX)
        yield is_ours


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _takes(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
