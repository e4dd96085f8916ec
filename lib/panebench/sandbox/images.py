"""Finds, pulls and builds images."""

import json
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from panebench.errors import RigError
from panebench.host.foreground import run_in_foreground
from panebench.sandbox import cli

DEFAULT_IMAGE = "localhost/panebench-sandbox:1"
_ATTEMPTS = 4
_BASE = "debian:bookworm-slim"
_PACKAGES = ("python3", "git", "ca-certificates", "procps", "sqlite3")


def image_id(reference: str) -> str | None:
    """None if podman does not have the image."""
    # `inspect` also reads other images, and says "image not known" if one of those is just being removed.
    for _attempt in range(_ATTEMPTS):
        done = _ask("inspect", "--format={{.Id}}", "--", reference)
        if done.status == 0 and done.out:
            return done.out
        if _ask("exists", "--", reference).status == 1:
            return None
    raise RigError(f"podman cannot look up the image {reference}: {done.err}")


@dataclass(frozen=True)
class _Answer:
    status: int
    out: str
    err: str


def _ask(*arguments: str) -> _Answer:
    try:
        done = cli.start("image", *arguments, _timeout=120)
    except cli.NoAnswer as error:
        raise RigError(f"podman does not work: {error}") from None
    out, err = (data.decode(errors="replace").strip() for data in (done.stdout, done.stderr))
    return _Answer(done.exit_code, out, err)


@dataclass(frozen=True)
class Defaults:
    """What an image says about its containers."""

    user: str
    workdir: str
    entrypoint: tuple[str, ...]
    volumes: tuple[str, ...]


@cache
def defaults(image: str) -> Defaults:
    """`image` is an id, so the answer cannot change."""
    answers = (_ask("inspect", "--", image) for _attempt in range(_ATTEMPTS))
    try:
        config = json.loads(next((a.out for a in answers if a.status == 0), ""))[0]["Config"] or {}
    except (ValueError, LookupError):
        raise RigError(f"podman did not describe the image {image}.") from None
    entrypoint, volumes = (tuple(config.get(name) or ()) for name in ("Entrypoint", "Volumes"))
    return Defaults(config.get("User") or "", config.get("WorkingDir") or "/", entrypoint, volumes)


def as_docker_names(reference: str) -> str:
    """Docker has a default registry. podman may have none, and would refuse the short name."""
    first, slash, _ = reference.partition("/")
    has_registry = slash and (first == "localhost" or "." in first or ":" in first)
    return reference if has_registry else f"docker.io/{reference}"


def pull(reference: str) -> None:
    if not cli.run_shown("pull", "--", reference):
        raise _failure(f"The image {reference} could not be pulled")


def build(tag: str, context: Path, flags: Sequence[str] = ()) -> None:
    """Build the Containerfile or Dockerfile in `context`, on the host's network."""
    arguments = ["build", "--network=host", "--force-rm", *cli.limit_flags(), *flags]
    if not cli.run_shown(*arguments, f"--tag={tag}", str(context)):
        raise _failure(f"The image {tag} could not be built")


def build_default() -> bool:
    """Build the sandbox image on Debian's own. False if no image registry can be reached."""
    with suppress(RigError):
        cli.call("pull", "--quiet", _BASE, timeout=600)
    if not image_id(_BASE):
        return False
    values = [f"--build-arg=BASE={_BASE}", f"--build-arg=PACKAGES={' '.join(_PACKAGES)}"]
    build(DEFAULT_IMAGE, Path(__file__).with_name("default_image"), values)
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
        if not run_in_foreground(command):
            raise _failure("mmdebstrap could not build the sandbox image")
        path = "ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        cli.call(
            "import", f"--change={path}", "--change=ENV LANG=C.UTF-8", archive, DEFAULT_IMAGE, timeout=900
        )


def _failure(what: str) -> RigError:
    return RigError(f"{what}. The cause is above; run again when it is mended.")
