"""Joins a loopback port to the gateway's socket: agents know only TCP, and the container has no network.

The image's python3 runs this, so it keeps to the syntax and the standard library of Python 3.4.
"""

import os
import socket
import threading
from contextlib import suppress


def pump(source: socket.socket, sink: socket.socket) -> None:
    """Copy bytes from one socket to the other, and shut both down when either ends."""
    with suppress(OSError):
        while True:
            data = source.recv(65536)
            if not data:
                break
            sink.sendall(data)
    for end in (source, sink):
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


def connect(agent: socket.socket, path: str) -> None:
    """Join an agent's connection to the gateway. Both sockets close when their threads have ended."""
    gateway = socket.socket(socket.AF_UNIX)
    agent.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if gateway.connect_ex(path) == 0:
        for ends in ((agent, gateway), (gateway, agent)):
            threading.Thread(target=pump, args=ends, daemon=True).start()


def main() -> None:
    """Listen on the port, go into the background, and relay each connection."""
    listener = socket.socket()
    listener.bind(("127.0.0.1", int(os.environ["PANEBENCH_RELAY_PORT"])))
    listener.listen(64)
    # The gateway sees this connection close if we die.
    lifeline = socket.socket(socket.AF_UNIX)
    lifeline.connect(os.environ["PANEBENCH_RELAY_SOCKET"])
    lifeline.sendall(b"GET /panebench-relay HTTP/1.1\r\nHost: gateway\r\n\r\n")
    with suppress(OSError), open("/proc/self/comm", "w") as name:  # so that `pkill python3` spares us
        name.write("panebench-relay")
    if os.fork():
        os._exit(0)
    os.setsid()
    os.dup2(1, 2)  # /dev/null. Else the shell that started us would stay, to drain what we might print.
    while True:
        connect(listener.accept()[0], os.environ["PANEBENCH_RELAY_SOCKET"])


if __name__ == "__main__":
    main()
