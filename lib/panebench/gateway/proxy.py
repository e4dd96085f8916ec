"""The gateway: a streaming proxy between launched agents and the model server, with a socket per trial."""

import asyncio
import logging
import secrets
import threading
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

import aiohttp
from aiohttp import web

from panebench.gateway.agent_request import MOST_REQUEST_BYTES
from panebench.gateway.channel import Channel, ChannelConfig, Responder
from panebench.gateway.upstream import Server, Throttle
from panebench.host import stopping
from panebench.models.endpoint import Endpoint
from panebench.results.transcript import Reply

T = TypeVar("T")
_PLAIN = ChannelConfig()
_NOT_HTTP = (
    "a request is not valid HTTP/1.1, or its headers are too long. "
    "Set the agent to use plain HTTP/1.1, without TLS, HTTP/2 or gRPC."
)
# What goes wrong with a connection is the trial's to report, not a traceback's.
_QUIET = logging.Logger("gateway", logging.CRITICAL)


class Gateway:
    def __init__(self, on_throttle: Callable[[str | None], None] = lambda _: None) -> None:
        """`on_throttle` gets a server's words when we start to wait, and None when it answers again."""
        self._on_throttle = on_throttle
        self._servers: dict[Endpoint, Server] = {}

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._sessions = self._call(_sessions())
        return self

    def __exit__(self, *_: object) -> None:
        for session in self._sessions.values():
            self._call(session.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _call(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def cancel(self, channel: Channel) -> None:
        self._call(channel.cancel())

    def replies(self, channel: Channel, since: int) -> Sequence[Reply] | None:
        """From that call on. Read on the gateway's thread, since the channel may still be open."""

        async def read() -> Sequence[Reply] | None:
            return channel.call_log.transcript(since).replies

        return self._call(read())

    def why_unserved(self, channel: Channel) -> str:
        """Return why a request so far has reached no model, or "" if the agent fell back from each."""

        async def read() -> str:
            return channel.unserved.reason()

        return self._call(read())

    def conclude(self, channel: Channel) -> str | None:
        """End the channel's calls. Gives the reason if its trial must be an ERROR."""
        work = asyncio.run_coroutine_threadsafe(channel.conclude(), self._loop)
        try:
            return stopping.wait_for_result(work)
        finally:
            work.cancel()

    def _server(self, endpoint: Endpoint) -> Server:
        server = Server(self._sessions[not endpoint.is_local], endpoint, Throttle(self._on_throttle))
        return self._servers.setdefault(endpoint, server)

    @contextmanager
    def channel(
        self,
        upstream: Endpoint | Responder | None,
        model: str,
        socket: Path | None = None,
        config: ChannelConfig = _PLAIN,
    ) -> Iterator[Channel]:
        """Listen on a Unix socket, for a container, or else on loopback."""
        # Any user of the machine can reach a port, and calls through it are paid for with the key.
        prefix = "" if socket else f"/{secrets.token_hex(12)}"
        answering = self._server(upstream) if isinstance(upstream, Endpoint) else upstream
        channel = Channel(answering, model, prefix, config)
        server, listener = self._call(self._listen(channel, socket))
        try:
            if socket:
                socket.chmod(0o666)  # for any user in the container; the run's folder keeps the host's out
            else:
                channel.url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}{prefix}/v1"
            yield channel
        finally:
            self._call(_close(channel, server, listener))

    async def _listen(self, channel: Channel, socket: Path | None) -> tuple[web.Server, asyncio.Server]:
        def request(*parts: Any) -> web.BaseRequest:
            made = web.BaseRequest(*parts, loop=self._loop, client_max_size=MOST_REQUEST_BYTES)  # type: ignore[misc]
            if made.method == "UNKNOWN":  # aiohttp could not parse it, and answers 400 without our handler
                channel.note_unserved(_NOT_HTTP)
            return made

        server = web.Server(
            channel.handle, request_factory=request, handler_cancellation=True, access_log=None, logger=_QUIET
        )
        if socket:
            return server, await self._loop.create_unix_server(server, socket)
        return server, await self._loop.create_server(server, "127.0.0.1", 0)


async def _sessions() -> dict[bool, aiohttp.ClientSession]:
    """By whether the host's proxy settings apply."""
    return {
        proxied: aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=2),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=20),
            cookie_jar=aiohttp.DummyCookieJar(),
            trust_env=proxied,
        )
        for proxied in (False, True)
    }


async def _close(channel: Channel, server: web.Server, listener: asyncio.Server) -> None:
    listener.close()
    await channel.cancel()
    for connection in server.connections:
        connection.force_close()
    await server.shutdown(1)
    channel.call_log.close()
