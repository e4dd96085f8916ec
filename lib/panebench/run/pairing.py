"""The scheduler of --decide: which trial comes next, and when to stop. Pure."""

from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from panebench.decide.sequential_test import SequentialTest
from panebench.decide.settings import DecideSettings
from panebench.plan.schedule import schedule
from panebench.results.record import Row

_AHEAD = 4  # for each job, the pairs that may be open while an earlier one is awaited


class Ticket(NamedTuple):
    pair: int
    side: str
    task: str
    repeat: int


@dataclass
class _Draw:
    number: int
    task: str
    repeat: int
    waiting: list[str] = field(default_factory=list)  # the sides whose trial has not been handed out
    rows: dict[str, Row] = field(default_factory=dict)

    def ticket(self, side: str) -> Ticket:
        return Ticket(self.number, side, self.task, self.repeat)


class Pairing:
    def __init__(
        self,
        tasks: Sequence[str],
        baseline: str,
        contests: Mapping[str, SequentialTest],
        rules: DecideSettings,
        borrowers: Collection[str] = (),
        jobs: int = 1,
    ) -> None:
        """`contests` has one for each other side. A borrower's trial waits for the baseline's."""
        self._tasks, self._baseline, self.contests = tasks, baseline, contests
        self._most, self._borrowers, self._window = rules.max_trials, borrowers, _AHEAD * jobs
        draws = enumerate(schedule(tasks, rules.seed), 1)
        self._future = (_Draw(number, task, repeat) for number, (task, repeat) in draws)
        self._foreseen: deque[_Draw] = deque()
        self._open: deque[_Draw] = deque()
        self._is_cut = False
        self.judged = 0  # the number of the last pair
        self.trials = 0  # in the judged pairs

    @property
    def is_decided(self) -> bool:
        return all(one.verdict or len(one.skipped) == len(self._tasks) for one in self.contests.values())

    def _rivals(self, task: str) -> list[str]:
        return [side for side, contest in self.contests.items() if contest.wants(task)]

    def next(self) -> Ticket | None:
        """None if no trial can start until another has ended, or at all."""
        if self._is_cut:
            return None
        for draw in self._open:
            if draw.waiting and (ticket := self._ready(draw)):
                return ticket
        return self._ready(drawn) if (drawn := self._draw()) else None

    def _ready(self, draw: _Draw) -> Ticket | None:
        rivals = self._rivals(draw.task)
        for side in draw.waiting if rivals else ():
            must_wait = side in self._borrowers and self._baseline not in draw.rows
            if (side == self._baseline or side in rivals) and not must_wait:
                draw.waiting.remove(side)
                return draw.ticket(side)
        return None

    def _draw(self) -> _Draw | None:
        if len(self._open) >= self._window or self.is_decided:
            return None
        while not (rivals := self._rivals(self._foresee(1)[0].task)):
            self._foreseen.popleft()
        # Counted by what will be judged, so that -n does not move the end.
        promised = sum(1 + len(wanted) for draw in self._open if (wanted := self._rivals(draw.task)))
        if self.trials + promised + 1 + len(rivals) > self._most:
            return None
        self._open.append(draw := self._foreseen.popleft())
        draw.waiting = [self._baseline, *rivals][
            :: 1 if draw.number % 2 else -1
        ]  # they take turns to go first
        return draw

    def _foresee(self, count: int) -> deque[_Draw]:
        while len(self._foreseen) < count:
            self._foreseen.append(next(self._future))
        return self._foreseen

    def upcoming(self, pairs: int) -> Iterator[Ticket]:
        """Those of the open pairs and of so many more. A verdict may come before them."""
        for draw in (*self._open, *islice(self._foresee(pairs), pairs)):
            if rivals := self._rivals(draw.task):
                yield from map(draw.ticket, (self._baseline, *rivals))

    def take(self, ticket: Ticket, row: Row | None) -> None:
        """With no row, the trial was cut off, and judging ends before its pair."""
        self._is_cut |= row is None
        for draw in self._open:
            if row and draw.number == ticket.pair:
                draw.rows[ticket.side] = row
        while self._open and self._judge(self._open[0]):
            self._open.popleft()

    def _judge(self, draw: _Draw) -> bool:
        """False if it has to wait for a trial."""
        if not (rivals := self._rivals(draw.task)):
            return True
        if not draw.rows.keys() >= {self._baseline, *rivals}:
            return False
        for side in rivals:
            self.contests[side].add(draw.rows[self._baseline], draw.rows[side])
        self.judged, self.trials = draw.number, self.trials + 1 + len(rivals)
        return True
