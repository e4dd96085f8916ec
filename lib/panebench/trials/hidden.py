"""A task's `verify_files`, which are in the container only while its checks run."""

import posixpath
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from panebench.errors import TaskError
from panebench.host import stopping
from panebench.sandbox.container import Container
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.script import Script
from panebench.specs.files import parent_paths, top_paths
from panebench.specs.task import Task
from panebench.trials.placing import placing

_SET_ASIDE = Script(__file__, "set_aside.sh")
_PUT_BACK = Script(__file__, "put_back.sh")
_NO_WORKDIR = 3  # as set_aside.sh has it
WITHHELD = Outcome(
    Snippet("verify", ""), 1, "no check ran: the agent still worked, and would see verify_files"
)


@dataclass(frozen=True)
class Round:
    """The snippets around one round of checks. None if the task has no `verify_files`."""

    before: tuple[Snippet, ...] = ()
    after: tuple[Snippet, ...] = ()


def round_of(task: Task, values: Mapping[str, str]) -> Round:
    if not (paths := top_paths(task.verify_files)):
        return Round()
    stash = f"panebench-aside.{secrets.token_hex(8)}"
    name = "placing verify_files"
    aside = Snippet(name, _SET_ASIDE.given(stash, task.workdir, *paths, *_caches(paths)))
    back = Snippet("removing verify_files", _PUT_BACK.given(stash))
    return Round((aside, placing(name, task.verify_files, values, task.workdir)), (back,))


def _caches(paths: list[str]) -> list[str]:
    """Where Python and pytest would leave the tests' code and names, for the next turn to read."""
    caches = {posixpath.join(posixpath.dirname(p), "__pycache__") for p in paths if p.endswith(".py")}
    caches |= {
        posixpath.join(folder, ".pytest_cache") for path in paths for folder in ("", *parent_paths(path))
    }
    return sorted(caches - set(paths))


@contextmanager
def placed(
    container: Container, task: Task, values: Mapping[str, str], *, is_last: bool = False
) -> Iterator[None]:
    """Around each round of checks in a container of ours, which goes after an error or the last round."""
    snippets = round_of(task, values)
    insist(container.run(snippets.before))
    yield
    if not is_last:
        insist(container.run(snippets.after))


@contextmanager
def lent(container: Container, task: Task, values: Mapping[str, str]) -> Iterator[None]:
    """The same in the user's container, which gets back what it had even after an error or Ctrl-C."""
    snippets = round_of(task, values)
    try:
        insist(container.run(snippets.before))
        yield
    finally:
        with stopping.postponed():
            insist(container.run(snippets.after))


def insist(outcomes: Iterable[Outcome]) -> None:
    """Those of a `Round`. With no working directory, nothing is placed and the checks fail to enter it."""
    for outcome in outcomes:
        if outcome.status not in (0, _NO_WORKDIR):
            raise TaskError(f"{outcome.snippet.name} failed: {outcome.explain()}")
