"""Launch mode: runs each trial in a fresh session. Meanwhile it starts the next, and removes the last."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from panebench.errors import RigError, TaskError
from panebench.gateway.proxy import Gateway
from panebench.gateway.slot_wait import WaitAbandoned
from panebench.host import debug_log, stopping
from panebench.models.endpoint import Endpoint
from panebench.models.model import Model, check_context, load_model
from panebench.plan.trial import Trial
from panebench.results.attempt import Contents
from panebench.results.store import Finished
from panebench.sandbox import engine
from panebench.sandbox.mounts import SharedFolders
from panebench.trials.budget import Budget
from panebench.trials.environment import Controls
from panebench.trials.grade import Skip, finish_without_running, skip_reason
from panebench.trials.launched_session import LaunchContext, LaunchedSession
from panebench.trials.slots import Slot, most_in_flight, takes_slot_late
from panebench.trials.trial import Session, run_trial

_MAX_SETUP_AGE = 30.0  # seconds. What `setup` made may be this old at the prompt.
_PARTED_ELSEWHERE = (
    "it could not wait for the model and started again, but then its shared replies did not end at the same "
    "call. --no-share avoids that wait."
)


@contextmanager
def open_launcher(
    jobs: int,
    folder: Path,
    ollama: Endpoint | None,
    private_paths: Sequence[Path],
    contents: Contents,
    say: Callable[[str], None],
    budget: Budget,
    on_throttle: Callable[[str | None], None] = lambda _: None,
) -> Iterator["Launcher"]:
    """Start the gateway, and yield a launcher for a run with `jobs` slots. Remove all at the end."""
    with Gateway(on_throttle) as gateway, SharedFolders() as shared:
        context = LaunchContext(folder, gateway, ollama, private_paths, contents, say, budget, shared)
        with closing(Launcher(context, jobs)) as launcher:
            yield launcher


@dataclass(frozen=True)
class _Started:
    """A session that is waiting for its trial."""

    session: LaunchedSession
    stack: ExitStack  # closing it removes the session
    expires: float = math.inf  # the time at which what its `setup` made is too old


class Launcher:
    def __init__(self, context: LaunchContext, jobs: int) -> None:
        self._context = context
        self._jobs = jobs
        self._controls = Controls()
        self._lock = threading.Lock()
        self._upcoming: deque[Trial] = deque()
        self._taken: set[str | None] = set()  # keys of the trials that have begun or were passed over
        self._ahead: dict[str | None, Future[_Started]] = {}  # by key
        self._max_ahead = max(2, min(jobs, 8))
        self._tasks_with_service: set[str] = set()  # whose `setup` leaves a process running
        self._last_secs = 0.0
        self._load_lock = threading.Lock()
        self._loaded: set[Model] = set()
        cores = max(2, engine.cpu_count())
        self._starters = ThreadPoolExecutor(most_in_flight(jobs) + self._max_ahead)
        # Starts that share a core all end late. In turn, the first ones' models work while the rest start.
        self._starts = threading.Semaphore(cores)
        self._removers = ThreadPoolExecutor(max(2, min(jobs, cores) // 2))
        self._removals = threading.Semaphore(jobs + 2)  # so that used containers cannot pile up

    def run(self, trial: Trial, slot: Slot, on_submit: Callable[[], None]) -> Finished:
        """Run one trial, unless the run's budget is used up. `on_submit` is called at each prompt."""

        def after_prompt() -> None:
            on_submit()
            self._start_ahead()  # only now, or it would take CPU from the steps that the model waits for

        if reason := self._context.budget.exhausted():
            self.pass_over(trial)
            finished = finish_without_running(trial, "ERROR", f"not run: {reason}")
        else:
            finished = self._attempt(trial, slot, after_prompt)
            self._last_secs = finished.row.secs
        if reason := self._context.budget.exhausted():
            # With `ends_run`, a cluster would blame this worker and try the trial on the next one.
            return replace(finished, ends_run=False, out_of_budget=reason)
        return finished

    def _attempt(self, trial: Trial, slot: Slot, on_submit: Callable[[], None]) -> Finished:
        """Run a trial. A borrower that cannot wait for its slot in mid-turn starts again, and takes it first.

        No model has answered it by then. But if it could part elsewhere, that would be a second try.
        """
        try:
            return run_trial(
                trial, self._open_session(trial, slot, takes_slot_late(trial)), self._jobs, on_submit
            )
        except WaitAbandoned as abandoned:
            parted_at = abandoned.parted_at
        opening = self._open_session(trial, slot, takes_late=False, must_part_at=parted_at)
        return run_trial(trial, opening, self._jobs, on_submit)

    def expect(self, trials: Sequence[Trial]) -> None:
        """Queue the trials that will be run next, so that their sessions can start early."""
        with self._lock:
            self._upcoming += (trial for trial in trials if not skip_reason(trial))

    def pass_over(self, trial: Trial) -> None:
        """Drop an expected trial that will not be run, with any session that was started for it."""
        with self._lock:
            self._taken.add(trial.key)
            unused = self._ahead.pop(trial.key, None)
        if unused:
            self._remove(unused)

    def close(self) -> None:
        """Remove the sessions that no trial used, and wait until all are gone."""
        for unused in self._ahead.values():
            self._remove(unused)
        self._starters.shutdown()
        self._removers.shutdown()

    @contextmanager
    def _open_session(
        self, trial: Trial, slot: Slot, takes_late: bool, must_part_at: int | None = None
    ) -> Iterator[Session]:
        """Yield the session that was started early for the trial, or a new one. Remove it afterwards.

        With `takes_late`, the slot is taken only for the first call that is not lent.
        """
        if reason := skip_reason(trial):
            raise Skip(reason)
        with self._lock:
            self._taken.add(trial.key)
            started = self._ahead.pop(trial.key, None) or self._start_soon(trial)
        try:
            if not self._ahead:
                self._start_ahead()
            self._controls.before(trial)
            if not takes_late:
                self._take_model(trial, slot)
            if started.result().expires < time.time():
                self._remove(started)
                started = self._start_soon(trial)
            session = started.result().session
            if not trial.task.needs_network:  # else the next trial could change what these checks find there
                session.on_model_done = slot.give_back
            if takes_late:
                session.before_first_unlent_call(partial(self._take_model, trial, slot))
            yield session
            session.check_replay(is_over=True)
            if must_part_at and session.borrowed and session.borrowed.parted_at != must_part_at:
                raise TaskError(_PARTED_ELSEWHERE)
            self._controls.after(trial)
        finally:
            self._remove(started)

    def _start_ahead(self) -> None:
        """Start sessions in the background for the next few expected trials."""
        with self._lock:
            while self._upcoming and len(self._ahead) < self._max_ahead:
                trial = self._upcoming.popleft()
                if trial.key not in self._taken and trial.key not in self._ahead:
                    self._ahead[trial.key] = self._start_soon(trial, is_ahead=True)

    def _start_soon(self, trial: Trial, *, is_ahead: bool = False) -> Future[_Started]:
        """Start a trial's session on another thread."""
        start = debug_log.for_trial(str(trial))(self._start_session)
        return self._starters.submit(start, trial, is_ahead=is_ahead)

    def _start_session(self, trial: Trial, *, is_ahead: bool = False) -> _Started:
        """Start a session, with its set-up and its agent if waiting for the trial cannot make them stale."""
        with ExitStack() as stack:
            with self._starts:
                stopping.check()
                session = LaunchedSession(trial, self._context, stack)
            if session.environment.is_timeless:
                session.start_agent()
                return _Started(session, stack.pop_all())
            if not (is_ahead and self._may_set_up_ahead(trial)):
                return _Started(session, stack.pop_all())
            if not session.set_up_leaves_a_process():
                expires = time.time() + _MAX_SETUP_AGE
                session.start_agent()
                return _Started(session, stack.pop_all(), expires)
        self._tasks_with_service.add(trial.task.id)  # a service must be as fresh as in any other trial
        return self._start_session(trial)

    def _may_set_up_ahead(self, trial: Trial) -> bool:
        """Return whether to run `setup` early. It may be run twice, which a remote server could notice."""
        would_stay_fresh = self._last_secs * self._max_ahead < _MAX_SETUP_AGE * self._jobs
        has_service = trial.task.id in self._tasks_with_service
        return would_stay_fresh and not trial.task.needs_network and not has_service

    def _take_model(self, trial: Trial, slot: Slot) -> None:
        """Wait for the trial's slot. Then have its model loaded at its first use, and check the context."""
        slot.take()
        server = self._context.server_of(trial)
        if not (server and slot.is_wanted):
            return
        with self._load_lock:
            if trial.model not in self._loaded:
                stopping.call_interruptibly(partial(load_model, trial.model, server))
                self._loaded.add(trial.model)
        stopping.call_interruptibly(partial(check_context, trial.model, server))

    def _remove(self, started: Future[_Started]) -> None:
        """Remove a session in the background, once it has started."""

        def remove() -> None:
            try:
                if started.exception() is None:
                    started.result().stack.close()
            except (RigError, OSError):
                pass  # what is left carries our name, and the next run or `clean` removes it
            finally:
                self._removals.release()

        self._removals.acquire()
        self._removers.submit(copy_context().run, remove)
