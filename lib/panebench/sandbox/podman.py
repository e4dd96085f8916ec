"""podman, the default engine. It fits `Backend`."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from panebench.errors import RigError
from panebench.host import proxies
from panebench.sandbox import cli
from panebench.sandbox.terms import Caps, Labelled, Mounts

FRESH: Sequence[str] = ()
NEVER_DETACH = "--detach-keys="
REMOVE: Sequence[str] = ("--force", "--ignore", "--volumes", "--time=0")
COMMIT: Sequence[str] = ("--quiet",)
SAVE: Sequence[str] = ("--multi-image-archive",)  # else the later names become tags of the first image
UPLOAD: str | None = "--archive=true"


def helpers() -> list[str]:
    return ["runc"] if cli.needs_runc() else []


def wishes() -> dict[str, str]:
    if os.geteuid() == 0 or shutil.which("pasta") or not re.search(r"version ([5-9]|\d\d)\.", version()):
        return {}
    return {"passt": "without root or passt, a task with the network cannot start"}


def version() -> str:
    if cli.needs_runc() and not shutil.which("runc"):
        raise RigError(
            "this machine has hybrid cgroups, on which podman needs runc. Install runc, or use ./run."
        )
    return cli.call("--version")


def check_mounts(folder: Path) -> None:
    """It has no daemon, so it sees what we see."""


@cache
def caps() -> Caps:
    return caps_under(Path("/sys/fs/cgroup"), os.geteuid())


def caps_under(cgroups: Path, uid: int) -> Caps:
    """podman's troubleshooting guide names a user's file. `podman info` would slow the start of each run."""
    if not (cgroups / "cgroup.controllers").exists():
        return Caps(False, False, False, cause="that takes root or cgroups v2") if uid else Caps()
    own = cgroups / f"user.slice/user-{uid}.slice/user@{uid}.service" if uid else cgroups
    listing = own / "cgroup.controllers"
    given = listing.read_text().split() if listing.exists() else []
    cause = "the system delegates no such cgroup controller to you"
    return Caps("memory" in given, "pids" in given, "cpu" in given, cause=cause)


def uncapped_flags() -> list[str]:
    return [] if caps().processes else ["--pids-limit=0"]


def proxy_flags(*, has_network: bool) -> list[str]:
    # It hands the host's settings, passwords and all, to a container unless told not to.
    unset = [f"--unsetenv={name}" for name in proxies.VARIABLES]  # the image's, and those of containers.conf
    return [] if has_network else ["--http-proxy=false", *unset]


def own_proxy_flags(own: Mapping[str, str]) -> list[str]:
    return ["--http-proxy=false"]


def mount_flags(mounts: Mounts, masks: Sequence[str]) -> list[str]:
    flags = [f"--volume={source}:{target}:ro" for source, target in mounts]
    return flags + [f"--security-opt=mask={':'.join(masks)}"] * bool(masks)


def build_flags() -> list[str]:
    return ["--format=docker"]


def labelled(label: str) -> list[Labelled]:
    arguments = ("ps", "--all", f"--filter=label={label}", "--format=json")
    try:
        listed = cli.listing(*arguments)
    except cli.Refused:  # it can trip over a container that another run is removing
        listed = cli.listing(*arguments)
    return [
        Labelled(entry["Id"], entry["Names"][0], entry["Labels"][label], entry["State"], entry["Created"])
        for entry in listed
    ]


def lacks_image(reference: str, said: str) -> bool:
    # `inspect` also reads other images, and says "image not known" if one of those is just being removed.
    return bool(cli.start("image", "exists", "--", reference, _timeout=120).exit_code == 1)
