"""Lists all that an agent was asked to do in a trial, from the gateway's record of its model calls. Pure."""

import math
from collections.abc import Sequence
from dataclasses import replace

from panebench.gateway.model_calls import NO_REPLY, ModelCall, ModelCalls
from panebench.results.attempt import LastTurn
from panebench.specs.steps import Step
from panebench.trials.conduct.action import Action, TurnEnd
from panebench.trials.conduct.text_agents import BUILTIN_PROMPT, find_reader
from panebench.trials.conduct.tool_calls import is_silent, read_tool_call


def describe_turns(steps: Sequence[Step], last: LastTurn) -> list[TurnEnd]:
    """Say how each turn up to the last one ended."""
    ends = [TurnEnd(step.approve is False, bool(step.interrupt)) for step in steps[: last.step + 1]]
    was_interrupted = ends[-1].was_cut and not last.missed_interrupt
    was_denied = ends[-1].was_denied and bool(last.asked)
    return [*ends[:-1], TurnEnd(was_denied, was_interrupted or last.timed_out or last.has_died)]


def list_actions(record: ModelCalls, ends: Sequence[TurnEnd], shell_tool: str = "") -> list[Action]:
    """List the actions in the order in which the model asked for them. A profile may name `shell_tool`."""
    calls = [call for call in record.calls if call.aside is None and call.reply is not NO_REPLY]
    read_text = find_reader(record.opening)
    is_builtin = record.opening.instructions.startswith(BUILTIN_PROMPT)
    actions = []
    for number, end in enumerate(ends, 1):
        turn = [call for call in calls if call.step == number]
        next_prompt_at = next((call.asked_at for call in calls if call.step > number), None)
        for call in turn:
            if call.reply.calls:
                is_last = call is turn[-1]
                found = _read_tool_calls(
                    call, end if is_last else TurnEnd(), is_builtin and is_last, shell_tool
                )
            else:
                found = read_text(call, turn, end)
            is_reported = call.reported_at and not any(output is None for output in call.outputs)
            latest = call.reported_at if is_reported else next_prompt_at
            earliest = call.asked_at or -math.inf
            actions += [replace(one, earliest=earliest, latest=latest or math.inf) for one in found]
    return actions


def _read_tool_calls(call: ModelCall, end: TurnEnd, always_runs: bool, shell_tool: str) -> list[Action]:
    """Return the action of each tool call in a reply."""
    is_alone = sum(map(is_silent, call.outputs)) == 1
    if_silent = end.ran_unreported(always_runs=always_runs and not call.fault, is_alone=is_alone)
    pairs = zip(call.reply.calls, call.outputs, strict=True)
    return [read_tool_call(tool, output, if_silent, shell_tool) for tool, output in pairs]
