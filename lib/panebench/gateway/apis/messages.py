"""Anthropic's Messages API, which Ollama and llama.cpp have too."""

import re

from panebench.gateway.apis import api
from panebench.gateway.apis.api import Json, Message, ParsedReply, RequestSummary, as_str, token_count
from panebench.results.transcript import Tokens, ToolResult
from panebench.values import as_dict, objects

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
    messages = [_parse_message(message) for message in objects(request.get("messages"))]
    if messages and messages[-1].role == "model" and not messages[-1].calls:
        # These are the first words of the reply, which the agent wrote and the model did not.
        messages[-1] = Message("system", messages[-1].texts)
    system = Message("system", api.content_texts(request.get("system")))
    return api.summarize_messages([system, *messages], request)


def with_shortest_reply(request: Json) -> Json:
    if "budget_tokens" in as_dict(request.get("thinking")):
        # The budget must be below the limit, and an edit that clears thinking is refused without thinking.
        request = api.omit_keys(request, "thinking", "context_management")
    return request | {"max_tokens": 1}


def minimal_request(request: Json) -> Json:
    return api.pick_keys(request, "model") | {"messages": [*api.GREETING], "max_tokens": 1}


def _parse_message(message: Json) -> Message:
    calls, results = [], []
    for block in objects(message.get("content")):
        if _is_tool_call(block):
            calls.append(api.parse_tool_call(block.get("name"), block.get("input"), block.get("id")))
        elif block.get("type") == "tool_result":
            text = "\n".join(api.content_texts(block.get("content")))
            results.append(ToolResult(id=as_str(block.get("tool_use_id")), text=text))
    texts = api.content_texts(message.get("content"))
    return Message(api.parse_role(message.get("role")), texts, calls, results)


def _is_tool_call(block: Json) -> bool:
    return as_str(block.get("type")).endswith("tool_use")


class Reply(ParsedReply):
    def __init__(self) -> None:
        super().__init__()
        self._open_calls: dict[object, api.PartialCall] = {}
        self._counts: Json = {}

    def add_event(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "error" or event.get("error"):
            self.note_error(event.get("error") or event)
        elif kind == "message_start":
            self._add_message(event["message"])
        elif kind == "content_block_start":
            self._add_block(event.get("index"), event["content_block"])
        elif kind == "content_block_delta":
            delta = event["delta"]
            self.add_text(delta.get("text"), delta.get("thinking"))
            if call := self._open_calls.get(event.get("index")):
                call.pieces.append(api.require_text(delta.get("partial_json")))
        elif kind == "message_delta":
            self._add_usage(event.get("usage"))
            self.complete |= bool((event.get("delta") or {}).get("stop_reason"))
        elif kind == "message_stop":
            self.complete = True
        elif isinstance(event.get("content"), list) or event.get("stop_reason"):
            self._add_message(event)
            self.complete = True

    def _add_message(self, message: Json) -> None:
        self.note_model(message.get("model"))
        self._add_usage(message.get("usage"))
        for index, block in enumerate(message.get("content") or ()):
            self._add_block(index, block)

    def _add_block(self, index: object, block: Json) -> None:
        """Read a content block, which is a tool call, text or thinking."""
        if _is_tool_call(block):
            self._open_calls[index] = self.add_call(block.get("name"), block.get("id"), block.get("input"))
        else:
            self.add_text(block.get("text"), block.get("thinking"))

    def _add_usage(self, usage: Json | None) -> None:
        """Update the token counts, which are totals so far. The last event may omit the input, or give 0."""
        if not usage:
            return
        given = ["output_tokens"]
        if token_count(usage, *_INPUTS):
            given += [*_INPUTS, "cache_creation"]
        self._counts |= {name: usage[name] for name in given if usage.get(name) is not None}
        self.tokens = _parse_usage(self._counts)
        if iterations := objects(usage.get("iterations")):
            self.extra_tokens = [
                (as_str(iteration.get("model")), _parse_usage(iteration))
                for iteration in iterations
                if iteration.get("type") in _NOT_IN_THE_TOTALS
            ]


def _parse_usage(usage: Json) -> Tokens:
    fresh, cached, written = (token_count(usage, name) for name in _INPUTS)
    return Tokens(
        input=fresh + cached + written,
        output=token_count(usage, "output_tokens"),
        cached=cached,
        cache_written=written,
        cache_written_1h=token_count(as_dict(usage.get("cache_creation")), "ephemeral_1h_input_tokens"),
    )
