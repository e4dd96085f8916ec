"""The scheduler of --decide: it draws pairs of trials until each side has a verdict against the baseline.

`PairQueue` is pure, and knows only the names of tasks and sides. `PairScheduler` turns its draws into trials.
"""

import dataclasses
import hashlib
import secrets
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from itertools import count, islice
from typing import NamedTuple

from panebench.analysis.doubts import Doubt
from panebench.decide.sequential_test import SequentialTest
from panebench.decide.settings import DecideSettings
from panebench.plan.plan import Plan, PlanResults
from panebench.plan.trial import Trial
from panebench.results.record import Decision, Ending, Row
from panebench.results.store import Store
from panebench.results.transcript import Loan
from panebench.trials.grade import finish_without_running, skip_reason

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


class PairQueue:
    """Hands out the trials of each pair, and gives the pairs to the tests in the order they were drawn."""

    def __init__(
        self,
        tasks: Sequence[str],
        baseline: str,
        tests: Mapping[str, SequentialTest],
        settings: DecideSettings,
        borrowers: Collection[str] = (),
        jobs: int = 1,
    ) -> None:
        """Take a test for each other side. The `borrowers` wait for the baseline's replies."""
        self._tasks, self._baseline, self.tests = tasks, baseline, tests
        self._max_trials, self._borrowers, self._jobs = settings.max_trials, borrowers, jobs
        self._seed = settings.seed
        self._future = (_Pair(n, *draw) for n, draw in enumerate(draw_tasks(tasks, settings.seed), 1))
        self._peeked: deque[_Pair] = deque()
        self._open: deque[_Pair] = deque()
        self._is_cut_off = False
        self.last_judged = 0  # the number of that pair
        self.judged_trials = 0

    @property
    def is_decided(self) -> bool:
        """Return whether every side has a verdict, or has no task left that it can run."""
        return all(test.verdict or len(test.skipped) == len(self._tasks) for test in self.tests.values())

    def next_draw(self) -> Draw | None:
        """Return the next trial to start, or None if none can start before another ends, or at all."""
        if self._is_cut_off:
            return None
        for pair in self._open:
            if pair.waiting and (draw := self._hand_out(pair)):
                return draw
        new = self._open_pair()
        return self._hand_out(new) if new else None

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

    def _hand_out(self, pair: _Pair) -> Draw | None:
        """Take from the pair a trial that can start now, if it has one."""
        sides = self._sides_for(pair)
        for side in pair.waiting:
            if side in sides and (side not in self._borrowers or self._baseline in pair.rows):
                pair.waiting.remove(side)
                return pair.draw_for(side)
        return None

    def _open_pair(self) -> _Pair | None:
        """Open the next pair that a test wants, unless too many are open or it would pass --max-trials."""
        if len(self._open) >= _OPEN_PAIRS_PER_JOB * self._jobs or self.is_decided:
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


class PairScheduler:
    """The scheduler of --decide. It draws repeats of the plan's one trial for each task and side."""

    def __init__(self, plan: Plan, store: Store, ignored: int, *, always: bool, jobs: int = 1) -> None:
        """Set up a test for each side. `ignored` counts selected tasks outside the plan. `always` is -a."""
        assert plan.request.options.deciding
        self._plan, self._store, self._always = plan, store, always
        self._settings = plan.request.options.deciding
        self._baseline, *rivals = plan.request.sides
        self._planned = {(trial.task.id, trial.side.name): trial for trial in plan.trials}
        self._identical = tuple(side.name for _, side in plan.identical_sides())
        self._borrowers = {
            s.name for s in rivals if self._settings.shares and s.can_borrow_from(self._baseline)
        }
        self._stored_ungraded = cache(store.ungraded)
        self._ended: dict[Draw, Trial] = {}
        self._rows: dict[str | None, Row] = {}  # by key
        self._announced: set[Draw] = set()
        tasks = [task.id for task in plan.request.tasks]
        self.tests = {
            side.name: SequentialTest(self._settings, len(rivals), len(tasks), ignored) for side in rivals
        }
        self._queue = PairQueue(tasks, self._baseline.name, self.tests, self._settings, self._borrowers, jobs)
        for side, test in self.tests.items():
            if side in self._identical:
                test.verdict = "equivalent"
            else:
                self._add_known_skips(side, test)

    def _add_known_skips(self, side: str, test: SequentialTest) -> None:
        """Tell a test of the SKIPs that are known beforehand, which then cost the other side no trial."""
        for (task, name), planned in self._planned.items():
            if name in (side, self._baseline.name) and (reason := skip_reason(planned)):
                draw = Draw(0, name, task, 1)
                trial = self._ended[draw] = self._independent_trial(draw)
                test.skip(self._rows.setdefault(trial.key, finish_without_running(trial, "SKIP", reason).row))

    def next_trial(self) -> Trial | None:
        draw = self._queue.next_draw()
        return self._trial_for(draw) if draw else None

    def add_result(self, trial: Trial, row: Row, *, is_cut_off: bool) -> None:
        """Take a trial's result. The ERROR of a trial that was cut off is shown, but not judged."""
        draw = Draw(trial.pair or 0, trial.side.name, trial.task.id, trial.repeat)
        self._ended[draw] = dataclasses.replace(trial, loan=None)
        self._rows[trial.key] = row
        judged = trial.side.prices.repriced(row.model_copy(update={"id": trial.task.id}))
        self._queue.add_result(draw, None if is_cut_off else judged)

    def add_stored_result(self, trial: Trial, row: Row | None = None) -> bool:
        """Take `row`, or else whatever result the store has for the trial. Return False if it has to run.

        An ERROR or a SKIP is never reused. But a verdict that holds without its grade does not wait for one.
        """
        row = row or self._find_row(trial.key)
        if not row:
            earlier = None if self._always else self._stored_ungraded().get(trial.key or "")
            if not earlier or (earlier.result == "SKIP" and trial.task.needs_network):  # that may be back
                return False
            row = earlier.model_copy(update={"cached": True})
        self.add_result(trial, row, is_cut_off=False)
        return True

    def upcoming(self) -> Iterator[Trial]:
        """Yield each coming trial once, as soon as its key is known. A borrower's key needs its lender."""
        for draw in self._queue.upcoming():
            if draw not in self._announced and (draw.side not in self._borrowers or self._find_lender(draw)):
                self._announced.add(draw)
                yield self._trial_for(draw)

    def _independent_trial(self, draw: Draw) -> Trial:
        """Return the trial of this draw as it is when it borrows no replies."""
        return self._planned[draw.task, draw.side].with_repeat(draw.repeat, self._settings.seed, draw.pair)

    def _find_lender(self, draw: Draw) -> Row | None:
        """Return the result of the baseline's trial in the same pair, if it has one yet."""
        return self._find_row(self._independent_trial(draw._replace(side=self._baseline.name)).key)

    def _find_row(self, key: str | None) -> Row | None:
        """Return the result with this key from this run, or else from the store if it can be reused."""
        return self._rows.get(key) or (None if self._always else self._store.reusable(key))

    def _trial_for(self, draw: Draw) -> Trial:
        """Return the trial of this draw, with the baseline's replies if it may borrow them."""
        trial = self._independent_trial(draw)
        # A reply that repeats a task's secret is not kept, and to lend only the others would be a second try.
        lender = self._find_lender(draw) if draw.side in self._borrowers and not trial.task.secrets else None
        if not (lender and lender.graded):
            return trial
        of_baseline = self._baseline.agent.profile.volatile
        volatile = tuple(pattern for pattern in trial.agent.profile.volatile if pattern in of_baseline)
        last_edit = max(trial.side.edited, trial.agent.last_edit, trial.config.edited if trial.config else 0)
        is_older = datetime.fromisoformat(lender.finished).timestamp() < last_edit
        exchange = self._store.exchange(lender) or b""
        return trial.with_loan(Loan(lender.trial, exchange, lender.result, volatile, is_older=is_older))

    @property
    def rests_on_errors(self) -> bool:
        """Return whether some side has no verdict, and ERRORs may be the cause."""
        return any(t.verdict in (None, "inconclusive") and t.doubts[Doubt.ERROR] for t in self.tests.values())

    def results(self, *, with_errors: bool = True) -> PlanResults:
        """Return the results so far, with a plan whose trials are those that were drawn."""
        ended = (self._ended[draw] for draw in sorted(self._ended))
        trials = tuple(trial for trial in ended if with_errors or self._rows[trial.key].result != "ERROR")
        return PlanResults(dataclasses.replace(self._plan, trials=trials), self._store, dict(self._rows))

    def decision(self, early_ending: Ending | None) -> Decision:
        """Return what the run's record must hold for its verdicts to be worked out again."""
        return Decision(
            id=secrets.token_hex(8),
            sides=(self._baseline.name, *self.tests),
            twins=self._identical,
            tasks=tuple(self._plan.by_task),
            pairs=self._queue.last_judged,
            ending="decided" if self._queue.is_decided else early_ending or "max_trials",
            **vars(self._settings),
        )
