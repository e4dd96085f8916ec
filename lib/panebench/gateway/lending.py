"""Answers a trial's calls with what another trial's got, up to the first request that differs."""

import asyncio
import json
import re
import zlib
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

from panebench.errors import RigError
from panebench.gateway.apis import find_api
from panebench.gateway.apis.api import Garbled, mapping
from panebench.gateway.blame import Purpose
from panebench.gateway.call import Answer, Evidence, Forwarded, Relay, Request
from panebench.gateway.matching import Matcher, Swaps, finder
from panebench.gateway.server_errors import Kind, Trouble
from panebench.host.clock import awake_time
from panebench.results.record import Borrowed, Usage
from panebench.results.transcript import Chunks, Loan, StoredCall, read_exchange

GRACE = 5.0  # seconds: two equal agents do not give up a call at the very same moment


@dataclass(frozen=True)
class Recorded:
    call: StoredCall
    request: dict[str, Any]
    chunks: Chunks | None

    @cached_property
    def purpose(self) -> Purpose:
        api = find_api(self.call.path)
        return Purpose.of_request(api.summarize(self.call.path, self.request)) if api else Purpose()


class Lender:
    """For one trial. Bad outcomes are lent too, or the borrower would get a second try."""

    def __init__(self, loan: Loan) -> None:
        self.loan, self._matcher = loan, Matcher(loan.volatile)
        try:
            recorded = [Recorded(*line) for line in read_exchange(loan.exchange)]
        except (OSError, EOFError, ValueError, LookupError, zlib.error):
            raise RigError("the stored replies that it was to get are damaged. `forget` that task.") from None
        self._unlent = sorted(recorded, key=lambda one: one.call.number)
        self._purposes = {one.purpose for one in recorded} if loan.is_replay else set()
        self._lent, self._has_outwaited = 0, False
        self.difference = ""  # of the first request that was not lent

    def take(self, request: Request) -> Recorded | None:
        """Calls that run side by side come in any order. Equal ones get their replies in turn."""
        if self.difference:
            return None
        purpose, differences = Purpose.of_request(request.asked), []
        for recorded in self._unlent:
            if not (difference := self._difference(recorded, request)):
                self._unlent = [other for other in self._unlent if other is not recorded]
                self._lent += 1
                return recorded
            differences.append((recorded.purpose != purpose, difference))
        _, self.difference = min(
            differences, key=lambda one: one[0], default=(True, "a request after the last recorded one")
        )
        return None

    def _difference(self, recorded: Recorded, request: Request) -> str:
        if recorded.call.path != request.path:
            return f"its path: {recorded.call.path} → {request.path}"
        if recorded.call.options != request.options:
            return "its query or headers"
        if not request.data or recorded.chunks is None:
            return "it cannot be compared, since it is no JSON object or its reply held a secret"
        try:
            return str(self._matcher.difference(recorded.request, request.data) or "")
        except RecursionError:
            return "it is nested too deeply to be compared"

    async def play(self, recorded: Recorded, request: Request, call: Forwarded, relay: Relay) -> None:
        """At the recorded pace, so that clocks and caps stay real."""
        was, chunks = recorded.call, swapped(recorded.chunks or [], self._matcher.swaps)
        call.answer = answer = Answer(is_lent=True)
        is_unanswered = was.outcome == "cancelled"
        if is_unanswered and (was.said or was.status != 200):  # our retries, of which the agent saw nothing
            chunks = []
        is_stream = answer.open(request, was.status, was.content_type, chunks[0][1] if chunks else b"")
        for secs, data in chunks:
            await self._wait_until(answer, secs)
            if answer.add(data) and is_stream:
                answer.relayed = len(answer.chunks)
                await relay(answer.content_type, data)
        if is_unanswered:
            await asyncio.sleep(was.secs + GRACE - (awake_time() - answer.started))
            self._has_outwaited = True
            await asyncio.Future()
        if was.outcome == "refused":
            answer.trouble, call.evidence = (
                Trouble(Kind.REFUSAL, was.said),
                Evidence("", is_refused_again=True),
            )
        elif was.said:
            answer.trouble = Trouble(Kind.UNPARSED, was.said)
        with suppress(Garbled):  # the lender hung up as soon as it had what it needed
            answer.end()

    async def _wait_until(self, answer: Answer, secs: float) -> None:
        while not self.loan.is_replay and (left := secs - (awake_time() - answer.started)) > 0:
            await asyncio.sleep(left)

    def departure(self, *, is_over: bool) -> str:
        """How a replayed trial has left its recording, if it has."""
        if not self.loan.is_replay:
            return ""
        if self.difference:
            return f"request {self._lent + 1} differs from the recording: {self.difference}"
        left = [one for one in self._unlent if is_over and not one.purpose.is_auxiliary(self._purposes)]
        return f"it ended after {self._lent} of {self._lent + len(left)} recorded requests" if left else ""

    def borrowed(self, paid: Usage, lent_calls: int) -> Borrowed:
        return Borrowed(
            lender=self.loan.lender,
            calls=lent_calls,
            paid=paid,
            parted_at=self._lent + 1 if self.difference else None,
            difference=self.difference,
            outwaited=self._has_outwaited,
            is_older=self.loan.is_older,
        )


_Leaf = tuple[Any, Any]  # a list or an object, and the place of a text in it
_PREFIX = re.compile(rb"(data: ?)?")


def swapped(chunks: Chunks, swaps: Swaps) -> Chunks:
    """In any API, the pieces of one text stand at the same place in successive events."""
    if not swaps:
        return chunks
    parts = _parts(chunks)
    events = [_parse_event(part) for _, part in parts]
    texts: dict[tuple[object, ...], list[_Leaf]] = {}
    for event in events:
        # Responses and Messages stream several texts through one place, and number them.
        kind = tuple(str(mapping(event).get(name)) for name in ("type", "index", "output_index"))
        for path, leaf in _leaves(event, kind):
            texts.setdefault(path, []).append(leaf)
    # A tool call's arguments are JSON inside a text.
    spellings = {json.dumps(old)[1:-1]: json.dumps(new)[1:-1] for old, new in swaps.items()} | dict(swaps)
    changes = [_swap(leaves, spellings) for leaves in texts.values()]
    if not any(changes):
        return chunks
    return [(secs, _rewritten(part, event)) for (secs, part), event in zip(parts, events, strict=True)]


def _parts(chunks: Chunks) -> Chunks:
    """The whole body if that is one value, and else its lines, each with the time of its end."""
    body = b"".join(chunk for _, chunk in chunks)
    if _parse_event(body) is not None:
        return [(chunks[-1][0], body)]
    ends = list(accumulate(len(chunk) for _, chunk in chunks))
    lines = body.splitlines(keepends=True)
    return [
        (chunks[bisect_right(ends, end - 1)][0], line)
        for line, end in zip(lines, accumulate(map(len, lines)), strict=True)
    ]


def _parse_event(part: bytes) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(_PREFIX.sub(b"", part, 1))
    return None


def _rewritten(part: bytes, event: Any) -> bytes:
    if event is None:
        return part
    prefix = part[: len(part) - len(_PREFIX.sub(b"", part, 1))]
    return prefix + json.dumps(event).encode() + part[len(part.rstrip()) :]


def _leaves(value: Any, path: tuple[object, ...]) -> Iterator[tuple[tuple[object, ...], _Leaf]]:
    steps = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for step in steps:
        if isinstance(value[step], str):
            yield (*path, step), (value, step)
        else:
            yield from _leaves(value[step], (*path, step))


def _swap(leaves: list[_Leaf], swaps: Swaps) -> bool:
    """Each value goes whole into the piece in which it starts."""
    pieces = [holder[step] for holder, step in leaves]
    joined, starts = "".join(pieces), [0, *accumulate(map(len, pieces))]
    matches, characters = list(finder(swaps).finditer(joined)), list(joined)
    for match in matches:
        characters[match.start() : match.end()] = [swaps[match[0]], *[""] * (len(match[0]) - 1)]
    for (holder, step), start, end in zip(leaves, starts, starts[1:], strict=False):
        holder[step] = "".join(characters[start:end])
    return bool(matches)
