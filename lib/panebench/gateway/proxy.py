"""The gateway: a streaming proxy between launched agents and the model server, with a socket per trial.

It runs an event loop on a thread of its own. The trials' threads reach that loop through `Gateway`.
"""

import asyncio
import logging
import secrets
import threading
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

from aiohttp import web

from panebench.gateway.channel import Channel, ChannelConfig, Responder
from panebench.gateway.upstream import Server
from panebench.host import stopping
from panebench.models.endpoint import Endpoint
from panebench.results.transcript import Reply, Transcript

T = TypeVar("T")
MAX_REQUEST_BYTES = 256 * 2**20
_NOT_HTTP = (
    "a request is not valid HTTP/1.1, or its headers are too long. "
    "Set the agent to use plain HTTP/1.1, without TLS, HTTP/2 or gRPC."
)
# The trial reports what goes wrong with a connection, so aiohttp need not print a traceback.
_QUIET = logging.Logger("gateway", logging.CRITICAL)


class Gateway:
    def __init__(self, on_throttle: Callable[[str | None], None] = lambda _: None) -> None:
        """`on_throttle` gets a server's message when we start to wait, and None when it answers again."""
        self._on_throttle = on_throttle
        self._servers: dict[Endpoint, Server] = {}

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        for server in self._servers.values():
            self._run(server.session.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @contextmanager
    def channel(
        self,
        upstream: Endpoint | Responder | None,
        model: str,
        socket: Path | None = None,
        config: ChannelConfig | None = None,
    ) -> Iterator[Channel]:
        """Open a trial's channel. It listens on a Unix socket, for a tunnel, or else on loopback."""
        # Any user of the machine can reach a port, and calls through it are paid for with the key.
        prefix = "" if socket else f"/{secrets.token_hex(12)}"
        answerer = self._run(self._get_server(upstream)) if isinstance(upstream, Endpoint) else upstream
        channel = Channel(answerer, model, prefix, config or ChannelConfig())
        server, listener = self._run(self._listen(channel, socket))
        try:
            if not socket:
                channel.url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}{prefix}/v1"
            yield channel
        finally:
            self._run(_close_channel(channel, server, listener))

    def replies(self, channel: Channel, since: int) -> Sequence[Reply] | None:
        """Return the model's replies from the call with that number on. The channel may still be open."""
        return self._run(_evaluate(lambda: channel.call_log.transcript(since).replies))

    def recorded(self, channel: Channel) -> tuple[Transcript, bytes]:
        """Return the transcript and the exchange so far. The channel may still be open."""
        return self._run(_evaluate(lambda: (channel.call_log.transcript(), channel.call_log.exchange)))

    def why_unserved(self, channel: Channel) -> str:
        """Return why a request so far has reached no model, or "" if the agent fell back from each."""
        return self._run(_evaluate(lambda: channel.unserved.reason(channel.call_log.calls)))

    def cancel(self, channel: Channel) -> None:
        """End the channel's calls."""
        self._run(channel.cancel())

    def conclude(self, channel: Channel) -> str | None:
        """End the channel's calls, and return the reason if its trial must be an ERROR."""
        work = asyncio.run_coroutine_threadsafe(channel.conclude(), self._loop)
        try:
            return stopping.wait_for_result(work)
        finally:
            work.cancel()

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine on the gateway's thread, and wait for its result."""
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _get_server(self, endpoint: Endpoint) -> Server:
        if endpoint not in self._servers:
            self._servers[endpoint] = Server(endpoint, self._on_throttle)
        return self._servers[endpoint]

    async def _listen(self, channel: Channel, socket: Path | None) -> tuple[web.Server, asyncio.Server]:
        """Start an HTTP server for the channel, and return it with the socket server that feeds it."""

        def new_request(*parts: Any) -> web.BaseRequest:
            request = web.BaseRequest(*parts, loop=self._loop, client_max_size=MAX_REQUEST_BYTES)  # type: ignore[misc]
            if request.method == "UNKNOWN":  # aiohttp could not parse it, and answers 400 without our handler
                channel.note_unserved(_NOT_HTTP)
            return request

        server = web.Server(
            channel.handle,
            request_factory=new_request,
            handler_cancellation=True,
            access_log=None,
            logger=_QUIET,
        )
        if socket:
            return server, await self._loop.create_unix_server(server, socket)
        return server, await self._loop.create_server(server, "127.0.0.1", 0)


async def _evaluate(function: Callable[[], T]) -> T:
    """Wrap a plain function as a coroutine, so that it can run on the gateway's thread."""
    return function()


async def _close_channel(channel: Channel, server: web.Server, listener: asyncio.Server) -> None:
    listener.close()
    await channel.cancel()
    for connection in server.connections:
        connection.force_close()
    await server.shutdown(1)
