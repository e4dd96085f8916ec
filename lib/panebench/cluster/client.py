"""The executor for --cluster. Only the client writes to the store, so a trial counts once wherever it ran."""

import dataclasses
import logging
import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from typing import Any

from distributed import Client

from panebench.cluster import worker
from panebench.cluster.bundle import keep_key_home, pack
from panebench.cluster.pool import Member, WorkerPool
from panebench.errors import FatalRigError, RigError
from panebench.host import stopping
from panebench.plan.request import Request
from panebench.plan.trial import Trial
from panebench.results.store import Finished
from panebench.text import one_line
from panebench.trials.trial import unplayed

_MOST_LOSSES = 3  # a trial may itself be what brings workers down


class Cluster:
    def __init__(self, client: Any, pool: WorkerPool, jobs: int) -> None:
        self._client, self._pool, self.jobs = client, pool, jobs

    def run(self, trial: Trial, on_submit: Callable[[], None]) -> Finished:
        try:
            losses = 0
            while losses < _MOST_LOSSES:
                with self._pool.thread() as member:
                    on_submit()
                    finished = self._play(trial, member)
                    if finished is None:
                        losses += 1
                        self._pool.lose(member)
                    elif not (finished.ends_run and self._pool.dismiss(member, finished.row.reason or "")):
                        row = finished.row.model_copy(update={"worker": member.name, "jobs": self.jobs})
                        return dataclasses.replace(finished, row=row)
            raise RigError(f"{_MOST_LOSSES} workers in turn were lost while they ran this trial.")
        except RigError as error:
            failed = unplayed(trial, "ERROR", str(error))
            return dataclasses.replace(failed, ends_run=isinstance(error, FatalRigError), is_rig_fault=True)

    def expect(self, trials: Sequence[Trial]) -> None:
        """Workers start nothing ahead."""

    def pass_over(self, trial: Trial) -> None:
        pass

    def _play(self, trial: Trial, member: Member) -> Finished | None:
        """None if the worker was lost. We place each trial ourselves, since only we know who is fit."""

        def ask() -> bytes | None:
            futures.append(
                self._client.submit(
                    worker.play, member.run, pickle.dumps(trial), workers=[member.address], pure=False
                )
            )
            return futures[0].result()  # type: ignore[no-any-return]

        futures: list[Any] = []
        answer = stopping.run_in_background(ask)
        try:
            while not wait([answer], stopping.POLL).done:
                stopping.check()
                if member.state != "fit":
                    return None
            error = answer.exception()
            if isinstance(error, RuntimeError | ImportError):  # its text can hold addresses
                raise FatalRigError(
                    f"the scheduler could not take the trial ({type(error).__name__}). "
                    "It needs the same panebench as you have, and its log has the cause."
                )
            data = None if error else answer.result()
            return pickle.loads(data) if data else None
        finally:
            for future in futures:
                future.release() if answer.done() else stopping.run_in_background(future.cancel)


@contextmanager
def clustering(request: Request, missing: Sequence[Trial], say: Callable[[str], None]) -> Iterator[Cluster]:
    """Without -n, as many at once as the fit workers have threads."""
    bundle = pack(request, missing)
    for side in request.sides:
        keep_key_home(pickle.dumps(side.params), f"side {side.name}")
    for task in {trial.task.id: trial.task for trial in missing}.values():
        keep_key_home(pickle.dumps(task), f"task {task.id}")
    client = stopping.call_interruptibly(lambda: _connect(str(request.options.cluster)))
    pool = WorkerPool(client, bundle, say)
    try:
        threads = pool.open()
        yield Cluster(client, pool, request.options.jobs or threads)
    finally:
        pool.close()
        with suppress(Exception):
            client.close(timeout=2)


class _Connection(Client):
    def __del__(self) -> None:
        """After a failed start, Dask's own can hang for 20 s and print a traceback."""


def silence_dask() -> None:
    """It logs a traceback for each loss that we report in a line. Its inner loggers have their own levels."""
    for name in list(logging.root.manager.loggerDict):
        if name.partition(".")[0] in ("distributed", "tornado", "asyncio"):
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)


def _connect(address: str) -> Any:
    silence_dask()
    try:
        return _Connection(address, timeout=10, set_as_default=False, name="panebench")  # type: ignore[no-untyped-call]
    except (OSError, TypeError, ValueError, RuntimeError) as error:
        mend = "Check the address, and that `dask scheduler` runs"
        if address.startswith("tls://"):
            mend += ", and the certificates that the DASK_DISTRIBUTED__COMM__TLS__ variables name"
        cause = one_line(str(error.__cause__ or error), 200)
        raise RigError(f"no connection to the scheduler at {address}: {cause}. {mend}.") from None
