"""OpenAI's Chat Completions, which nearly every server has."""

import re
from typing import Any

from panebench.gateway.apis.api import (
    GREETING,
    Draft,
    DraftCall,
    Json,
    Message,
    Reader,
    RequestSummary,
    as_text,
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
_FAILED = ("error", "network_error", "abort", "insufficient_system_resource")
_REFUSES_MAX_TOKENS = re.compile(r"o\d|gpt-[5-9]")  # OpenAI's reasoning models


def summarize(path: str, request: Json) -> RequestSummary:
    messages = [parse_message(message) for message in objects(request.get("messages"))]
    return asked_in(messages, request.get("model"), tool_names(request.get("tools")))


def parse_message(message: Json) -> Message:
    """Ollama's own API has these messages too, with `tool_name` for `name`."""
    role, said = role_of(message.get("role")), texts(message.get("content"))
    if role == "tool":
        name = string(message.get("name") or message.get("tool_name"))
        result = ToolResult(id=string(message.get("tool_call_id")), name=name, text="\n".join(said))
        return Message(role, results=[result])
    calls = [call_of(*_function(call), call.get("id")) for call in objects(message.get("tool_calls"))]
    return Message(role, said, calls)


def reader() -> Reader:
    return _Reader()


def shortened(request: Json) -> Json:
    # Claude behind a router refuses a thinking budget that is not below the limit.
    budgets = [
        name
        for name in ("thinking", "reasoning")
        if mapping(request.get(name)).keys() & {"budget_tokens", "max_tokens"}
    ]
    return without(request, *budgets, "min_tokens", "max_tokens", "max_completion_tokens") | _limit(request)


def greeting(request: Json) -> Json:
    return only(request, "model") | {"messages": [{"role": "user", "content": GREETING}]} | _limit(request)


def refuses_max_tokens(request: Json) -> bool:
    """Whether the request is for a model that takes its limit only as `max_completion_tokens`."""
    return request.get("max_tokens") is None and bool(_REFUSES_MAX_TOKENS.match(string(request.get("model"))))


def _limit(request: Json) -> Json:
    if request.get("max_completion_tokens") is not None or refuses_max_tokens(request):
        return {"max_completion_tokens": 16}  # OpenAI's reasoning models answer a limit of 1 with a 400
    return {"max_tokens": 1}


def _function(call: Json) -> tuple[Any, Any]:
    function = mapping(call.get("function") or call.get("custom"))
    return function.get("name"), function.get("arguments", function.get("input"))


class _Reader(Draft):
    def __init__(self) -> None:
        super().__init__()
        self._open: dict[object, DraftCall] = {}

    def take(self, event: Json) -> None:
        self.ends_empty = False
        self.note_model(event.get("model"))
        groq = event.get("x_groq") or {}
        if usage := event.get("usage") or groq.get("usage"):
            self.tokens = _tokens(usage)
        if error := event.get("error") or groq.get("error"):
            self.fail(error)
        elif "error" in (event.get("type"), event.get("object")):
            self.fail(event)
        elif "choices" in event:
            news = [self._choice(choice) for choice in event["choices"] or () if not choice.get("index")]
            self.ends_empty = not (usage or any(news) or self.error)

    def _choice(self, choice: Json) -> bool:
        """Whether it held anything."""
        reason = choice.get("finish_reason")
        if choice.get("error") or reason in _FAILED:
            self.fail(choice.get("error") or {"code": reason, "message": f"finish_reason is {reason}"})
        if choice.get("usage"):
            self.tokens = _tokens(choice["usage"])
        whole = not choice.get("delta") and isinstance(choice.get("message"), dict)
        self.complete |= bool(reason) or (whole and "delta" not in choice)
        message = choice.get("delta") or choice.get("message") or {}
        text, reasoning = _said(message)
        self.text.append(text)
        self.reasoning.append(reasoning)
        for number, call in enumerate(calls := message.get("tool_calls") or ()):
            self._call(number if whole else call.get("index", number), call)
        return bool(text or reasoning or calls or reason or choice.get("usage"))

    def _call(self, place: object, part: Json) -> None:
        name, arguments = _function(part)
        id, call = str(part.get("id") or ""), self._open.get(place)
        if call is None or (name and id and call.id not in ("", id)):  # some servers give each the index 0
            call = self._open[place] = self.add_call(name, id)
        call.name, call.id = call.name or str(name or ""), call.id or id
        call.pieces.append(as_text(arguments))


def _said(message: Json) -> tuple[str, str]:
    """The text and the reasoning. Some servers send the same reasoning under both names."""
    reasoning = "".join(_pieces(message.get("reasoning_content") or message.get("reasoning")))
    content = message.get("content") or message.get("refusal")
    if not isinstance(content, list):
        return piece(content), reasoning
    thoughts = [text for part in content for text in _pieces(part.get("thinking"))]
    return "".join(piece(part.get("text")) for part in content), reasoning + "".join(thoughts)


def _pieces(reasoning: Any) -> list[str]:
    return [reasoning] if isinstance(reasoning, str) else texts(reasoning)


def _tokens(usage: Json) -> Tokens:
    details, prompt = usage.get("prompt_tokens_details"), count(usage, "prompt_tokens")
    # Gemini and xAI count reasoning only in the total.
    beyond_prompt = count(usage, "total_tokens") - prompt if prompt else 0
    by_lifetime = mapping(mapping(details).get("cache_creation_token_details"))  # LiteLLM's
    return Tokens(
        input=prompt,
        output=max(count(usage, "completion_tokens"), beyond_prompt),
        cached=count(details, "cached_tokens") or count(usage, "prompt_cache_hit_tokens", "cached_tokens"),
        cache_written=count(details, "cache_write_tokens") or count(usage, "cache_creation_input_tokens"),
        cache_written_1h=count(by_lifetime, "ephemeral_1h_input_tokens"),
    )
