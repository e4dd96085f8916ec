"""The containers of a run's regrades. They are removed in the background, and the first one starts ahead."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from panebench.host import stopping
from panebench.sandbox.container import Container, Sandbox, fresh_container


class _Starting(NamedTuple):
    sandbox: Sandbox
    container: Future[Container]
    stack: ExitStack  # closing it removes the container


class RegradeContainers:
    def __init__(self, removers: int) -> None:
        self._removers = ThreadPoolExecutor(removers)
        self._spare: _Starting | None = None
        self._lock = threading.Lock()

    def start_ahead(self, sandbox: Sandbox) -> None:
        """Start a container for `open_spare`, unless one is waiting already."""
        with self._lock:
            self._spare = self._spare or _start(sandbox)

    @contextmanager
    def open(self, sandbox: Sandbox) -> Iterator[Container]:
        """Yield a fresh container."""
        with self._removed_afterwards(_start(sandbox)) as container:
            yield container

    @contextmanager
    def open_spare(self, sandbox: Sandbox) -> Iterator[Container]:
        """Yield a fresh container, which is the one that was started ahead if that fits."""
        spare = None
        with self._lock:
            if self._spare and self._spare.sandbox == sandbox:
                spare, self._spare = self._spare, None
        with self._removed_afterwards(spare or _start(sandbox)) as container:
            yield container

    def close(self) -> None:
        """Wait until all containers are removed."""
        if self._spare:
            _remove(self._spare)
        self._removers.shutdown()

    @contextmanager
    def _removed_afterwards(self, starting: _Starting) -> Iterator[Container]:
        try:
            yield starting.container.result()
        finally:
            self._removers.submit(_remove, starting)


def _start(sandbox: Sandbox) -> _Starting:
    stopping.check()
    stack = ExitStack()
    container = stopping.run_in_background(lambda: stack.enter_context(fresh_container(sandbox)))
    return _Starting(sandbox, container, stack)


def _remove(starting: _Starting) -> None:
    starting.container.exception()  # wait for its start
    starting.stack.close()
