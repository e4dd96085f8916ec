"""One tmux pane: captures it, pastes into it and presses keys in it, on a private server or the user's.

Commands that act go through libtmux. A control-mode client hears the pane's output and captures it.
"""

import logging
import os
import queue
import re
import secrets
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from shlex import quote
from typing import Self

import libtmux

from panebench.errors import RigError
from panebench.host import ownership, stopping
from panebench.host.processes import Process
from panebench.script import Script
from panebench.terminal.addresses import ANSWER_LIMIT, Address, PaneLost, check_tmux_installed
from panebench.terminal.recording import Recording
from panebench.terminal.screen import Screen

_log = logging.getLogger(__name__)
_SIZE = ("-x", "120", "-y", "36")
_CONFIG = Path(__file__).with_name("tmux.conf")
_OCTAL = re.compile(rb"\\([0-7]{3})")
_WATCHDOG = Script(__file__, "watchdog.sh")
_PANE_GONE = "the agent's pane or its tmux server has gone."
# A tmux 3.2 server crashes if a pane with remain-on-exit dies while a control client is owed its output.
# So there our own pane outlives its program, and we take no output from a session that has such a pane.
_IS_FRAGILE = "#{m:3.2*,#{version}}"
_ENDED = "@panebench-ended"
_HOLD = (sys.executable, "-IS", str(Path(__file__).with_name("scripts") / "hold.py"), _ENDED)
_DEAD = "#{||:#{pane_dead},#{" + _ENDED + "}}"
_STATUS = "#{pane_width} #{cursor_x} #{cursor_y} " + _DEAD + " #{pane_title}"
_HISTORY_ROWS = 10_000


class Pane:
    def __init__(self, address: Address) -> None:
        self.address = address
        self._tmux = partial(run_tmux, address.socket)
        self._drawn = threading.Event()
        self.recording = Recording(0, 0)
        fields = _IS_FRAGILE + " #{remain-on-exit}"
        panes = self._tmux("list-panes", "-s", "-t", address.session, "-F", fields)
        self._is_fragile = panes[0].startswith("1")
        with_output = not self._is_fragile or set(panes) == {"1 off"}
        self._control = ControlClient(address, self._on_output, with_output=with_output)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._control.close()

    def _on_output(self, data: bytes) -> None:
        self.recording.add(data)
        self._drawn.set()

    def start_recording(self) -> None:
        """Begin a new recording, from what the pane shows now."""
        screen = self.capture()
        recording = Recording(screen.width, len(screen.rows))
        recording.takes_paste = self.recording.takes_paste
        (rows,) = self._control.run(f"capture-pane -p -e -t {self.address.pane}")
        if screen.text.strip():
            column, row = screen.cursor
            recording.add(("\r\n".join(rows) + f"\x1b[m\x1b[{row + 1};{column + 1}H").encode())
        self.recording = recording

    def launch(self, script: Path) -> int:
        """Run a script in our own pane, and return its pid. The server ends when we do, even by SIGKILL."""
        pane = self.address.pane
        self.start_recording()
        command = (*(_HOLD if self._is_fragile else ()), "sh", str(script))
        (pid,) = self._tmux(
            *("set-option", "-g", "destroy-unattached", "on", ";"),
            *("respawn-pane", "-k", "-t", pane, *command, ";"),
            *("display-message", "-p", "-t", pane, "#{pane_pid}"),
        )
        return int(pid)

    def capture(self) -> Screen:
        """Return what the pane shows now."""
        self._drawn.clear()
        pane = self.address.pane
        show_status = f"display-message -p -t {pane} '{_STATUS}'"
        rows, status = self._control.run(f"capture-pane -p -t {pane}", show_status)
        try:
            width, column, row, dead, title = status[0].split(" ", 4)
            return Screen(tuple(rows), title, int(width), (int(column), int(row)), dead == "1")
        except (ValueError, IndexError):
            raise PaneLost("the agent's pane has gone.") from None

    def history(self, width: int) -> Screen:
        """Return the scrollback and the screen. A line that the terminal has wrapped is one row."""
        (lines,) = self._control.run(f"capture-pane -p -J -S -{_HISTORY_ROWS} -t {self.address.pane}")
        return Screen(tuple(line.rstrip() for line in lines), width=width)

    def exit_status(self) -> int | None:
        """Return the exit status of our own dead pane's program. None if it was killed, or does not end."""
        show = ("display-message", "-p", "-t", self.address.pane)
        pid, _, ended = self._tmux(*show, "#{pane_pid} #{" + _ENDED + "}")[0].partition(" ")
        if ended:
            return None if ended == "signal" else int(ended.removeprefix("exit"))
        deadline = time.monotonic() + ANSWER_LIMIT
        # A pane is dead once its terminal closes, which comes before the program's end.
        while Process.find(int(pid)) and time.monotonic() < deadline:
            stopping.sleep(0.01)
        # tmux can miss that SIGCHLD. The end of any other child makes it collect them all.
        status = self._tmux("run-shell", "true", ";", *show, "#{pane_dead_status}")
        return int(status[0]) if any(status) else None

    def wait(self, seconds: float) -> bool:
        """Wait until something is drawn after the last capture, and return whether that came in time."""
        drawn = self._drawn.wait(max(0.0, min(seconds, stopping.POLL)))
        stopping.check()
        return drawn

    def paste(self, text: str) -> None:
        """Deliver text byte for byte. send-keys would drop or reinterpret parts of it."""
        buffer = f"panebench-{secrets.token_hex(6)}"
        prefix = f"{ownership.current_owner()}-"
        with tempfile.NamedTemporaryFile(dir=ownership.runtime_folder(), prefix=prefix) as file:
            file.write(text.encode(errors="replace"))
            file.flush()
            load = ("load-buffer", "-b", buffer, file.name, ";")
            try:
                self._send_if_writable(f"paste-buffer -p -r -d -b {buffer}", before=load)
            except RigError:
                with suppress(RigError):
                    self._tmux("delete-buffer", "-b", buffer)
                raise

    def press(self, keys: Sequence[str], times: int = 1) -> None:
        self._send_if_writable(f"send-keys -N {times}", after=f" -- {' '.join(map(quote, keys))}")

    def _send_if_writable(self, command: str, *, after: str = "", before: Sequence[str] = ()) -> None:
        """Run a tmux command that types into the pane, or raise if the pane cannot safely take input."""
        # Pasting into a dead pane crashes the tmux 3.3 server, so the check and the act are one command.
        # Copy mode would swallow keys, and synchronize-panes would type them into the user's other panes.
        pane = self.address.pane
        is_unwritable = "#{||:" + _DEAD + ",#{||:#{pane_synchronized},#{pane_input_off}}}"
        why = "#{?" + _DEAD + ",has exited,is synchronized or has its input switched off. Undo that in tmux}"
        act = f"copy-mode -q -t {pane} ; {command} -t {pane}{after}"
        refuse = f"display-message -p -t {pane} '{why}'"
        if refusal := self._tmux(*before, "if-shell", "-F", "-t", pane, is_unwritable, refuse, act):
            raise RigError(f"the agent's pane {refusal[0]}.")


def run_tmux(socket: str | None, *arguments: str) -> list[str]:
    """Run commands on a tmux server, with a lone ";" between them, and return the lines that they print."""
    check_tmux_installed()
    _log.debug("%s", ["tmux", *arguments])
    # libtmux has no timeout. With -u, tmux speaks UTF-8 whatever the locale.
    answer = stopping.run_in_background(lambda: libtmux.Server(socket_path=socket).cmd("-u", *arguments))
    try:
        done = answer.result(ANSWER_LIMIT)
    except TimeoutError:
        raise PaneLost(f"tmux did not answer in {ANSWER_LIMIT:g} s.") from None
    if done.returncode != 0:
        raise PaneLost(f"tmux: {' '.join(done.stderr) or 'it was interrupted'}")
    return done.stdout


@contextmanager
def private_server(folder: Path) -> Iterator[Address]:
    """Start a tmux server with one pane, which waits for `Pane.launch`, and kill it after the block.

    Each trial has its own: one agent's flood of output then cannot slow another, and tmux 3.3 can
    crash when control clients come and go side by side.
    """
    socket = str(folder / "tmux")
    try:
        ids = "#{session_id} #{pane_id} #{pane_pid}"
        start = ("-f", str(_CONFIG), "new-session", "-d", *_SIZE, "-P", "-F", ids, "sleep", "60")
        # tmux 3.2 gives a new session the size of its client. After resize-window, no client has a say.
        session, pane, pid = run_tmux(socket, *start, ";", "resize-window", *_SIZE)[0].split()
        yield Address(socket, session, pane, int(pid))
    finally:
        with suppress(RigError):
            run_tmux(socket, "kill-server")


class ControlClient:
    """A control-mode client of tmux: it hears a pane's output as it comes, and captures it in microseconds.

    Unlike `pipe-pane` it takes nothing that the user may be using, and it has no say in any window's size.
    """

    def __init__(self, address: Address, on_output: Callable[[bytes], None], *, with_output: bool) -> None:
        flags = "ignore-size" if with_output else "ignore-size,no-output"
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
        threading.Thread(target=self._read_output, daemon=True).start()
        try:
            self._next_answer()  # that of attach-session
        except BaseException:
            self.close()
            raise

    def _read_output(self) -> None:
        """Read the client's lines until it ends: pass on the pane's output, and queue commands' answers."""
        assert self._process.stdout
        guard: bytes | None = None  # the rest of the %begin line of the answer that we are in
        block: list[str] = []
        first = True
        with self._process.stdout as lines:
            for raw in lines:
                line = raw.removesuffix(b"\n")
                if guard is None:
                    if line.startswith(self._prefix):
                        escaped = line.removeprefix(self._prefix)
                        self._on_output(_OCTAL.sub(lambda match: bytes([int(match[1], 8)]), escaped))
                    elif line.startswith(b"%begin "):
                        guard, block = line.removeprefix(b"%begin "), []
                elif line in (b"%end " + guard, b"%error " + guard):
                    if first or guard.endswith(b" 1"):  # else it answers one of the user's hooks
                        self._answers.put((line.startswith(b"%end"), block))
                    guard, first = None, False
                else:
                    block.append(line.decode(errors="replace"))
        self._answers.put(None)

    def _next_answer(self) -> list[str]:
        """Wait for the lines that the next command prints. Raises `PaneLost` if it fails."""
        try:
            answer = self._answers.get(timeout=ANSWER_LIMIT)
        except queue.Empty:
            answer = None
        if answer is None or not answer[0]:
            self.close()  # later answers would be out of step
            raise PaneLost(_PANE_GONE)
        return answer[1]

    def run(self, *commands: str) -> list[list[str]]:
        """Run tmux commands, and return the lines that each prints."""
        assert self._process.stdin
        _log.debug("tmux -C %s", " ; ".join(commands))
        try:
            self._process.stdin.write("".join(f"{command}\n" for command in commands).encode())
            self._process.stdin.flush()
        except (OSError, ValueError):
            raise PaneLost(_PANE_GONE) from None
        return [self._next_answer() for _ in commands]

    def close(self) -> None:
        assert self._process.stdin
        with self._watchdog:
            self._watchdog.kill()
        with suppress(OSError):
            self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        self._process.kill()
        self._process.wait()
