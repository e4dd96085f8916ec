"""Works out a trial's result and its row: a grade from its checks, or a SKIP or an ERROR. It runs nothing."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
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
from panebench.suite_output import without_progress
from panebench.text import counted
from panebench.trials.judging import Checked, Rewarded, allows_next_step, points_earned
from panebench.trials.redaction import redact, redact_json

_MAX_FOUND = 8000  # characters that are kept of what one check found


class Skip(Exception):
    """The task cannot be tried here, so the trial's result is SKIP."""


@dataclass(frozen=True)
class Grade:
    result: Result
    check_output: str = ""
    score: float | None = None
    reward: float | None = None
    failed_step: int | None = None  # counted from 1
    findings: tuple[Finding, ...] = ()
    lacks_report: bool = False  # it failed because the snippet of a `tests` check wrote none
    rules: Mapping[str, Finding] = field(default_factory=dict)  # by name. They do not change the result.

    def row_fields(self, secrets: Sequence[str]) -> dict[str, Any]:
        """Return the fields of a row that the grade sets, with secrets masked."""
        numbers = {"score": self.score, "reward": self.reward, "failed_step": self.failed_step}
        rules = {name: finding.holds for name, finding in self.rules.items()}
        output = redact(self.check_output, secrets)
        return {"result": self.result, "verify_out": output, "rules": rules, **numbers}

    def findings_file(self, secrets: Sequence[str]) -> bytes:
        """Return the content of the stored file that says what each check found, with secrets masked."""
        findings = Findings(findings=self.findings, rules=dict(self.rules))
        return redact_json(findings.model_dump_json(), secrets).encode()


def grade_trial(task: Task, values: Mapping[str, str], turn: LastTurn, checked: Outcome) -> Grade:
    """Grade a trial from its last turn, and the outcome of that turn's checks."""
    is_last = turn.step == len(task.conversation) - 1
    output = checked.output.strip() if checked.ok else checked.explain()
    if not is_last and checked.ok and allows_next_step(checked):
        cause = "was still working at the time limit" if turn.timed_out else "exited"
        output = f"the agent {cause}, so the conversation could not go on"
    result: Result = "PASS"
    failed_step = None
    earlier = counted_failures(task, turn.findings)
    if earlier and earlier[0].step <= turn.step:
        result, failed_step, output = "FAIL", earlier[0].step, earlier[0].found
    elif not (checked.ok and is_last):
        result = "TIMEOUT" if turn.timed_out else "FAIL"
        if turn.missed_interrupt:
            output += "\nThe agent was never interrupted: `interrupt` did not succeed while it worked."
        failed_step = turn.step + 1 if task.steps else None
    if failed_step:
        output = f"step {failed_step} of {len(task.steps)}: {output}"
    reward = None
    if isinstance(checked, Rewarded):
        reward = task.total_reward(turn.step, turn.earned, checked.reward, goes_on=checked.goes_on)
    lacks_report = isinstance(checked, Checked) and checked.lacks_report
    grade = Grade(result, output, reward=reward, failed_step=failed_step, lacks_report=lacks_report)
    return add_score(task, values, turn, grade, checked if is_last else None)


def add_score(
    task: Task, values: Mapping[str, str], turn: LastTurn, grade: Grade, last: Outcome | None
) -> Grade:
    """Add the score and the findings to a grade. `last` is the outcome of the task's last step, if it ran."""
    findings = list(turn.findings)
    for number in range(turn.step if last else turn.step + 1, len(task.conversation)):
        findings += list_findings(task, values, number, last)
    score = (turn.earned + points_earned(last)) / task.max_points if task.has_points else grade.reward
    return replace(grade, score=score, findings=tuple(findings))


def counted_failures(task: Task, findings: Sequence[Finding]) -> list[Finding]:
    """Return the failed checks that keep the task from passing. A Harbor task can go on after one."""
    return [finding for finding in findings if finding.holds is False and task.counts_step(finding.step - 1)]


def list_findings(
    task: Task, values: Mapping[str, str], number: int, checked: Outcome | None
) -> list[Finding]:
    """Return, for each check of that step, whether it holds and what it found. `holds` is None if not run."""
    if isinstance(checked, Checked):
        results = checked.found
    else:
        results = ((checked.ok, checked.output if checked.ok else checked.explain()),) if checked else ()
    padded = chain(results, repeat((None, "")))
    return [
        Finding(step=number + 1, check=format_check(item, values), holds=holds, found=shorten(text, task))
        for item, (holds, text) in zip(task.conversation[number].verify, padded, strict=False)
    ]


def format_check(item: str | Check, values: Mapping[str, str]) -> str:
    """Format an item of `verify` much as a spec writes it, with its placeholders filled."""
    if isinstance(item, str):
        return item.rstrip("\n")
    fields = {name: value for name, value in vars(item.with_values(values)).items() if value is not None}
    return ", ".join(f"{name}: {_format_as_yaml(name, value)}" for name, value in fields.items())


def _format_as_yaml(name: str, value: object) -> str:
    if isinstance(value, AnswerPattern):
        return f"{{matches: {value.matches}}}"
    if isinstance(value, tuple):  # test ids may be thousands
        return counted(len(value), "test") if name == "must_pass" else f"[{', '.join(value)}]"
    if isinstance(value, str):
        return value.rstrip("\n")
    return f"{value:g}" if isinstance(value, float) else str(value).lower()


def shorten(text: str, task: Task) -> str:
    """Cut the middle out of a long text. Secrets are masked first, since a cut could halve one."""
    text = redact(without_progress(text.strip()), task.secrets)
    half = _MAX_FOUND // 2
    return text if len(text) <= _MAX_FOUND else f"{text[:half]}\n[…]\n{text[-half:]}"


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
    if any(check.kind != "changed_only" for check in task.conduct_checks) and not profile.uses_gateway:
        return "it checks what the agent ran or used, and we do not see its model calls"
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
