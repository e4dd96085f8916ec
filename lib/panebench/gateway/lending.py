"""Answers a trial's calls with the recorded replies of another trial, up to the first request that differs.

The trial that recorded them is the lender, and this one is the borrower. Where the lender's replies hold one
of its volatile values, such as a session id, the borrower gets its own in that place.
"""

import asyncio
import json
import re
import zlib
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate
from typing import Any

from panebench.errors import RigError
from panebench.gateway.apis import find_api
from panebench.gateway.blame import Purpose
from panebench.gateway.call import CallState, MalformedReply, RefusalEvidence, Request, Response
from panebench.gateway.matching import Matcher, Swaps, whole_word_pattern
from panebench.gateway.server_errors import ErrorKind, ServerError
from panebench.host.clock import awake_time
from panebench.results.record import Borrowed, Usage
from panebench.results.transcript import Chunks, Loan, StoredCall, read_exchange
from panebench.values import as_dict, parse_json

GRACE = 5.0  # seconds: two equal agents do not give up a call at the very same moment
_DATA_PREFIX = re.compile(rb"^data: ?")
_Slot = tuple[Any, Any]  # a list or an object, and the index or key of a string in it


@dataclass(frozen=True)
class RecordedCall:
    call: StoredCall
    request: dict[str, Any]
    chunks: Chunks | None  # None if the reply held a secret

    @cached_property
    def purpose(self) -> Purpose:
        api = find_api(self.call.path)
        return Purpose.of_request(api.summarize(self.call.path, self.request)) if api else Purpose()


class Lender:
    """Serves one borrower. Bad outcomes are lent too, or the borrower would get a second try."""

    def __init__(self, loan: Loan, redact: Callable[[str], str] = str) -> None:
        """`redact` masks the secrets in JSON text, as was done in the recording."""
        self.loan, self._redact = loan, redact
        self._matcher = Matcher(loan.volatile)
        try:
            recorded = [RecordedCall(*line) for line in read_exchange(loan.exchange)]
        except (OSError, EOFError, ValueError, LookupError, zlib.error):
            raise RigError("the stored replies that it was to get are damaged. `forget` that task.") from None
        self._unused = sorted(recorded, key=lambda one: one.call.number)
        self._purposes = {one.purpose for one in recorded} if loan.is_replay else set()
        self._lent = 0
        self._has_outwaited = False  # the borrower waited longer for a reply than the lender did
        self.difference = ""  # how the first request that was not lent differs from the recording

    def take(self, request: Request) -> RecordedCall | None:
        """Use up the first recorded call that matches the request. Once none does, nothing more is lent."""
        if self.difference:
            return None
        differences: dict[Purpose, str] = {}  # the first for each purpose
        masked = cache(lambda: json.loads(self._redact(json.dumps(request.data))))
        for index, recorded in enumerate(self._unused):  # calls that run in parallel come in any order
            difference = self._compare(recorded, request, masked)
            if not difference:
                self._lent += 1
                return self._unused.pop(index)
            differences.setdefault(recorded.purpose, difference)
        first = next(iter(differences.values()), "a request after the last recorded one")
        self.difference = differences.get(Purpose.of_request(request.summary), first)
        return None

    def _compare(self, recorded: RecordedCall, request: Request, masked: Callable[[], Any]) -> str:
        """Describe how a request differs from a recorded one, if it does. `masked` gives it less secrets."""
        if recorded.call.path != request.path:
            return f"its path: {recorded.call.path} → {request.path}"
        if recorded.call.options != request.options_hash:
            return "its query or headers"
        if not request.data or recorded.chunks is None:
            return "it cannot be compared, since it is no JSON object or its reply held a secret"
        try:
            if not self._matcher.difference(recorded.request, request.data):
                return ""
            # A reply that repeats a secret is not kept, and to lend only the others would be a second try.
            if_equal = "" if self.loan.is_replay else "it holds a secret"
            return self._matcher.difference(recorded.request, masked()) or if_equal
        except RecursionError:
            return "it is nested too deeply to be compared"

    async def replay(self, recorded: RecordedCall, call: CallState) -> None:
        """Fill the call's response from a recorded one, at its recorded pace so that time limits hold."""
        stored = recorded.call
        chunks = swap_values(recorded.chunks or [], self._matcher.swaps)
        call.response = response = Response(is_lent=True)
        was_cancelled = stored.outcome == "cancelled"
        if was_cancelled and (stored.said or stored.status != 200):
            chunks = []  # they are of our retries, of which the agent saw nothing
        first_chunk = chunks[0][1] if chunks else b""
        is_stream = response.begin(call.request, stored.status, stored.content_type, first_chunk)
        for secs, data in chunks:
            while not self.loan.is_replay and (wait := response.started + secs - awake_time()) > 0:
                await asyncio.sleep(wait)
            response.add_chunk(data)
            if is_stream and not response.reply.error:
                await response.relay_last_chunk(call.relay)
        if was_cancelled:
            await asyncio.sleep(response.started + stored.secs + GRACE - awake_time())
            self._has_outwaited = True
            await asyncio.Future()
        if stored.outcome == "refused":
            response.error = ServerError(ErrorKind.REFUSAL, stored.said)
            call.evidence = RefusalEvidence(is_refused_again=True)
        elif stored.said:
            response.error = ServerError(ErrorKind.UNPARSED, stored.said)
        with suppress(MalformedReply):  # the lender hung up as soon as it had what it needed
            response.end()

    @property
    def parted_at(self) -> int | None:
        """The number of the first request that was not lent, counted from 1."""
        return self._lent + 1 if self.difference else None

    def departure(self, *, is_over: bool) -> str:
        """Describe how a trial of `--replay` has departed from its recording, or return "" if it has not."""
        if not self.loan.is_replay:
            return ""
        if self.difference:
            return f"request {self._lent + 1} differs from the recording: {self.difference}"
        missing = [one for one in self._unused if is_over and not one.purpose.is_auxiliary(self._purposes)]
        if missing:
            return f"it ended after {self._lent} of {self._lent + len(missing)} recorded requests"
        return ""

    def borrowed(self, usage: Usage, paid: Usage) -> Borrowed:
        """Return what the borrower's row records of the loan. `paid` is its usage without the lent calls."""
        return Borrowed(
            lender=self.loan.lender,
            calls=usage.calls - paid.calls,
            paid=paid,
            parted_at=self.parted_at,
            difference=self.difference,
            outwaited=self._has_outwaited,
            is_older=self.loan.is_older,
        )


def swap_values(chunks: Chunks, swaps: Swaps) -> Chunks:
    """Put the borrower's volatile values into a recorded reply, whose stream may hold one in pieces."""
    if not swaps:
        return chunks
    parts = _split_into_events(chunks)
    events = [_parse_event(part) for _, part in parts]
    # In any API, the pieces of one text stand at the same path in successive events.
    texts: dict[tuple[object, ...], list[_Slot]] = {}
    for event in events:
        # Responses and Messages stream several texts through one path, and number them.
        kind = tuple(str(as_dict(event).get(name)) for name in ("type", "index", "output_index"))
        for path, slot in _find_strings(event, kind):
            texts.setdefault(path, []).append(slot)
    # A tool call's arguments are JSON inside a text.
    spellings = {json.dumps(old)[1:-1]: json.dumps(new)[1:-1] for old, new in swaps.items()} | dict(swaps)
    changes = [_swap_in_pieces(slots, spellings) for slots in texts.values()]
    if not any(changes):
        return chunks
    return [(secs, _replace_event(part, event)) for (secs, part), event in zip(parts, events, strict=True)]


def _split_into_events(chunks: Chunks) -> Chunks:
    """Return the whole body if that is one JSON value, and else its lines, each with the time of its end."""
    body = b"".join(chunk for _, chunk in chunks)
    if _parse_event(body) is not None:
        return [(chunks[-1][0], body)]
    ends = list(accumulate(len(chunk) for _, chunk in chunks))
    lines = body.splitlines(keepends=True)
    times = (chunks[bisect_left(ends, end)][0] for end in accumulate(map(len, lines)))
    return list(zip(times, lines, strict=True))


def _parse_event(part: bytes) -> Any:
    """Return the JSON value in a body or in a line of a stream, or None if it has none."""
    return parse_json(_DATA_PREFIX.sub(b"", part))


def _replace_event(part: bytes, event: Any) -> bytes:
    """Return a body or line with `event` in place of its JSON value, and the same prefix and line end."""
    if event is None:
        return part
    prefix = _DATA_PREFIX.match(part)
    return (prefix[0] if prefix else b"") + json.dumps(event).encode() + part[len(part.rstrip()) :]


def _find_strings(value: Any, path: tuple[object, ...]) -> Iterator[tuple[tuple[object, ...], _Slot]]:
    """Yield the path and the slot of each string in a JSON value."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            if isinstance(value[key], str):
                yield (*path, key), (value, key)
            else:
                yield from _find_strings(value[key], (*path, key))


def _swap_in_pieces(slots: list[_Slot], swaps: Swaps) -> bool:
    """Swap values in a text that is spread over slots, and return whether it had any.

    Each new value goes whole into the piece in which the old one starts.
    """
    pieces = [holder[key] for holder, key in slots]
    characters = list("".join(pieces))
    matches = list(whole_word_pattern(swaps).finditer("".join(pieces)))
    for match in matches:
        characters[match.start() : match.end()] = [swaps[match[0]], *[""] * (len(match[0]) - 1)]
    starts = list(accumulate(map(len, pieces), initial=0))
    for (holder, key), start, end in zip(slots, starts, starts[1:], strict=False):
        holder[key] = "".join(characters[start:end])
    return bool(matches)
