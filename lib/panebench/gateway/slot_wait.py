"""Holds back the calls of a trial that has parted from its lender, until the trial may ask the model.

We can stop the trial's clock, but not the agent's own time-outs. So no grade may follow if it gives up.

The container is not paused either: a background job gets the wait for free, and a deadline that `setup`
started runs on.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future

from panebench.host import stopping
from panebench.host.clock import Clock, awake_time

LONGEST_WAIT = 240.0  # an agent may give a call up without closing its connection, so we give up first
NOTABLE_WAIT = 1.0  # a shorter one is not why an agent gives up a call that the model has begun
_POLL = 0.01


class WaitAbandoned(Exception):
    """A trial cannot wait for its slot any longer. It has asked no model, so it has no result yet."""

    def __init__(self, parted_at: int) -> None:
        """`parted_at` is the number of its first request that was not lent."""
        self.parted_at = parted_at


class SlotWait:
    """`wait` runs on the gateway's thread, and the trial's thread uses the rest."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.take: Callable[[], None] | None = None  # takes the slot, if the trial has started without it
        self.is_time_up = False  # we end the agent, so it is not the one that gives up its calls
        self.is_abandoned = False
        self._taking: Future[None] | None = None

    async def wait(self) -> float:
        """Wait off the clock until the trial holds its slot, and return how long that took.

        If it never will, wait on until the trial's thread has seen that and ends the call.
        """
        if not self.take:
            return 0.0
        taking = self._taking = self._taking or stopping.run_in_background(self.take)
        began = awake_time()
        try:
            with self._clock.paused():
                while self.is_abandoned or not taking.done() or taking.exception():
                    await asyncio.sleep(_POLL)
                    self.is_abandoned |= awake_time() - began > LONGEST_WAIT
        except asyncio.CancelledError:
            self.is_abandoned |= not self.is_time_up
            raise
        return awake_time() - began

    def raise_failure(self) -> None:
        """Raise what `take` has raised, if anything."""
        if self._taking and self._taking.done():
            self._taking.result()
