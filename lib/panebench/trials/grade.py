"""From a trial's last turn and its checks to its grade. Pure."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import chain, repeat
from secrets import token_hex
from typing import Any

from panebench.plan.trial import Trial
from panebench.results.attempt import Finding, Findings, LastTurn
from panebench.results.record import Result, Row
from panebench.results.store import Finished
from panebench.sandbox.snippets import Outcome
from panebench.specs.steps import AnswerPattern, Check
from panebench.specs.task import Task
from panebench.trials.judging import Checked, Rewarded
from panebench.trials.redaction import redact, redact_json

_MOST_FOUND = 8000


@dataclass(frozen=True)
class Grade:
    result: Result
    said: str = ""  # by the checks
    score: float | None = None
    reward: float | None = None
    failed_step: int | None = None  # counted from 1
    findings: tuple[Finding, ...] = ()

    def row_fields(self, secrets: Sequence[str]) -> dict[str, Any]:
        """Return the fields of a row that the grade sets, with secrets masked."""
        numbers = {"score": self.score, "reward": self.reward, "failed_step": self.failed_step}
        return {"result": self.result, "verify_out": redact(self.said, secrets), **numbers}

    def findings_file(self, secrets: Sequence[str]) -> bytes:
        return redact_json(Findings(findings=self.findings).model_dump_json(), secrets).encode()


def lets_on(checked: Outcome) -> bool:
    """Whether the next step may follow."""
    return checked.goes_on if isinstance(checked, Rewarded) else checked.ok


def failures(task: Task, findings: Sequence[Finding]) -> list[Finding]:
    """Those that keep a Harbor task from passing, though its conversation went on."""
    return [finding for finding in findings if finding.holds is False and task.counts_step(finding.step - 1)]


def grade(task: Task, values: Mapping[str, str], turn: LastTurn, checked: Outcome) -> Grade:
    """`checked` is of that turn's step."""
    if not (is_last := turn.step == len(task.conversation) - 1) and checked.ok and lets_on(checked):
        said = f"the agent {'still worked at the cap' if turn.timed_out else 'exited'}, "
        said += "so the conversation could not go on"
    else:
        said = checked.output.strip() if checked.ok else checked.explain()
    failed_step = None
    result: Result = "PASS"
    if (earlier := failures(task, turn.findings)) and earlier[0].step <= turn.step:
        result, failed_step, said = "FAIL", earlier[0].step, earlier[0].found
    elif not (checked.ok and is_last):
        result = "TIMEOUT" if turn.timed_out else "FAIL"
        if turn.missed_interrupt:
            said += "\nThe agent was never interrupted: `interrupt` did not succeed while it worked."
        failed_step = turn.step + 1 if task.steps else None
    if failed_step:
        said = f"step {failed_step} of {len(task.steps)}: {said}"
    so_far = Grade(result, said, reward=_reward(task, turn, checked), failed_step=failed_step)
    return scored(task, values, turn, so_far, checked if is_last else None)


def _reward(task: Task, turn: LastTurn, checked: Outcome) -> float | None:
    if not isinstance(checked, Rewarded):
        return None
    return task.total_reward(turn.step, turn.earned, checked.reward, goes_on=checked.goes_on)


def scored(
    task: Task, values: Mapping[str, str], turn: LastTurn, so_far: Grade, last: Outcome | None
) -> Grade:
    """With the score and the findings. `last` is of the task's last step, if the trial got there."""
    findings = list(turn.findings)
    for number in range(turn.step + (last is None), len(task.conversation)):
        findings += list_findings(task, values, number, last)
    score = (turn.earned + earned_by(last)) / task.max_points if task.has_points else so_far.reward
    return replace(so_far, score=score, findings=tuple(findings))


def earned_by(checked: Outcome | None) -> float:
    if isinstance(checked, Rewarded):
        return checked.reward
    return checked.earned if isinstance(checked, Checked) else 0


def list_findings(
    task: Task, values: Mapping[str, str], number: int, checked: Outcome | None
) -> list[Finding]:
    items = task.conversation[number].verify
    if isinstance(checked, Checked):
        found = checked.found
    else:
        found = ((checked.ok, checked.output if checked.ok else checked.explain()),) if checked else ()
    return [
        Finding(step=number + 1, check=_described(item, values), holds=holds, found=_clipped(text, task))
        for item, (holds, text) in zip(items, chain(found, repeat((None, ""))), strict=False)
    ]


def _described(item: str | Check, values: Mapping[str, str]) -> str:
    if isinstance(item, str):
        return item.rstrip("\n")
    fields = {name: value for name, value in vars(item.with_values(values)).items() if value is not None}
    return ", ".join(f"{name}: {_written(value)}" for name, value in fields.items())


def _written(value: object) -> str:
    if isinstance(value, AnswerPattern):
        return f"{{matches: {value.matches}}}"
    if isinstance(value, str):
        return value.rstrip("\n")
    return f"{value:g}" if isinstance(value, float) else str(value).lower()


def _clipped(text: str, task: Task) -> str:
    text, half = redact(text.strip(), task.secrets), _MOST_FOUND // 2  # a cut could halve a secret
    return text if len(text) <= _MOST_FOUND else f"{text[:half]}\n[…]\n{text[-half:]}"


class Skip(Exception):
    """The task cannot be tried here, so the trial's result is SKIP."""


def skip_reason(trial: Trial, *, attached: bool = False) -> str | None:
    """Return why the trial is skipped, if that is known before anything starts."""
    task, profile = trial.task, trial.agent.profile
    if reason := trial.skip_reason or task.skip_reason(attached=attached):
        return reason
    if task.uses_approval and not profile.approval:
        return "it answers requests for permission, and the agent's profile has no approval"
    if not profile.interrupt and any(step.interrupt for step in task.conversation):
        return "it interrupts the agent, whose profile has no interrupt keys"
    if task.reads_answer and not (profile.summary or (profile.uses_gateway and not attached)):
        return "it checks the agent's answer, and we see neither its model calls nor a summary on its screen"
    if trial.model.is_oracle and task.missing_solution_reason:
        return f"{task.missing_solution_reason} for the oracle to play"
    return None


def finish_without_running(trial: Trial, result: Result, reason: str) -> Finished:
    """Return a SKIP or an ERROR for a trial whose agent was never started."""
    return Finished(make_row(trial, Grade(result), reason))


def make_row(trial: Trial, grade: Grade, reason: str | None, **fields: Any) -> Row:
    """Return the row of a trial that has just ended. `reason` explains a SKIP or an ERROR."""
    return Row(
        id=trial.task.id,
        reason=reason and redact(reason, trial.task.secrets),
        model=trial.model.name,
        agent=trial.agent.name,
        repeat=trial.repeat,
        key=trial.key or "",
        parts=trial.known_parts,
        trial=f"{time.time_ns() // 10**6:012x}{token_hex(7)}",
        finished=datetime.now(UTC).isoformat(timespec="milliseconds"),
        **grade.row_fields(trial.task.secrets),
        **fields,
    )
