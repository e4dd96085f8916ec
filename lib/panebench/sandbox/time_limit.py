"""A snippet's time limit, which does not count the time in which other work starved the container of CPU."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

from panebench.errors import RigError
from panebench.host import stopping
from panebench.host.clock import awake_time
from panebench.sandbox.processes import Load

POLL = 0.05
_SAMPLE_SECONDS = 0.1
_MIN_SAMPLES = 5
_MAX_STRETCH = 50
_GRACE = 2.0  # for a snippet that ends while we wait for those samples
_TOO_BUSY = "the machine is too busy to run the container's commands. Lower -n."


@dataclass(frozen=True)
class Sampling:
    """How a container's load is measured."""

    measure: Callable[[], Load | None]
    # It would start a process in the container, which a check could notice. So it waits for the limit.
    is_intrusive: bool


class TimeLimit:
    """It counts from when it is made. Samples are taken on another thread, so no method waits."""

    def __init__(self, seconds: float, sampling: Sampling | None = None) -> None:
        self._seconds, self._sampling = seconds, sampling
        self._start = awake_time()
        # Most snippets end before sampling starts. The samples stand for the time before them too.
        self._next_sample = seconds if sampling and sampling.is_intrusive else min(2.0, seconds / 4)
        self._pending: Future[tuple[Load | None, float]] | None = None
        self._last: tuple[Load, float] | None = None
        self._samples_wanted = _MIN_SAMPLES if sampling else 0
        self._sampled_secs = self._busy_secs = self._cpu_wanted = self._cpu_used = 0.0

    def is_reached(self) -> bool:
        """Return whether the time is up, which takes a few samples. Call it each `POLL` seconds."""
        if self._sampling:
            self._sample(self._sampling)
        if self._seconds_left() <= 0 and self._samples_wanted <= 0:
            return True
        if self._elapsed() > _MAX_STRETCH * self._seconds + 60:
            raise RigError(_TOO_BUSY)
        return False

    def check_end(self) -> None:
        """Raise if the snippet has ended well past its limit, before we could tell whether it was starved."""
        if self._samples_wanted > 0 and self._seconds_left() < -_GRACE:
            raise RigError(_TOO_BUSY)

    def _elapsed(self) -> float:
        return awake_time() - self._start

    def _seconds_left(self) -> float:
        starved = 0.0
        if self._cpu_wanted:
            starved = self._busy_secs / self._sampled_secs * max(0.0, 1 - self._cpu_used / self._cpu_wanted)
        return self._seconds - self._elapsed() * (1 - starved)

    def _sample(self, sampling: Sampling) -> None:
        """Take in a sample that has arrived, or ask for the next if it is due."""
        if self._pending and self._pending.done():
            self._add(*self._pending.result())
            self._pending = None
            # A sample takes some of the container's CPU, so a long snippet gets fewer in a second.
            interval = 0.0 if self._samples_wanted > 0 else max(_SAMPLE_SECONDS, self._elapsed() / 50)
            self._next_sample = self._elapsed() + interval
        elif not self._pending and self._elapsed() >= self._next_sample:
            self._pending = stopping.run_in_background(lambda: (sampling.measure(), awake_time()))

    def _add(self, load: Load | None, now: float) -> None:
        """Add up how much CPU the container has wanted and used since the last sample."""
        if not load:  # it may never answer, as after a fork bomb
            self._samples_wanted = 0
            return
        if self._last:
            span = now - self._last[1]
            self._samples_wanted -= 1
            self._sampled_secs += span
            self._busy_secs += span if load.cores_wanted > 0 else 0
            self._cpu_wanted += span * load.cores_wanted
            self._cpu_used += max(0.0, load.cpu_secs - self._last[0].cpu_secs)
        self._last = load, now
