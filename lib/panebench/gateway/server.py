"""The model server as the gateway sees it: one attempt at a request, and whether it still answers."""

import asyncio
import dataclasses
import json
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

import aiohttp

from panebench.gateway.apis import messages, responses
from panebench.gateway.apis.api import Api, Asked, Garbled, Json, Reading
from panebench.gateway.framing import Decoder
from panebench.gateway.redactor import StreamRedactor
from panebench.gateway.throttle import Throttle
from panebench.gateway.trouble import Kind, Trouble, trouble_of
from panebench.host.clock import awake_time
from panebench.models import client
from panebench.models.endpoint import Endpoint
from panebench.text import one_line
from panebench.values import digest

MOST_REPLY_BYTES = 64 * 2**20
PROBE_PATIENCE = 60.0
LONGEST_PROBE = 600.0
# Ollama ends a reply with no last event once the model has given one token 30 times, white space apart.
_REPEATS = re.compile(r"\s{28}|\s*(\S{1,20}?)(?:\s*\1){27}")
LOOPED = "its stream ended while the model repeated one token"
_CUT_OFF = "its stream ended before the reply did"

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
    asked: Asked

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
        asked = self.api.asked(self.path, data) if self.api else self.asked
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


class Server:
    """Shared by the channels to one endpoint."""

    def __init__(self, session: aiohttp.ClientSession, endpoint: Endpoint, throttle: Throttle) -> None:
        self._session, self._endpoint, self.throttle = session, endpoint, throttle
        self._working = 0  # on calls of agents
        self._last_answer = 0.0

    async def attempt(self, request: Request, answer: Answer, relay: Relay | None = None) -> None:
        self._working += relay is not None
        try:
            await self._receive(request, answer, relay)
        except Garbled as error:
            answer.trouble = self._fault(f"its answer is garbage: {error}")
        except aiohttp.ClientConnectorError as error:
            answer.trouble = self._fault(
                f"cannot connect to {error.host}:{error.port}: {client.cause(error)}"
            )
        except Exception as error:  # our own bug too must be no grade
            if not (isinstance(error, aiohttp.ClientPayloadError) and _is_whole(answer.reading())):
                answer.trouble = self._fault(str(error) or type(error).__name__)
        finally:
            self._working -= relay is not None
        answer.has_ended = True
        if not answer.trouble and request.api:
            self._last_answer = awake_time()
            self.throttle.ease()

    def _fault(self, cause: str, kind: Kind = Kind.PASSING) -> Trouble:
        return Trouble(kind, one_line(self._endpoint.redact(cause), 300))

    async def _receive(self, request: Request, answer: Answer, relay: Relay | None) -> None:
        sent = (request.method, request.path, request.query, request.headers, request.body)
        async with client.send(self._session, self._endpoint, *sent) as response:
            answer.status = response.status
            kind = response.headers.get("content-type", answer.content_type)
            is_stream = answer.open(request, response.status, kind, first := await response.content.readany())
            redactor, size, data = StreamRedactor(self._endpoint.secrets), 0, first
            while data:
                if (size := size + len(data)) > MOST_REPLY_BYTES:
                    cause = f"its reply is over {MOST_REPLY_BYTES >> 20} MiB, the most that we take"
                    answer.trouble = self._fault(cause, Kind.LASTING)
                    return
                if not answer.add(redactor.feed(data)):
                    break
                if relay and is_stream:
                    answer.relayed = len(answer.chunks)
                    await relay(answer.content_type, answer.chunks[-1][1])
                data = await response.content.readany()
            answer.add(redactor.end())
            answer.trouble = _trouble(request, answer, {k.lower(): v for k, v in response.headers.items()})
            if answer.trouble and answer.status in (401, 403):
                said = f"{one_line(answer.trouble.said, 300)} {self._endpoint.key_advice}"
                answer.trouble = dataclasses.replace(answer.trouble, said=said)

    async def ask(self, request: Request, patience: float = 0.0) -> Answer:
        """A question of our own. While the server works for other trials, it may keep us waiting."""
        start = time.monotonic()
        while True:
            await self.throttle.wait()
            answer = await self._patiently(request, PROBE_PATIENCE + patience)
            trouble = answer.trouble
            if not (trouble and trouble.kind is Kind.THROTTLE and self.throttle.meet(trouble, start)):
                return answer

    async def _patiently(self, request: Request, patience: float) -> Answer:
        answer = Answer()
        attempt = asyncio.ensure_future(self.attempt(request, answer))
        try:
            while not (await asyncio.wait([attempt], timeout=patience))[0]:
                waited = awake_time() - answer.started
                is_busy = self._working or awake_time() - self._last_answer < patience
                if not is_busy or waited > LONGEST_PROBE:
                    return Answer(trouble=self._fault(f"no answer in {waited:.0f} s"))
            return answer
        finally:
            attempt.cancel()


def _is_whole(reading: Reading) -> bool:
    return reading.complete and not reading.error


def _trouble(request: Request, answer: Answer, headers: Mapping[str, str]) -> Trouble | None:
    if answer.status != 200:
        return trouble_of(answer.status, headers, answer.body[:100_000].decode(errors="replace"))
    if not answer.decoder:
        return None
    answer.end()
    reading = answer.reading()
    if reading.error:
        return trouble_of(200, headers, json.dumps(reading.error))
    if reading.complete:
        return None
    if _REPEATS.match((reading.reasoning + reading.text)[-2000:][::-1]):
        return Trouble(Kind.PASSING, LOOPED, may_be_unparsed=True)
    if "json" in answer.content_type and "ndjson" not in answer.content_type:
        raise Garbled(answer.body[:200].decode(errors="replace"))
    # In place of an error, Ollama's Chat stream ends on an empty chunk. Its Messages and Responses just end.
    hides_an_error = reading.ends_empty or (request.api in (messages, responses) and bool(answer.body))
    return Trouble(Kind.PASSING, _CUT_OFF, may_be_unparsed=hides_an_error)
