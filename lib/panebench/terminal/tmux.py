"""tmux servers, through libtmux: a private one for a launched agent, or the user's."""

import os
import queue
import re
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import libtmux

from panebench.errors import RigError
from panebench.host import stopping
from panebench.script import Script
from panebench.terminal.addresses import ANSWER_LIMIT, Address, PaneLost, check_tmux_installed

SOCKET_NAME = "tmux"
WIDTH, HEIGHT = 120, 36
_CONFIG = Path(__file__).with_name("tmux.conf")


class Tmux:
    def __init__(self, socket: str | None, config: Path | None = None) -> None:
        check_tmux_installed()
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


_OCTAL = re.compile(rb"\\([0-7]{3})")
_WATCHDOG = Script(__file__, "watchdog.sh")


class ControlClient:
    def __init__(self, address: Address, on_output: Callable[[bytes], None], *, hears: bool) -> None:
        flags = "ignore-size" if hears else "ignore-size,no-output"
        self._prefix = f"%output {address.pane} ".encode()
        self._on_output = on_output
        self._answers: queue.SimpleQueue[tuple[bool, list[str]] | None] = queue.SimpleQueue()
        # Naming the session, not the pane, keeps the user's current window; -E keeps its environment.
        attach = ["attach-session", "-E", "-f", flags, "-t", address.session]
        self._process = subprocess.Popen(
            ["tmux", "-u", "-N", "-S", address.socket, "-C", *attach],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={name: value for name, value in os.environ.items() if name != "TMUX"},
            start_new_session=True,
        )
        # If we are killed, the client can wait for ever to hand over its output, attached to the server.
        self._watchdog = subprocess.Popen(
            ["sh", "-c", _WATCHDOG.text, "sh", str(self._process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        try:
            self._answer()  # that of attach-session
        except BaseException:
            self.close()
            raise

    def _read(self) -> None:
        assert self._process.stdout
        guard: bytes | None = None
        block: list[str] = []
        first = True
        with self._process.stdout as lines:
            for raw in lines:
                line = raw.removesuffix(b"\n")
                if guard is None:
                    if line.startswith(self._prefix):
                        self._on_output(
                            _OCTAL.sub(lambda m: bytes([int(m[1], 8)]), line[len(self._prefix) :])
                        )
                    elif line.startswith(b"%begin "):
                        guard, block = line.removeprefix(b"%begin "), []
                elif line in (b"%end " + guard, b"%error " + guard):
                    if first or guard.endswith(b" 1"):  # else it answers one of the user's hooks
                        self._answers.put((line.startswith(b"%end"), block))
                    guard, first = None, False
                else:
                    block.append(line.decode(errors="replace"))
        self._answers.put(None)

    def _answer(self) -> list[str]:
        try:
            answer = self._answers.get(timeout=ANSWER_LIMIT)
        except queue.Empty:
            answer = None
        if answer is None or not answer[0]:
            self.close()  # later answers would be out of step
            raise PaneLost("the agent's pane or its tmux server has gone.")
        return answer[1]

    def ask(self, *commands: str) -> list[list[str]]:
        assert self._process.stdin
        try:
            self._process.stdin.write("".join(f"{command}\n" for command in commands).encode())
            self._process.stdin.flush()
        except (OSError, ValueError):
            raise PaneLost("the agent's pane or its tmux server has gone.") from None
        return [self._answer() for _ in commands]

    def close(self) -> None:
        assert self._process.stdin
        with self._watchdog:
            self._watchdog.kill()
        with suppress(OSError):
            self._process.stdin.close()
        try:
            self._process.wait(2)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
