"""podman, the default engine. It fits `Backend`."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from panebench.errors import RigError
from panebench.sandbox import cli

REMOVE: Sequence[str] = ("--force", "--ignore", "--volumes", "--time=0")
NO_HOST_PROXY: Sequence[str] = ("--http-proxy=false",)


def caps_hold() -> bool:
    """Rootless podman ignores caps on memory and processes, unless the machine has cgroups v2."""
    return os.geteuid() == 0 or Path("/sys/fs/cgroup/cgroup.controllers").exists()


def helpers() -> list[str]:
    return ["runc"] if cli.needs_runc() else []


def describe() -> str:
    if cli.needs_runc() and not shutil.which("runc"):
        raise RigError(
            "this machine has hybrid cgroups, on which podman needs runc. Install runc, or use ./run."
        )
    uncapped = "; without root or cgroups v2 it cannot cap a container's memory and processes"
    return cli.call("--version") + ("" if caps_hold() else uncapped)
