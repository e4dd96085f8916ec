"""Finds, pulls and builds images."""

import json
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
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
def image_config(image: str) -> Defaults:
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


def with_default_registry(reference: str) -> str:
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


_ONE_BY_ONE = 4  # so many take no longer than a list of all
_RETRIES = 3
_BY_HASH = re.compile(r"(sha256:)?[0-9a-f]+|.*@.*")


class ImageIndex:
    """The images as they were at first. Make another once one has been built."""

    def __init__(self) -> None:
        self._known: dict[str, str | None] = {}
        self._asked = 0

    def image_id(self, reference: str) -> str | None:
        if reference not in self._known:
            self._known[reference] = self._find(reference)
        return self._known[reference]

    def _find(self, reference: str) -> str | None:
        self._asked += 1
        if self._asked <= _ONE_BY_ONE or _BY_HASH.fullmatch(reference):
            return image_id(reference)
        if isinstance(self._by_ending, str):
            raise RigError(self._by_ending)
        name = _familiar(reference if ":" in reference.rpartition("/")[2] else f"{reference}:latest")
        alike = self._by_ending.get(name, {})
        if len(set(alike.values())) == 1 and name in alike:
            return alike[name]
        return image_id(reference) if alike else None  # each engine has its own rules for a short name

    @cached_property
    def _by_ending(self) -> dict[str, dict[str, str]] | str:
        """For each way to shorten a name, the whole names with their ids. Or why the engine gave none."""
        try:
            listed = _listed()
        except RigError as error:
            return str(error)
        found: dict[str, dict[str, str]] = defaultdict(dict)
        for image, _, whole in (line.partition(" ") for line in listed.splitlines()):
            parts = (name := _familiar(whole)).split("/")
            for start in range(len(parts)):
                found["/".join(parts[start:])][name] = image.removeprefix("sha256:")
        return found


def _listed() -> str:
    listing = ("images", "--no-trunc", "--format={{.ID}} {{.Repository}}:{{.Tag}}")
    for _attempt in range(_RETRIES):
        with suppress(cli.Refused):  # it can trip over an image that is just being removed
            if listed := cli.call(*listing, timeout=600):  # podman says nothing, and exits 0, on SIGTERM
                return listed
    return cli.call(*listing, timeout=600)


def _familiar(name: str) -> str:
    """Without what Docker takes for granted."""
    return name.removeprefix("docker.io/").removeprefix("library/")


_AT_ONCE = 500


@dataclass(frozen=True)
class ImageInfo:
    id: str
    tags: tuple[str, ...]
    layers: tuple[str, ...]
    size: int  # with all its layers
    created: float
    is_derived: bool = False  # by an `install`, and not built


def list_images(wanted: Collection[str] = ()) -> list[ImageInfo]:
    """Without the steps of builds. An untagged base looks like one, so it is listed only if `wanted`."""

    def listing() -> list[str]:
        return [*_ids("image"), *(one for one in _ids("image", "--all") if _bare(one) in wanted)]

    return [
        ImageInfo(
            _bare(found["Id"]),
            tuple(found.get("RepoTags") or ()),
            tuple(found["RootFS"].get("Layers") or ()),
            found["Size"],
            datetime.fromisoformat(found.get("Created") or "1970-01-01T00:00:00Z").timestamp(),
            OWNER_LABEL in ((found.get("Config") or {}).get("Labels") or {}),
        )
        for found in _described("image", listing)
    ]


def images_in_use() -> set[str]:
    """The ids of the images of all containers, the user's and stopped ones too."""
    return {_bare(found["Image"]) for found in _described("container", lambda: _ids("container", "--all"))}


def remove_image(image: ImageInfo, *, spares_base: bool = False) -> None:
    """Never by force. A build's steps go with it, but the base of an `install` may be the user's."""
    cli.call("rmi", *["--no-prune"] * (image.is_derived or spares_base), "--", *image.tags, timeout=900)


def _ids(kind: str, *flags: str) -> list[str]:
    return cli.call(kind, "ls", *flags, "--quiet", "--no-trunc").split()


def _described(kind: str, listing: Callable[[], list[str]]) -> list[Any]:
    def describe() -> list[Any]:
        ids = list(dict.fromkeys(listing()))
        return [one for some in _batches(ids) for one in _inspected(kind, some)]

    for _attempt in range(_ATTEMPTS - 1):
        try:
            return describe()
        except cli.Refused:  # one was removed meanwhile
            continue
    return describe()


def _inspected(kind: str, ids: Sequence[str]) -> list[Any]:
    try:
        return list(json.loads(cli.call(kind, "inspect", "--", *ids, timeout=900)))
    except ValueError:
        raise RigError(f"the engine's description of its {kind}s was cut short.") from None


def _batches(ids: Sequence[str]) -> Iterator[Sequence[str]]:
    return (ids[at : at + _AT_ONCE] for at in range(0, len(ids), _AT_ONCE))


def _bare(image_id: str) -> str:
    return image_id.removeprefix("sha256:")
