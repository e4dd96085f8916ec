"""The model server as the gateway sees it: one attempt at a request, and whether it still answers."""

import asyncio
import dataclasses
import json
import re
import time
from collections.abc import Callable, Mapping

import aiohttp

from panebench.gateway.apis import messages, responses
from panebench.gateway.apis.api import Garbled, Reading
from panebench.gateway.call import Answer, Relay, Request
from panebench.gateway.server_errors import Kind, Trouble, trouble_of
from panebench.host.clock import awake_time
from panebench.models import client
from panebench.models.endpoint import Endpoint
from panebench.models.key_masking import StreamRedactor
from panebench.text import one_line

MOST_REPLY_BYTES = 64 * 2**20
PROBE_PATIENCE = 60.0
LONGEST_PROBE = 600.0
# Ollama ends a reply with no last event once the model has given one token 30 times, white space apart.
_REPEATS = re.compile(r"\s{28}|\s*(\S{1,20}?)(?:\s*\1){27}")
LOOPED = "its stream ended while the model repeated one token"
_CUT_OFF = "its stream ended before the reply did"


class Server:
    """Shared by the channels to one endpoint."""

    def __init__(self, session: aiohttp.ClientSession, endpoint: Endpoint, throttle: "Throttle") -> None:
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
            cause = error.os_error if isinstance(error.os_error, ConnectionRefusedError) else error
            answer.trouble = self._fault(
                f"cannot connect to {error.host}:{error.port}: {client.describe_failure(cause)}"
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
        async with self._session.request(
            request.method,
            client.build_url(self._endpoint, request.path, request.body),
            params=client.build_query(self._endpoint, request.query),
            data=request.body or None,
            headers=client.build_headers(self._endpoint, request.path, request.headers),
            allow_redirects=False,  # a redirect would carry the key to another host
        ) as response:
            answer.status = response.status
            kind = response.headers.get("content-type", answer.content_type)
            is_stream = answer.open(request, response.status, kind, first := await response.content.readany())
            redactor, size, data = StreamRedactor(self._endpoint.secrets), 0, first
            while data:
                if (size := size + len(data)) > MOST_REPLY_BYTES:
                    message = f"its reply is over {MOST_REPLY_BYTES >> 20} MiB, the most that we take"
                    answer.trouble = self._fault(message, Kind.LASTING)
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


PATIENCE = 300.0
BACK_OFF = (1.0, 2.0, 4.0, 8.0, 15.0)  # where the server gives no hint; the last is repeated


class Throttle:
    def __init__(self, tell: Callable[[str | None], None]) -> None:
        """`tell` gets the server's words when the waiting starts, and None when it ends."""
        self._tell = tell
        self._since: float | None = None
        self._until = 0.0
        self._rounds = 0

    @property
    def is_on(self) -> bool:
        return time.monotonic() < self._until

    async def wait(self) -> None:
        while self.is_on:
            await asyncio.sleep(self._until - time.monotonic())

    def meet(self, trouble: Trouble, since: float) -> bool:
        """Whether it is worth waiting for, to a call that was first sent at `since`."""
        now = time.monotonic()
        self._rounds += not self.is_on
        wait = max(trouble.wait or BACK_OFF[min(self._rounds, len(BACK_OFF)) - 1], BACK_OFF[0] / 10)
        end = min(since, self._since or since) + PATIENCE
        if now >= end or (trouble.wait and now + wait > end):
            return False
        if self._since is None:
            self._since = now
            self._tell(trouble.said)
        self._until = max(self._until, min(now + wait, end))
        return True

    def ease(self) -> None:
        """The server has answered a call."""
        if self._since is not None and not self.is_on:
            self._since, self._rounds = None, 0
            self._tell(None)
