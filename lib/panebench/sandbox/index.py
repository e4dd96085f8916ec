"""Looks up many images with one call of the engine."""

import re
from collections import defaultdict
from contextlib import suppress
from functools import cached_property

from panebench.errors import RigError
from panebench.sandbox import cli
from panebench.sandbox.images import image_id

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
