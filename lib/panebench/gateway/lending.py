"""Answers a trial's calls with what another trial's got, up to the first request that differs."""

import asyncio
import zlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from panebench.errors import RigError
from panebench.gateway.apis import api_of
from panebench.gateway.apis.api import Garbled
from panebench.gateway.blame import Evidence, Purpose
from panebench.gateway.forwarding import Forwarded
from panebench.gateway.matching import Matcher
from panebench.gateway.server import Answer, Relay, Request
from panebench.gateway.swapping import swapped
from panebench.gateway.trouble import Kind, Trouble
from panebench.host.clock import awake_time
from panebench.results.exchange import Chunks, Exchanged, read_exchange
from panebench.results.loan import Loan
from panebench.results.record import Borrowed
from panebench.results.usage import Usage

GRACE = 5.0  # seconds: two equal agents do not give up a call at the very same moment


@dataclass(frozen=True)
class Recorded:
    call: Exchanged
    request: dict[str, Any]
    chunks: Chunks | None

    @cached_property
    def purpose(self) -> Purpose:
        api = api_of(self.call.path)
        return Purpose.of(api.asked(self.call.path, self.request)) if api else Purpose()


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
        purpose, differences = Purpose.of(request.asked), []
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
        left = [one for one in self._unlent if is_over and not one.purpose.is_aside(self._purposes)]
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
