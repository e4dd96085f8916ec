"""Runs shell snippets in a container, several in one `exec` of the engine, each with a time limit.

The exit code of `exec` cannot be trusted: podman's is 0 after SIGTERM, and its own failures look like a
snippet's. So a wrapper in the container prints each status after a random marker, and only that counts.
"""

import os
import re
import secrets
import select
import signal
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from shlex import quote

from panebench.errors import RigError
from panebench.host import stopping
from panebench.host.clock import awake_time
from panebench.sandbox import choice, cli
from panebench.sandbox.pipes import PipedCall
from panebench.sandbox.time_limit import POLL, Sampling, TimeLimit
from panebench.sandbox.transfer import Upload
from panebench.script import Script
from panebench.text import one_line

KEPT_BYTES = 32 * 2**10  # of each end of a snippet's output
_START_SECONDS = 60.0
_ABORT_SECONDS = 10.0
_START_SHELL = Script(__file__, "start_shell.sh")
_WRAPPER = Script(__file__, "wrapper.sh")
_KILL_BATCH = Script(__file__, "kill_batch.sh")


@dataclass(frozen=True)
class Snippet:
    name: str
    text: str
    timeout: float = 300.0
    workdir: str = "/"
    variables: Mapping[str, str] = field(default_factory=dict)
    may_fail: bool = False  # else its failure ends the batch
    upload: Upload | None = None  # files that `Container.run` copies in just before it
    max_bytes: int | None = None  # this much output is kept whole, and more ends it as its timeout would
    until: threading.Event | None = None  # ends it as its timeout would

    @property
    def script(self) -> str:
        """Its text, after the commands that enter its folder and export its variables."""
        return f"cd {quote(self.workdir)}; {format_exports(self.variables)}{self.text}\n"


@dataclass(frozen=True)
class Outcome:
    snippet: Snippet
    status: int | None  # None: still running at its timeout
    output: str

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def ends_batch(self) -> bool:
        """Return whether the snippets after this one must not run."""
        return self.status is None or not (self.ok or self.snippet.may_fail)

    def explain(self) -> str:
        """Return the text that tells the user why the snippet failed."""
        if self.status is None:
            return f"{self.snippet.name} did not finish in {self.snippet.timeout:g} s\n{self.output}".strip()
        return self.output.strip() or f"{self.snippet.name} exited with {self.status}"


class NotStarted(RigError):
    """No snippet began, so it is safe to try again."""


class Stalled(RigError):
    """The engine neither started a shell nor gave up."""


class ShellBroke(RigError):
    """The wrapper itself failed inside the container: it could not fork, a tool is gone, or it was killed."""


def format_exports(variables: Mapping[str, str]) -> str:
    """Return shell commands that export these variables."""
    return "".join(f"export {name}={quote(value)}; " for name, value in variables.items())


def outlast_kill_zero(command: str) -> str:
    """Return shell code that waits for a command's end and status, even if that tidies up with `kill 0`."""
    return f"trap : TERM; {command}"


class Shell:
    """One call of the engine that runs `sh` in a container. It can be opened early, and runs one batch."""

    def __init__(self, arguments: Sequence[str], env: Mapping[str, str] | None = None) -> None:
        self._arguments = arguments
        self._marker = secrets.token_hex(16)
        self.batch = self._marker[:12]  # its processes can read this, so it is too short to forge a status
        self._group: int | None = None  # the wrapper's process group, once it has started
        self._call = PipedCall([*arguments, "sh", "-c", _START_SHELL.text], env)
        self._script, self._output = self._call.input, self._call.output
        os.set_blocking(self._script, False)

    def run(self, snippets: Sequence[Snippet], sampling: Sampling | None = None) -> list[Outcome]:
        """Run snippets in order, and return their outcomes up to the first that fails or times out."""
        try:
            return self._send_and_collect(snippets, sampling)
        except BaseException:
            self._abort()
            raise
        finally:
            self.close()

    def _format_script(self, snippets: Sequence[Snippet]) -> bytes:
        """Return the wrapper script, with the snippets as its arguments."""
        arguments = [self._marker, self.batch]
        for snippet in snippets:
            arguments += [snippet.script, snippet.workdir, "continue" if snippet.may_fail else "stop"]
        return _WRAPPER.given(*arguments).encode(errors="replace")

    def _send_and_collect(self, snippets: Sequence[Snippet], sampling: Sampling | None) -> list[Outcome]:
        """Write the script to the shell, and split the shell's output into outcomes at the markers."""
        unsent = memoryview(self._format_script(snippets))
        marker = re.compile(self._marker.encode() + rb"(\w+)\n")
        outcomes: list[Outcome] = []
        snippet: Snippet | None = None  # the one that is running
        output = _OutputBuffer()
        pending = b""
        deadline = TimeLimit(_START_SECONDS)
        poller = select.poll()
        poller.register(self._output, select.POLLIN)
        poller.register(self._script, select.POLLOUT)
        is_late = False
        while not is_late:
            is_late = deadline.is_reached()  # one more look finds a status that is here
            stopping.check()
            if output.is_too_long or (snippet and snippet.until and snippet.until.is_set()):
                break
            ready = dict(poller.poll(0 if is_late else 1000 * POLL))
            if self._script in ready:
                try:
                    unsent = unsent[os.write(self._script, unsent) :]
                except BrokenPipeError:
                    unsent = unsent[:0]
                if not unsent:
                    poller.unregister(self._script)
            if self._output not in ready:
                continue
            if not (data := os.read(self._output, 2**20)):
                output.add(pending)
                raise self._early_end_error(snippet, output.text())
            pending += data
            while match := marker.search(pending):
                output.add(pending[: match.start()])
                pending = pending[match.end() :]
                if match[1] == b"broke":
                    raise ShellBroke(f"the container cannot run commands: {one_line(output.text(), 300)}")
                if match[1] == b"full":
                    raise RigError("the container's disk is full. Make room where its engine keeps images.")
                if match[1].startswith(b"start"):
                    self._group = int(match[1].removeprefix(b"start"))
                else:
                    deadline.check_end()
                    outcomes.append(Outcome(snippets[len(outcomes)], int(match[1]), output.text()))
                    if len(outcomes) == len(snippets) or outcomes[-1].ends_batch:
                        return outcomes
                snippet = snippets[len(outcomes)]
                output = _OutputBuffer(snippet.max_bytes)
                deadline, is_late = TimeLimit(snippet.timeout, sampling), False
            output.add(pending[:-64])  # a marker may be split between two reads
            pending = pending[-64:]
        if not snippet:
            limit = f"{_START_SECONDS:g} s"
            raise Stalled(f"{choice.name()} did not start a shell in the container within {limit}.")
        self._abort()
        output.add(pending)
        return [*outcomes, Outcome(snippet, None, output.text())]

    def _early_end_error(self, snippet: Snippet | None, output: str) -> RigError:
        """Return the error for a call of the engine that ended during this snippet, or before the first."""
        cause = one_line(output[-400:]) or "it was killed"
        if not snippet:
            return NotStarted(f"{choice.name()} could not run a shell in the container: {cause}")
        status = cli.wait_for_exit(self._call.process)  # the shell's, not the client's
        if status == 128 + signal.SIGKILL:
            return ShellBroke(f"the container's shell was killed during {snippet.name}.")
        return RigError(f"{choice.name()} {self._arguments[0]} ended during {snippet.name}: {cause}")

    def _abort(self) -> None:
        """Tell the wrapper to kill its process group. If the engine's call does not end then, kill it."""
        deadline = awake_time() + _ABORT_SECONDS
        poller = select.poll()
        poller.register(self._output, select.POLLIN)
        with suppress(OSError):
            if self._group:
                os.write(self._script, b"end\n")
                while (remaining := deadline - awake_time()) > 0 and poller.poll(1000 * remaining):
                    if not os.read(self._output, 2**20):
                        return
        self._call.kill()

    def kill_snippets(self) -> None:
        """Kill the batch's processes from a second `exec`, including those that left its process group."""
        script = _KILL_BATCH.given(self.batch, self._group or 0)
        with suppress(RigError):
            cli.start(*self._arguments, "sh", _in=script, _timeout=20)

    def close(self) -> None:
        self._call.close()


class _OutputBuffer:
    """Keeps the start and the end of any amount of output."""

    def __init__(self, max_bytes: int | None = None) -> None:
        self._max_bytes = max_bytes
        self._head = bytearray()
        self._tail = b""
        self._dropped = 0
        self.is_too_long = False

    def add(self, data: bytes) -> None:
        space = (self._max_bytes or KEPT_BYTES) - len(self._head)
        self._head += data[:space]
        tail = self._tail + data[space:]
        self._dropped += max(0, len(tail) - KEPT_BYTES)
        self._tail = tail[-KEPT_BYTES:]
        self.is_too_long = bool(self._max_bytes and tail)

    def text(self) -> str:
        gap = f"\n[… {self._dropped} bytes left out …]\n".encode() if self._dropped else b""
        return (self._head + gap + self._tail).decode(errors="replace")
