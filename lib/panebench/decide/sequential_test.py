"""The sequential test of one side against the baseline: which pairs count, and when there are enough."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from panebench.analysis.doubts import Doubt, find_doubts, find_oldest_graded
from panebench.analysis.forecast import Forecast, count_pairs_needed, forecast_spending
from panebench.analysis.measure_tests import MeasureTests
from panebench.analysis.measures import Criteria
from panebench.analysis.statistics import is_mostly_missing
from panebench.analysis.verdicts import MeasureResult, Verdict, settle_measures
from panebench.results.record import Row

_MAX_ERRORS_IN_A_ROW = 8  # pairs, after which we take a side to be broken
_MAX_ERRORS_OF_A_TASK = 5  # likewise for a task that has no graded pair
_MAX_UNKNOWN = 16  # trials with no value of a measure, after which we take it to be missing if no pair has it
_COVERAGE_RISK = 0.01  # of wrongly finding that half of the tasks can be graded


class Pair(NamedTuple):
    a: Row
    b: Row


class SequentialTest:
    """Takes pairs of trials until it has a `verdict` on B against A.

    A measure's mean over the pairs is that of the tasks, since they are drawn evenly.
    """

    def __init__(self, criteria: Criteria, rivals: int = 1, tasks: int = 0, ignored: int = 0) -> None:
        """`rivals` is the number of sides that are tested against this baseline. They share the risk.

        Pairs are drawn from so many `tasks`, if that is known. So many more were selected and are `ignored`.
        """
        self.criteria, self._rivals = criteria, rivals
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

    def may_end_after(self, tasks: Sequence[str]) -> bool:
        """Return whether it has a verdict, or would if each of these tasks went as it last did."""
        if self.verdict:
            return True
        if not self.pairs or self.measures.verdict():  # that one is held back until more tasks are drawn
            return False
        forecast = self.measures.times(1)
        for task in tasks:
            forecast.add(*next((pair for pair in reversed(self.pairs) if pair.a.id == task), self.pairs[-1]))
        return bool(forecast.verdict())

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
        self.verdict = self.verdict or self.measures.verdict()
        if self.verdict in ("better", "equivalent") and self.measures.hiding_a_loss:
            self.verdict = "inconclusive"

    def judge_again(self, criteria: Criteria) -> None:
        """Judge all the pairs so far on other criteria. That is sound wherever the test had stopped."""
        self.criteria = criteria
        self._recount()
        if self.pairs:
            self.verdict = None
            self.end()

    @property
    def graded_pairs(self) -> list[Pair]:
        return [pair for pair in self.pairs if pair.a.graded and pair.b.graded]

    @property
    def rests_on_errors(self) -> bool:
        """Whether it has no verdict, and ERRORs may be the cause."""
        return self.verdict in (None, "inconclusive") and bool(self.doubts[Doubt.ERROR])

    @property
    def verdict_without_doubts(self) -> Verdict | None:
        """What the verdict would be with each grade as it stands, and ERRORs left out."""
        return self.measures.verdict(as_graded=True)

    @property
    def rules_out_a_loss(self) -> bool:
        """Whether a loss beyond the margin is ruled out in each measure and in pass rate."""
        return self.measures.rules_out_a_loss() and self.verdict_without_doubts != "worse"

    def forecast(self) -> Forecast | None:
        """Return the further trials that would give a missing verdict, if they went like those so far."""
        so_far = len(self.pairs)
        needed = None if self.verdict else count_pairs_needed(self.measures, at_least=so_far + 1)
        rows = [row for pair in self.pairs for row in pair]
        return forecast_spending(2 * (needed - so_far), rows) if needed else None

    def results(self) -> dict[str, MeasureResult]:
        """Return the result of each measure that was asked for, and of pass rate if that is worse."""
        found = {name: test.result() for name, test in self.measures.by_name.items()}
        if self.verdict == "equivalent" and not self.pairs:  # the sides have equal keys
            found = dict.fromkeys(found, MeasureResult(verdict="equivalent"))
            return settle_measures(found, self.criteria.on, is_pass_rate_safe=True)
        return settle_measures(found, self.criteria.on, is_pass_rate_safe=self.measures.is_pass_rate_safe())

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
        """Count all pairs afresh."""
        self._oldest_a = find_oldest_graded(pair.a for pair in self.pairs)
        self._oldest_b = find_oldest_graded(pair.b for pair in self.pairs)
        self.measures = MeasureTests(self.criteria, self._rivals)
        self.doubts: Counter[Doubt] = Counter()
        for pair in self.pairs:
            self._count(*pair)

    def _count(self, a: Row, b: Row) -> None:
        """Add one pair to the measures and the doubts."""
        doubt_a = next((doubt for doubt, _ in find_doubts([a], [b], self._oldest_a)), None)
        doubt_b = next((doubt for doubt, _ in find_doubts([b], [a], self._oldest_b)), None)
        if doubt_a is Doubt.SECOND_TRY and b.borrowed:  # A's new replies were a second try for B too
            doubt_b = doubt_a
        self.measures.add(a, b, doubt_a, doubt_b)
        self.doubts.update(filter(None, (doubt_a, doubt_b)))

    def _is_hopeless(self) -> bool:
        """Return whether no pair gives some measure, or no number of pairs can outweigh the doubts."""
        lacking = [test for test in self.measures.by_name.values() if test.unknown]
        if any(not test.pairs and test.unknown >= _MAX_UNKNOWN for test in lacking):
            return True
        has_tried_each_task = 0 < self._tasks <= len(self._graded_tasks | self.skipped.keys())
        if has_tried_each_task and any(not (t.pairs or t.unknown) for t in self.measures.by_name.values()):
            return bool(self._graded_tasks)  # a rule whose tasks are all SKIP
        return bool(self.doubts or lacking) and self.measures.is_hopeless()
