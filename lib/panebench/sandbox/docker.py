"""Docker, the second engine. It fits `Backend`."""

import csv
import io
import json
import os
import posixpath
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from panebench.errors import RigError
from panebench.host import proxies
from panebench.sandbox import cli
from panebench.sandbox.terms import HOSTNAME, Caps, Labelled, Mounts

FRESH: Sequence[str] = (
    *(f"--cap-drop={name}" for name in ("AUDIT_WRITE", "MKNOD", "NET_RAW")),  # podman grants none of these
    f"--add-host={HOSTNAME}:127.0.0.1",
    "--init=false",  # a daemon's settings can put a process 1 before ours, which could be killed from inside
    "--no-healthcheck",
)
# It cannot be switched off, and the default would swallow Ctrl-P. So it is keys that nobody types.
NEVER_DETACH = "--detach-keys=ctrl-^,ctrl-@,ctrl-^,ctrl-@"
REMOVE: Sequence[str] = ("--force", "--volumes")
COMMIT: Sequence[str] = ()
SAVE: Sequence[str] = ()
UPLOAD: str | None = None  # its --archive leaves new parents to root


def helpers() -> list[str]:
    return []


def wishes() -> dict[str, str]:
    return {}


@cache
def _info() -> dict[str, Any]:
    cli.call("version")  # an older client's `info` exits 0 with no daemon
    try:
        info = json.loads(cli.call("info", "--format={{json .}}"))
    except ValueError:
        raise cli.Refused("docker info was cut short.") from None
    if not info.get("ServerVersion"):
        raise RigError("this `docker` is not Docker's own. If it stands for podman, use --engine podman.")
    return dict(info)


def version() -> str:
    return f"Docker {_info()['ServerVersion']}"


def check_mounts(folder: Path) -> None:
    """The daemon checks mounts before it looks for the image, so this makes no container."""
    done = cli.start(
        "create", "--pull=never", _bind(str(folder), "/mnt"), "localhost/panebench-none:0", _timeout=120
    )
    if b"bind source path does not exist" in done.stderr:
        raise RigError(
            f"Docker's daemon ({_info().get('Name')}) cannot see {folder.parent}, which trials mount. "
            "It is on another machine, or in a VM or a snap. Run panebench where it is, or use podman."
        )


def caps() -> Caps:
    info = _info()
    memory, processes, cpu = (bool(info.get(name)) for name in ("MemoryLimit", "PidsLimit", "CpuCfsQuota"))
    return Caps(memory, processes, cpu, info.get("NCPU"), "its daemon has no such cgroup controller")


def uncapped_flags() -> list[str]:
    return []


def proxy_flags(*, has_network: bool) -> list[str]:
    """A bare name takes the client's value, which is then in no process list. With none, it is unset."""
    names = [name for name in proxies.SETTINGS if name in os.environ] if has_network else proxies.VARIABLES
    return [f"--env={name}" for name in names]


def own_proxy_flags(own: Mapping[str, str]) -> list[str]:
    """The client adds those of its config.json, but for the names that it is given."""
    return [f"--env={name}={own[name]}" if name in own else f"--env={name}" for name in proxies.SETTINGS]


def mount_flags(mounts: Mounts, masks: Sequence[str]) -> list[str]:
    """It has no masks, so an empty folder or file is mounted over each path. None can lie under another."""
    hidden = {mask: source for mask in map(posixpath.normpath, masks) if (source := _behind(mask, mounts))}
    flags = [_bind(source, target) for source, target in mounts if not _is_within(target, list(hidden))]
    for mask, source in hidden.items():
        if not _is_within(posixpath.dirname(mask), list(hidden)):
            empty_folder = _mount("type=tmpfs", f"target={mask}", "tmpfs-mode=755")
            flags.append(empty_folder if source.is_dir() else _bind(os.devnull, mask))
    return flags


def _behind(path: str, mounts: Mounts) -> Path | None:
    """What a container's path would show of the host."""
    for source, target in sorted(mounts, key=lambda mount: -len(mount[1])):
        if _is_within(path, [target]):
            found = Path(source, PurePosixPath(path).relative_to(target))
            return found if found.exists() else None
    return None


def _is_within(path: str, folders: Sequence[str]) -> bool:
    return any(map(PurePosixPath(path).is_relative_to, folders))


def _bind(source: str, target: str) -> str:
    """With --volume, the daemon would make a source that it does not see, and mount that."""
    return _mount("type=bind", f"source={source}", f"target={target}")


def _mount(*fields: str) -> str:
    csv.writer(line := io.StringIO()).writerow([*fields, "readonly"])
    return f"--mount={line.getvalue().rstrip()}"


def build_flags() -> list[str]:
    return [f"--build-arg={name}" for name in proxies.SETTINGS if name in os.environ]


def labelled(label: str) -> list[Labelled]:
    # Its JSON has each container's size, which takes long, and the labels as one text.
    fields = (".ID", ".Names", ".State", ".CreatedAt", f'json (.Label "{label}")')
    template = "|".join("{{" + field + "}}" for field in fields)
    found = []
    for line in cli.call("ps", "--all", f"--filter=label={label}", f"--format={template}").splitlines():
        number, name, state, created, value = line.split("|", 4)
        moment = datetime.strptime(created.rpartition(" ")[0], "%Y-%m-%d %H:%M:%S %z")
        found.append(Labelled(number, name, json.loads(value), state, moment.timestamp()))
    return found


def lacks_image(reference: str, said: str) -> bool:
    return "no such image" in said.lower()
