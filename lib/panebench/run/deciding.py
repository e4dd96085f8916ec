"""`run --decide`: turns the scheduler's tickets into trials, and their rows into its evidence."""

import dataclasses
import secrets
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cache

from panebench.analysis.doubts import Doubt
from panebench.decide.sequential_test import SequentialTest
from panebench.host import stopping
from panebench.plan.sides import Side
from panebench.plan.trial import Trial
from panebench.results.record import Decision, Ending, Row
from panebench.results.transcript import Loan
from panebench.run.pairing import Pairing, Ticket
from panebench.run.results import Results
from panebench.trials.grade import finish_without_running, skip_reason


class Drawing:
    """The plan has one trial for each task and side. Those that are drawn are its repeats."""

    def __init__(self, results: Results, ignored: int, jobs: int = 1) -> None:
        """`ignored` is the number of selected tasks that are not in the plan."""
        plan = results.plan
        assert plan.request.options.deciding
        self._results, self._jobs, self._rules = results, jobs, plan.request.options.deciding
        self._baseline, *rivals = plan.request.sides
        self._firsts = {(trial.task.id, trial.side.name): trial for trial in plan.trials}
        self._twins = tuple(side.name for _, side in plan.identical_sides())
        self._borrowers = {s.name for s in rivals if self._rules.shares and s.can_borrow_from(self._baseline)}
        self._ended: dict[Ticket, Trial] = {}
        self._foreseen: set[Ticket] = set()
        self.contests = {side.name: self._contest(side, len(rivals), ignored) for side in rivals}
        tasks = [task.id for task in plan.request.tasks]
        self.pairing = Pairing(tasks, self._baseline.name, self.contests, self._rules, self._borrowers, jobs)

    def _contest(self, side: Side, rivals: int, ignored: int) -> SequentialTest:
        """A SKIP that is known beforehand costs the other side no trial."""
        contest = SequentialTest(self._rules.margin, rivals, len(self._results.plan.request.tasks), ignored)
        contest.verdict = "equivalent" if side.name in self._twins else None
        for (task, name), first in self._firsts.items():
            if (
                name in (side.name, self._baseline.name)
                and not contest.verdict
                and (why := skip_reason(first))
            ):
                self._ended[Ticket(0, name, task, 1)] = trial = first.with_repeat(1, self._rules.seed, 0)
                contest.skip(
                    self._results.rows.setdefault(trial.key, finish_without_running(trial, "SKIP", why).row)
                )
        return contest

    def next(self) -> Trial | None:
        ticket = self.pairing.next()
        return self._trial(ticket) if ticket else None

    def take(self, trial: Trial, row: Row | None) -> None:
        """With no row, it was cut off. Any ERROR that it got for that is shown, and not judged."""
        ticket = Ticket(trial.pair or 0, trial.side.name, trial.task.id, trial.repeat)
        self._ended[ticket] = dataclasses.replace(trial, loan=None)
        self.pairing.take(ticket, row and row.model_copy(update={"id": trial.task.id}))

    def upcoming(self) -> Iterator[Trial]:
        """Trials that will have to run, each once, as soon as its key is known."""
        for ticket in self.pairing.upcoming(self._jobs):
            waits = ticket.side in self._borrowers and not self._lender(ticket)
            if not (waits or ticket in self._foreseen):
                self._foreseen.add(ticket)
                if not self._results.has(trial := self._trial(ticket)):
                    yield trial

    def _own(self, ticket: Ticket) -> Trial:
        return self._firsts[ticket.task, ticket.side].with_repeat(
            ticket.repeat, self._rules.seed, ticket.pair
        )

    def _lender(self, ticket: Ticket) -> Row | None:
        return self._results.look_up(self._own(ticket._replace(side=self._baseline.name)))

    def _trial(self, ticket: Ticket) -> Trial:
        trial = self._own(ticket)
        # A reply that repeats a task's secret is not kept, and to lend only the others would be a second try.
        lender = self._lender(ticket) if ticket.side in self._borrowers and not trial.task.secrets else None
        if lender and lender.graded:
            theirs = self._baseline.agent.profile.volatile
            is_older = datetime.fromisoformat(lender.finished).timestamp() < trial.side.last_edit
            volatile = tuple(pattern for pattern in trial.agent.profile.volatile if pattern in theirs)
            exchange = self._results.store.exchange(lender) or b""
            trial = trial.with_loan(Loan(lender.trial, exchange, lender.result, volatile, is_older=is_older))
        self._results.look_up(trial)
        return trial

    @property
    def rests_on_errors(self) -> bool:
        """A side has no verdict, and ERRORs may be why."""
        return any(
            c.verdict in (None, "inconclusive") and c.doubts[Doubt.ERROR] for c in self.contests.values()
        )

    def for_doit(self) -> Results:
        """An ERROR fails its spec's task, and with it those that depend on that, unless the verdicts hold."""
        results = self.results()
        trials = [
            t for t in results.plan.trials if self.rests_on_errors or results.rows[t.key].result != "ERROR"
        ]
        return dataclasses.replace(results, plan=dataclasses.replace(results.plan, trials=tuple(trials)))

    def results(self) -> Results:
        """With the trials that were drawn as the plan's."""
        trials = [trial for _, trial in sorted(self._ended.items()) if self._results.has(trial)]
        plan = dataclasses.replace(self._results.plan, trials=tuple(trials))
        return dataclasses.replace(self._results, plan=plan)

    def decision(self, cut_by: Ending | None = None) -> Decision:
        cut_by = "interrupted" if stopping.requested() else cut_by
        return Decision(
            id=secrets.token_hex(8),
            sides=(self._baseline.name, *self.contests),
            twins=self._twins,
            tasks=tuple(task.id for task in self._results.plan.request.tasks),
            pairs=self.pairing.judged,
            ending="decided" if self.pairing.is_decided else cut_by or "max_trials",
            **vars(self._rules),
        )


def from_store(
    results: Results, ignored: int, regrade: Callable[[Trial], Row | None] | None = None
) -> tuple[Drawing, bool]:
    """As far as the stored trials go, and whether no trial needs to run.

    An ERROR or a SKIP is never reused. But a verdict that holds without its grade does not wait for one.
    """
    rows, ungraded = dict(results.rows), cache(results.store.ungraded)
    drawing = Drawing(dataclasses.replace(results, rows=rows), ignored)
    while trial := drawing.next():
        if regrade and trial.key not in rows and results.would_regrade(trial) and (row := regrade(trial)):
            rows[trial.key] = row
        if trial.key not in rows:
            earlier = None if results.always else ungraded().get(trial.key or "")
            if not earlier or (earlier.result == "SKIP" and trial.task.needs_network):  # that may be back
                return drawing, False
            rows[trial.key] = earlier.model_copy(update={"cached": True})
        drawing.take(trial, rows[trial.key])
    return drawing, not drawing.rests_on_errors
