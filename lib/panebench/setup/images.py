"""Installs the system packages and makes the images that trials need, after asking the user once."""

import os
import shutil
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from panebench.errors import RigError
from panebench.host import system
from panebench.host.file_names import finder_files
from panebench.host.homebrew import commands_for
from panebench.host.setup_log import run_logged
from panebench.plan.images import ImageNeed, Layer, context_tag
from panebench.sandbox import choice, engine, images
from panebench.sandbox.derived import derive
from panebench.sandbox.images import ImageIndex
from panebench.setup.checkout import derive_with_checkout
from panebench.specs.harbor.files import BuildContext

Say = Callable[[str], None]
# ./run sets it: "ask", or "agreed" if it has asked already. Without it we install no system package.
_SETUP = "PANEBENCH_SETUP"
_PACKAGE_SIZES = {"podman": "150 MB", "runc": "10 MB", "passt": "1 MB", "tmux": "2 MB"}
_MOST_LISTED = 5  # images of one kind
_INSTALLERS = {
    "apt-get": ["apt-get", "install", "-y", "--no-install-recommends"],
    "dnf": ["dnf", "install", "-y"],
    "zypper": ["zypper", "--non-interactive", "install"],
    "pacman": ["pacman", "-S", "--needed", "--noconfirm"],
}
_WHOSE = {"task": "the task's", "agent": "the profile's", "mcp": "an MCP server's"}
_PODMAN_ON_DEBIAN = ["uidmap", "slirp4netns", "fuse-overlayfs"]  # recommended only, but rootless needs them
_layer_locks: dict[str, threading.Lock] = defaultdict(threading.Lock)  # two builds would give one tag two ids


def provide_sandbox(
    needs: Sequence[ImageNeed],
    programs: Sequence[str],
    say: Say,
    more: Sequence[str] = (),
    *,
    has_network: bool = False,
) -> None:
    """Say all that will be installed, `more` too, and ask once. Then install the engine, programs and images.

    The images that only their own tasks need are named, and left for the caller to make.
    """
    if system.is_macos():
        _require_from_homebrew(programs)
    _check_engine(say)
    packages = [name for name in (*engine.programs(), *programs) if not shutil.which(name)]
    if "docker" in packages:
        raise RigError("docker is not installed. Install it, or use --engine podman.")
    if packages and _SETUP not in os.environ:
        raise RigError(f"{' and '.join(packages)} must be installed. Use your package manager, or ./run.")
    for_network = _network_packages() if has_network else []
    lacking = _describe_images(needs, has_engine=engine.is_installed())
    if sized := ", ".join(f"{name} ({_PACKAGE_SIZES[name]})" for name in (*packages, *for_network)):
        lacking.insert(0, f"from the system's packages: {sized}")
    if lacking or more:
        _ask_consent([*lacking, *more], say)
    _install_packages(packages)
    try:  # a new engine can tell only now what else it lacks
        _install_packages(_network_packages() if choice.name() in packages else for_network)
    except RigError as error:
        say(f"Note: {error} Only a task with the network needs it.")
    if uncapped := engine.describe_missing_limits():
        say(f"Note: {uncapped}.")
    for need in needs:
        if not need.fails_alone:
            make_image(need, say)


def provide_missing_images(needs: Iterable[ImageNeed]) -> dict[ImageNeed, str]:
    """Make those of the images that are missing, outside a run. Return why each failed, if any did."""
    missing = list(needs)
    with suppress(RigError):  # no engine yet: `provide_sandbox` will install it, or say so
        look_up = ImageIndex().image_id
        missing = [need for need in missing if not need.resolve(look_up)]
    if missing:
        provide_sandbox(missing, (), print)
    failed = {}
    for need in (need for need in missing if need.fails_alone):
        try:
            make_image(need, print)
        except RigError as error:
            failed[need] = str(error)
    return failed


def _network_packages() -> list[str]:
    """List the packages that the engine lacks for a task with the network, if we may install them."""
    can_tell = _SETUP in os.environ and all(map(shutil.which, engine.programs()))
    return list(engine.missing_packages()) if can_tell else []


def _ask_consent(items: Sequence[str], say: Say) -> None:
    """List what will be installed. At a terminal, raise unless the user agrees."""
    say("This needs, once:\n" + "\n".join(f"  {item}" for item in items))
    if os.environ.get(_SETUP) != "agreed" and sys.stdin.isatty() and sys.stdout.isatty():
        try:
            answer = input("Go on? [Y/n] ").strip().lower()
        except EOFError:
            answer = "n"
        if answer not in ("", "y", "yes"):
            raise RigError("nothing was installed. `doctor` lists what is missing.")


def _install_packages(packages: Sequence[str]) -> None:
    """Install these with the system's package manager, through sudo if need be."""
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


def _require_from_homebrew(programs: Sequence[str]) -> None:
    """Raise one error with all that a Mac lacks: these programs, the engine, and its running VM."""
    lines = []
    if missing := [name for name in (choice.name(), *programs) if not shutil.which(name)]:
        lines += ["this needs programs from Homebrew (https://brew.sh). Run this, and then run again:"]
        lines += [f"  {commands_for(missing)}"]
    if engine.is_installed():
        try:
            engine.check()
        except RigError as error:
            lines.append(str(error))
    if lines:
        raise RigError("\n".join(lines))


def _check_engine(say: Say) -> None:
    """Raise if the engine is installed but broken. `./run` replaces an unchosen Docker by podman."""
    if not engine.is_installed():
        return
    try:
        engine.check()
    except RigError as error:
        if choice.name() == choice.DEFAULT or os.environ.get(choice.VARIABLE) or _SETUP not in os.environ:
            raise
        say(f"{str(error)[0].upper()}{str(error)[1:]}\nUsing podman in its place.")
        choice.choose(choice.DEFAULT)


def _describe_images(needs: Sequence[ImageNeed], *, has_engine: bool) -> list[str]:
    """Describe the images that must be pulled or built, for the user."""
    look_up = ImageIndex().image_id
    lacking = [need for need in needs if not (has_engine and need.base_id(look_up))]
    bases = dict.fromkeys(need.base for need in lacking if not need.context)
    items = ["the sandbox image (300 MB)"] if images.DEFAULT_IMAGE in bases else []
    items += _shorten([f"the image {base}" for base in bases if base != images.DEFAULT_IMAGE], "to pull")
    contexts = dict.fromkeys(need.context for need in lacking if need.context)
    items += _shorten([f"an image built from {context.folder}" for context in contexts], "to build")
    installs = {(need.base, need.toolchain, need.task_install, need.checkout): need.task for need in needs}
    own = [f"an image with what task {name} installs" for key, name in installs.items() if any(key[1:])]
    items += _shorten(own, "with what a task installs")
    agents = {
        (need.base, need.context, need.task_install, need.install or need.mcp_fetch): need.agent
        for need in needs
    }
    with_agents = [f"an image with {agent} in it (up to 1.5 GB)" for agent in agents.values() if agent]
    return items + _shorten(with_agents, "with an agent (up to 1.5 GB each)")


def _shorten(items: list[str], kind: str) -> list[str]:
    """Keep the first few items and count the rest, since a set of tasks can need thousands of images."""
    if len(items) <= _MOST_LISTED + 1:
        return items
    return [*items[:_MOST_LISTED], f"{len(items) - _MOST_LISTED:,} more images {kind}"]


class MadeImage(NamedTuple):
    id: str
    tag: str  # of its last layer, if it has any


def make_image(need: ImageNeed, say: Say) -> MadeImage:
    """Pull or build the base image if it is missing, and add each missing layer."""
    if not need.base_id(images.image_id):
        _make_base(need, say)
    if not (image := need.base_id(images.image_id)):
        raise RigError(f"{choice.name()} still does not list the image {need.base}. Check the name.")
    tag = ""
    for layer in need.layers:
        tag = layer.tag(image)
        with _layer_locks[tag]:
            if not images.image_id(tag):
                _add_layer(layer, image, say)
        if not (image := images.image_id(tag)):
            raise RigError(f"{choice.name()} does not list the image {tag} that it has just made. Run again.")
    return MadeImage(image, tag)


def _add_layer(layer: Layer, base_id: str, say: Say) -> None:
    """Derive an image from that base, and tell the user."""
    tag = layer.tag(base_id)
    what = f"what task {layer.owner} needs" if layer.kind == "task" else layer.owner
    if layer.makes_portable:
        say(f"Making {what} portable.")
    else:
        say(f"Installing {what} into its image. This can take minutes.")
    if layer.checkout:
        derive_with_checkout(tag, base_id, layer.install, layer.checkout)
    else:
        derive(tag, base_id, layer.install, _WHOSE[layer.kind])
    say(f"{'Kept' if layer.makes_portable else 'Installed'} as {tag}")


def _make_base(need: ImageNeed, say: Say) -> None:
    """Build the image of a task's Dockerfile, pull a named image, or build the sandbox image."""
    if need.context:
        if images.DEFAULT_IMAGE in need.context.bases:
            make_image(ImageNeed(images.DEFAULT_IMAGE), say)
        build_context(need.context)
    elif need.base != images.DEFAULT_IMAGE:
        images.pull(images.with_default_registry(need.base) if need.uses_docker_names else need.base)
    elif not images.build_default():
        if system.is_macos():  # mmdebstrap needs Linux
            raise RigError("the engine reaches no image registry. Mend that, or name an image with --image.")
        if _SETUP in os.environ and not shutil.which("mmdebstrap"):
            _install_packages(["mmdebstrap"])
        images.bootstrap_default()


def build_context(context: BuildContext) -> None:
    """Build a task's Dockerfile from a checked copy, so that no later edit gets in under the old tag."""
    for base in context.bases:
        if not images.image_id(base):
            images.pull(images.with_default_registry(base))
    with tempfile.TemporaryDirectory(prefix="panebench-") as folder:
        copy = Path(folder, "environment")
        try:
            shutil.copytree(context.folder, copy, symlinks=True, ignore=finder_files)
        except OSError as error:
            raise RigError(f"{context.folder.name}/ cannot be read: {error}") from None
        if BuildContext(copy) != context:
            raise RigError(f"{context.folder.name}/ was edited during the run. Run again.")
        flags = [f"--file={copy / 'Dockerfile'}"]
        images.build(context_tag(context, images.image_id), copy, flags, f"the image of {context.folder}")
