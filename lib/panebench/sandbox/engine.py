"""What the other layers may know of the container engine, besides its name, which `choice` has."""

import shutil

from panebench.host import ownership
from panebench.sandbox import choice
from panebench.sandbox.backend import backend


def is_installed() -> bool:
    return bool(shutil.which(choice.name()))


def programs() -> list[str]:
    """Those that it needs on this machine, its own first."""
    return [choice.name(), *backend().helpers()]


def missing_packages() -> dict[str, str]:
    """The packages that it lacks for some tasks, and what goes wrong without each."""
    return backend().wishes()


def check() -> None:
    """Raises if it cannot launch a trial here."""
    backend().caps()  # which has to ask a daemon
    with ownership.empty_folder() as folder:
        backend().check_mounts(folder)


def describe_missing_limits() -> str:
    """Which caps containers run without, and why. Empty if all hold."""
    caps = backend().caps()
    lacking = " or ".join(", ".join(caps.lacking).rsplit(", ", 1))
    return lacking and f"containers run with no cap on {lacking}: {caps.cause}"


def describe() -> str:
    """Its version and its limits. Raises if it cannot work here."""
    version = backend().version()
    check()
    return "; ".join(filter(None, [version, describe_missing_limits(), *missing_packages().values()]))
