"""The sequential test of one side against the baseline, which holds however often one looks at it.

Each pair of trials has a score in {-1, 0, 1}. To test "the mean score is at most m", a gambler starts with 1
and stakes a share c of it on each score d, which multiplies it by 1 + c (d - m) / (1 + m). If the claim is
true, no step is expected to gain. So by Ville's inequality the capital ever reaches 1/a with a chance of at
most a, and the same holds for a mix of such gamblers. The values of m that are not rejected make a confidence
sequence. See Waudby-Smith and Ramdas, "Estimating means of bounded random variables by betting", JRSS B 86
(2024).
"""

import math
from collections import Counter
from typing import NamedTuple

from panebench.analysis.comparison import Verdict
from panebench.analysis.doubts import Doubt, find_doubts, find_oldest_graded
from panebench.analysis.exact import ALPHA
from panebench.analysis.statistics import is_mostly_missing
from panebench.results.record import Row

# Each share c with its part of the first capital. The best c is the mean score over the mean square. Shared
# replies make most differences one-sided, where that is near 1. A benchmark measures the mix.
# A record keeps no verdict, only its rows. So another mix needs a field in `Decision` that names it.
_GAMBLERS = ((0.98, 0.27), (0.5, 0.38), (0.24, 0.33), (0.06, 0.02))
_MAX_ERRORS_IN_A_ROW = 8  # pairs, after which we take a side to be broken
_MAX_ERRORS_OF_A_TASK = 5  # likewise for a task that has no graded pair
_STRICT_POWER = 3  # a risk to this power takes about three times the pairs that a verdict takes
_COVERAGE_RISK = 0.01  # of wrongly finding that half of the tasks can be graded


class Scores(NamedTuple):
    """How many pairs B lost, tied and won."""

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
    """Return whether the scores prove that their true mean is above `mean`, with this risk of being wrong."""
    if scores.wins - scores.losses <= mean * sum(scores):
        return False
    capital = 0.0
    for share, weight in _GAMBLERS:
        loss, tie, win = (math.log1p(share * (score - mean) / (1 + mean)) for score in (-1, 0, 1))
        capital += weight * math.exp(min(scores.losses * loss + scores.ties * tie + scores.wins * win, 700))
    return capital * risk >= 1


def lower_bound(scores: Scores, risk: float) -> float:
    """Return the highest mean that the scores are proven to exceed. The capital falls as that rises."""
    low, high = -1.0, 1.0
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (middle, high) if exceeds(scores, middle, risk) else (low, middle)
    return low


class Pair(NamedTuple):
    a: Row
    b: Row


class SequentialTest:
    """Takes pairs of trials until it has a `verdict` on B against A.

    A pair's score is B's pass less A's. Its mean is that of the tasks, since they are drawn evenly. A verdict
    must hold both with each doubtful trial scored against B and with each scored for B.
    """

    def __init__(self, margin: float, rivals: int = 1, tasks: int = 0, ignored: int = 0) -> None:
        """`rivals` is the number of sides that are tested against this baseline. They share the risk.

        Pairs are drawn from so many `tasks`, if that is known. So many more were selected and are `ignored`.
        """
        self._margin, self._risk = margin, ALPHA / rivals
        self._tasks, self._ignored = tasks, ignored
        self.pairs: list[Pair] = []
        self.skipped: dict[str, Row] = {}  # by task
        self.verdict: Verdict | None = None
        self.broken = ""  # which pairs had only ERRORs, if that ended the test
        self._drawn_tasks: set[str] = set()
        self._graded_tasks: set[str] = set()
        self._errors_by_task: Counter[str] = Counter()
        self._errors_in_a_row = 0
        self._recount()

    def wants(self, task: str) -> bool:
        """Return whether another pair of this task would be counted."""
        return not self.verdict and task not in self.skipped

    def skip(self, row: Row) -> None:
        """Leave out the task of this SKIP, with its earlier pairs."""
        self.skipped.setdefault(row.id, row)
        if row.id in self._graded_tasks or row.id in self._errors_by_task:
            self._graded_tasks.discard(row.id)
            self.pairs = [pair for pair in self.pairs if pair.a.id != row.id]
            self._recount()

    def add(self, a: Row, b: Row) -> None:
        """Count a pair. Add pairs in the order of their drawing, since failures may end later than passes."""
        if not self.wants(a.id):
            return
        self._drawn_tasks.add(a.id)
        if "SKIP" in (a.result, b.result):
            self.skip(a if a.result == "SKIP" else b)
        else:
            self.pairs.append(Pair(a, b))
            sides = ((a, self._oldest_a), (b, self._oldest_b))
            if any(row.graded and (not oldest or row.finished < oldest.finished) for row, oldest in sides):
                self._recount()  # the oldest trials decide which others are second tries
            else:
                self._count(a, b)
            self._check_for_breakage(a, b)
        self.end()
        if self.needs_more_tasks:
            self.verdict = None
        elif not self.verdict and (self.broken or self._is_hopeless()):
            self.verdict = "inconclusive"

    def end(self) -> None:
        """Take the verdict that the pairs so far prove, if any, on however few of the tasks."""
        self.verdict = self.verdict or self._proven_verdict(self._worst_case, self._best_case)
        if self.verdict == "equivalent" and self.doubtful and self.verdict_without_doubts == "worse":
            self.verdict = "inconclusive"

    @property
    def graded_pairs(self) -> list[Pair]:
        return [pair for pair in self.pairs if pair.a.graded and pair.b.graded]

    @property
    def verdict_without_doubts(self) -> Verdict | None:
        """What the verdict would be with each grade as it stands, and ERRORs left out."""
        return self._proven_verdict(self.scores, self.scores)

    def interval(self) -> tuple[float, float, float]:
        """Return the level and the two ends of the interval that the verdict rests on."""
        risk = ALPHA if self.verdict == "equivalent" else self._risk / 2
        return 1 - 2 * risk, lower_bound(self._worst_case, risk), -lower_bound(self._best_case.mirrored, risk)

    @property
    def _selected_tasks(self) -> int:
        return max(self._tasks, len(self._drawn_tasks | self.skipped.keys())) + self._ignored

    @property
    def covers_the_tasks(self) -> bool:
        """Whether the drawn tasks show that at least half of the selected ones can be graded.

        This is a one-sided hypergeometric test against the best case in which most can get no grade. Once
        every task is drawn, it is a plain count.
        """
        selected, drawn = self._selected_tasks, len(self._drawn_tasks)
        pool = selected - self._ignored - len(self.skipped.keys() - self._drawn_tasks)
        gradable = min(pool, max(0, selected - 1) // 2)
        samples = sum(
            math.comb(gradable, hits) * math.comb(pool - gradable, drawn - hits)
            for hits in range(len(self._graded_tasks), drawn + 1)
        )
        return samples / math.comb(pool, drawn) <= _COVERAGE_RISK

    @property
    def needs_more_tasks(self) -> bool:
        """Whether too few graded tasks keep the verdict from passing the gate, and more could be drawn."""
        if self.verdict not in ("better", "equivalent") or self.broken or not self.pairs:
            return False
        gradable = self._selected_tasks - self._ignored - len(self.skipped)
        return not (self.covers_the_tasks or is_mostly_missing(gradable, self._selected_tasks))

    def _check_for_breakage(self, a: Row, b: Row) -> None:
        """Set `broken` if a side or a task gives only ERRORs."""
        if a.graded and b.graded:
            self._graded_tasks.add(a.id)
            self._errors_in_a_row = 0
            return
        self._errors_in_a_row += 1
        self._errors_by_task[a.id] += 1
        if self._errors_in_a_row >= _MAX_ERRORS_IN_A_ROW:
            self.broken = f"Each of the last {_MAX_ERRORS_IN_A_ROW} pairs"
        elif a.id not in self._graded_tasks and self._errors_by_task[a.id] >= _MAX_ERRORS_OF_A_TASK:
            self.broken = f"Each pair of {a.id}"

    def _recount(self) -> None:
        """Score all pairs afresh."""
        self._oldest_a = find_oldest_graded(pair.a for pair in self.pairs)
        self._oldest_b = find_oldest_graded(pair.b for pair in self.pairs)
        self.scores = Scores()  # of the graded pairs, as they stand
        self._worst_case = self._best_case = Scores()  # for B, whichever way the doubtful trials had gone
        self.doubts: Counter[Doubt] = Counter()
        self.doubtful: list[Row] = []
        for pair in self.pairs:
            self._count(*pair)

    def _count(self, a: Row, b: Row) -> None:
        """Add one pair to the scores and the doubts."""
        doubt_a = next((doubt for doubt, _ in find_doubts([a], [b], self._oldest_a)), None)
        doubt_b = next((doubt for doubt, _ in find_doubts([b], [a], self._oldest_b)), None)
        if doubt_a is Doubt.SECOND_TRY and b.borrowed:  # A's new replies were a second try for B too
            doubt_b = doubt_a
        a_passed, b_passed = a.result == "PASS", b.result == "PASS"
        self._worst_case = self._worst_case.plus((b_passed and not doubt_b) - bool(a_passed or doubt_a))
        self._best_case = self._best_case.plus(bool(b_passed or doubt_b) - (a_passed and not doubt_a))
        if a.graded and b.graded:
            self.scores = self.scores.plus(b_passed - a_passed)
        for row, doubt in ((a, doubt_a), (b, doubt_b)):
            if doubt:
                self.doubts[doubt] += 1
                self.doubtful.append(row)

    def _proven_verdict(self, worst: Scores, best: Scores, power: int = 1) -> Verdict | None:
        """Return the verdict that holds for both scorings, with the risks raised to this power."""
        if exceeds(worst, 0, (self._risk / 2) ** power):
            return "better"
        if exceeds(best.mirrored, 0, (self._risk / 2) ** power):
            return "worse"
        is_within_margin = all(exceeds(end, -self._margin, ALPHA**power) for end in (worst, best.mirrored))
        return "equivalent" if is_within_margin else None

    def _is_hopeless(self) -> bool:
        """Return whether the grades give a clear verdict, but no number of pairs can outweigh the doubts."""
        if not (self.doubts and self._proven_verdict(self.scores, self.scores, _STRICT_POWER)):
            return False
        low, high = self._worst_case.mean, self._best_case.mean
        return low <= 0 <= high and max(-low, high) >= self._margin
