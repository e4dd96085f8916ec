"""A trial's turns: each step is played and then checked, until one ends them."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from panebench.errors import FatalRigError, RigError, TaskError
from panebench.plan.trial import Trial
from panebench.results.attempt import Finding, LastTurn
from panebench.results.transcript import Reply
from panebench.specs.fields import fill
from panebench.specs.steps import Step
from panebench.terminal.turn import End, Ending, Turn
from panebench.text import one_line
from panebench.trials import steps
from panebench.trials.checks.judging import Conduct
from panebench.trials.closing import closing_message
from panebench.trials.grade import Grade, earned_by, failures, findings_of, grade, lets_on
from panebench.trials.session import Rewarded, Session, Skip, Unprepared
from panebench.trials.trigger import triggering


@dataclass
class Notes:
    """What is known so far, since a trial can end at any point."""

    session: Session | None = None
    turns: list[Turn] = field(default_factory=list)
    replies: Sequence[Reply] | None = None  # of the last turn
    secs: float = 0.0
    labels: tuple[str, ...] = ()
    last_turn: LastTurn | None = None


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
        checked = session.verify(number, Conduct(turn.message or "", turn.asked, has_failed))
        if not is_last:
            earned += earned_by(checked)
            findings += findings_of(task, trial.values, number, checked)
        if not (lets_on(checked) and goes_on):
            break
        try:
            session.resume(number + 1)
        except Unprepared as error:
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
    trigger = steps.snippet(trial.task, "interrupt", "" if is_oracle else step.interrupt, values)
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
