"""OpenAI's Chat Completions, which nearly every server has."""

import re
from typing import Any

from panebench.gateway.apis import api
from panebench.gateway.apis.api import Json, Message, ParsedReply, RequestSummary, as_str, token_count
from panebench.results.transcript import Tokens, ToolResult
from panebench.values import as_dict, objects

NAME = "chat"
PATH = re.compile(r"(?!.*\.\.)(?:[\w.:-]+/)*chat/completions", re.ASCII)
SAMPLING = ("temperature", "top_p", "top_k", "min_p", "seed", "stop", "presence_penalty", "frequency_penalty")
PARAMS: dict[str, tuple[str, ...]] = {
    **{name: (name,) for name in SAMPLING},
    "max_tokens": ("max_tokens", "max_completion_tokens", "n_predict"),
    "reasoning_effort": ("reasoning_effort", "reasoning.effort", "chat_template_kwargs.reasoning_effort"),
    "repeat_penalty": ("repeat_penalty", "repetition_penalty"),
    "verbosity": ("verbosity",),
}
_FAILURE_REASONS = ("error", "network_error", "abort", "insufficient_system_resource")
_REFUSES_MAX_TOKENS = re.compile(r"o\d|gpt-[5-9]")  # OpenAI's reasoning models


def summarize(path: str, request: Json) -> RequestSummary:
    messages = [parse_message(message) for message in objects(request.get("messages"))]
    return api.summarize_messages(messages, request)


def parse_message(message: Json) -> Message:
    """Parse a chat message. Ollama's own API has these too, with `tool_name` for `name`."""
    role = api.parse_role(message.get("role"))
    texts = api.content_texts(message.get("content"))
    if role == "tool":
        name = as_str(message.get("name") or message.get("tool_name"))
        result = ToolResult(id=as_str(message.get("tool_call_id")), name=name, text="\n".join(texts))
        return Message(role, results=[result])
    calls = [api.parse_tool_call(*_call_fields(call)) for call in objects(message.get("tool_calls"))]
    return Message(role, texts, calls)


def with_shortest_reply(request: Json) -> Json:
    # Claude behind a router refuses a thinking budget that is not below the limit.
    limits = {"budget_tokens", "max_tokens"}
    budgets = [name for name in ("thinking", "reasoning") if as_dict(request.get(name)).keys() & limits]
    unlimited = api.omit_keys(request, *budgets, "min_tokens", "max_tokens", "max_completion_tokens")
    return unlimited | _shortest_limit(request)


def minimal_request(request: Json) -> Json:
    return api.pick_keys(request, "model") | {"messages": [*api.GREETING]} | _shortest_limit(request)


def refuses_max_tokens(request: Json) -> bool:
    """Return whether the request is for a model that takes its limit only as `max_completion_tokens`."""
    return request.get("max_tokens") is None and bool(_REFUSES_MAX_TOKENS.match(as_str(request.get("model"))))


def _shortest_limit(request: Json) -> Json:
    """Return the field that limits the reply to as few tokens as this model allows."""
    if request.get("max_completion_tokens") is not None or refuses_max_tokens(request):
        return {"max_completion_tokens": 16}  # OpenAI's reasoning models answer a limit of 1 with a 400
    return {"max_tokens": 1}


def _call_fields(call: Json) -> tuple[Any, Any, Any]:
    """Return the name, the arguments and the id of a call of a function or of a custom tool."""
    function = as_dict(call.get("function") or call.get("custom"))
    return function.get("name"), function.get("arguments", function.get("input")), call.get("id")


class Reply(ParsedReply):
    def __init__(self) -> None:
        super().__init__()
        self._open_calls: dict[object, api.PartialCall] = {}

    def add_event(self, event: Json) -> None:
        self.ends_empty = False
        self.note_model(event.get("model"))
        groq = event.get("x_groq") or {}
        if usage := event.get("usage") or groq.get("usage"):
            self.tokens = _parse_usage(usage)
        if error := event.get("error") or groq.get("error"):
            self.note_error(error)
        elif "error" in (event.get("type"), event.get("object")):
            self.note_error(event)
        elif "choices" in event:
            held = [self._add_choice(choice) for choice in event["choices"] or () if not choice.get("index")]
            self.ends_empty = not (usage or any(held) or self.error)

    def _add_choice(self, choice: Json) -> bool:
        """Read one choice of a chunk or of a whole reply, and return whether it held anything."""
        reason = choice.get("finish_reason")
        if choice.get("error") or reason in _FAILURE_REASONS:
            self.note_error(choice.get("error") or {"code": reason, "message": f"finish_reason is {reason}"})
        if choice.get("usage"):
            self.tokens = _parse_usage(choice["usage"])
        whole = not choice.get("delta") and isinstance(choice.get("message"), dict)
        self.complete |= bool(reason) or (whole and "delta" not in choice)
        message = choice.get("delta") or choice.get("message") or {}
        text, reasoning = _text_and_reasoning(message)
        self.add_text(text, reasoning)
        calls = message.get("tool_calls") or ()
        for number, call in enumerate(calls):
            self._add_call_delta(number if whole else call.get("index", number), call)
        return bool(text or reasoning or calls or reason or choice.get("usage"))

    def _add_call_delta(self, index: object, part: Json) -> None:
        """Add a piece of a tool call to the open call at that index, or start a new call."""
        name, arguments, id = _call_fields(part)
        id = str(id or "")
        call = self._open_calls.get(index)
        if call is None or (name and id and call.id not in ("", id)):  # some servers give each the index 0
            call = self._open_calls[index] = self.add_call(name, id)
        call.name = call.name or str(name or "")
        call.id = call.id or id
        call.pieces.append(api.to_text(arguments))


def _text_and_reasoning(message: Json) -> tuple[str, str]:
    """Split a reply's message into its text and its reasoning."""
    # Some servers send the same reasoning under both names.
    reasoning = "".join(_reasoning_texts(message.get("reasoning_content") or message.get("reasoning")))
    content = message.get("content") or message.get("refusal")
    if not isinstance(content, list):
        return api.require_text(content), reasoning
    thoughts = [text for part in content for text in _reasoning_texts(part.get("thinking"))]
    return "".join(api.require_text(part.get("text")) for part in content), reasoning + "".join(thoughts)


def _reasoning_texts(reasoning: Any) -> list[str]:
    """List the texts of a reasoning field. A string is kept raw, as it may end in half a surrogate pair."""
    return [reasoning] if isinstance(reasoning, str) else api.content_texts(reasoning)


def _parse_usage(usage: Json) -> Tokens:
    details = usage.get("prompt_tokens_details")
    prompt = token_count(usage, "prompt_tokens")
    # Gemini and xAI count reasoning only in the total.
    beyond_prompt = token_count(usage, "total_tokens") - prompt if prompt else 0
    by_lifetime = as_dict(as_dict(details).get("cache_creation_token_details"))  # LiteLLM's
    cached = token_count(details, "cached_tokens")
    written = token_count(details, "cache_write_tokens")
    return Tokens(
        input=prompt,
        output=max(token_count(usage, "completion_tokens"), beyond_prompt),
        cached=cached or token_count(usage, "prompt_cache_hit_tokens", "cached_tokens"),
        cache_written=written or token_count(usage, "cache_creation_input_tokens"),
        cache_written_1h=token_count(by_lifetime, "ephemeral_1h_input_tokens"),
    )
