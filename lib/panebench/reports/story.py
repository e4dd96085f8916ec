"""A trial as a story, for `show` and the HTML report.

Every text here is printable and bounded: control characters are pictures, and a cut says so in its place.
Markup is left as it is, so a page must still escape it.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import Literal

from panebench.model_replies import without_reasoning
from panebench.reports.dialogue import ModelCall, arguments_of, load_dialogue
from panebench.reports.diffs import FileDiff, diffs_of
from panebench.reports.wording import excerpt, one_line_excerpt, printable_name
from panebench.results.attempt import Changes, DamagedSnapshot, find_changes
from panebench.results.record import Row
from panebench.results.store import RECORDING, Store
from panebench.results.transcript import Call
from panebench.terminal.recording import last_screen
from panebench.values import digest

_COMMANDS = ("command", "cmd")  # the arguments in which agents' shell tools take one
_TAG = re.compile(r"</?(?:think|thinking|thought)>", re.IGNORECASE)
_SHELLS = (["bash", "-lc"], ["bash", "-c"], ["sh", "-c"])


@dataclass(frozen=True)
class Action:
    """One tool call."""

    tool: str
    command: str  # the shell command, if it is one
    arguments: tuple[tuple[str, str], ...]  # the others. Those that are no JSON object are named "raw".
    output: str | None  # None: the model was never told it


@dataclass(frozen=True)
class Move:
    """One call to the model, and what the agent did with the reply."""

    call: int  # counted from 1, over the whole trial
    reasoning: str = ""
    text: str = ""
    actions: tuple[Action, ...] = ()
    feedback: str = ""  # what else the agent told the model next. With no tools, a command's output is here.
    trouble: str = ""  # why the reply is missing or broken
    aside: str | None = None  # what was asked, in a line, if the call is on the side, as for a title
    is_lent: bool = False
    # Of the uncut texts, so that two moves can be told apart by what the excerpts leave out.
    reply_hash: str = field(default="", repr=False)
    outputs_hash: str = field(default="", repr=False)


@dataclass(frozen=True)
class Checked:
    check: str
    holds: bool | None  # None: it did not run
    found: str


@dataclass(frozen=True)
class Step:
    number: int  # counted from 1
    prompt: str  # empty if it is not known
    moves: tuple[Move, ...] = ()
    checks: tuple[Checked, ...] = ()


@dataclass(frozen=True)
class Story:
    row: Row  # as it was given: its texts are neither printable nor bounded
    steps: tuple[Step, ...]  # at least one
    files: tuple[FileDiff, ...] | None = None  # None: they were not kept
    files_note: str = ""  # what `files` leaves out
    appeared: str = ""  # what the pane showed, where the model's traffic is unknown
    last_screen: str = ""  # of an ERROR
    parted_at: int | None = None  # the first call that its lender did not answer
    difference: str = ""  # how that request differed from the lender's
    gaps: tuple[str, ...] = ()  # what else is missing, in sentences

    @property
    def moves(self) -> tuple[Move, ...]:
        return tuple(move for step in self.steps for move in step.moves)


@dataclass(frozen=True)
class Divergence:
    """Where two stories first differ."""

    cause: Literal["prompt", "request", "reply", "output", "end"]
    calls: tuple[int | None, int | None]  # the `Move.call` in each. None: that story has ended.
    difference: str  # in a phrase


def load_story(row: Row, store: Store) -> Story:
    """Gives what the store has."""
    folder = store.folder_of(row)
    dialogue = load_dialogue(row, folder)
    checks = list(_checks(row, store, last=len(dialogue.prompts)))
    changes, borrowed = _load_changes(row, store), row.borrowed
    files, files_note = diffs_of(changes) if changes else (None, "")
    count = max([len(dialogue.prompts), *(step for step, check in checks if check.holds is not None)])
    steps = tuple(
        Step(
            number,
            excerpt(prompt),
            tuple(_move(call, row) for call in dialogue.calls if call.step == number),
            tuple(check for step, check in checks if step == number),
        )
        for number, prompt in enumerate(dialogue.prompts + ("",) * (count - len(dialogue.prompts)), 1)
    )
    return Story(
        row,
        steps,
        files,
        files_note,
        appeared=excerpt(dialogue.screen),
        last_screen=_last_screen(folder) if folder and row.result == "ERROR" else "",
        parted_at=borrowed.parted_at if borrowed else None,
        difference=one_line_excerpt(borrowed.difference) if borrowed else "",
        gaps=dialogue.gaps,
    )


def _load_changes(row: Row, store: Store) -> Changes | None:
    try:
        attempt = store.attempt(row)
    except DamagedSnapshot as damage:
        return Changes((), f"The files are not known: {damage}.")
    return find_changes(attempt, store.contents) if attempt else None


def _checks(row: Row, store: Store, *, last: int) -> Iterator[tuple[int, Checked]]:
    """Each with its step. An older store has only what the deciding check said."""
    if (findings := store.findings(row)) is not None:
        for one in findings:
            yield one.step, Checked(excerpt(one.check), one.holds, excerpt(one.found))
    elif row.graded:
        yield last, Checked("verify", row.result == "PASS", excerpt(row.verify_out))


def _last_screen(folder: Path) -> str:
    try:
        return excerpt(last_screen((folder / RECORDING).read_bytes()))
    except OSError:
        return ""


def _move(call: ModelCall, row: Row) -> Move:
    reply, borrowed = call.reply, row.borrowed
    text = without_reasoning(reply.text)
    inline = _TAG.sub("", reply.text.replace(text, "", 1))
    return Move(
        call.number,
        excerpt((reply.reasoning + inline).strip()),
        excerpt(text.strip()),
        tuple(map(_action, reply.calls, call.outputs)),
        excerpt(call.feedback),
        excerpt(call.trouble),
        None if call.aside is None else one_line_excerpt(call.aside[:1000], 100),
        is_lent=bool(borrowed and call.number < (borrowed.parted_at or call.number + 1)),
        reply_hash=digest([text.strip(), [(one.name, arguments_of(one)) for one in reply.calls]]),
        outputs_hash=digest([call.outputs, call.feedback]),
    )


def _action(call: Call, output: str | None) -> Action:
    values = arguments_of(call)
    command = next((values.pop(one) for one in _COMMANDS if values.get(one)), "")
    if isinstance(command, list) and len(command) == 3 and command[:2] in _SHELLS:
        command = command[2]
    return Action(
        printable_name(call.name[:200]),
        excerpt(_text(command)),
        tuple((printable_name(key[:200]), excerpt(_text(value))) for key, value in values.items()),
        None if output is None else excerpt(output),
    )


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def find_divergence(a: Story, b: Story) -> Divergence | None:
    """None if their conversations are the same, or one is unknown. Reasoning and side calls do not count."""
    if a.row.trial == b.row.trial or not (a.moves and b.moves):
        return None
    for one, other in ((a, b), (b, a)):
        if one.row.borrowed and one.row.borrowed.lender == other.row.trial and one.parted_at:
            calls = _from(a.moves, one.parted_at), _from(b.moves, one.parted_at)
            return Divergence("request", calls, f"the requests differ: {one.difference}")
    for (prompt_a, x), (prompt_b, y) in zip_longest(_talk(a), _talk(b), fillvalue=("", None)):
        calls = x.call if x else None, y.call if y else None
        if x is None or y is None:
            return Divergence("end", calls, "one goes on where the other has ended")
        if prompt_a and prompt_b and prompt_a != prompt_b:
            return Divergence("prompt", calls, "the prompts differ")
        if x.reply_hash != y.reply_hash:
            return Divergence("reply", calls, "the model's replies differ")
        if x.outputs_hash != y.outputs_hash:
            return Divergence("output", calls, "the same reply had another outcome")
    return None


def _from(moves: Sequence[Move], call: int) -> int | None:
    return next((move.call for move in moves if move.call >= call), None)


def _talk(story: Story) -> list[tuple[str, Move | None]]:
    """Each move of the conversation, with its step's prompt."""
    return [(step.prompt, move) for step in story.steps for move in step.moves if move.aside is None]
