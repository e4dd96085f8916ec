"""Stops a computation that takes too much CPU time. Waiting, as on a busy machine, does not count.

It works by a signal, so only code on the main thread is limited.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_REPEAT = 1.0  # Python drops an exception that is raised in a finalizer or a callback of the collector


class CpuLimitExceeded(BaseException):
    """The CPU time is used up. It can be raised at any line, so no `except Exception` may swallow it."""


class CpuLimit:
    """A budget of CPU seconds that several blocks of code share."""

    def __init__(self, seconds: float) -> None:
        self._left = seconds

    @contextmanager
    def counting(self) -> Iterator[None]:
        """Raise `CpuLimitExceeded` in the block once the budget is spent. If nested, the outer counts."""
        if not _is_main_thread() or signal.getitimer(signal.ITIMER_VIRTUAL)[0]:
            yield
            return
        if not self._left:
            raise CpuLimitExceeded
        signal.signal(signal.SIGVTALRM, _raise_exceeded)
        signal.setitimer(signal.ITIMER_VIRTUAL, self._left, _REPEAT)
        try:
            yield
        finally:
            self._left = min(self._left, _stop_timer())  # the kernel adds a tick to each timer


@contextmanager
def uncounted() -> Iterator[None]:
    """Leave this block out of the limit that is counting, if one is."""
    left = _stop_timer() if _is_main_thread() else 0
    try:
        yield
    finally:
        if left:
            signal.setitimer(signal.ITIMER_VIRTUAL, left, _REPEAT)


def _stop_timer() -> float:
    """Stop the CPU timer, and return the seconds that it had left."""
    return signal.setitimer(signal.ITIMER_VIRTUAL, 0)[0]


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _raise_exceeded(_number: int, _frame: object) -> None:
    raise CpuLimitExceeded
