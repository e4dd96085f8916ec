"""The connection to one model server: single attempts at a request, probes of our own, and its throttle."""

import asyncio
import dataclasses
import json
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

import aiohttp

from panebench.gateway.apis import messages, ollama, responses
from panebench.gateway.apis.api import pick_keys
from panebench.gateway.call import MalformedReply, Relay, Request, Response, Route
from panebench.gateway.server_errors import LOOPED, ErrorKind, ServerError, classify_error
from panebench.host.clock import awake_time
from panebench.models import client
from panebench.models.endpoint import Endpoint
from panebench.models.key_masking import StreamRedactor
from panebench.models.ollama import find_entry
from panebench.text import one_line
from panebench.values import as_dict, parse_json

MAX_REPLY_BYTES = 64 * 2**20
PROBE_TIMEOUT = 60.0
LONGEST_PROBE = 600.0  # while the server is busy with other trials
THROTTLE_TIMEOUT = 300.0
BACK_OFF = (1.0, 2.0, 4.0, 8.0, 15.0)  # where a throttling server gives no hint; the last is repeated
RUNNER_SETTLE_SECS = 0.1  # Ollama sets a runner's expiry just after a reply has ended
# Ollama ends a reply with no last event once the model has given one token 30 times, white space apart.
_REPEATS = re.compile(r"\s{28}|\s*(\S{1,20}?)(?:\s*\1){27}")


class Throttle:
    """A server's rate limit, which all of its trials wait out together."""

    def __init__(self, on_change: Callable[[str | None], None]) -> None:
        """`on_change` gets the server's message when the waiting starts, and None when it ends."""
        self._on_change = on_change
        self._since: float | None = None
        self._until = 0.0
        self._rounds = 0

    @property
    def is_on(self) -> bool:
        return time.monotonic() < self._until

    async def wait(self) -> None:
        while self.is_on:
            await asyncio.sleep(self._until - time.monotonic())

    def extend(self, error: ServerError, first_sent: float) -> bool:
        """Start or prolong the wait, or return False if a call that was `first_sent` then should give up."""
        now = time.monotonic()
        if not self.is_on:
            self._rounds += 1
        wait = max(error.retry_after or BACK_OFF[min(self._rounds, len(BACK_OFF)) - 1], BACK_OFF[0] / 10)
        deadline = min(first_sent, self._since or first_sent) + THROTTLE_TIMEOUT
        if now >= deadline or (error.retry_after and now + wait > deadline):
            return False
        if self._since is None:
            self._since = now
            self._on_change(error.message)
        self._until = max(self._until, min(now + wait, deadline))
        return True

    def note_success(self) -> None:
        """End the throttling, if its wait is over, since the server has answered a call."""
        if self._since is not None and not self.is_on:
            self._since = None
            self._rounds = 0
            self._on_change(None)


class Server:
    """A model server, shared by all channels to one endpoint. Use it only on the gateway's event loop."""

    def __init__(self, endpoint: Endpoint, on_throttle: Callable[[str | None], None]) -> None:
        self._endpoint = endpoint
        self.throttle = Throttle(on_throttle)
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=2),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=20),
            cookie_jar=aiohttp.DummyCookieJar(),
            trust_env=not endpoint.is_local,  # whether the host's proxy settings apply
        )
        self._agent_calls = 0  # in flight
        self._last_success = 0.0

    async def attempt(self, request: Request, response: Response, relay: Relay | None = None) -> None:
        """Send a request once and fill `response`, with its `error` if anything goes wrong."""
        self._agent_calls += relay is not None
        try:
            await self._send(request, response, relay)
        except MalformedReply as error:
            response.error = self._make_error(f"its answer is garbage: {error}")
        except aiohttp.ClientConnectorError as error:
            is_refused = isinstance(error.os_error, ConnectionRefusedError)
            cause = client.describe_failure(error.os_error if is_refused else error)
            response.error = self._make_error(f"cannot connect to {error.host}:{error.port}: {cause}")
        except Exception as error:  # a bug of ours must not become a grade either
            is_whole = response.reply.complete and not response.reply.error
            if not (is_whole and isinstance(error, aiohttp.ClientPayloadError)):
                response.error = self._make_error(str(error) or type(error).__name__)
        finally:
            self._agent_calls -= relay is not None
        response.has_ended = True
        if not response.error and request.api:
            self._last_success = awake_time()
            self.throttle.note_success()

    async def _send(self, request: Request, response: Response, relay: Relay | None) -> None:
        """Send the request and read the response, masking keys in it and relaying it if it is a stream."""
        async with self.session.request(
            request.method,
            client.build_url(self._endpoint, request.path, request.data.get("model")),
            params=client.build_query(self._endpoint, request.query),
            data=request.body or None,
            headers=client.build_headers(self._endpoint, request.path, request.headers),
            allow_redirects=False,  # a redirect would carry the key to another host
        ) as incoming:
            response.status = incoming.status
            headers = {name.lower(): value for name, value in incoming.headers.items()}
            content_type = incoming.headers.get("content-type", response.content_type)
            data = await incoming.content.readany()
            is_stream = response.begin(request, incoming.status, content_type, data)
            redactor = StreamRedactor(self._endpoint.secrets)
            size = 0
            while data:
                size += len(data)
                if size > MAX_REPLY_BYTES:
                    cause = f"its reply is over {MAX_REPLY_BYTES >> 20} MiB, the most that we take"
                    response.error = self._make_error(cause, ErrorKind.PERMANENT)
                    return
                response.add_chunk(redactor.feed(data))
                if response.reply.error:
                    break
                if relay and is_stream:
                    await response.relay_last_chunk(relay)
                data = await incoming.content.readany()
            response.add_chunk(redactor.end())
            response.error = _find_error(request, response, headers)
            if response.error and response.status in (401, 403):
                message = f"{one_line(response.error.message, 300)} {self._endpoint.key_advice}"
                response.error = dataclasses.replace(response.error, message=message)

    def _make_error(self, cause: str, kind: ErrorKind = ErrorKind.TRANSIENT) -> ServerError:
        return ServerError(kind, one_line(self._endpoint.redact(cause), 300))

    async def probe(self, request: Request, extra_secs: float = 0.0) -> Response:
        """Send a request of our own, wait out any throttle, and return the response."""
        first_sent = time.monotonic()
        while True:
            await self.throttle.wait()
            response = await self._attempt_with_timeout(request, PROBE_TIMEOUT + extra_secs)
            error = response.error
            if not (error and error.kind is ErrorKind.THROTTLE and self.throttle.extend(error, first_sent)):
                return response

    async def _attempt_with_timeout(self, request: Request, timeout: float) -> Response:
        """Make one attempt. The timeout starts again as long as the server works for other trials."""
        response = Response()
        attempt = asyncio.ensure_future(self.attempt(request, response))
        try:
            while not (await asyncio.wait([attempt], timeout=timeout))[0]:
                waited = awake_time() - response.started
                is_busy = self._agent_calls or awake_time() - self._last_success < timeout
                if not is_busy or waited > LONGEST_PROBE:
                    return Response(error=self._make_error(f"no answer in {waited:.0f} s"))
            return response
        finally:
            attempt.cancel()

    async def has_runner_survived(self, broken: Request) -> bool | None:
        """Return whether Ollama's runner process survived a reply that just broke off. None if unknown.

        Ollama's Chat, Messages and Responses streams cannot carry an error. They just end, both when the
        model writes a tool call that Ollama cannot parse and when the runner dies. Ollama starts a new runner
        for the next request, so an answer to that proves nothing, and its API gives no process id.

        But /api/ps gives each runner's `expires_at`, to the nanosecond, which is set only when it goes idle.
        So we read it, make the model work, and read it again meanwhile. Only the same runner gives the same
        value. A runner that has been busy ever since it started gives a new value each time.
        """
        await asyncio.sleep(RUNNER_SETTLE_SECS)
        before = await self._runner_expiry(broken)
        # Do not wait for the value to settle: that could be on a runner that another trial has started since.
        if not before or before != await self._runner_expiry(broken):
            return None
        response = Response()
        during = ""

        async def read_expiry_and_stop(_content_type: str, _data: bytes) -> None:
            nonlocal during
            if not response.reply.complete:
                during = await self._runner_expiry(broken)
            raise ConnectionAbortedError("the rest of this reply is not needed")

        with suppress(TimeoutError):
            async with asyncio.timeout(LONGEST_PROBE):
                await self.attempt(_long_ollama_request(broken), response, read_expiry_and_stop)
        return during == before if during else None

    async def _runner_expiry(self, request: Request) -> str:
        """Return the `expires_at` of Ollama's runner for the request's model, or "" if none is listed."""
        response = await self.probe(Request(Route.LOOKUP, "GET", "api/ps"))
        runner = find_entry(parse_json(response.body), request.summary.model or "")
        return str(runner.get("expires_at") or "")


def _long_ollama_request(like: Request) -> Request:
    """Make a request that keeps a model at work. Other options than the agent's would start a new runner."""
    own = pick_keys(like.data, "options", "keep_alive") if like.api is ollama else {}
    options = as_dict(own.get("options")) | {"num_predict": 256, "temperature": 0, "stop": []}
    counting = {"prompt": "1, 2, 3, 4, 5, 6, 7,", "raw": True, "stream": True}
    headers = {"content-type": "application/json"}
    empty = Request(Route.GENERATION, "POST", "api/generate", headers=headers, api=ollama)
    return empty.with_data(own | counting | {"model": like.summary.model or "", "options": options})


def _find_error(request: Request, response: Response, headers: Mapping[str, str]) -> ServerError | None:
    """End a response that has arrived, and return what is wrong with it, if anything."""
    if response.status != 200:
        return classify_error(response.status, headers, response.body[:100_000].decode(errors="replace"))
    if not response.decoder:
        return None
    response.end()
    reply = response.reply
    if reply.error:
        return classify_error(200, headers, json.dumps(reply.error))
    if reply.complete:
        return None
    if _REPEATS.match((reply.reasoning + reply.text)[-2000:][::-1]):
        return ServerError(ErrorKind.TRANSIENT, LOOPED, may_be_unparsed=True)
    if "json" in response.content_type and "ndjson" not in response.content_type:
        raise MalformedReply(response.body[:200].decode(errors="replace"))
    # In place of an error, Ollama's Chat stream ends on an empty chunk. Its Messages and Responses just end.
    hides_error = reply.ends_empty or (request.api in (messages, responses) and bool(response.body))
    message = "its stream ended before the reply did"
    return ServerError(ErrorKind.TRANSIENT, message, may_be_unparsed=hides_error)
