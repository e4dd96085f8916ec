"""Which workers are fit for this run, and which of their threads are free."""

import secrets
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from panebench.cluster import worker
from panebench.errors import FatalRigError, RigError
from panebench.host import stopping
from panebench.text import counted, one_line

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
