"""What a run shows while it works: a live view at a terminal, plain lines in a pipe."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from rich.console import Console, RenderableType
from rich.live import Live
from rich.text import Text

from panebench.reports.console import STYLES
from panebench.results.record import Row
from panebench.text import one_line, printable


def _clock(seconds: float) -> str:
    minutes, rest = divmod(max(0, round(seconds)), 60)
    return f"{minutes}:{rest:02}"


def _details(row: Row) -> str:
    told = {"agent": row.summary, "checks": row.verify_out, "reason": row.reason}
    return "".join(
        f"\n  {who}: " + printable(text).replace("\n", "\n    ") for who, text in told.items() if text
    )


class Progress:
    def __init__(self, console: Console, *, is_verbose: bool) -> None:
        self._console, self._is_verbose = console, is_verbose
        self._lock = threading.Lock()
        self._running: dict[str, float | None] = {}  # each trial's deadline, once its prompt is sent
        self._live: Live | None = None
        self._total = self._done = 0
        self._start = 0.0
        self._standing: Sequence[Text] = ()
        self._throttled_since: float | None = None

    @contextmanager
    def showing(self, total: int = 0) -> Iterator[None]:
        """With no total, the view ends with what `stand` gives it."""
        self._total, self._start = total, time.monotonic()
        if self._console.is_terminal and not self._console.is_dumb_terminal:
            self._live = Live(
                console=self._console, get_renderable=self._view, refresh_per_second=2, transient=True
            )
            self._live.start()
        try:
            yield
        finally:
            if self._live:
                with suppress(OSError):
                    self._live.stop()

    def say(self, message: str | Text) -> None:
        with suppress(OSError):  # the terminal may have hung up, and the clean-up must go on
            self._console.print(
                Text(printable(message)) if isinstance(message, str) else message, soft_wrap=True
            )

    def stand(self, lines: Sequence[Text], *, is_milestone: bool) -> None:
        """A pipe gets only the milestones."""
        self._standing = lines
        for line in lines if is_milestone and not self._live else ():
            self.say(line)

    def throttled(self, said: str | None) -> None:
        """With the server's words when it starts to throttle us, and None when it stops."""
        now = time.monotonic()
        with self._lock:
            waited, self._throttled_since = now - (self._throttled_since or now), now if said else None
            self._running = {name: due and due + waited for name, due in self._running.items()}
        if said:
            self.say(
                f"The model server is throttling us, so trials wait, off the clock: {one_line(said, 200)}"
            )

    def started(self, name: str, seconds_left: float | None = None) -> None:
        with self._lock:
            self._running[name] = None if seconds_left is None else time.monotonic() + seconds_left

    def ended(self, name: str, row: Row | None) -> None:
        with self._lock:
            self._running.pop(name, None)
            self._done += 1
            total = f"/{self._total}" * bool(self._total)
            count = f"[{self._done:>{len(str(self._total))}}{total}] "
        if self._live:
            with suppress(OSError):
                self._live.refresh()  # else the line below would stand above a view that still runs it
        if row:
            result = (f"{row.result:<8}", STYLES[row.result])
            line = Text.assemble(count, result, f"{one_line(name)}  {row.secs:.1f} s")
            line.append(", regraded" * (row.regraded and not row.cached), "dim")
            self.say(line.append(_details(row)) if self._is_verbose else line)

    def _state(self, deadline: float | None, now: float) -> str:
        if self._throttled_since:
            return f"throttled by the model server for {_clock(now - self._throttled_since)}"
        return "starting" if deadline is None else f"{_clock(deadline - now)} left"

    def _view(self) -> RenderableType:
        now = time.monotonic()
        with self._lock:
            lines = [f"  {one_line(name)}  {self._state(due, now)}" for name, due in self._running.items()]
            done = self._done
        filled = 24 * done // max(1, self._total)
        left = f", about {_clock((now - self._start) / done * (self._total - done))} to go" if done else ""
        bar = Text.assemble(
            ("━" * filled, "green"), ("─" * (24 - filled), "dim"), f" {done}/{self._total}{left}"
        )
        end = [bar] if self._total else self._standing
        return Text("\n", no_wrap=True, overflow="ellipsis").join([*map(Text, lines), *end])
