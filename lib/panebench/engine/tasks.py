"""The specs as doit tasks: one for each spec, with a subtask for each trial, whose target is its folder."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from doit.exceptions import InvalidDodoFile


@dataclass(frozen=True)
class Job:
    """Work that ends in a folder or file: a trial, or a task's audit."""

    group: str
    name: str
    target: str
    is_valid: bool  # doit sees to it that the target exists; this says that it is sound
    action: Callable[[], None]


_jobs: list[Sequence[Job]] = []


@contextmanager
def offering(jobs: Sequence[Job]) -> Iterator[None]:
    _jobs.append(jobs)
    try:
        yield
    finally:
        _jobs.pop()


def task_name(job: Job) -> str:
    return f"{_basename(job)}:{job.name}"


def _basename(job: Job) -> str:
    return f"spec {job.group}"  # a bare id could be the name of a doit command, which doit forbids


def task_trials() -> Iterator[dict[str, Any]]:
    """The selected trials."""
    if not _jobs:
        raise InvalidDodoFile(
            "this is not one of panebench's commands, or the project lacks `panebench init`."
        )
    for job in _jobs[-1]:
        yield {
            "basename": _basename(job),
            "name": job.name,
            "actions": [job.action],
            "targets": [job.target],
            "uptodate": [job.is_valid],
            "io": {"capture": False},  # capturing swaps sys.stdout, which threads share
        }
