"""The executor for --cluster. Only the client writes to the store, so a trial counts once wherever it ran."""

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
from panebench.cluster.bundle import keep_key_home, pack
from panebench.errors import FatalRigError, RigError
from panebench.host import stopping
from panebench.plan.request import Request
from panebench.plan.trial import Trial
from panebench.results.store import Finished
from panebench.text import counted, one_line
from panebench.trials.grade import finish_without_running

_LOOK_EVERY, _RENEW_EVERY = 0.5, 3.0
_PATIENCE = 60.0  # for a first worker, or a new one when all are lost
_JOIN_LIMIT = 180.0  # it can mean starting Ollama


@dataclass
class Member:
    address: str
    threads: int
    name: str
    run: str = field(default_factory=lambda: secrets.token_hex(8))  # names its runner
    state: Literal["joining", "fit", "refused", "lost"] = "joining"
    busy: int = 0
    heard: float = field(default_factory=time.monotonic)


class WorkerPool:
    def __init__(self, client: Any, bundle: bytes, say: Callable[[str], None]) -> None:
        self._client, self._bundle, self._say = client, bundle, say
        self._code = worker.code_hash()
        self._ledger = f"panebench-{secrets.token_hex(8)}"  # where the scheduler keeps what each has spent
        self._members: dict[str, Member] = {}
        self._keepers: list[Future[None]] = []
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._scheduler_lost = False

    def open(self) -> int:
        """Check each worker that is there. Gives the number of threads of those that are fit."""
        self._look()
        stopping.run_in_background(self._watch)
        if not self._members:
            self._say(f"The scheduler has no worker. Waiting {_PATIENCE:g} s for one.")
        deadline = time.monotonic() + _PATIENCE
        with self._changed:
            while self._those("joining") or (not self._members and time.monotonic() < deadline):
                self._wait()
            if not (fit := self._those("fit")):
                mend = "The reasons are above." if self._members else "Start one with `dask worker`."
                raise RigError(f"the cluster has no worker that is fit for this run. {mend}")
        threads = sum(member.threads for member in fit)
        self._say(f"Cluster: {counted(len(fit), 'worker')} with {counted(threads, 'thread')}.")
        return threads

    def close(self) -> None:
        self._closed.set()
        with self._changed:
            is_mute = self._scheduler_lost
        wait(self._keepers, 0 if is_mute else 30)  # a runner that is not told ends with its lease

    @contextmanager
    def thread(self) -> Iterator[Member]:
        """Wait for a free thread, on the worker that is least busy."""
        deadline = time.monotonic() + _PATIENCE
        with self._changed:
            while not (free := [one for one in self._those("fit") if one.busy < one.threads]):
                if self._those("fit"):
                    deadline = time.monotonic() + _PATIENCE
                elif time.monotonic() > deadline and not self._those("joining"):
                    raise FatalRigError(f"every worker is lost, and none came in {_PATIENCE:g} s.")
                self._wait()
            member = min(free, key=lambda one: one.busy / one.threads)
            member.busy += 1
        try:
            yield member
        finally:
            with self._changed:
                member.busy -= 1
                self._changed.notify_all()

    def lose(self, member: Member) -> None:
        with self._changed:
            if member.state in ("fit", "joining") and not self._closed.is_set():
                member.state = "lost"
                self._say(f"Lost {member.name}.")
                self._changed.notify_all()

    def dismiss(self, member: Member, reason: str) -> bool:
        """Go on without a worker, unless it is the last."""
        with self._changed:
            if self._those("fit") == [member]:
                return False
            self._refuse(member, reason)
            return True

    def _refuse(self, member: Member, reason: str) -> None:
        with self._changed:
            if member.state in ("fit", "joining"):
                member.state = "refused"
                self._say(f"Refused {member.name}: {one_line(reason, 500)}")
                self._changed.notify_all()

    def _those(self, *states: str) -> list[Member]:
        return [member for member in self._members.values() if member.state in states]

    def _wait(self) -> None:
        if self._scheduler_lost:
            raise FatalRigError("the scheduler is lost. Start it again; the finished trials are kept.")
        self._changed.wait(stopping.POLL)
        stopping.check()

    def _watch(self) -> None:
        while not self._closed.wait(_LOOK_EVERY):
            try:
                stopping.run_in_background(self._look).result(worker.LEASE)
            except Exception:  # Dask has many ways to say it
                with self._changed:
                    self._scheduler_lost = True
                    for member in self._those("fit", "joining"):
                        member.state = "lost"
                return

    def _look(self) -> None:
        present = self._client.nthreads()
        with self._changed:
            for member in list(self._members.values()):
                limit = _JOIN_LIMIT if member.state == "joining" else worker.LEASE
                if member.address not in present or time.monotonic() > member.heard + limit:
                    self.lose(member)
                if member.address not in present:
                    member.state = "lost"  # one that was refused may come back mended
            for address, threads in present.items():
                known = self._members.get(address)
                # A worker with a fixed port comes back at the same address.
                if known is None or (known.state == "lost" and time.monotonic() > known.heard + 10):
                    name = f"worker-{len(self._keepers) + 1}"
                    self._members[address] = member = Member(address, threads, name)
                    self._keepers.append(stopping.run_in_background(partial(self._keep, member)))

    def _call(self, member: Member, function: Callable[..., Any], *arguments: object) -> Any:
        return self._client.run(function, member.run, *arguments, workers=[member.address])[member.address]

    def _keep(self, member: Member) -> None:
        """Have the worker join, and keep its runner alive until the run ends."""
        try:
            name, refusal = self._call(member, worker.join, self._code, self._bundle, self._ledger)
        except OSError:
            return self.lose(member)
        except Exception as error:
            name, refusal = None, f"it cannot run panebench: {error!r}. Install panebench[cluster] there."
        if name:
            member.name = one_line(name, 100)
        else:
            self._say(f"{member.name} is {one_line(member.address)}.")
        with self._changed:
            if refusal:
                return self._refuse(member, refusal)
            if member.state == "joining":
                member.state, member.heard = "fit", time.monotonic()
                self._changed.notify_all()
        with suppress(Exception):
            while not self._closed.wait(_RENEW_EVERY) and member.state == "fit":
                if not self._call(member, worker.renew):
                    break
                member.heard = time.monotonic()
            self.lose(member)
            self._call(member, worker.leave)
        return self.lose(member)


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
            failed = finish_without_running(trial, "ERROR", str(error))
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
