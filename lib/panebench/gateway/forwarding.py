"""Gets a trial's calls answered by the server, and gathers the evidence that `blame` needs when one fails.

A throttle is waited out, a transient error is retried, and a refusal is tested with probes of our own.
"""

import asyncio
import time

from panebench.gateway import upstream
from panebench.gateway.apis.api import omit_keys
from panebench.gateway.blame import CallFacts, Outcome, unrecovered_calls
from panebench.gateway.call import CallState, RefusalEvidence, Request, Response, Route
from panebench.gateway.call_log import CallLog
from panebench.gateway.server_errors import LOOPED, ErrorKind, ServerError
from panebench.host.clock import Clock, awake_time
from panebench.model_replies import names_the_context
from panebench.models.key_masking import change_strings

RETRY_WAITS = (0.5, 1.5, 3.0)
_LONGEST_RETRY_WAIT = 30.0
_OUT_OF_TOKENS = "output limit was reached"  # a 400 from OpenAI's reasoning models, which did work on it
_RUNNER_DIED = "Ollama's runner died, or was unloaded. Its log says why."


class Forwarder:
    """Forwards one trial's calls. Waits, repeated attempts and probes do not count on the trial's clock."""

    def __init__(self, server: upstream.Server, clock: Clock, call_log: CallLog) -> None:
        self._server, self._clock, self._call_log = server, clock, call_log
        # By path and model: the last request that the server accepted, and how long it took. Newest last.
        self._accepted: dict[tuple[str, str | None], tuple[Request, float]] = {}
        self._proven_refusals: set[str] = set()  # the messages of refusals that were the agent's own
        self._untested_refusals: dict[str, Request] = {}  # by message: refused before any was accepted
        self._unanswered: dict[str | None, Request] = {}  # by model: its last call, if that leaves a doubt

    async def forward(self, call: CallState) -> None:
        """Send a call to the server, and again for as long as its error is worth a retry."""
        request = call.request
        if request.route is Route.LOOKUP:
            await self._server.attempt(request, call.response, call.relay)
            return
        first_sent = time.monotonic()
        waits = list(RETRY_WAITS)
        while True:
            if self._server.throttle.is_on:
                call.delay_reason = call.delay_reason or "it was throttling us"
                with self._clock.paused():
                    await self._server.throttle.wait()
            call.response = response = Response()
            began = self._clock()
            try:
                await self._server.attempt(request, response, call.relay)
            finally:  # an agent may hang up as soon as it has the last event
                has_arrived = response.has_ended or response.reply.complete
                if request.generates and has_arrived and not response.error:
                    self.note_accepted(call)
            if not (error := response.error):
                return
            with self._clock.paused():
                if not await self._prepare_retry(call, error, first_sent, waits):
                    return
            self._clock.rewind_to(began)
            call.delay_reason = error.message

    def note_accepted(self, call: CallState) -> None:
        """Remember a request that the server accepted, as the control for a later refusal."""
        kind = (call.request.path, call.request.summary.model)
        self._accepted.pop(kind, None)
        self._accepted[kind] = call.request, awake_time() - call.response.started

    async def _prepare_retry(
        self, call: CallState, error: ServerError, first_sent: float, waits: list[float]
    ) -> bool:
        """Return whether to send a failed call again, after any wait that is due. That uses up `waits`."""
        request, response = call.request, call.response
        if error.may_be_unparsed:
            error = response.error = await self._attribute_broken_reply(request, response, error)
        if error.kind is ErrorKind.UNPARSED:
            self.note_accepted(call)
            return False
        if error.kind is ErrorKind.REFUSAL:
            return request.generates and await self._test_refusal(call, error.message)
        call.evidence = None
        if request.generates:
            self._call_log.count_tokens(request, response)
        if response.relayed or self._call_log.meter.exhausted():
            return False
        if error.kind is ErrorKind.THROTTLE:
            if self._server.throttle.extend(error, first_sent):
                return True
            message = f"it throttles us for over {upstream.THROTTLE_TIMEOUT:g} s: {error.message}"
            response.error = ServerError(ErrorKind.PERMANENT, message)
        if error.kind is not ErrorKind.TRANSIENT or not waits:
            return False
        await asyncio.sleep(max(waits.pop(0), min(error.retry_after or 0, _LONGEST_RETRY_WAIT)))
        return True

    async def _attribute_broken_reply(
        self, request: Request, response: Response, error: ServerError
    ) -> ServerError:
        """Decide whether the model or the server broke a reply. Without evidence, it was the server."""
        has_looped = error.message == LOOPED
        if not (request.summary.tools or has_looped):
            return error
        secs = awake_time() - response.started
        has_survived = await self._server.has_runner_survived(request)
        if has_survived is False:
            return ServerError(ErrorKind.PERMANENT, f"{error.message}. {_RUNNER_DIED}")
        if has_survived or (has_looped and not await self._probe_one_token(request)):
            return ServerError(ErrorKind.UNPARSED, error.message)
        if has_looped or response.status != 200 or response.reply.error:
            return error
        # The stream hid its error, which a reply that is not streamed would name.
        unstreamed = request.with_data(omit_keys(request.data, "stream_options") | {"stream": False})
        again = await self._send_probe(unstreamed, 2 * secs)
        return again.error if again.error and again.error.kind is ErrorKind.UNPARSED else error

    async def _test_refusal(self, call: CallState, message: str) -> bool:
        """Gather evidence on whether a refusal is the agent's own. Return whether to send the call again.

        The server must answer a control request in between, or a short outage would be blamed on the agent.
        """
        if call.evidence or message in self._proven_refusals:
            call.is_evidence_reused = not call.evidence
            call.evidence = RefusalEvidence(is_refused_again=True)
            self._proven_refusals.add(message)
            return False
        if not self._accepted:
            return False  # there is no control yet, so `gather_last_evidence` tests it
        failure = await self._probe_control(call.request, message)
        call.evidence = RefusalEvidence(failure)
        if call.response.relayed and not failure:
            call.evidence = RefusalEvidence(is_refused_again=await self._is_refused(call.request))
        return not (failure or call.response.relayed)

    def note_outcome(self, call: CallState, facts: CallFacts) -> None:
        """Remember what `gather_last_evidence` must still test about a generation that has ended."""
        model = call.request.summary.model
        if facts.outcome is Outcome.REFUSED and not call.evidence:
            self._untested_refusals[facts.message] = call.request
        elif (facts.outcome is Outcome.CANCELLED and not call.response.is_lent) or call.is_evidence_reused:
            self._unanswered[model] = call.request
        elif facts.outcome is Outcome.ANSWERED:
            self._unanswered.pop(model, None)

    async def gather_last_evidence(self) -> str:
        """At the trial's end, test what is still in doubt, and add the findings to the call log.

        Return why the server gives no token, if it left a call unanswered and does not.
        """
        failure = ""
        for request in self._unanswered.values():
            failure = failure or await self._probe_one_token(request)
        messages = {call.message for call in unrecovered_calls(self._call_log.calls)}
        for message, request in self._untested_refusals.items():
            if message in messages and self._accepted:
                control_failure = await self._probe_control(request, message)
                is_refused_again = not control_failure and await self._is_refused(request)
                self._call_log.add_evidence(message, RefusalEvidence(control_failure, is_refused_again))
        if self._call_log.maybe_truncated:
            number, request, tokens = self._call_log.maybe_truncated
            if await self._drops_first_message(request, tokens):
                self._call_log.add_overflow(number, "the server drops its first message")
        return failure

    async def _probe_control(self, refused: Request, message: str) -> str:
        """Resend the last accepted request that is like a refused one. Return why it fails, or ""."""
        newest = next(reversed(self._accepted.values()))
        control, secs = self._accepted.get((refused.path, refused.summary.model), newest)
        wait = 2 * secs
        # An account that is nearly spent can still afford one token, so that tests only a full context.
        if names_the_context(message) and not await self._probe_error(control.with_shortest_reply(), wait):
            return ""
        error = await self._probe_error(control, wait)
        return error.message if error else ""

    async def _probe_one_token(self, request: Request) -> str:
        """Ask the request's model for one token. Return why the server does not give it, or ""."""
        minimal = request.minimal()
        error = await self._probe_error(minimal)
        if error and "max_completion_tokens" in error.message:
            minimal = request.with_data(request.data | {"max_completion_tokens": 16}).minimal()
            error = await self._probe_error(minimal)
        if not error:  # it may be all that the server has accepted
            self._accepted.setdefault((request.path, request.summary.model), (minimal, 0.0))
            return ""
        if error.kind is ErrorKind.REFUSAL and self._accepted:
            return await self._probe_control(request, error.message)
        return error.message

    async def _is_refused(self, request: Request) -> bool:
        """Send a request again as a probe, and return whether the server refuses it."""
        error = await self._probe_error(request)
        return error is not None and error.kind is ErrorKind.REFUSAL

    async def _drops_first_message(self, request: Request, counted: int) -> bool:
        """Return whether the server's token count stays the same when the request's first message grows."""
        first = request.summary.texts[0]
        data = change_strings(request.data, lambda text: f"{text} one two three" if text == first else text)
        longer = request.with_data(data).with_shortest_reply()
        slowest = max(secs for _, secs in self._accepted.values())
        tokens = (await self._send_probe(longer, slowest)).tokens
        has_grown = longer.summary.texts != request.summary.texts
        return has_grown and tokens is not None and tokens.input == counted

    async def _probe_error(self, request: Request, extra_secs: float = 0.0) -> ServerError | None:
        """Send a probe, and return its error, unless that shows the model at work on the request."""
        response = await self._send_probe(request, extra_secs)
        error = response.error
        if error and error.may_be_unparsed and request.summary.tools:
            error = await self._attribute_broken_reply(request, response, error)
        if not error or (error.kind is ErrorKind.UNPARSED and request.summary.tools):
            return None
        return None if _OUT_OF_TOKENS in error.message else error

    async def _send_probe(self, request: Request, extra_secs: float) -> Response:
        """Send a request of our own, and count its tokens, for which the server charges too."""
        response = await self._server.probe(request, extra_secs)
        self._call_log.count_tokens(request, response)
        return response
