"""What a trial's agent and its model said to each other, uncut and alike for every API, and as ATIF."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from panebench.gateway.apis.api import Message
from panebench.gateway.apis.chat import parse_message
from panebench.gateway.model_calls import NO_REPLY, ModelCall, attach_outputs, read_model_calls
from panebench.results.record import Row
from panebench.results.store import EXCHANGE, MESSAGES, TRANSCRIPT
from panebench.results.transcript import Reply, Transcript
from panebench.values import objects

_ATIF_VERSION = "ATIF-v1.6"  # the oldest with all that we write, so that older readers take it too
Json = dict[str, Any]


@dataclass(frozen=True)
class Dialogue:
    prompts: tuple[str, ...]  # one for each step that was reached
    calls: tuple[ModelCall, ...] = ()
    instructions: str = ""  # the system prompt
    screen: str = ""  # what appeared in the pane, where the model's traffic is unknown
    gaps: tuple[str, ...] = ()  # what is missing, in sentences


def load_dialogue(row: Row, folder: Path | None) -> Dialogue:
    """Read the dialogue from a trial's folder. What that lacks is named in `gaps`, and never raises."""
    if folder is None:
        gaps = ("The store does not hold this trial.",) if row.graded else ()
        return Dialogue((row.prompt,), gaps=gaps)
    transcript = Transcript.try_read(folder / TRANSCRIPT) or Transcript()
    found = _read_from_exchange(folder / EXCHANGE, transcript)
    found = found or _read_from_last_request(folder / MESSAGES, transcript)
    prompts = transcript.prompts or ((row.prompt,) if row.prompt else found.prompts)
    if transcript.screen and not (row.usage and not row.usage.calls):
        gap = "We could not read the model's traffic, so this is what appeared on the screen."
        found = replace(found, gaps=(*found.gaps, gap))
    calls = tuple(replace(call, step=min(call.step, len(prompts))) for call in found.calls)
    return replace(found, prompts=prompts, calls=calls, screen=transcript.screen)


def _read_from_exchange(path: Path, transcript: Transcript) -> Dialogue | None:
    """Read the dialogue from the stored exchange. Return None if that is missing or wholly unreadable."""
    try:
        read = read_model_calls(path.read_bytes(), transcript.first_calls)
    except OSError:
        return None
    if read.is_damaged and not read.calls:
        return None
    gaps = ("The stored exchange is damaged, so its last calls are missing.",) if read.is_damaged else ()
    return Dialogue((read.opening.last_prompt,), read.calls, read.opening.instructions, gaps=gaps)


def _read_from_last_request(path: Path, transcript: Transcript) -> Dialogue:
    """Rebuild a dialogue of the first release, which kept only the replies and the last request."""
    try:
        messages = [parse_message(message) for message in objects(json.loads(path.read_bytes())["messages"])]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        messages = []
    replies = transcript.replies or ()
    calls = [ModelCall(at, reply, [None] * len(reply.calls)) for at, reply in enumerate(replies, 1)]
    end = len(messages)
    # From the end, since an agent may put examples before the conversation.
    for call in reversed(calls if transcript.rejection else calls[:-1]):
        own = next((n for n in reversed(range(end)) if messages[n].role == "model"), None)
        if own is None or not _is_same_reply(messages[own], call.reply):
            break
        since, end = messages[own + 1 : end], own
        feedback = "\n".join(text for message in since for text in message.texts)
        attach_outputs([call], [result for message in since for result in message.results], feedback, 1)
    if transcript.rejection:
        refusal = f"The server refused the request. {transcript.rejection}"
        calls.append(ModelCall(len(calls) + 1, NO_REPLY, [], fault=refusal))
    prompts = ["\n".join(message.texts) for message in messages[:end] if message.role == "user"]
    instructions = "\n".join(text for one in messages[:1] if one.role == "system" for text in one.texts)
    return Dialogue((prompts[-1] if prompts else "",), tuple(calls), instructions)


def _is_same_reply(message: Message, reply: Reply) -> bool:
    """Return whether a message that a request repeats is this reply of the model."""
    if reply.calls:
        return [call.name for call in message.calls] == [call.name for call in reply.calls]
    return "".join(message.texts).strip() in reply.text  # an agent may leave the reasoning out


def to_atif(row: Row, dialogue: Dialogue) -> Json:
    """Return the trial in Harbor's Agent Trajectory Interchange Format. The harness's hash is its version."""
    steps = [{"step_id": number, **step} for number, step in enumerate(_atif_steps(row, dialogue), 1)]
    usage, notes = row.usage, list(dialogue.gaps)
    if any(call.aside is not None for call in dialogue.calls):
        notes.append("Calls outside the conversation, as for a title, are only in the totals.")
    outcome = {"id", "result", "repeat", "side", "secs", "score", "reward", "verify_out", "reason", "labels"}
    return _without_none(
        schema_version=_ATIF_VERSION,
        session_id=row.trial,
        agent={"name": row.agent, "version": row.parts.get("harness", ""), "model_name": row.model},
        steps=steps,
        notes=" ".join(notes) or None,
        final_metrics=_without_none(
            total_prompt_tokens=usage and usage.input_tokens,
            total_completion_tokens=usage and usage.output_tokens,
            total_cached_tokens=usage and usage.cached_tokens,
            total_cost_usd=usage and usage.cost,
            total_steps=len(steps),
        ),
        extra={"panebench": row.model_dump(mode="json", include=outcome, exclude_none=True)},
    )


def _without_none(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _atif_steps(row: Row, dialogue: Dialogue) -> Iterator[Json]:
    if dialogue.instructions:
        yield {"source": "system", "message": dialogue.instructions}
    ids: set[str] = set()
    for number, prompt in enumerate(dialogue.prompts, 1):
        yield {"source": "user", "message": prompt}
        for call in dialogue.calls:
            if call.step == number and call.aside is None:
                yield _atif_reply(call, ids)
    if dialogue.screen and not dialogue.calls:
        yield {"source": "agent", "message": row.summary, "extra": {"screen": dialogue.screen}}


def _atif_reply(call: ModelCall, used_ids: set[str]) -> Json:
    """Return one model call as an ATIF step. A tool call whose id is missing or in use gets a new one."""
    reply, tool_calls, results, metrics = call.reply, [], [], None
    for place, (tool, output) in enumerate(zip(reply.calls, call.outputs, strict=True), 1):
        id = tool.id if tool.id and tool.id not in used_ids else f"call-{call.number}-{place}"
        used_ids.add(id)
        arguments = tool.parse_arguments()
        tool_calls.append({"tool_call_id": id, "function_name": tool.name, "arguments": arguments})
        if output is not None:
            results.append({"source_call_id": id, "content": output})
    if call.feedback:
        results.append({"content": call.feedback})
    if used := call.tokens:
        metrics = {
            "prompt_tokens": used.input,
            "completion_tokens": used.output,
            "cached_tokens": used.cached,
        }
    return _without_none(
        source="agent",
        model_name=call.model or None,
        message=reply.text,
        reasoning_content=reply.reasoning or None,
        tool_calls=tool_calls or None,
        observation={"results": results} if results else None,
        metrics=metrics,
        extra={"error": call.fault} if call.fault else None,
    )
