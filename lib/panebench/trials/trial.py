"""Runs one trial: sends each step's prompt to a ready agent, runs the step's checks, and grades the whole."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Protocol

from panebench.agents.inventory import Placed
from panebench.errors import FatalRigError, RigError, TaskError
from panebench.host import stopping
from panebench.model_replies import without_reasoning
from panebench.plan.trial import Trial
from panebench.results.attempt import Attempt, FinalState, Finding, LastTurn
from panebench.results.record import Borrowed, Usage
from panebench.results.store import EXCHANGE, FINDINGS, RECORDING, Finished
from panebench.results.transcript import Reply, Transcript
from panebench.sandbox.container import Container
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.script import Script
from panebench.specs.fields import fill
from panebench.specs.steps import Step
from panebench.terminal import addresses
from panebench.terminal.driver import Driver
from panebench.terminal.screen import NotReady
from panebench.terminal.turn import End, Ending, Turn
from panebench.text import one_line
from panebench.trials.conduct.checks import Conduct, Evidence, conduct_of
from panebench.trials.exposure import with_exposure
from panebench.trials.grade import Grade, Skip, counted_failures, grade_trial, list_findings, make_row
from panebench.trials.judging import Rewarded, TurnFacts, allows_next_step, points_earned
from panebench.trials.preparation import StepSetupError
from panebench.trials.redaction import redact, redact_json, secrets_on_screen
from panebench.trials.rules import judge_rules
from panebench.trials.stand_in import review_failure

_MAX_SUMMARY = 4000  # characters
_UNTIL = Script(__file__, "until.sh")
_NO_TIMEOUT = 30 * 24 * 3600.0


class Session(Protocol):
    """An agent in a tmux pane, and its container. Launch mode and attach mode each implement it."""

    driver: Driver
    container: Container
    placeholders: Mapping[str, str]  # the values of {{name}} in the agent's profile
    shared_context: bool  # whether the agent remembers earlier trials

    @property
    def borrowed(self) -> Borrowed | None:
        """The model replies that this trial took from another one, if any."""

    @property
    def final_state(self) -> FinalState | None:
        """A snapshot of the container from just before the latest checks. None if none is kept."""

    def prepare(self) -> None:
        """Set the task up, and wait until the agent is ready for the first prompt."""

    def end_turn(self, turn: Turn, ending: Ending, *, goes_on: bool) -> None:
        """Wind up a turn, and raise if the rig failed during it. `goes_on` says if a step may follow."""

    def replies(self) -> Sequence[Reply] | None:
        """Return the model's replies in the latest turn, or None if we cannot read them."""

    def verify(self, number: int, facts: TurnFacts) -> Outcome:
        """Run that step's checks. Return the outcome of the first that failed, or else of the last."""

    def resume(self, number: int) -> None:
        """Get the agent ready for that step's prompt, after a turn that `goes_on`."""

    def conclude(self) -> None:
        """End the conversation after a turn that `goes_on`, and raise if the rig failed during it."""

    def evidence(self, turn: LastTurn) -> Evidence | None:
        """Return what shows the agent's conduct up to the latest checks, or None if nothing is kept."""

    def model_traffic(self) -> tuple[Transcript, Usage | None, Mapping[str, bytes]]:
        """Return the transcript of the model calls, their usage, and the files to store of them, by name."""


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
            evidence = conversation.evidence() if trial.task.rules else None
        grade = replace(review_failure(trial, grade), rules=judge_rules(trial, evidence))
        return conversation.finish(grade, jobs)
    except Skip as skip:
        return Finished(make_row(trial, Grade("SKIP"), str(skip), jobs=jobs))
    except (RigError, OSError) as error:
        stopping.check()  # Ctrl-C also ends our child processes, and their failure is not an ERROR
        reason = str(error)
        if isinstance(error, NotReady):
            reason = f"the agent {error}.\n{error.screen.format_rows()}"
        if conversation:
            finished = conversation.finish(Grade("ERROR"), jobs, reason)
        else:
            finished = Finished(make_row(trial, Grade("ERROR"), reason, jobs=jobs))
        is_fatal = isinstance(error, FatalRigError)
        return replace(finished, ends_run=is_fatal, is_rig_fault=not isinstance(error, TaskError))


@dataclass
class _Conversation:
    """The turns of one trial. It keeps what has happened so far, since an error can end it at any point."""

    trial: Trial
    session: Session
    on_submit: Callable[[], None]
    turns: list[Turn] = field(default_factory=list)
    replies: Sequence[Reply] | None = None  # the model's, in the latest turn
    last_turn: LastTurn | None = None
    labels: tuple[str, ...] = ()
    secs: float = 0.0
    inventory: Sequence[Placed] = ()  # the files of its side

    def run(self) -> Grade:
        """Run each step and its checks, until one fails or the last is done. Return the grade."""
        session, task, values = self.session, self.trial.task, self.trial.values
        earned = 0.0
        findings: list[Finding] = []
        self.inventory = self.trial.inventory()
        session.prepare()
        for number, step in enumerate(task.conversation):
            turn, ending = self._run_turn(step)
            is_last = number == len(task.conversation) - 1
            goes_on = not is_last and ending.kind is End.FINISHED
            session.end_turn(turn, ending, goes_on=goes_on)
            _raise_if_rig_failed(turn, ending)
            self.last_turn = last = self._describe_turn(number, turn, ending)
            checked = session.verify(number, self._facts(last, bool(counted_failures(task, findings))))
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
        self.last_turn = replace(last, earned=earned, findings=tuple(findings))
        return grade_trial(task, values, self.last_turn, checked)

    def evidence(self) -> Evidence | None:
        assert self.last_turn
        return self.session.evidence(self.last_turn)

    def _facts(self, turn: LastTurn, has_failed: bool) -> TurnFacts:
        """Return what a turn's checks need besides files. Conduct is read late, once there is a snapshot."""

        @cache
        def conduct() -> Conduct:
            evidence = self.evidence()
            assert evidence  # an attached trial with such a check is a SKIP
            return conduct_of(self.trial, evidence)

        return TurnFacts(turn.message or "", turn.asked, has_failed, lambda check: conduct().judge(check))

    def _run_turn(self, step: Step) -> tuple[Turn, Ending]:
        """Send the step's prompt, and watch the agent until its turn ends.

        The oracle is never denied or interrupted, since a solution is what a good agent does after that.
        """
        trial, session, driver = self.trial, self.session, self.session.driver
        placeholders = {**session.placeholders, "prompt": fill(step.prompt, trial.values)}
        text, labels = driver.make_typable(fill(trial.agent.profile.send, placeholders))
        self.labels = tuple(dict.fromkeys(self.labels + labels))
        interrupt = "" if trial.model.is_oracle else step.interrupt
        approve = trial.model.is_oracle or step.approve is not False
        with _polling_interrupt(session.container, interrupt, trial) as has_succeeded:
            turn = driver.send(text, step.timeout or trial.timeout)
            self.turns.append(turn)
            self.on_submit()
            ending = driver.watch(turn, approve=approve, interrupts=has_succeeded, replies=self._model_text)
        self.secs += ending.secs
        return turn, ending

    def _model_text(self) -> str:
        """Return all that the model has written in this turn, with its reasoning and its tool calls."""
        replies = self.session.replies() or ()
        texts = [text for reply in replies for text in (reply.reasoning, reply.text)]
        return "\n".join([*texts, *(call.arguments for reply in replies for call in reply.calls)])

    def _describe_turn(self, number: int, turn: Turn, ending: Ending) -> LastTurn:
        """Collect what grading needs of a turn. It comes before the checks, so no SKIP depends on them."""
        task, is_oracle = self.trial.task, self.trial.model.is_oracle
        self.replies = self.session.replies()
        message: str | None
        if self.replies is None and not turn.rules.summary:
            if task.reads_answer:
                cause = "it checks the agent's answer, and we cannot read its model's API"
                raise Skip(f"{cause}. Give its profile a summary")
            message = None
        elif ending.kind is End.TIMED_OUT:
            message = ""
        else:
            message = without_reasoning(_closing_text(self.replies) if self.replies else turn.message)
        expects_interrupt = bool(task.conversation[number].interrupt) and not is_oracle
        return LastTurn(
            number,
            timed_out=ending.kind is End.TIMED_OUT,
            missed_interrupt=expects_interrupt and not turn.was_interrupted,
            message=message,
            asked=None if is_oracle else turn.questions.count > 0,
            has_died=ending.kind is End.DIED,
        )

    def finish(self, grade: Grade, jobs: int, reason: str | None = None) -> Finished:
        """Return the trial's row, transcript, files and attempt, with secrets masked."""
        trial, session, secrets = self.trial, self.session, self.trial.secrets
        transcript, usage, traffic_files = session.model_traffic()
        row = make_row(
            trial,
            grade,
            reason,
            secs=round(self.secs, 2),
            summary=self._summary(self.replies if trial.task.steps else transcript.replies),
            labels=self.labels,
            shared_context=session.shared_context,
            jobs=jobs,
            usage=usage,
            borrowed=session.borrowed,
        )
        transcript = self._complete_transcript(transcript)
        row = with_exposure(row, self.inventory, traffic_files.get(EXCHANGE, b""), transcript.prompts)
        recording = session.driver.pane.recording
        shown = "".join(text for _, text in list(recording.events))
        files = {RECORDING: recording.asciicast(*secrets_on_screen(shown, secrets)).encode()}
        files |= {name: data for name, data in traffic_files.items() if data}
        if grade.findings:
            files[FINDINGS] = grade.findings_file(secrets)
        return Finished(row, transcript, files, self._attempt())

    def _summary(self, replies: Sequence[Reply] | None) -> str:
        """Return the agent's closing words: from the screen if it shows them on one row, else the model's."""
        secrets = self.trial.secrets
        first_row, message = (self.turns[-1].summary, self.turns[-1].message) if self.turns else ("", "")
        summary = redact(message, secrets)[:_MAX_SUMMARY]
        if replies and (not summary or summary.endswith("…") or summary != first_row):
            return redact(_closing_text(replies), secrets).strip()[:_MAX_SUMMARY] or summary
        return summary

    def _complete_transcript(self, transcript: Transcript) -> Transcript:
        """Add the prompts that were sent, and the screen's text if we could not read the model's replies."""
        trial = self.trial
        sent = trial.task.conversation[: len(self.turns)]
        added: dict[str, object] = {"prompts": tuple(fill(step.prompt, trial.values) for step in sent)}
        if self.turns and transcript.replies is None:
            added["screen"] = "\n".join(turn.new_text for turn in self.turns)
        text = transcript.model_copy(update=added).model_dump_json()
        return Transcript.model_validate_json(redact_json(text, trial.secrets))

    def _attempt(self) -> Attempt | None:
        """Return what a regrade needs, less a closing message that holds a secret. None if it is not kept."""
        turn, final_state = self.last_turn, self.session.final_state
        if not (turn and final_state):
            return None
        if turn.message and redact(turn.message, self.trial.task.secrets) != turn.message:
            turn = replace(turn, message=None)
        final_state = replace(final_state, agent_state=self.trial.agent.profile.state_patterns)
        return Attempt(turn, final_state, self.trial.values)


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
