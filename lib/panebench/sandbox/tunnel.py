"""Joins a loopback port of a container to a Unix socket of ours, through the pipes of one `exec`.

So the container needs no network, and its engine need not share our files.
"""

import io
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from panebench.errors import RigError
from panebench.host import stopping
from panebench.sandbox import relay
from panebench.sandbox.pipes import PipedCall
from panebench.text import one_line

_SOURCE = Path(relay.__file__).read_text("utf-8")
_START_SECONDS = 60.0


@contextmanager
def open_tunnel(
    container: str, python: str, port: int, socket: Path, on_end: Callable[[], None]
) -> Iterator[None]:
    """Run the relay with that Python, and wait until it listens. `on_end` is called when the tunnel ends."""
    # The program arrives on standard input, since a task's `pgrep -f` could match an argument.
    call = PipedCall(["exec", "-i", "--", container, python, "-IS", "-c", "exec(input())"])
    with closing(call):  # with descriptors of their own, since threads may use these after the block
        reader, writer = open(os.dup(call.output), "rb"), open(os.dup(call.input), "wb")  # noqa: SIM115
    starting = stopping.run_in_background(partial(_start_relay, reader, writer, port))

    def serve() -> None:
        with reader:
            starting.result()
            try:
                relay.Relay(reader, writer, str(socket)).serve()
            finally:
                on_end()

    stopping.run_in_background(serve)
    limit = threading.Timer(_START_SECONDS, call.kill)
    limit.start()
    try:
        stopping.wait_for_result(starting)
        limit.cancel()
        yield
    finally:
        limit.cancel()
        call.kill()
        with suppress(BrokenPipeError):
            writer.close()


def _start_relay(reader: io.BufferedReader, writer: io.BufferedWriter, port: int) -> None:
    """Send the relay's program, and read up to its greeting."""
    with suppress(BrokenPipeError):  # its output says why
        writer.write(f"exec({_SOURCE!a}); main({port})\n".encode())
        writer.flush()
    said = b""
    for line in reader:
        if line == f"{relay.NAME}\n".encode():
            return
        said = (said + line)[-400:]
    cause = one_line(said.decode(errors="replace")) or "it gave no answer"
    raise RigError(f"the relay to the gateway could not be started in the container: {cause}")
