"""The interface of a model API's module, and what those modules share to read requests and replies. Pure.

Each API turns its requests into a `RequestSummary` and its replies into a `ParsedReply`, so the rest of the
gateway need not know any API's format.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Literal, Protocol

from panebench.results.transcript import Call, Tokens, ToolResult
from panebench.values import as_dict, objects

Json = dict[str, Any]
Role = Literal["system", "user", "model", "tool"]
GREETING = ({"role": "user", "content": "Hello"},)  # the messages of a minimal request


class Api(Protocol):
    """A module of this package. A path has no leading / or /v1/, as in `chat/completions` or `api/chat`."""

    NAME: str
    PATH: re.Pattern[str]
    # By a setting's name in Chat: the dotted paths at which this API's servers read it, the usual one first.
    PARAMS: dict[str, tuple[str, ...]]

    @property
    def Reply(self) -> type["ParsedReply"]:
        """The class that parses this API's replies."""

    def summarize(self, path: str, request: Json) -> "RequestSummary":
        """Read a request. This never raises, whatever the request holds."""

    def with_shortest_reply(self, request: Json) -> Json:
        """Return the same request, limited to the shortest reply that the API allows."""

    def minimal_request(self, request: Json) -> Json:
        """Return a request to the same model with a one-word prompt and the shortest reply."""


@dataclass(frozen=True)
class RequestSummary:
    model: str | None = None
    tools: tuple[str, ...] = ()
    instructions: str = ""  # the system prompt
    texts: tuple[str, ...] = ()  # all else that the model is to read: no image, reasoning or tool's schema
    last_prompt: str = ""  # the last text of the user's
    is_opening: bool = True  # the model has not spoken in this conversation yet
    results: tuple[ToolResult, ...] = ()  # those that follow the model's last message
    new_text: str = field(default="", compare=False)  # the other text that follows that message
    # What the agent itself tells the model: the texts of the system, the user and the tools' definitions.
    given: tuple[str, ...] = field(default=(), compare=False)
    context: int | None = None  # a context length that the request itself sets


@dataclass(frozen=True)
class Message:
    """One message of a request, in any API."""

    role: Role
    texts: Sequence[str] = ()
    calls: Sequence[Call] = ()
    results: Sequence[ToolResult] = ()


def summarize_messages(messages: Sequence[Message], request: Json) -> RequestSummary:
    """Summarize a request from its parsed messages, and from its fields `model` and `tools`."""
    system = list(takewhile(lambda message: message.role == "system", messages))
    rest = messages[len(system) :]
    since_model = list(takewhile(lambda message: message.role != "model", reversed(rest)))[::-1]
    prompts = [message.texts for message in rest if message.role == "user" and message.texts]
    call_names = {call.id: call.name for message in rest for call in message.calls if call.id}
    texts: list[str] = []
    for message in rest:
        texts += [result.text for result in message.results]
        texts += [*message.texts, *(call.arguments for call in message.calls)]
    return RequestSummary(
        model=as_str(request.get("model")) or None,
        tools=tuple(map(_tool_name, objects(request.get("tools")))),
        instructions="\n".join(text for message in system for text in message.texts),
        texts=tuple(filter(None, texts)),
        last_prompt="\n".join(prompts[-1]) if prompts else "",
        is_opening=all(message.role in ("system", "user") and not message.results for message in rest),
        results=tuple(
            ToolResult(id=result.id, name=result.name or call_names.get(result.id, ""), text=result.text)
            for message in since_model
            for result in message.results
        ),
        new_text="\n".join(text for message in since_model for text in message.texts),
        given=(
            *(text for message in messages if message.role != "model" for text in message.texts),
            *describe_tools(request.get("tools")),
        ),
    )


def describe_tools(tools: Any, depth: int = 3) -> Iterator[str]:
    """Yield the name and description of each tool in a list, and of those that a namespace holds."""
    for tool in objects([tools] if isinstance(tools, dict) else tools) if depth else ():
        yield from filter(None, (as_str(tool.get("name")), as_str(tool.get("description"))))
        for name in ("function", "custom", "tools", "functionDeclarations", "function_declarations"):
            yield from describe_tools(tool.get(name), depth - 1)


def parse_role(name: Any) -> Role:
    if name in ("system", "developer"):
        return "system"
    if name in ("tool", "function"):
        return "tool"
    return "user" if name == "user" else "model"


def parse_tool_call(name: Any, arguments: Any, id: Any) -> Call:
    return Call(name=as_str(name), arguments=fix_surrogates(to_text(arguments)), id=as_str(id))


def _tool_name(tool: Json) -> str:
    """Return an offered tool's name. A server's own tool, such as web search, may have only a type."""
    function = as_dict(tool.get("function") or tool.get("custom"))
    return as_str(function.get("name") or tool.get("name")) or as_str(tool.get("type"))


@dataclass
class PartialCall:
    """A tool call whose arguments may still be arriving."""

    name: str
    id: str
    arguments: str  # these count only if no piece follows
    pieces: list[str] = field(default_factory=list)


class ParsedReply:
    """What has arrived of a reply so far. Each API's subclass fills it in `add_event`."""

    def __init__(self) -> None:
        self.text_pieces: list[str] = []
        self.reasoning_pieces: list[str] = []
        self.partial_calls: list[PartialCall] = []
        self.tokens: Tokens | None = None
        # Billed work that `tokens` leaves out, such as compaction, each with its model if that is another.
        self.extra_tokens: list[tuple[str, Tokens]] = []
        self.model = ""  # as the reply names it, if it does
        self.complete = False
        self.error: Json | None = None  # as an error's body would be: {"error": ...}
        self.ends_empty = False  # the last event so far is a chat chunk with nothing in it

    def add_event(self, event: Json) -> None:
        """Read one event of a stream, or a whole reply. A wrong shape may raise any error of a look-up."""
        raise NotImplementedError

    def add_text(self, text: Any = None, reasoning: Any = None) -> None:
        """Append a piece of the reply's text, of its reasoning, or of both."""
        self.text_pieces.append(require_text(text))
        self.reasoning_pieces.append(require_text(reasoning))

    def add_call(self, name: Any, id: Any, arguments: Any = None) -> PartialCall:
        call = PartialCall(str(name or ""), str(id or ""), to_text(arguments))
        self.partial_calls.append(call)
        return call

    def note_model(self, name: Any) -> None:
        """Keep the first model name that the reply gives, so a stream that is cut short has the same one."""
        self.model = self.model or as_str(name).strip()

    def note_error(self, error: Any) -> None:
        """Keep the first error that the reply gives, since any later one follows from it."""
        if not self.error:
            self.error = {"error": json.loads(fix_surrogates(json.dumps(error, ensure_ascii=False)))}

    def items(self) -> list["ParsedReply"]:
        """List the parts that hold the reply's pieces. Only the Responses API has more than one."""
        return [self]

    @property
    def text(self) -> str:
        return fix_surrogates("".join(piece for item in self.items() for piece in item.text_pieces))

    @property
    def reasoning(self) -> str:
        return fix_surrogates("".join(piece for item in self.items() for piece in item.reasoning_pieces))

    @property
    def calls(self) -> list[Call]:
        return [
            parse_tool_call(call.name, "".join(call.pieces) or call.arguments, call.id)
            for item in self.items()
            for call in item.partial_calls
        ]


def require_text(value: Any) -> str:
    """Return a piece of a reply's text, with "" for null. Any other type means a malformed reply."""
    if value is not None and not isinstance(value, str):
        raise TypeError(f"expected text, not {type(value).__name__}")
    return value or ""


def token_count(usage: Json | None, *names: str) -> int:
    """Return the first of these counts that the server's usage object has, or 0."""
    return max(0, next((int(usage[name]) for name in names if usage and usage.get(name)), 0))


def as_str(value: Any) -> str:
    return fix_surrogates(value) if isinstance(value, str) else ""


def content_texts(content: Any) -> list[str]:
    """List the texts of a message's content, which is a string or a list of parts such as text and images."""
    parts = content if isinstance(content, list) else [content]
    texts = (as_str(part.get("text") if isinstance(part, dict) else part) for part in parts)
    return [text for text in texts if text]


def to_text(value: Any) -> str:
    """Return a string as it is, and any other value as JSON. APIs give a tool's arguments in either way."""
    if value is None or isinstance(value, str):
        return value or ""
    try:
        return json.dumps(value, ensure_ascii=False)
    except RecursionError:
        return ""


def fix_surrogates(text: str) -> str:
    """Join surrogate pairs that came in two chunks, and replace lone halves, which UTF-8 cannot hold."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def pick_keys(fields: Json, *names: str) -> Json:
    return {name: fields[name] for name in names if name in fields}


def omit_keys(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}
