"""What differs between podman and Docker. Calls that both spell alike go straight to `cli`.

`Podman` and `Docker` have the same members, which `Podman` describes. Flags are for the engine's `run`
command, unless their name says otherwise.
"""

import csv
import io
import json
import os
import posixpath
import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from panebench.errors import RigError
from panebench.host import ownership, proxies, system
from panebench.sandbox import choice, cli

HOSTNAME = "sandbox"  # by default it is the container's id, and equal trials would send different requests

Mounts = Sequence[tuple[str, str]]  # a host path or a volume's name, and a container path; always read-only


@dataclass(frozen=True)
class SupportedCaps:
    """Which caps on a container's resources the engine can enforce on this machine."""

    memory: bool = True
    processes: bool = True
    cpu: bool = True
    max_cpus: int | None = None  # the cores of its machine, if that may not be ours. It refuses a higher cap.
    cause: str = ""  # why the others are not supported


@dataclass(frozen=True)
class LabelledContainer:
    id: str
    name: str
    value: str  # of the label that was asked for
    state: str  # such as created, running or exited
    created: float


class Podman:
    trial_flags = ()  # make a trial's container the same on both engines
    no_detach_flag = "--detach-keys="  # lets every key reach the program of an `exec`
    rm_flags = ("--force", "--ignore", "--volumes", "--time=0")  # no wait, and no error if it is gone
    commit_flags = ("--quiet",)
    architecture_query = ("info", "--format={{.Host.Arch}}")  # it prints a name such as amd64
    save_flags = ("--multi-image-archive",)  # else the later names become tags of the first image
    cp_chown_flag = "--archive=true"  # gives copied files and their new parents to the container's user

    @cached_property
    def caps(self) -> SupportedCaps:
        """The caps that the engine can enforce. Raises if it is a service that does not answer."""
        if self.shares_files:
            return read_podman_caps(Path("/sys/fs/cgroup"), os.geteuid())
        host = cli.call_json("info", "--format=json")["host"]
        return replace(_caps_of(host["cgroupControllers"] or ()), max_cpus=host["cpus"])

    @property
    def shares_files(self) -> bool:
        """Whether a container can mount any path of this machine."""
        return not cli.is_remote_podman()

    def version(self) -> str:
        """Return the engine's name and version. Raise if it cannot work on this machine."""
        if cli.needs_runc() and not shutil.which("runc"):
            raise RigError(
                "this machine has hybrid cgroups, on which podman needs runc. Install runc, or use ./run."
            )
        return cli.call("--version")

    def proxy_flags(self, *, has_network: bool) -> list[str]:
        """Return flags that pass on the host's proxy settings. With no network, they unset all."""
        if has_network:  # podman passes on the host's settings, passwords and all, unless it is told not to
            return []
        return ["--http-proxy=false", *(f"--unsetenv={name}" for name in proxies.VARIABLES)]

    def image_proxy_flags(self, image_settings: Mapping[str, str]) -> list[str]:
        """Return flags that leave a container with just the proxy settings of its image."""
        return ["--http-proxy=false"]

    def mount_flags(self, mounts: Mounts, masks: Sequence[str]) -> list[str]:
        """Return flags that mount folders read-only, and hide the container's paths in `masks`."""
        flags = [f"--volume={source}:{target}:ro" for source, target in mounts]
        return [*flags, f"--security-opt=mask={':'.join(masks)}"] if masks else flags

    def build_flags(self) -> list[str]:
        """Return flags that give `build` the host's proxy settings, and allow SHELL and HEALTHCHECK."""
        return ["--format=docker"]

    def list_containers(self, label: str) -> list[LabelledContainer]:
        """List the containers that have this label, running or not."""
        arguments = ("ps", "--all", f"--filter=label={label}", "--format=json")
        listed = cli.with_retries(lambda: cli.call_json(*arguments))
        return [
            LabelledContainer(one["Id"], one["Names"][0], one["Labels"][label], one["State"], one["Created"])
            for one in listed
        ]

    def lacks_image(self, reference: str, error: str) -> bool:
        """Return whether `image inspect` failed with this error because there is no such image."""
        # `inspect` also reads other images, and says "image not known" if one of those is just being removed.
        return bool(cli.start("image", "exists", "--", reference, _timeout=120).exit_code == 1)


def read_podman_caps(cgroups: Path, uid: int) -> SupportedCaps:
    """Read which cgroup controllers this user may use. `podman info` would slow the start of each run."""
    if not (cgroups / "cgroup.controllers").exists():
        unsupported = SupportedCaps(False, False, False, cause="that takes root or cgroups v2")
        return unsupported if uid else SupportedCaps()
    own = cgroups / f"user.slice/user-{uid}.slice/user@{uid}.service" if uid else cgroups
    file = own / "cgroup.controllers"
    return _caps_of(file.read_text().split() if file.exists() else ())


def _caps_of(controllers: Collection[str]) -> SupportedCaps:
    cause = "the system delegates no such cgroup controller to you"
    return SupportedCaps("memory" in controllers, "pids" in controllers, "cpu" in controllers, cause=cause)


class Docker:
    trial_flags = (
        *(f"--cap-drop={name}" for name in ("AUDIT_WRITE", "MKNOD", "NET_RAW")),
        f"--add-host={HOSTNAME}:127.0.0.1",
        "--init=false",  # a daemon's settings can add a process 1, and ours could then be killed from inside
        "--no-healthcheck",
    )
    # Detaching cannot be switched off, and the default would swallow Ctrl-P. Nobody types these keys.
    no_detach_flag = "--detach-keys=ctrl-^,ctrl-@,ctrl-^,ctrl-@"
    rm_flags = ("--force", "--volumes")
    commit_flags = save_flags = ()
    architecture_query = ("version", "--format={{.Server.Arch}}")
    cp_chown_flag = None

    @cached_property
    def _info(self) -> Any:
        """Ask the daemon for its version and abilities."""
        cli.call("version")  # an older client's `info` exits 0 with no daemon
        info = cli.call_json("info", "--format={{json .}}")
        if not info.get("ServerVersion"):
            raise RigError("this `docker` is not Docker's own. If it stands for podman, use --engine podman.")
        return info

    @cached_property
    def caps(self) -> SupportedCaps:
        supported = (bool(self._info.get(name)) for name in ("MemoryLimit", "PidsLimit", "CpuCfsQuota"))
        memory, processes, cpu = supported
        cause = "its daemon has no such cgroup controller"
        return SupportedCaps(memory, processes, cpu, self._info.get("NCPU"), cause)

    @cached_property
    def shares_files(self) -> bool:
        if system.is_macos():  # its VM shares only some folders, and may show an old version of a file
            return False
        folder = ownership.new_folder()  # no other machine has one of this name
        try:
            # The daemon checks mounts before it looks for the image, so this makes no container.
            mount = _bind_flag(str(folder), "/mnt")
            done = cli.start("create", "--pull=never", mount, "localhost/panebench-none:0", _timeout=120)
        finally:
            folder.rmdir()
        return self.lacks_image("", done.stderr.decode(errors="replace"))

    def version(self) -> str:
        return f"Docker {self._info['ServerVersion']}"

    def proxy_flags(self, *, has_network: bool) -> list[str]:
        # A bare name takes the client's value, so it is in no process list. With none, it is unset.
        given = [name for name in proxies.SETTINGS if name in os.environ]
        return [f"--env={name}" for name in (given if has_network else proxies.VARIABLES)]

    def image_proxy_flags(self, image_settings: Mapping[str, str]) -> list[str]:
        # The client adds the settings of its config.json, except for the names that it is given.
        flags = {name: f"--env={name}={value}" for name, value in image_settings.items()}
        return [flags.get(name, f"--env={name}") for name in proxies.SETTINGS]

    def mount_flags(self, mounts: Mounts, masks: Sequence[str]) -> list[str]:
        # Docker has no masks, so an empty folder or file is mounted over each. Nothing can lie under those.
        hidden = {mask: path for mask in map(posixpath.normpath, masks) if (path := host_path(mask, mounts))}
        flags = [_bind_flag(source, target) for source, target in mounts if not is_within(target, hidden)]
        for mask, path in hidden.items():
            if not is_within(posixpath.dirname(mask), hidden):
                empty_folder = _mount_flag("type=tmpfs", f"target={mask}", "tmpfs-mode=755")
                flags.append(empty_folder if path.is_dir() else _bind_flag(os.devnull, mask))
        return flags

    def build_flags(self) -> list[str]:
        return [f"--build-arg={name}" for name in proxies.SETTINGS if name in os.environ]

    def list_containers(self, label: str) -> list[LabelledContainer]:
        # Docker's JSON has each container's size, which takes long, and all labels in one string.
        template = '{{.ID}}|{{.Names}}|{{.State}}|{{.CreatedAt}}|{{json (.Label "' + label + '")}}'
        found = []
        for line in cli.call("ps", "--all", f"--filter=label={label}", f"--format={template}").splitlines():
            container_id, name, state, created, value = line.split("|", 4)
            moment = datetime.strptime(created.rpartition(" ")[0], "%Y-%m-%d %H:%M:%S %z")
            found.append(LabelledContainer(container_id, name, json.loads(value), state, moment.timestamp()))
        return found

    def lacks_image(self, reference: str, error: str) -> bool:
        return "no such image" in error.lower()


def host_path(path: str, mounts: Mounts) -> Path | None:
    """Return the host's file or folder that these mounts show at a container's path, if there is one."""
    for source, target in sorted(mounts, key=lambda mount: -len(mount[1])):
        if is_within(path, [target]):
            found = Path(source, PurePosixPath(path).relative_to(target))
            return found if found.exists() else None
    return None


def is_within(path: str, folders: Collection[str]) -> bool:
    return any(map(PurePosixPath(path).is_relative_to, folders))


def _bind_flag(source: str, target: str) -> str:
    """Return Docker's flag that mounts a path or a volume. With --volume, it would create a missing path."""
    kind = ("type=bind",) if os.path.isabs(source) else ("type=volume", "volume-nocopy")
    return _mount_flag(*kind, f"source={source}", f"target={target}")


def _mount_flag(*fields: str) -> str:
    """Return Docker's flag for a read-only mount, whose value is a line of CSV."""
    line = io.StringIO()
    csv.writer(line).writerow([*fields, "readonly"])
    return f"--mount={line.getvalue().rstrip()}"


_BACKENDS: dict[str, Podman | Docker] = {"podman": Podman(), "docker": Docker()}


def backend() -> Podman | Docker:
    """Return the backend of the engine that is in use."""
    return _BACKENDS[choice.name()]
