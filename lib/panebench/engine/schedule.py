"""Has doit skip the jobs whose targets stand, and run the rest in order."""

from collections.abc import Sequence
from typing import Any

from doit.control import TaskControl
from doit.dependency import Dependency, JsonDB
from doit.reporter import ZeroReporter
from doit.runner import MThreadRunner, Runner

from panebench.engine.tasks import Job, offering, task_name


class _NoMemory(JsonDB):  # type: ignore[misc]
    """doit's backends save only on exit, and lose a killed run. The targets carry all of our state."""

    def __init__(self, name: str, codec: object, **_: object) -> None:
        self.name, self._db = name, {}  # type: ignore[var-annotated]

    def dump(self) -> None:
        pass


class _Reporter(ZeroReporter):  # type: ignore[misc]
    """Our actions report for themselves. To doit a FAIL is a success, or it would run until it passed."""

    def __init__(self) -> None:
        self.crashes: list[str] = []

    def add_failure(self, task: Any, failure: Any) -> None:
        self.crashes.append(f"{task.name}: {failure.get_msg()}")

    def runtime_error(self, message: str) -> None:
        self.crashes.append(message)


def schedule(jobs: Sequence[Job], command: Any, at_once: int, *, always: bool) -> None:
    """`command` is the doit command that we are in, whose loader reads dodo.py."""
    with offering(jobs):
        control = TaskControl(command.loader.load_tasks(command, []))
    control.selected_tasks = [task_name(job) for job in jobs]
    if jobs and control.selected_tasks[0] not in control.tasks:
        raise command.loader.incomplete()
    reporter = _Reporter()
    arguments = (Dependency(_NoMemory, ""), reporter, False, always, None)
    # Threads, since forked workers would skip their clean-up on Ctrl-C.
    runner = Runner(*arguments) if at_once == 1 else MThreadRunner(*arguments, at_once)
    runner.run_all(control.task_dispatcher())
    if reporter.crashes:
        raise RuntimeError(reporter.crashes[0])
