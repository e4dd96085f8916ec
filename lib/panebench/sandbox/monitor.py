"""The monitor: a shell that stays open in a container, and answers short questions about it.

The engine may be on another machine, so only something in the container can see its processes. A new `exec`
for each question would take a hundred times as long, and could not start once the process table is full.
"""

import os
import re
import secrets
import select
import threading
from collections.abc import Callable
from contextlib import suppress
from shlex import quote
from typing import NamedTuple

from panebench.host import stopping
from panebench.host.clock import awake_time
from panebench.sandbox.pipes import PipedCall

_PULSE_SECONDS = 0.5
_START_SECONDS = 60.0
_ANSWER_SECONDS = 10.0
_MAX_ANSWER_BYTES = 16 * 2**20
# It holds no folder busy, and outlives a `pkill sh`.
_PRELUDE = "cd /; trap '' HUP INT TERM\n"


class Answer(NamedTuple):
    status: int
    output: str


class Monitor:
    """Its shell is opened when it is first needed, and again if it has ended. Any thread may ask."""

    def __init__(self, container: str, on_silence: Callable[[], None]) -> None:
        """`on_silence` is called while the shell is slow to answer, and may raise."""
        self.batch = secrets.token_hex(6)  # marks the shell as a snippet's, so that it is not the agent's
        self._command = ["exec", "-i", f"--env=PANEBENCH_SNIPPET={self.batch}", "--", container, "sh"]
        self._on_silence = on_silence
        self._lock = threading.Lock()
        self._shell: PipedCall | None = None
        self._shells_that_answered = 0
        self._has_answered = self._is_closed = False
        self._awaits_pulse = False
        self._next_pulse = 0.0

    def start(self) -> None:
        """Open the shell ahead of the first question."""
        with self._lock:
            self._open()

    def ask(self, script: str) -> Answer | None:
        """Run a script in the shell itself. Return None if the container does not answer."""
        with self._lock:
            for _attempt in range(2 if self._shell else 1):  # an earlier shell may have been killed
                with suppress(EOFError):
                    return self._exchange(script)
            return None

    def is_up(self) -> bool:
        """Return whether the shell is open. If it is just being opened, wait for it."""
        return bool(self._shell and (self._has_answered or self.ask(":")))

    @property
    def has_first_shell(self) -> bool:
        """Whether the first shell that ever answered still does."""
        return bool(self._shells_that_answered == 1 and self.ask(":") and self._shells_that_answered == 1)

    def check_pulse(self) -> None:
        """Call `on_silence` if the shell has ignored the last pulse, and send the next. This never waits."""
        if awake_time() < self._next_pulse or not self._lock.acquire(blocking=False):
            return
        try:
            is_silent = self._awaits_pulse
            try:
                if shell := self._open():
                    is_silent = not self._read(shell, 0) and is_silent
                    with suppress(BlockingIOError):
                        os.write(shell.input, b"echo\n")
            except (EOFError, BrokenPipeError):
                is_silent = True
                self._drop()
            self._awaits_pulse, self._next_pulse = True, awake_time() + _PULSE_SECONDS
        finally:
            self._lock.release()
        if is_silent:
            self._on_silence()

    def close(self) -> None:
        self._is_closed = True  # which ends another thread's wait for an answer
        with self._lock:
            self._drop()

    def _open(self) -> PipedCall | None:
        if not (self._shell or self._is_closed):
            self._shell, self._has_answered = PipedCall(self._command), False
            os.set_blocking(self._shell.input, False)
            with suppress(BrokenPipeError):  # which reading its output reports
                os.write(self._shell.input, _PRELUDE.encode())
        return self._shell

    def _drop(self) -> None:
        if self._shell:
            self._shell.close()
            self._shell = None

    def _exchange(self, script: str) -> Answer | None:
        """Send one question, and wait for its answer. Raise EOFError if the shell has ended."""
        if not (shell := self._open()):
            return None
        marker = secrets.token_hex(16)
        question = f'echo {marker}; eval {quote(script)} </dev/null 2>&1; echo "{marker}$?"\n'
        answer = None
        try:
            answer = self._await_answer(shell, question.encode(errors="replace"), marker.encode())
        finally:
            if not answer:  # its late answer would hold up the next
                self._drop()
        if answer:
            self._shells_that_answered += not self._has_answered
            self._has_answered, self._awaits_pulse = True, False
        return answer

    def _await_answer(self, shell: PipedCall, question: bytes, marker: bytes) -> Answer | None:
        """Write the question, and return what the shell prints between the markers."""
        unsent, received = memoryview(question), bytearray()
        ending = re.compile(marker + rb"(\d+)\n\Z")
        deadline = awake_time() + (_ANSWER_SECONDS if self._has_answered else _START_SECONDS)
        quiet_since = awake_time()
        while awake_time() < deadline and len(received) < _MAX_ANSWER_BYTES and not self._is_closed:
            stopping.check()
            if unsent:
                with suppress(BlockingIOError, BrokenPipeError):  # reading reports the latter
                    unsent = unsent[os.write(shell.input, unsent) :]
            if data := self._read(shell, 0.001 if unsent else stopping.POLL):
                received += data
                quiet_since = awake_time()
                if end := ending.search(received, max(0, len(received) - 64)):
                    output = received[: end.start()].partition(marker + b"\n")[2]
                    return Answer(int(end[1]), output.decode(errors="replace"))
            elif awake_time() - quiet_since > 2 * _PULSE_SECONDS:
                self._on_silence()
                quiet_since = awake_time()
        return None

    @staticmethod
    def _read(shell: PipedCall, seconds: float) -> bytes:
        """Return what the shell prints within that time. Raise EOFError if it has ended."""
        poller = select.poll()
        poller.register(shell.output, select.POLLIN)
        if not poller.poll(1000 * seconds):
            return b""
        if not (data := os.read(shell.output, 2**20)):
            raise EOFError
        return data
