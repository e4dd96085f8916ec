"""Anthropic's Messages API, which Ollama and llama.cpp have too."""

import re

from panebench.gateway.apis.api import (
    GREETING,
    Draft,
    DraftCall,
    Json,
    Message,
    Reader,
    RequestSummary,
    asked_in,
    call_of,
    count,
    mapping,
    only,
    piece,
    role_of,
    string,
    texts,
    tool_names,
    without,
)
from panebench.results.transcript import Tokens, ToolResult
from panebench.values import objects

NAME = "messages"
PATH = re.compile("messages")
PARAMS: dict[str, tuple[str, ...]] = {
    **{name: (name,) for name in ("temperature", "top_p", "top_k", "max_tokens")},
    "stop": ("stop_sequences",),
    "reasoning_effort": ("output_config.effort",),
}
_INPUTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_NOT_IN_THE_TOTALS = ("compaction", "advisor_message")  # kinds of `usage.iterations`


def summarize(path: str, request: Json) -> RequestSummary:
    messages = [_message(message) for message in objects(request.get("messages"))]
    if messages and messages[-1].role == "model" and not messages[-1].calls:
        # These are the first words of the reply, which the agent wrote and the model did not.
        messages[-1] = Message("system", messages[-1].texts)
    system = Message("system", texts(request.get("system")))
    return asked_in([system, *messages], request.get("model"), tool_names(request.get("tools")))


def reader() -> Reader:
    return _Reader()


def shortened(request: Json) -> Json:
    if "budget_tokens" in mapping(request.get("thinking")):
        # The budget must be below the limit, and an edit that clears thinking is refused without thinking.
        request = without(request, "thinking", "context_management")
    return request | {"max_tokens": 1}


def greeting(request: Json) -> Json:
    return only(request, "model") | {"messages": [{"role": "user", "content": GREETING}], "max_tokens": 1}


def _message(message: Json) -> Message:
    blocks = objects(message.get("content"))
    calls = [
        call_of(block.get("name"), block.get("input"), block.get("id")) for block in blocks if _is_call(block)
    ]
    results = [
        ToolResult(id=string(block.get("tool_use_id")), text="\n".join(texts(block.get("content"))))
        for block in blocks
        if block.get("type") == "tool_result"
    ]
    return Message(role_of(message.get("role")), texts(message.get("content")), calls, results)


def _is_call(block: Json) -> bool:
    return string(block.get("type")).endswith("tool_use")


class _Reader(Draft):
    def __init__(self) -> None:
        super().__init__()
        self._open: dict[object, DraftCall] = {}
        self._counts: Json = {}

    def take(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "error" or event.get("error"):
            self.fail(event.get("error") or event)
        elif kind == "message_start":
            self._message(event["message"])
        elif kind == "content_block_start":
            self._block(event.get("index"), event["content_block"])
        elif kind == "content_block_delta":
            self._said(delta := event["delta"])
            if call := self._open.get(event.get("index")):
                call.pieces.append(piece(delta.get("partial_json")))
        elif kind == "message_delta":
            self._usage(event.get("usage"))
            self.complete |= bool((event.get("delta") or {}).get("stop_reason"))
        elif kind == "message_stop":
            self.complete = True
        elif isinstance(event.get("content"), list) or event.get("stop_reason"):
            self._message(event)
            self.complete = True

    def _message(self, message: Json) -> None:
        self.note_model(message.get("model"))
        self._usage(message.get("usage"))
        for place, block in enumerate(message.get("content") or ()):
            self._block(place, block)

    def _block(self, place: object, block: Json) -> None:
        if _is_call(block):
            self._open[place] = self.add_call(block.get("name"), block.get("id"), block.get("input"))
        else:
            self._said(block)

    def _said(self, part: Json) -> None:
        self.text.append(piece(part.get("text")))
        self.reasoning.append(piece(part.get("thinking")))

    def _usage(self, usage: Json | None) -> None:
        """Counts are totals so far. The last event may leave the input out, or give it as 0."""
        if not usage:
            return
        given = ["output_tokens"]
        if count(usage, *_INPUTS):
            given += [*_INPUTS, "cache_creation"]
        self._counts |= {name: usage[name] for name in given if usage.get(name) is not None}
        self.tokens = _tokens(self._counts)
        if iterations := objects(usage.get("iterations")):
            self.extra_tokens = [
                (string(iteration.get("model")), _tokens(iteration))
                for iteration in iterations
                if iteration.get("type") in _NOT_IN_THE_TOTALS
            ]


def _tokens(usage: Json) -> Tokens:
    fresh, cached, written = (count(usage, name) for name in _INPUTS)
    return Tokens(
        input=fresh + cached + written,
        output=count(usage, "output_tokens"),
        cached=cached,
        cache_written=written,
        cache_written_1h=count(mapping(usage.get("cache_creation")), "ephemeral_1h_input_tokens"),
    )
