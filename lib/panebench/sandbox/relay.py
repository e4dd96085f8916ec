"""Carries many connections over one pair of pipes. Run as a program, it is a tunnel's end in the container.

The image's python3 runs this, so it keeps to the syntax and the standard library of Python 3.4.

A frame is a connection's number, a size and that many bytes. One with no bytes opens a connection if its
number is new, and otherwise closes it.
"""

import io
import itertools
import os
import queue
import socket
import struct
import sys
import threading
from contextlib import suppress

NAME = "panebench-relay"  # of its process, and the line that it prints once it listens
_HEADER = struct.Struct("!II")
_MAX_FRAME = 65536
_MAX_WAITING = 256  # frames for one connection. Up to there, one that is not read holds up no other.
_MAX_CONNECTIONS = 1024


class Relay:
    """One end of the pipes. If it has a `socket_path`, the connections that the other opens lead there."""

    def __init__(self, reader: io.BufferedIOBase, writer: io.BufferedIOBase, socket_path: str = "") -> None:
        self._reader, self._writer, self._socket_path = reader, writer, socket_path
        self._lock = threading.Lock()
        self._outboxes = {}  # type: dict[int, queue.Queue[bytes]]
        self._newest = 0

    def accept(self, listener: socket.socket) -> None:
        """Open a connection at the other end for each that the listener gets."""
        for number in itertools.count(1):
            connection = listener.accept()[0]
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._carry(number, connection, is_new=True)

    def serve(self) -> None:
        """Deliver the other end's frames until it ends or breaks the format. Then close all connections."""
        try:
            self._deliver_frames()
        finally:
            for number in list(self._outboxes):
                self._deliver(number, b"")

    def _deliver_frames(self) -> None:
        while True:
            header = self._reader.read(_HEADER.size)
            if len(header) < _HEADER.size:
                break
            number, size = _HEADER.unpack(header)
            if size > _MAX_FRAME or len(self._outboxes) > _MAX_CONNECTIONS:
                break
            data = self._reader.read(size)
            if self._socket_path and number > self._newest:
                self._newest = number
                self._connect(number)
            else:
                self._deliver(number, data)

    def _connect(self, number: int) -> None:
        connection = socket.socket(socket.AF_UNIX)
        connection.connect_ex(self._socket_path)  # if that fails, so does reading, which closes it
        self._carry(number, connection, is_new=False)

    def _deliver(self, number: int, data: bytes) -> None:
        outbox = self._outboxes.get(number) if data else self._outboxes.pop(number, None)
        if outbox:
            outbox.put(data)

    def _carry(self, number: int, connection: socket.socket, is_new: bool) -> None:
        """Start the two threads that copy a connection's bytes."""
        outbox = self._outboxes[number] = queue.Queue(_MAX_WAITING)
        if is_new:
            self._send(number, b"")
        reading = threading.Thread(target=self._read_from, args=(number, connection), daemon=True)
        reading.start()
        threading.Thread(target=_write_to, args=(connection, outbox, reading), daemon=True).start()

    def _read_from(self, number: int, connection: socket.socket) -> None:
        """Send the other end all that arrives on a connection, and then its end, which that end echoes."""
        with suppress(OSError):
            for data in iter(lambda: connection.recv(_MAX_FRAME), b""):
                self._send(number, data)
        self._send(number, b"")

    def _send(self, number: int, data: bytes) -> None:
        with self._lock, suppress(OSError, ValueError):  # the other end has gone, which `serve` sees too
            self._writer.write(_HEADER.pack(number, len(data)) + data)
            self._writer.flush()


def _write_to(connection: socket.socket, outbox: "queue.Queue[bytes]", reading: threading.Thread) -> None:
    """Write what the other end sends for a connection, and close it after that."""
    for data in iter(outbox.get, b""):
        with suppress(OSError):
            connection.sendall(data)
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    reading.join()
    connection.close()


def main(port: int) -> None:
    """Listen on a loopback port, and carry its connections over standard input and output."""
    listener = socket.socket()
    listener.bind(("127.0.0.1", port))
    listener.listen(64)
    with suppress(OSError), open("/proc/self/comm", "w") as name:  # so that `pkill python3` spares us
        name.write(NAME)
    os.chdir("/")
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())  # or a traceback would land among frames
    print(NAME, flush=True)
    with open(sys.stdin.fileno(), "rb") as reader, open(sys.stdout.fileno(), "wb") as writer:
        relay = Relay(reader, writer)

        def accept() -> None:
            try:
                relay.accept(listener)
            finally:  # with no room for a thread or a file. To live on would leave the agent's calls hanging.
                os._exit(1)

        threading.Thread(target=accept, daemon=True).start()
        relay.serve()
        os._exit(0)
