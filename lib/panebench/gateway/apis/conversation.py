"""A request's messages in no API's terms, and what `Asked` makes of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Literal

from panebench.gateway.apis.api import Asked
from panebench.gateway.apis.shapes import as_text, mapping, sound, string
from panebench.results.transcript import Call, ToolResult
from panebench.values import objects

Role = Literal["system", "user", "model", "tool"]
GREETING = "Hello"
_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "tool": "tool",
    "function": "tool",
}


@dataclass(frozen=True)
class Message:
    role: Role
    texts: Sequence[str] = ()
    calls: Sequence[Call] = ()
    results: Sequence[ToolResult] = ()


def role_of(name: Any) -> Role:
    return _ROLES.get(string(name), "model")


def call_of(name: Any, arguments: Any, id: Any) -> Call:
    return Call(name=string(name), arguments=sound(as_text(arguments)), id=string(id))


def tool_names(tools: Any) -> list[str]:
    """A server's own tool, such as web search, may have only a type."""
    return [
        string(mapping(tool.get("function") or tool.get("custom")).get("name") or tool.get("name"))
        or string(tool.get("type"))
        for tool in objects(tools)
    ]


def asked_in(messages: Sequence[Message], model: Any, tools: Iterable[str]) -> Asked:
    system = list(takewhile(lambda message: message.role == "system", messages))
    rest = messages[len(system) :]
    prompts = [message.texts for message in rest if message.role == "user" and message.texts]
    return Asked(
        model=string(model) or None,
        tools=tuple(tools),
        instructions="\n".join(text for message in system for text in message.texts),
        texts=tuple(text for message in rest for text in _read(message) if text),
        last_prompt="\n".join(prompts[-1]) if prompts else "",
        opens=all(message.role in ("system", "user") and not message.results for message in rest),
        results=_new_results(rest),
        told="\n".join(text for message in _since_the_model(rest) for text in message.texts),
    )


def _read(message: Message) -> list[str]:
    results = (result.text for result in message.results)
    return [*results, *message.texts, *(call.arguments for call in message.calls)]


def _since_the_model(messages: Sequence[Message]) -> list[Message]:
    return list(takewhile(lambda message: message.role != "model", reversed(messages)))[::-1]


def _new_results(messages: Sequence[Message]) -> tuple[ToolResult, ...]:
    names = {call.id: call.name for message in messages for call in message.calls if call.id}
    return tuple(
        ToolResult(id=result.id, name=result.name or names.get(result.id, ""), text=result.text)
        for message in _since_the_model(messages)
        for result in message.results
    )
