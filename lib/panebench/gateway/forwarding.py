"""Gets one call answered: waits out a throttle, tries again after a fault, and tests a refusal."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto

from panebench.gateway.apis import ollama as ollama_api
from panebench.gateway.apis.api import RequestSummary, mapping, only, without
from panebench.gateway.call import Answer, Evidence, Forwarded, Relay, Request
from panebench.gateway.call_log import Meter
from panebench.gateway.overflow import padded
from panebench.gateway.server_errors import Kind, Trouble
from panebench.gateway.upstream import LONGEST_PROBE, LOOPED, PATIENCE, Server
from panebench.host.clock import Clock, awake_time
from panebench.model_replies import names_the_context
from panebench.models.ollama import loaded_entry

_LONGEST_RETRY_WAIT = 30.0
_OUT_OF_TOKENS = "output limit was reached"  # a 400 from OpenAI's reasoning models, which did work on it
_RUNNER_DIED = "Ollama's runner died, or was unloaded. Its log says why."


class Forwarder:
    """For one trial. Waits, attempts that we repeat and our own questions are off its clock."""

    def __init__(
        self, server: Server, clock: Clock, count: Callable[[Request, Answer], None], meter: Meter
    ) -> None:
        self._server, self._clock, self._count, self._meter = server, clock, count, meter
        self._taken: dict[tuple[str, str | None], tuple[Request, float]] = {}  # the last of each kind
        self._proven: set[str] = set()  # the words of refusals that were the agent's own

    @property
    def has_taken_one(self) -> bool:
        return bool(self._taken)

    async def forward(
        self, request: Request, call: Forwarded, relay: Relay, *, generates: bool, matters: bool
    ) -> None:
        if not matters:
            await self._server.attempt(request, call.answer, relay)
            return
        throttle = self._server.throttle
        while True:
            if throttle.is_on:
                call.setback = call.setback or "it was throttling us"
                with self._clock.paused():
                    await throttle.wait()
            call.answer = answer = Answer()
            began = self._clock()
            try:
                await self._server.attempt(request, answer, relay)
            finally:  # an agent may hang up as soon as it has the last event
                if generates and not answer.trouble and (answer.has_ended or answer.reading().complete):
                    self.note_taken(request, answer)
            if not (trouble := answer.trouble):
                return
            with self._clock.paused():
                if not await self._is_worth_repeating(request, call, trouble, generates=generates):
                    return
            self._clock.rewind_to(began)
            call.setback = trouble.said

    async def _is_worth_repeating(
        self, request: Request, call: Forwarded, trouble: Trouble, *, generates: bool
    ) -> bool:
        if trouble.may_be_unparsed:
            trouble = call.answer.trouble = await self._attribute(request, call.answer, trouble)
        if trouble.kind is Kind.UNPARSED:
            self.note_taken(request, call.answer)
            return False
        if trouble.kind is Kind.REFUSAL:
            return generates and await self._test_refusal(request, call, trouble.said)
        call.evidence = None
        if generates:
            self._count(request, call.answer)
        if call.answer.relayed or self._meter.exhausted():
            return False
        return await self._outlast(trouble, call)

    def note_taken(self, request: Request, answer: Answer) -> None:
        self._taken.pop(kind := (request.path, request.asked.model), None)
        self._taken[kind] = request, awake_time() - answer.started

    async def _outlast(self, trouble: Trouble, call: Forwarded) -> bool:
        if trouble.kind is Kind.THROTTLE:
            if self._server.throttle.meet(trouble, call.first):
                return True
            call.answer.trouble = Trouble(
                Kind.LASTING, f"it throttles us for over {PATIENCE:g} s: {trouble.said}"
            )
        if trouble.kind is not Kind.PASSING or not call.waits:
            return False
        wait = max(call.waits.pop(0), min(trouble.wait or 0, _LONGEST_RETRY_WAIT))
        await asyncio.sleep(wait)
        return True

    async def _attribute(self, request: Request, answer: Answer, trouble: Trouble) -> Trouble:
        """Decide whether the model or the server broke a reply. Without evidence, it was the server."""
        has_looped = trouble.said == LOOPED
        if not (request.asked.tools or has_looped):
            return trouble
        secs = awake_time() - answer.started
        runner = await check_runner(self._server, request)
        if runner is Runner.REPLACED:
            return Trouble(Kind.LASTING, f"{trouble.said}. {_RUNNER_DIED}")
        if runner is Runner.SURVIVED or (has_looped and not await self.silence(request)):
            return Trouble(Kind.UNPARSED, trouble.said)
        if has_looped or answer.status != 200 or answer.reading().error:
            return trouble
        # The stream hid its error, which a reply that is not streamed would name.
        whole = request.with_data(without(request.data, "stream_options") | {"stream": False})
        again = await self._server.ask(whole, 2 * secs)
        self._count(whole, again)
        return again.trouble if again.trouble and again.trouble.kind is Kind.UNPARSED else trouble

    async def _test_refusal(self, request: Request, call: Forwarded, said: str) -> bool:
        """Whether to repeat it. The server must answer in between, or a short outage would convict."""
        if call.evidence or said in self._proven:
            call.is_taken_on_trust = not call.evidence
            call.evidence = Evidence("", is_refused_again=True)
            self._proven.add(said)
            return False
        if not self._taken:
            return False  # the end of the trial will tell
        call.evidence = Evidence(await self.control(request, said), is_refused_again=False)
        if call.answer.relayed and not call.evidence.silence:
            call.evidence = Evidence("", await self.is_refused(request))
        return not (call.evidence.silence or call.answer.relayed)

    async def control(self, refused: Request, said: str) -> str:
        """Why the server does not answer a request like the last that it took. Empty if it does."""
        last = next(reversed(self._taken.values()))
        taken, secs = self._taken.get((refused.path, refused.asked.model), last)
        # An account that is nearly spent can still afford one token, so that tests only a full context.
        if names_the_context(said) and not await self._ask(taken.shortened(), 2 * secs):
            return ""
        trouble = await self._ask(taken, 2 * secs)
        return trouble.said if trouble else ""

    async def silence(self, request: Request) -> str:
        """Why the server does not give one token. Empty if it does."""
        trouble = await self._ask(greeting := request.greeting())
        if trouble and "max_completion_tokens" in trouble.said:
            greeting = request.with_data(request.data | {"max_completion_tokens": 16}).greeting()
            trouble = await self._ask(greeting)
        if not trouble:  # it may be all that the server has taken
            self._taken.setdefault((request.path, request.asked.model), (greeting, 0.0))
        if trouble and trouble.kind is Kind.REFUSAL and self._taken:
            return await self.control(request, trouble.said)
        return trouble.said if trouble else ""

    async def is_refused(self, request: Request) -> bool:
        trouble = await self._ask(request)
        return trouble is not None and trouble.kind is Kind.REFUSAL

    async def skips_the_start(self, request: Request, read: int) -> bool:
        """Whether the server, which counted `read` tokens of it, leaves out the request's first message."""
        longer = request.with_data(padded(request.data, request.asked.texts[0])).shortened()
        answer = await self._server.ask(longer, max(secs for _, secs in self._taken.values()))
        self._count(longer, answer)
        tokens = answer.reading().tokens
        return longer.asked.texts != request.asked.texts and tokens is not None and tokens.input == read

    async def _ask(self, request: Request, patience: float = 0.0) -> Trouble | None:
        answer = await self._server.ask(request, patience)
        self._count(request, answer)
        if (trouble := answer.trouble) and trouble.may_be_unparsed and request.asked.tools:
            trouble = await self._attribute(request, answer, trouble)
        if not trouble or (trouble.kind is Kind.UNPARSED and request.asked.tools):
            return None
        return None if _OUT_OF_TOKENS in trouble.said else trouble


_SETTLE_SECS = 0.1  # Ollama sets the value just after a reply has ended
_LIST = Request("GET", "api/ps", {}, {}, b"", None, {}, RequestSummary())
_COUNT_ON = {"prompt": "1, 2, 3, 4, 5, 6, 7,", "raw": True, "stream": True}


class Runner(Enum):
    SURVIVED = auto()
    REPLACED = auto()
    UNKNOWN = auto()  # as for any server but Ollama


class _Enough(Exception):
    """Ends the reply that keeps the runner busy."""


async def check_runner(server: Server, broken: Request) -> Runner:
    """Say what became of the runner that served `broken`. Call it as soon as that reply has ended."""
    model = broken.asked.model or ""
    await asyncio.sleep(_SETTLE_SECS)
    before = await _expiry(server, model)
    # Do not wait for the value to settle: that could be on a runner which another trial has started since.
    if not before or before != await _expiry(server, model):
        return Runner.UNKNOWN
    found, answer = Runner.UNKNOWN, Answer()

    async def compare(_content_type: str, _data: bytes) -> None:
        nonlocal found
        if not answer.reading().complete and (during := await _expiry(server, model)):
            found = Runner.SURVIVED if during == before else Runner.REPLACED
        raise _Enough

    with suppress(TimeoutError):
        async with asyncio.timeout(LONGEST_PROBE):
            await server.attempt(_long_request(broken, model), answer, compare)
    return found


async def _expiry(server: Server, model: str) -> str:
    answer = await server.ask(_LIST)
    with suppress(ValueError, RecursionError):
        return str(loaded_entry(mapping(json.loads(answer.body)), model).get("expires_at") or "")
    return ""


def _long_request(broken: Request, model: str) -> Request:
    """Keep the agent's own options, since others would make Ollama start a new runner."""
    own = only(broken.data, "options", "keep_alive") if broken.api is ollama_api else {}
    options = mapping(own.get("options")) | {"num_predict": 256, "temperature": 0, "stop": []}
    headers = {"content-type": "application/json"}
    empty = Request("POST", "api/generate", {}, headers, b"", ollama_api, {}, RequestSummary())
    return empty.with_data(own | _COUNT_ON | {"model": model, "options": options})
