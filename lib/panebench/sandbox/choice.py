"""Which container engine is in use. The choice is an environment variable, so child processes inherit it."""

import os
import shutil
from functools import cache

from panebench.errors import UsageError
from panebench.host import system

DEFAULT = "podman"
NAMES = (DEFAULT, "docker")
VARIABLE = "PANEBENCH_ENGINE"


def choose(engine: str) -> None:
    os.environ[VARIABLE] = engine


def name() -> str:
    """Return the name of the engine and its program: the chosen one, or else the first that is installed."""
    engine = os.environ.get(VARIABLE) or _first_installed()
    if engine not in NAMES:
        raise UsageError(f"{VARIABLE} {engine}: it takes {' or '.join(NAMES)}.")
    return engine


@cache
def _first_installed() -> str:
    """Return the first engine that is installed, or else the one that we would have the user install."""
    return next(filter(shutil.which, NAMES), "docker" if system.is_macos() else DEFAULT)
