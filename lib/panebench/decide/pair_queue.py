"""Draws pairs of trials, and gives their results to the tests in that order. Pure.

It knows only the names of tasks and sides. A scheduler turns its draws into trials.
"""

import hashlib
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, islice
from typing import NamedTuple, Protocol

from panebench.decide.settings import DecideSettings
from panebench.results.record import Row

_OPEN_PAIRS_PER_JOB = 4  # how many pairs may be started while an earlier one is still awaited


def draw_number(*seeds: object) -> int:
    """Return a random number that depends only on the seeds. `random` may change between Pythons."""
    return int.from_bytes(hashlib.blake2b("\0".join(map(str, seeds)).encode(), digest_size=8).digest())


def draw_tasks(tasks: Iterable[str], seed: object) -> Iterator[tuple[str, int]]:
    """Yield random tasks without end, each with how often it has come. The order depends only on the seed.

    Each draw is uniform and independent. Rounds of all tasks would favour whichever come first in a round.
    """
    ordered, drawn = sorted(tasks), Counter[str]()
    for number in count():
        task = ordered[draw_number(seed, number) % len(ordered)]
        drawn[task] += 1
        yield task, drawn[task]


class Draw(NamedTuple):
    """One side's trial in a pair."""

    pair: int
    side: str
    task: str
    repeat: int


@dataclass
class _Pair:
    number: int
    task: str
    repeat: int
    waiting: list[str] = field(default_factory=list)  # the sides whose trial has not been handed out
    rows: dict[str, Row] = field(default_factory=dict)  # by side

    def draw_for(self, side: str) -> Draw:
        return Draw(self.number, side, self.task, self.repeat)


class PairTest(Protocol):
    """What judges a side's pairs, such as a `SequentialTest`."""

    def wants(self, task: str) -> bool:
        """Return whether another pair of this task would be counted."""

    def add(self, a: Row, b: Row) -> None:
        """Count the baseline's trial and the side's."""

    def may_end_after(self, tasks: Sequence[str]) -> bool:
        """Return whether it has ended, or probably will after a further pair of each of these tasks."""


class DrawQueue(Protocol):
    """What a scheduler needs of a `PairQueue`, or of several in a row."""

    @property
    def is_decided(self) -> bool: ...

    def next_draw(self) -> Draw | None: ...

    def add_result(self, draw: Draw, row: Row | None) -> None: ...

    def upcoming(self) -> Iterator[Draw]: ...


class PairQueue:
    """Hands out the trials of each pair, and gives the pairs to the tests in the order they were drawn."""

    def __init__(
        self,
        tasks: Sequence[str],
        baseline: str,
        tests: Mapping[str, PairTest],
        settings: DecideSettings,
        borrowers: Collection[str] = (),
        jobs: int = 1,
        after: int = 0,
    ) -> None:
        """Take a test for each other side. The `borrowers` wait for the baseline's replies.

        It starts `after` so many pairs of the seed's stream, which an earlier queue has used.
        """
        self._tasks, self._baseline, self.tests = tasks, baseline, tests
        self._max_trials, self._borrowers, self._jobs = settings.max_trials, borrowers, jobs
        self._seed = settings.seed
        draws = islice(enumerate(draw_tasks(tasks, settings.seed), 1), after, None)
        self._future = (_Pair(number, *draw) for number, draw in draws)
        self._peeked: deque[_Pair] = deque()
        self._open: deque[_Pair] = deque()
        self._is_cut_off = False
        self.last_judged = 0  # the number of that pair
        self.judged_trials = 0

    @property
    def is_decided(self) -> bool:
        """Return whether every side has a verdict, or has no task left that it can run."""
        return not any(test.wants(task) for test in self.tests.values() for task in self._tasks)

    def next_draw(self) -> Draw | None:
        """Return the next trial to start, or None if none can start before another ends, or at all."""
        if draw := self._hand_out(self._open):
            return draw
        new = None if self._is_cut_off else self._open_pair()
        return self._hand_out([new]) if new else None

    def next_borrower(self) -> Draw | None:
        """Return a borrower's trial whose lender has ended, if one is waiting."""
        return self._hand_out(self._open, only_borrowers=True)

    def add_result(self, draw: Draw, row: Row | None) -> None:
        """Take a trial's result. With no row it was cut off, and no pair from its own on is judged."""
        self._is_cut_off |= row is None
        for pair in self._open:
            if row and pair.number == draw.pair:
                pair.rows[draw.side] = row
        while self._open and self._judge(self._open[0]):
            self._open.popleft()

    def upcoming(self) -> Iterator[Draw]:
        """Yield the trials of the open pairs and of one more pair for each job. A verdict may come first."""
        for pair in (*self._open, *islice(self._peek(self._jobs), self._jobs)):
            yield from map(pair.draw_for, self._in_drawn_order(pair))

    def _in_drawn_order(self, pair: _Pair) -> list[str]:
        """Return the pair's sides in a random order, since a later one may find the server's cache warm."""
        return sorted(self._sides_for(pair), key=lambda side: draw_number(self._seed, pair.number, side))

    def _sides_for(self, pair: _Pair) -> list[str]:
        """Return the baseline and the sides whose test still wants the pair's task, if any does."""
        rivals = [side for side, test in self.tests.items() if test.wants(pair.task)]
        return [self._baseline, *rivals] if rivals else []

    def _hand_out(self, pairs: Iterable[_Pair], *, only_borrowers: bool = False) -> Draw | None:
        """Take from these pairs the first trial that can start now, if they have one."""
        for pair in () if self._is_cut_off else pairs:
            for side in pair.waiting:
                can_start = self._baseline in pair.rows if side in self._borrowers else not only_borrowers
                if can_start and side in self._sides_for(pair):
                    pair.waiting.remove(side)
                    return pair.draw_for(side)
        return None

    def _open_pair(self) -> _Pair | None:
        """Open the next pair that a test wants, unless enough are open or it would pass --max-trials."""
        if len(self._open) >= _OPEN_PAIRS_PER_JOB * self._jobs or self.is_decided:
            return None
        # If the open pairs will probably settle it, a further one would only waste the model's time.
        awaited = [pair.task for pair in self._open]
        if len(awaited) >= self._jobs and all(test.may_end_after(awaited) for test in self.tests.values()):
            return None
        while not (sides := self._sides_for(self._peek(1)[0])):
            self._peeked.popleft()
        # Only trials that will be judged count, so that -n does not move the end.
        promised = sum(len(self._sides_for(pair)) for pair in self._open)
        if self.judged_trials + promised + len(sides) > self._max_trials:
            return None
        pair = self._peeked.popleft()
        pair.waiting = self._in_drawn_order(pair)
        self._open.append(pair)
        return pair

    def _peek(self, wanted: int) -> deque[_Pair]:
        """Return at least so many of the coming pairs, without opening them."""
        while len(self._peeked) < wanted:
            self._peeked.append(next(self._future))
        return self._peeked

    def _judge(self, pair: _Pair) -> bool:
        """Give a pair's results to the tests that want them. Return False if a result is still missing."""
        sides = self._sides_for(pair)
        if not pair.rows.keys() >= set(sides):
            return False
        for side in sides[1:]:
            self.tests[side].add(pair.rows[self._baseline], pair.rows[side])
            self.last_judged = pair.number
        self.judged_trials += len(sides)
        return True
