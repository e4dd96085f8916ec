"""One tmux pane: look at it, paste into it, press keys in it."""

import secrets
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from shlex import quote
from typing import Self

from panebench.errors import RigError
from panebench.host import ownership, stopping
from panebench.host.processes import Process
from panebench.terminal.addresses import ANSWER_LIMIT, Address, PaneLost
from panebench.terminal.recording import Recording
from panebench.terminal.screen import Screen
from panebench.terminal.tmux import ControlClient, Tmux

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
        self._tmux = Tmux(address.socket)
        self._drawn = threading.Event()
        self.recording = Recording(0, 0)
        panes = self._tmux(
            "list-panes", "-s", "-t", address.session, "-F", _IS_FRAGILE + " #{remain-on-exit}"
        )
        self._is_fragile = panes[0].startswith("1")
        hears = not self._is_fragile or set(panes) == {"1 off"}
        self._control = ControlClient(address, self._heard, hears=hears)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._control.close()

    def _heard(self, data: bytes) -> None:
        self.recording.add(data)
        self._drawn.set()

    def record(self) -> None:
        """Begin a new recording, from what the pane shows now."""
        screen = self.capture()
        recording = Recording(screen.width, len(screen.rows))
        recording.takes_paste = self.recording.takes_paste
        (rows,) = self._control.ask(f"capture-pane -p -e -t {self.address.pane}")
        if screen.text.strip():
            column, row = screen.cursor
            recording.add(("\r\n".join(rows) + f"\x1b[m\x1b[{row + 1};{column + 1}H").encode())
        self.recording = recording

    def launch(self, script: Path) -> int:
        """Run a script in our own pane, and give its pid. The server ends when we do, even by SIGKILL."""
        pane = self.address.pane
        self.record()
        command = (*(_HOLD if self._is_fragile else ()), "sh", str(script))
        return int(
            self._tmux(
                *("set-option", "-g", "destroy-unattached", "on", ";"),
                *("respawn-pane", "-k", "-t", pane, *command, ";"),
                *("display-message", "-p", "-t", pane, "#{pane_pid}"),
            )[0]
        )

    def capture(self) -> Screen:
        self._drawn.clear()
        pane = self.address.pane
        rows, status = self._control.ask(
            f"capture-pane -p -t {pane}", f"display-message -p -t {pane} '{_STATUS}'"
        )
        try:
            width, column, row, dead, title = status[0].split(" ", 4)
            return Screen(tuple(rows), title, int(width), (int(column), int(row)), dead == "1")
        except (ValueError, IndexError):
            raise PaneLost("the agent's pane has gone.") from None

    def history(self, width: int) -> Screen:
        """The screen below what has scrolled off it. A line that the terminal has wrapped is one row."""
        (lines,) = self._control.ask(f"capture-pane -p -J -S -{_HISTORY_ROWS} -t {self.address.pane}")
        return Screen(tuple(line.rstrip() for line in lines), width=width)

    def exit_status(self) -> int | None:
        """Of the program in our own dead pane. None if a signal ended it, or if it does not end."""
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
        """Until something was drawn since the last look, or the time is up."""
        drawn = self._drawn.wait(max(0.0, min(seconds, stopping.POLL)))
        stopping.check()
        return drawn

    def paste(self, text: str) -> None:
        """Deliver text byte for byte. send-keys would drop or reinterpret parts of it."""
        buffer = f"panebench-{secrets.token_hex(6)}"
        with tempfile.NamedTemporaryFile(
            dir=ownership.runtime_folder(), prefix=f"{ownership.current_owner()}-"
        ) as file:
            file.write(text.encode(errors="replace"))
            file.flush()
            try:
                self._guarded(
                    f"paste-buffer -p -r -d -b {buffer}", before=("load-buffer", "-b", buffer, file.name, ";")
                )
            except RigError:
                with suppress(RigError):
                    self._tmux("delete-buffer", "-b", buffer)
                raise

    def press(self, keys: Sequence[str], times: int = 1) -> None:
        self._guarded(f"send-keys -N {times}", after=f" -- {' '.join(map(quote, keys))}")

    def _guarded(self, command: str, *, after: str = "", before: Sequence[str] = ()) -> None:
        # Pasting into a dead pane crashes the tmux 3.3 server, so the check and the act are one command.
        # Copy mode would swallow keys, and synchronize-panes would type them into the user's other panes.
        pane = self.address.pane
        unfit = "#{||:" + _DEAD + ",#{||:#{pane_synchronized},#{pane_input_off}}}"
        why = "#{?" + _DEAD + ",has exited,is synchronized or has its input switched off. Undo that in tmux}"
        act = f"copy-mode -q -t {pane} ; {command} -t {pane}{after}"
        refuse = f"display-message -p -t {pane} '{why}'"
        if said := self._tmux(*before, "if-shell", "-F", "-t", pane, unfit, refuse, act):
            raise RigError(f"the agent's pane {said[0]}.")


@dataclass(frozen=True)
class Picture:
    rows: tuple[str, ...]  # with the escape codes of their colours
    width: int
    height: int


def take_picture(address: Address) -> Picture | None:
    """None if the pane has gone."""
    size = ("display-message", "-p", "-t", address.pane, "#{pane_width} #{pane_height}")
    try:
        first, *rows = Tmux(address.socket)(*size, ";", "capture-pane", "-p", "-e", "-t", address.pane)
        width, height = map(int, first.split())
    except (PaneLost, ValueError):
        return None
    return Picture(tuple(rows), width, height)
