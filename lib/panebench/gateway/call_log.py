"""What one trial's calls came to: notes for blame, the exchange, the transcript and the usage."""

import dataclasses
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from panebench.gateway.apis import compaction
from panebench.gateway.apis.api import Reading, RequestSummary
from panebench.gateway.blame import Note, Outcome, Purpose, conversation
from panebench.gateway.call import Answer, Evidence, Forwarded, Request
from panebench.gateway.overflow import Gauge
from panebench.gateway.server_errors import Kind
from panebench.gateway.upstream import LOOPED
from panebench.model_replies import names_the_context
from panebench.results.record import Usage
from panebench.results.transcript import ExchangeWriter, Reply, StoredCall, Tokens, Transcript, read_exchange


@dataclass(frozen=True)
class TokenUsage:
    """One call that the server worked on."""

    model: str
    tokens: Tokens
    is_estimate: bool  # the server reported none, so they come from the sizes of request and reply


class Meter(Protocol):
    """Both are called on the gateway's one thread, and must not block it for long."""

    def exhausted(self) -> str | None:
        """RequestSummary before each call. Why no more may be made, if so."""

    def add(self, spent: TokenUsage) -> None: ...


class Unlimited:
    def exhausted(self) -> str | None:
        return None

    def add(self, spent: TokenUsage) -> None:
        pass


_CHARACTERS_A_TOKEN = 4
_OUTCOMES = {None: Outcome.ANSWERED, Kind.UNPARSED: Outcome.ANSWERED, Kind.REFUSAL: Outcome.REFUSED}


class CallLog:
    """Requests and replies go to a file at once, so memory does not grow with the conversation."""

    def __init__(self, model: str, context: int, meter: Meter, redact: Callable[[str], str]) -> None:
        self._model, self._meter, self._gauge = model, meter, Gauge(context)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._writer, self._written = ExchangeWriter(self._file, redact), b""
        self._notes: dict[int, Note] = {}  # by number
        self._last_requests: dict[Purpose | None, tuple[int, bytes]] = {}
        self._spent: list[tuple[str, Tokens]] = []
        self._lent: list[tuple[str, Tokens]] = []
        self._served: dict[int, tuple[str, str]] = {}  # by number: the API, and the model in the reply
        self._calls, self._seconds = 0, 0.0
        self.lent_calls, self._lent_seconds = 0, 0.0
        self._is_counted = self._is_read = True
        self._has_answer = False
        self.ignored_param = ""  # why the channel forwarded no call, if a param would have had no effect
        self.doubtful: tuple[int, Request, int] | None = (
            None  # a first request that may be cut, and its count
        )

    @property
    def notes(self) -> list[Note]:
        return [note for _, note in sorted(self._notes.copy().items())]

    def enter(
        self, number: int, request: Request, call: Forwarded, start: float, secs: float, *, generates: bool
    ) -> Note:
        answer, reading = call.answer, call.answer.reading()
        note = self._note(request, call, reading)
        if generates or note.outcome is Outcome.FAILED:
            self._notes[number] = note
        is_first = not self._has_answer and note.outcome is Outcome.ANSWERED and not note.other_model
        if generates and is_first and not self.is_aside(note):
            self._has_answer = True
            if (
                reading.tokens
                and not answer.is_lent
                and self._gauge.may_have_dropped(request.asked, reading.tokens)
            ):
                self.doubtful = number, request, reading.tokens.input
        if generates:
            self._calls, self._seconds = self._calls + 1, self._seconds + secs
            self.lent_calls += answer.is_lent
            self._lent_seconds += secs * answer.is_lent
            self._is_read &= request.api is not None
            has_tokens = bool(reading.tokens or reading.extra_tokens)
            self._is_counted &= has_tokens or bool(answer.trouble) or note.outcome is not Outcome.ANSWERED
            if request.api is not compaction:
                self._last_requests[note.purpose if note.purpose.is_opening else None] = number, request.body
            if request.api and reading.model and not note.other_model:
                is_echo = _plain(reading.model) == _plain(self._model)
                self._served[number] = request.api.NAME, self._model if is_echo else reading.model
            self.count(request, answer, reading)
        exchanged = StoredCall(
            number=number,
            method=request.method,
            path=request.path,
            api=request.api.NAME if request.api else "",
            options=request.options,
            start=round(start, 3),
            secs=round(secs, 3),
            outcome=note.outcome.name.lower(),
            status=answer.status,
            content_type=answer.content_type,
            said=note.said,
            results=request.asked.results,
            reply=_reply(request.asked, answer, reading, note)
            if request.api not in (None, compaction)
            else None,
            tokens=reading.tokens,
        )
        self._writer.write(exchanged, request.data, answer.chunks)
        return note

    def _note(self, request: Request, call: Forwarded, reading: Reading) -> Note:
        asked, trouble = request.asked, call.answer.trouble
        outcome = _OUTCOMES.get(trouble.kind if trouble else None, Outcome.FAILED)
        said = trouble.said if trouble else ""
        if not call.is_settled and not (reading.complete and not trouble):
            outcome, said = Outcome.CANCELLED, said or ("" if call.answer.relayed else call.setback)
        is_ours = asked.model is None or _plain(asked.model) == _plain(self._model)
        is_gauged = is_ours and outcome in (Outcome.ANSWERED, Outcome.CANCELLED)
        return Note(
            outcome,
            said,
            evidence=call.evidence if outcome is Outcome.REFUSED else None,
            other_model="" if is_ours else str(asked.model),
            purpose=Purpose.of_request(asked),
            request=hash(request.body),
            prompt=hash(asked.last_prompt),
            overflow=self._gauge.overflow(asked, request.data.get("tools"), reading.tokens)
            if is_gauged
            else "",
        )

    def add_evidence(self, said: str, evidence: Evidence) -> None:
        """For each refusal in these words that has none."""
        for number, note in self._notes.items():
            if note.outcome is Outcome.REFUSED and note.said == said and not note.evidence:
                self._notes[number] = dataclasses.replace(note, evidence=evidence)

    def add_overflow(self, number: int, sign: str) -> None:
        self._notes[number] = dataclasses.replace(self._notes[number], overflow=sign)

    def count(self, request: Request, answer: Answer, reading: Reading | None = None) -> None:
        """The server charges for our own questions too, and for a call that was cut short."""
        reading, model = reading or answer.reading(), request.asked.model or self._model
        has_worked = answer.status == 200 or not answer.has_ended
        if answer.is_counted or not (has_worked or (answer.trouble and answer.trouble.kind is Kind.UNPARSED)):
            return
        answer.is_counted = True
        for other, extra in reading.extra_tokens:
            self._add(TokenUsage(other or model, extra, is_estimate=False), is_lent=answer.is_lent)
        if reading.extra_tokens and not reading.tokens:  # the server stopped after it had compacted
            return
        written = len(reading.text + reading.reasoning) + sum(len(call.arguments) for call in reading.calls)
        sizes = (len(request.body), written if request.api else len(answer.body))
        inward, outward = (size // _CHARACTERS_A_TOKEN for size in sizes)
        tokens = reading.tokens or Tokens(input=inward)
        # Messages gives a count as it starts, and the true one only at its end.
        is_estimate = not reading.tokens or (not reading.complete and tokens.output < outward / 2)
        if is_estimate:
            tokens = tokens.model_copy(update={"output": outward})
        self._add(TokenUsage(model, tokens, is_estimate), is_lent=answer.is_lent)

    def _add(self, spent: TokenUsage, *, is_lent: bool) -> None:
        """Count reported tokens for the trial's row, and all that were not lent for the budget."""
        if not spent.is_estimate:
            (self._lent if is_lent else self._spent).append((spent.model, spent.tokens))
        if not is_lent:
            self._meter.add(spent)

    def close(self) -> None:
        self._written = self.exchange
        self._file.close()

    @property
    def exchange(self) -> bytes:
        if self._file.closed:
            return self._written
        self._file.seek(0)
        return self._file.read()

    @property
    def usage(self) -> Usage:
        return self._usage([*self._lent, *self._spent], self._calls, self._seconds)

    @property
    def paid(self) -> Usage:
        """Without the calls that were lent."""
        return self._usage(self._spent, self._calls - self.lent_calls, self._seconds - self._lent_seconds)

    def _usage(self, counted: list[tuple[str, Tokens]], calls: int, seconds: float) -> Usage:
        counts = [tokens for _, tokens in counted]
        known = bool(counts) and self._is_counted
        return Usage(
            calls=calls,
            input_tokens=sum(tokens.input for tokens in counts) if known else None,
            output_tokens=sum(tokens.output for tokens in counts) if known else None,
            cached_tokens=sum(tokens.cached for tokens in counts) if known else None,
            model_secs=round(seconds, 3),
        )

    def is_aside(self, note: Note) -> bool:
        return note.purpose.is_opening and note not in conversation(self.notes)

    def _conversation(self) -> dict[int, Note]:
        kept = set(map(id, conversation(self.notes)))
        return {number: note for number, note in sorted(self._notes.items()) if id(note) in kept}

    @property
    def last_request(self) -> bytes:
        """Of the agent's conversation."""
        talk = self._conversation()
        return max((pair for pair in self._last_requests.values() if pair[0] in talk), default=(0, b""))[1]

    def transcript(self, since: int = 0) -> Transcript:
        """Of the calls from that number on."""
        talk = {number: note for number, note in self._conversation().items() if number >= since}
        replies = {call.number: call.reply for call, _, _ in read_exchange(self.exchange)}
        said = tuple(reply for number in talk if (reply := replies[number]))
        refusals = [note.said for note in talk.values() if note.outcome is Outcome.REFUSED]
        signs = [*(note.overflow for note in self.notes), *filter(names_the_context, refusals)]
        last = next(reversed(talk.values()), None)
        return Transcript(
            replies=said if self._calls and self._is_read else None,
            rejection=last.said if last and last.outcome is Outcome.REFUSED else "",
            overflow=next(filter(None, signs), self._gauge.overrun),
            spent=tuple(self._spent),
            lent=tuple(self._lent),
            served=self._served_models(),
            ignored_param=self.ignored_param,
        )

    def _served_models(self) -> tuple[tuple[str, str], ...]:
        """List what the replies named in the conversation with our model: each once, the latest last."""
        talk = set(map(id, conversation([note for note in self.notes if not note.other_model])))
        served = [pair for number, pair in sorted(self._served.items()) if id(self._notes[number]) in talk]
        return tuple(reversed(dict.fromkeys(reversed(served))))


def _reply(asked: RequestSummary, answer: Answer, reading: Reading, note: Note) -> Reply | None:
    if note.outcome is not Outcome.ANSWERED and not (note.outcome is Outcome.CANCELLED and answer.relayed):
        return None
    return Reply(
        text=reading.text,
        calls=tuple(reading.calls),
        tools=asked.tools,
        reasoning=reading.reasoning,
        unparsed=note.said if answer.trouble and note.said != LOOPED else "",
    )


def _plain(model: str) -> str:
    """Agents and servers add these to a name, or leave them out."""
    return model.lower().removeprefix("models/").removesuffix(":latest")
