"""One attempt at a task, by a snippet in the agent's place, with the steps of a trial around it."""

import dataclasses
from dataclasses import dataclass

from panebench.audit import changes, hooks
from panebench.audit.changes import Changes
from panebench.audit.containers import run_phases
from panebench.audit.phases import Attempt, Conversation, Outcomes, turn
from panebench.errors import TaskError
from panebench.host import stopping
from panebench.sandbox.container import Container, Sandbox, fresh_container
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.specs.harbor.task import HarborTask
from panebench.specs.task import Task
from panebench.trials.grade import lets_on
from panebench.trials.harbor.environment import HarborEnvironment
from panebench.trials.redaction import redact


class Unmet(Exception):
    """The task's `requires` failed, so it cannot be audited here."""


@dataclass(frozen=True)
class Played:
    """The last outcome of each phase. None: it was not reached, or not asked for."""

    attempt: Attempt
    action: Outcome | None
    damaged: Outcome | None
    verified: Outcome | None
    prepared_again: Outcome | None
    verified_again: Outcome | None
    changes: Changes | None
    timed_out: bool
    loaded: tuple[str, ...] = ()  # the hooks that the checks loaded

    @property
    def passed(self) -> bool:
        return bool(self.verified and self.verified.ok)


def play(task: Task, image: str, attempt: Attempt) -> Played:
    of = (
        _play_harbor(task, image, attempt)
        if isinstance(task, HarborTask)
        else _play_spec(task, image, attempt)
    )
    last = {
        name: dataclasses.replace(outcomes[-1], output=redact(outcomes[-1].output, task.secrets))
        for name, outcomes in of.items()
        if outcomes
    }
    if not (prepared := last["prepare"]).ok:
        if prepared.snippet.name == "requires" and prepared.status is not None:
            raise Unmet(prepared.explain())
        raise TaskError(f"{prepared.snippet.name} failed: {prepared.explain()}")
    return Played(
        attempt,
        last.get("act"),
        last.get("damage"),
        last.get("verify"),
        last.get("prepare again"),
        last.get("verify again"),
        changes.read_changes([outcome.output for outcome in of.get("report", ())]),
        any(outcome.status is None for outcome in last.values()),
        hooks.loaded([outcome.output for name in ("output", "loaded") for outcome in of.get(name, ())]),
    )


def _play_spec(task: Task, image: str, attempt: Attempt) -> Outcomes:
    first, listing = Conversation(task, attempt), [hooks.listing()] if attempt.hooks else []
    again = Conversation(task, Attempt("", "", attempt.values, is_idle=True)) if attempt.wipes else None
    phases = [*first.phases, listing, *(again.phases if again else ())]
    outcomes = run_phases(Sandbox(image, task.needs_network), phases)
    of = first.read(outcomes) | {"loaded": [outcome for outcome in outcomes if outcome.snippet in listing]}
    if again and of.get("verify") and of["verify"][-1].ok:
        of |= {f"{name} again": found for name, found in again.read(outcomes).items()}
    return of


def _play_harbor(task: HarborTask, image: str, attempt: Attempt) -> Outcomes:
    """Its files have to be copied in between the phases, so they cannot share one call of the engine."""
    stopping.check()
    environment = HarborEnvironment(task, image, oracle=not attempt.is_idle)
    with fresh_container(environment.sandbox) as container:
        of = {"prepare": [environment.prepare(container)]}
        for number in range(len(task.conversation))[: attempt.length] if of["prepare"][-1].ok else ():
            try:
                played = _harbor_step(task, environment, container, attempt, number)
            except TaskError as error:
                if not (attempt.mutant or (attempt.step < number and not attempt.is_right)):
                    raise
                # Damage, or a step left undone, may well keep the tests from giving a reward.
                return of | {"verify": [Outcome(Snippet("verify", ""), 1, str(error))]}
            of.pop("verify", None)
            of |= {name: found for name, found in played.items() if all(one.ok for one in of.get(name, ()))}
            if not (checked := played.get("verify")):
                break
            is_tried = number == attempt.step and not attempt.is_idle and (attempt.mutant or not attempt.text)
            if not checked[0].ok and (task.counts_step(number) or is_tried or not lets_on(checked[0])):
                break
    return of


def _harbor_step(
    task: HarborTask, environment: HarborEnvironment, container: Container, attempt: Attempt, number: int
) -> Outcomes:
    if number:
        environment.begin(container, number)
    step = task.conversation[number]
    if number != attempt.step:
        attempt = Attempt("the solution", "" if attempt.is_idle else step.solution, {})
    command, cap = environment.solution_command(number), step.timeout or task.timeout
    of: Outcomes = {}
    for name, phase in turn(attempt, Snippet(attempt.name, command, cap, environment.workdir)).items():
        if phase:
            of[name] = container.run(phase)
            if not (of[name][-1].ok or of[name][-1].snippet.may_fail):
                return of
    return of | {"verify": [environment.verify(container, number)]}
