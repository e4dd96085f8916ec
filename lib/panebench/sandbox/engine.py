"""Looks after the engine as a whole: whether it works here, and the containers that dead runs left in it."""

import os
import re
import shutil
import time

from panebench.host import ownership, system
from panebench.host.processes import all_processes
from panebench.sandbox import choice, cli
from panebench.sandbox.backend import LabelledContainer, backend
from panebench.sandbox.container import HOLDER_PREFIX, OWNER_LABEL, remove

_PODMAN_5_OR_LATER = re.compile(r"version ([5-9]|\d\d)\.")


def is_installed() -> bool:
    return bool(shutil.which(choice.name()))


def programs() -> list[str]:
    """List the programs that the engine needs on this machine, its own first."""
    return [choice.name(), "runc"] if cli.needs_runc() else [choice.name()]


def missing_packages() -> dict[str, str]:
    """Return the packages that the engine lacks for some tasks, and what goes wrong without each."""
    is_rootless_podman = choice.name() == "podman" and os.geteuid() != 0 and not cli.is_remote_podman()
    if is_rootless_podman and not shutil.which("pasta") and _PODMAN_5_OR_LATER.search(backend().version()):
        return {"passt": "without root or passt, a task with the network cannot start"}
    return {}


def check() -> None:
    """Raise if the engine cannot launch a trial on this machine."""
    _ = backend().caps


def cpu_count() -> int:
    """Return the number of cores that both we and the containers have. A VM often has fewer than its host."""
    return min(filter(None, (system.cpu_count(), backend().caps.max_cpus)))


def describe_missing_limits() -> str:
    """Say which caps containers run without, and why. Return "" if the engine enforces all of them."""
    caps = backend().caps
    supported = {"memory": caps.memory, "processes": caps.processes, "CPU": caps.cpu}
    missing = ", ".join(name for name in supported if not supported[name])
    return missing and f"containers run with no limit on {' or '.join(missing.rsplit(', ', 1))}: {caps.cause}"


def describe() -> str:
    """Return the engine's version and shortcomings, in one line. Raise if it cannot work on this machine."""
    version = backend().version()
    check()
    return "; ".join(filter(None, [version, describe_missing_limits(), *missing_packages().values()]))


def list_owned() -> list[LabelledContainer]:
    """List the containers of all runs. A user's own, from an image that we derived, has the owner "none"."""
    return [found for found in backend().list_containers(OWNER_LABEL) if found.value != "none"]


def remove_abandoned() -> int:
    """Remove the containers of dead runs, and return how many were removed."""
    _wait_for_abandoned_starts()
    if not (abandoned := _find_abandoned()):
        return 0
    holders = {name for name in abandoned if name.startswith(HOLDER_PREFIX)}
    for names in filter(None, (abandoned - holders, holders)):  # a volume that is in use would stay
        remove(sorted(names))
    return len(abandoned - _find_abandoned())


def _wait_for_abandoned_starts() -> None:
    """Wait for each `podman run` or `docker run` of a dead run, since its container may not exist yet."""
    deadline = time.monotonic() + 30
    for process in all_processes():
        command = process.command if process.name.startswith(choice.NAMES) else ""  # or podman-remote
        owner = command.partition(f" --label={OWNER_LABEL}=")[2]
        while ownership.is_alive(owner) is False and process.alive and time.monotonic() < deadline:
            time.sleep(0.05)


def _find_abandoned() -> set[str]:
    """Return the names of the containers whose run is dead."""
    abandoned = set()
    for found in list_owned():
        alive = ownership.is_alive(found.value)
        # A reboot turns a running container into a "created" one, and hides whether its owner lives.
        never_starts = found.state == "created" and time.time() - found.created > 600
        if alive is False or (alive is None and (found.state == "exited" or never_starts)):
            abandoned.add(found.name)
    return abandoned
