"""Feeds the drawn trials to a runner, and shows each interval as it narrows."""

from collections.abc import Iterator

from rich.text import Text

from panebench.analysis.statistics import paid_spending
from panebench.decide.sequential_test import SequentialTest
from panebench.plan.prices import prices_of
from panebench.plan.trial import Trial
from panebench.reports import amounts, wording
from panebench.results.record import Row
from panebench.run.deciding import Drawing
from panebench.run.execution import Execution
from panebench.run.progress import Progress
from panebench.text import counted, one_line

_REACH = 15  # cells from 0 to either end of the gauge, which is 100 points
_MILESTONE = 20  # trials


class Standing:
    def __init__(self, drawing: Drawing, execution: Execution, progress: Progress) -> None:
        self._drawing, self._execution, self._progress = drawing, execution, progress
        self._fresh: list[Row] = []
        self._is_shown = False

    def next(self) -> Trial | None:
        trial = self._drawing.next()
        if trial and not self._execution.results.has(trial):
            self._execution.expect(self._drawing.upcoming())
            if not self._is_shown:
                is_milestone = bool(self._drawing.pairing.judged) and not len(self._fresh) % _MILESTONE
                self._progress.stand(list(self._lines()), is_milestone=is_milestone)
                self._is_shown = True
        return trial

    def ended(self, trial: Trial) -> None:
        row = self._execution.results.rows.get(trial.key)
        if row and row.is_fresh:
            self._fresh.append(prices_of(trial.side).repriced(row))
            self._is_shown = False
        is_cut = row and row.result == "ERROR" and self._execution.ending
        self._drawing.take(trial, None if is_cut else row)

    def _lines(self) -> Iterator[Text]:
        for name, contest in self._drawing.contests.items():
            yield Text.assemble(_gauge(contest), f" {one_line(name)}: {_state(contest)}")
        spent = amounts.format_spending(paid_spending(self._fresh))
        yield Text(f"{counted(len(self._fresh), 'trial')} run so far, for {spent}", "dim")


def _gauge(contest: SequentialTest) -> Text:
    _, low, high = contest.interval()
    gauge = Text()
    for cell in range(-_REACH, _REACH + 1):
        is_inside = round(low * _REACH) <= cell <= round(high * _REACH)
        gauge.append("─━┼╋"[is_inside + 2 * (cell == 0)], "cyan" if is_inside else "dim")
    return gauge


def _state(contest: SequentialTest) -> str:
    if not contest.pairs:
        return contest.verdict or "no pair yet"
    so_far = f"{wording.format_interval(*contest.interval())} in {counted(len(contest.pairs), 'pair')}"
    return f"{contest.verdict}, {so_far}" if contest.verdict else so_far
