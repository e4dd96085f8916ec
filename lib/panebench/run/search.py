"""The course of `bisect`: prove that the ends differ, then close in on the drop. Pure but for `play`."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from panebench.analysis.bisection import Bisection, Gap
from panebench.decide.sequential_test import SequentialTest
from panebench.decide.settings import DecideSettings
from panebench.errors import RigError
from panebench.plan.schedule import schedule
from panebench.results.record import Row

_ERRORS_IN_A_ROW = 3


class Probe(NamedTuple):
    candidate: int
    task: str
    repeat: int


class Unusable(Exception):
    """A candidate cannot be loaded or built."""

    def __init__(self, candidate: int, cause: str) -> None:
        super().__init__(cause)
        self.candidate = candidate


class Search:
    """A batch ends before it is weighed, since failures may take longer than passes."""

    def __init__(
        self,
        seeds: Sequence[str],
        tasks: Sequence[str],
        rules: DecideSettings,
        play: Callable[[Sequence[Probe]], Sequence[Row]],
        on_skip: Callable[[int, str], None],
        jobs: int = 1,
    ) -> None:
        """`seeds` has one for each candidate. With one schedule for all, its first task would weigh most."""
        self._play, self._on_skip, self._jobs, self._most = play, on_skip, jobs, rules.max_trials
        self._last = len(seeds) - 1
        own = [rules.seed, *(f"{rules.seed} {seed}" for seed in seeds[1:-1]), rules.seed]
        self._tasks = tasks
        self._schedules = [(d for d in schedule(tasks, seed) if d[0] not in self.left_out) for seed in own]
        self.left_out: dict[str, str] = {}  # by task, why
        self._weighed: list[tuple[int, Row]] = []
        self._errors: Counter[int] = Counter()  # in a row, by candidate
        self.ends, self.bisection = SequentialTest(rules.margin), Bisection(len(seeds))
        self.rows: list[Row] = []

    def skip(self, candidate: int, cause: str) -> None:
        self.bisection.skip(candidate)
        self._on_skip(candidate, cause)

    def run(self) -> Gap | None:
        """None if the ends do not differ, or the trials ran out."""
        while not self.ends.verdict and (pairs := min(-(-self._jobs // 2), self._left // 2)):
            rows = self._try([0, self._last] * pairs)
            for good, bad in zip(rows[::2], rows[1::2], strict=True):
                self.ends.add(good, bad)
        while self.ends.verdict == "worse" and not (found := self.bisection.found()):
            if not self._left:
                return None
            self._step(self.bisection.next())
        return found if self.ends.verdict == "worse" else None

    @property
    def _left(self) -> int:
        return max(0, self._most - len(self.rows))

    def _step(self, candidate: int) -> None:
        try:
            self._try([candidate] * min(self._jobs, self._left))
            if self._errors[candidate] >= _ERRORS_IN_A_ROW - 1:
                self._check_errors(candidate)
        except Unusable as unusable:
            self.skip(candidate, str(unusable))

    def _check_errors(self, candidate: int) -> None:
        """They are the commit's own only if the good end can be graded now, and this one still cannot."""
        while self._left > 1:
            (control,) = self._try([0])
            if control.graded and control.is_fresh:
                (row,) = self._try([candidate])
                if row.result == "ERROR":
                    raise Unusable(candidate, f"each trial is an ERROR: {row.reason}")
                return

    def _try(self, candidates: Sequence[int]) -> Sequence[Row]:
        rows = self._play([Probe(candidate, *next(self._schedules[candidate])) for candidate in candidates])
        self.rows += rows
        for candidate, row in zip(candidates, rows, strict=True):
            if row.result == "SKIP":
                self._leave_out(candidate, row)
            elif row.id not in self.left_out:
                self._weighed.append((candidate, row))
                self.bisection.add(candidate, row.result)
            self._errors[candidate] = 0 if row.graded else self._errors[candidate] + (row.result == "ERROR")
            if candidate in (0, self._last) and self._errors[candidate] >= _ERRORS_IN_A_ROW:
                raise RigError(f"no commit is blamed, since {row.agent} cannot be graded now: {row.reason}")
        return rows

    def _leave_out(self, candidate: int, skipped: Row) -> None:
        """The task or else the commit. Commits that were weighed on different tasks would differ by those."""
        graded_at = {at for at, row in self._weighed if row.id == skipped.id and row.graded}
        if 0 < candidate < self._last and graded_at >= {0, self._last}:
            raise Unusable(candidate, f"{skipped.id} is SKIP there: {skipped.reason}")
        self.left_out.setdefault(skipped.id, skipped.reason or "")
        for at, row in self._weighed:
            self.bisection.add(at, row.result, -(row.id == skipped.id))
        self._weighed = [(at, row) for at, row in self._weighed if row.id != skipped.id]
        if len(self.left_out) == len(self._tasks):
            raise RigError(f"no commit is blamed, since every task is SKIP. {skipped.id}: {skipped.reason}")
