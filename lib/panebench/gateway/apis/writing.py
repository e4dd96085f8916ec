"""Writes a reply of our own in each model API, whole or as a stream. It counts no tokens. Pure."""

import json
import secrets
from dataclasses import dataclass
from typing import Any

from panebench.gateway.apis.api import Json


@dataclass(frozen=True)
class FunctionCall:
    id: str
    name: str
    arguments: Json


Said = str | FunctionCall
Forms = tuple[Json, list[Json]]  # a whole reply, and the same as the events of a stream


def write_reply(api: str, said: Said, model: str, *, streams: bool) -> tuple[str, str]:
    """Return the content type and the body of a reply in the API of that name."""
    whole, events = _WRITERS[api](said, {"id": f"reply_{secrets.token_hex(8)}", "model": model})
    if not streams:
        return "application/json", json.dumps(whole)
    if api == "ollama":
        return "application/x-ndjson", f"{json.dumps(whole)}\n"
    body = ""
    for event in events:
        body += f"event: {event['type']}\n" if "type" in event else ""
        body += f"data: {json.dumps(event)}\n\n"
    return "text/event-stream", f"{body}data: [DONE]\n\n" if api == "chat" else body


def _chat(said: Said, head: Json) -> Forms:
    message: Json = {"role": "assistant", "content": said}
    if isinstance(said, FunctionCall):
        function = {"name": said.name, "arguments": json.dumps(said.arguments)}
        call = {"index": 0, "id": said.id, "type": "function", "function": function}
        message |= {"content": "", "tool_calls": [call]}
    end = {"index": 0, "finish_reason": "stop" if isinstance(said, str) else "tool_calls"}
    head = head | {"created": 0, "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}}
    choices = [end | {"delta": message, "finish_reason": None}, end | {"delta": {}}]
    chunks = [head | {"object": "chat.completion.chunk", "choices": [choice]} for choice in choices]
    return head | {"object": "chat.completion", "choices": [end | {"message": message}]}, chunks


def _responses(said: Said, head: Json) -> Forms:
    item: Json = {"id": f"item_{head['id']}", "status": "completed"}
    place = {"output_index": 0, "item_id": item["id"]}
    steps: list[tuple[str, Json]]
    if isinstance(said, str):
        part = {"type": "output_text", "text": said, "annotations": []}
        item |= {"type": "message", "role": "assistant", "content": [part]}
        steps = [
            ("output_item.added", {"item": item | {"content": []}}),
            ("content_part.added", {"content_index": 0, "part": part | {"text": ""}}),
            ("output_text.delta", {"content_index": 0, "delta": said, "logprobs": []}),
        ]
    else:
        item |= {"type": "function_call", "call_id": said.id, "name": said.name, "arguments": ""}
        steps = [("output_item.added", {"item": item.copy()})]
        item["arguments"] = json.dumps(said.arguments)
        steps.append(("function_call_arguments.delta", {"delta": item["arguments"]}))
    usage: Json = dict.fromkeys(("input_tokens", "output_tokens", "total_tokens"), 0)
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    whole = head | {"object": "response", "created_at": 0, "status": "completed", "output": [item]}
    whole["usage"] = usage
    steps.insert(0, ("created", {"response": whole | {"status": "in_progress", "output": []}}))
    steps += [("output_item.done", {"item": item}), ("completed", {"response": whole})]
    numbered = enumerate(steps)
    return whole, [
        {"type": f"response.{kind}", "sequence_number": n} | place | x for n, (kind, x) in numbered
    ]


def _messages(said: Said, head: Json) -> Forms:
    block: dict[str, Any]
    if isinstance(said, str):
        block, delta = {"type": "text", "text": said}, {"type": "text_delta", "text": said}
        empty, reason = block | {"text": ""}, "end_turn"
    else:
        block = {"type": "tool_use", "id": said.id, "name": said.name, "input": said.arguments}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(said.arguments)}
        empty, reason = block | {"input": {}}, "tool_use"
    end, usage = {"stop_reason": reason, "stop_sequence": None}, {"input_tokens": 0, "output_tokens": 0}
    whole = head | end | {"type": "message", "role": "assistant", "content": [block], "usage": usage}
    return whole, [
        {"type": "message_start", "message": whole | {"content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": end, "usage": usage},
        {"type": "message_stop"},
    ]


def _gemini(said: Said, head: Json) -> Forms:
    part: Json = {"text": said}
    if isinstance(said, FunctionCall):
        part = {"functionCall": {"id": said.id, "name": said.name, "args": said.arguments}}
    candidate = {"index": 0, "content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return {"candidates": [candidate]}, [{"candidates": [candidate]}]


def _ollama(said: Said, head: Json) -> Forms:
    text = said if isinstance(said, str) else ""
    message: Json = {"role": "assistant", "content": text}
    if isinstance(said, FunctionCall):
        message["tool_calls"] = [{"function": {"name": said.name, "arguments": said.arguments}}]
    return head | {"message": message, "response": text, "done": True, "done_reason": "stop"}, []


_WRITERS = {
    "chat": _chat,
    "responses": _responses,
    "messages": _messages,
    "gemini": _gemini,
    "ollama": _ollama,
}
