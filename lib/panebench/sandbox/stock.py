"""All the images that the engine has, and their removal."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from panebench.errors import RigError
from panebench.sandbox import cli
from panebench.sandbox.container import OWNER_LABEL

_AT_ONCE = 500
_ATTEMPTS = 4


@dataclass(frozen=True)
class Stocked:
    id: str
    tags: tuple[str, ...]
    layers: tuple[str, ...]
    size: int  # with all its layers
    created: float
    is_derived: bool = False  # by an `install`, and not built


def stocked(wanted: Collection[str] = ()) -> list[Stocked]:
    """Without the steps of builds. An untagged base looks like one, so it is listed only if `wanted`."""

    def listing() -> list[str]:
        return [*_ids("image"), *(one for one in _ids("image", "--all") if _bare(one) in wanted)]

    return [
        Stocked(
            _bare(found["Id"]),
            tuple(found.get("RepoTags") or ()),
            tuple(found["RootFS"].get("Layers") or ()),
            found["Size"],
            datetime.fromisoformat(found.get("Created") or "1970-01-01T00:00:00Z").timestamp(),
            OWNER_LABEL in ((found.get("Config") or {}).get("Labels") or {}),
        )
        for found in _described("image", listing)
    ]


def used_by_containers() -> set[str]:
    """The ids of the images of all containers, the user's and stopped ones too."""
    return {_bare(found["Image"]) for found in _described("container", lambda: _ids("container", "--all"))}


def remove_image(image: Stocked, *, spares_base: bool = False) -> None:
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
