"""What differs between the engines. Whatever both spell alike goes straight to `cli`."""

from collections.abc import Sequence
from typing import Protocol

from panebench.sandbox import cli, podman


class Backend(Protocol):
    REMOVE: Sequence[str]  # flags of `rm`, which must not wait, nor mind a container that is gone
    NO_HOST_PROXY: Sequence[str]  # flags of `run`

    def helpers(self) -> list[str]:
        """The other programs that it needs on this machine."""

    def describe(self) -> str:
        """Its version and its limits. Raises if it cannot work here."""


_BACKENDS: dict[str, Backend] = {"podman": podman}


def backend() -> Backend:
    return _BACKENDS[cli.name()]
