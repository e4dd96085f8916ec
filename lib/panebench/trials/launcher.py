"""Launch mode. The next sessions are started while this trial runs, and the last is removed behind it."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from panebench.errors import RigError
from panebench.gateway.proxy import Gateway
from panebench.host import stopping
from panebench.models.endpoint import Endpoint
from panebench.models.model import Model, check_context, load_model
from panebench.plan.trial import Trial
from panebench.results.attempt import Contents
from panebench.results.store import Finished
from panebench.sandbox.container import SharedFolders
from panebench.trials.budget import Budget
from panebench.trials.environment import Controls
from panebench.trials.grade import Skip, finish_without_running, skip_reason
from panebench.trials.launched_session import LaunchContext, LaunchedSession
from panebench.trials.session import Session
from panebench.trials.trial import run_trial

_LONGEST_AHEAD = 30.0  # what `setup` made may be this old at the prompt


@dataclass(frozen=True)
class _Started:
    session: LaunchedSession
    stack: ExitStack
    set_up_at: float | None = None  # if that was ahead, and it matters

    @property
    def is_stale(self) -> bool:
        return self.set_up_at is not None and time.time() - self.set_up_at > _LONGEST_AHEAD


class Launcher:
    def __init__(self, context: LaunchContext, jobs: int, budget: Budget) -> None:
        self._context = context
        self._jobs = jobs
        self._budget = budget
        self._upcoming: deque[Trial] = deque()
        self._taken: set[str | None] = set()
        self._ahead: dict[str | None, Future[_Started]] = {}
        self._depth = max(2, min(jobs, 8))
        self._lock, self._load_lock = threading.Lock(), threading.Lock()
        self._loaded: set[Model] = set()
        self._with_service: set[str] = set()  # tasks whose `setup` leaves a process
        self._last_secs = 0.0
        self._controls = Controls()
        self._starters = ThreadPoolExecutor(jobs + self._depth)
        cores = max(2, len(os.sched_getaffinity(0)))
        # Starts that share a core all end late. In turn, the first ones' models work while the rest start.
        self._starts = threading.Semaphore(cores)
        self._removers = ThreadPoolExecutor(max(2, min(jobs, cores) // 2))
        self._removals = threading.Semaphore(jobs + 2)  # so that spent containers cannot pile up

    def run(self, trial: Trial, on_submit: Callable[[], None]) -> Finished:
        """Run one trial, unless the run's budget is used up. `on_submit` is called at each prompt."""

        def submitted() -> None:
            on_submit()
            self._look_ahead()  # only now, or it would take CPU from the steps that the model waits for

        if reason := self._budget.exhausted():
            self.pass_over(trial)
            finished = finish_without_running(trial, "ERROR", f"not run: {reason}")
        else:
            finished = run_trial(trial, self._session(trial), self._jobs, submitted)
            self._last_secs = finished.row.secs
        if reason := self._budget.exhausted():
            # With `ends_run`, a cluster would blame this worker and try the trial on the next one.
            return replace(finished, ends_run=False, out_of_budget=reason)
        return finished

    def expect(self, trials: Sequence[Trial]) -> None:
        with self._lock:
            self._upcoming += (trial for trial in trials if not skip_reason(trial))

    def pass_over(self, trial: Trial) -> None:
        """The trial turned out not to be needed."""
        with self._lock:
            self._taken.add(trial.key)
            unused = self._ahead.pop(trial.key, None)
        if unused:
            self._remove(unused)

    @contextmanager
    def _session(self, trial: Trial) -> Iterator[Session]:
        if reason := skip_reason(trial):
            raise Skip(reason)
        with self._lock:
            self._taken.add(trial.key)
            started = self._ahead.pop(trial.key, None) or self._starters.submit(self._start, trial)
        try:
            if not self._ahead:
                self._look_ahead()
            self._controls.before(trial)
            self._load(trial)
            if started.result().is_stale:
                self._remove(started)
                started = self._starters.submit(self._start, trial)
            yield started.result().session
            started.result().session.check_replay(is_over=True)
            self._controls.after(trial)
        finally:
            self._remove(started)

    def _look_ahead(self) -> None:
        with self._lock:
            while self._upcoming and len(self._ahead) < self._depth:
                trial = self._upcoming.popleft()
                if trial.key not in self._taken and trial.key not in self._ahead:
                    self._ahead[trial.key] = self._starters.submit(self._start, trial, is_ahead=True)

    def _load(self, trial: Trial) -> None:
        if not (server := self._context.server_of(trial)):
            return
        with self._load_lock:
            if trial.model not in self._loaded:
                stopping.call_interruptibly(partial(load_model, trial.model, server))
                self._loaded.add(trial.model)
        stopping.call_interruptibly(partial(check_context, trial.model, server))

    def _start(self, trial: Trial, *, is_ahead: bool = False) -> _Started:
        """Ahead of its turn, a session gets as far as it can with nothing of the task's ageing."""
        with ExitStack() as stack:
            with self._starts:
                stopping.check()
                session = LaunchedSession(trial, self._context, stack)
            if session.is_timeless:
                session.set_up()
                session.start_agent()
                return _Started(session, stack.pop_all())
            if not (is_ahead and self._may_set_up_ahead(trial)):
                return _Started(session, stack.pop_all())
            if not session.set_up_leaves_a_process():
                set_up_at = time.time()
                session.start_agent()
                return _Started(session, stack.pop_all(), set_up_at)
        self._with_service.add(trial.task.id)
        return self._start(trial)

    def _may_set_up_ahead(self, trial: Trial) -> bool:
        """It may have to be done again, and with a network that could be noticed outside."""
        would_keep = self._last_secs * self._depth < _LONGEST_AHEAD * self._jobs
        return would_keep and not trial.task.needs_network and trial.task.id not in self._with_service

    def _remove(self, started: Future[_Started]) -> None:
        def remove() -> None:
            try:
                if started.exception() is None:
                    started.result().stack.close()
            except (RigError, OSError):
                pass  # what is left carries our name, and the next run or `clean` removes it
            finally:
                self._removals.release()

        self._removals.acquire()
        self._removers.submit(remove)

    def close(self) -> None:
        for unused in self._ahead.values():
            self._remove(unused)
        self._starters.shutdown()
        self._removers.shutdown()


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
) -> Iterator[Launcher]:
    with Gateway(on_throttle) as gateway, SharedFolders() as shared:
        context = LaunchContext(
            folder, gateway, ollama, private_paths, contents, say, budget.meter_for, shared
        )
        launcher = Launcher(context, jobs, budget)
        try:
            yield launcher
        finally:
            launcher.close()
