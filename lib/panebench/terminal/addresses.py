"""Finds tmux panes, and takes pictures of them, without attaching a client.

A live agent's pane is found by its tmux target. The panes of running trials are found in a registry, for
`watch`: each run has a folder with a file for itself and one for each running trial. A registry that cannot
be written only costs that view, so no error there reaches a trial.

Planning a run imports this module, so it calls tmux without libtmux, which is slow to load.
"""

import logging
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
from panebench.host.homebrew import describe_missing
from panebench.text import one_line
from panebench.values import Value

_log = logging.getLogger(__name__)
ANSWER_LIMIT = 20.0  # seconds, for any command of tmux
_REGISTRY_SUFFIX = "-board"
_RUN_FILE = "run.json"
_PANE_FIELDS = (
    *("socket_path", "session_id", "session_name"),
    *("window_id", "window_index", "window_active", "window_name"),
    *("pane_id", "pane_pid", "pane_index", "pane_active"),
)


class PaneLost(RigError):
    """The pane or its tmux server has gone, or does not answer."""


@dataclass(frozen=True)
class Address:
    socket: str
    session: str  # ids such as $0 and %3, which unlike names never match by prefix
    pane: str
    pid: int


@dataclass(frozen=True)
class Picture:
    rows: tuple[str, ...]  # with the escape codes of their colours
    width: int
    height: int


def find_pane(socket: str | None, target: str) -> Address:
    """Return the pane that `target` names exactly. tmux would settle for a name that starts the same."""
    advice = "Start the agent, or name its pane with --target and --tmux-socket."
    try:
        lines = _query(socket, "list-panes", "-a", "-F", "␟".join(f"#{{{name}}}" for name in _PANE_FIELDS))
    except PaneLost as error:
        raise RigError(f"no tmux server answers ({error}). {advice}") from None
    wanted = target.replace(":=", ":").removeprefix("=")
    panes = [dict(zip(_PANE_FIELDS, line.split("␟"), strict=False)) for line in lines]
    whole = [one for one in panes if len(one) == len(_PANE_FIELDS)]
    found = {one["pane_id"]: one for one in whole if wanted in _targets(one)}
    if not found:
        raise RigError(f"tmux has no pane {target}. {advice}")
    if len(found) > 1:
        raise RigError(f"{target} names several panes. Give --target one of {', '.join(found)}.")
    (pane,) = found.values()
    return Address(pane["socket_path"], pane["session_id"], pane["pane_id"], int(pane["pane_pid"]))


def _targets(pane: dict[str, str]) -> set[str]:
    """Return each tmux target that names the pane: by its own id, its window's or its session's."""
    sessions = (pane["session_name"], pane["session_id"])
    names = (pane["window_index"], pane["window_name"])
    windows = {pane["window_id"], *(f"{session}:{name}" for session in sessions for name in names)}
    targets = {pane["pane_id"], *(f"{window}.{pane['pane_index']}" for window in windows)}
    if pane["pane_active"] == "1":
        targets |= windows
        if pane["window_active"] == "1":
            targets |= {*sessions, f"{pane['session_name']}:"}
    return targets


def take_picture(address: Address) -> Picture | None:
    """Capture a pane in colour, or return None if it has gone. No key can reach it, and its size stays."""
    size = ("display-message", "-p", "-t", address.pane, "#{pane_width} #{pane_height}")
    try:
        first, *rows = _query(address.socket, *size, ";", "capture-pane", "-p", "-e", "-t", address.pane)
        width, height = map(int, first.split())
    except (PaneLost, ValueError):
        return None
    return Picture(tuple(rows), width, height)


def _query(socket: str | None, *arguments: str) -> list[str]:
    """Run tmux commands, and return the lines that they print, without empty ones at the end."""
    check_tmux_installed()
    command = ["tmux", "-u", *(("-S", socket) if socket else ()), *arguments]
    _log.debug("%s", command)
    try:
        done = subprocess.run(command, capture_output=True, timeout=ANSWER_LIMIT)
    except subprocess.TimeoutExpired:
        raise PaneLost(f"tmux did not answer in {ANSWER_LIMIT:g} s.") from None
    if done.returncode != 0:
        raise PaneLost(f"tmux: {one_line(done.stderr.decode(errors='replace')) or 'it was interrupted'}")
    return done.stdout.decode(errors="backslashreplace").rstrip("\n").split("\n")


def check_tmux_installed() -> None:
    if not shutil.which("tmux"):
        raise RigError(describe_missing("tmux"))


class RunningTrial(Value):
    task: str
    description: str
    address: Address
    since: float


class Run(Value):
    store: Path  # with no link in it
    is_remote: bool  # its trials run on a cluster
    owner: str = ""  # the name of its folder in the registry, which `list_runs` fills in

    def list_trials(self) -> list[RunningTrial]:
        """List the run's trials that are running now. A file that is half written is passed over."""
        with suppress(OSError):  # the run may have just ended
            files = (ownership.runtime_folder() / self.owner).glob("trial-*.json")
            return list(filter(None, map(RunningTrial.try_read, files)))
        return []


@contextmanager
def register_run(store: Path, *, is_remote: bool) -> Iterator[None]:
    """List this process's run in the registry for the length of the block."""
    with suppress(OSError, RigError, ValueError):
        _own_registry().mkdir(exist_ok=True)
        run = Run(store=store.resolve(), is_remote=is_remote)
        (_own_registry() / _RUN_FILE).write_text(run.model_dump_json(), "utf-8")
    try:
        yield
    finally:
        with suppress(RigError):
            ownership.remove_tree(_own_registry())


@contextmanager
def register_trial(task: str, description: str, address: Address) -> Iterator[None]:
    """List a trial's pane for the length of the block, if this process has registered a run."""
    name = f"trial-{secrets.token_hex(8)}.json"
    with suppress(OSError, RigError, ValueError):
        running = RunningTrial(task=task, description=description, address=address, since=time.time())
        (_own_registry() / name).write_text(running.model_dump_json(), "utf-8")
    try:
        yield
    finally:
        with suppress(OSError, RigError):
            (_own_registry() / name).unlink()


def list_runs() -> Iterator[Run]:
    """Yield this user's live runs. A file that is half written or just removed is passed over."""
    for folder in ownership.runtime_folder().iterdir():
        is_live = folder.name.endswith(_REGISTRY_SUFFIX) and ownership.is_alive(folder.name)
        if is_live and (run := Run.try_read(folder / _RUN_FILE)):
            yield run.model_copy(update={"owner": folder.name})


def _own_registry() -> Path:
    return ownership.runtime_folder() / f"{ownership.current_owner()}{_REGISTRY_SUFFIX}"
