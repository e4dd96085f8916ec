"""A trial in Harbor's Agent Trajectory Interchange Format. Nothing is cut."""

from collections.abc import Iterator
from typing import Any

from panebench.reports.dialogue import Dialogue, ModelCall, arguments_of
from panebench.results.record import Row

VERSION = "ATIF-v1.6"  # the oldest with all that we write, so that older readers take it too

Json = dict[str, Any]


def trajectory(row: Row, dialogue: Dialogue) -> Json:
    """The hash of the agent's files stands for its version."""
    steps = [{"step_id": number, **step} for number, step in enumerate(_steps(row, dialogue), 1)]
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


def _steps(row: Row, dialogue: Dialogue) -> Iterator[Json]:
    if dialogue.instructions:
        yield {"source": "system", "message": dialogue.instructions}
    ids: set[str] = set()
    for number, prompt in enumerate(dialogue.prompts, 1):
        yield {"source": "user", "message": prompt}
        yield from (
            _reply(call, ids) for call in dialogue.calls if call.step == number and call.aside is None
        )
    if dialogue.screen and not dialogue.calls:
        yield {"source": "agent", "message": row.summary, "extra": {"screen": dialogue.screen}}


def _reply(call: ModelCall, ids: set[str]) -> Json:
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
