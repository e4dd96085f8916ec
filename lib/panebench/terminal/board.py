"""Where a run says which panes hold its running trials, so that `watch` can look at them.

A run's board is a folder under its owner's name, with a file for the run and one for each running trial.
A board that cannot be written only costs the view, so no fault here reaches a trial.
"""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from panebench.errors import RigError
from panebench.host import ownership
from panebench.terminal.tmux import Address
from panebench.values import Value

_RUN = "run.json"


class Run(Value):
    store: Path  # with no link in it
    is_remote: bool  # its trials run on a cluster


class Running(Value):
    task: str
    description: str
    address: Address
    since: float


@dataclass(frozen=True)
class Board:
    owner: str
    run: Run
    trials: tuple[Running, ...]


def _own() -> Path:
    return ownership.runtime_folder() / f"{ownership.current_owner()}-board"


@contextmanager
def opened(store: Path, *, is_remote: bool) -> Iterator[None]:
    with suppress(OSError, RigError, ValueError):
        _own().mkdir(exist_ok=True)
        (_own() / _RUN).write_text(Run(store=store.resolve(), is_remote=is_remote).model_dump_json(), "utf-8")
    try:
        yield
    finally:
        with suppress(RigError):
            ownership.remove_tree(_own())


@contextmanager
def posted(task: str, description: str, address: Address) -> Iterator[None]:
    """Does nothing in a process that has no board."""
    name = f"trial-{secrets.token_hex(8)}.json"
    with suppress(OSError, RigError, ValueError):
        running = Running(task=task, description=description, address=address, since=time.time())
        (_own() / name).write_text(running.model_dump_json(), "utf-8")
    try:
        yield
    finally:
        with suppress(OSError, RigError):
            (_own() / name).unlink()


def boards() -> Iterator[Board]:
    """Of this user's live runs. A file that is half written or just removed is passed over."""
    for folder in ownership.runtime_folder().iterdir():
        if folder.name.endswith("-board") and ownership.is_alive(folder.name):
            with suppress(OSError, ValueError):
                run = Run.model_validate_json((folder / _RUN).read_bytes())
                yield Board(folder.name, run, tuple(_trials(folder)))


def _trials(folder: Path) -> Iterator[Running]:
    for path in folder.glob("trial-*.json"):
        with suppress(OSError, ValueError):
            yield Running.model_validate_json(path.read_bytes())
