"""Single keys from the user's terminal."""

import os
import select
import sys
import termios
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from panebench.host import stopping


@contextmanager
def keyboard() -> Iterator[Callable[[float], str]]:
    """Gives a function that waits so many seconds for keys. Meanwhile the terminal echoes none."""
    if not sys.stdin.isatty():
        yield _none
        return
    terminal = sys.stdin.fileno()
    before = termios.tcgetattr(terminal)

    def typed(seconds: float) -> str:
        is_ready = select.select([terminal], [], [], seconds)[0]
        keys = os.read(terminal, 1024).decode(errors="replace") if is_ready else ""
        return keys or _none(seconds if is_ready else 0)  # a terminal that has hung up is always ready

    tty.setcbreak(terminal)
    try:
        yield typed
    finally:
        with suppress(termios.error):
            termios.tcsetattr(terminal, termios.TCSAFLUSH, before)


def _none(seconds: float) -> str:
    stopping.sleep(seconds)
    return ""
