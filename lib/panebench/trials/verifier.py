"""Grades a step from the container's files and the agent's conduct. It needs no agent."""

import posixpath
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace

from panebench.errors import TaskError
from panebench.host import stopping
from panebench.results.attempt import Originals
from panebench.sandbox.container import Container
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.script import Script
from panebench.specs.files import parent_paths, top_paths
from panebench.specs.task import Task
from panebench.trials import preparation
from panebench.trials.judging import IDLE_TURN, Probe, TurnFacts, judge, originals
from panebench.trials.preparation import placing


class Verifier:
    def __init__(self, task: Task, values: Mapping[str, str], *, is_lent: bool = False) -> None:
        """`is_lent` says that the container is the user's."""
        self._task, self._values, self._is_lent = task, values, is_lent
        self.baseline = ""  # of clean checks
        self.originals: Originals = {}

    def note_originals(self, container: Container) -> None:
        """Just before the first prompt. They stay on the host."""
        noting = preparation.noting(self._task, self._values)
        self.originals = originals(noting, container.run([probe.snippet for probe in noting]))

    def verify(self, container: Container, number: int, conduct: TurnFacts) -> Outcome:
        return self._judge(container, number, self._probes(number), conduct, ())

    def verify_idle(self, container: Container, number: int, first: Sequence[Snippet] = ()) -> Outcome:
        """Before the prompt, after `first`. A check may change files, so none follows one that fails."""
        head, *rest = _batches(self._probes(number))
        outcome = self._judge(container, number, head, IDLE_TURN, first)
        for batch in rest:
            if outcome.ok:
                outcome = self._judge(container, number, batch, IDLE_TURN, ())
        return outcome

    def _probes(self, number: int) -> list[Probe]:
        baseline = self.baseline + preparation.REUSED_HOME if self._is_lent else self.baseline
        return preparation.probes(self._task, self._values, baseline, number)

    def _judge(
        self,
        container: Container,
        number: int,
        probes: Sequence[Probe],
        conduct: TurnFacts,
        first: Sequence[Snippet],
    ) -> Outcome:
        task = self._task
        early = [probe.snippet for probe in probes if probe.is_early]
        rest = [probe.snippet for probe in probes if not probe.is_early]
        if task.verify_files and rest:
            outcomes = container.run([*first, *early])
            if _goes_on(outcomes):
                with self._hidden(container, number):
                    outcomes += _run_all(container, (), rest)
        else:
            outcomes = _run_all(container, first, [*early, *rest])
        if first and not _goes_on(prelude := outcomes[: len(first)]):
            return prelude[-1]
        return judge(probes, outcomes, self.originals, conduct, task.workdir)

    def _hidden(self, container: Container, number: int) -> AbstractContextManager[None]:
        if self._is_lent:
            return lent(container, self._task, self._values)
        is_last = number in (-1, len(self._task.conversation) - 1)
        return placed(container, self._task, self._values, is_last=is_last)


def _batches(probes: Sequence[Probe]) -> list[list[Probe]]:
    """The container cannot tell whether a check holds, so only a snippet has others after it in a batch."""
    batches: list[list[Probe]] = [[]]
    for probe in sorted(probes, key=lambda probe: not probe.is_early):
        if batches[-1] and not isinstance(batches[-1][-1].item, str):
            batches.append([])
        batches[-1].append(replace(probe, snippet=replace(probe.snippet, may_fail=False)))
    return batches


def _goes_on(outcomes: Sequence[Outcome]) -> bool:
    return all(one.ok or (one.snippet.may_fail and one.status is not None) for one in outcomes)


def _run_all(container: Container, first: Sequence[Snippet], checks: Sequence[Snippet]) -> list[Outcome]:
    """A check that hangs ends its batch. Where there are points, those after it still get their turn."""
    snippets = [*first, *checks]
    outcomes = container.run(snippets)
    while len(first) < len(outcomes) < len(snippets) and outcomes[-1].snippet.may_fail:
        outcomes += container.run(snippets[len(outcomes) :])
    return outcomes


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
