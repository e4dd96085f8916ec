"""The log of one trial's model calls: the facts for blame, the stored exchange, the transcript and usage."""

import dataclasses
from collections.abc import Callable
from io import BytesIO

from panebench.gateway.apis import compaction
from panebench.gateway.blame import CallFacts, Outcome, Purpose, main_conversation
from panebench.gateway.call import CallState, RefusalEvidence, Request, Response
from panebench.gateway.overflow import OverflowDetector
from panebench.gateway.server_errors import LOOPED, ErrorKind
from panebench.model_replies import names_the_context
from panebench.results.record import Usage
from panebench.results.transcript import (
    ExchangeWriter,
    Reply,
    StoredCall,
    Tokens,
    Transcript,
    count_inherited_tokens,
    read_exchange,
)

_CHARACTERS_PER_TOKEN = 4
_MAX_PACE = 100  # tokens a second
_OUTCOMES = {None: Outcome.ANSWERED, ErrorKind.UNPARSED: Outcome.ANSWERED, ErrorKind.REFUSAL: Outcome.REFUSED}


class Meter:
    """A run's budget, which here has no limit. Its methods run on the gateway's thread, and must be quick."""

    def exhausted(self) -> str | None:
        """Return why no more calls may be made, if that is so. It is asked before each call."""
        return None

    def add(self, model: str, tokens: Tokens) -> None:
        """Charge one call to the budget. The tokens are an estimate if the server reported none."""


class CallLog:
    """Records each call as it ends. Requests and replies are kept compressed, as they will be stored."""

    def __init__(self, model: str, context: int, meter: Meter, redact: Callable[[str], str]) -> None:
        self._model, self.meter = model, meter
        self._overflow = OverflowDetector(context)
        self._exchange = BytesIO()
        self._writer = ExchangeWriter(self._exchange, redact)
        self._calls: dict[int, CallFacts] = {}  # by number
        self._last_requests: dict[Purpose | None, tuple[int, bytes]] = {}  # None: past the opening
        self._served: dict[int, tuple[str, str]] = {}  # by number: the API, and the model in the reply
        self._paid_tokens: list[tuple[str, Tokens]] = []  # each with its model
        self._lent_tokens: list[tuple[str, Tokens]] = []
        self._paid_secs: list[float] = []  # of each generation
        self._lent_secs: list[float] = []
        self._has_all_tokens = self._has_read_all = True
        self._unreported_tokens = 0
        self._silent_secs = 0.0  # of the calls that were cut off before any of their reply had come
        self._has_first_answer = False
        self.ignored_param = ""  # why the channel forwarded no call, if a param would have had no effect
        # The first answered call's number, request and input tokens, if the server may have truncated it.
        self.maybe_truncated: tuple[int, Request, int] | None = None

    def add_call(self, number: int, call: CallState, start: float, secs: float) -> CallFacts:
        """Record a call that has ended, and return its facts."""
        request, response = call.request, call.response
        facts = self._collect_facts(number, call)
        if request.generates or facts.outcome is Outcome.FAILED:
            self._calls[number] = facts
        if request.generates:
            self._add_generation(request, response, facts, secs)
        stored = StoredCall(
            number=number,
            method=request.method,
            path=request.path,
            api=request.api.NAME if request.api else "",
            options=request.options_hash,
            start=round(start, 3),
            secs=round(secs, 3),
            asked_at=call.asked_at,
            outcome=facts.outcome.name.lower(),
            status=response.status,
            content_type=response.content_type,
            said=facts.message,
            results=request.summary.results,
            reply=_reply_to_store(request, response, facts),
            tokens=response.tokens,
        )
        self._writer.write(stored, request.data, response.chunks)
        return facts

    def _collect_facts(self, number: int, call: CallState) -> CallFacts:
        """Work out a call's outcome and the other facts that blame needs."""
        request, response = call.request, call.response
        error, model = response.error, request.summary.model
        outcome = _OUTCOMES.get(error.kind if error else None, Outcome.FAILED)
        message = error.message if error else ""
        if not call.is_finished and (error or not response.reply.complete):
            outcome = Outcome.CANCELLED
            message = message or ("" if response.relayed else call.delay_reason)
        is_ours = model is None or is_same_model(model, self._model)
        overflow = ""
        if is_ours and outcome in (Outcome.ANSWERED, Outcome.CANCELLED):
            overflow = self._overflow.check(request.summary, request.data.get("tools"), response.tokens)
        return CallFacts(
            number,
            outcome,
            message,
            evidence=call.evidence if outcome is Outcome.REFUSED else None,
            other_model="" if is_ours else str(model),
            purpose=Purpose.of_request(request.summary),
            request_hash=hash(request.body),
            prompt_hash=hash(request.summary.last_prompt),
            overflow=overflow,
        )

    def _add_generation(self, request: Request, response: Response, facts: CallFacts, secs: float) -> None:
        """Add what only a generation has: its time, its tokens, its model's name and its request."""
        number, reply, tokens = facts.number, response.reply, response.tokens
        is_answered = facts.outcome is Outcome.ANSWERED
        if is_answered and not (self._has_first_answer or facts.other_model or self.is_auxiliary(facts)):
            self._has_first_answer = True
            if tokens and not response.is_lent and self._overflow.may_drop_message(request.summary, tokens):
                self.maybe_truncated = number, request, tokens.input
        (self._lent_secs if response.is_lent else self._paid_secs).append(secs)
        if facts.outcome is Outcome.CANCELLED and not (response.chunks or facts.message):
            self._silent_secs += secs
        self._has_read_all &= request.api is not None
        if is_answered and not (response.error or tokens or reply.extra_tokens):
            self._has_all_tokens = False
        if request.api is not compaction:
            self._last_requests[facts.purpose if facts.purpose.is_opening else None] = number, request.body
        if request.api and reply.model and not facts.other_model:
            name = self._model if is_same_model(reply.model, self._model) else reply.model
            self._served[number] = request.api.NAME, name
        self.count_tokens(request, response)

    def count_tokens(self, request: Request, response: Response) -> None:
        """Count a response's tokens once, or estimate them. The server charges for a broken reply too."""
        is_unparsed = response.error and response.error.kind is ErrorKind.UNPARSED
        has_worked = response.status == 200 or not response.has_ended or is_unparsed
        if response.is_counted or not has_worked:
            return
        response.is_counted = True
        reply, model = response.reply, request.summary.model or self._model
        reported = [(other or model, extra) for other, extra in reply.extra_tokens]
        estimated: list[tuple[str, Tokens]] = []  # a row keeps these apart from the reported ones
        if response.tokens or not reported:  # else the server stopped after it had compacted
            tokens, is_reported = _measure_tokens(request, response)
            (reported if is_reported else estimated).append((model, tokens))
        self._unreported_tokens += sum(tokens.output for _, tokens in estimated)
        if response.is_lent:
            self._lent_tokens += reported
            return
        self._paid_tokens += reported
        for name, tokens in reported + estimated:
            self.meter.add(name, tokens)

    def add_evidence(self, message: str, evidence: RefusalEvidence) -> None:
        """Give the evidence to each refusal with this message that has none."""
        for number, call in self._calls.items():
            if call.outcome is Outcome.REFUSED and call.message == message and not call.evidence:
                self._calls[number] = dataclasses.replace(call, evidence=evidence)

    def add_overflow(self, number: int, sign: str) -> None:
        """Record the sign that the server truncated the call with this number."""
        self._calls[number] = dataclasses.replace(self._calls[number], overflow=sign)

    @property
    def calls(self) -> list[CallFacts]:
        """The facts of the generations and of other calls that failed, in the order in which they began."""
        return [call for _, call in sorted(self._calls.copy().items())]

    def is_auxiliary(self, call: CallFacts) -> bool:
        """Return whether a call is outside the agent's main conversation, as one for a title is."""
        return call.purpose.is_opening and call not in main_conversation(self.calls)

    @property
    def exchange(self) -> bytes:
        """All requests and replies, in the format in which they are stored."""
        return self._exchange.getvalue()

    @property
    def last_request(self) -> bytes:
        """The body of the last request of the agent's main conversation."""
        conversation = {call.number for call in main_conversation(self.calls)}
        requests = [request for request in self._last_requests.values() if request[0] in conversation]
        return max(requests, default=(0, b""))[1]

    @property
    def usage(self) -> Usage:
        usage = self._sum_usage(self._lent_tokens + self._paid_tokens, self._lent_secs + self._paid_secs)
        # A reply that is not streamed was being written all the same, at about the pace of the others.
        pace = min((usage.output_tokens or 0) / max(usage.model_secs - self._silent_secs, 1e-3), _MAX_PACE)
        unreported = self._unreported_tokens + round(pace * self._silent_secs)
        return usage.model_copy(update={"unreported_tokens": unreported})

    @property
    def paid(self) -> Usage:
        """The usage without the calls that were lent."""
        return self._sum_usage(self._paid_tokens, self._paid_secs)

    def _sum_usage(self, counts: list[tuple[str, Tokens]], secs: list[float]) -> Usage:
        is_known = bool(counts) and self._has_all_tokens
        return Usage(
            calls=len(secs),
            input_tokens=sum(tokens.input for _, tokens in counts) if is_known else None,
            output_tokens=sum(tokens.output for _, tokens in counts) if is_known else None,
            cached_tokens=sum(tokens.cached for _, tokens in counts) if is_known else None,
            inherited_tokens=sum(count_inherited_tokens(counts)) if is_known else None,
            model_secs=round(sum(secs), 3),
        )

    def transcript(self, since: int = 0) -> Transcript:
        """Return the transcript of the main conversation, from the call with that number on."""
        calls = [call for call in main_conversation(self.calls) if call.number >= since]
        stored = {call.number: call.reply for call, _, _ in read_exchange(self.exchange)}
        replies = tuple(reply for call in calls if (reply := stored[call.number]))
        refusals = [call.message for call in calls if call.outcome is Outcome.REFUSED]
        signs = [*(call.overflow for call in self.calls), *filter(names_the_context, refusals)]
        return Transcript(
            replies=replies if self.usage.calls and self._has_read_all else None,
            rejection=calls[-1].message if calls and calls[-1].outcome is Outcome.REFUSED else "",
            overflow=next(filter(None, signs), self._overflow.reply_overrun),
            spent=tuple(self._paid_tokens),
            lent=tuple(self._lent_tokens),
            served=self._served_models(),
            ignored_param=self.ignored_param,
        )

    def _served_models(self) -> tuple[tuple[str, str], ...]:
        """List the models that replies named in the conversation with ours: each once, the latest last."""
        conversation = main_conversation([call for call in self.calls if not call.other_model])
        served = [self._served[call.number] for call in conversation if call.number in self._served]
        return tuple(reversed(dict.fromkeys(reversed(served))))


def _measure_tokens(request: Request, response: Response) -> tuple[Tokens, bool]:
    """Return a call's tokens, and whether the server reported them. Else they are estimated from its size."""
    reply = response.reply
    written = len(reply.text + reply.reasoning) + sum(len(call.arguments) for call in reply.calls)
    output = (written if request.api else len(response.body)) // _CHARACTERS_PER_TOKEN
    # Messages gives a count as it starts, and the true one only at its end.
    if response.tokens and (reply.complete or response.tokens.output >= output / 2):
        return response.tokens, True
    tokens = response.tokens or Tokens(input=len(request.body) // _CHARACTERS_PER_TOKEN)
    return tokens.model_copy(update={"output": output}), False


def _reply_to_store(request: Request, response: Response, facts: CallFacts) -> Reply | None:
    """Return what the model said in a call, if we read it and it reached the agent."""
    was_cut_short = facts.outcome is Outcome.CANCELLED and response.relayed
    if request.api in (None, compaction) or not (facts.outcome is Outcome.ANSWERED or was_cut_short):
        return None
    return Reply(
        text=response.reply.text,
        calls=tuple(response.reply.calls),
        tools=request.summary.tools,
        reasoning=response.reply.reasoning,
        unparsed=facts.message if response.error and facts.message != LOOPED else "",
    )


def is_same_model(one: str, other: str) -> bool:
    """Compare two names without the parts that agents and servers add to a name, or leave out."""
    return len({name.lower().removeprefix("models/").removesuffix(":latest") for name in (one, other)}) == 1
