"""The `-n` slots of a run. A trial holds one for as long as it may ask a model.

A trial takes its slot only once it has claimed its key, and then waits for no other trial. So no two trials
can wait for each other, even in two runs that share a store.
"""

import threading
from concurrent.futures import Future

from panebench.host import stopping
from panebench.host.clock import awake_time
from panebench.plan.trial import Trial

_MOST_WITHOUT_A_SLOT = 8


def most_in_flight(jobs: int) -> int:
    """Return how many trials may run at this `-n`, with those that play lent replies or are graded."""
    return jobs + min(jobs + 1, _MOST_WITHOUT_A_SLOT)


def takes_slot_late(trial: Trial) -> bool:
    """Return whether the trial plays its lent replies without a slot, and takes one only if it parts.

    Two trials with the network could disturb each other. And no wait puts off a step's `interrupt`.
    """
    is_borrower = bool(trial.loan and not trial.loan.is_replay)
    task = trial.task
    return is_borrower and not (task.needs_network or any(step.interrupt for step in task.conversation))


class Slots:
    """The slots, and the trials that hold or await them."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.changed = threading.Condition()
        self.queue: list[Slot] = []  # the first `count` hold a slot, and the others wait in this order


class Slot:
    """One trial's use of a slot. Any thread may call its methods."""

    def __init__(self, slots: Slots, *, is_wanted: bool = True) -> None:
        """A trial that starts with lent replies does not want one yet, and perhaps never will."""
        self._slots, self._is_wanted = slots, is_wanted
        self.waited = 0.0  # seconds, once the wait is over
        self._waits_since: float | None = None
        self.given_back: Future[None] = Future()

    @property
    def is_wanted(self) -> bool:
        """Whether the trial holds its slot, waits for it, or is about to take it."""
        return self._is_wanted and not self.given_back.done()

    @property
    def is_waiting(self) -> bool:
        return self._waits_since is not None

    def take(self) -> None:
        """Wait until the trial holds its slot. Return at once if it does, or has no more use for it."""
        slots = self._slots
        with slots.changed:
            if self.given_back.done():
                return
            self._is_wanted = True
            if self not in slots.queue:
                slots.queue.append(self)
                self._waits_since = awake_time()
            while self in slots.queue[slots.count :]:
                slots.changed.wait(stopping.POLL)
                stopping.check()
            if self._waits_since is not None:
                self.waited, self._waits_since = awake_time() - self._waits_since, None

    def give_back(self) -> None:
        """Free the slot, or leave the queue for it, since the trial will ask no model any more."""
        slots = self._slots
        with slots.changed:
            if self in slots.queue:
                slots.queue.remove(self)
            if not self.given_back.done():
                self.given_back.set_result(None)
            slots.changed.notify_all()
