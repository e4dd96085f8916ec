"""Takes a reply's bytes apart into JSON objects, and has its API read them. Pure."""

import dataclasses
import json
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from panebench.gateway.apis.api import Api, Garbled, Json, Reading, RequestSummary
from panebench.gateway.server_errors import Trouble
from panebench.host.clock import awake_time
from panebench.values import digest

_FAILURE = re.compile(rb'(?<!\\)"(?:\w*error|response\.failed|cancelled|abort|insufficient_system_resource)"')


class Decoder:
    """`by_lines` is for server-sent events and for JSON lines. Else the body is one object or list."""

    def __init__(self, api: Api, *, by_lines: bool) -> None:
        self._reader, self._by_lines = api.reader(), by_lines
        self._pending = bytearray()
        self._event, self._data = b"", b""  # the name, and the lines that are not yet a whole value
        self._has_events = self._is_done = False
        self.may_have_failed = False  # a cheap sign that `reading` is worth a look

    def feed(self, data: bytes) -> None:
        self._pending += data
        if self._by_lines and b"\n" in data:
            *lines, self._pending = self._pending.split(b"\n")
            for line in lines:
                self._line(bytes(line).strip())

    def end(self) -> None:
        if self._by_lines:
            self.feed(b"\n\n")
        else:
            self._take(_parsed(body := bytes(self._pending)), body)

    def reading(self) -> Reading:
        reading = self._reader.reading()
        reading.complete |= self._is_done and self._has_events
        return reading

    def _line(self, line: bytes) -> None:
        # llama.cpp has sent its errors in a field of their own.
        name, _, payload = (b"data", b"", line) if line.startswith(b"{") else line.partition(b":")
        if name == b"event":
            self._event = payload.strip()
        elif name == b"data" and payload.strip() == b"[DONE]":
            self._is_done = True
        elif name in (b"data", b"error"):
            self._data += payload
            # Some servers leave out the blank line that ends an event, so each is taken once it is whole.
            if (event := _parsed(self._data)) is not None:
                is_error = b"error" in (name, self._event) and not (
                    isinstance(event, dict) and event.get("error")
                )
                self.may_have_failed |= is_error
                self._take({"error": event} if is_error else event, self._data)
                self._data, self._event, self._has_events = b"", b"", True
        elif not line:
            self._event = b""
            if self._data.strip():
                self._take(None, self._data)

    def _take(self, events: Any, payload: bytes) -> None:
        self.may_have_failed |= bool(_FAILURE.search(payload))
        try:
            if events is None:
                raise Garbled
            for event in events if isinstance(events, list) else [events]:
                self._reader.take(event)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError, Garbled):
            raise Garbled(payload.strip()[:200].decode(errors="replace")) from None


def _parsed(payload: bytes) -> Any:
    try:
        return json.loads(payload)
    except (ValueError, RecursionError):
        return None


Relay = Callable[[str, bytes], Awaitable[None]]  # a stream's content type, and more of it


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: Mapping[str, str]
    headers: Mapping[str, str]
    body: bytes
    api: Api | None  # none: we pass it on unread
    data: Json  # empty unless the body is a JSON object
    asked: RequestSummary

    @property
    def options(self) -> str:
        """A hash of what bears on its reply, beside its path and body."""
        named = {name: value for name, value in self.headers.items() if name.endswith(("-beta", "-version"))}
        named |= {name: value for name, value in self.query.items() if name != "key"}
        return digest(named) if named else ""

    def shortened(self) -> "Request":
        return self.with_data(self.api.shortened(self.data) if self.api else self.data | {"max_tokens": 1})

    def greeting(self) -> "Request":
        return self.with_data(self.api.greeting(self.data)) if self.api else self.shortened()

    def with_data(self, data: Json) -> "Request":
        asked = self.api.summarize(self.path, data) if self.api else self.asked
        return dataclasses.replace(self, body=json.dumps(data).encode(), data=data, asked=asked)


@dataclass
class Answer:
    """Filled as it comes, so that a call which is cancelled leaves what it had."""

    started: float = field(default_factory=awake_time)
    status: int = 0
    content_type: str = "application/json"
    chunks: list[tuple[float, bytes]] = field(default_factory=list)  # each with the seconds since `started`
    relayed: int = 0  # how many of them the agent has
    decoder: Decoder | None = None
    trouble: Trouble | None = None
    has_ended: bool = False
    is_counted: bool = False
    is_lent: bool = False

    def open(self, request: Request, status: int, content_type: str, first: bytes) -> bool:
        """Whether it is a stream, which the agent gets as it comes."""
        self.status, self.content_type = status, content_type
        by_lines = any(word in content_type for word in ("event-stream", "ndjson", "jsonl"))
        by_lines |= first.startswith((b"data:", b"event:"))
        if status == 200 and request.api:
            self.decoder = Decoder(request.api, by_lines=by_lines)
        return status == 200 and (by_lines or ":stream" in request.path)

    def add(self, data: bytes) -> bool:
        """False once the reply holds an error."""
        self.chunks.append((awake_time() - self.started, data))
        if decoder := self.decoder:
            decoder.feed(data)
            if decoder.may_have_failed:
                decoder.may_have_failed = False
                return decoder.reading().error is None
        return True

    def end(self) -> None:
        self.has_ended = True
        if self.decoder and not self.reading().error:
            self.decoder.end()

    @property
    def body(self) -> bytes:
        return b"".join(chunk for _, chunk in self.chunks)

    def reading(self) -> Reading:
        reading = self.decoder.reading() if self.decoder else Reading()
        if reading.tokens and not (reading.tokens.input or reading.tokens.output):  # it did not count
            reading.tokens = None
        return reading


RETRY_WAITS = (0.5, 1.5, 3.0)


@dataclass(frozen=True)
class Evidence:
    silence: str  # why the server did not answer a request like the last that it took
    is_refused_again: bool


@dataclass
class Forwarded:
    """Filled as the call goes on, since the agent may give it up at any moment."""

    answer: Answer = field(default_factory=Answer)  # of the latest attempt
    evidence: Evidence | None = None  # on its refusal
    setback: str = ""  # why an earlier attempt failed, or why the first had to wait
    is_taken_on_trust: bool = False  # its refusal has the words of one that was tested
    is_settled: bool = False  # else it was cancelled
    first: float = field(default_factory=time.monotonic)
    waits: list[float] = field(default_factory=lambda: list(RETRY_WAITS))  # before the attempts that are left
