"""Gemini's own API. A request may spell each field as `systemInstruction` or as `system_instruction`."""

import re
from typing import Any

from panebench.gateway.apis.api import (
    GREETING,
    Draft,
    Json,
    Message,
    Reader,
    RequestSummary,
    as_text,
    asked_in,
    call_of,
    count,
    mapping,
    piece,
    role_of,
    sound,
    string,
    texts,
    without,
)
from panebench.results.transcript import Tokens, ToolResult
from panebench.values import objects

NAME = "gemini"
PATH = re.compile(
    r"(?!.*\.\.)(?:v1beta/|v1alpha/)?models/(?P<model>[\w.:/@+-]+):(?:streamG|g)enerateContent", re.ASCII
)
PARAMS: dict[str, tuple[str, ...]] = {
    "temperature": ("generationConfig.temperature",),
    "top_p": ("generationConfig.topP",),
    "top_k": ("generationConfig.topK",),
    "seed": ("generationConfig.seed",),
    "stop": ("generationConfig.stopSequences",),
    "presence_penalty": ("generationConfig.presencePenalty",),
    "frequency_penalty": ("generationConfig.frequencyPenalty",),
    "max_tokens": ("generationConfig.maxOutputTokens",),
    "reasoning_effort": (
        "generationConfig.thinkingConfig.thinkingLevel",
        "generationConfig.thinkingConfig.thinkingBudget",
    ),
}


def summarize(path: str, request: Json) -> RequestSummary:
    instruction = _field(request, "systemInstruction")
    system = Message("system", texts(mapping(instruction).get("parts", instruction)))
    messages = [system, *map(_message, _each(request.get("contents")))]
    tools = [name for tool in _each(request.get("tools")) for name in _tool_names(tool)]
    match = PATH.fullmatch(path)
    return asked_in(messages, match and match["model"], tools)


def reader() -> Reader:
    return _Reader()


def shortened(request: Json) -> Json:
    config = without(mapping(_field(request, "generationConfig")), "max_output_tokens")
    return without(request, "generation_config") | {"generationConfig": config | {"maxOutputTokens": 1}}


def greeting(request: Json) -> Json:
    return shortened({"contents": [{"role": "user", "parts": [{"text": GREETING}]}]})


def camel_cased(fields: Json) -> Json:
    """Spell the fields of a request, and of each `...Config` in it, in the one way that `PARAMS` has."""
    renamed = {re.sub("_([a-z])", lambda match: match[1].upper(), name): fields[name] for name in fields}
    return {
        name: camel_cased(value) if name.endswith("Config") and isinstance(value, dict) else value
        for name, value in renamed.items()
    }


def _field(holder: Json, name: str) -> Any:
    return holder.get(name) or holder.get(re.sub("([A-Z])", r"_\1", name).lower())


def _each(value: Any) -> list[Json]:
    """The API takes one object in place of a list of one."""
    return [value] if isinstance(value, dict) else objects(value)


def _tool_names(tool: Json) -> list[str]:
    declared = [string(function.get("name")) for function in _each(_field(tool, "functionDeclarations"))]
    return declared + [sound(name) for name in without(tool, "functionDeclarations", "function_declarations")]


def _message(content: Json) -> Message:
    parts = _each(content.get("parts"))
    calls = objects([part.get("functionCall") or part.get("function_call") for part in parts])
    results = objects([part.get("functionResponse") or part.get("function_response") for part in parts])
    return Message(
        role_of(content.get("role") or "user"),
        texts([part for part in parts if not part.get("thought")]),
        [call_of(call.get("name"), call.get("args"), call.get("id")) for call in calls],
        [_result(result) for result in results],
    )


def _result(result: Json) -> ToolResult:
    """A result must be an object, so agents wrap its text in one, such as {"output": text}."""
    response = result.get("response")
    values = list(mapping(response).values())
    text = as_text(values[0] if len(values) == 1 and isinstance(values[0], str) else response)
    return ToolResult(id=string(result.get("id")), name=string(result.get("name")), text=sound(text))


class _Reader(Draft):
    def take(self, event: Json) -> None:
        if event.get("error"):
            self.fail(event["error"])
        self.note_model(event.get("modelVersion"))
        usage = event.get("usageMetadata")
        inward = count(usage, "promptTokenCount") + count(usage, "toolUsePromptTokenCount")
        outward = count(usage, "candidatesTokenCount") + count(usage, "thoughtsTokenCount")
        if inward or outward:
            self.tokens = Tokens(input=inward, output=outward, cached=count(usage, "cachedContentTokenCount"))
        self.complete |= bool((event.get("promptFeedback") or {}).get("blockReason"))
        for candidate in event.get("candidates") or ():
            if not candidate.get("index"):
                self._candidate(candidate)

    def _candidate(self, candidate: Json) -> None:
        for part in (candidate.get("content") or {}).get("parts") or ():
            (self.reasoning if part.get("thought") else self.text).append(piece(part.get("text")))
            if call := part.get("functionCall"):
                self.add_call(call.get("name"), call.get("id"), call.get("args") or {})
        reason = candidate.get("finishReason")
        if reason == "MALFORMED_FUNCTION_CALL":
            self.add_call("", "", candidate.get("finishMessage"))
        self.complete |= bool(reason) and reason != "FINISH_REASON_UNSPECIFIED"
