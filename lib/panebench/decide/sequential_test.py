"""One side against the baseline, pair by pair, until there is a verdict. Pure."""

import math
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from panebench.analysis.comparison import Verdict
from panebench.analysis.doubts import Doubt, SecondTries, wait_could_explain
from panebench.analysis.statistics import is_mostly_missing, may_be_mostly_ungradable
from panebench.results.record import Row

# Each share c with its part of the first capital. The best c is the mean score over the mean square. Shared
# replies make most differences one-sided, where that is near 1. A benchmark measures the mix.
# A record keeps no verdict, only its rows. So another mix needs a field in `Decision` that names it.
_GAMBLERS = ((0.98, 0.27), (0.5, 0.38), (0.24, 0.33), (0.06, 0.02))
_STEPS = 20  # of a search for an interval's end


class Scores(NamedTuple):
    """How many of each."""

    losses: int = 0
    ties: int = 0
    wins: int = 0

    def plus(self, score: int) -> "Scores":
        return Scores(self.losses + (score < 0), self.ties + (score == 0), self.wins + (score > 0))

    @property
    def mirrored(self) -> "Scores":
        return Scores(self.wins, self.ties, self.losses)

    @property
    def mean(self) -> float:
        return (self.wins - self.losses) / max(1, sum(self))


def exceeds(scores: Scores, mean: float, risk: float) -> bool:
    """Whether the true mean is proven to be above that one."""
    losses, ties, wins = scores
    if wins - losses <= mean * (losses + ties + wins):
        return False
    capital = 0.0
    for weight, loss, tie, win in _logs(mean):
        capital += weight * math.exp(min(losses * loss + ties * tie + wins * win, 700))
    return capital * risk >= 1


@lru_cache(8)
def _logs(mean: float) -> list[tuple[float, ...]]:
    """For each gambler: its weight, and the logarithm of what each score multiplies its capital by."""
    return [
        (weight, *(math.log1p(share * (score - mean) / (1 + mean)) for score in (-1, 0, 1)))
        for share, weight in _GAMBLERS
    ]


def lower_bound(scores: Scores, risk: float) -> float:
    """The capital falls as m rises, so bisection finds the highest m that is rejected."""
    low, high = -1.0, 1.0
    for _ in range(_STEPS):
        middle = (low + high) / 2
        low, high = (middle, high) if exceeds(scores, middle, risk) else (low, middle)
    return low


RISK = 0.05
_ERRORS_IN_A_ROW = 8  # pairs, after which we take a side to be broken
_ERRORS_OF_A_TASK = 5  # or a task, if it has no other pairs
_BEYOND_DOUBT = 3  # a power of the risk: about three times the pairs that a verdict takes


class Pair(NamedTuple):
    a: Row
    b: Row


class SequentialTest:
    """A pair's score is B's pass less A's. Its mean is that of the tasks, since they are drawn evenly."""

    def __init__(self, margin: float, rivals: int = 1, tasks: int = 0, ignored: int = 0) -> None:
        """The `rivals` of one baseline share the risk of a false difference.

        Pairs are drawn from so many `tasks`, if that is known. So many more were selected and are `ignored`.
        """
        self._margin, self.risk = margin, RISK / rivals
        self._tasks, self._ignored = tasks, ignored
        self._drawn_tasks: set[str] = set()
        self.pairs: list[Pair] = []
        self.skipped: dict[str, Row] = {}  # by task
        self.verdict: Verdict | None = None
        self.broken = ""  # what gives only ERRORs, if that ended it
        self._errors_in_a_row = 0
        self._errors_by_task: Counter[str] = Counter()
        self._graded_tasks: set[str] = set()
        self._retried = SecondTries(), SecondTries()  # of A and of B
        self._recount()

    def wants(self, task: str) -> bool:
        return not self.verdict and task not in self.skipped

    def skip(self, row: Row) -> None:
        self.skipped.setdefault(row.id, row)
        if row.id in self._graded_tasks or row.id in self._errors_by_task:
            self._graded_tasks.discard(row.id)
            self.pairs = [pair for pair in self.pairs if pair.a.id != row.id]
            self._retried = SecondTries(p.a for p in self.pairs), SecondTries(p.b for p in self.pairs)
            self._recount()

    def add(self, a: Row, b: Row) -> None:
        """In the order in which the pairs were drawn. Failures may well end later than passes."""
        if not self.wants(a.id):
            return
        self._drawn_tasks.add(a.id)
        if "SKIP" in (a.result, b.result):
            self.skip(a if a.result == "SKIP" else b)
        else:
            self.pairs.append(pair := Pair(a, b))
            if self._retried[0].add(a) | self._retried[1].add(b):
                self._recount()
            else:
                self._count(pair)
            self._note_errors(pair)
        self.end()
        if self.needs_more_tasks:
            self.verdict = None
        elif not self.verdict and (self.broken or self._is_hopeless):
            self.verdict = "inconclusive"

    def end(self) -> None:
        """Take the verdict that the pairs so far prove, if any, on however few of the tasks."""
        self.verdict = self.verdict or self._proven(self._low, self._high)
        if self.verdict == "equivalent" and self.doubtful and self.without_doubts == "worse":
            self.verdict = "inconclusive"

    @property
    def _selected(self) -> int:
        return max(self._tasks, len(self._drawn_tasks | self.skipped.keys())) + self._ignored

    @property
    def covers_the_tasks(self) -> bool:
        """Whether the drawn tasks show that at least half of the selected ones can be graded."""
        pool = self._selected - self._ignored - len(self.skipped.keys() - self._drawn_tasks)
        return not may_be_mostly_ungradable(
            len(self._graded_tasks), len(self._drawn_tasks), pool, self._selected
        )

    @property
    def needs_more_tasks(self) -> bool:
        """Whether too few graded tasks keep the verdict from passing the gate, and more could be drawn."""
        if self.verdict not in ("better", "equivalent") or self.broken or not self.pairs:
            return False
        gradable = self._selected - self._ignored - len(self.skipped)
        return not (self.covers_the_tasks or is_mostly_missing(gradable, self._selected))

    def _note_errors(self, pair: Pair) -> None:
        task = pair.a.id
        if pair.a.graded and pair.b.graded:
            self._graded_tasks.add(task)
            self._errors_in_a_row = 0
            return
        self._errors_in_a_row += 1
        self._errors_by_task[task] += 1
        if self._errors_in_a_row >= _ERRORS_IN_A_ROW:
            self.broken = f"Each of the last {_ERRORS_IN_A_ROW} pairs"
        elif task not in self._graded_tasks and self._errors_by_task[task] >= _ERRORS_OF_A_TASK:
            self.broken = f"Each pair of {task}"

    def _recount(self) -> None:
        self._low = self._high = self.plain = Scores()
        self.doubts: Counter[Doubt] = Counter()
        self.doubtful: list[Row] = []
        for pair in self.pairs:
            self._count(pair)

    def _count(self, pair: Pair) -> None:
        a, b = pair.a.result == "PASS", pair.b.result == "PASS"
        of_a, of_b = (
            _find_doubt(pair.a, pair.b, self._retried[0]),
            _find_doubt(pair.b, pair.a, self._retried[1]),
        )
        if of_a is Doubt.SECOND_TRY and pair.b.borrowed:  # new replies were a second try for it too
            of_b = of_a
        self._low = self._low.plus((b and not of_b) - (a or bool(of_a)))
        self._high = self._high.plus((b or bool(of_b)) - (a and not of_a))
        if pair.a.graded and pair.b.graded:
            self.plain = self.plain.plus(b - a)
        if of_a or of_b:
            self.doubts.update(filter(None, (of_a, of_b)))
            self.doubtful += [row for row, doubt in zip(pair, (of_a, of_b), strict=True) if doubt]

    def _proven(self, low: Scores, high: Scores, power: int = 1) -> Verdict | None:
        if exceeds(low, 0, (self.risk / 2) ** power):
            return "better"
        if exceeds(high.mirrored, 0, (self.risk / 2) ** power):
            return "worse"
        ends = (low, high.mirrored)
        return "equivalent" if all(exceeds(end, -self._margin, RISK**power) for end in ends) else None

    @property
    def without_doubts(self) -> Verdict | None:
        """What the verdict would be with each grade as it stands, and ERRORs left out."""
        return self._proven(self.plain, self.plain)

    @property
    def _is_hopeless(self) -> bool:
        """The grades are beyond doubt, and at these rates no number of pairs would outweigh the doubts."""
        found = self._proven(self.plain, self.plain, _BEYOND_DOUBT) if self.doubts else None
        low, high = self._low.mean, self._high.mean
        return bool(found) and low <= 0 <= high and max(-low, high) >= self._margin

    def interval(self) -> tuple[float, float, float]:
        """The level and the ends of the interval that the verdict rests on."""
        risk = RISK if self.verdict == "equivalent" else self.risk / 2
        return 1 - 2 * risk, lower_bound(self._low, risk), -lower_bound(self._high.mirrored, risk)


def _find_doubt(row: Row, other: Row, retried: SecondTries) -> Doubt | None:
    borrowed = row.borrowed
    if not row.graded:
        return Doubt.ERROR
    if row in retried:
        return Doubt.SECOND_TRY
    if borrowed and borrowed.outwaited and row.result != "PASS":
        return Doubt.OUTWAITED
    if row.result != "TIMEOUT":
        return None
    if borrowed and borrowed.calls and borrowed.parted_at and wait_could_explain(row, borrowed.paid, other):
        return Doubt.COLD_CACHE
    if (
        other.result in ("PASS", "FAIL")
        and row.jobs != other.jobs
        and wait_could_explain(row, row.usage, other)
    ):
        return Doubt.OTHER_N
    return None
