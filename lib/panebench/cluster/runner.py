"""One run's process on one worker: checks that the machine is fit, then launches the trials sent to it."""

import dataclasses
import os
import pickle
import re
import shutil
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress
from functools import partial
from multiprocessing.connection import Connection, Listener
from pathlib import Path

from panebench.cluster.bundle import Bundle, moved_task
from panebench.cluster.worker import LEASE
from panebench.errors import PanebenchError, RigError
from panebench.host import ownership, stopping
from panebench.models import client, ollama
from panebench.models.model import Model, identify
from panebench.plan.trial import Trial
from panebench.results.attempt import Contents
from panebench.results.store import Finished
from panebench.results.uses import keep_images_from_prune, note_image_use
from panebench.sandbox import choice, engine
from panebench.sandbox.engine import remove_abandoned
from panebench.sandbox.images import image_id
from panebench.trials.budget import Budget, Count
from panebench.trials.grade import finish_without_running
from panebench.trials.launcher import open_launcher

_MOST_AT_ONCE = 256  # Dask's thread count is the real limit
_COUNT_PATIENCE = 20.0  # seconds; with no count, no call is made

Play = Callable[[Trial], Finished]


def serve(control: Connection, counts: Connection) -> None:
    packed = control.recv_bytes()
    playing: set[Future[None]] = set()
    with stopping.on_signals(at_once=False), ExitStack() as stack:
        try:
            folder = stack.enter_context(ownership.run_folder())
            play = _prepare(pickle.loads(packed), folder, counts, stack)  # which reads the keys
            listener = stack.enter_context(Listener(str(folder / "trials"), "AF_UNIX", _MOST_AT_ONCE))
        except (PanebenchError, OSError) as error:
            control.send(("", str(error)))
            return
        stopping.run_in_background(lambda: _accept(listener, play, playing))
        with suppress(EOFError, OSError):
            control.send((listener.address, None))
            _hold(control)
        stopping.request()
        wait(playing.copy())


def _hold(control: Connection) -> None:
    """Until the run ends or falls silent."""
    heard = time.monotonic()
    while not stopping.requested() and time.monotonic() < heard + LEASE:
        if control.poll(stopping.POLL):
            if not control.recv():
                return
            heard = time.monotonic()


def _share(counts: Connection, own: Count) -> list[Count]:
    with suppress(EOFError, OSError):
        counts.send(own.model_dump_json())
        if counts.poll(_COUNT_PATIENCE):
            return [Count.model_validate_json(count) for count in counts.recv()]
    raise RigError("a worker cannot learn from the scheduler what the others have spent.")


def _prepare(bundle: Bundle, folder: Path, counts: Connection, stack: ExitStack) -> Play:
    choice.choose(bundle.engine)  # it is in the keys
    if lacking := [name for name in (bundle.engine, "tmux") if not shutil.which(name)]:
        raise RigError(f"it has no {' and no '.join(lacking)}. Install that there.")
    stack.enter_context(keep_images_from_prune())
    engine.check()
    _check_images(bundle.images)
    note_image_use(bundle.images, None)
    root = folder / "files"
    agents = bundle.unpack(root)
    for model in bundle.models:
        _check_model(model)
    needs_ollama = any(not model.endpoint for model in bundle.models)
    local = stack.enter_context(ollama.serve(folder)) if needs_ollama else None
    os.chdir(bundle.place(bundle.cwd, root))
    stack.callback(stopping.run_in_background(remove_abandoned).exception)
    private = [bundle.place(path, root) for path in bundle.private_paths]
    budget = Budget(bundle.limits, partial(_share, counts))
    contents = Contents(folder / "contents")
    launcher = stack.enter_context(
        open_launcher(_MOST_AT_ONCE, folder, local, private, contents, print, budget)
    )

    def play(trial: Trial) -> Finished:
        here = dataclasses.replace(
            trial.with_agent(agents[trial.side.name]), task=moved_task(trial.task, root)
        )
        finished = launcher.run(here, lambda: None)
        files = finished.attempt and finished.attempt.left.files
        return dataclasses.replace(finished, contents=list(map(contents.read, files.hashes if files else ())))

    return play


def _check_images(images: Sequence[str]) -> None:
    for image in images:
        if not image_id(image):
            raise RigError(
                f"it does not have the image {image[:12]}, and one built again is another image. "
                "Copy yours: `images save FILE` with this run's flags, then `images load FILE` there."
            )


def _check_model(model: Model) -> None:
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


def _accept(listener: Listener, play: Play, playing: set[Future[None]]) -> None:
    while not stopping.requested():
        answering = stopping.run_in_background(partial(_answer, listener.accept(), play))
        playing.add(answering)
        answering.add_done_callback(playing.discard)


def _answer(connection: Connection, play: Play) -> None:
    with connection:
        trial = pickle.loads(connection.recv_bytes())
        try:
            stopping.check()
            finished = play(trial)
        except Exception as error:  # our own bug, which must not pass for a lost worker
            traceback.print_exc()
            finished = finish_without_running(trial, "ERROR", f"panebench crashed on the worker: {error!r}")
        # What ends us may have ended the agent too, and that is no grade.
        stopping.check()
        connection.send_bytes(pickle.dumps(_without_host(finished)))


def _without_host(finished: Finished) -> Finished:
    row = finished.row
    if row.result != "ERROR" or not row.reason:
        return finished
    reason = re.sub(rf"(?<![\w.-]){re.escape(os.uname().nodename)}(?![\w-])", "[host]", row.reason)
    return dataclasses.replace(finished, row=row.model_copy(update={"reason": reason}))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])), Connection(int(sys.argv[2])))
