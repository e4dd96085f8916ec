"""Ends a run on a signal. Every wait looks at one flag, so each thread unwinds through its own clean-up."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import copy_context
from typing import TypeVar

T = TypeVar("T")

POLL = 0.25  # the longest that any wait goes without a look at the flag

_requested = threading.Event()
_signals: list[int] = []


class Interrupted(KeyboardInterrupt):
    """A signal asked the run to stop. That is no failure of the work that it cut short."""


def requested() -> bool:
    """Return whether the run was asked to stop."""
    return _requested.is_set()


def request() -> None:
    """Ask every thread to stop at its next wait."""
    _requested.set()


def reset() -> None:
    """Withdraw the request to stop, as the built-in agent does before its next task."""
    _requested.clear()


def exit_code() -> int:
    """Return the shell's exit code for the signal that stopped the run."""
    return 128 + (_signals[0] if _signals else signal.SIGINT)


def check() -> None:
    """Raise `Interrupted` if a stop was requested."""
    if _requested.is_set():
        raise Interrupted


def sleep(seconds: float) -> None:
    """Sleep, but raise `Interrupted` as soon as a stop is requested."""
    if _requested.wait(seconds):
        raise Interrupted


@contextmanager
def postponed() -> Iterator[None]:
    """Hide a request to stop from the block, so that clean-up can wait. No other thread may be at work."""
    was_requested = requested()
    _requested.clear()
    try:
        yield
    finally:
        if was_requested:
            _requested.set()


def run_in_background(work: Callable[[], T]) -> Future[T]:
    """Start `work` on a thread that does not keep the process from ending."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=copy_context().run, args=[run], daemon=True).start()
    return outcome


def call_interruptibly(work: Callable[[], T]) -> T:
    """Make a blocking call on another thread, so that a stop need not wait for it."""
    return wait_for_result(run_in_background(work))


def wait_for_result(outcome: Future[T]) -> T:
    """Return a future's result, or raise `Interrupted` if a stop is requested first."""
    while not wait([outcome], 0.1).done:
        check()
    return outcome.result()


@contextmanager
def on_signals(*, at_once: bool) -> Iterator[None]:
    """Stop on SIGINT, SIGTERM and SIGHUP: in the main thread at once, or everywhere at the next wait."""

    def request_stop(number: int, _frame: object) -> None:
        if not _signals:  # a second Ctrl-C must not cut the clean-up short
            _signals.append(number)
            _requested.set()
            if at_once:
                raise Interrupted

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, request_stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


# doit ends the forked workers of a project's own tasks with SIGTERM, which we would take for a second Ctrl-C.
os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
