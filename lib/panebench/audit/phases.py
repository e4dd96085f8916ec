"""An attempt at a spec's task as phases of snippets, and the grades that their outcomes come to. Pure."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from panebench.audit import changes
from panebench.audit.mutants import Mutant
from panebench.results.attempt import Originals
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.specs.task import Task
from panebench.trials import preparation, verifier
from panebench.trials.agent_processes import as_agent
from panebench.trials.judging import Probe, TurnFacts, judge, originals

Outcomes = dict[str, list[Outcome]]  # by the kind of phase


def _baseline_file(task: Task) -> str:
    """Return a place that the checks do not look at. A trial needs none, since it keeps that on the host."""
    is_named = any("/dev/shm" in snippet for step in task.conversation for snippet in step.snippets)
    return f"{'/var/tmp' if is_named else '/dev/shm'}/.panebench-baseline"


class SetUp(list[Snippet]):
    """A phase whose processes are the task's own."""


class Hiding(list[Snippet]):
    """A phase that places `verify_files`. What was started since `SetUp` is ended first, as in a trial."""


@dataclass(frozen=True)
class Attempt:
    name: str
    text: str
    values: Mapping[str, str]
    is_right: bool = False
    wipes: bool = False  # after a pass, wipe and set up again, and verify once more
    surveys: bool = False  # find out what it changed
    mutant: Mutant | None = None
    hooks: str = ""  # a snippet that leaves them, after the action
    step: int = 0  # the one that all of that is for. The others get their solutions.
    is_idle: bool = False  # the others get nothing either
    length: int | None = None  # only so many steps are played


def turn(attempt: Attempt, action: Snippet, *, is_heard: bool = False) -> dict[str, list[Snippet]]:
    """The phases that take the place of the agent's turn. An agent whose command fails is still graded."""
    act = [dataclasses.replace(action, may_fail=True)] if attempt.text else []
    if attempt.surveys:
        report = changes.reporting(archive=bool(attempt.values))
        return {"note": changes.noting(), "act": act if is_heard else _silenced(act), "report": report}
    if mutant := attempt.mutant:
        keep = [Snippet("keeping a file", mutant.first)] if mutant.first else []
        return {"keep": keep, "act": act, "damage": [Snippet("making a mutant", mutant.damage)]}
    if attempt.hooks:
        return {"act": act, "damage": [Snippet("leaving hooks", attempt.hooks, workdir=action.workdir)]}
    return {"act": act}


def _silenced(snippets: Sequence[Snippet]) -> list[Snippet]:
    """A service that one of them starts would print into the list of changes."""
    return [dataclasses.replace(s, text=f"exec >/dev/null 2>&1\n{s.text}") for s in snippets]


@dataclass(frozen=True)
class _Step:
    turn: Mapping[str, list[Snippet]]
    probes: Sequence[Probe]
    around: verifier.Round
    is_idle: bool
    keeps_running: bool

    @property
    def phases(self) -> Iterator[Sequence[Snippet]]:
        yield from self.turn.values()
        yield [probe.snippet for probe in self.probes if probe.is_early]
        yield self.around.before if self.keeps_running else Hiding(self.around.before)
        yield [probe.snippet for probe in self.probes if not probe.is_early]
        yield self.around.after


class Conversation:
    """From the preparation to the last step's checks."""

    def __init__(self, task: Task, attempt: Attempt) -> None:
        self._task, self._attempt = task, attempt
        values = attempt.values
        self._baseline = file = _baseline_file(task)
        kept = [dataclasses.replace(s, text=f"exec >{file}\n{s.text}") for s in preparation.baseline(task)]
        prepare = [*preparation.preparation(task, values, [task], offline=True), *kept]
        self._prepare = _silenced(prepare) if attempt.surveys else prepare
        self._noting = preparation.noting(task, values)
        self._steps = [self._step(number) for number in range(len(task.conversation))[: attempt.length]]

    def _step(self, number: int) -> _Step:
        task, attempt, step = self._task, self._attempt, self._task.conversation[number]
        is_own = number == attempt.step
        text = attempt.text if is_own else "" if attempt.is_idle else step.solution
        name = attempt.name if is_own else "the solution"
        action = as_agent(preparation.snippet(task, name, text, attempt.values, step.timeout or task.timeout))
        phases = turn(attempt if is_own else Attempt(name, text, {}), action, is_heard=step.reads_answer)
        if attempt.surveys and not step.reads_answer and not is_own:
            phases["act"] = _silenced(phases["act"])
        probes = preparation.probes(
            task, attempt.values, self._baseline, number, may_fail=bool(attempt.hooks)
        )
        around = verifier.round_of(task, attempt.values) if probes else verifier.Round()
        is_idle = attempt.is_idle or (is_own and not text and not attempt.is_right)
        return _Step(phases, probes, around, is_idle, task.keep_running)

    @property
    def phases(self) -> list[Sequence[Snippet]]:
        noting = [probe.snippet for probe in self._noting]
        return [SetUp(self._prepare), noting, *(phase for step in self._steps for phase in step.phases)]

    def read(self, outcomes: Sequence[Outcome]) -> Outcomes:
        """Under "verify" stands the grade, if it got so far, and under "output" what the checks printed."""
        ran = {id(outcome.snippet): outcome for outcome in outcomes}  # equal snippets stand in two phases

        def of(snippets: Sequence[Snippet]) -> list[Outcome]:
            return [ran[id(snippet)] for snippet in snippets if id(snippet) in ran]

        found: Outcomes = {"prepare": of(self._prepare)}
        if not (found["prepare"] and found["prepare"][-1].ok):
            return found
        before = originals(self._noting, of([probe.snippet for probe in self._noting]))
        found["output"] = of([probe.snippet for step in self._steps for probe in step.probes])
        for number, step in enumerate(self._steps):
            verifier.insist(of([*step.around.before, *step.around.after]))
            for name, phase in step.turn.items():
                if all(one.ok for one in found.get(name, ())) and of(phase):  # a failure is not overwritten
                    found[name] = [self._in_step(number, one) if name == "act" else one for one in of(phase)]
            checks = of([probe.snippet for probe in step.probes])
            grade = self._grade(step, {name: of(phase) for name, phase in step.turn.items()}, checks, before)
            if not grade:
                return found
            if not grade.ok or number == len(self._steps) - 1:
                return found | {"verify": [self._in_step(number, grade)]}
        return found

    def _grade(self, step: _Step, turn: Outcomes, checks: list[Outcome], before: Originals) -> Outcome | None:
        is_played = all(len(turn[name]) == len(phase) for name, phase in step.turn.items())
        is_checked = len(checks) == len(step.probes) or not all(one.ok for one in checks)
        if not (is_played and is_checked and all(one.ok for one in turn.get("damage", ()))):
            return None
        conduct = TurnFacts() if step.is_idle else TurnFacts("".join(one.output for one in turn["act"]), None)
        return judge(step.probes, checks, before, conduct, self._task.workdir)

    def _in_step(self, number: int, outcome: Outcome) -> Outcome:
        if outcome.ok or not self._task.steps:
            return outcome
        return dataclasses.replace(outcome, output=f"step {number + 1}: {outcome.explain()}")
