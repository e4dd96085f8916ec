"""One trial, from a ready agent to its grade."""

import dataclasses
import secrets
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import UTC, datetime

from panebench.errors import FatalRigError, RigError, TaskError
from panebench.host import stopping
from panebench.plan.trial import Trial
from panebench.results.attempt import Attempt
from panebench.results.record import Result, Row
from panebench.results.store import FINDINGS, RECORDING, Finished
from panebench.results.transcript import Transcript
from panebench.specs.fields import fill
from panebench.terminal import addresses
from panebench.terminal.screen import NotReady
from panebench.trials.closing import last_words
from panebench.trials.conversation import Notes, play
from panebench.trials.grade import Grade
from panebench.trials.hints import with_advice
from panebench.trials.redaction import redact, redact_json, redacted_asciicast
from panebench.trials.session import Session, Skip

_MOST_SUMMARY = 4000  # characters


def run_trial(
    trial: Trial, opening: AbstractContextManager[Session], jobs: int, on_submit: Callable[[], None]
) -> Finished:
    notes = Notes()
    try:
        with (
            opening as notes.session,
            addresses.register_trial(trial.task.id, trial.description, notes.session.driver.pane.address),
        ):
            grade = play(trial, notes.session, notes, on_submit)
        return _finished(trial, notes, jobs, with_advice(trial, grade))
    except Skip as skip:
        return _finished(trial, Notes(), jobs, Grade("SKIP"), reason=str(skip))
    except (RigError, OSError) as error:
        stopping.check()  # Ctrl-C reaches our child processes too, and their end is no ERROR
        reason = (
            f"the agent {error}.\n{error.screen.format_rows()}" if isinstance(error, NotReady) else str(error)
        )
        return _finished(trial, notes, jobs, Grade("ERROR"), reason=reason, error=error)


def unplayed(trial: Trial, result: Result, reason: str) -> Finished:
    return _finished(trial, Notes(), 1, Grade(result), reason=reason)


def _finished(
    trial: Trial,
    notes: Notes,
    jobs: int,
    grade: Grade,
    *,
    reason: str | None = None,
    error: Exception | None = None,
) -> Finished:
    session, task, hidden = notes.session, trial.task, trial.task.secrets
    transcript, usage, traffic = session.model_traffic() if session else (Transcript(), None, {})
    replies = notes.replies if task.steps else transcript.replies
    first_row, summary = (notes.turns[-1].summary, notes.turns[-1].message) if notes.turns else ("", "")
    summary = redact(summary, hidden)[:_MOST_SUMMARY]
    if replies and (not summary or summary.endswith("…") or summary != first_row):
        summary = redact(last_words(replies), hidden).strip()[:_MOST_SUMMARY] or summary
    row = Row(
        id=trial.task.id,
        secs=round(notes.secs, 2),
        summary=summary,
        reason=reason and redact(reason, hidden),
        model=trial.model.name,
        agent=trial.agent.name,
        repeat=trial.repeat,
        key=trial.key or "",
        parts=trial.known_parts,
        trial=f"{time.time_ns() // 10**6:012x}{secrets.token_hex(7)}",
        labels=notes.labels,
        shared_context=bool(session and session.shared_context),
        jobs=jobs,
        finished=datetime.now(UTC).isoformat(timespec="milliseconds"),
        usage=usage,
        borrowed=session.borrowed if session else None,
        **grade.fields(hidden),
    )
    prompts = tuple(fill(step.prompt, trial.values) for step in task.conversation[: len(notes.turns)])
    transcript = transcript.model_copy(update={"prompts": prompts})
    if notes.turns and transcript.replies is None:
        screen = "\n".join(turn.new_text for turn in notes.turns)
        transcript = transcript.model_copy(update={"screen": screen})
    files = {RECORDING: redacted_asciicast(session.driver.pane.recording, hidden)} if session else {}
    files |= {name: data for name, data in traffic.items() if data}
    files |= {FINDINGS: grade.findings_file(hidden)} if grade.findings else {}
    return Finished(
        row,
        Transcript.model_validate_json(redact_json(transcript.model_dump_json(), hidden)),
        files,
        attempt=_attempt(trial, notes),
        ends_run=isinstance(error, FatalRigError),
        is_rig_fault=error is not None and not isinstance(error, TaskError),
    )


def _attempt(trial: Trial, notes: Notes) -> Attempt | None:
    turn, left, hidden = notes.last_turn, notes.session and notes.session.left, trial.task.secrets
    if not (turn and left):
        return None
    if turn.message and redact(turn.message, hidden) != turn.message:
        turn = dataclasses.replace(turn, message=None)
    return Attempt(turn, left, trial.values)
