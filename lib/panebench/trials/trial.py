"""One trial, from a ready agent to its grade."""

import dataclasses
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial

from panebench.errors import FatalRigError, RigError, TaskError
from panebench.host import stopping
from panebench.model_replies import without_reasoning
from panebench.plan.trial import Trial
from panebench.results.attempt import Attempt, Finding, LastTurn
from panebench.results.store import FINDINGS, RECORDING, Finished
from panebench.results.transcript import Reply, Transcript
from panebench.sandbox.container import Container
from panebench.sandbox.snippets import Snippet
from panebench.script import Script
from panebench.specs.fields import fill
from panebench.specs.steps import Step
from panebench.terminal import addresses
from panebench.terminal.screen import NotReady
from panebench.terminal.turn import End, Ending, Turn
from panebench.text import one_line
from panebench.trials import preparation
from panebench.trials.advice import with_advice
from panebench.trials.grade import Grade, Skip, earned_by, failures, grade, lets_on, list_findings, make_row
from panebench.trials.judging import Rewarded, TurnFacts
from panebench.trials.preparation import StepSetupError
from panebench.trials.redaction import redact, redact_json, secrets_on_screen
from panebench.trials.session import Session

_MOST_SUMMARY = 4000  # characters


@dataclass
class Notes:
    """What is known so far, since a trial can end at any point."""

    session: Session | None = None
    turns: list[Turn] = field(default_factory=list)
    replies: Sequence[Reply] | None = None  # of the last turn
    secs: float = 0.0
    labels: tuple[str, ...] = ()
    last_turn: LastTurn | None = None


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
    row = make_row(
        trial,
        grade,
        reason,
        secs=round(notes.secs, 2),
        summary=summary,
        labels=notes.labels,
        shared_context=bool(session and session.shared_context),
        jobs=jobs,
        usage=usage,
        borrowed=session.borrowed if session else None,
    )
    prompts = tuple(fill(step.prompt, trial.values) for step in task.conversation[: len(notes.turns)])
    transcript = transcript.model_copy(update={"prompts": prompts})
    if notes.turns and transcript.replies is None:
        screen = "\n".join(turn.new_text for turn in notes.turns)
        transcript = transcript.model_copy(update={"screen": screen})
    files = {}
    if session:
        recording = session.driver.pane.recording
        shown = "".join(text for _, text in list(recording.events))
        files[RECORDING] = recording.asciicast(*secrets_on_screen(shown, hidden)).encode()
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
    turn, left, hidden = notes.last_turn, notes.session and notes.session.final_state, trial.task.secrets
    if not (turn and left):
        return None
    if turn.message and redact(turn.message, hidden) != turn.message:
        turn = dataclasses.replace(turn, message=None)
    return Attempt(turn, left, trial.values)


def play(trial: Trial, session: Session, notes: Notes, on_submit: Callable[[], None]) -> Grade:
    _prepare(session)
    task, earned, findings = trial.task, 0.0, list[Finding]()
    for number, step in enumerate(task.conversation):
        ending = _act(trial, step, session, notes, on_submit)
        is_last = number == len(task.conversation) - 1
        goes_on = not is_last and ending.kind is End.FINISHED
        session.end_turn(notes.turns[-1], ending, goes_on=goes_on)
        _raise_if_spoilt(ending, notes.turns[-1])
        notes.last_turn = turn = _last_turn(trial, number, session, notes, ending)
        has_failed = bool(failures(task, findings))
        checked = session.verify(number, TurnFacts(turn.message or "", turn.asked, has_failed))
        if not is_last:
            earned += earned_by(checked)
            findings += list_findings(task, trial.values, number, checked)
        if not (lets_on(checked) and goes_on):
            break
        try:
            session.resume(number + 1)
        except StepSetupError as error:
            if not (isinstance(checked, Rewarded) and failures(task, findings)):
                raise
            # The trial has failed already. As an ERROR, it would get a second try.
            checked = dataclasses.replace(checked, output=f"{checked.output}\n{error}", goes_on=False)
            break
    if goes_on:
        session.conclude()
    notes.last_turn = dataclasses.replace(turn, earned=earned, findings=tuple(findings))
    return grade(task, trial.values, notes.last_turn, checked)


def _prepare(session: Session) -> None:
    prepared = session.prepare()
    if not prepared.ok:
        if prepared.snippet.name == "requires" and prepared.status is not None:
            raise Skip(prepared.explain())
        raise TaskError(f"{prepared.snippet.name} failed: {prepared.explain()}")


def _act(trial: Trial, step: Step, session: Session, notes: Notes, on_submit: Callable[[], None]) -> Ending:
    """A solution is what a good agent does once it was denied or interrupted, so the oracle meets neither."""
    driver, values, is_oracle = session.driver, trial.values, trial.model.is_oracle
    message = fill(trial.agent.profile.send, {**session.placeholders, "prompt": fill(step.prompt, values)})
    text, labels = driver.make_typable(message)
    notes.labels = tuple(dict.fromkeys(notes.labels + labels))
    trigger = preparation.snippet(trial.task, "interrupt", "" if is_oracle else step.interrupt, values)
    with triggering(session.container, trigger) as has_fired:
        notes.turns.append(turn := driver.send(text, step.timeout or trial.timeout))
        on_submit()
        approve = is_oracle or step.approve is not False
        ending = driver.watch(turn, approve=approve, interrupts=has_fired, replies=partial(_written, session))
    notes.secs += ending.secs
    return ending


def _written(session: Session) -> str:
    """All that the model has written in this turn."""
    replies = session.replies() or ()
    texts = [text for reply in replies for text in (reply.reasoning, reply.text)]
    return "\n".join([*texts, *(call.arguments for reply in replies for call in reply.calls)])


def _last_turn(trial: Trial, number: int, session: Session, notes: Notes, ending: Ending) -> LastTurn:
    """Read before any check runs, so that a SKIP cannot hang on a result."""
    task, turn, is_oracle = trial.task, notes.turns[-1], trial.model.is_oracle
    step, notes.replies = task.conversation[number], session.replies()
    try:
        message: str | None = closing_message(notes.replies, turn, ending)
    except Skip:
        if task.reads_answer:
            raise
        message = None
    return LastTurn(
        number,
        timed_out=ending.kind is End.TIMED_OUT,
        missed_interrupt=bool(step.interrupt) and not (turn.was_interrupted or is_oracle),
        message=message,
        asked=None if is_oracle else turn.questions.count > 0,
    )


def _raise_if_spoilt(ending: Ending, turn: Turn) -> None:
    if ending.fault:
        kind = FatalRigError if ending.fault.fatal else RigError
        raise kind(f'the agent shows "{one_line(ending.evidence)}". {ending.fault.hint}'.strip())
    if ending.kind is End.OFFLINE:
        raise RigError("the model went offline during the turn. Bring it back online.")
    if ending.kind is End.UNHEARD:
        raise RigError("the agent's question stood on after our answer. Check the keys of its `approval`.")
    if ending.kind is End.NEVER_ENGAGED:
        raise RigError(
            f"the agent never engaged: no sign of work within {turn.rules.engage:g} s of the prompt. "
            "If it did work, `panebench probe` shows which of the profile's patterns miss."
        )


def last_words(replies: Sequence[Reply]) -> str:
    """Beside a conversation with tools, a call without them is the agent's own business."""
    with_tools = [reply for reply in replies if reply.tools]
    return (with_tools or replies)[-1].text


def closing_message(replies: Sequence[Reply] | None, turn: Turn, ending: Ending) -> str:
    """`replies` are this turn's, or None if we cannot read them. An agent that still works has no message."""
    if replies is None and not turn.rules.summary:
        raise Skip(
            "it checks the agent's answer, and we cannot read its model's API. Give its profile a summary"
        )
    if ending.kind is End.TIMED_OUT:
        return ""
    return without_reasoning(last_words(replies) if replies else turn.message)


_UNTIL = Script(__file__, "until.sh")
_NEVER = 30 * 24 * 3600.0  # the turn's end ends it


@contextmanager
def triggering(container: Container, snippet: Snippet) -> Iterator[Callable[[], bool]]:
    """Gives a test of whether it has succeeded. An empty snippet never does."""
    if not snippet.text:
        yield bool
        return
    is_over = threading.Event()
    text = _UNTIL.given(f"{snippet.text}\n")
    waiting = dataclasses.replace(snippet, text=text, timeout=_NEVER, until=is_over)
    outcomes = stopping.run_in_background(lambda: container.run([waiting]))
    try:
        yield lambda: outcomes.done() and not outcomes.exception() and outcomes.result()[0].ok
    finally:
        is_over.set()
        error = outcomes.exception()
    if error and not (isinstance(error, RigError) and container.is_broken_from_inside(error)):
        raise error  # the agent was not interrupted when it should have been
