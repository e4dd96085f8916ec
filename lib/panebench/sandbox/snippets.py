"""Runs shell snippets in a container, several to one `exec` of the engine.

Its exit code cannot be trusted: podman's is 0 after SIGTERM, and its own failures look like a snippet's.
So a wrapper in the container prints each status after a random marker, and only that counts.
"""

import os
import re
import secrets
import select
import signal
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from shlex import quote

from panebench.errors import RigError
from panebench.host import stopping
from panebench.host.clock import awake_time
from panebench.host.processes import Load
from panebench.sandbox import choice, cli
from panebench.sandbox.transfer import Upload
from panebench.script import Script
from panebench.text import one_line

KEPT_BYTES = 32 * 2**10
_START_LIMIT = 60.0
_END_LIMIT = 10.0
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
    max_bytes: int | None = None  # so much output is kept whole, and with more it is ended as at its timeout
    until: threading.Event | None = None  # ends it as its timeout would


@dataclass(frozen=True)
class Outcome:
    snippet: Snippet
    status: int | None  # None: still running at its timeout
    output: str

    @property
    def ok(self) -> bool:
        return self.status == 0

    def explain(self) -> str:
        if self.status is None:
            return f"{self.snippet.name} did not finish in {self.snippet.timeout:g} s\n{self.output}".strip()
        return self.output.strip() or f"{self.snippet.name} exited with {self.status}"


class NotStarted(RigError):
    """No snippet began, so it is safe to try again."""


class Stalled(RigError):
    """The engine neither started a shell nor gave up."""


class ShellBroke(RigError):
    """The wrapper itself failed inside the container: it could not fork, a tool is gone, or it was killed."""


class _Clipped:
    """Keeps the two ends of any amount of output."""

    def __init__(self, most: int | None = None) -> None:
        self._most = most
        self._head, self._tail, self._dropped = bytearray(), b"", 0

    @property
    def is_too_long(self) -> bool:
        return bool(self._most and self._tail)

    def add(self, data: bytes) -> None:
        room = (self._most or KEPT_BYTES) - len(self._head)
        self._head += data[:room]
        tail = self._tail + data[room:]
        self._dropped += max(0, len(tail) - KEPT_BYTES)
        self._tail = tail[-KEPT_BYTES:]

    def text(self) -> str:
        gap = f"\n[… {self._dropped} bytes left out …]\n".encode() if self._dropped else b""
        return (self._head + gap + self._tail).decode(errors="replace")


def format_exports(variables: Mapping[str, str]) -> str:
    return "".join(f"export {name}={quote(value)}; " for name, value in variables.items())


def _wrapper(snippets: Sequence[Snippet], marker: str) -> str:
    arguments = [marker, _batch(marker)]
    for snippet in snippets:
        text = f"cd {quote(snippet.workdir)}; {format_exports(snippet.variables)}{snippet.text}\n"
        arguments += [text, snippet.workdir, "continue" if snippet.may_fail else "stop"]
    return _WRAPPER.given(*arguments)


def _batch(marker: str) -> str:
    """Marks a batch's processes. They can read it, so it must not be enough to forge a status."""
    return marker[:12]


class Shell:
    """One call of the engine with `sh` at its far end, good for one batch. It can be opened in advance."""

    def __init__(self, arguments: Sequence[str], env: Mapping[str, str] | None = None) -> None:
        self._arguments = arguments
        self.marker = secrets.token_hex(16)
        self.batch = _batch(self.marker)
        script_out, self._script = os.pipe()
        self._output, output_in = os.pipe()
        self._open = True
        self._group: int | None = None
        with open(script_out, "rb") as stdin, open(output_in, "wb") as stdout:
            try:
                self._process = cli.start(
                    *arguments,
                    "sh",
                    _in=stdin,
                    _out=stdout,
                    _err_to_out=True,
                    _bg=True,
                    _bg_exc=False,
                    _env=cli.environment() if env is None else env,
                )
            except BaseException:
                os.close(self._script)
                os.close(self._output)
                raise
        os.set_blocking(self._script, False)

    def run(
        self, snippets: Sequence[Snippet], load: Callable[[], Load | None] | None = None
    ) -> list[Outcome]:
        """An outcome for each snippet, up to the first that failed or hung."""
        try:
            return self._converse(snippets, load)
        except BaseException:
            self._abort()
            raise
        finally:
            self.close()

    def _converse(self, snippets: Sequence[Snippet], load: Callable[[], Load | None] | None) -> list[Outcome]:
        unsent = memoryview(_wrapper(snippets, self.marker).encode(errors="replace"))
        marker = re.compile(self.marker.encode() + rb"(\w+)\n")
        outcomes: list[Outcome] = []
        output, pending, started = _Clipped(), b"", False
        deadline = Deadline(_START_LIMIT)
        poller = select.poll()
        poller.register(self._output, select.POLLIN)
        poller.register(self._script, select.POLLOUT)
        while (left := deadline.left()) > 0:
            stopping.check()
            until = snippets[len(outcomes)].until
            if output.is_too_long or (started and until and until.is_set()):
                break
            ready = dict(poller.poll(1000 * min(left, stopping.POLL)))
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
                said = one_line(output.text()[-400:]) or "it was killed"
                if not started:
                    raise NotStarted(f"{choice.name()} could not run a shell in the container: {said}")
                name = snippets[len(outcomes)].name
                if cli.exit_code(self._process) == 128 + signal.SIGKILL:  # the shell's, not the client's
                    raise ShellBroke(f"the container's shell was killed during {name}.")
                raise RigError(f"{choice.name()} {self._arguments[0]} ended during {name}: {said}")
            pending += data
            while match := marker.search(pending):
                output.add(pending[: match.start()])
                pending = pending[match.end() :]
                if match[1] == b"broke":
                    raise ShellBroke(f"the container cannot run commands: {one_line(output.text(), 300)}")
                if match[1] == b"full":
                    raise RigError("the container's disk is full. Make room where its engine keeps images.")
                if match[1].startswith(b"start"):
                    self._group = int(match[1][5:])
                else:
                    outcomes.append(last := Outcome(snippets[len(outcomes)], int(match[1]), output.text()))
                    if len(outcomes) == len(snippets) or not (last.ok or last.snippet.may_fail):
                        return outcomes
                output, started = _Clipped(snippets[len(outcomes)].max_bytes), True
                deadline = Deadline(snippets[len(outcomes)].timeout, load)
            output.add(pending[:-64])  # a marker may be split between two reads
            pending = pending[-64:]
        if not started:
            raise Stalled(
                f"{choice.name()} did not start a shell in the container within {_START_LIMIT:g} s."
            )
        self._abort()
        output.add(pending)
        return [*outcomes, Outcome(snippets[len(outcomes)], None, output.text())]

    def _abort(self) -> None:
        """Have the wrapper end its process group, and the client with it."""
        deadline = awake_time() + _END_LIMIT
        poller = select.poll()
        poller.register(self._output, select.POLLIN)
        with suppress(OSError):
            if self._group:
                os.write(self._script, b"end\n")
                while (left := deadline - awake_time()) > 0 and poller.poll(1000 * left):
                    if not os.read(self._output, 2**20):
                        return
        with suppress(ProcessLookupError):
            self._process.kill()

    def end_snippets(self) -> None:
        """A second exec ends what left the process group, or all of it if the first client was killed."""
        script = _KILL_BATCH.given(self.batch, self._group or 0)
        with suppress(RigError):
            cli.start(*self._arguments, "sh", _in=script, _timeout=20)

    def close(self) -> None:
        if self._open:
            self._open = False
            os.close(self._script)
            os.close(self._output)


_BETWEEN_SAMPLES = 0.1
_FEWEST_SAMPLES = 5
_MOST_STRETCH = 50


class Deadline:
    """A container is starved in so far as its threads want to run, and get less CPU than they could use."""

    def __init__(self, seconds: float, load: Callable[[], Load | None] | None = None) -> None:
        self._seconds, self._load, self._start = seconds, load, awake_time()
        self._last: tuple[float, Load] | None = None
        self._samples = 0
        self._watched = self._busy = self._wanted = self._got = 0.0

    def left(self) -> float:
        # Most snippets end before this, and cost nothing. The samples stand for the time before them too.
        if self._load and awake_time() - self._start >= min(2.0, self._seconds / 4):
            self._sample(self._load)
        elapsed = awake_time() - self._start
        starved = self._busy / self._watched * max(0.0, 1 - self._got / self._wanted) if self._wanted else 0.0
        left = self._seconds - elapsed * (1 - starved)
        if left > 0 and elapsed > _MOST_STRETCH * self._seconds + 60:
            raise RigError("the machine is too busy to run the container's commands. Lower -n.")
        return max(left, _BETWEEN_SAMPLES) if self._load and self._samples < _FEWEST_SAMPLES else left

    def _sample(self, measure: Callable[[], Load | None]) -> None:
        if self._last and awake_time() - self._last[0] < _BETWEEN_SAMPLES:
            return
        if (load := measure()) is None:
            self._load = None
            return
        now = awake_time()
        if self._last:
            span = now - self._last[0]
            self._samples += 1
            self._watched += span
            self._busy += span * (load.cores_wanted > 0)
            self._wanted += span * load.cores_wanted
            self._got += max(0.0, load.cpu_secs - self._last[1].cpu_secs)
        self._last = now, load
