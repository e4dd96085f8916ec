"""The scheduler of --decide: it draws pairs of trials until each side has a verdict against the baseline.

`QueueScheduler` is the part that `ablate` shares: it runs the draws of a queue, and keeps their results.
"""

import dataclasses
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cache

from panebench.analysis.measures import COST
from panebench.decide.pair_queue import Draw, DrawQueue, PairQueue
from panebench.decide.sequential_test import SequentialTest
from panebench.errors import UsageError
from panebench.plan.plan import Plan, PlanResults
from panebench.plan.trial import Trial
from panebench.results.record import Decision, Ending, Row
from panebench.results.store import Store
from panebench.results.transcript import Loan
from panebench.trials.grade import finish_without_running, skip_reason


class QueueScheduler(ABC):
    """Turns the draws of a queue into trials, and their results into the queue's."""

    _queue: DrawQueue

    def __init__(self, plan: Plan, store: Store, *, always: bool) -> None:
        assert plan.request.options.deciding
        self._plan, self._store, self._always = plan, store, always
        self._settings = plan.request.options.deciding
        self._stored_ungraded = cache(store.ungraded)
        self._ended: dict[Draw, Trial] = {}
        self._rows: dict[str | None, Row] = {}  # by key
        self._announced: set[Draw] = set()

    @abstractmethod
    def _trial_for(self, draw: Draw) -> Trial:
        """Return the trial of this draw."""

    @abstractmethod
    def _all_tests(self) -> Iterable[SequentialTest]:
        """Return the tests that have been given pairs so far, or will be next."""

    def _has_key(self, draw: Draw) -> bool:
        """Return whether the key of this draw's trial is known yet."""
        return True

    def _add_known_skip(self, draw: Draw, trial: Trial, reason: str) -> Row:
        """Give a trial the SKIP that is known beforehand, and return its row."""
        trial = self._ended[draw] = trial.as_never_run()
        return self._rows.setdefault(trial.key, finish_without_running(trial, "SKIP", reason).row)

    def next_trial(self) -> Trial | None:
        draw = self._queue.next_draw()
        return self._trial_for(draw) if draw else None

    def next_borrower(self) -> Trial | None:
        """Return none, unless a subclass lends replies."""
        return None

    def add_result(self, trial: Trial, row: Row, *, is_cut_off: bool) -> None:
        """Take a trial's result. The ERROR of a trial that was cut off is shown, but not judged."""
        side = trial.variant.arm if trial.variant else trial.side.name
        draw = Draw(trial.pair or 0, side, trial.task.id, trial.repeat)
        self._ended[draw] = dataclasses.replace(trial, loan=None)
        self._rows[trial.key] = row
        judged = trial.side.prices.repriced(
            row.model_copy(update={"id": trial.task.id, "variant": trial.variant})
        )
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

    def add_stored_results(self) -> bool:
        """Go as far as the store allows, and regrade nothing. Return whether some trial would have to run."""
        while trial := self.next_trial():
            if not self.add_stored_result(trial):
                return True
        return self.rests_on_errors

    def upcoming(self) -> Iterator[Trial]:
        """Yield each coming trial once, as soon as its key is known."""
        for draw in self._queue.upcoming():
            if draw not in self._announced and self._has_key(draw):
                self._announced.add(draw)
                yield self._trial_for(draw)

    def _find_row(self, key: str | None) -> Row | None:
        """Return the result with this key from this run, or else from the store if it can be reused."""
        return self._rows.get(key) or (None if self._always else self._store.reusable(key))

    @property
    def rests_on_errors(self) -> bool:
        """Return whether some test has no verdict, and ERRORs may be the cause."""
        return any(test.rests_on_errors for test in self._all_tests())

    def results(self, *, with_errors: bool = True) -> PlanResults:
        """Return the results so far, with a plan whose trials are those that were drawn."""
        ended = (self._ended[draw] for draw in sorted(self._ended))
        trials = tuple(trial for trial in ended if with_errors or self._rows[trial.key].result != "ERROR")
        return PlanResults(dataclasses.replace(self._plan, trials=trials), self._store, dict(self._rows))

    def _ending(self, early_ending: Ending | None) -> Ending:
        return "decided" if self._queue.is_decided else early_ending or "max_trials"


class PairScheduler(QueueScheduler):
    """The scheduler of --decide. It draws repeats of the plan's one trial for each task and side."""

    def __init__(self, plan: Plan, store: Store, ignored: int, *, always: bool, jobs: int = 1) -> None:
        """Set up a test for each side. `ignored` counts selected tasks outside the plan. `always` is -a."""
        super().__init__(plan, store, always=always)
        self._baseline, *rivals = plan.request.sides
        self._planned = {(trial.task.id, trial.side.name): trial for trial in plan.trials}
        self._identical = tuple(side.name for _, side in plan.identical_sides())
        for side in rivals if COST in self._settings.on else ():
            if side.name in self._identical and side.price != self._baseline.price:
                raise UsageError(
                    f"--on cost: {self._baseline.name} and {side.name} differ only in their price, so they "
                    "have the same trials. Leave out --decide and --on to see what each would pay."
                )
        self._borrowers = {
            s.name for s in rivals if self._settings.shares and s.can_borrow_from(self._baseline)
        }
        tasks = [task.id for task in plan.request.tasks]
        self.tests = {
            side.name: SequentialTest(self._settings, len(rivals), len(tasks), ignored) for side in rivals
        }
        self._queue: PairQueue = PairQueue(
            tasks, self._baseline.name, self.tests, self._settings, self._borrowers, jobs
        )
        for name, test in self.tests.items():
            if name in self._identical:
                test.verdict = "equivalent"
            else:
                self._add_known_skips(name, test)

    def _add_known_skips(self, side: str, test: SequentialTest) -> None:
        """Tell a test of the SKIPs that are known beforehand, which then cost the other side no trial."""
        for (task, name), planned in self._planned.items():
            if name in (side, self._baseline.name) and (reason := skip_reason(planned)):
                draw = Draw(0, name, task, 1)
                test.skip(self._add_known_skip(draw, self._independent_trial(draw), reason))

    def _all_tests(self) -> Iterable[SequentialTest]:
        return self.tests.values()

    def next_borrower(self) -> Trial | None:
        draw = self._queue.next_borrower()
        return self._trial_for(draw) if draw else None

    def _has_key(self, draw: Draw) -> bool:
        """Return False for a borrower whose lender has not ended, since its key names that trial."""
        return draw.side not in self._borrowers or bool(self._find_lender(draw))

    def _independent_trial(self, draw: Draw) -> Trial:
        """Return the trial of this draw as it is when it borrows no replies."""
        return self._planned[draw.task, draw.side].with_repeat(draw.repeat, self._settings.seed, draw.pair)

    def _find_lender(self, draw: Draw) -> Row | None:
        """Return the result of the baseline's trial in the same pair, if it has one yet."""
        lender = draw._replace(side=self._baseline.name)
        # One whose image was missing has been given its key since it was drawn.
        return self._find_row((self._ended.get(lender) or self._independent_trial(lender)).key)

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

    def decision(self, early_ending: Ending | None) -> Decision:
        """Return what the run's record must hold for its verdicts to be worked out again."""
        return Decision(
            id=secrets.token_hex(8),
            sides=(self._baseline.name, *self.tests),
            twins=self._identical,
            tasks=tuple(self._plan.by_task),
            pairs=self._queue.last_judged,
            ending=self._ending(early_ending),
            **vars(self._settings),
        )
