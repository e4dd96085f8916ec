"""The task creators: a task for each spec, with a subtask for each trial, whose target is its folder.

A trial with no grade yet depends on a task for its attempt. That is up to date if a stored one will do.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

from doit.action import BaseAction
from doit.exceptions import TaskError
from doit.loader import generate_tasks

from panebench.plan.trial import Trial
from panebench.results.record import Row
from panebench.run.results import Results
from panebench.specs.task import Task

ALL_SPECS = "trials"
ATTEMPTS = "@attempt"  # neither a spec nor a Python function can have this name
IMPORT_LINE = "from panebench.engine import task_trials"

Play = Callable[[Trial], Row | None]  # None: it was interrupted
_calls: ContextVar[list[None]] = ContextVar("calls")


def task_trials() -> dict[str, Any] | None:
    """panebench's specs."""
    # The specs' tasks depend on the flags, and a flag can be told from a task's argument only once the
    # project's own tasks are known. So this call books their place, and they are made afterwards.
    if (calls := _calls.get(None)) is not None:
        calls.append(None)
        return None
    return {"actions": [_refusal("doit.cfg lacks panebench's lines. `panebench init` says what to add.")]}


@contextmanager
def noting_calls() -> Iterator[list[None]]:
    """While dodo.py is loaded. The list stays empty unless that has `task_trials`."""
    token = _calls.set(calls := [])  # type: ignore[var-annotated]
    try:
        yield calls
    finally:
        _calls.reset(token)


class Failed(Exception):
    """Work came to nothing, and has said so itself."""


class Action(BaseAction):  # type: ignore[misc]
    """doit's Python actions swap sys.stdout, which our threads share, and turn an exception into text."""

    err = result = None

    def __init__(self, work: Callable[[], str | None]) -> None:
        self._work = work
        self.out: str | None = None
        self.values: dict[str, Any] = {}
        self.raised: Exception | None = None

    def execute(self, _out: object = None, _err: object = None) -> Any:
        try:
            self.out = self._work()
        except Failed as failure:
            return TaskError(str(failure))
        except Exception as error:
            self.raised = error
            return TaskError(str(error))
        return None


def _refusal(cause: str) -> Action:
    def refuse() -> None:
        raise Failed(cause)

    return Action(refuse)


def names_for(specs: Iterable[Task], taken: Collection[str]) -> dict[str, str]:
    """By id, the name of each spec's task: the id, with a prefix if a task of the project's own has that."""
    names = {spec.id: spec.id for spec in specs}
    for clash in sorted(names.keys() & taken):
        name = f"spec-{clash}"
        while name in taken or name in names.values():
            name = f"spec-{name}"
        names[clash] = name
    return names


def unplanned_tasks(names: Iterable[str]) -> list[Any]:
    """The specs by name alone, for doit to select from. Keys are made only for those that it selects."""
    cause = "its trials were not planned. Name it in task_dep, or give it to `doit run`."
    return _tasks({"basename": name, "actions": [_refusal(cause)], "doc": ""} for name in names)


def group_task(name: str, members: Iterable[str]) -> Any:
    return _tasks([{"basename": name, "actions": None, "task_dep": list(members), "doc": ""}])[0]


def trial_tasks(names: Mapping[str, str], results: Results, play: Play) -> list[Any]:
    return _tasks(_trial_tasks(names, results, play))


def spec_tasks(names: Mapping[str, str], results: Results) -> list[Any]:
    """Without their subtasks, which cost as much again."""
    return _tasks(_spec_tasks(names, results))


def _spec_tasks(names: Mapping[str, str], results: Results) -> Iterator[dict[str, Any]]:
    for spec, trials in results.plan.by_task.items():
        yield {"basename": names[spec], "name": None, "uptodate": [(results.are_reused, [trials])]}


def _trial_tasks(names: Mapping[str, str], results: Results, play: Play) -> Iterator[dict[str, Any]]:
    first_with: dict[str, str] = {}
    yield from _spec_tasks(names, results)
    for trial in results.plan.trials:
        task = _trial_task(names, results, play, trial)
        if trial.key in first_with:  # two agents with the same files share their trials
            task |= {"task_dep": [first_with[trial.key]], "targets": []}
        elif trial.key:
            first_with[trial.key] = subtask_name(names, trial)
            if not results.has(trial):
                yield _attempt_task(names, results, play, trial)
                task |= {"task_dep": [f"{ATTEMPTS}:{first_with[trial.key]}"], "uptodate": [False]}
        yield task


def _attempt_task(names: Mapping[str, str], results: Results, play: Play, trial: Trial) -> dict[str, Any]:
    """The first grade is given in the attempt's own container. Whatever it is, the trial's task tells it."""

    def attempt() -> None:
        play(trial)

    return {
        "basename": ATTEMPTS,
        "name": subtask_name(names, trial),
        "actions": [Action(attempt)],
        "uptodate": [(results.would_regrade, [trial])],
    }


def _trial_task(names: Mapping[str, str], results: Results, play: Play, trial: Trial) -> dict[str, Any]:
    return {
        "basename": names[trial.task.id],
        "name": trial.name,
        "actions": [Action(partial(_grade, play, trial))],
        "uptodate": [(results.has, [trial])],
        "targets": [results.store.folder(trial.key)] if trial.key else [],
    }


def drawn_task(names: Mapping[str, str], results: Results, play: Play, trial: Trial) -> Any:
    return next(task for task in _tasks([_trial_task(names, results, play, trial)]) if task.subtask_of)


def subtask_name(names: Mapping[str, str], trial: Trial) -> str:
    return f"{names[trial.task.id]}:{trial.name}"


def _grade(play: Play, trial: Trial) -> str:
    """To doit a FAIL is a success, or it would be run until it passed. An ERROR is a failure."""
    row = play(trial)
    if row is None or row.result == "ERROR":
        raise Failed(row.reason if row else "interrupted")
    return row.result


@dataclass(frozen=True)
class Job:
    """Other work of ours that doit runs or skips: a build, or a task's audit."""

    name: str
    work: Callable[[], None]
    target: str | None = None
    is_valid: bool = False  # doit sees to it that the target exists; this says that it is sound


def job_tasks(group: str, jobs: Sequence[Job]) -> list[Any]:
    made = _tasks(
        {
            "basename": group,
            "name": job.name,
            "actions": [Action(job.work)],
            "targets": [job.target] if job.target else [],
            "uptodate": [job.is_valid],
        }
        for job in jobs
    )
    return [task for task in made if task.subtask_of]


def _tasks(described: Iterable[dict[str, Any]]) -> list[Any]:
    # For a creator that yields nothing, doit makes an empty group.
    return [task for task in generate_tasks("", (one for one in described)) if task.name]
