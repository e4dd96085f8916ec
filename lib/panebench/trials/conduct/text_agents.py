"""Reads the actions of the agents that take them from a reply's text, each by its own rules. Pure.

An agent is known by its system prompt, so a profile that extends a shipped one is read in the same way.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from panebench.agents.action_formats import TEXT_FORMATS, TextFormat
from panebench.builtin.tools import find_call_in_text, find_shell_block
from panebench.gateway.apis.api import RequestSummary
from panebench.gateway.model_calls import ModelCall
from panebench.model_replies import without_reasoning
from panebench.results.transcript import Call
from panebench.trials.conduct.action import Action, TurnEnd
from panebench.trials.conduct.tool_calls import other_action, read_tool_call

# Takes one of a turn's replies that have no tool call, all the turn's replies, and how the turn ended.
ReadText = Callable[[ModelCall, Sequence[ModelCall], TurnEnd], list[Action]]

BUILTIN_PROMPT = "You do tasks on a Linux machine"
_BUILTIN_MAX_STEPS = 10
_FENCE = re.compile(r"[ \t]*(`{3,})(.*)")


@dataclass(frozen=True)
class _Block:
    tag: str
    rest: str  # of the line that opens it
    body: str


def find_reader(opening: RequestSummary) -> ReadText:
    """Return the function that reads the replies of the agent that made this first request."""
    if opening.instructions.startswith(BUILTIN_PROMPT):
        return _read_builtin
    readers = {
        "the only block": _read_only_block,
        "the first tool block": _read_tool_blocks,
        "at the turn's end": _read_edits_and_commands,
    }
    for form in () if opening.tools else TEXT_FORMATS:
        if re.search(form.prompt, opening.instructions):
            return partial(readers[form.runs], form)
    return _read_unknown


def _read_unknown(call: ModelCall, _turn: Sequence[ModelCall], _end: TurnEnd) -> list[Action]:
    """Take all the text for a possible command, unless the agent offers tools and reported no action."""
    if call.reply.tools and call.text_output is None:
        return []
    text = without_reasoning(call.reply.text)
    return [Action("", None, code=text, arguments=text, may_write=True)]


def _read_builtin(call: ModelCall, turn: Sequence[ModelCall], end: TurnEnd) -> list[Action]:
    """Read an sh block or, with `--rescue`, a call that the model wrote as text."""
    text = without_reasoning(call.reply.text)
    block = None if call.reply.tools else find_shell_block(text)
    if not (found := block or find_call_in_text(text)):
        return []
    output = call.text_output
    if call.feedback.startswith("Result:\n"):
        output = call.feedback.removeprefix("Result:\n")
    if_silent: bool | None = False
    if call is turn[-1] and not call.fault:
        if_silent = end.ran_unreported(always_runs=True)
        if if_silent and not block:  # only `--rescue` takes it, and would have gone on unless at its limit
            if_silent = None if len(turn) >= _BUILTIN_MAX_STEPS // (1 if call.reply.tools else 2) else False
    return [read_tool_call(Call(name=found.name, arguments=found.arguments), output, if_silent, "")]


def _read_only_block(
    form: TextFormat, call: ModelCall, turn: Sequence[ModelCall], end: TurnEnd
) -> list[Action]:
    """Read the one block of a reply. If it has more, none is run."""
    blocks = re.findall(form.block, call.reply.text)
    ran: bool | None = False
    if len(blocks) == 1 and call.feedback:
        if not re.search(form.refused, call.feedback):
            ran = True if re.search(form.ran, call.feedback) else None
    elif len(blocks) == 1 and call is turn[-1] and not call.fault:
        ran = end.ran_unreported(always_runs=True)
    return [Action("bash", ran, block, arguments=block, output=call.feedback) for block in blocks]


def _read_tool_blocks(
    form: TextFormat, call: ModelCall, _turn: Sequence[ModelCall], end: TurnEnd
) -> list[Action]:
    """Read the blocks whose tags are tools. The agent stops after the first, unless set to take several."""
    blocks = [
        one for one in _find_blocks(without_reasoning(call.reply.text)) if re.fullmatch(form.block, one.tag)
    ]
    feedback, actions = call.feedback, []
    commands_left = len(re.findall(form.ran, feedback))
    for number, block in enumerate(blocks):
        ran: bool | None = False
        if block.tag == "shell" and commands_left:
            ran, commands_left = True, commands_left - 1
        elif number == 0 and not feedback:
            ran = end.ran_unreported(always_runs=False)
        elif number == 0 and not re.search(form.refused, feedback):
            ran = None if block.tag == "shell" else True
        elif block.rest and any(block.rest in line for line in re.findall(form.edit, feedback)):
            ran = True
        if block.tag == "shell":
            actions.append(Action(block.tag, ran, block.body, arguments=block.body, output=feedback))
        else:
            text = f"{block.rest}\n{block.body}"
            actions.append(other_action(block.tag, ran, text, feedback, block.rest.split()[:1]))
    return actions


def _find_blocks(text: str) -> Iterator[_Block]:
    """Yield the fenced blocks of a text, but for those inside another, as in a README that is saved."""
    fences: list[str] = []
    head, lines = "", list[str]()
    for line in text.split("\n"):
        fence = _FENCE.fullmatch(line)
        if fence and not fences:
            fences, head, lines = [fence[1]], fence[2].strip(), []
            continue
        if fence and fence[2].strip():
            fences.append(fence[1])
        elif fence and len(fence[1]) >= len(fences[-1]):
            fences.pop()
            if not fences:
                tag, _, rest = head.partition(" ")
                yield _Block(tag, rest.strip(), "\n".join(lines))
        lines.append(line)


def _read_edits_and_commands(
    form: TextFormat, call: ModelCall, turn: Sequence[ModelCall], end: TurnEnd
) -> list[Action]:
    """Read a reply's edits, and after a turn's last reply the commands of the turn, which are run then.

    This agent reports no command within a turn, so we go by the answer that it got: it asks before each.
    """
    actions = []
    if not _is_dropped(form, call):
        for edit in re.finditer(form.edit, without_reasoning(call.reply.text)):
            names = tuple(name.strip("#*`: ") for name in edit.groups() if name and "```" not in name)
            action = Action("edit", True, arguments=edit[0], written=names, may_write=True)
            actions.append(replace(action, ran=None) if call.feedback or end != TurnEnd() else action)
    if call is not turn[-1]:
        return actions
    ran = end.ran_unreported(always_runs=True)
    for earlier in turn:
        is_sure = len(turn) < form.max_replies and (earlier is call or re.search(form.ran, earlier.feedback))
        text = re.sub(form.edit, "", without_reasoning(earlier.reply.text))
        for script in re.findall(form.block, text):
            has_run = False if _is_dropped(form, earlier) or ran is False else ran if is_sure else None
            actions.append(Action("bash", has_run, script, arguments=script))
    return actions


def _is_dropped(form: TextFormat, call: ModelCall) -> bool:
    """Return whether the agent did nothing of a reply: it was broken, or the agent asked again at once."""
    return bool(call.fault) or bool(re.search(form.refused, call.feedback))
