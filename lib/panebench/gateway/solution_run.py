"""Offers one step's solution to an agent as a script, and follows its run through two named pipes.

So the agent gets a short command with no shell syntax to refuse or rewrite, its own time limit for a command
cannot cut the solution short, and we need not read its tool's output. No file of the container changes.
"""

import os
import re
import secrets
import threading
from pathlib import Path
from typing import BinaryIO

from panebench.sandbox.snippets import KEPT_BYTES
from panebench.script import Script

_PLAY = Script(__file__, "play_solution.sh")
_SHOWN_BYTES = 4000  # any pipe holds this many, so writing them never waits for a reader


class SolutionRun:
    """One run of a solution. A thread of its own sets the attributes. Call `close` when the trial is over."""

    def __init__(self, code: str, folder: Path, mounted_at: str) -> None:
        """Write the script into a new `folder`, which the container has at `mounted_at`."""
        self.command = f"sh {mounted_at}/solution.sh"
        self.has_started = False
        self.ended = threading.Event()
        self.status: int | None = None  # None while it runs, and if it was killed
        self.output = ""  # its end, if it is long
        self._folder, self._marker = folder, secrets.token_hex(16)
        folder.mkdir()
        (folder / "solution.sh").write_text(_PLAY.given(mounted_at, self._marker))
        (folder / "code").write_text(code, encoding="utf-8")
        os.mkfifo(folder / "output")
        os.mkfifo(folder / "result")
        folder.chmod(0o755)
        for file in folder.iterdir():
            file.chmod(0o666)  # for any user in the container, whose mount is read-only but for the pipes
        # While we hold a pipe open both ways, nobody waits to open it, and its reader sees no end.
        self._held, self._result = ((folder / name).open("r+b", buffering=0) for name in ("output", "result"))
        threading.Thread(target=self._follow, args=[(folder / "output").open("rb", 0)], daemon=True).start()

    def close(self) -> None:
        self._held.close()

    def _follow(self, pipe: BinaryIO) -> None:
        """Note the solution's start and its end, and send its output to the script that waits for it."""
        with pipe:
            with self._result:
                if not pipe.read(1):
                    return
                self.has_started = True
                (self._folder / "output").unlink(missing_ok=True)  # so that it runs only once
                self._held.close()
                output, self.status = self._read_to_end(pipe)
                self.output = output.decode(errors="replace").rstrip("\n")
                self.ended.set()
                ending = f"[the solution's exit status is {self.status}]\n" if self.status else ""
                self._result.write(output[-_SHOWN_BYTES:] + ending.encode())
            while pipe.read(KEPT_BYTES):  # else a service that it started would die of SIGPIPE
                pass

    def _read_to_end(self, pipe: BinaryIO) -> tuple[bytes, int | None]:
        """Return the end of the solution's output, and the exit status that follows the marker."""
        output = b""
        while data := pipe.read(KEPT_BYTES):
            output = output[-KEPT_BYTES:] + data
            if end := re.search(rb"%b(\d+)\n" % self._marker.encode(), output):
                return output[: end.start()], int(end[1])
        return output, None
