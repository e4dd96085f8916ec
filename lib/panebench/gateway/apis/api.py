"""What the gateway needs of a model API. Each API is a module that fits `Api`, and is pure."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Literal, Protocol

from panebench.results.transcript import Call, Tokens, ToolResult
from panebench.values import objects

Json = dict[str, Any]


class Garbled(Exception):
    """This is not what the API promises."""


@dataclass(frozen=True)
class RequestSummary:
    """A request, in no API's terms."""

    model: str | None = None
    tools: tuple[str, ...] = ()
    instructions: str = ""  # the system prompt
    texts: tuple[str, ...] = ()  # all else that the model is to read: no image, reasoning or tool's schema
    last_prompt: str = ""  # the last text of the user's
    is_opening: bool = True  # the model has not spoken in this conversation yet
    results: tuple[ToolResult, ...] = ()  # those that follow the model's last message
    new_text: str = field(default="", compare=False)  # the texts that follow it too, which `texts` ends with
    context: int | None = None  # a context length that the request itself sets


@dataclass
class Reading:
    """One reply, as its parts come."""

    text: str = ""
    reasoning: str = ""
    calls: list[Call] = field(default_factory=list)
    tokens: Tokens | None = None
    # Billed work that `tokens` leaves out, such as compaction, each with its model if that is another.
    extra_tokens: list[tuple[str, Tokens]] = field(default_factory=list)
    model: str = ""  # as the reply names it, if it does
    complete: bool = False
    error: Json | None = None  # as an error's body would be: {"error": ...}
    ends_empty: bool = False  # the last event so far is a chat chunk with nothing in it


class Reader(Protocol):
    def take(self, event: Json) -> None:
        """An event of a stream, or a whole reply. A wrong shape may raise any error of a look-up."""

    def reading(self) -> Reading: ...


class Api(Protocol):
    """A path has no leading / or /v1/: `chat/completions`, `api/chat`, `v1beta/models/m:generateContent`."""

    NAME: str
    PATH: re.Pattern[str]
    # By a setting's name in Chat: the dotted paths at which this API's servers read it, the usual one first.
    PARAMS: dict[str, tuple[str, ...]]

    def summarize(self, path: str, request: Json) -> RequestSummary:
        """Never raises, whatever the request holds."""

    def reader(self) -> Reader: ...

    def shortened(self, request: Json) -> Json:
        """The same request, for the shortest reply that the API allows."""

    def greeting(self, request: Json) -> Json:
        """A request to the same model that is as short as its reply."""


def mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def string(value: Any) -> str:
    return sound(value) if isinstance(value, str) else ""


def texts(content: Any) -> list[str]:
    """Of a string, or of a list of parts, in which an image or a file has no text."""
    parts = content if isinstance(content, list) else [content]
    return [text for part in parts if (text := string(part.get("text") if isinstance(part, dict) else part))]


def as_text(value: Any) -> str:
    """Arguments and results are text in some APIs, and objects in others."""
    if value is None or isinstance(value, str):
        return value or ""
    try:
        return json.dumps(value, ensure_ascii=False)
    except RecursionError:
        return ""


def sound(text: str) -> str:
    """JSON can hold half a surrogate pair, and UTF-8 cannot. Halves that came in two chunks are joined."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def only(request: Json, *names: str) -> Json:
    return {name: request[name] for name in names if name in request}


def without(request: Json, *names: str) -> Json:
    return {name: value for name, value in request.items() if name not in names}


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


def asked_in(messages: Sequence[Message], model: Any, tools: Iterable[str]) -> RequestSummary:
    system = list(takewhile(lambda message: message.role == "system", messages))
    rest = messages[len(system) :]
    prompts = [message.texts for message in rest if message.role == "user" and message.texts]
    return RequestSummary(
        model=string(model) or None,
        tools=tuple(tools),
        instructions="\n".join(text for message in system for text in message.texts),
        texts=tuple(text for message in rest for text in _read(message) if text),
        last_prompt="\n".join(prompts[-1]) if prompts else "",
        is_opening=all(message.role in ("system", "user") and not message.results for message in rest),
        results=_new_results(rest),
        new_text="\n".join(text for message in _since_the_model(rest) for text in message.texts),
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


@dataclass
class DraftCall:
    name: str = ""
    id: str = ""
    pieces: list[str] = field(default_factory=list)
    preset: str = ""  # the arguments, if no piece follows

    def call(self) -> Call:
        arguments = "".join(self.pieces) or self.preset
        return Call(name=sound(self.name), arguments=sound(arguments), id=sound(self.id))


class Draft:
    def __init__(self) -> None:
        self.text: list[str] = []
        self.reasoning: list[str] = []
        self.calls: list[DraftCall] = []
        self.tokens: Tokens | None = None
        self.extra_tokens: list[tuple[str, Tokens]] = []
        self.model = ""
        self.complete = False
        self.error: Json | None = None
        self.ends_empty = False

    def add_call(self, name: Any, id: Any, arguments: Any = None) -> DraftCall:
        self.calls.append(call := DraftCall(str(name or ""), str(id or ""), preset=as_text(arguments)))
        return call

    def note_model(self, name: Any) -> None:
        """Keep the first name that the reply gives, so that a stream which is cut short has the same one."""
        self.model = self.model or string(name).strip()

    def fail(self, error: Any) -> None:
        """The first error is the cause, and any later one follows from it."""
        self.error = self.error or {"error": json.loads(sound(json.dumps(error, ensure_ascii=False)))}

    def reading(self) -> Reading:
        return Reading(
            text=sound("".join(self.text)),
            reasoning=sound("".join(self.reasoning)),
            calls=[call.call() for call in self.calls],
            tokens=self.tokens,
            extra_tokens=self.extra_tokens,
            model=self.model,
            complete=self.complete,
            error=self.error,
            ends_empty=self.ends_empty,
        )


def piece(value: Any) -> str:
    if value is not None and not isinstance(value, str):
        raise TypeError(f"expected text, not {type(value).__name__}")
    return value or ""


def count(usage: Json | None, *names: str) -> int:
    """The first of these counts that the server gives."""
    return max(0, next((int(usage[name]) for name in names if usage and usage.get(name)), 0))
