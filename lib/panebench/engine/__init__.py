"""The adapter to doit, which no other package imports. A project's dodo.py takes `task_trials` from here."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from doit.exceptions import TaskError

ALL_SPECS = "trials"
IMPORT_LINE = "from panebench.engine import task_trials"

_calls: ContextVar[list[None]] = ContextVar("calls")


def task_trials() -> dict[str, Any] | None:
    """Stand for panebench's specs in a dodo.py."""
    # The specs' tasks depend on the flags, and a flag can be told from a task's argument only once the
    # project's own tasks are known. So this only records the call, and the tasks are made later.
    if (calls := _calls.get(None)) is not None:
        calls.append(None)
        return None
    cause = "doit.cfg lacks panebench's lines. `panebench init` says what to add."
    return {"actions": [failing_action(cause)]}


@contextmanager
def record_spec_calls() -> Iterator[list[None]]:
    """Yield a list that gets an item whenever doit calls `task_trials` while it loads dodo.py."""
    calls: list[None] = []
    token = _calls.set(calls)
    try:
        yield calls
    finally:
        _calls.reset(token)


def failing_action(cause: str) -> Callable[[], Any]:
    """Return a doit action that fails its task with this message."""
    return lambda: TaskError(cause)
