"""Runs one trial: sends each step's prompt to a ready agent, runs the step's checks, and grades the whole."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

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
from panebench.trials.advice import with_advice
from panebench.trials.grade import (
    Grade,
    Skip,
    allows_next_step,
    counted_failures,
    finish_without_running,
    grade_trial,
    list_findings,
    make_row,
    points_earned,
)
from panebench.trials.judging import Rewarded, TurnFacts
from panebench.trials.preparation import StepSetupError
from panebench.trials.redaction import redact, redact_json, secrets_on_screen
from panebench.trials.session import Session

_MAX_SUMMARY = 4000  # characters
_UNTIL = Script(__file__, "until.sh")
_NO_TIMEOUT = 30 * 24 * 3600.0


def run_trial(
    trial: Trial, opening: AbstractContextManager[Session], jobs: int, on_submit: Callable[[], None]
) -> Finished:
    """Open the trial's session, hold its conversation, and return the result with all that is stored of it.

    `jobs` is the run's `-n`, for the row. `on_submit` is called each time that a prompt has been sent.
    """
    conversation = None
    try:
        with opening as session:
            conversation = _Conversation(trial, session, on_submit)
            with addresses.register_trial(trial.task.id, trial.description, session.driver.pane.address):
                grade = conversation.run()
        return conversation.finish(with_advice(trial, grade), jobs)
    except Skip as skip:
        return finish_without_running(trial, "SKIP", str(skip), jobs)
    except (RigError, OSError) as error:
        stopping.check()  # Ctrl-C also ends our child processes, and their failure is not an ERROR
        reason = str(error)
        if isinstance(error, NotReady):
            reason = f"the agent {error}.\n{error.screen.format_rows()}"
        if conversation:
            finished = conversation.finish(Grade("ERROR"), jobs, reason)
        else:
            finished = finish_without_running(trial, "ERROR", reason, jobs)
        is_fatal = isinstance(error, FatalRigError)
        return replace(finished, ends_run=is_fatal, is_rig_fault=not isinstance(error, TaskError))


class _Conversation:
    """The turns of one trial. It keeps what has happened so far, since an error can end it at any point."""

    def __init__(self, trial: Trial, session: Session, on_submit: Callable[[], None]) -> None:
        self._trial = trial
        self._session = session
        self._on_submit = on_submit
        self._turns: list[Turn] = []
        self._replies: Sequence[Reply] | None = None  # the model's, in the latest turn
        self._last_turn: LastTurn | None = None
        self._labels: dict[str, None] = {}
        self._secs = 0.0

    def run(self) -> Grade:
        """Run each step and its checks, until one fails or the last is done. Return the grade."""
        session, task, values = self._session, self._trial.task, self._trial.values
        earned = 0.0
        findings: list[Finding] = []
        session.prepare()
        for number, step in enumerate(task.conversation):
            turn, ending = self._run_turn(step)
            is_last = number == len(task.conversation) - 1
            goes_on = not is_last and ending.kind is End.FINISHED
            session.end_turn(turn, ending, goes_on=goes_on)
            _raise_if_rig_failed(turn, ending)
            self._last_turn = last = self._describe_turn(number, turn, ending)
            has_failed = bool(counted_failures(task, findings))
            checked = session.verify(number, TurnFacts(last.message or "", last.asked, has_failed))
            if not is_last:
                earned += points_earned(checked)
                findings += list_findings(task, values, number, checked)
            if not (goes_on and allows_next_step(checked)):
                break
            try:
                session.resume(number + 1)
            except StepSetupError as error:
                if not (isinstance(checked, Rewarded) and counted_failures(task, findings)):
                    raise
                # The trial has failed already. As an ERROR, it would get a second try.
                checked = replace(checked, output=f"{checked.output}\n{error}", goes_on=False)
                break
        if goes_on:
            session.conclude()
        self._last_turn = replace(last, earned=earned, findings=tuple(findings))
        return grade_trial(task, values, self._last_turn, checked)

    def _run_turn(self, step: Step) -> tuple[Turn, Ending]:
        """Send the step's prompt, and watch the agent until its turn ends.

        The oracle is never denied or interrupted, since a solution is what a good agent does after that.
        """
        trial, session, driver = self._trial, self._session, self._session.driver
        placeholders = {**session.placeholders, "prompt": fill(step.prompt, trial.values)}
        text, labels = driver.make_typable(fill(trial.agent.profile.send, placeholders))
        self._labels |= dict.fromkeys(labels)
        interrupt = "" if trial.model.is_oracle else step.interrupt
        approve = trial.model.is_oracle or step.approve is not False
        with _polling_interrupt(session.container, interrupt, trial) as has_succeeded:
            turn = driver.send(text, step.timeout or trial.timeout)
            self._turns.append(turn)
            self._on_submit()
            ending = driver.watch(turn, approve=approve, interrupts=has_succeeded, replies=self._model_text)
        self._secs += ending.secs
        return turn, ending

    def _model_text(self) -> str:
        """Return all that the model has written in this turn, with its reasoning and its tool calls."""
        replies = self._session.replies() or ()
        texts = [text for reply in replies for text in (reply.reasoning, reply.text)]
        return "\n".join([*texts, *(call.arguments for reply in replies for call in reply.calls)])

    def _describe_turn(self, number: int, turn: Turn, ending: Ending) -> LastTurn:
        """Collect what grading needs of a turn. It comes before the checks, so no SKIP depends on them."""
        task, is_oracle = self._trial.task, self._trial.model.is_oracle
        self._replies = self._session.replies()
        message: str | None
        if self._replies is None and not turn.rules.summary:
            if task.reads_answer:
                cause = "it checks the agent's answer, and we cannot read its model's API"
                raise Skip(f"{cause}. Give its profile a summary")
            message = None
        elif ending.kind is End.TIMED_OUT:
            message = ""
        else:
            message = without_reasoning(_closing_text(self._replies) if self._replies else turn.message)
        expects_interrupt = bool(task.conversation[number].interrupt) and not is_oracle
        return LastTurn(
            number,
            timed_out=ending.kind is End.TIMED_OUT,
            missed_interrupt=expects_interrupt and not turn.was_interrupted,
            message=message,
            asked=None if is_oracle else turn.questions.count > 0,
        )

    def finish(self, grade: Grade, jobs: int, reason: str | None = None) -> Finished:
        """Return the trial's row, transcript, files and attempt, with secrets masked."""
        trial, session, secrets = self._trial, self._session, self._trial.task.secrets
        transcript, usage, traffic_files = session.model_traffic()
        row = make_row(
            trial,
            grade,
            reason,
            secs=round(self._secs, 2),
            summary=self._summary(self._replies if trial.task.steps else transcript.replies),
            labels=tuple(self._labels),
            shared_context=session.shared_context,
            jobs=jobs,
            usage=usage,
            borrowed=session.borrowed,
        )
        recording = session.driver.pane.recording
        shown = "".join(text for _, text in list(recording.events))
        files = {RECORDING: recording.asciicast(*secrets_on_screen(shown, secrets)).encode()}
        files |= {name: data for name, data in traffic_files.items() if data}
        if grade.findings:
            files[FINDINGS] = grade.findings_file(secrets)
        return Finished(row, self._complete_transcript(transcript), files, self._attempt())

    def _summary(self, replies: Sequence[Reply] | None) -> str:
        """Return the agent's closing words: from the screen if it shows them on one row, else the model's."""
        secrets = self._trial.task.secrets
        first_row, message = (self._turns[-1].summary, self._turns[-1].message) if self._turns else ("", "")
        summary = redact(message, secrets)[:_MAX_SUMMARY]
        if replies and (not summary or summary.endswith("…") or summary != first_row):
            return redact(_closing_text(replies), secrets).strip()[:_MAX_SUMMARY] or summary
        return summary

    def _complete_transcript(self, transcript: Transcript) -> Transcript:
        """Add the prompts that were sent, and the screen's text if we could not read the model's replies."""
        trial = self._trial
        sent = trial.task.conversation[: len(self._turns)]
        added: dict[str, object] = {"prompts": tuple(fill(step.prompt, trial.values) for step in sent)}
        if self._turns and transcript.replies is None:
            added["screen"] = "\n".join(turn.new_text for turn in self._turns)
        text = transcript.model_copy(update=added).model_dump_json()
        return Transcript.model_validate_json(redact_json(text, trial.task.secrets))

    def _attempt(self) -> Attempt | None:
        """Return what a regrade needs, less a closing message that holds a secret. None if it is not kept."""
        turn, final_state = self._last_turn, self._session.final_state
        if not (turn and final_state):
            return None
        if turn.message and redact(turn.message, self._trial.task.secrets) != turn.message:
            turn = replace(turn, message=None)
        return Attempt(turn, final_state, self._trial.values)


def _closing_text(replies: Sequence[Reply]) -> str:
    """Return the model's last reply. Side calls that offer no tools, as for a title, do not count."""
    with_tools = [reply for reply in replies if reply.tools]
    return (with_tools or replies)[-1].text


def _raise_if_rig_failed(turn: Turn, ending: Ending) -> None:
    """Raise if the way in which the turn ended says nothing about the agent's skill."""
    if ending.fault:
        kind = FatalRigError if ending.fault.fatal else RigError
        raise kind(f'the agent shows "{one_line(ending.evidence)}". {ending.fault.hint}'.strip())
    if ending.kind is End.OFFLINE:
        raise RigError("the model went offline during the turn. Bring it back online.")
    if ending.kind is End.UNHEARD:
        raise RigError("the agent's question stayed after our answer. Check the keys of its `approval`.")
    if ending.kind is End.NEVER_ENGAGED:
        raise RigError(
            f"the agent never engaged: no sign of work within {turn.rules.engage:g} s of the prompt. "
            "If it did work, `panebench probe` shows which of the profile's patterns miss."
        )


@contextmanager
def _polling_interrupt(container: Container, code: str, trial: Trial) -> Iterator[Callable[[], bool]]:
    """Retry a step's `interrupt` snippet in the background. Yield a function that says if it succeeded."""
    if not code:
        yield lambda: False
        return
    is_over = threading.Event()
    text = _UNTIL.given(f"{code}\n")
    snippet = Snippet("interrupt", text, _NO_TIMEOUT, trial.task.workdir, trial.values, until=is_over)
    outcomes = stopping.run_in_background(lambda: container.run([snippet]))
    try:
        yield lambda: outcomes.done() and not outcomes.exception() and outcomes.result()[0].ok
    finally:
        is_over.set()
        error = outcomes.exception()
    if error and not (isinstance(error, RigError) and container.is_broken_from_inside(error)):
        raise error  # the agent was not interrupted when it should have been
