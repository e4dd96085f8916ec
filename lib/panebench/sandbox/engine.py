"""What the other layers may know of the container engine."""

import shutil

from panebench.sandbox import cli
from panebench.sandbox.backend import backend


def name() -> str:
    """Also that of its program."""
    return cli.name()


def is_installed() -> bool:
    return bool(shutil.which(name()))


def helpers() -> list[str]:
    """The programs that it needs on this machine."""
    return backend().helpers()


def describe() -> str:
    """Its version and its limits. Raises if it cannot work here."""
    return backend().describe()
