"""A trial's story, for `show` and the HTML report: its prompts, model calls, changed files and checks.

Every text here is printable and bounded: control characters are pictures, and a cut says so in its place.
Markup is left as it is, so a page must still escape it.
"""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest

from panebench.gateway.model_calls import ModelCall
from panebench.model_replies import without_reasoning
from panebench.reports.dialogue import load_dialogue
from panebench.reports.diffs import FileDiff, make_diffs
from panebench.reports.wording import excerpt, reveal_hidden, safe_line, safe_name
from panebench.results.attempt import DamagedSnapshot, Finding
from panebench.results.record import Borrowed, Row
from panebench.results.store import RECORDING, Store
from panebench.results.transcript import Call
from panebench.terminal.recording import last_screen
from panebench.values import digest

_COMMAND_ARGUMENTS = ("command", "cmd")  # the arguments in which agents' shell tools take one
_REASONING_TAG = re.compile(r"</?(?:think|thinking|thought)>", re.IGNORECASE)
_SHELLS = (["bash", "-lc"], ["bash", "-c"], ["sh", "-c"])


class Action:
    """One tool call, cut down to excerpts, with its shell command, if any, set apart from its arguments."""

    def __init__(self, call: Call, output: str | None) -> None:
        values = call.parse_arguments()
        command = next((values.pop(one) for one in _COMMAND_ARGUMENTS if values.get(one)), "")
        if isinstance(command, list) and len(command) == 3 and command[:2] in _SHELLS:
            command = command[2]
        self.tool = safe_name(call.name[:200])
        self.command = _excerpt_argument(command)
        self.arguments = tuple((safe_name(key[:200]), _excerpt_argument(one)) for key, one in values.items())
        self.output = None if output is None else excerpt(output)  # None: the model was never told it


class Move:
    """One call to the model and what the agent did with the reply, cut down to excerpts."""

    def __init__(self, call: ModelCall, borrowed: Borrowed | None) -> None:
        reply = call.reply
        text = without_reasoning(reply.text)
        inline_reasoning = _REASONING_TAG.sub("", reply.text.replace(text, "", 1))
        self.call = call.number
        self.reasoning = excerpt((reply.reasoning + inline_reasoning).strip())
        self.text = excerpt(text.strip())
        self.actions = tuple(map(Action, reply.calls, call.outputs))
        self.feedback = excerpt(call.feedback)  # with no tools, a command's output is here
        self.fault = excerpt(call.fault)
        self.aside = None if call.aside is None else safe_line(call.aside[:1000], 100)
        self.is_lent = bool(borrowed and call.number < (borrowed.parted_at or call.number + 1))
        # Of the uncut texts, so that two moves can be told apart by what the excerpts leave out.
        self.reply_hash = digest([text.strip(), [(one.name, one.parse_arguments()) for one in reply.calls]])
        self.outputs_hash = digest([call.outputs, call.feedback])


@dataclass(frozen=True)
class Step:
    number: int  # counted from 1
    prompt: str  # empty if it is not known
    moves: tuple[Move, ...] = ()
    checks: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class Rule:
    name: str
    holds: bool | None  # None: we cannot tell
    check: str = ""  # empty, like `found`, if the store lacks it
    found: str = ""


@dataclass(frozen=True)
class Story:
    row: Row  # as it was given: its texts are neither printable nor bounded
    steps: tuple[Step, ...]  # at least one
    files: tuple[FileDiff, ...] | None = None  # None: they were not kept
    files_note: str = ""  # what `files` leaves out
    appeared: str = ""  # what the pane showed, where the model's traffic is unknown
    last_screen: str = ""  # of an ERROR
    gaps: tuple[str, ...] = ()  # what else is missing, in sentences
    rules: tuple[Rule, ...] = ()

    @property
    def moves(self) -> tuple[Move, ...]:
        return tuple(move for step in self.steps for move in step.moves)


@dataclass(frozen=True)
class Divergence:
    """Where two stories first differ."""

    calls: tuple[int | None, int | None]  # the `Move.call` in each. None: that story has ended.
    difference: str  # in a phrase


def load_story(row: Row, store: Store) -> Story:
    """Put together a trial's story from whatever the store has of it."""
    folder = store.folder_of(row)
    dialogue = load_dialogue(row, folder)
    findings: Sequence[Finding] | None = store.findings(row)
    if findings is None:  # an older store has only what the deciding check said
        passed = row.result == "PASS"
        only = Finding(step=len(dialogue.prompts), check="verify", holds=passed, found=row.verify_out)
        findings = (only,) if row.graded else ()
    last_step = max([len(dialogue.prompts), *(one.step for one in findings if one.holds is not None)])
    findings = [f.model_copy(update={"check": excerpt(f.check), "found": excerpt(f.found)}) for f in findings]
    steps = []
    for number, prompt in zip_longest(range(1, last_step + 1), dialogue.prompts):
        moves = [Move(call, row.borrowed) for call in dialogue.calls if call.step == number]
        checks = [finding for finding in findings if finding.step == number]
        steps.append(Step(number, excerpt(prompt or ""), tuple(moves), tuple(checks)))
    files, files_note = _load_diffs(row, store)
    screen = ""
    if folder and row.result == "ERROR":
        with suppress(OSError):
            screen = excerpt(last_screen((folder / RECORDING).read_bytes()))
    rules = _list_rules(row, store.rule_findings(row))
    return Story(row, tuple(steps), files, files_note, excerpt(dialogue.screen), screen, dialogue.gaps, rules)


def _list_rules(row: Row, findings: Mapping[str, Finding]) -> tuple[Rule, ...]:
    """List the row's rules, each with its check and its reason if those are stored."""
    rules = []
    for name, holds in row.rules.items():
        finding = findings.get(name)
        texts = (excerpt(finding.check), excerpt(finding.found)) if finding else ()
        rules.append(Rule(safe_line(name), holds, *texts))
    return tuple(rules)


def _load_diffs(row: Row, store: Store) -> tuple[tuple[FileDiff, ...] | None, str]:
    """Return the diffs of the trial's files, or None if it has no snapshot, and a note on what they lack."""
    try:
        attempt = store.attempt(row)
    except DamagedSnapshot as damage:
        return (), f"The files are not known: {damage}."
    if not attempt:
        return None, ""
    if files := attempt.final_state.files:
        return make_diffs(files, store.contents, attempt.final_state.agent_state)
    return (), reveal_hidden(f"The files were not kept: {attempt.final_state.gap}.")


def _excerpt_argument(value: object) -> str:
    return excerpt(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def find_divergence(a: Story, b: Story) -> Divergence | None:
    """Return where two known conversations first differ, if they do, but for reasoning and side calls."""
    if a.row.trial == b.row.trial or not (a.moves and b.moves):
        return None
    for one, other in ((a, b), (b, a)):
        loan = one.row.borrowed
        if loan and loan.lender == other.row.trial and loan.parted_at:
            at_a, at_b = (next((m.call for m in s.moves if m.call >= loan.parted_at), None) for s in (a, b))
            return Divergence((at_a, at_b), f"the requests differ: {safe_line(loan.difference)}")
    moves_a, moves_b = (
        [(step.prompt, move) for step in story.steps for move in step.moves if move.aside is None]
        for story in (a, b)
    )
    for (prompt_a, x), (prompt_b, y) in zip_longest(moves_a, moves_b, fillvalue=("", None)):
        calls = x.call if x else None, y.call if y else None
        if x is None or y is None:
            return Divergence(calls, "one goes on where the other has ended")
        if prompt_a and prompt_b and prompt_a != prompt_b:
            return Divergence(calls, "the prompts differ")
        if x.reply_hash != y.reply_hash:
            return Divergence(calls, "the model's replies differ")
        if x.outputs_hash != y.outputs_hash:
            return Divergence(calls, "the same reply had another outcome")
    return None
