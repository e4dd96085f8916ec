"""Sets up, starts and checks a run's executor, which makes the attempts.

There are three: one launches each agent on this machine, one types into a live agent, and one uses a cluster.
"""

import dataclasses
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Protocol

from panebench.errors import RigError, UsageError
from panebench.host import ownership, stopping
from panebench.models.endpoint import Endpoint
from panebench.plan.plan import Plan
from panebench.plan.request import Request
from panebench.plan.trial import Trial
from panebench.pruning.removal import remove_dead_runs
from panebench.results.record import Ending
from panebench.results.store import FINDINGS, Finished, Store
from panebench.run.progress import Progress
from panebench.setup.images import provide_sandbox
from panebench.setup.provision import check_request, provide
from panebench.terminal import addresses
from panebench.text import one_line
from panebench.trials.attached_session import attach_to_agent
from panebench.trials.budget import Budget
from panebench.trials.grade import Grade
from panebench.trials.launcher import open_launcher
from panebench.trials.price_list import with_listed_cost
from panebench.trials.slots import Slot

_MAX_FAULTS_IN_A_ROW = 3


class Executor(Protocol):
    def run(self, trial: Trial, slot: Slot, on_submit: Callable[[], None]) -> Finished:
        """Run one trial, and call `on_submit` when its prompt is sent. Several threads may call this.

        If the run's trials may overlap, it takes `slot` before it asks a model, and may give it back early.
        """

    def expect(self, trials: Sequence[Trial]) -> None:
        """Note that these trials will be run in this order, so that they can be started ahead."""

    def pass_over(self, trial: Trial) -> None:
        """Drop whatever was started ahead for a trial that will not be run after all."""


class Setup:
    """The steps before a run's first attempt: `provide`, and after the agents' builds `start_executor`."""

    def __init__(self, request: Request, progress: Progress, stack: ExitStack) -> None:
        """Register the run. Whatever the steps start is released when `stack` is closed."""
        self._progress, self._stack = progress, stack
        self._cluster = _load_cluster_client() if request.options.cluster else None
        self.server: Endpoint | None = None  # the local Ollama, once `provide` has found or started it
        stack.enter_context(addresses.register_run(request.options.results, is_remote=bool(self._cluster)))
        self._folder = stack.enter_context(ownership.run_folder())

    def provide(self, plan: Plan, trials: Sequence[Trial]) -> Request | None:
        """Install what these trials need. If that may change keys, return the request to plan again."""
        check_request(plan.request, trials)
        if plan.request.attachment or (self._cluster and all(trial.key for trial in trials)):
            return None
        say = self._progress.say
        if self._cluster:  # this machine's image and model only settle the keys, which workers must match
            with ExitStack() as serving:
                return provide(plan, trials, self._folder, serving, say)[0]
        request, self.server, is_changed = provide(plan, trials, self._folder, self._stack, say)
        return request if is_changed else None

    def provide_images(self, plan: Plan) -> None:
        """Make the missing images of the sides of a plan that was made after `provide`."""
        needs = [need for need in plan.missing_images if not need.fails_alone]
        provide_sandbox(needs, ("tmux",), self._progress.say)

    def start_executor(self, plan: Plan, trials: Sequence[Trial], store: Store) -> tuple[Executor, int]:
        """Start the executor for these trials. Return it, and the run's `-n`."""
        request = plan.request
        say = self._progress.say
        if request.attachment:
            attached = self._stack.enter_context(attach_to_agent(plan, say))
            if plan.live and plan.live.doubt:
                say(f"Nothing is reused, and these results never will be: {plan.live.doubt}.")
            return attached, 1
        if self._cluster:
            cluster = self._stack.enter_context(self._cluster.open_cluster(request, trials, say))
            return cluster, cluster.jobs
        self._stack.callback(stopping.run_in_background(partial(remove_dead_runs, store)).exception)
        store.root.mkdir(parents=True, exist_ok=True)  # a mount can hide only what exists
        jobs = request.options.jobs or 1
        budget = Budget(request.options.limits)
        hidden = request.private_paths
        launcher = open_launcher(
            jobs, self._folder, self.server, hidden, store.contents, say, budget, self._progress.throttled
        )
        return self._stack.enter_context(launcher), jobs


class CheckedExecutor:
    """Wraps an executor: adds the cost to each attempt, and decides after each whether the run can go on."""

    def __init__(self, inner: Executor, store: Store, *, continues: bool) -> None:
        """Wrap `inner`. With `continues`, which is --continue, faults in a row do not end the run."""
        self.inner, self._store, self._continues = inner, store, continues
        self.ending: Ending | None = None  # set once no more attempts may be made
        self.stop_reason = ""
        self.usage_error: UsageError | None = None  # bad input that only a trial could reveal
        self._faults_in_a_row = 0
        self._lock = threading.Lock()

    def run(self, trial: Trial, slot: Slot, on_submit: Callable[[], None]) -> Finished:
        """Run one trial. It becomes an ERROR if the server ignored a param, or has changed its model."""
        finished = self.inner.run(trial, slot, on_submit)
        if ignored := finished.transcript.ignored_param:
            self.usage_error = UsageError(f"side {trial.side.name}: {ignored}")
            finished = _as_fatal_error(finished, ignored)
        elif finished.row.graded and (reason := self._check_served_model(trial, finished)):
            finished = _as_fatal_error(finished, reason)
        with self._lock:
            self._faults_in_a_row += finished.is_rig_fault
            if finished.row.graded:
                self._faults_in_a_row = 0
            if finished.out_of_budget:
                self.end_run("budget", finished.out_of_budget)
            elif finished.ends_run:
                self.end_run("faults")
            elif self._faults_in_a_row >= _MAX_FAULTS_IN_A_ROW and not self._continues:
                self.end_run("faults", f"the run ended after {_MAX_FAULTS_IN_A_ROW} ERRORs in a row.")
        row = with_listed_cost(trial.side.prices, finished.row, finished.transcript)
        return dataclasses.replace(finished, row=row)

    def end_run(self, ending: Ending, reason: str = "the run ended early.") -> None:
        """Note that no more attempts may be made. A trial that needs one is an ERROR with this reason."""
        self.stop_reason = reason
        self.ending = ending

    def _check_served_model(self, trial: Trial, finished: Finished) -> str | None:
        """Return the reason for an ERROR, if a trial's replies name another model than this run has had."""
        change = self._store.served.admit_fresh(finished.row, finished.transcript.served)
        if not change:
            return None
        earlier, now = (one_line(name, 200) for name in change)
        reason = (
            f'the replies for {one_line(trial.model.name)} now name "{now}", and earlier ones named '
            f'"{earlier}". Run again: the trials of the earlier model are then made anew. '
            "If the server switches between the two, have it keep to one."
        )
        self._store.notes[f"The run ended, since {reason}"] = None
        return reason


def _as_fatal_error(finished: Finished, reason: str) -> Finished:
    """Turn a trial into an ERROR that ends the run. Its recording and its usage are kept."""
    row = finished.row.model_copy(update=Grade("ERROR").row_fields(()) | {"reason": reason})
    files = {name: data for name, data in finished.files.items() if name != FINDINGS}
    return dataclasses.replace(finished, row=row, files=files, attempt=None, contents=(), ends_run=True)


def _load_cluster_client() -> ModuleType:
    """Import the executor for --cluster, which needs the optional Dask."""
    try:
        return import_module("panebench.cluster.client")
    except ModuleNotFoundError as error:
        if error.name not in ("dask", "distributed"):
            raise
        raise RigError("--cluster needs Dask. Install it: pip install 'panebench[cluster]'") from None
