"""One run's process on one worker: checks that the machine is fit, then launches the trials sent to it."""

import dataclasses
import os
import pickle
import re
import shutil
import sys
import traceback
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from multiprocessing.connection import Connection, Listener
from pathlib import Path

from panebench.cluster.bundle import Bundle, relocate_task
from panebench.cluster.worker import LEASE
from panebench.errors import PanebenchError, RigError
from panebench.host import ownership, stopping, system
from panebench.models import client, ollama
from panebench.models.model import Model, identify
from panebench.plan.trial import Trial
from panebench.results.attempt import Contents
from panebench.results.store import Finished
from panebench.results.uses import keep_images_from_prune, note_image_use
from panebench.sandbox import choice, engine
from panebench.sandbox.images import check_native, image_id
from panebench.trials.budget import Budget, Spending
from panebench.trials.grade import finish_without_running
from panebench.trials.launcher import open_launcher
from panebench.trials.slots import Slot, Slots

_MOST_AT_ONCE = 256  # Dask's thread count is the real limit
_COUNT_TIMEOUT = 20.0  # seconds; with no count, no call is made

RunTrial = Callable[[Trial], Finished]


def serve(control: Connection, counts: Connection) -> None:
    """Receive the bundle over `control`, prepare this machine, and run trials until the run ends."""
    packed = control.recv_bytes()
    with stopping.on_signals(at_once=False), ExitStack() as stack:
        try:
            folder = stack.enter_context(ownership.run_folder())
            run_trial = _prepare(pickle.loads(packed), folder, counts, stack)  # unpickling reads the API keys
            listener = stack.enter_context(Listener(str(folder / "trials"), "AF_UNIX", _MOST_AT_ONCE))
        except (PanebenchError, OSError) as error:
            control.send(("", str(error)))
            return
        pool = stack.enter_context(ThreadPoolExecutor(_MOST_AT_ONCE))  # on exit it waits for the trials
        stack.callback(stopping.request)
        stopping.run_in_background(lambda: _accept_trials(listener, run_trial, pool))
        with suppress(EOFError, OSError, stopping.Interrupted):
            control.send((listener.address, None))
            # The client sends True to renew the lease, and False when the run has ended.
            while stopping.call_interruptibly(lambda: control.poll(LEASE) and control.recv()):
                stopping.check()


def _exchange_spending(counts: Connection, own: Spending) -> list[Spending]:
    """Report what this runner has spent, and return what all runners of the run have."""
    with suppress(EOFError, OSError):
        counts.send(own.model_dump_json())
        if counts.poll(_COUNT_TIMEOUT):
            return [Spending.model_validate_json(count) for count in counts.recv()]
    raise RigError("a worker cannot learn from the scheduler what the others have spent.")


def _prepare(bundle: Bundle, folder: Path, counts: Connection, stack: ExitStack) -> RunTrial:
    """Check that this machine is fit, unpack the bundle, and return the function that runs a trial."""
    choice.choose(bundle.engine)  # it is a part of each trial's key
    if lacking := [name for name in (bundle.engine, "tmux") if not shutil.which(name)]:
        raise RigError(f"it has no {' and no '.join(lacking)}. Install that there.")
    stack.enter_context(keep_images_from_prune())
    engine.check()
    if missing := [image for image in bundle.images if not image_id(image)]:
        raise RigError(
            f"it does not have the image {missing[0][:12]}, and one built again is another image. "
            "Copy yours: `images save FILE` with this run's flags, then `images load FILE` there."
        )
    check_native(bundle.images)
    note_image_use(bundle.images, None)
    root = folder / "files"
    agents = bundle.unpack(root)
    for model in bundle.models:
        _check_model(model)
    needs_ollama = any(not model.endpoint for model in bundle.models)
    local = stack.enter_context(ollama.serve(folder)) if needs_ollama else None
    os.chdir(bundle.worker_path(bundle.cwd, root))
    stack.callback(stopping.run_in_background(engine.remove_abandoned).exception)
    private = [bundle.worker_path(path, root) for path in bundle.private_paths]
    budget = Budget(bundle.limits, partial(_exchange_spending, counts))
    contents = Contents(folder / "contents")
    launcher = stack.enter_context(
        open_launcher(_MOST_AT_ONCE, folder, local, private, contents, print, budget)
    )

    def run_trial(trial: Trial) -> Finished:
        trial = dataclasses.replace(trial, task=relocate_task(trial.task, root))
        side = dataclasses.replace(trial.side, agent=agents[trial.side.name])
        slot = Slot(Slots(1))  # the client keeps to -n, so no trial waits here
        finished = launcher.run(dataclasses.replace(trial, side=side), slot, lambda: None)
        files = finished.attempt and finished.attempt.final_state.files
        return dataclasses.replace(finished, contents=list(map(contents.read, files.hashes if files else ())))

    return run_trial


def _check_model(model: Model) -> None:
    """Raise RigError unless this worker can reach the model, with the same weights as the client."""
    if model.endpoint and client.request(model.endpoint, "/v1/models")[0] in (401, 403):
        raise RigError(
            f"the model server refuses it. {model.endpoint.key_advice} A worker reads its own environment."
        )
    own = identify(model).weights
    if own is None:
        raise RigError(f"it does not have the model {model.name}. Pull it there, or give --url.")
    if own != model.weights:
        raise RigError(
            f"its {model.name} has the digest {own[:19]}, and yours has {str(model.weights)[:19]}. "
            "Pull the same weights on both."
        )


def _accept_trials(listener: Listener, run_trial: RunTrial, pool: Executor) -> None:
    """Serve each connection on a thread of the pool, until the run ends."""
    while not stopping.requested():
        pool.submit(_serve_trial, listener.accept(), run_trial)


def _serve_trial(connection: Connection, run_trial: RunTrial) -> None:
    """Receive one trial on a connection, run it, and send back the result."""
    with connection:
        trial = pickle.loads(connection.recv_bytes())
        try:
            stopping.check()
            finished = run_trial(trial)
        except Exception as error:  # our own bug, which must not pass for a lost worker
            traceback.print_exc()
            finished = finish_without_running(trial, "ERROR", f"panebench crashed on the worker: {error!r}")
        # A signal that stops us may have ended the agent too, so its result must not be sent.
        stopping.check()
        connection.send_bytes(pickle.dumps(_mask_hostname(finished)))


def _mask_hostname(finished: Finished) -> Finished:
    """Replace this machine's name in an ERROR's reason, since records are shared."""
    row = finished.row
    if row.result != "ERROR" or not row.reason:
        return finished
    reason = re.sub(rf"(?<![\w.-]){re.escape(os.uname().nodename)}(?![\w-])", "[host]", row.reason)
    return dataclasses.replace(finished, row=row.model_copy(update={"reason": reason}))


if __name__ == "__main__":
    system.allow_many_open_files()
    serve(Connection(int(sys.argv[1])), Connection(int(sys.argv[2])))
