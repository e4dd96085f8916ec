"""The runner: it makes the plan, reuses stored trials, and sets up, runs and stores the others.

A scheduler says which trials to run. The executors are slow to import, so their module is loaded by name,
and only when an agent has to run.
"""

import dataclasses
import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

from panebench.decide.scheduler import PairScheduler, QueueScheduler
from panebench.engine.session import DoitSession, Job, ProjectSession
from panebench.errors import RigError
from panebench.host import debug_log, ownership, stopping
from panebench.host.locks import shared_lock
from panebench.plan.plan import Plan, PlanResults, make_plan
from panebench.plan.request import Request
from panebench.plan.sides import as_task_name
from panebench.plan.trial import Trial, attempt_key
from panebench.pruning.removal import remove_dead_runs
from panebench.results.lookup import AttemptIndex
from panebench.results.record import Decision, Ending, Row
from panebench.results.store import Store
from panebench.results.uses import keep_images_from_prune
from panebench.run import builds
from panebench.run.conclusion import conclude
from panebench.run.progress import Progress, describe_run
from panebench.run.recording import RecordOptions
from panebench.run.regrader import Regrader
from panebench.run.schedulers import FixedScheduler, Scheduler, one_per_key
from panebench.run.task_images import KeyedScheduler, TaskImages
from panebench.trials.grade import finish_without_running, skip_reason
from panebench.trials.slots import Slot, Slots, most_in_flight, takes_slot_late

if TYPE_CHECKING:
    from panebench.run.executors import CheckedExecutor, Setup

_log = logging.getLogger(__name__)
_Pairs = TypeVar("_Pairs", bound=QueueScheduler)


def run_specs(request: Request, doit: ProjectSession, options: RecordOptions) -> int:
    """Run the request's trials, write their record and print their results. Return the exit code."""
    print(describe_run(request))
    with keep_images_from_prune(), shared_lock(request.options.results):
        with open_runner(request, doit, Progress(is_verbose=doit.is_verbose)) as runner:
            decision = None
            if request.options.deciding:
                results, decision = _run_until_decided(runner, doit, len(options.ignored))
            else:
                results = _run_fixed(runner, doit)
        with stopping.on_signals(at_once=False):
            return conclude(results, decision, options, runner.jobs, runner.ending)


def _run_fixed(runner: "Runner", doit: ProjectSession) -> PlanResults:
    """Run each trial of the plan that has no result yet."""
    if runner.plan.request.attachment or any(map(runner.needs_attempt, runner.plan.trials)):
        runner.set_up(only_planned=True)
    elif ownership.abandoned_folders():
        remove_dead_runs(runner.store)
    trials = runner.without_results(runner.plan.trials)
    with stopping.on_signals(at_once=False):
        if trials:
            with runner.progress.live(total=len(trials)):
                runner.run(FixedScheduler(trials))
        results = runner.results()
        doit.finish_specs(results)
    return results


def _run_until_decided(runner: "Runner", doit: ProjectSession, ignored: int) -> tuple[PlanResults, Decision]:
    """Run pairs of trials until each side has a verdict."""
    scheduler = run_pairs(
        runner,
        lambda jobs: PairScheduler(runner.plan, runner.store, ignored, always=doit.always, jobs=jobs),
        lambda scheduler: runner.progress.live(tests=scheduler.tests),
    )
    with stopping.on_signals(at_once=False):
        # An ERROR fails its spec's doit task, and those that depend on it, unless the verdicts hold anyway.
        doit.finish_specs(scheduler.results(with_errors=scheduler.rests_on_errors))
    return scheduler.results(), scheduler.decision("interrupted" if stopping.requested() else runner.ending)


def run_pairs(
    runner: "Runner",
    make_scheduler: Callable[[int], _Pairs],
    live_view: Callable[[_Pairs], AbstractContextManager[None]],
) -> _Pairs:
    """Run a scheduler of pairs to its end, and return it. Set nothing up if the stored trials take it there.

    `make_scheduler` gets the number of trials that may run at once.
    """
    scheduler = make_scheduler(1)
    while trial := scheduler.next_trial():
        _log.debug("%s chose %s, to look for in the store", type(scheduler).__name__, trial)
        if runner.can_regrade(trial):
            runner.run(FixedScheduler([trial]))
            stopping.check()
        if not scheduler.add_stored_result(trial, runner.find_row(trial)):
            break
    if trial or scheduler.rests_on_errors:
        runner.set_up()  # this may change the keys, so the schedule starts again
        scheduler = make_scheduler(runner.jobs)
        with stopping.on_signals(at_once=False), live_view(scheduler):
            runner.run(scheduler)
    return scheduler


@contextmanager
def open_runner(request: Request, doit: DoitSession, progress: Progress) -> Iterator["Runner"]:
    """Plan the request and yield its runner. On exit, stop and remove all that it started."""
    stack = ExitStack()
    try:
        yield Runner(request, doit, progress, stack)
    finally:
        with stopping.on_signals(at_once=False):  # a signal must cost neither the clean-up nor the record
            stack.close()


class Runner:
    """Owns a run's plan, its results and its trials in flight. Call `set_up` before an agent has to run."""

    def __init__(self, request: Request, doit: DoitSession, progress: Progress, stack: ExitStack) -> None:
        """Plan the request. Whatever the runner starts is released when `stack` is closed."""
        self._doit, self.progress, self._stack = doit, progress, stack
        self.store = Store(request.options.results)
        self.jobs = request.options.jobs or 1
        self._rows: dict[str | None, Row] = {}  # by key, reused or fresh
        self._not_stored: set[str | None] = set()
        self._regrader = stack.enter_context(Regrader(self.store, always=doit.always))
        self._only_planned = False
        self._setup: Setup | None = None
        self._executor: CheckedExecutor | None = None
        self.images = TaskImages(request.options.image, progress.say, lambda: bool(self.ending))
        self.plan = self.plan_request(request)

    def plan_request(self, request: Request) -> Plan:
        """Plan a request, and find out which of its trials can be reused or regraded."""
        plan = make_plan(request, strict=True, server=self._setup.server if self._setup else None)
        self._regrader.try_solutions(self.without_results(plan.trials), self.progress.say)
        return plan

    def find_row(self, trial: Trial, *, looks_again: bool = False) -> Row | None:
        """Return the trial's result from this run, or else from the store, which is asked once for a key."""
        if trial.key not in self._rows and (looks_again or trial.key not in self._not_stored):
            row = None if self._doit.always else self.store.reusable(trial.key)
            if row:
                self._rows.setdefault(trial.key, row.model_copy(update={"cached": True}))
            else:
                self._not_stored.add(trial.key)
        return self._rows.get(trial.key)

    def without_results(self, trials: Iterable[Trial]) -> list[Trial]:
        """Return the trials that have no result, one for each key."""
        return one_per_key(trial for trial in trials if not self.find_row(trial))

    def can_regrade(self, trial: Trial) -> bool:
        """Return whether the trial has no result, but a stored attempt from which it can get one."""
        return not self.find_row(trial) and self._regrader.can_regrade(trial)

    def needs_attempt(self, trial: Trial) -> bool:
        """Return whether the agent has to run for this trial to get a result."""
        return not (self.find_row(trial) or self._regrader.can_regrade(trial))

    @property
    def ending(self) -> Ending | None:
        """Return why the run is ending early, if its budget or a fault has ended it."""
        return self._executor.ending if self._executor else None

    def results(self) -> PlanResults:
        """Return the plan with a copy of the results so far."""
        return PlanResults(self.images.with_keys(self.plan), self.store, dict(self._rows))

    def set_up(self, *, only_planned: bool = False) -> None:
        """Install what the plan lacks, build its agents and start the executor. This can replace `plan`.

        With `only_planned`, no further repeats will be asked for, so trials that have a result need nothing.
        """
        self._only_planned = only_planned
        request = self.plan.request
        executors = import_module("panebench.run.executors")
        setup: Setup = executors.Setup(request, self.progress, self._stack)
        self._setup = setup
        if changed := setup.provide(self.plan, self._may_attempt(self.plan)):
            if changed.models != request.models:
                print(describe_run(changed))
            self.plan = self.plan_request(changed)
        if request.options.cluster:  # a worker is asked for all images when it joins
            self.plan = self.images.provide_all(self.plan)
        if not request.attachment:
            self.plan = self._build_agents(self.plan)
        executor, self.jobs = setup.start_executor(self.plan, self._may_attempt(self.plan), self.store)
        self._executor = executors.CheckedExecutor(executor, self.store, continues=self._doit.continues)

    def set_up_side(self, plan: Plan) -> Plan:
        """Make the images and the build for a plan from `plan_request`, and return it with its final keys."""
        assert self._setup, "`set_up` comes first"
        with builds.as_side_error():
            self._setup.provide_images(plan)
        return self._build_agents(self.plan_request(plan.request))

    def _may_attempt(self, plan: Plan) -> list[Trial]:
        """Return the trials for which an agent may have to run. --decide runs none for identical sides."""
        if self._only_planned:
            return list(filter(self.needs_attempt, self.without_results(plan.trials)))
        identical = {side.name for _, side in plan.identical_sides() if plan.request.options.deciding}
        return [trial for trial in plan.trials if trial.side.name not in identical]

    def _build_agents(self, plan: Plan) -> Plan:
        """Build each agent that will be started, and return the plan with the built agents."""
        request, say = plan.request, self.progress.say
        if not builds.one_per_build(request.agents):
            return plan
        sides = {t.side.name for t in self._may_attempt(plan) if not (skip_reason(t) or t.task.error_reason)}
        agents = self._stack.enter_context(builds.reserve(request.agents, sides, request.private_paths, say))
        jobs = [
            Job(as_task_name(side), partial(builds.build, agent, say))
            for side, agent in builds.one_per_build(agents).items()
        ]
        with builds.as_side_error():
            self._doit.run_jobs("@build", jobs)
        return plan.with_agents(agents)

    def run(self, scheduler: Scheduler) -> None:
        """Run the scheduler's trials until it has no more or a signal stops the run.

        A trial starts when a slot is free for it, or at once if it begins with lent replies.
        """
        if self._executor and self.plan.missing_images:
            scheduler = KeyedScheduler(scheduler, self.images)
        slots = Slots(self.jobs)
        most = most_in_flight(self.jobs) if self.plan.request.trials_overlap else self.jobs
        in_flight: dict[Future[Any], tuple[Trial, Slot]] = {}
        with stopping.on_signals(at_once=False), ThreadPoolExecutor(most) as pool:
            while True:
                in_use = [slot.given_back for _, slot in in_flight.values() if slot.is_wanted]
                choose = scheduler.next_trial if len(in_use) < self.jobs else scheduler.next_borrower
                has_room = len(in_flight) < most and not stopping.requested()
                trial = choose() if has_room else None
                if trial or (has_room and not in_flight):
                    _log.debug("%s chose %s", type(scheduler).__name__, trial or "to end")
                if trial and self.find_row(trial):
                    self._report(trial, scheduler)
                elif trial:
                    slot = Slot(slots, is_wanted=not takes_slot_late(trial) or self.can_regrade(trial))
                    in_flight[self._start(trial, slot, scheduler, pool)] = trial, slot
                elif in_flight:
                    # With a timeout, since a signal that reaches another thread does not wake this one.
                    done = wait([*in_flight, *in_use], stopping.POLL, FIRST_COMPLETED).done
                    for ended in done & in_flight.keys():
                        if error := self._doit.finish_trial(ended):
                            raise error
                        self._report(in_flight.pop(ended)[0], scheduler)
                elif self._executor and self._executor.usage_error:
                    raise self._executor.usage_error
                else:
                    return

    def _start(self, trial: Trial, slot: Slot, scheduler: Scheduler, pool: ThreadPoolExecutor) -> Future[Any]:
        """Have doit start a trial in the pool, and tell the executor which ones will follow."""
        if self._executor:
            self._executor.inner.expect(list(filter(self.needs_attempt, scheduler.upcoming())))
        self.progress.show_intervals()
        folder = self.store.folder(str(trial.key))
        run = debug_log.for_trial(str(trial))(partial(self._run_trial, trial, slot))
        running = self._doit.start_trial(trial, folder, run, pool, is_regrade=self.can_regrade(trial))
        running.add_done_callback(lambda _: slot.give_back())
        return running

    def _report(self, trial: Trial, scheduler: Scheduler) -> None:
        """Give the scheduler a trial's result. A trial that a signal interrupted has none."""
        if row := self._rows.get(trial.key):
            _log.debug("%s is %s%s", trial, row.result, ", reused" if row.cached else "")
            scheduler.add_result(trial, row, is_cut_off=row.result == "ERROR" and bool(self.ending))

    def _run_trial(self, trial: Trial, slot: Slot) -> Row | None:
        """Give a trial its result, and return that. Return None if it is interrupted."""
        if stopping.requested():
            return None
        if self._executor and self._executor.ending and not self._regrader.can_regrade(trial):
            return self._add_error(trial, f"not run: {self._executor.stop_reason}")
        self.progress.started(trial, self.plan.request.options.repeats, slot)
        try:
            with self.store.claim(str(trial.key)):
                if not self.find_row(trial, looks_again=True):  # another run may have made it by now
                    self._rows[trial.key] = self._grade_and_store(trial, slot)
                elif self._executor:
                    self._executor.inner.pass_over(trial)
        except stopping.Interrupted:
            return None
        except RigError as error:  # the store cannot be written
            if self._executor:
                self._executor.end_run("faults")
            self._add_error(trial, str(error))
        finally:
            self.progress.ended(trial, self._rows.get(trial.key))
        return self._rows[trial.key]

    def _add_error(self, trial: Trial, reason: str) -> Row:
        """Give a trial an ERROR that is not stored, unless it has a result, and return its row."""
        return self._rows.setdefault(trial.key, finish_without_running(trial, "ERROR", reason).row)

    def _grade_and_store(self, trial: Trial, slot: Slot) -> Row:
        """Regrade the trial's stored attempt or else make a new one, store the trial, and return its row."""
        is_regrade = self._regrader.can_regrade(trial)
        if is_regrade:
            finished = self._regrader.regrade(trial)
        else:
            assert self._executor
            is_forced = self._regrader.replace_attempt(trial)
            finished = self._executor.run(trial, slot, partial(self.progress.submitted, trial))
            if is_forced and finished.row.graded:
                forced = finished.row.model_copy(update={"forced": True, "forced_by": self.store.command})
                finished = dataclasses.replace(finished, row=forced)
        is_paired = trial.pair is not None and not is_regrade
        row = self.store.put(finished, force=self._doit.always, always_keeps=is_paired)
        key = attempt_key(trial)
        if key and finished.attempt and row.graded and row.trial == finished.row.trial:
            AttemptIndex(self.store).note(key, row, finished.attempt)
        return row
