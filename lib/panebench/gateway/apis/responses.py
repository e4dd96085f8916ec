"""OpenAI's Responses API."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

from panebench.gateway.apis import api
from panebench.gateway.apis.api import Json, Message, ParsedReply, RequestSummary, as_str, token_count
from panebench.results.transcript import Tokens, ToolResult
from panebench.values import as_dict, objects

NAME = "responses"
PATH = re.compile("responses")
PARAMS: dict[str, tuple[str, ...]] = {
    **{name: (name,) for name in ("temperature", "top_p")},
    "max_tokens": ("max_output_tokens",),
    "reasoning_effort": ("reasoning.effort",),
    "verbosity": ("text.verbosity",),
}
_SHORTEST = {"max_output_tokens": 16, "store": False}  # the API refuses a lower limit
_END_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.done")
_TEXT_EVENTS = ("response.output_text.delta", "response.refusal.delta")
_REASONING_EVENTS = ("response.reasoning_text.delta", "response.reasoning_summary_text.delta")
_ARGUMENT_EVENTS = ("response.function_call_arguments.delta", "response.custom_tool_call_input.delta")


def summarize(path: str, request: Json) -> RequestSummary:
    given = request.get("input")
    items = [{"role": "user", "content": given}] if isinstance(given, str) else objects(given)
    system = Message("system", api.content_texts(request.get("instructions")))
    found = api.summarize_messages([system, *map(_parse_message, items)], request)
    loaded = (text for item in items for text in api.describe_tools(item.get("tools")))  # as by a tool search
    found = replace(found, given=(*found.given, *loaded))
    return replace(found, is_opening=False) if request.get("previous_response_id") else found


def with_shortest_reply(request: Json) -> Json:
    return api.omit_keys(request, "background") | _SHORTEST  # a reply in the background must be stored


def minimal_request(request: Json) -> Json:
    return api.pick_keys(request, "model") | {"input": [*api.GREETING]} | _SHORTEST


def parse_usage(usage: Json) -> Tokens:
    details = usage.get("input_tokens_details")
    return Tokens(
        input=token_count(usage, "input_tokens"),
        output=token_count(usage, "output_tokens"),
        cached=token_count(details, "cached_tokens"),
        cache_written=token_count(details, "cache_write_tokens"),
    )


def _parse_message(item: Json) -> Message:
    kind = as_str(item.get("type"))
    if kind.endswith("_call_output"):
        text = "\n".join(api.content_texts(item.get("output")))
        return Message("tool", results=[ToolResult(id=as_str(item.get("call_id")), text=text)])
    if kind.endswith("_call"):
        arguments = item.get("arguments") or item.get("input") or item.get("action")
        call = api.parse_tool_call(_name_and_id(item)[0], arguments, item.get("call_id"))
        return Message("model", calls=[call])
    texts = [] if kind == "reasoning" else api.content_texts(item.get("content"))
    return Message(api.parse_role(item.get("role")), texts)


class Reply(ParsedReply):
    """Each item comes in deltas, then whole, then again in the last event. The later form wins."""

    def __init__(self) -> None:
        super().__init__()
        self._done_items: list[ParsedReply] = []
        self._open_items: defaultdict[object, ParsedReply] = defaultdict(ParsedReply)

    def add_event(self, event: Json) -> None:
        kind = api.require_text(event.get("type"))
        index = event.get("output_index")
        self.note_model(as_dict(event.get("response")).get("model") or event.get("model"))
        if kind == "error":
            self.note_error(event.get("error") or event)
        elif kind in _END_EVENTS:
            self._add_response(event["response"], failed=kind == "response.failed")
        elif event.get("error") or event.get("status") == "failed" or isinstance(event.get("output"), list):
            self._add_response(event, failed=False)
        elif kind == "response.output_item.added" and _is_tool_call(event["item"]):
            self._open_items[index].add_call(*_name_and_id(event["item"]))
        elif kind == "response.output_item.done":
            self._open_items.pop(index, None)
            self._done_items.append(_parse_output_item(event["item"]))
        elif kind in _TEXT_EVENTS:
            self._open_items[index].add_text(event["delta"])
        elif kind in _REASONING_EVENTS:
            self._open_items[index].add_text(reasoning=event["delta"])
        elif kind in _ARGUMENT_EVENTS and (calls := self._open_items[index].partial_calls):
            calls[-1].pieces.append(api.require_text(event["delta"]))

    def items(self) -> list[ParsedReply]:
        return [*self._done_items, *self._open_items.values()]

    def _add_response(self, response: Json, failed: bool) -> None:
        """Read a whole response object, which a stream has in its last event."""
        if failed or response.get("error") or response.get("status") == "failed":
            self.note_error(response.get("error") or {"message": "the response failed"})
        if usage := response.get("usage"):
            self.tokens = parse_usage(usage)
        if response.get("output"):
            self._done_items = [_parse_output_item(item) for item in response["output"]]
            self._open_items.clear()
        if response.get("status") == "cancelled":
            self.note_error("the server cancelled the response")
        if response.get("status") in ("queued", "in_progress"):
            self.note_error(
                "the server queued the response for later. Set the agent not to use background mode"
            )
        self.complete = not self.error


def _parse_output_item(item: Json) -> ParsedReply:
    parsed = ParsedReply()
    if item.get("type") == "reasoning":
        thoughts = api.content_texts(item.get("content")) or api.content_texts(item.get("summary"))
        parsed.add_text(reasoning="\n\n".join(thoughts))
    elif _is_tool_call(item):
        arguments = item.get("arguments", item.get("action") or {"input": item.get("input")})
        parsed.add_call(*_name_and_id(item), arguments)
    elif item.get("type", "message") == "message":
        content = item.get("content")
        parts = [{"text": content}] if isinstance(content, str) else content or ()
        for part in parts:
            parsed.add_text(part.get("text") or part.get("refusal"))
    return parsed


def _is_tool_call(item: Json) -> bool:
    return api.require_text(item.get("type")).endswith("_call")


def _name_and_id(item: Json) -> tuple[Any, Any]:
    """Return a tool call's name and id. A call of one of the server's own tools is named by its type."""
    name, namespace = item.get("name") or item["type"], as_str(item.get("namespace"))
    if namespace.startswith("mcp__"):  # an MCP server's tool gets the name that it has in other APIs
        name = f"{namespace.removesuffix('__')}__{as_str(name)}"
    return name, item.get("call_id") or item.get("id")
