"""Finds, pulls and builds images."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from panebench.errors import RigError
from panebench.host import proxies
from panebench.host.foreground import run_logged
from panebench.sandbox import cli
from panebench.sandbox.backend import backend

DEFAULT_IMAGE = "localhost/panebench-sandbox:1"
_ATTEMPTS = 4
_BASE = "debian:bookworm-slim"
_PACKAGES = ("python3", "git", "ca-certificates", "procps", "sqlite3")


def image_id(reference: str) -> str | None:
    """None if the engine does not have the image. Docker's "sha256:" is left off, as podman does."""
    for _attempt in range(_ATTEMPTS):
        try:
            if found := cli.call("image", "inspect", "--format={{.Id}}", "--", reference):
                return found.removeprefix("sha256:")
            said = "it gave no answer"
        except cli.Refused as error:
            said = str(error)
        if backend().lacks_image(reference, said):
            return None
    raise RigError(f"the image {reference} cannot be looked up: {said}")


@dataclass(frozen=True)
class Defaults:
    """What an image says about its containers."""

    user: str
    workdir: str
    entrypoint: tuple[str, ...]
    volumes: tuple[str, ...]
    proxy_settings: Mapping[str, str]


@cache
def defaults(image: str) -> Defaults:
    """`image` is an id, so the answer cannot change."""
    for attempt in reversed(range(_ATTEMPTS)):
        try:
            config = cli.listing("image", "inspect", "--", image)[0]["Config"] or {}
            break
        except (cli.Refused, LookupError) as error:
            if not attempt:
                raise RigError(f"the image {image} cannot be looked up: {error}") from None
    entrypoint, volumes = (tuple(config.get(name) or ()) for name in ("Entrypoint", "Volumes"))
    env = dict(entry.split("=", 1) for entry in config.get("Env") or () if "=" in entry)
    settings = {name: env[name] for name in proxies.SETTINGS if name in env}
    return Defaults(config.get("User") or "", config.get("WorkingDir") or "/", entrypoint, volumes, settings)


def as_docker_names(reference: str) -> str:
    """Docker has a default registry. podman may have none, and would refuse the short name."""
    first, slash, _ = reference.partition("/")
    has_registry = slash and (first == "localhost" or "." in first or ":" in first)
    return reference if has_registry else f"docker.io/{reference}"


def pull(reference: str) -> None:
    if not cli.run_logged(f"Pulling {reference}.", "pull", "--", reference):
        raise _failure(f"The image {reference} could not be pulled")


def build(tag: str, context: Path, flags: Sequence[str] = (), what: str = "") -> None:
    """Build the Dockerfile in `context`, on the host's network."""
    arguments = [
        "build",
        "--network=host",
        "--force-rm",
        *cli.limit_flags(),
        *backend().build_flags(),
        *flags,
    ]
    if not cli.run_logged(f"Building {what or tag}.", *arguments, f"--tag={tag}", str(context)):
        raise _failure(f"The image {tag} could not be built")


def build_default() -> bool:
    """Build the sandbox image on Debian's own. False if no image registry can be reached."""
    with suppress(RigError):
        cli.call("pull", "--quiet", _BASE, timeout=600)
    if not image_id(_BASE):
        return False
    values = [f"--build-arg=BASE={_BASE}", f"--build-arg=PACKAGES={' '.join(_PACKAGES)}"]
    build(DEFAULT_IMAGE, Path(__file__).with_name("default_image"), values, "the sandbox image")
    return True


def bootstrap_default() -> None:
    """Make the sandbox image from Debian's packages alone."""
    if not shutil.which("mmdebstrap"):
        raise RigError(
            "No image registry answers. Install mmdebstrap to build the image, or name one with --image."
        )
    with tempfile.TemporaryDirectory(prefix="panebench-") as folder:
        archive = f"{folder}/root.tar"
        command = ["mmdebstrap", "--variant=apt", f"--include={','.join(_PACKAGES)}", "bookworm", archive]
        step = "No image registry answers. Building the sandbox image from Debian's packages: 1 to 2 minutes."
        if not run_logged(step, command):
            raise _failure("mmdebstrap could not build the sandbox image")
        path = "ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        cli.call(
            "import", f"--change={path}", "--change=ENV LANG=C.UTF-8", archive, DEFAULT_IMAGE, timeout=900
        )


def _failure(what: str) -> RigError:
    return RigError(f"{what}. The cause is above; run again when it is mended.")
