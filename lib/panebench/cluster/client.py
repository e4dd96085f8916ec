"""The executor for --cluster: tracks which workers are fit for the run, and sends each trial to one.

Only this client writes to the store, so a trial counts once wherever it ran.
"""

import dataclasses
import logging
import pickle
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from distributed import Client

from panebench.cluster import worker
from panebench.cluster.bundle import check_no_key, pack
from panebench.errors import FatalRigError, RigError
from panebench.host import stopping
from panebench.plan.request import Request
from panebench.plan.trial import Trial
from panebench.results.store import Finished
from panebench.text import counted, one_line
from panebench.trials.grade import finish_without_running
from panebench.trials.slots import Slot

_MOST_LOSSES = 3  # of workers, for one trial, which may itself be what brings them down
_POLL_SECONDS = 0.5
_RENEW_SECONDS = 3.0
_WAIT_FOR_WORKER = 60.0  # seconds, for a first worker, or a new one when all are lost
_JOIN_LIMIT = 180.0  # seconds. To join, a worker may have to start Ollama.


@dataclass
class Member:
    """A Dask worker, with what this run knows of it."""

    address: str
    threads: int
    name: str
    runner_id: str = field(default_factory=lambda: secrets.token_hex(8))
    state: Literal["joining", "fit", "refused", "lost"] = "joining"
    busy: int = 0
    last_seen: float = field(default_factory=time.monotonic)


class WorkerPool:
    """Tracks the cluster's workers as they join, prove unfit or are lost."""

    def __init__(self, client: Any, bundle: bytes, say: Callable[[str], None]) -> None:
        self._client, self._say = client, say
        spending_key = f"panebench-{secrets.token_hex(8)}"  # in the scheduler's metadata
        self._join_arguments = (worker.code_hash(), bundle, spending_key)
        self._members: dict[str, Member] = {}
        self._renewers: list[Future[None]] = []
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._scheduler_lost = False

    def open(self) -> int:
        """Have each worker that is there join the run, and return the number of threads of the fit ones."""
        self._update_members()
        stopping.run_in_background(self._poll_scheduler)
        if not self._members:
            self._say(f"The scheduler has no worker. Waiting {_WAIT_FOR_WORKER:g} s for one.")
        deadline = time.monotonic() + _WAIT_FOR_WORKER
        with self._changed:
            while self._in_state("joining") or (not self._members and time.monotonic() < deadline):
                self._wait_for_change()
            if not (fit := self._in_state("fit")):
                advice = "The reasons are above." if self._members else "Start one with `dask worker`."
                raise RigError(f"the cluster has no worker that is fit for this run. {advice}")
        threads = sum(member.threads for member in fit)
        self._say(f"Cluster: {counted(len(fit), 'worker')} with {counted(threads, 'thread')}.")
        return threads

    def close(self) -> None:
        """Have every worker end its runner, and wait for that."""
        self._closed.set()
        # A runner that we cannot reach ends when its lease runs out.
        wait(self._renewers, 0 if self._scheduler_lost else 30)

    @contextmanager
    def reserve_thread(self) -> Iterator[Member]:
        """Wait for a free thread on the fit worker that is least busy, and yield that worker."""
        deadline = time.monotonic() + _WAIT_FOR_WORKER
        with self._changed:
            while not (free := [one for one in self._in_state("fit") if one.busy < one.threads]):
                if self._in_state("fit"):
                    deadline = time.monotonic() + _WAIT_FOR_WORKER
                elif time.monotonic() > deadline and not self._in_state("joining"):
                    raise FatalRigError(f"every worker is lost, and none came in {_WAIT_FOR_WORKER:g} s.")
                self._wait_for_change()
            member = min(free, key=lambda one: one.busy / one.threads)
            member.busy += 1
        try:
            yield member
        finally:
            with self._changed:
                member.busy -= 1
                self._changed.notify_all()

    def retire(self, member: Member, refusal: str = "") -> None:
        """Stop using a worker and tell the user. It is lost, unless there is a reason to refuse it."""
        with self._changed:
            if member.state in ("fit", "joining") and not self._closed.is_set():
                member.state = "refused" if refusal else "lost"
                name = member.name
                self._say(f"Refused {name}: {one_line(refusal, 500)}" if refusal else f"Lost {name}.")
                self._changed.notify_all()

    def dismiss(self, member: Member, reason: str) -> bool:
        """Refuse a worker, unless it is the last fit one. Return whether it was refused."""
        with self._changed:
            if self._in_state("fit") == [member]:
                return False
            self.retire(member, reason)
            return True

    def _in_state(self, *states: str) -> list[Member]:
        return [member for member in self._members.values() if member.state in states]

    def _wait_for_change(self) -> None:
        """Wait briefly for a worker's state to change. Raise if the run cannot go on."""
        if self._scheduler_lost:
            raise FatalRigError("the scheduler is lost. Start it again; the finished trials are kept.")
        self._changed.wait(stopping.POLL)
        stopping.check()

    def _poll_scheduler(self) -> None:
        """Keep the list of workers current until the pool is closed, or the scheduler stops answering."""
        while not self._closed.wait(_POLL_SECONDS):
            try:
                stopping.run_in_background(self._update_members).result(worker.LEASE)
            except Exception:  # Dask has many exceptions for a lost scheduler
                with self._changed:
                    self._scheduler_lost = True
                    for member in self._in_state("fit", "joining"):
                        member.state = "lost"
                return

    def _update_members(self) -> None:
        """Mark the workers that are gone or silent as lost, and have new ones join."""
        present = self._client.nthreads()
        with self._changed:
            for member in list(self._members.values()):
                limit = _JOIN_LIMIT if member.state == "joining" else worker.LEASE
                if member.address not in present or time.monotonic() > member.last_seen + limit:
                    self.retire(member)
                if member.address not in present:
                    member.state = "lost"  # one that was refused may come back mended
            for address, threads in present.items():
                known = self._members.get(address)
                # A worker with a fixed port comes back at the same address.
                if known is None or (known.state == "lost" and time.monotonic() > known.last_seen + 10):
                    name = f"worker-{len(self._renewers) + 1}"
                    self._members[address] = member = Member(address, threads, name)
                    self._renewers.append(stopping.run_in_background(partial(self._join_and_renew, member)))

    def _call_worker(self, member: Member, function: Callable[..., Any], *arguments: object) -> Any:
        answers = self._client.run(function, member.runner_id, *arguments, workers=[member.address])
        return answers[member.address]

    def _join_and_renew(self, member: Member) -> None:
        """Have a worker start this run's runner, and renew that runner's lease until the run ends."""
        try:
            name, refusal = self._call_worker(member, worker.join, *self._join_arguments)
        except OSError:
            return self.retire(member)
        except Exception as error:
            name, refusal = None, f"it cannot run panebench: {error!r}. Install panebench[cluster] there."
        if name:
            member.name = one_line(name, 100)
        else:
            self._say(f"{member.name} is {one_line(member.address)}.")
        if refusal:
            return self.retire(member, refusal)
        with self._changed:
            if member.state == "joining":
                member.state = "fit"
                member.last_seen = time.monotonic()
                self._changed.notify_all()
        with suppress(Exception):
            while not self._closed.wait(_RENEW_SECONDS) and member.state == "fit":
                if not self._call_worker(member, worker.renew):
                    break
                member.last_seen = time.monotonic()
            self.retire(member)
            self._call_worker(member, worker.leave)
        return self.retire(member)


class Cluster:
    def __init__(self, client: Any, pool: WorkerPool, jobs: int) -> None:
        self._client, self._pool, self.jobs = client, pool, jobs

    def run(self, trial: Trial, slot: Slot, on_submit: Callable[[], None]) -> Finished:
        """Run a trial on a worker. If that worker is lost or breaks, try it on another."""
        try:
            losses = 0
            while losses < _MOST_LOSSES:
                with self._pool.reserve_thread() as member:
                    on_submit()
                    finished = self._run_on(trial, member)
                    if finished is None:
                        losses += 1
                        self._pool.retire(member)
                    elif not (finished.ends_run and self._pool.dismiss(member, str(finished.row.reason))):
                        row = finished.row.model_copy(update={"worker": member.name, "jobs": self.jobs})
                        return dataclasses.replace(finished, row=row)
            raise RigError(f"{_MOST_LOSSES} workers in turn were lost while they ran this trial.")
        except RigError as error:
            failed = finish_without_running(trial, "ERROR", str(error))
            return dataclasses.replace(failed, ends_run=isinstance(error, FatalRigError), is_rig_fault=True)

    def expect(self, trials: Sequence[Trial]) -> None:
        """Do nothing, since workers start no trial ahead."""

    def pass_over(self, trial: Trial) -> None:
        """Do nothing, since no trial was started ahead."""

    def _run_on(self, trial: Trial, member: Member) -> Finished | None:
        """Send a trial to one worker and wait for its result. Return None if the worker was lost."""

        def submit_and_wait() -> Any:
            # We choose the worker ourselves, since only we know which are fit.
            call = (worker.run_trial, member.runner_id, pickle.dumps(trial))
            futures.append(self._client.submit(*call, workers=[member.address], pure=False))
            return futures[0].result()

        futures: list[Any] = []
        answer = stopping.run_in_background(submit_and_wait)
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
                if answer.done():
                    future.release()
                else:
                    stopping.run_in_background(future.cancel)


@contextmanager
def open_cluster(request: Request, missing: Sequence[Trial], say: Callable[[str], None]) -> Iterator[Cluster]:
    """Connect to the scheduler, and yield the executor. Without -n, it uses all fit workers' threads."""
    bundle = pack(request, missing)
    for side in request.sides:
        check_no_key(pickle.dumps((side.params, side.config)), f"side {side.name}")
    for task in {trial.task.id: trial.task for trial in missing}.values():
        check_no_key(pickle.dumps(task), f"task {task.id}")
    client = _connect(str(request.options.cluster))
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
        """Do nothing. After a failed start, Dask's finalizer can hang for 20 s and print a traceback."""


def silence_dask() -> None:
    """Turn off all of Dask's loggers, which print a traceback for each loss that we report in a line."""
    for name in list(logging.root.manager.loggerDict):
        if name.partition(".")[0] in ("distributed", "tornado", "asyncio"):
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)


def _connect(address: str) -> Any:
    """Connect to the Dask scheduler, or raise RigError with advice."""
    silence_dask()
    connect = partial(_Connection, address, timeout=10, set_as_default=False, name="panebench")
    try:
        return stopping.call_interruptibly(connect)
    except (OSError, TypeError, ValueError, RuntimeError) as error:
        advice = "Check the address, and that `dask scheduler` runs"
        if address.startswith("tls://"):
            advice += ", and the certificates that the DASK_DISTRIBUTED__COMM__TLS__ variables name"
        cause = one_line(str(error.__cause__ or error), 200)
        raise RigError(f"no connection to the scheduler at {address}: {cause}. {advice}.") from None
