"""OpenAI's Responses API."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

from panebench.gateway.apis.api import (
    GREETING,
    Draft,
    Json,
    Message,
    Reader,
    Reading,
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

NAME = "responses"
PATH = re.compile("responses")
PARAMS: dict[str, tuple[str, ...]] = {
    **{name: (name,) for name in ("temperature", "top_p")},
    "max_tokens": ("max_output_tokens",),
    "reasoning_effort": ("reasoning.effort",),
    "verbosity": ("text.verbosity",),
}
_SHORTEST = {"max_output_tokens": 16, "store": False}  # the API refuses a lower limit
_ENDS = ("response.completed", "response.incomplete", "response.failed", "response.done")
_TEXT = ("response.output_text.delta", "response.refusal.delta")
_REASONING = ("response.reasoning_text.delta", "response.reasoning_summary_text.delta")
_ARGUMENTS = ("response.function_call_arguments.delta", "response.custom_tool_call_input.delta")


def summarize(path: str, request: Json) -> RequestSummary:
    given = request.get("input")
    items = [{"role": "user", "content": given}] if isinstance(given, str) else objects(given)
    messages = [Message("system", texts(request.get("instructions"))), *map(_message, items)]
    found = asked_in(messages, request.get("model"), tool_names(request.get("tools")))
    return replace(found, is_opening=False) if request.get("previous_response_id") else found


def reader() -> Reader:
    return _Reader()


def shortened(request: Json) -> Json:
    return without(request, "background") | _SHORTEST  # a reply in the background must be stored


def greeting(request: Json) -> Json:
    return only(request, "model") | {"input": [{"role": "user", "content": GREETING}]} | _SHORTEST


def tokens_of(usage: Json) -> Tokens:
    details = usage.get("input_tokens_details")
    return Tokens(
        input=count(usage, "input_tokens"),
        output=count(usage, "output_tokens"),
        cached=count(details, "cached_tokens"),
        cache_written=count(details, "cache_write_tokens"),
    )


def _message(item: Json) -> Message:
    kind = string(item.get("type"))
    if kind.endswith("_call_output"):
        text = "\n".join(texts(item.get("output")))
        return Message("tool", results=[ToolResult(id=string(item.get("call_id")), text=text)])
    if kind.endswith("_call"):
        arguments = item.get("arguments") or item.get("input") or item.get("action")
        return Message("model", calls=[call_of(item.get("name") or kind, arguments, item.get("call_id"))])
    return Message(role_of(item.get("role")), [] if kind == "reasoning" else texts(item.get("content")))


class _Reader(Draft):
    """Each item comes in deltas, then whole, then again in the last event. The later form wins."""

    def __init__(self) -> None:
        super().__init__()
        self._done: list[Draft] = []
        self._open: defaultdict[object, Draft] = defaultdict(Draft)

    def take(self, event: Json) -> None:
        kind, place = piece(event.get("type")), event.get("output_index")
        self.note_model(mapping(event.get("response")).get("model") or event.get("model"))
        if kind == "error":
            self.fail(event.get("error") or event)
        elif kind in _ENDS:
            self._response(event["response"], failed=kind == "response.failed")
        elif event.get("error") or event.get("status") == "failed" or isinstance(event.get("output"), list):
            self._response(event, failed=False)
        elif kind == "response.output_item.added" and _is_call(item := event["item"]):
            self._open[place].add_call(item.get("name") or item["type"], _id(item))
        elif kind == "response.output_item.done":
            self._open.pop(place, None)
            self._done.append(_item(event["item"]))
        elif kind in _TEXT:
            self._open[place].text.append(piece(event["delta"]))
        elif kind in _REASONING:
            self._open[place].reasoning.append(piece(event["delta"]))
        elif kind in _ARGUMENTS and (calls := self._open[place].calls):
            calls[-1].pieces.append(piece(event["delta"]))

    def reading(self) -> Reading:
        items = [*self._done, *self._open.values()]
        self.text = [text for item in items for text in item.text]
        self.reasoning = [text for item in items for text in item.reasoning]
        self.calls = [call for item in items for call in item.calls]
        return super().reading()

    def _response(self, response: Json, failed: bool) -> None:
        if failed or response.get("error") or response.get("status") == "failed":
            self.fail(response.get("error") or {"message": "the response failed"})
        if usage := response.get("usage"):
            self.tokens = tokens_of(usage)
        if response.get("output"):
            self._done = [_item(item) for item in response["output"]]
            self._open.clear()
        if response.get("status") == "cancelled":
            self.fail("the server cancelled the response")
        if response.get("status") in ("queued", "in_progress"):
            self.fail("the server queued the response for later. Set the agent not to use background mode")
        self.complete = not self.error


def _item(item: Json) -> Draft:
    draft = Draft()
    if item.get("type") == "reasoning":
        draft.reasoning = ["\n\n".join(texts(item.get("content")) or texts(item.get("summary")))]
    elif _is_call(item):
        arguments = item.get("arguments", item.get("action") or {"input": item.get("input")})
        draft.add_call(item.get("name") or item["type"], _id(item), arguments)
    elif item.get("type", "message") == "message":
        content = item.get("content")
        parts = [{"text": content}] if isinstance(content, str) else content or ()
        draft.text = [piece(part.get("text") or part.get("refusal")) for part in parts]
    return draft


def _is_call(item: Json) -> bool:
    return piece(item.get("type")).endswith("_call")


def _id(item: Json) -> Any:
    return item.get("call_id") or item.get("id")
