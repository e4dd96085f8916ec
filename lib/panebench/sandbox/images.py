"""Looks up, lists, pulls, builds and removes images."""

import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from panebench.errors import RigError
from panebench.host import proxies
from panebench.host.setup_log import run_logged
from panebench.sandbox import cli
from panebench.sandbox.backend import backend
from panebench.sandbox.container import OWNER_LABEL

DEFAULT_IMAGE = "localhost/panebench-sandbox:1"
_BASE = "debian:bookworm-slim"
_PACKAGES = ("python3", "git", "ca-certificates", "procps", "sqlite3")
_SINGLE_LOOKUPS = 4  # this many take no longer than a list of all images
_BY_HASH = re.compile(r"(sha256:)?[0-9a-f]+|.*@.*")
_INSPECTED_AT_ONCE = 500
_SEE_ABOVE = "The cause is above; run again when it is mended."


def image_id(reference: str) -> str | None:
    """Return an image's id, or None if the engine does not have that image."""
    for _attempt in range(cli.ATTEMPTS):
        try:
            if found := cli.call("image", "inspect", "--format={{.Id}}", "--", reference):
                return _bare_id(found)
            cause = "it gave no answer"
        except cli.CallFailed as error:
            cause = str(error)
        if backend().lacks_image(reference, cause):
            return None
    raise RigError(f"the image {reference} cannot be looked up: {cause}")


def _bare_id(image: str) -> str:
    """Return an id as podman writes it, without Docker's prefix."""
    return image.removeprefix("sha256:")


class ImageIndex:
    """Looks up many images with few calls of the engine. It caches, so make a new one after a build."""

    def __init__(self, expected: int = 0) -> None:
        """`expected` is the number of images that will be asked for, as far as that is known."""
        self.image_id = cache(self._look_up)
        self._lookups = expected if expected >= _SINGLE_LOOKUPS else 0

    def _look_up(self, reference: str) -> str | None:
        """Find an image's id: the first few by asking the engine, and the rest in a list of all images."""
        self._lookups += 1
        if self._lookups <= _SINGLE_LOOKUPS or _BY_HASH.fullmatch(reference):
            return image_id(reference)
        if isinstance(self._by_suffix, str):
            raise RigError(self._by_suffix)
        name = _short_name(reference if ":" in reference.rpartition("/")[2] else f"{reference}:latest")
        matches = self._by_suffix.get(name, {})
        if len(set(matches.values())) == 1 and name in matches:
            return matches[name]
        return image_id(reference) if matches else None  # each engine has its own rules for a short name

    @cached_property
    def _by_suffix(self) -> dict[str, dict[str, str]] | str:
        """Map each way to shorten a name to the full names with their ids. On failure, return the error."""
        try:
            listed = _list_ids_and_names()
        except RigError as error:
            return str(error)
        found: dict[str, dict[str, str]] = defaultdict(dict)
        for image, _, full_name in (line.partition(" ") for line in listed.splitlines()):
            name = _short_name(full_name)
            parts = name.split("/")
            for start in range(len(parts)):
                found["/".join(parts[start:])][name] = _bare_id(image)
        return found


def _list_ids_and_names() -> str:
    """Return a line for each image. Ask again if there is none, since podman is silent after SIGTERM."""
    arguments = ("images", "--no-trunc", "--format={{.ID}} {{.Repository}}:{{.Tag}}")
    for _attempt in range(cli.ATTEMPTS - 1):
        with suppress(cli.CallFailed):  # as when an image is just being removed
            if listed := cli.call(*arguments, timeout=600):
                return listed
    return cli.call(*arguments, timeout=600)


def _short_name(name: str) -> str:
    """Return an image's name without Docker's default registry and namespace."""
    return name.removeprefix("docker.io/").removeprefix("library/")


def with_default_registry(reference: str) -> str:
    """Add Docker's default registry to a name that has none, since podman may refuse a short name."""
    first, slash, _ = reference.partition("/")
    has_registry = slash and (first == "localhost" or "." in first or ":" in first)
    return reference if has_registry else f"docker.io/{reference}"


@dataclass(frozen=True)
class ImageConfig:
    """The defaults that an image sets for its containers."""

    user: str
    workdir: str
    entrypoint: tuple[str, ...]
    volumes: tuple[str, ...]
    proxy_settings: Mapping[str, str]


@cache
def image_config(image: str) -> ImageConfig:
    """Return the configuration of an image. It is cached, so `image` must be an id and not a tag."""
    try:
        config = cli.with_retries(lambda: cli.call_json("image", "inspect", "--", image))[0]["Config"] or {}
    except (cli.CallFailed, LookupError) as error:
        raise RigError(f"the image {image} cannot be looked up: {error}") from None
    entrypoint, volumes = (tuple(config.get(name) or ()) for name in ("Entrypoint", "Volumes"))
    env = dict(entry.split("=", 1) for entry in config.get("Env") or () if "=" in entry)
    settings = {name: env[name] for name in proxies.SETTINGS if name in env}
    user, workdir = config.get("User") or "", config.get("WorkingDir") or "/"
    return ImageConfig(user, workdir, entrypoint, volumes, settings)


def check_native(ids: Sequence[str]) -> None:
    """Raise if an image is for another architecture than the engine's, so it is emulated or cannot run."""
    own = cli.call(*backend().architecture_query)
    for image, found in zip(ids, _inspect("image", ids), strict=True):
        if found["Architecture"] != own:
            raise RigError(
                f"its engine is {own}, and the image {image[:12]} is for {found['Architecture']}. "
                "Make the images on an engine of the workers' architecture."
            )


def pull(reference: str) -> None:
    if not run_logged(f"Pulling {reference}.", [*cli.command_line(), "pull", "--", reference]):
        raise RigError(f"The image {reference} could not be pulled. {_SEE_ABOVE}")


def build(tag: str, context: Path, flags: Sequence[str] = (), what: str = "") -> None:
    """Build the Dockerfile in `context`, on the host's network. `what` names the image for the user."""
    flags = ["--network=host", "--force-rm", *cli.limit_flags(), *backend().build_flags(), *flags]
    command = [*cli.command_line(), "build", *flags, f"--tag={tag}", str(context)]
    if not run_logged(f"Building {what or tag}.", command):
        raise RigError(f"The image {tag} could not be built. {_SEE_ABOVE}")


def build_default() -> bool:
    """Build the sandbox image on Debian's own. Return False if no image registry can be reached."""
    with suppress(RigError):
        cli.call("pull", "--quiet", _BASE, timeout=600)
    if not image_id(_BASE):
        return False
    values = [f"--build-arg=BASE={_BASE}", f"--build-arg=PACKAGES={' '.join(_PACKAGES)}"]
    build(DEFAULT_IMAGE, Path(__file__).with_name("default_image"), values, "the sandbox image")
    return True


def bootstrap_default() -> None:
    """Make the sandbox image from Debian's packages alone, with no image registry."""
    if not shutil.which("mmdebstrap"):
        raise RigError(
            "No image registry answers. Install mmdebstrap to build the image, or name one with --image."
        )
    with tempfile.TemporaryDirectory(prefix="panebench-") as folder:
        archive = f"{folder}/root.tar"
        command = ["mmdebstrap", "--variant=apt", f"--include={','.join(_PACKAGES)}", "bookworm", archive]
        step = "No image registry answers. Building the sandbox image from Debian's packages: 1 to 2 minutes."
        if not run_logged(step, command):
            raise RigError(f"mmdebstrap could not build the sandbox image. {_SEE_ABOVE}")
        path = "--change=ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        cli.call("import", path, "--change=ENV LANG=C.UTF-8", archive, DEFAULT_IMAGE, timeout=900)


@dataclass(frozen=True)
class ImageInfo:
    id: str
    tags: tuple[str, ...]
    layers: tuple[str, ...]
    size: int  # with all its layers
    created: float
    is_derived: bool = False  # committed after an `install`, and not built from a Dockerfile


def list_images(wanted: Collection[str] = ()) -> list[ImageInfo]:
    """List all images. An untagged base looks like a build step, and is listed only if `wanted`."""

    def inspect_all() -> list[Any]:
        wanted_ids = [one for one in _list_ids("image", "--all") if _bare_id(one) in wanted]
        return _inspect("image", list(dict.fromkeys([*_list_ids("image"), *wanted_ids])))

    return [
        ImageInfo(
            _bare_id(found["Id"]),
            tuple(found.get("RepoTags") or ()),
            tuple(found["RootFS"].get("Layers") or ()),
            found["Size"],
            datetime.fromisoformat(found.get("Created") or "1970-01-01T00:00:00Z").timestamp(),
            OWNER_LABEL in ((found.get("Config") or {}).get("Labels") or {}),
        )
        for found in cli.with_retries(inspect_all)
    ]


def images_in_use() -> set[str]:
    """Return the ids of the images of all containers, the user's and stopped ones too."""
    containers = cli.with_retries(lambda: _inspect("container", _list_ids("container", "--all")))
    return {_bare_id(found["Image"]) for found in containers}


def remove_image(image: ImageInfo, *, spares_base: bool = False) -> None:
    """Remove an image and its build steps, never by force. The base of an `install` may be the user's."""
    flags = ["--no-prune"] if image.is_derived or spares_base else []
    cli.call("rmi", *flags, "--", *image.tags, timeout=900)


def remove_derived(tag: str) -> None:
    """Remove the image of an `install`, never by force, and keep its base."""
    cli.call("rmi", "--no-prune", "--", tag, timeout=900)


def _list_ids(kind: str, *flags: str) -> list[str]:
    """List the ids of the engine's objects of a kind, "image" or "container"."""
    return cli.call(kind, "ls", *flags, "--quiet", "--no-trunc").split()


def _inspect(kind: str, ids: Sequence[str]) -> list[Any]:
    """Return the engine's description of each of these images or containers."""
    batches = (ids[at : at + _INSPECTED_AT_ONCE] for at in range(0, len(ids), _INSPECTED_AT_ONCE))
    return [found for batch in batches for found in cli.call_json(kind, "inspect", "--", *batch, timeout=900)]
