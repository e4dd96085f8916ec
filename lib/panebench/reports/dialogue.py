"""What a trial's agent and its model said to each other, whole and in no API's config.

A tool's output is known only from the request that reports it, so each call is completed by a later one.
"""

import json
import zlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from panebench.gateway.apis import find_api
from panebench.gateway.apis.api import Message, RequestSummary
from panebench.gateway.apis.chat import parse_message
from panebench.gateway.blame import Purpose
from panebench.results.record import Row
from panebench.results.store import EXCHANGE, MESSAGES, TRANSCRIPT
from panebench.results.transcript import (
    Call,
    Reply,
    StoredCall,
    Tokens,
    ToolResult,
    Transcript,
    read_exchange,
)
from panebench.values import objects

_NONE = Reply()  # of a call that got none


@dataclass(frozen=True)
class ModelCall:
    number: int  # counted from 1
    reply: Reply
    outputs: tuple[str | None, ...]  # of the reply's tool calls. None: the model was never told it.
    step: int = 1
    feedback: str = ""  # what else the agent told the model next, in the same step
    trouble: str = ""  # why the reply is missing or broken
    aside: str | None = None  # what it was asked, if the call is no part of the conversation
    model: str = ""
    tokens: Tokens | None = None


@dataclass(frozen=True)
class Dialogue:
    prompts: tuple[str, ...]  # one for each step that was played
    calls: tuple[ModelCall, ...] = ()
    instructions: str = ""  # the system prompt
    screen: str = ""  # what appeared in the pane, where the model's traffic is unknown
    gaps: tuple[str, ...] = ()  # what is missing, in sentences


def arguments_of(call: Call) -> dict[str, object]:
    """What is no JSON object stands under "raw". NaN is none of JSON's, so it stays text."""
    try:
        values = json.loads(call.arguments or "{}", parse_constant=str)
    except (ValueError, RecursionError):
        values = None
    return values if isinstance(values, dict) else {"raw": call.arguments}


def load_dialogue(row: Row, folder: Path | None) -> Dialogue:
    """Never raises for what the trial's folder lacks."""
    if folder is None:
        gaps = ("The store does not hold this trial.",) if row.graded else ()
        return Dialogue((row.prompt,), gaps=gaps)
    try:
        transcript = Transcript.model_validate_json((folder / TRANSCRIPT).read_bytes())
    except (OSError, ValueError):
        transcript = Transcript()
    found = _from_exchange(folder / EXCHANGE, transcript) if (folder / EXCHANGE).exists() else None
    found = found or _from_last_request(folder / MESSAGES, transcript)
    prompts = transcript.prompts or ((row.prompt,) if row.prompt else found.prompts)
    if transcript.screen and not (row.usage and not row.usage.calls):
        gap = "We could not read the model's traffic, so this is what appeared on the screen."
        found = replace(found, gaps=(*found.gaps, gap))
    calls = tuple(replace(call, step=min(call.step, len(prompts))) for call in found.calls)
    return replace(found, prompts=prompts, calls=calls, screen=transcript.screen)


def _from_exchange(path: Path, transcript: Transcript) -> Dialogue | None:
    made: list[tuple[StoredCall, RequestSummary]] = []
    gaps: tuple[str, ...] = ()
    try:
        for call, request, _ in read_exchange(path.read_bytes()):
            if call.api and (api := find_api(call.path)):
                made.append((call, replace(api.summarize(call.path, request), texts=())))
    except (OSError, EOFError, ValueError, LookupError, TypeError, zlib.error):
        if not made:
            return None
        gaps = ("The stored exchange is damaged, so its last calls are missing.",)
    made.sort(key=lambda one: one[0].number)
    answered = {Purpose.of_request(asked) for call, asked in made if call.reply}
    calls: list[ModelCall] = []
    opening: RequestSummary | None = None
    for call, asked in made:
        step = max(1, bisect_right(transcript.first_calls, call.number))
        is_aside = _is_aside(Purpose.of_request(asked), answered) and not (asked.tools or asked.results)
        if not is_aside:
            opening = opening or asked
            _complete(calls, asked.results, "" if asked.is_opening else asked.new_text, step)
        reply = call.reply or _NONE
        calls.append(
            ModelCall(
                call.number + 1,
                reply,
                (None,) * len(reply.calls),
                step,
                trouble=_trouble(call),
                aside=asked.last_prompt if is_aside else None,
                model=asked.model or "",
                tokens=call.tokens,
            )
        )
    opening = opening or RequestSummary()
    return Dialogue((opening.last_prompt,), tuple(calls), opening.instructions, gaps=gaps)


def _is_aside(purpose: Purpose, answered: set[Purpose]) -> bool:
    """A summary quotes the conversation, so only its lack of tools tells it apart."""
    return purpose.is_auxiliary(answered) or any(other.has_tools for other in answered)


def _trouble(call: StoredCall) -> str:
    if call.reply and call.reply.unparsed:
        return f"The server could not parse the model's tool call: {call.reply.unparsed}"
    what = {
        "refused": "The server refused the request.",
        "failed": "The server failed.",
        "cancelled": "The reply was cut off." if call.reply else "The call ended before any reply.",
    }
    return f"{what.get(call.outcome, '')} {call.said}".strip()


def _complete(calls: list[ModelCall], results: Sequence[ToolResult], told: str, step: int) -> None:
    """Gives the earlier calls what a request reports of them. A repeated request changes nothing."""
    talk = [at for at, call in enumerate(calls) if call.aside is None and call.reply is not _NONE]
    for result in results:
        if place := next(_awaiting(calls, talk, result), None):
            at, which = place
            outputs = calls[at].outputs
            calls[at] = replace(calls[at], outputs=(*outputs[:which], result.text, *outputs[which + 1 :]))
    if told and talk and calls[talk[-1]].step == step:
        calls[talk[-1]] = replace(calls[talk[-1]], feedback=told)


def _awaiting(calls: list[ModelCall], talk: list[int], result: ToolResult) -> Iterator[tuple[int, int]]:
    """The tool calls that a result may be of, the likeliest first.

    With a sub-agent, other replies lie between the two. Some APIs have no ids, so agents make their own.
    """
    is_known = False
    for at in reversed(talk if result.id else ()):
        for which, made in enumerate(calls[at].reply.calls):
            is_known |= made.id == result.id
            if made.id == result.id and calls[at].outputs[which] is None:
                yield at, which
        if is_known:
            return
    for at in talk[-1:]:
        for which, made in enumerate(calls[at].reply.calls):
            if calls[at].outputs[which] is None and result.name in ("", made.name):
                yield at, which


def _from_last_request(path: Path, transcript: Transcript) -> Dialogue:
    """The first release kept only the replies, and the last request, which was always one of Chat's."""
    try:
        messages = [parse_message(message) for message in objects(json.loads(path.read_bytes())["messages"])]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        messages = []
    replies = transcript.replies or ()
    calls = [ModelCall(at, reply, (None,) * len(reply.calls)) for at, reply in enumerate(replies, 1)]
    end = len(messages)
    # From the end, since an agent may put examples before the conversation.
    for at in reversed(range(len(calls) - (not transcript.rejection))):
        own = next((n for n in reversed(range(end)) if messages[n].role == "model"), None)
        if own is None or not _is_same(messages[own], calls[at].reply):
            break
        since, one = messages[own + 1 : end], calls[at : at + 1]
        told = "\n".join(text for message in since for text in message.texts)
        _complete(one, [result for message in since for result in message.results], told, 1)
        calls[at], end = one[0], own
    if transcript.rejection:
        refusal = f"The server refused the request. {transcript.rejection}"
        calls.append(ModelCall(len(calls) + 1, _NONE, (), trouble=refusal))
    prompts = ["\n".join(message.texts) for message in messages[:end] if message.role == "user"]
    instructions = "\n".join(text for one in messages[:1] if one.role == "system" for text in one.texts)
    return Dialogue((prompts[-1] if prompts else "",), tuple(calls), instructions)


def _is_same(message: Message, reply: Reply) -> bool:
    if reply.calls:
        return [call.name for call in message.calls] == [call.name for call in reply.calls]
    return "".join(message.texts).strip() in reply.text  # an agent may leave the reasoning out


VERSION = "ATIF-v1.6"  # the oldest with all that we write, so that older readers take it too

Json = dict[str, Any]


def to_atif(row: Row, dialogue: Dialogue) -> Json:
    """The hash of the agent's files stands for its version."""
    steps = [{"step_id": number, **step} for number, step in enumerate(_atif_steps(row, dialogue), 1)]
    usage, asides = row.usage, sum(call.aside is not None for call in dialogue.calls)
    notes = [*dialogue.gaps, *["Calls on the side, as for a title, are only in the totals."] * bool(asides)]
    outcome = {"id", "result", "repeat", "side", "secs", "score", "reward", "verify_out", "reason", "labels"}
    return _given(
        schema_version=VERSION,
        session_id=row.trial,
        agent={"name": row.agent, "version": row.parts.get("harness", ""), "model_name": row.model},
        steps=steps,
        notes=" ".join(notes) or None,
        final_metrics=_given(
            total_prompt_tokens=usage and usage.input_tokens,
            total_completion_tokens=usage and usage.output_tokens,
            total_cached_tokens=usage and usage.cached_tokens,
            total_cost_usd=usage and usage.cost,
            total_steps=len(steps),
        ),
        extra={"panebench": row.model_dump(mode="json", include=outcome, exclude_none=True)},
    )


def _given(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _atif_steps(row: Row, dialogue: Dialogue) -> Iterator[Json]:
    if dialogue.instructions:
        yield {"source": "system", "message": dialogue.instructions}
    ids: set[str] = set()
    for number, prompt in enumerate(dialogue.prompts, 1):
        yield {"source": "user", "message": prompt}
        yield from (
            _atif_reply(call, ids) for call in dialogue.calls if call.step == number and call.aside is None
        )
    if dialogue.screen and not dialogue.calls:
        yield {"source": "agent", "message": row.summary, "extra": {"screen": dialogue.screen}}


def _atif_reply(call: ModelCall, ids: set[str]) -> Json:
    """`ids` are those in use. Some APIs give a tool call none, and some servers give each the same."""
    reply, tokens, tool_calls, results = call.reply, call.tokens, [], []
    for place, (made, output) in enumerate(zip(reply.calls, call.outputs, strict=True), 1):
        ids.add(id := made.id if made.id and made.id not in ids else f"call-{call.number}-{place}")
        tool_calls.append({"tool_call_id": id, "function_name": made.name, "arguments": arguments_of(made)})
        results += [] if output is None else [{"source_call_id": id, "content": output}]
    results += [{"content": call.feedback}] if call.feedback else []
    return _given(
        source="agent",
        model_name=call.model or None,
        message=reply.text,
        reasoning_content=reply.reasoning or None,
        tool_calls=tool_calls or None,
        observation={"results": results} if results else None,
        metrics=tokens
        and {
            "prompt_tokens": tokens.input,
            "completion_tokens": tokens.output,
            "cached_tokens": tokens.cached,
        },
        extra={"error": call.trouble} if call.trouble else None,
    )
