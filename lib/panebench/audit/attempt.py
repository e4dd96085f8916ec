"""One attempt at a task, by a snippet in the agent's place, with the steps of a trial around it."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from panebench.audit import changes
from panebench.audit.changes import Changes
from panebench.audit.containers import run_phases
from panebench.audit.mutants import Mutant
from panebench.errors import TaskError
from panebench.sandbox.container import Sandbox
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.specs.task import Task
from panebench.trials import steps


class Unmet(Exception):
    """The task's `requires` failed, so it cannot be audited here."""


@dataclass(frozen=True)
class Attempt:
    name: str
    text: str
    values: Mapping[str, str]
    is_right: bool = False
    wipes: bool = False  # after a pass, wipe and set up again, and verify once more
    surveys: bool = False  # find out what it changed
    mutant: Mutant | None = None


@dataclass(frozen=True)
class Played:
    """The last outcome of each phase. None: it was not reached, or not asked for."""

    attempt: Attempt
    action: Outcome | None
    verified: Outcome | None
    prepared_again: Outcome | None
    verified_again: Outcome | None
    changes: Changes | None
    timed_out: bool

    @property
    def passed(self) -> bool:
        return bool(self.verified and self.verified.ok)


def play(task: Task, image: str, attempt: Attempt) -> Played:
    phases = _phases(task, attempt)
    outcomes = run_phases(Sandbox(image, task.needs_network), list(phases.values()))
    # By identity, since the same snippet may stand in two phases.
    of = {
        name: [outcome for outcome in outcomes if any(outcome.snippet is snippet for snippet in phase)]
        for name, phase in phases.items()
    }
    last = {name: found[-1] for name, found in of.items() if found}
    if not (prepared := last["prepare"]).ok:
        if prepared.snippet.name == "requires" and prepared.status is not None:
            raise Unmet(prepared.explain())
        raise TaskError(f"{prepared.snippet.name} failed: {prepared.explain()}")
    return Played(
        attempt,
        last.get("act"),
        last.get("verify"),
        last.get("prepare again"),
        last.get("verify again"),
        changes.read_changes([outcome.output for outcome in of.get("report", ())]),
        any(outcome.status is None for outcome in outcomes),
    )


def _phases(task: Task, attempt: Attempt) -> dict[str, Sequence[Snippet]]:
    values, mutant = attempt.values, attempt.mutant
    prepare = steps.preparation(task, values, [task], offline=True)
    action = steps.snippet(task, attempt.name, attempt.text, values, task.timeout)
    # An agent whose command fails is graded all the same. A solution that fails needs no grade.
    act = [dataclasses.replace(action, may_fail=not attempt.is_right)] if attempt.text else []
    phases: dict[str, Sequence[Snippet]]
    if attempt.surveys:
        phases = {
            "prepare": _silenced(prepare),
            "note": changes.noting(),
            "act": _silenced(act),
            "report": changes.reporting(archive=bool(values)),
        }
    elif mutant:
        phases = {
            "prepare": prepare,
            "keep": [Snippet("keeping a file", mutant.first)] if mutant.first else [],
            "act": act,
            "damage": [Snippet("making a mutant", mutant.damage)],
        }
    else:
        phases = {"prepare": prepare, "act": act}
    phases["verify"] = steps.verification(task, values)
    if attempt.wipes:
        phases["prepare again"] = steps.preparation(task, values, [task], offline=True)
        phases["verify again"] = steps.verification(task, values)
    return phases


def _silenced(snippets: Sequence[Snippet]) -> list[Snippet]:
    """A service that one of them starts would print into the list of changes."""
    return [dataclasses.replace(s, text=f"exec >/dev/null 2>&1\n{s.text}") for s in snippets]
