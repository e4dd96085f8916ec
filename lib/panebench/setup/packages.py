"""Installs system packages, and asks the user before anything is installed."""

import os
import shutil
import sys
from collections.abc import Callable, Sequence

from panebench.errors import RigError
from panebench.host.foreground import run_logged
from panebench.sandbox import engine

Say = Callable[[str], None]
# ./run sets it: "ask", or "agreed" if it has asked already. Without it we install no system package.
_SETUP = "PANEBENCH_SETUP"
_PACKAGE_SIZES = {"podman": "150 MB", "runc": "10 MB", "passt": "1 MB", "tmux": "2 MB"}
_INSTALLERS = {
    "apt-get": ["apt-get", "install", "-y", "--no-install-recommends"],
    "dnf": ["dnf", "install", "-y"],
    "zypper": ["zypper", "--non-interactive", "install"],
    "pacman": ["pacman", "-S", "--needed", "--noconfirm"],
}
_PODMAN_ON_DEBIAN = ["uidmap", "slirp4netns", "fuse-overlayfs"]  # recommended only, but rootless needs them


def may_install() -> bool:
    return _SETUP in os.environ


def missing_packages(programs: Sequence[str]) -> list[str]:
    """The packages to install for these programs. Raises if there are some, and we may install none."""
    packages = [name for name in (*engine.programs(), *programs) if not shutil.which(name)]
    if "docker" in packages:
        raise RigError("docker is not installed. Install it, or use --engine podman.")
    if packages and not may_install():
        raise RigError(f"{' and '.join(packages)} must be installed. Use your package manager, or ./run.")
    return packages


def wished_packages() -> list[str]:
    """Those that the engine needs only for a task with the network, if we may install them."""
    return list(engine.wishes()) if may_install() and all(map(shutil.which, engine.programs())) else []


def describe_packages(names: Sequence[str]) -> list[str]:
    """As one item, or none."""
    sized = ", ".join(f"{name} ({_PACKAGE_SIZES[name]})" for name in names)
    return [f"from the system's packages: {sized}"] * bool(names)


def agree(items: Sequence[str], say: Say) -> None:
    if not items:
        return
    say("This needs, once:\n" + "\n".join(f"  {item}" for item in items))
    if os.environ.get(_SETUP) != "agreed" and sys.stdin.isatty() and sys.stdout.isatty():
        try:
            answer = input("Go on? [Y/n] ").strip().lower()
        except EOFError:
            answer = "n"
        if answer not in ("", "y", "yes"):
            raise RigError("nothing was installed. `doctor` lists what is missing.")


def install_packages(packages: Sequence[str]) -> None:
    if not packages:
        return
    manager = next((name for name in _INSTALLERS if shutil.which(name)), None)
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    if manager is None or (sudo and not shutil.which("sudo")):
        raise RigError(f"we cannot install packages here. Install {' and '.join(packages)}, then run again.")
    as_root = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive"]
    command, step = [*_INSTALLERS[manager], *packages], f"Installing {', '.join(packages)} with {manager}."
    if manager == "apt-get":
        command += _PODMAN_ON_DEBIAN if "podman" in packages else []
        # The first mends an install that was interrupted. The second may fail for a source we do not need.
        run_logged(step, [*as_root, "dpkg", "--configure", "-a"], may_fail=True)
        run_logged("", [*as_root, "apt-get", "update", "-qq"], may_fail=True)
        step = ""
    if not run_logged(step, [*as_root, *command]):
        raise RigError(f"{' and '.join(packages)} could not be installed. The cause is above.")
