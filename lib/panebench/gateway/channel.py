"""One trial's channel to the model server: it handles each of the agent's calls from request to verdict."""

import asyncio
import logging
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from aiohttp import web

from panebench.gateway import slot_wait
from panebench.gateway.agent_request import Refused, find_route, read_request, without_web_tools
from panebench.gateway.blame import Outcome, UnservedRequests, blame_at_end, blame_so_far
from panebench.gateway.call import CallState, Request, Response, Route
from panebench.gateway.call_log import CallLog, Meter, is_same_model
from panebench.gateway.forwarding import Forwarder
from panebench.gateway.lending import Lender, RecordedCall
from panebench.gateway.params import ServerKind, why_ignored, with_params
from panebench.gateway.server_errors import ErrorKind, ServerError
from panebench.gateway.slot_wait import SlotWait, WaitAbandoned
from panebench.gateway.upstream import Server
from panebench.host.clock import Clock, awake_time
from panebench.models.key_masking import without_keys
from panebench.results.transcript import Loan
from panebench.text import one_line

_log = logging.getLogger(__name__)
_RELAY_DIED = "the relay from the container to the gateway died, so the agent could not reach its model."
_SUSPENDED = "the agent gave up a call to its model while the run was suspended."
_GAVE_UP = "the agent gave up a call that had waited {:.0f} s for other trials. --no-share avoids that wait."
# A tool call in a reply's text, which is how an agent that offers no tools gets one.
_WRITTEN_CALL = re.compile(r'```|</[\w:-]+>|\{\s*"|^\$ ', re.MULTILINE)
_NO_SERVER = b'{"error": {"message": "a replay has no server.", "type": "gateway"}}'

# Answers in a server's place, as the oracle does, with a content type and a body.
Responder = Callable[[Request], Awaitable[tuple[str, str]]]


@dataclass(frozen=True)
class ChannelConfig:
    """The settings that hold for each call of a trial."""

    context: int = 0
    params: Mapping[str, Any] = field(default_factory=dict)
    loan: Loan | None = None
    meter: Meter = field(default_factory=Meter)
    redact: Callable[[str], str] = str
    has_network: bool = True  # else the provider may not search or fetch for the agent either
    server: ServerKind = ServerKind.OTHER
    may_call: Callable[[str], bool] = lambda _: True  # another model. If not, the one under test answers.


class Channel:
    """Its methods run on the gateway's thread, and the trial's thread reads its attributes."""

    def __init__(
        self, upstream: Server | Responder | None, model: str, prefix: str, config: ChannelConfig
    ) -> None:
        """With no upstream, only the loan's replies can answer."""
        self._model, self._prefix, self._config = model, prefix, config
        server = upstream if isinstance(upstream, Server) else None
        self.lender = Lender(config.loan, config.redact) if config.loan else None
        self.call_log = CallLog(model, config.context, config.meter if server else Meter(), config.redact)
        self.unserved = UnservedRequests()
        self.clock = Clock()
        self.slot_wait = SlotWait(self.clock)
        self.url = ""
        self.calls_made = self.in_flight = 0
        self.first_activity: float | None = None  # on that clock: when the first model call arrived
        self.last_activity: float | None = None
        self.tool_asked_at: float | None = (
            None  # wall clock: the start of the last call, if it got a tool call
        )
        self.fault: str | None = None  # why the trial is an ERROR, as soon as that is certain
        self.over_budget: str | None = None
        self._forwarder = Forwarder(server, self.clock, self.call_log) if server else None
        self._responder = None if isinstance(upstream, Server) else upstream
        self._first_call_at = 0.0
        self._handlers: set[asyncio.Task[Any]] = set()
        self._gave_up_while_suspended = self._is_over = False

    async def handle(self, incoming: web.BaseRequest) -> web.StreamResponse:
        """Handle one HTTP request of the agent's."""
        task = asyncio.current_task()
        assert task is not None
        self._handlers.add(task)
        try:
            return await self._admit(incoming)
        except Refused as refused:
            if not refused.is_harmless:
                self.note_unserved(str(refused))
            return _error_response(refused.status, f"panebench's gateway: {refused}")
        except ConnectionError:  # the agent hung up
            raise
        except Exception as error:  # a bug of ours must not become a grade
            cause = one_line(self._config.redact(f"{type(error).__name__}: {error}"), 200)
            self.fault = self.fault or f"the gateway failed on a request of the agent's: {cause}"
            raise
        finally:
            self._handlers.discard(task)

    async def _admit(self, incoming: web.BaseRequest) -> web.StreamResponse:
        """Serve a request if the trial may still make it, and keep track of the generations in flight."""
        route, path = find_route(incoming, self._prefix)
        if self._is_over:
            return _error_response(503, "the trial is over.")
        if route is not Route.GENERATION:
            return await self._serve(incoming, route, path)
        if refusal := self._refuse_over_budget():
            return refusal
        self.in_flight += 1
        self.last_activity = self.clock()
        if self.first_activity is None:
            self.first_activity = self.last_activity
        began = awake_time()
        try:
            return await self._serve(incoming, route, path)
        except (asyncio.CancelledError, ConnectionError):
            awake_time()  # a reading makes the clock notice a suspension that has just ended
            if not self._is_over and (awake_time.last_resumed or 0) > began - 1:
                self._gave_up_while_suspended = True
            raise
        finally:
            self.last_activity = self.clock()
            self.in_flight -= 1

    def _refuse_over_budget(self) -> web.Response | None:
        """Return the answer to a generation if the run's budget allows no more."""
        if reason := self.call_log.meter.exhausted():
            self.over_budget = reason
            return _error_response(502, reason)
        return None

    async def _serve(self, incoming: web.BaseRequest, route: Route, path: str) -> web.StreamResponse:
        """Read a call, get it answered, deliver the answer to the agent, and record it."""
        request = self._rewrite(await read_request(incoming, route, path))
        recorded, waited = None, 0.0
        if self.lender and route is not Route.LOOKUP and not (recorded := self.lender.take(request)):
            waited = await self.slot_wait.wait()
            if request.generates and (refusal := self._refuse_over_budget()):
                return refusal
        stream = web.StreamResponse()
        call = CallState(request, partial(_relay, incoming, stream), waited=waited)
        number = self.calls_made
        self.calls_made += 1
        start, wall_start = self.clock(), time.time()
        _log.debug("call %d: %s %s", number, incoming.method, path.partition("?")[0])
        if number == 0:
            self._first_call_at = start
        try:
            await self._answer(call, recorded)
            call.is_finished = True
            return await _deliver(incoming, stream, call)
        finally:
            if route is not Route.LOOKUP:  # only now, so that the agent does not wait for it
                self._record(number, call, start, wall_start)

    def _rewrite(self, request: Request) -> Request:
        """Mask keys, and apply the trial's settings. If that changes nothing, the body keeps its bytes."""
        config = self._config
        asked = request.summary.model
        if request.generates and asked and not (is_same_model(asked, self._model) or config.may_call(asked)):
            request = request.with_model(self._model)
        data = without_keys(request.data)
        if request.generates and config.params:
            reason = why_ignored(config.params, config.server, request.api, data)
            if reason and self._forwarder:
                self.fault = self.call_log.ignored_param = reason
                raise Refused(400, reason)
            data = with_params(data, config.params, request.api)
        if request.generates and not config.has_network:  # last, since a param can switch a search on too
            data = without_web_tools(data)
        return request if data == request.data else request.with_data(data)

    async def _answer(self, call: CallState, recorded: RecordedCall | None) -> None:
        """Fill the call's response from a recorded reply, or else from the server or the responder."""
        request = call.request
        if self.lender and recorded:
            try:
                await self.lender.replay(recorded, call)
            finally:  # a later refusal is tested against what the server accepted before
                if self._forwarder and request.generates and recorded.call.outcome == "answered":
                    self._forwarder.note_accepted(call)
        elif self._forwarder:
            await self._forwarder.forward(call)
        elif self._responder:
            call.response = await _ask_responder(self._responder, request)
        else:
            error = ServerError(ErrorKind.PERMANENT, "a replay has no server")
            call.response = Response(status=404, chunks=[(0.0, _NO_SERVER)], error=error, has_ended=True)

    def _record(self, number: int, call: CallState, start: float, wall_start: float) -> None:
        """Log a call that has ended, and see whether it makes the trial an ERROR."""
        secs = max(0.0, self.clock() - start)
        facts = self.call_log.add_call(number, call, start - self._first_call_at, secs)
        _log.debug("call %d: %s, HTTP %s, %.2f s", number, facts.outcome.name, call.response.status, secs)
        self.unserved.add_call(call.request, call.response.status, facts)
        if call.request.generates and not self.call_log.is_auxiliary(facts):
            reply = call.response.reply
            has_written_call = not call.request.summary.tools and _WRITTEN_CALL.search(reply.text)
            self.tool_asked_at = wall_start if reply.calls or has_written_call else None
            was_given_up = facts.outcome is Outcome.CANCELLED and not self.slot_wait.is_time_up
            if was_given_up and call.waited > slot_wait.NOTABLE_WAIT:
                self.fault = self.fault or _GAVE_UP.format(call.waited)
        if call.request.generates and self._forwarder:
            self._forwarder.note_outcome(call, facts)
        self.fault = self.fault or blame_so_far(self.call_log.calls)

    def check_slot_wait(self) -> None:
        """Raise if the trial waits for its slot in vain. The trial's thread calls this."""
        self.slot_wait.raise_failure()
        if self.slot_wait.is_abandoned:
            assert self.lender and self.lender.parted_at
            raise WaitAbandoned(self.lender.parted_at)

    def note_unserved(self, reason: str) -> None:
        """Record that we refused a request, or could not read it."""
        if not self._is_over:
            self.unserved.add_refusal(self.calls_made, self._config.redact(reason))

    def note_tunnel_end(self) -> None:
        """Record that the agent's container has lost its way to us. Any thread may call this."""
        if not self._is_over:
            self.fault = self.fault or _RELAY_DIED

    async def cancel(self) -> None:
        """Take no more calls, and end those in flight."""
        self._is_over = True
        handlers = list(self._handlers)
        for handler in handlers:
            handler.cancel()
        await asyncio.gather(*handlers, return_exceptions=True)

    async def conclude(self) -> str | None:
        """End the calls, gather the evidence that is still missing, and return any reason for an ERROR."""
        await self.cancel()
        if self.fault:
            return self.fault
        if self._gave_up_while_suspended:
            return _SUSPENDED
        probe_failure = await self._forwarder.gather_last_evidence() if self._forwarder else ""
        calls = self.call_log.calls
        return self.fault or blame_at_end(self._model, calls, self.unserved.reason(calls), probe_failure)


async def _ask_responder(responder: Responder, request: Request) -> Response:
    """Return the responder's answer. Its `LookupError` says why it cannot serve this agent."""
    try:
        content_type, text = await responder(request)
    except LookupError as error:
        return Response(error=ServerError(ErrorKind.PERMANENT, str(error.args[0])), has_ended=True)
    response, body = Response(), text.encode()
    response.begin(request, 200, content_type, body)
    response.add_chunk(body)
    response.end()
    return response


async def _relay(
    incoming: web.BaseRequest, stream: web.StreamResponse, content_type: str, data: bytes
) -> None:
    """Send the agent the next chunk of a stream."""
    try:
        if not stream.prepared:
            stream.headers["content-type"] = content_type
            await stream.prepare(incoming)
        await stream.write(data)
    except ConnectionError:  # the agent hung up, not the server
        raise asyncio.CancelledError from None


async def _deliver(
    incoming: web.BaseRequest, stream: web.StreamResponse, call: CallState
) -> web.StreamResponse:
    """Send the agent what it lacks of the response. A failure of the server becomes a 502."""
    response = call.response
    failure = response.error
    is_failed_lookup = call.request.route is Route.LOOKUP and response.status >= 400
    if is_failed_lookup or (failure and failure.kind in (ErrorKind.REFUSAL, ErrorKind.UNPARSED)):
        failure = None  # the agent gets these as they are
    with suppress(ConnectionError):
        if stream.prepared and failure and incoming.transport:
            incoming.transport.abort()  # a clean end would pass for a whole reply
        elif stream.prepared:
            await stream.write_eof(b"".join(chunk for _, chunk in response.chunks[response.relayed :]))
        else:
            if failure:
                stream = _error_response(502, f"the model server failed: {failure.message}")
            else:
                headers = {"content-type": response.content_type}
                stream = web.Response(status=response.status, body=response.body, headers=headers)
            await stream.prepare(incoming)
            await stream.write_eof()
    return stream


def _error_response(status: int, message: str) -> web.Response:
    return web.json_response({"error": {"message": message, "type": "gateway"}}, status=status)
