"""The functions that Dask calls on a worker. They hand everything to the runner, one process for each run.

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
LEASE = 60.0  # seconds. A runner ends if its run does not call `renew` for so long.


@dataclass(frozen=True)
class _Runner:
    process: "subprocess.Popen[bytes]"
    control: Connection  # when it closes, the runner ends
    socket: str


_runners: dict[str, _Runner] = {}


def code_hash() -> str:
    """Return the version and a hash of our code, as two checkouts of one version can grade differently."""
    files = sorted(path for pattern in _CODE for path in PACKAGE.rglob(pattern))
    code = b"".join(path.read_bytes() for path in files if not path.is_relative_to(PACKAGE / "suites"))
    return f"{__version__} ({hashlib.sha256(code).hexdigest()[:8]})"


async def join(
    runner_id: str, code: str, bundle: bytes, spending_key: str, dask_worker: Any
) -> tuple[str | None, str | None]:
    """Start a runner here. Return the name that the user gave this worker, and why it is unfit, if it is."""
    # Dask's default for a name is the address.
    name = None if "://" in str(dask_worker.name) else str(dask_worker.name)
    counts, runner_end = Pipe()
    loop = asyncio.get_running_loop()

    async def exchange(own: str) -> list[str]:
        """Give the scheduler this runner's spending, and return all runners'. A lost one's stays there."""
        await dask_worker.scheduler.set_metadata(keys=[spending_key, runner_id], value=own)
        return list((await dask_worker.scheduler.get_metadata(keys=[spending_key])).values())

    def relay_spending() -> None:
        """Answer each report of the runner's with the spending of all, until the runner ends."""
        with counts, suppress(EOFError, OSError):
            while True:
                counts.send(asyncio.run_coroutine_threadsafe(exchange(counts.recv()), loop).result())

    threading.Thread(target=relay_spending, daemon=True).start()
    with runner_end:
        return name, await asyncio.to_thread(_start_runner, runner_id, code, bundle, runner_end)


def _start_runner(runner_id: str, code: str, bundle: bytes, counts: Connection) -> str | None:
    """Start the runner's process and give it the bundle. Return why this worker is unfit, or None."""
    if (own := code_hash()) != code:
        return f"it has panebench {own}, and you have {code}. Install the same on both."
    control, runner_end = Pipe()
    with runner_end:
        pipes = [runner_end.fileno(), counts.fileno()]
        command = [sys.executable, "-P", "-m", "panebench.cluster.runner", *map(str, pipes)]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=pipes, start_new_session=True)
    try:
        control.send_bytes(bundle)
        socket, refusal = control.recv()
    except (EOFError, OSError):
        socket, refusal = "", "panebench crashed there. The worker's log has the cause."
    _runners[runner_id] = _Runner(process, control, socket)

    def forget_when_ended() -> None:
        process.wait()
        _runners.pop(runner_id).control.close()

    threading.Thread(target=forget_when_ended, daemon=True).start()
    return str(refusal) if refusal else None


def renew(runner_id: str) -> bool:
    """Extend a runner's lease, and return whether the runner is still there."""
    with suppress(KeyError, OSError):
        _runners[runner_id].control.send(True)
        return True
    return False


def run_trial(runner_id: str, trial: bytes) -> bytes | None:
    """Have the runner run a pickled trial. Return the pickled result, or None if the runner has ended."""
    with suppress(KeyError, OSError, EOFError), Client(_runners[runner_id].socket, "AF_UNIX") as connection:
        connection.send_bytes(trial)
        return connection.recv_bytes()
    return None


async def leave(runner_id: str) -> None:
    """Tell the runner to end, and wait until it has removed its containers."""
    with suppress(KeyError, OSError):
        runner = _runners[runner_id]
        runner.control.send(False)
        await asyncio.to_thread(runner.process.wait)
