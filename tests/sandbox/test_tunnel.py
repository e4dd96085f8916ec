"""The tunnel from a port of a container to a socket of ours."""

import ast
import os
import random
import shutil
import socket
import socketserver
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from panebench.errors import RigError
from panebench.host import ownership, stopping
from panebench.sandbox import relay
from panebench.sandbox.snippets import Snippet
from panebench.sandbox.tunnel import open_tunnel
from tests.project import wait_for


class Answer(socketserver.StreamRequestHandler):
    """Reads a size and that many bytes, sends them back reversed, and hangs up."""

    def handle(self):
        self.wfile.write(self.rfile.read(int(self.rfile.readline() or 0))[::-1])


@pytest.fixture
def server():
    with ownership.run_folder() as folder:
        server = socketserver.ThreadingUnixStreamServer(str(folder / "s"), Answer, bind_and_activate=False)
        server.daemon_threads, server.request_queue_size = True, 64
        with server:
            server.server_bind()
            server.server_activate()
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            yield folder / "s"
            server.shutdown()


@contextmanager
def both_ends(server):
    """Yield the address at which the container's end listens, both ends, and the pipe to ours."""
    inner, outer = socket.socketpair()
    with inner, outer, socket.create_server(("127.0.0.1", 0)) as listener:
        ends = [relay.Relay(inner.makefile("rb"), inner.makefile("wb"))]
        ends.append(relay.Relay(outer.makefile("rb"), outer.makefile("wb"), str(server)))
        stopping.run_in_background(lambda: ends[0].accept(listener))
        serving = [stopping.run_in_background(end.serve) for end in ends]
        yield listener.getsockname(), ends, inner, serving[1]
        for one in (inner, listener):
            one.shutdown(socket.SHUT_RDWR)


def send(address, data):
    connection = socket.create_connection(address, timeout=90)
    connection.sendall(b"%d\n%b" % (len(data), data))
    return connection


def receive(connection):
    with connection, connection.makefile("rb") as file:
        return file.read()


def test_connections_keep_their_bytes_apart_and_leave_nothing_open(server):
    draw = random.Random(1)
    bodies = [draw.randbytes(draw.choice([0, 1, 65535, 65536, 65537, 2**20])) for _ in range(60)]
    with both_ends(server) as (address, ends, *_), ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda body: receive(send(address, body)), bodies))
        assert answers == [body[::-1] for body in bodies]
        wait_for(lambda: not any(end._outboxes for end in ends))


def test_an_answer_that_is_not_read_holds_up_no_other(server):
    with both_ends(server) as (address, *_):
        unread = send(address, bytes(12 * 2**20))
        unread.recv(1, socket.MSG_PEEK)
        assert [receive(send(address, b"ab")) for _ in range(200)] == [b"ba"] * 200
        assert len(receive(unread)) == 12 * 2**20


def test_a_frame_that_breaks_the_format_ends_the_tunnel(server):
    with both_ends(server) as (_, _, inner, serving):
        inner.sendall(struct.pack("!II", 1, 2**31))
        assert serving.result(90) is None


def test_the_relay_needs_no_recent_python():
    tree = ast.parse(Path(relay.__file__).read_text("ascii"), feature_version=(3, 4))
    assert not any(isinstance(node, ast.JoinedStr) for node in ast.walk(tree))


@pytest.mark.slow
def test_a_container_with_no_network_reaches_the_socket_until_its_relay_dies(container, server):
    ask = "exec 3<>/dev/tcp/127.0.0.1/999; printf '3\\\\nabc' >&3; cat <&3"
    ended = threading.Event()
    with ExitStack() as stack:
        stack.enter_context(open_tunnel(container.name, "python3", 999, server, ended.set))
        assert container.run([Snippet("ask", f'bash -c "{ask}"')])[0].output == "cba"
        with pytest.raises(RigError, match="Address already in use"):
            stack.enter_context(open_tunnel(container.name, "python3", 999, server, ended.set))
        assert not ended.is_set()
        container.run([Snippet("kill", f"pkill {relay.NAME}")])
        wait_for(ended.is_set)


@pytest.mark.slow
def test_it_closes_though_the_engine_is_a_wrappers_child(container, server, tmp_path, monkeypatch):
    (tmp_path / "podman").write_text(f'#!/bin/sh\n{shutil.which("podman")} "$@"\n')
    (tmp_path / "podman").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    ended = threading.Event()
    with open_tunnel(container.name, "python3", 999, server, ended.set):
        assert not ended.is_set()
    wait_for(ended.is_set)
