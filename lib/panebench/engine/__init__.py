"""The adapter to doit, which no other package imports. A project's dodo.py takes `task_trials` from here."""

from typing import Any

from doit.exceptions import TaskError

ALL_SPECS = "trials"
IMPORT_LINE = "from panebench.engine import task_trials"
SPECS_MARKER = {"panebench": "specs"}


def task_trials() -> dict[str, Any]:
    """panebench's specs."""  # `doit list` shows this
    # The specs' tasks depend on the flags, and a flag can be told from a task's argument only once the
    # project's own tasks are known. So this task is only a marker, which our loader replaces with the specs.
    cause = "doit.cfg lacks panebench's lines. `panebench init` says what to add."
    return {"actions": [lambda: TaskError(cause)], "meta": SPECS_MARKER}
