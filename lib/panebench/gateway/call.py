"""One model call as it passes through the gateway: its request, and its response as that arrives."""

import dataclasses
import json
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from panebench.gateway.apis.api import Api, Json, ParsedReply, RequestSummary
from panebench.gateway.server_errors import ServerError
from panebench.host.clock import awake_time
from panebench.results.transcript import Chunks, Tokens
from panebench.values import digest, parse_json

Relay = Callable[[str, bytes], Awaitable[None]]  # sends the agent more of a stream, with its content type


class Route(Enum):
    GENERATION = auto()
    EMBEDDING = auto()
    LOOKUP = auto()  # a token count, or a list or description of models: agents get by without these


@dataclass(frozen=True)
class Request:
    route: Route
    method: str
    path: str
    query: Mapping[str, str] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes = b""
    api: Api | None = None  # None if we pass it on unread
    data: Json = field(default_factory=dict)  # empty unless the body is a JSON object
    summary: RequestSummary = field(default_factory=RequestSummary)

    @property
    def generates(self) -> bool:
        return self.route is Route.GENERATION

    @property
    def options_hash(self) -> str:
        """A hash of the query and the headers that can change the reply, or "" if there are none."""
        named = {name: value for name, value in self.headers.items() if name.endswith(("-beta", "-version"))}
        named |= {name: value for name, value in self.query.items() if name != "key"}
        return digest(named) if named else ""

    def with_data(self, data: Json) -> "Request":
        """Return the same request with another JSON body."""
        summary = self.api.summarize(self.path, data) if self.api else self.summary
        return dataclasses.replace(self, body=json.dumps(data).encode(), data=data, summary=summary)

    def with_model(self, model: str) -> "Request":
        """Return the same request for another model. Gemini's API names it in the path."""
        path = self.path.replace(f"models/{self.summary.model}:", f"models/{model.removeprefix('models/')}:")
        changed = dataclasses.replace(self, path=path, summary=dataclasses.replace(self.summary, model=model))
        return changed.with_data(self.data | {"model": model}) if path == self.path else changed

    def with_shortest_reply(self) -> "Request":
        data = self.api.with_shortest_reply(self.data) if self.api else self.data | {"max_tokens": 1}
        return self.with_data(data)

    def minimal(self) -> "Request":
        """Return the smallest request that tests whether the same model answers."""
        return self.with_data(self.api.minimal_request(self.data)) if self.api else self.with_shortest_reply()


@dataclass
class Response:
    """The result of one attempt. It is filled as it arrives, so a cancelled call keeps what it had."""

    started: float = field(default_factory=awake_time)
    status: int = 0
    content_type: str = "application/json"
    chunks: Chunks = field(default_factory=list)  # each with the seconds since `started`
    relayed: int = 0  # how many of the chunks the agent has
    reply: ParsedReply = field(default_factory=ParsedReply)
    decoder: "ReplyDecoder | None" = None  # None if we do not read this response
    error: ServerError | None = None
    has_ended: bool = False
    is_counted: bool = False  # its tokens are in the call log
    is_lent: bool = False  # it is another trial's recorded reply

    def begin(self, request: Request, status: int, content_type: str, first_chunk: bytes) -> bool:
        """Take the response's head, and return whether it is a stream, which the agent gets as it comes."""
        self.status, self.content_type = status, content_type
        by_lines = any(word in content_type for word in ("event-stream", "ndjson", "jsonl"))
        by_lines |= first_chunk.startswith((b"data:", b"event:"))
        if status == 200 and request.api:
            self.reply = request.api.Reply()
            self.decoder = ReplyDecoder(self.reply, by_lines=by_lines)
        return status == 200 and (by_lines or ":stream" in request.path)

    def add_chunk(self, data: bytes) -> None:
        """Store the next bytes of the body, and parse them."""
        self.chunks.append((awake_time() - self.started, data))
        if self.decoder:
            self.decoder.feed(data)

    async def relay_last_chunk(self, relay: Relay) -> None:
        self.relayed = len(self.chunks)
        await relay(self.content_type, self.chunks[-1][1])

    def end(self) -> None:
        self.has_ended = True
        if self.decoder and not self.reply.error:
            self.decoder.end()

    @property
    def body(self) -> bytes:
        return b"".join(chunk for _, chunk in self.chunks)

    @property
    def tokens(self) -> Tokens | None:
        """The tokens that the server reports. One that does not count them may report zeros."""
        tokens = self.reply.tokens
        return tokens if tokens and (tokens.input or tokens.output) else None


@dataclass(frozen=True)
class RefusalEvidence:
    """What we found when we tested whether a refusal is the agent's own."""

    control_failure: str = ""  # why the server did not answer a request like the last that it accepted
    is_refused_again: bool = False


@dataclass
class CallState:
    """An agent's call over all of its attempts. It is kept up to date, as the agent may give up any time."""

    request: Request
    relay: Relay
    response: Response = field(default_factory=Response)  # of the latest attempt
    evidence: RefusalEvidence | None = None
    is_evidence_reused: bool = False  # its refusal has the same words as one that was tested
    delay_reason: str = ""  # why an earlier attempt failed, or why the first had to wait
    waited: float = 0.0  # seconds, for its trial's slot
    is_finished: bool = False  # else it was cancelled
    asked_at: float = field(default_factory=time.time)


class MalformedReply(Exception):
    """A reply is not what its API promises. The message is the start of the bad part."""


class ReplyDecoder:
    """Splits a response's bytes into JSON events, and adds each to a `ParsedReply`.

    `by_lines` is for server-sent events and for JSON lines. Otherwise the body is one object or list.
    """

    def __init__(self, reply: ParsedReply, *, by_lines: bool) -> None:
        self._reply, self._by_lines = reply, by_lines
        self._pending = bytearray()
        self._event_name = b""
        self._event_data = b""  # the data lines that are not yet a whole JSON value
        self._has_events = self._is_done = False

    def feed(self, data: bytes) -> None:
        self._pending += data
        if self._by_lines and b"\n" in data:
            *lines, self._pending = self._pending.split(b"\n")
            for line in lines:
                self._read_line(bytes(line).strip())
                self._reply.complete |= self._is_done and self._has_events

    def end(self) -> None:
        if self._by_lines:
            self.feed(b"\n\n")
        else:
            self._add_events(parse_json(self._pending), bytes(self._pending))

    def _read_line(self, line: bytes) -> None:
        """Read one line of server-sent events, or one line of JSON."""
        name, _, payload = (b"data", b"", line) if line.startswith(b"{") else line.partition(b":")
        if name == b"event":
            self._event_name = payload.strip()
        elif name == b"data" and payload.strip() == b"[DONE]":
            self._is_done = True
        elif name in (b"data", b"error"):  # llama.cpp has sent its errors in a field of their own
            self._event_data += payload
            # Some servers leave out the blank line that ends an event, so each is taken once it is whole.
            if (event := parse_json(self._event_data)) is not None:
                has_error_field = isinstance(event, dict) and event.get("error")
                if b"error" in (name, self._event_name) and not has_error_field:
                    event = {"error": event}
                self._add_events(event, self._event_data)
                self._event_name = self._event_data = b""
                self._has_events = True
        elif not line:
            self._event_name = b""
            if self._event_data.strip():
                self._add_events(None, self._event_data)

    def _add_events(self, events: Any, source: bytes) -> None:
        """Add one event, or a list of them, to the reply. None stands for a `source` that is not JSON."""
        try:
            if events is None:
                raise ValueError
            for event in events if isinstance(events, list) else [events]:
                self._reply.add_event(event)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
            raise MalformedReply(source.strip()[:200].decode(errors="replace")) from None
