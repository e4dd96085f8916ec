"""Reads single keys from the user's terminal, and lends that terminal to another program."""

import os
import select
import signal
import sys
import termios
import tty
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from panebench.host import keys, stopping


@contextmanager
def key_reader() -> Iterator[Callable[[float], str]]:
    """Yield a function that waits so many seconds for keys and returns them. The terminal echoes none."""
    if not sys.stdin.isatty():
        yield _wait_without_keys
        return
    terminal = sys.stdin.fileno()
    before = termios.tcgetattr(terminal)

    def read_keys(seconds: float) -> str:
        is_ready = select.select([terminal], [], [], seconds)[0]
        typed = os.read(terminal, 1024).decode(errors="replace") if is_ready else ""
        return typed or _wait_without_keys(seconds if is_ready else 0)  # a hung-up terminal is always ready

    tty.setcbreak(terminal)
    try:
        yield read_keys
    finally:
        with suppress(termios.error):
            termios.tcsetattr(terminal, termios.TCSAFLUSH, before)


def _wait_without_keys(seconds: float) -> str:
    stopping.sleep(seconds)
    return ""


def run_interactive(command: Sequence[str]) -> int:
    """Run a program on our standard input and output, and return its exit code."""
    with stopping.on_signals(at_once=False):
        pid = os.posix_spawn(
            command[0], list(command), keys.environment_without_keys(), setsigdef=[signal.SIGPIPE]
        )
        try:
            while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
                stopping.sleep(0.02)
        except BaseException:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            raise
        stopping.check()
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code
