"""tmux servers, through libtmux: a private one for a launched agent, or the user's."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from panebench.errors import RigError
from panebench.host import stopping

ANSWER_LIMIT = 20.0
SOCKET_NAME = "tmux"
WIDTH, HEIGHT = 120, 36
_CONFIG = Path(__file__).with_name("tmux.conf")


class PaneLost(RigError):
    """The pane or its tmux server has gone, or does not answer."""


@dataclass(frozen=True)
class Address:
    socket: str
    session: str  # ids such as $0 and %3, which unlike names never match by prefix
    pane: str
    pid: int


class Tmux:
    def __init__(self, socket: str | None, config: Path | None = None) -> None:
        # Late, since it takes 0.2 s to load, and a run with nothing to do imports this module.
        import libtmux

        if not shutil.which("tmux"):
            raise RigError("tmux is not installed. Install it with your package manager, or use ./run.")
        self._server = libtmux.Server(socket_path=socket, config_file=str(config) if config else None)

    def __call__(self, *arguments: str) -> list[str]:
        """Run commands, which a lone ";" separates."""
        # libtmux has no timeout. With -u, tmux speaks UTF-8 whatever the locale.
        answer = stopping.run_in_background(lambda: self._server.cmd("-u", *arguments))
        try:
            done = answer.result(ANSWER_LIMIT)
        except TimeoutError:
            raise PaneLost(f"tmux did not answer in {ANSWER_LIMIT:g} s.") from None
        if done.returncode != 0:
            raise PaneLost(f"tmux: {' '.join(done.stderr) or 'it was interrupted'}")
        return done.stdout


@contextmanager
def private_server(folder: Path) -> Iterator[Address]:
    """A server with one pane, which waits for `Pane.launch`.

    Each trial has its own: one agent's flood of output then cannot slow another, and tmux 3.3 can
    crash when control clients come and go side by side.
    """
    socket = str(folder / SOCKET_NAME)
    tmux = Tmux(socket, _CONFIG)
    try:
        shape = ("-x", str(WIDTH), "-y", str(HEIGHT))
        ids = "#{session_id} #{pane_id} #{pane_pid}"
        start = ("new-session", "-d", *shape, "-P", "-F", ids, "sleep", "60")
        # tmux 3.2 gives a new session the size of its client. After resize-window, no client has a say.
        session, pane, pid = tmux(*start, ";", "resize-window", *shape)[0].split()
        yield Address(socket, session, pane, int(pid))
    finally:
        kill_server(socket)


def kill_server(socket: str) -> None:
    with suppress(RigError):
        Tmux(socket)("kill-server")


def find_pane(socket: str | None, target: str) -> Address:
    """The pane that `target` names exactly. tmux would settle for a name that starts the same."""
    fields = (
        *("socket_path", "session_id", "session_name"),
        *("window_id", "window_index", "window_active", "window_name"),
        *("pane_id", "pane_pid", "pane_index", "pane_active"),
    )
    mend = "Start the agent, or name its pane with --target and --tmux-socket."
    try:
        lines = Tmux(socket)("list-panes", "-a", "-F", "␟".join(f"#{{{name}}}" for name in fields))
    except PaneLost as error:
        raise RigError(f"no tmux server answers ({error}). {mend}") from None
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
