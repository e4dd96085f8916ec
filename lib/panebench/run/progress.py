"""Shows the progress of a run: a live view at a terminal, and plain lines in a pipe."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from urllib.parse import unquote

from rich.console import RenderableType
from rich.live import Live
from rich.text import Text

from panebench.analysis.ablation_result import Effect
from panebench.analysis.measures import as_change
from panebench.analysis.statistics import paid_spending
from panebench.analysis.verdicts import MeasureResult
from panebench.decide.sequential_test import SequentialTest
from panebench.plan.request import Request
from panebench.plan.trial import Trial
from panebench.reports import amounts, measure_text
from panebench.reports.console import STYLES, Output
from panebench.results.record import Row
from panebench.text import counted, one_line, printable
from panebench.trials.slots import Slot

_BAR_CELLS = 24
_GAUGE_CELLS = 15  # from 0 to either end of an interval's gauge, which is 100 points
_INTERVALS_EVERY = 20  # trials, in a pipe
_DrawTest = Callable[[str, SequentialTest], Iterable[Text]]


def describe_run(request: Request) -> str:
    """Return the first line of a run, which names its agents, models and number of trials."""
    count = counted(len(request.tasks) * request.options.repeats * len(request.sides), "trial")
    if request.options.deciding:
        count = f"until decided, in at most {counted(request.options.deciding.max_trials, 'trial')}"
    elif request.recording:
        count = f"a replay of {request.recording.path}"
    elif request.narrowed:
        count = f"some of {count}"
    mode = f" · attach mode to {request.attachment.target}" if request.attachment else ""
    agents, models = ", ".join(request.agent_names), ", ".join(request.models)
    return one_line(f"agent {agents}{mode} · model {models} · {count}")


class Progress:
    def __init__(self, *, is_verbose: bool = False) -> None:
        self._console, self._is_verbose = Output(), is_verbose
        self._lock = threading.Lock()
        self._live: Live | None = None
        self._labels: dict[int, tuple[str, str]] = {}  # of the running trials, with their states, by `id`
        self._deadlines: dict[int, float] = {}  # of those whose prompt is sent, less any wait for a slot
        self._slots: dict[int, Slot] = {}
        self._total = self._done = 0
        self._start = 0.0
        self._throttled_since: float | None = None
        self._tests: Mapping[str, SequentialTest] = {}
        self._draw: _DrawTest = format_intervals
        self._fresh: list[Row] = []
        self._intervals: Sequence[Text] = ()
        self._intervals_at = -1  # the number of fresh trials when the intervals were last worked out

    @contextmanager
    def live(
        self, total: int = 0, tests: Mapping[str, SequentialTest] | None = None, draw: _DrawTest | None = None
    ) -> Iterator[None]:
        """Show the running trials at a terminal, above a bar for `total` or the intervals of `tests`.

        `draw` gives the lines for one test, if it is not that of a side.
        """
        self._draw = draw or format_intervals
        self._total, self._tests, self._start = total, tests or {}, time.monotonic()
        if self._console.is_terminal and not self._console.is_dumb_terminal:
            self._live = Live(
                console=self._console, get_renderable=self._render, refresh_per_second=2, transient=True
            )
            self._live.start()
        try:
            yield
        finally:
            if self._live:
                with suppress(OSError):
                    self._live.stop()

    def say(self, message: str | Text) -> None:
        """Print a line, above the live view if there is one."""
        text = Text(printable(message)) if isinstance(message, str) else message
        with suppress(OSError):  # the terminal may have hung up, and the clean-up must go on
            self._console.print(text, soft_wrap=True)

    def started(self, trial: Trial, repeats: int, slot: Slot) -> None:
        """Add a trial to the running ones. Its label has its repeat, if the task can come more than once."""
        repeat = [f"#{trial.repeat}"] if repeats > 1 or trial.repeat > 1 or trial.pair else []
        side = map(unquote, trial.name.split("/")[:-1])
        self._slots[id(trial)] = slot
        self.add_work(trial, " ".join([trial.task.id, *repeat, *side]))

    def add_work(self, work: object, label: str, state: str = "starting") -> None:
        """Show a line for a trial or another piece of work, or change the line that it has."""
        with self._lock:
            self._labels[id(work)] = one_line(label), state

    def end_work(self, work: object, *, adds_one: bool = False) -> tuple[str, str]:
        """Remove its line. Return the count so far, and its label. `adds_one` makes the bar one longer."""
        with self._lock:
            label, _ = self._labels.pop(id(work))
            self._deadlines.pop(id(work), None)
            self._slots.pop(id(work), None)
            self._done += 1
            self._total += adds_one
            count = f"{self._done:>{len(str(self._total))}}/{self._total}" if self._total else str(self._done)
        if self._live:
            with suppress(OSError):
                self._live.refresh()  # else the next line would stand above a view that still runs it
        return count, label

    def submitted(self, trial: Trial) -> None:
        """Start to count down the time of a trial whose prompt has just been sent."""
        with self._lock:
            longest = max(step.timeout or trial.timeout for step in trial.task.conversation)
            self._deadlines[id(trial)] = time.monotonic() + longest - self._slots[id(trial)].waited

    def ended(self, trial: Trial, row: Row | None) -> None:
        """Remove a trial from the running ones, and print its result if it has one."""
        count, label = self.end_work(trial)
        if not row:
            return
        if self._tests and row.is_fresh:
            self._fresh.append(trial.side.prices.repriced(row))
        result = (f"{row.result:<8}", STYLES[row.result])
        line = Text.assemble(f"[{count}] ", result, f"{label}  {row.secs:.1f} s")
        if row.regraded and not row.cached:
            line.append(", regraded", "dim")
        if self._is_verbose:
            for who, text in {"agent": row.summary, "checks": row.verify_out, "reason": row.reason}.items():
                if text:
                    line.append(f"\n  {who}: " + printable(text).replace("\n", "\n    "))
        self.say(line)

    def throttled(self, message: str | None) -> None:
        """Note that the server throttles us with this message, or with None that it has stopped."""
        now = time.monotonic()
        with self._lock:
            waited = now - (self._throttled_since or now)
            self._deadlines = {trial: due + waited for trial, due in self._deadlines.items()}
            self._throttled_since = now if message else None
        if message:
            self.say(
                f"The model server is throttling us, so trials wait, off the clock: {one_line(message, 200)}"
            )

    def show_intervals(self) -> None:
        """Update each side's interval under --decide. In a pipe, print them only now and then."""
        fresh = list(self._fresh)
        if not self._tests or len(fresh) == self._intervals_at:
            return
        spent = amounts.format_spending(paid_spending(fresh))
        self._intervals = [
            *(line for side, test in self._tests.items() for line in self._draw(side, test)),
            Text(f"{counted(len(fresh), 'trial')} run so far, spending {spent}", "dim"),
        ]
        is_due = len(fresh) // _INTERVALS_EVERY > self._intervals_at // _INTERVALS_EVERY
        self._intervals_at = len(fresh)
        if is_due and not self._live and any(test.pairs for test in self._tests.values()):
            for line in self._intervals:
                self.say(line)

    def _render(self) -> RenderableType:
        """Return the live view: a line for each running trial, and then the bar or the intervals."""
        now = time.monotonic()
        lines = []
        with self._lock:
            for trial, (label, state) in self._labels.items():
                slot = self._slots.get(trial)
                if slot and slot.given_back.done():
                    state = "grading"
                elif slot and slot.is_waiting:
                    state = "waiting for the model"
                elif self._throttled_since:
                    state = f"throttled by the model server for {_format_time(now - self._throttled_since)}"
                elif slot and trial in self._deadlines:
                    state = f"{_format_time(self._deadlines[trial] + slot.waited - now)} left"
                lines.append(Text(f"  {label}  {state}"))
        lines += [self._format_bar(self._done, now - self._start)] if self._total else self._intervals
        return Text("\n", no_wrap=True, overflow="ellipsis").join(lines)

    def _format_bar(self, done: int, elapsed: float) -> Text:
        """Return the progress bar, with an estimate of the time to go."""
        filled = _BAR_CELLS * done // self._total
        to_go = f", about {_format_time(elapsed / done * (self._total - done))} to go" if done else ""
        bar = Text.assemble(("━" * filled, "green"), ("─" * (_BAR_CELLS - filled), "dim"))
        return bar.append(f" {done}/{self._total}{to_go}")


def _format_time(seconds: float) -> str:
    minutes, rest = divmod(max(0, round(seconds)), 60)
    return f"{minutes}:{rest:02}"


def format_intervals(side: str, test: SequentialTest) -> Iterator[Text]:
    """Yield a line for each of a side's measures."""
    for name, of_measure in test.measures.by_name.items():
        result = of_measure.result()
        is_alone = len(test.measures.by_name) == 1
        verdict = test.verdict if is_alone else result.proven if name in test.criteria.on else None
        yield format_interval(side if is_alone else f"{side}, {name}", name, result, verdict, len(test.pairs))


def format_interval(
    label: str, measure: str, result: MeasureResult | Effect, verdict: str | None, pairs: int
) -> Text:
    """Return a line that draws an interval on a gauge, and gives its figures and any verdict."""
    low, high = (min(as_change(measure, end), 1) for end in result.interval or ())
    figures = f"{measure_text.format_interval(measure, result)} in {counted(pairs, 'pair')}"
    state = ", ".join(filter(None, [verdict, figures if pairs else None]))
    return _draw_gauge(low, high).append(f" {one_line(label)}: {state or 'no pair yet'}")


def _draw_gauge(low: float, high: float) -> Text:
    line = Text()
    for cell in range(-_GAUGE_CELLS, _GAUGE_CELLS + 1):
        if round(low * _GAUGE_CELLS) <= cell <= round(high * _GAUGE_CELLS):
            line.append("━" if cell else "╋", "cyan")
        else:
            line.append("─" if cell else "┼", "dim")
    return line
