"""One trial's channel to the model server: it takes the agent's calls, and has them judged."""

import asyncio
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

from panebench.gateway.agent_request import Refused, Route, read_request, route_of, without_web_tools
from panebench.gateway.blame import Outcome, Seen, Unserved, blame, unmended
from panebench.gateway.call import Answer, Evidence, Forwarded, Relay, Request
from panebench.gateway.call_log import CallLog, Meter, Unlimited
from panebench.gateway.forwarding import Forwarder
from panebench.gateway.lending import Lender
from panebench.gateway.params import ServerKind, why_ignored, with_params
from panebench.gateway.server_errors import Kind, Trouble
from panebench.gateway.upstream import Server
from panebench.host.clock import Clock, awake_time
from panebench.host.processes import ticks_now
from panebench.models.key_masking import without_keys
from panebench.results.transcript import Loan
from panebench.text import one_line

LIFELINE = "/panebench-relay"  # the relay holds a request to it open for as long as it lives
_WRITTEN_CALL = re.compile(r'```|</[\w:-]+>|\{\s*"|^\$ ', re.MULTILINE)  # for an agent that offers no tools
_NO_SERVER = b'{"error": {"message": "a replay has no server.", "type": "gateway"}}'

Responder = Callable[[Any], dict[str, Any]]  # answers in a server's place


@dataclass(frozen=True)
class ChannelConfig:
    """What holds for each call of a trial."""

    context: int = 0
    params: Mapping[str, Any] = field(default_factory=dict)
    loan: Loan | None = None
    meter: Meter = field(default_factory=Unlimited)
    redact: Callable[[str], str] = str
    has_network: bool = True  # else the provider may not search or fetch for the agent either
    server: ServerKind = ServerKind.OTHER


class Channel:
    """Written on the gateway's thread and read on the trial's."""

    def __init__(
        self, upstream: Server | Responder | None, model: str, prefix: str, config: ChannelConfig
    ) -> None:
        """With no upstream, a loan is all that answers."""
        self._model, self._prefix, self._config = model, prefix, config
        self._meter = meter = config.meter if isinstance(upstream, Server) else Unlimited()
        self.lender = Lender(config.loan) if config.loan else None
        self.call_log = call_log = CallLog(model, config.context, meter, config.redact)
        self.url = ""
        self.clock = Clock()
        self.in_flight = 0
        self.first_activity: float | None = None  # on that clock: when the first model call arrived
        self.last_activity: float | None = None
        self.tool_asked_at: int | None = None  # in ticks: the start of the last call, if it got a tool call
        self.fault: str | None = None  # why the trial is an ERROR, as soon as that is certain
        self.over_budget: str | None = None
        self._upstream = (
            Forwarder(upstream, self.clock, call_log.count, meter)
            if isinstance(upstream, Server)
            else upstream
        )
        self._made, self._first = 0, 0.0
        self._unproven: dict[str, Request] = {}  # by the server's words: refused before it had taken any
        self._unanswered: dict[str | None, Request] = {}  # by model: its last call, if that leaves a doubt
        self.unserved = Unserved()
        self._handlers: set[asyncio.Task[Any]] = set()
        self._has_relay = self._lost_relay = self._was_absent = self._is_over = False

    @property
    def calls_made(self) -> int:
        return self._made

    async def cancel(self) -> None:
        """Take no more calls, and end those in flight."""
        self._is_over = True
        handlers = list(self._handlers)
        for handler in handlers:
            handler.cancel()
        await asyncio.gather(*handlers, return_exceptions=True)

    async def conclude(self) -> str | None:
        """Gather what evidence is still missing. Gives the reason for an ERROR."""
        await self.cancel()
        silence = ""
        if not self.fault and isinstance(forwarder := self._upstream, Forwarder):
            for request in self._unanswered.values():
                silence = silence or await forwarder.silence(request)
            for said in {note.said for note in unmended(self.call_log.notes)} & self._unproven.keys():
                if forwarder.has_taken_one:
                    why = await forwarder.control(self._unproven[said], said)
                    again = not why and await forwarder.is_refused(self._unproven[said])
                    self.call_log.add_evidence(said, Evidence(why, again))
            if (doubtful := self.call_log.doubtful) and await forwarder.skips_the_start(*doubtful[1:]):
                self.call_log.add_overflow(doubtful[0], "the server drops its first message")
        unserved = self.unserved.reason()
        seen = Seen(
            self._model, self.call_log.notes, True, self._lost_relay, silence, self._was_absent, unserved
        )
        return self.fault or blame(seen)

    async def handle(self, incoming: web.BaseRequest) -> web.StreamResponse:
        task = asyncio.current_task()
        assert task is not None
        self._handlers.add(task)
        try:
            if incoming.path == LIFELINE and not self._prefix and not self._has_relay:
                await self._watch_relay()
            return await self._route(incoming)
        except Refused as refused:
            if not refused.is_harmless:
                self.note_unserved(str(refused))
            return error_response(refused.status, f"panebench's gateway: {refused}")
        except ConnectionError:  # the agent hung up
            raise
        except Exception as error:  # a bug of ours must not become a grade
            cause = one_line(self._config.redact(f"{type(error).__name__}: {error}"), 200)
            self.fault = self.fault or f"the gateway failed on a request of the agent's: {cause}"
            raise
        finally:
            self._handlers.discard(task)

    def note_unserved(self, reason: str) -> None:
        """Record that we refused a request, or could not read it."""
        if not self._is_over:
            self.unserved.add_refusal(self._made, self._config.redact(reason))

    async def _watch_relay(self) -> None:
        self._has_relay = True
        try:
            await asyncio.Future()
        finally:
            self._lost_relay = not self._is_over
            self._judge()

    def _judge(self) -> None:
        self.fault = self.fault or blame(Seen(self._model, self.call_log.notes, lost_relay=self._lost_relay))

    async def _route(self, incoming: web.BaseRequest) -> web.StreamResponse:
        route, path = route_of(incoming, self._prefix)
        generates, matters = route is Route.GENERATION, route is not Route.LOOKUP
        if self._is_over:
            return error_response(503, "the trial is over.")
        if generates and (reason := self._meter.exhausted()):
            self.over_budget = reason
            return error_response(502, reason)
        self.in_flight += generates
        self.last_activity = self.clock() if generates else self.last_activity
        self.first_activity = self.last_activity if self.first_activity is None else self.first_activity
        began = awake_time()
        try:
            request = self._rewritten(await read_request(incoming, route, path), generates=generates)
            return await self._call(incoming, request, generates=generates, matters=matters)
        except (asyncio.CancelledError, ConnectionError):
            awake_time()
            self._was_absent |= generates and not self._is_over and (awake_time.last_resumed or 0) > began - 1
            raise
        finally:
            self.last_activity = self.clock() if generates else self.last_activity
            self.in_flight -= generates

    def _rewritten(self, request: Request, *, generates: bool) -> Request:
        """Mask keys, and apply the trial's config. If that changes nothing, the body stays byte for byte."""
        data, config = without_keys(request.data), self._config
        if generates and config.params:
            reason = why_ignored(config.params, config.server, request.api, data)
            if reason and isinstance(self._upstream, Forwarder):
                self.fault = self.call_log.ignored_param = reason
                raise Refused(400, reason)
            data = with_params(data, config.params, request.api)
        if generates and not config.has_network:  # last, since a param can switch a search on too
            data = without_web_tools(data)
        return request if data == request.data else request.with_data(data)

    async def _call(
        self, incoming: web.BaseRequest, request: Request, *, generates: bool, matters: bool
    ) -> web.StreamResponse:
        """Agents get by without the calls that do not matter, so those pass as they are."""
        call, stream, start = Forwarded(), web.StreamResponse(), self.clock()
        number, self._made = self._made, self._made + 1
        self._first, ticks = self._first if number else start, ticks_now()

        async def relay(content_type: str, data: bytes) -> None:
            try:
                if not stream.prepared:
                    stream.headers["content-type"] = content_type
                    await stream.prepare(incoming)
                await stream.write(data)
            except ConnectionError:  # the agent hung up, not the server
                raise asyncio.CancelledError from None

        try:
            await self._answer(request, call, relay, generates=generates, matters=matters)
            call.is_settled = True
            return await deliver(incoming, stream, call.answer, matters=matters)
        finally:
            # Only now, so that the agent does not wait for it.
            if matters:
                times = (start - self._first, max(0.0, self.clock() - start))
                note = self.call_log.enter(number, request, call, *times, generates=generates)
                self.unserved.add_call(number, request, call.answer.status, note, generates=generates)
                if generates and not self.call_log.is_aside(note):
                    self.tool_asked_at = ticks if _asks_for_a_tool(request, call) else None
                self._follow_up(request, note.outcome if generates else None, note.said, call)

    async def _answer(
        self, request: Request, call: Forwarded, relay: Relay, *, generates: bool, matters: bool
    ) -> None:
        upstream = self._upstream
        if self.lender and matters and (recorded := self.lender.take(request)):
            try:
                await self.lender.play(recorded, request, call, relay)
            finally:  # a later refusal is tested against what the server took before
                if generates and recorded.call.outcome == "answered" and isinstance(upstream, Forwarder):
                    upstream.note_taken(request, call.answer)
        elif isinstance(upstream, Forwarder):
            await upstream.forward(request, call, relay, generates=generates, matters=matters)
        elif upstream:
            _play(upstream, request, call)
        else:
            call.answer = Answer(status=404, chunks=[(0.0, _NO_SERVER)], has_ended=True)
            call.answer.trouble = Trouble(Kind.LASTING, "a replay has no server")

    def _follow_up(self, request: Request, outcome: Outcome | None, said: str, call: Forwarded) -> None:
        if outcome is Outcome.REFUSED and not call.evidence:
            self._unproven[said] = request
        elif (outcome is Outcome.CANCELLED and not call.answer.is_lent) or call.is_taken_on_trust:
            self._unanswered[request.asked.model] = request
        elif outcome is Outcome.ANSWERED:
            self._unanswered.pop(request.asked.model, None)
        self._judge()


def _asks_for_a_tool(request: Request, call: Forwarded) -> bool:
    reading = call.answer.reading()
    return bool(reading.calls) or (not request.asked.tools and bool(_WRITTEN_CALL.search(reading.text)))


def _play(script: Responder, request: Request, call: Forwarded) -> None:
    answer = call.answer
    answer.has_ended = True
    try:
        body = json.dumps(script(request.data)).encode()
    except LookupError as error:
        answer.trouble = Trouble(Kind.LASTING, str(error.args[0]))
        return
    answer.open(request, 200, answer.content_type, body)
    answer.add(body)
    answer.end()


async def deliver(
    incoming: web.BaseRequest, stream: web.StreamResponse, answer: Answer, *, matters: bool
) -> web.StreamResponse:
    trouble = answer.trouble
    is_fault = (
        trouble and trouble.kind not in (Kind.REFUSAL, Kind.UNPARSED) and (matters or answer.status < 400)
    )
    with suppress(ConnectionError):
        if stream.prepared and is_fault and incoming.transport:
            incoming.transport.abort()  # a clean end would pass for a whole reply
        elif stream.prepared:
            await stream.write_eof(b"".join(chunk for _, chunk in answer.chunks[answer.relayed :]))
        else:
            stream = web.Response(
                status=answer.status, body=answer.body, headers={"content-type": answer.content_type}
            )
            if trouble and is_fault:
                stream = error_response(502, f"the model server failed: {trouble.said}")
            await stream.prepare(incoming)
            await stream.write_eof()
    return stream


def error_response(status: int, message: str) -> web.Response:
    return web.json_response({"error": {"message": message, "type": "gateway"}}, status=status)
