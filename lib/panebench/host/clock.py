"""Clocks that leave out time which an agent could not use, so that it does not count against a limit."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_READING_INTERVAL = 0.2
_LONGEST_GAP = 1.0


class _AwakeClock:
    """Like `time.monotonic`, less the time in which this process was suspended.

    A process is not told that it was suspended, so a thread reads the clock often, and a long gap between
    two readings is taken for a suspension.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: float | None = None
        self._lost = 0.0
        self.last_resumed: float | None = None  # this clock's reading after the last gap of some seconds

    def __call__(self) -> float:
        with self._lock:
            now = time.monotonic()
            if self._last is None:
                threading.Thread(target=self._keep_reading, daemon=True).start()
            elif (gap := now - self._last) > _LONGEST_GAP:
                self._lost += gap
                if gap > 5 * _LONGEST_GAP:
                    self.last_resumed = now - self._lost
            self._last = now
            return now - self._lost

    def _keep_reading(self) -> None:
        while True:
            time.sleep(_READING_INTERVAL)
            self()


awake_time = _AwakeClock()


class Clock:
    """A trial's clock, which can be paused. One thread pauses it, and any thread may read it."""

    def __init__(self) -> None:
        self._state: tuple[float, float | None] = (0.0, None)  # the time left out, and the pause's start
        self._pauses = 0

    def __call__(self) -> float:
        lost, paused_at = self._state
        return (awake_time() if paused_at is None else paused_at) - lost

    def rewind_to(self, reading: float) -> None:
        """Set the clock back to an earlier reading."""
        lost, paused_at = self._state
        self._state = (lost + max(0.0, self() - reading), paused_at)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the clock for the length of the block. Pauses may overlap."""
        lost, paused_at = self._state
        self._state = (lost, awake_time() if paused_at is None else paused_at)
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            if not self._pauses:
                reading = self()
                self._state = (awake_time() - reading, None)
