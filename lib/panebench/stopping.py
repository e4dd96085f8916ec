"""Ends a run on a signal. Every wait looks at one flag, so each thread unwinds through its own clean-up."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

POLL = 0.25  # the longest that any wait goes without a look at the flag

_requested = threading.Event()
_signals: list[int] = []


class Interrupted(BaseException):
    """The run was told to stop. Like KeyboardInterrupt, it is no failure of what was going on."""


def requested() -> bool:
    return _requested.is_set()


def request() -> None:
    _requested.set()


def reset() -> None:
    """For the built-in agent, which goes on to the next task after it was stopped."""
    _requested.clear()


def exit_code() -> int:
    return 128 + (_signals[0] if _signals else signal.SIGINT)


def check() -> None:
    if _requested.is_set():
        raise Interrupted


def sleep(seconds: float) -> None:
    if _requested.wait(seconds):
        raise Interrupted


def _note(number: int, _frame: FrameType | None) -> None:
    if not _signals:
        _signals.append(number)
        _requested.set()


def _raise(number: int, frame: FrameType | None) -> None:
    if not _signals:  # a second Ctrl-C must not cut the clean-up short
        _note(number, frame)
        raise Interrupted


@contextmanager
def on_signals(*, at_once: bool) -> Iterator[None]:
    """Stop on SIGINT, SIGTERM and SIGHUP: in the main thread at once, or everywhere at the next wait."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        numbers.append(signal.SIGHUP)
    before = [(number, signal.signal(number, _raise if at_once else _note)) for number in numbers]
    try:
        yield
    finally:
        for number, handler in before:
            signal.signal(number, handler)
