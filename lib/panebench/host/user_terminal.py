"""Reads single keys from the user's terminal, and lends that terminal to another program."""

import os
import select
import subprocess
import sys
import termios
import tty
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from panebench.host import keys, stopping


@contextmanager
def unbuffered_input() -> Iterator[None]:
    """Have the terminal, if there is one, pass on each key at once and echo none."""
    if not sys.stdin.isatty():
        yield
        return
    before = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin)
    try:
        yield
    finally:
        with suppress(termios.error):
            termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)


def read_keys(seconds: float) -> str:
    """Wait so many seconds, and return the keys that were pressed meanwhile."""
    stopping.sleep(seconds)
    if sys.stdin.isatty() and select.select([sys.stdin], [], [], 0)[0]:
        return os.read(sys.stdin.fileno(), 1024).decode(errors="replace")
    return ""


def run_interactive(command: Sequence[str]) -> int:
    """Run a program on our standard input and output, and return its exit code."""
    environment = keys.environment_without_keys()
    with stopping.on_signals(at_once=False), subprocess.Popen(command, env=environment) as process:
        try:
            while (code := process.poll()) is None:
                stopping.sleep(0.02)
        finally:
            process.kill()
        stopping.check()
    return code if code >= 0 else 128 - code
