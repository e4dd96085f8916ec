"""Where a run says which panes hold its running trials, so that `watch` can look at them.

A run's board is a folder under its owner's name, with a file for the run and one for each running trial.
A board that cannot be written only costs the view, so no fault here reaches a trial.
"""

import secrets
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from panebench.errors import RigError
from panebench.host import ownership
from panebench.text import one_line
from panebench.values import Value

_RUN = "run.json"


@dataclass(frozen=True)
class Address:
    socket: str
    session: str  # ids such as $0 and %3, which unlike names never match by prefix
    pane: str
    pid: int


class Run(Value):
    store: Path  # with no link in it
    is_remote: bool  # its trials run on a cluster


class RunningTrial(Value):
    task: str
    description: str
    address: Address
    since: float


@dataclass(frozen=True)
class LiveRun:
    owner: str
    run: Run
    trials: tuple[RunningTrial, ...]


def _own() -> Path:
    return ownership.runtime_folder() / f"{ownership.current_owner()}-board"


@contextmanager
def register_run(store: Path, *, is_remote: bool) -> Iterator[None]:
    with suppress(OSError, RigError, ValueError):
        _own().mkdir(exist_ok=True)
        (_own() / _RUN).write_text(Run(store=store.resolve(), is_remote=is_remote).model_dump_json(), "utf-8")
    try:
        yield
    finally:
        with suppress(RigError):
            ownership.remove_tree(_own())


@contextmanager
def register_trial(task: str, description: str, address: Address) -> Iterator[None]:
    """Does nothing in a process that has no board."""
    name = f"trial-{secrets.token_hex(8)}.json"
    with suppress(OSError, RigError, ValueError):
        running = RunningTrial(task=task, description=description, address=address, since=time.time())
        (_own() / name).write_text(running.model_dump_json(), "utf-8")
    try:
        yield
    finally:
        with suppress(OSError, RigError):
            (_own() / name).unlink()


def list_runs() -> Iterator[LiveRun]:
    """Of this user's live runs. A file that is half written or just removed is passed over."""
    for folder in ownership.runtime_folder().iterdir():
        if folder.name.endswith("-board") and ownership.is_alive(folder.name):
            with suppress(OSError, ValueError):
                run = Run.model_validate_json((folder / _RUN).read_bytes())
                yield LiveRun(folder.name, run, tuple(_trials(folder)))


def _trials(folder: Path) -> Iterator[RunningTrial]:
    for path in folder.glob("trial-*.json"):
        with suppress(OSError, ValueError):
            yield RunningTrial.model_validate_json(path.read_bytes())


ANSWER_LIMIT = 20.0


class PaneLost(RigError):
    """The pane or its tmux server has gone, or does not answer."""


def find_pane(socket: str | None, target: str) -> Address:
    """The pane that `target` names exactly. tmux would settle for a name that starts the same."""
    fields = (
        *("socket_path", "session_id", "session_name"),
        *("window_id", "window_index", "window_active", "window_name"),
        *("pane_id", "pane_pid", "pane_index", "pane_active"),
    )
    mend = "Start the agent, or name its pane with --target and --tmux-socket."
    check_tmux_installed()
    listing = ("list-panes", "-a", "-F", "␟".join(f"#{{{name}}}" for name in fields))
    command = ["tmux", "-u", *(("-S", socket) if socket else ()), *listing]
    try:
        done = subprocess.run(command, capture_output=True, timeout=ANSWER_LIMIT)
    except subprocess.TimeoutExpired:
        raise RigError(
            f"no tmux server answers (tmux did not answer in {ANSWER_LIMIT:g} s.). {mend}"
        ) from None
    if done.returncode != 0:
        raise RigError(
            f"no tmux server answers (tmux: {one_line(done.stderr.decode(errors='replace'))}). {mend}"
        )
    lines = done.stdout.decode(errors="backslashreplace").split("\n")
    found = {}
    for line in lines:
        pane = dict(zip(fields, line.split("␟"), strict=False))
        if len(pane) == len(fields) and target.replace(":=", ":").removeprefix("=") in _names(pane):
            found[pane["pane_id"]] = Address(
                pane["socket_path"], pane["session_id"], pane["pane_id"], int(pane["pane_pid"])
            )
    if not found:
        raise RigError(f"tmux has no pane {target}. {mend}")
    if len(found) > 1:
        raise RigError(f"{target} names several panes. Give --target one of {', '.join(found)}.")
    return next(iter(found.values()))


def _names(pane: dict[str, str]) -> set[str]:
    sessions = (pane["session_name"], pane["session_id"])
    windows = {pane["window_id"]}
    windows |= {
        f"{session}:{pane[window]}" for session in sessions for window in ("window_index", "window_name")
    }
    names = {pane["pane_id"], *(f"{window}.{pane['pane_index']}" for window in windows)}
    if pane["pane_active"] == "1":
        names |= windows
        if pane["window_active"] == "1":
            names |= {*sessions, f"{pane['session_name']}:"}
    return names


def check_tmux_installed() -> None:
    if not shutil.which("tmux"):
        raise RigError("tmux is not installed. Install it with your package manager, or use ./run.")
