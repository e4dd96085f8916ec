"""Gemini's own API. A request may spell each field as `systemInstruction` or as `system_instruction`."""

import re
from dataclasses import replace
from typing import Any

from panebench.gateway.apis import api
from panebench.gateway.apis.api import Json, Message, ParsedReply, RequestSummary, as_str, token_count
from panebench.results.transcript import Tokens, ToolResult
from panebench.values import as_dict, objects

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
    instruction = _get_field(request, "systemInstruction")
    system = Message("system", api.content_texts(as_dict(instruction).get("parts", instruction)))
    messages = [system, *map(_parse_message, _as_list(request.get("contents")))]
    tools = tuple(name for tool in _as_list(request.get("tools")) for name in _tool_names(tool))
    match = PATH.fullmatch(path)
    found = api.summarize_messages(messages, request)
    return replace(found, model=match["model"] if match else None, tools=tools)


def with_shortest_reply(request: Json) -> Json:
    config = api.omit_keys(as_dict(_get_field(request, "generationConfig")), "max_output_tokens")
    return api.omit_keys(request, "generation_config") | {"generationConfig": config | {"maxOutputTokens": 1}}


def minimal_request(request: Json) -> Json:
    return with_shortest_reply({"contents": [{"role": "user", "parts": [{"text": "Hello"}]}]})


def camel_cased(fields: Json) -> Json:
    """Spell the fields of a request, and of each `...Config` in it, in the one way that `PARAMS` has."""
    renamed = {re.sub("_([a-z])", lambda match: match[1].upper(), name): fields[name] for name in fields}
    return {
        name: camel_cased(value) if name.endswith("Config") and isinstance(value, dict) else value
        for name, value in renamed.items()
    }


def _get_field(holder: Json, name: str) -> Any:
    """Return the field with this camelCase name, or with its snake_case spelling."""
    return holder.get(name) or holder.get(re.sub("([A-Z])", r"_\1", name).lower())


def _as_list(value: Any) -> list[Json]:
    """Return the objects of a list field. The API also takes one object in place of a list of one."""
    return [value] if isinstance(value, dict) else objects(value)


def _tool_names(tool: Json) -> list[str]:
    """List the functions that one entry of `tools` declares, and Google's own tools that it switches on."""
    functions = _as_list(_get_field(tool, "functionDeclarations"))
    built_in = api.omit_keys(tool, "functionDeclarations", "function_declarations")
    return [*(as_str(function.get("name")) for function in functions), *map(as_str, built_in)]


def _parse_message(content: Json) -> Message:
    parts = _as_list(content.get("parts"))
    calls = objects([part.get("functionCall") or part.get("function_call") for part in parts])
    results = objects([part.get("functionResponse") or part.get("function_response") for part in parts])
    return Message(
        api.parse_role(content.get("role") or "user"),
        api.content_texts([part for part in parts if not part.get("thought")]),
        [api.parse_tool_call(call.get("name"), call.get("args"), call.get("id")) for call in calls],
        [_parse_tool_result(result) for result in results],
    )


def _parse_tool_result(result: Json) -> ToolResult:
    """Parse a tool's result. It must be an object, so agents wrap its text, as in {"output": text}."""
    response = result.get("response")
    values = list(as_dict(response).values())
    text = api.to_text(values[0] if len(values) == 1 and isinstance(values[0], str) else response)
    return ToolResult(id=as_str(result.get("id")), name=as_str(result.get("name")), text=as_str(text))


class Reply(ParsedReply):
    def add_event(self, event: Json) -> None:
        if event.get("error"):
            self.note_error(event["error"])
        self.note_model(event.get("modelVersion"))
        usage = event.get("usageMetadata")
        read = token_count(usage, "promptTokenCount") + token_count(usage, "toolUsePromptTokenCount")
        written = token_count(usage, "candidatesTokenCount") + token_count(usage, "thoughtsTokenCount")
        if read or written:
            cached = token_count(usage, "cachedContentTokenCount")
            self.tokens = Tokens(input=read, output=written, cached=cached)
        self.complete |= bool((event.get("promptFeedback") or {}).get("blockReason"))
        for candidate in event.get("candidates") or ():
            if not candidate.get("index"):
                self._add_candidate(candidate)

    def _add_candidate(self, candidate: Json) -> None:
        """Read the text, thoughts and tool calls of one of a reply's candidates."""
        for part in (candidate.get("content") or {}).get("parts") or ():
            if part.get("thought"):
                self.add_text(reasoning=part.get("text"))
            else:
                self.add_text(part.get("text"))
            if call := part.get("functionCall"):
                self.add_call(call.get("name"), call.get("id"), call.get("args") or {})
        reason = candidate.get("finishReason")
        if reason == "MALFORMED_FUNCTION_CALL":
            self.add_call("", "", candidate.get("finishMessage"))
        self.complete |= bool(reason) and reason != "FINISH_REASON_UNSPECIFIED"
