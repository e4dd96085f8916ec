"""Carries out the trials that doit asks for, stores them, and knows when to give up."""

import dataclasses
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from urllib.parse import unquote

from panebench.errors import RigError, UsageError
from panebench.host import stopping
from panebench.plan.prices import prices_of
from panebench.plan.request import Request
from panebench.plan.trial import Trial, attempt_key
from panebench.results.lookup import AttemptIndex
from panebench.results.record import Ending, Row
from panebench.results.store import FINDINGS, Finished
from panebench.run.executor import Executor, Hooks
from panebench.run.params import check_params, refusal
from panebench.run.progress import Progress
from panebench.run.results import Results
from panebench.terminal import addresses
from panebench.text import one_line
from panebench.trials.grade import Grade, finish_without_running
from panebench.trials.price_list import with_listed_cost

_FAULTS_IN_A_ROW = 3
_ENDED_EARLY = "the run ended early."


class Execution:
    def __init__(
        self, results: Results, executor: Executor | None, progress: Progress, *, continues: bool
    ) -> None:
        """With no executor, it can only regrade."""
        self.results, self._executor, self._progress, self._continues = results, executor, progress, continues
        self._gave_up: str | None = None
        self.ending: Ending | None = None  # if it gave up
        self.refusal: UsageError | None = None  # bad input that only a trial could show
        self._faults = 0
        self._lock = threading.Lock()

    def expect(self, trials: Iterable[Trial]) -> None:
        if self._executor:
            self._executor.expect([trial for trial in trials if not self.results.would_regrade(trial)])

    def play(self, trial: Trial) -> Row | None:
        """None if it was interrupted."""
        rows = self.results.rows
        if trial.key in rows or stopping.requested():
            return rows.get(trial.key)
        if self._gave_up and not self.results.would_regrade(trial):
            return rows.setdefault(
                trial.key, finish_without_running(trial, "ERROR", f"not run: {self._gave_up}").row
            )
        name, row = _label(trial, self.results.plan.request), None
        self._progress.started(name)
        try:
            row = self._claim_and_run(trial, partial(self._progress.started, name, trial.longest_timeout))
        except stopping.Interrupted:
            return None
        except RigError as error:  # the store cannot be written
            self._gave_up, self.ending = _ENDED_EARLY, "faults"
            row = finish_without_running(trial, "ERROR", str(error)).row
        except Exception:
            self._gave_up = _ENDED_EARLY
            raise
        finally:
            self._progress.ended(name, row)
        return rows.setdefault(trial.key, row)

    def _claim_and_run(self, trial: Trial, on_submit: Callable[[], None]) -> Row:
        store, regrader = self.results.store, self.results.regrader
        with store.claim(str(trial.key)):
            if row := self.results.look_up(trial):  # another run has made it meanwhile
                if self._executor:
                    self._executor.pass_over(trial)
                return row
            if regrader and regrader.covers(trial):
                finished, keeps = regrader.regrade(trial), False
            else:
                fields = regrader.before_attempt(trial) if regrader else {}
                finished, keeps = self._attempt(trial, on_submit), trial.pair is not None
                row = with_listed_cost(prices_of(trial.side), finished.row, finished.transcript)
                finished = dataclasses.replace(
                    finished, row=row.model_copy(update=fields if row.graded else {})
                )
            row = store.put(finished, force=self.results.always, always_keeps=keeps)
            if (
                (key := attempt_key(trial))
                and finished.attempt
                and row.graded
                and row.trial == finished.row.trial
            ):
                AttemptIndex(store).note(key, row, finished.attempt)
            self.results.rows[trial.key] = row  # a look-up may just have taken it for a reused one
            return row

    def _attempt(self, trial: Trial, on_submit: Callable[[], None]) -> Finished:
        assert self._executor
        finished = self._executor.run(trial, on_submit)
        if ignored := finished.transcript.ignored_param:
            self.refusal = refusal(trial.side, ignored)
            finished = _as_last_error(finished, ignored)
        elif finished.row.graded and (reason := self._change_of_model(trial, finished)):
            finished = _as_last_error(finished, reason)
        with self._lock:
            self._faults = 0 if finished.row.graded else self._faults + finished.is_rig_fault
            if finished.out_of_budget:
                self._gave_up, self.ending = finished.out_of_budget, "budget"
            elif finished.ends_run:
                self._gave_up, self.ending = _ENDED_EARLY, "faults"
            elif self._faults >= _FAULTS_IN_A_ROW and not self._continues:
                self._gave_up = f"the run ended after {_FAULTS_IN_A_ROW} ERRORs in a row."
                self.ending = "faults"
        return finished

    def _change_of_model(self, trial: Trial, finished: Finished) -> str | None:
        """Return the reason for an ERROR, if a trial's replies name another model than this run has had."""
        store = self.results.store
        change = store.served.admit_fresh(finished.row, finished.transcript.served)
        if not change:
            return None
        earlier, now = (one_line(name, 200) for name in change)
        reason = (
            f'the replies for {one_line(trial.model.name)} now name "{now}", and earlier ones named '
            f'"{earlier}". Run again: the trials of the earlier model are then made anew. '
            "If the server switches between the two, have it keep to one."
        )
        store.notes[f"The run ended, since {reason}"] = None
        return reason


def _as_last_error(finished: Finished, reason: str) -> Finished:
    """Turn a trial into an ERROR that ends the run. Its recording and its usage are kept."""
    row = finished.row.model_copy(update=Grade("ERROR").row_fields(()) | {"reason": reason})
    files = {name: data for name, data in finished.files.items() if name != FINDINGS}
    return dataclasses.replace(finished, row=row, files=files, attempt=None, contents=(), ends_run=True)


def _label(trial: Trial, request: Request) -> str:
    is_repeated = request.options.repeats > 1 or trial.repeat > 1 or trial.pair
    details = [f"#{trial.repeat}"] * bool(is_repeated) + [
        unquote(part) for part in trial.name.split("/")[:-1]
    ]
    return " ".join([trial.task.id, *details])


@contextmanager
def executing(results: Results, hooks: Hooks, progress: Progress, *, continues: bool) -> Iterator[Execution]:
    request = results.plan.request
    check_params(request)
    kind = "attached" if request.attachment else "cluster" if request.options.cluster else "launched"
    try:
        start = import_module(f"panebench.run.{kind}").start
    except ModuleNotFoundError as error:
        if error.name not in ("dask", "distributed"):
            raise
        raise RigError("--cluster needs Dask. Install it: pip install 'panebench[cluster]'") from None
    with ExitStack() as stack:
        stack.enter_context(addresses.register_run(results.store.root, is_remote=kind == "cluster"))
        results, executor = start(results, hooks, stack)
        execution = Execution(results, executor, progress, continues=continues)
        yield execution
    if execution.refusal:
        raise execution.refusal
