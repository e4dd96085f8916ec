"""What differs between the engines. Whatever both spell alike goes straight to `cli`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from panebench.sandbox import choice, docker, podman
from panebench.sandbox.terms import Caps, Labelled, Mounts


class Backend(Protocol):
    """What is in capitals, or ends in `_flags`, goes on a command line: that of `run` unless it says."""

    FRESH: Sequence[str]  # makes a trial's container like the other engine's
    NEVER_DETACH: str  # of `exec`: every key reaches the program
    REMOVE: Sequence[str]  # of `rm`, which must not wait, nor mind a container that is gone
    COMMIT: Sequence[str]
    SAVE: Sequence[str]  # of `save`, which gets several images
    UPLOAD: str | None  # of `cp`: gives the files and their new parents to the container's user, if it can

    def helpers(self) -> list[str]:
        """The other programs without which it starts no container here."""

    def wishes(self) -> dict[str, str]:
        """The packages that it lacks for some tasks, and what goes wrong without each."""

    def version(self) -> str:
        """Raises if it cannot work here."""

    def check_mounts(self, folder: Path) -> None:
        """Raises unless a container could be given this folder, which we have just made."""

    def caps(self) -> Caps: ...

    def uncapped_flags(self) -> list[str]:
        """Lifts those of its own default caps that cannot hold."""

    def proxy_flags(self, *, has_network: bool) -> list[str]:
        """The host's proxy settings with the network. Without it none, not even the image's."""

    def own_proxy_flags(self, own: Mapping[str, str]) -> list[str]:
        """Adds no proxy settings to those that the image has of its `own`."""

    def mount_flags(self, mounts: Mounts, masks: Sequence[str]) -> list[str]: ...

    def build_flags(self) -> list[str]:
        """Of `build`: it has the host's proxy settings, and knows SHELL and HEALTHCHECK."""

    def labelled(self, label: str) -> list[Labelled]:
        """The containers that have this label, running or not."""

    def lacks_image(self, reference: str, said: str) -> bool:
        """Given what it `said` as `image inspect` failed."""


_BACKENDS: dict[str, Backend] = {"podman": podman, "docker": docker}


def backend() -> Backend:
    return _BACKENDS[choice.name()]
