"""One reply as each of the five APIs would send it: whole, and as the events of a stream."""

import json
from dataclasses import dataclass
from itertools import count

_serial = count(1)  # Claude Code joins messages that share an id


@dataclass(frozen=True)
class Said:
    text: str = ""
    reasoning: str = ""
    calls: tuple[tuple[str, str, dict], ...] = ()  # each an id, a name and the arguments
    input: int = 10  # cached ones included
    output: int = 5  # reasoning included
    cached: int = 0

    @staticmethod
    def of(message):
        """From what `say` or `call` gives."""
        calls = tuple(
            (call["id"], call["function"]["name"], json.loads(call["function"]["arguments"]))
            for call in message.get("tool_calls", ())
        )
        return Said(message["content"] or "", message.get("reasoning_content", ""), calls)

    @property
    def thought(self):
        """How many of the output's tokens are reasoning."""
        return self.output // 2 if self.reasoning else 0


def halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


def chat(request, said):
    message = {"role": "assistant", "content": said.text or (None if said.calls else "")}
    if said.reasoning:
        message["reasoning_content"] = said.reasoning
    if said.calls:
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for id, name, arguments in said.calls
        ]
    return {
        "id": f"chatcmpl-{next(_serial)}",
        "object": "chat.completion",
        "created": 1,
        "model": request.get("model"),
        "choices": [
            {"index": 0, "message": message, "finish_reason": "tool_calls" if said.calls else "stop"}
        ],
        "usage": {
            "prompt_tokens": said.input,
            "completion_tokens": said.output,
            "total_tokens": said.input + said.output,
            "prompt_tokens_details": {"cached_tokens": said.cached},
            "completion_tokens_details": {"reasoning_tokens": said.thought},
        },
    }


def chat_stream(request, said):
    whole = chat(request, said)
    head, choice = whole | {"object": "chat.completion.chunk", "usage": None}, whole["choices"][0]
    deltas = [{"role": "assistant", "content": ""}]
    deltas += [{"reasoning_content": half} for half in halves(said.reasoning)]
    deltas += [{"content": half} for half in halves(said.text)]
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        parts = [{"function": {"arguments": half}} for half in halves(call["function"]["arguments"])]
        first = call | {"function": call["function"] | {"arguments": ""}}
        deltas += [{"tool_calls": [part | {"index": index}]} for part in (first, *parts)]
    for delta in deltas:
        yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if (request.get("stream_options") or {}).get("include_usage"):
        yield head | {"choices": [], "usage": whole["usage"]}


def responses(request, said):
    items = []
    if said.reasoning:
        items.append({"type": "reasoning", "summary": [{"type": "summary_text", "text": said.reasoning}]})
    if said.text:
        part = {"type": "output_text", "text": said.text, "annotations": []}
        items.append({"type": "message", "role": "assistant", "content": [part]})
    for id, name, arguments in said.calls:
        namespace, _, own = name.rpartition("/")
        item = {"type": "function_call", "call_id": id, "name": own, "arguments": json.dumps(arguments)}
        items.append(item | ({"namespace": namespace} if namespace else {}))
    return {
        "id": f"resp_{next(_serial)}",
        "object": "response",
        "created_at": 1,
        "model": request.get("model"),
        "status": "completed",
        "error": None,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "output": [item | {"id": f"item_{next(_serial)}", "status": "completed"} for item in items],
        "usage": {
            "input_tokens": said.input,
            "output_tokens": said.output,
            "total_tokens": said.input + said.output,
            "input_tokens_details": {"cached_tokens": said.cached, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": said.thought},
        },
    }


def responses_stream(request, said):
    whole = responses(request, said)
    events = [("created", {"response": whole | {"status": "in_progress", "output": [], "usage": None}})]
    for index, item in enumerate(whole["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        events += [(kind, fields | place) for kind, fields in _item_events(item)]
    events.append(("completed", {"response": whole}))
    for number, (kind, fields) in enumerate(events):
        yield {"type": f"response.{kind}", "sequence_number": number, **fields}


def _item_events(item):
    begun = item | {"status": "in_progress"}
    if item["type"] == "function_call":
        yield "output_item.added", {"item": begun | {"arguments": ""}}
        yield from (("function_call_arguments.delta", {"delta": half}) for half in halves(item["arguments"]))
        yield "function_call_arguments.done", {"name": item["name"], "arguments": item["arguments"]}
    else:
        field, holder, kind = {
            "message": ("content", "content_part", "output_text"),
            "reasoning": ("summary", "reasoning_summary_part", "reasoning_summary_text"),
        }[item["type"]]
        part, place = item[field][0], {f"{field}_index": 0, "logprobs": []}
        yield "output_item.added", {"item": begun | {field: []}}
        yield f"{holder}.added", place | {"part": part | {"text": ""}}
        yield from ((f"{kind}.delta", place | {"delta": half}) for half in halves(part["text"]))
        yield f"{kind}.done", place | {"text": part["text"]}
        yield f"{holder}.done", place | {"part": part}
    yield "output_item.done", {"item": item}


def messages(request, said):
    blocks = [{"type": "thinking", "thinking": said.reasoning, "signature": "c2ln"}] if said.reasoning else []
    blocks += [{"type": "text", "text": said.text}] if said.text else []
    blocks += [{"type": "tool_use", "id": id, "name": name, "input": given} for id, name, given in said.calls]
    return {
        "id": f"msg_{next(_serial)}",
        "type": "message",
        "role": "assistant",
        "model": request.get("model"),
        "content": blocks,
        "stop_reason": "tool_use" if said.calls else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": said.input - said.cached,
            "cache_read_input_tokens": said.cached,
            "cache_creation_input_tokens": 0,
            "output_tokens": said.output,
        },
    }


def messages_stream(request, said):
    whole = messages(request, said)
    begun = {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": whole | begun}
    yield {"type": "ping"}
    for index, block in enumerate(whole["content"]):
        if (kind := block["type"]) == "tool_use":
            empty, text = block | {"input": {}}, json.dumps(block["input"])
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in ("", *halves(text))]
        else:
            empty = dict.fromkeys(block, "") | {"type": kind}
            deltas = [{"type": f"{kind}_delta", kind: half} for half in halves(block[kind])]
        if kind == "thinking":
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    end = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": end, "usage": {"output_tokens": said.output}}
    yield {"type": "message_stop"}


def gemini(request, said):
    return _gemini_end(said, _gemini_parts(said, lambda text: [text] if text else []))


def gemini_stream(request, said):
    *parts, last = _gemini_parts(said, halves)
    for part in parts:
        usage = {"promptTokenCount": said.input, "totalTokenCount": said.input}
        yield {"candidates": [{"content": {"role": "model", "parts": [part]}}], "usageMetadata": usage}
    yield _gemini_end(said, [last])


def _gemini_parts(said, cut):
    parts = [{"text": text, "thought": True} for text in cut(said.reasoning)]
    parts += [{"text": text} for text in cut(said.text)]
    parts += [{"functionCall": {"id": id, "name": name, "args": given}} for id, name, given in said.calls]
    return parts or [{"text": ""}]


def _gemini_end(said, parts):
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP", "index": 0}],
        "usageMetadata": {
            "promptTokenCount": said.input,
            "cachedContentTokenCount": said.cached,
            "candidatesTokenCount": said.output - said.thought,
            "thoughtsTokenCount": said.thought,
            "totalTokenCount": said.input + said.output,
        },
    }


def ollama(request, said):
    counts = {"prompt_eval_count": said.input, "eval_count": said.output}
    cached = {"prompt_eval_cached_count": said.cached} if said.cached else {}
    return _ollama_line(request, said) | {"done": True, "done_reason": "stop"} | counts | cached


def ollama_stream(request, said):
    yield from (_ollama_line(request, Said(reasoning=half)) for half in halves(said.reasoning))
    yield from (_ollama_line(request, Said(text=half)) for half in halves(said.text))
    yield from (_ollama_line(request, Said(calls=(call,))) for call in said.calls)
    yield ollama(request, Said(input=said.input, output=said.output, cached=said.cached))


def _ollama_line(request, said):
    line = {"model": request.get("model"), "created_at": "2026-01-01T00:00:00Z", "done": False}
    thinking = {"thinking": said.reasoning} if said.reasoning else {}
    if request.path.endswith("/generate"):
        return line | {"response": said.text} | thinking
    calls = [{"id": id, "function": {"name": name, "arguments": given}} for id, name, given in said.calls]
    message = {"role": "assistant", "content": said.text} | thinking
    return line | {"message": message | ({"tool_calls": calls} if calls else {})}


FORMS = {
    "chat": (chat, chat_stream),
    "responses": (responses, responses_stream),
    "messages": (messages, messages_stream),
    "gemini": (gemini, gemini_stream),
    "ollama": (ollama, ollama_stream),
}
