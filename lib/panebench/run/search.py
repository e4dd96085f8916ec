"""The search of `bisect`: it proves that the ends of a range differ, and then closes in on the drop.

It is pure, and knows the candidates only by number.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from panebench.analysis.bisection import Bisection
from panebench.decide.pair_queue import draw_number, draw_tasks
from panebench.decide.sequential_test import SequentialTest
from panebench.decide.settings import DecideSettings
from panebench.errors import RigError
from panebench.results.record import Row

_MAX_ERRORS_IN_A_ROW = 3


class Probe(NamedTuple):
    """A trial that the search asks for."""

    candidate: int
    task: str
    repeat: int


class Search:
    """Asks for trials in batches. It weighs only whole batches, since failures may end later than passes."""

    def __init__(
        self, seeds: Sequence[str], tasks: Sequence[str], settings: DecideSettings, jobs: int = 1
    ) -> None:
        """Take a seed for each candidate: if all drew the tasks in one order, the first would weigh most."""
        self._tasks, self._jobs, self._max_trials = tasks, jobs, settings.max_trials
        self._bad_end, self._seed = len(seeds) - 1, settings.seed
        own_seeds = [settings.seed, *(f"{settings.seed} {seed}" for seed in seeds[1:-1]), settings.seed]
        self._draws = [
            (d for d in draw_tasks(tasks, seed) if d[0] not in self.left_out) for seed in own_seeds
        ]
        self._errors_in_a_row: Counter[int] = Counter()  # by candidate
        # A candidate with repeated ERRORs. They are its own only if the good end can then be graded afresh,
        # and it still cannot.
        self._suspect: int | None = None
        self._is_good_end_sound = False
        self.ends = SequentialTest(settings)
        self.bisection = Bisection(len(seeds))
        self.rows: list[Row] = []
        self.left_out: dict[str, str] = {}  # by task, why
        self.skipped: dict[int, str] = {}  # by candidate, why

    def next_batch(self) -> list[Probe]:
        """Return the trials to run next, or none if the search is over."""
        remaining = self._max_trials - len(self.rows)
        candidates: list[int] = []
        if not self.ends.verdict:
            for pair in range(min(math.ceil(self._jobs / 2), remaining // 2)):
                is_good_first = (
                    draw_number(self._seed, len(self.rows), pair) % 2
                )  # its place can change its time
                candidates += [0, self._bad_end] if is_good_first else [self._bad_end, 0]
        elif self._suspect and self._is_good_end_sound:
            candidates = [self._suspect]
        elif self._suspect and remaining > 1:
            candidates = [0]
        elif self.ends.verdict == "worse" and remaining and not self.bisection.is_settled():
            self._suspect = None
            candidates = [self.bisection.next_candidate()] * min(self._jobs, remaining)
        return [Probe(candidate, *next(self._draws[candidate])) for candidate in candidates]

    def add_results(self, batch: Sequence[Probe], rows: Sequence[Row]) -> None:
        """Weigh a batch's results. Raise `RigError` if an end cannot be graded, or if no task is left."""
        self.rows += rows
        for probe, row in zip(batch, rows, strict=True):
            if probe.candidate not in self.skipped:
                self._weigh(probe.candidate, row)
        candidate = batch[0].candidate
        if not self.ends.verdict:
            self._add_pairs_of_ends(batch, rows)
        elif candidate == 0:
            self._is_good_end_sound = rows[0].graded and rows[0].is_fresh
        elif candidate == self._suspect:
            self._suspect = None
            if rows[0].result == "ERROR":
                self.skip(candidate, f"each trial is an ERROR: {rows[0].reason}")
        elif candidate not in self.skipped and self._errors_in_a_row[candidate] >= _MAX_ERRORS_IN_A_ROW - 1:
            self._suspect = candidate
            self._is_good_end_sound = False

    def _add_pairs_of_ends(self, batch: Sequence[Probe], rows: Sequence[Row]) -> None:
        """Test the two ends on these trials. The search is for the first measure that is worse."""
        of_good, of_bad = (
            [row for probe, row in zip(batch, rows, strict=True) if probe.candidate == end]
            for end in (0, self._bad_end)
        )
        for good, bad in zip(of_good, of_bad, strict=True):
            self.ends.add(good, bad)
        if self.ends.verdict == "worse":
            results = self.ends.results()
            self.bisection.measure = next(name for name in results if results[name].verdict == "worse")

    def skip(self, candidate: int, reason: str) -> None:
        """Leave out a candidate that cannot be tried."""
        self.bisection.skip(candidate)
        self.skipped[candidate] = reason
        self._suspect = None

    def _weigh(self, candidate: int, row: Row) -> None:
        """Add one trial's result to the evidence, and count the candidate's ERRORs."""
        if row.result == "SKIP":
            self._leave_out_task_or_candidate(candidate, row)
        elif row.id not in self.left_out:
            self.bisection.add(candidate, row)
        if row.graded:
            self._errors_in_a_row[candidate] = 0
        elif row.result == "ERROR":
            self._errors_in_a_row[candidate] += 1
        if candidate in (0, self._bad_end) and self._errors_in_a_row[candidate] >= _MAX_ERRORS_IN_A_ROW:
            raise RigError(f"no commit is blamed, since {row.agent} cannot be graded now: {row.reason}")

    def _leave_out_task_or_candidate(self, candidate: int, skipped: Row) -> None:
        """Act on a SKIP, so that all candidates are weighed on the same tasks.

        If both ends can be graded on the task, the candidate is skipped. Otherwise the task is left out.
        """
        graded_at = {at for at, row in self.bisection.trials if row.id == skipped.id and row.graded}
        if 0 < candidate < self._bad_end and graded_at >= {0, self._bad_end}:
            self.skip(candidate, f"{skipped.id} is SKIP there: {skipped.reason}")
            return
        self.left_out.setdefault(skipped.id, skipped.reason or "")
        self.bisection.leave_out(skipped.id)
        if len(self.left_out) == len(self._tasks):
            raise RigError(f"no commit is blamed, since every task is SKIP. {skipped.id}: {skipped.reason}")
