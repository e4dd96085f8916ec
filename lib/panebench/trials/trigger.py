"""Waits, beside a turn, for a step's `interrupt` snippet to succeed."""

import dataclasses
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from panebench.errors import RigError
from panebench.host import stopping
from panebench.sandbox.container import Container
from panebench.sandbox.snippets import Snippet
from panebench.script import Script

_UNTIL = Script(__file__, "until.sh")
_NEVER = 30 * 24 * 3600.0  # the turn's end ends it


@contextmanager
def triggering(container: Container, snippet: Snippet) -> Iterator[Callable[[], bool]]:
    """Gives a test of whether it has succeeded. An empty snippet never does."""
    if not snippet.text:
        yield bool
        return
    is_over = threading.Event()
    text = _UNTIL.given(f"{snippet.text}\n")
    waiting = dataclasses.replace(snippet, text=text, timeout=_NEVER, until=is_over)
    outcomes = stopping.run_in_background(lambda: container.run([waiting]))
    try:
        yield lambda: outcomes.done() and not outcomes.exception() and outcomes.result()[0].ok
    finally:
        is_over.set()
        error = outcomes.exception()
    if error and not (isinstance(error, RigError) and container.is_broken_from_inside(error)):
        raise error  # the agent was not interrupted when it should have been
