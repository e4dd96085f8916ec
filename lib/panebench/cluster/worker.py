"""What Dask calls on a worker. It hands everything to the run's runner, a process of its own.

So each run has its own working directory and stop flag, and a runner whose worker is killed is
still there to remove its containers.
"""

import asyncio
import hashlib
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Client, Connection, Pipe
from pathlib import Path
from typing import Any

from panebench import __version__

PACKAGE = Path(__file__).parent.parent
_CODE = ("[!.]*.py", "[!.]*.yaml", "[!.]*.sh", "[!.]*.conf", "Dockerfile")
LEASE = 60.0  # a runner that hears nothing of its run for so long ends


@dataclass(frozen=True)
class _Runner:
    process: "subprocess.Popen[bytes]"
    control: Connection  # when it closes, the runner ends
    socket: str


_runners: dict[str, _Runner] = {}


def code_hash() -> str:
    """Two checkouts of one version can grade differently."""
    files = sorted(path for pattern in _CODE for path in PACKAGE.rglob(pattern))
    code = b"".join(path.read_bytes() for path in files if not path.is_relative_to(PACKAGE / "suites"))
    return f"{__version__} ({hashlib.sha256(code).hexdigest()[:8]})"


async def join(
    run: str, code: str, bundle: bytes, ledger: str, dask_worker: Any
) -> tuple[str | None, str | None]:
    """The name that the user gave this worker, and why it is unfit for the run."""
    # Dask's default for a name is the address.
    name = None if "://" in str(dask_worker.name) else str(dask_worker.name)
    counts, far = Pipe()
    relay = (counts, dask_worker.scheduler, ledger, run, asyncio.get_running_loop())
    threading.Thread(target=_relay_counts, args=relay, daemon=True).start()
    with far:
        return name, await asyncio.to_thread(_start, run, code, bundle, far)


def _relay_counts(
    runner: Connection, scheduler: Any, ledger: str, run: str, loop: asyncio.AbstractEventLoop
) -> None:
    """The scheduler keeps each runner's count of what it has spent, so that of a lost one still holds."""

    async def exchange(own: str) -> list[str]:
        await scheduler.set_metadata(keys=[ledger, run], value=own)
        return list((await scheduler.get_metadata(keys=[ledger])).values())

    with runner, suppress(EOFError, OSError):
        while True:
            runner.send(asyncio.run_coroutine_threadsafe(exchange(runner.recv()), loop).result())


def _start(run: str, code: str, bundle: bytes, counts: Connection) -> str | None:
    if (own := code_hash()) != code:
        return f"it has panebench {own}, and you have {code}. Install the same on both."
    control, far = Pipe()
    with far:
        pipes = [far.fileno(), counts.fileno()]
        command = [sys.executable, "-P", "-m", "panebench.cluster.runner", *map(str, pipes)]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=pipes, start_new_session=True)
    try:
        control.send_bytes(bundle)
        socket, refusal = control.recv()
    except (EOFError, OSError):
        socket, refusal = "", "panebench crashed there. The worker's log has the cause."
    _runners[run] = _Runner(process, control, socket)
    threading.Thread(target=_reap, args=(run,), daemon=True).start()
    return str(refusal) if refusal else None


def _reap(run: str) -> None:
    _runners[run].process.wait()
    _runners.pop(run).control.close()


def renew(run: str) -> bool:
    with suppress(KeyError, OSError):
        _runners[run].control.send(True)
        return True
    return False


def play(run: str, trial: bytes) -> bytes | None:
    """None if the runner has ended."""
    with suppress(KeyError, OSError, EOFError), Client(_runners[run].socket, "AF_UNIX") as connection:
        connection.send_bytes(trial)
        return connection.recv_bytes()
    return None


async def leave(run: str) -> None:
    """Returns when the run's containers are gone."""
    with suppress(KeyError, OSError):
        runner = _runners[run]
        runner.control.send(False)
        await asyncio.to_thread(runner.process.wait)
