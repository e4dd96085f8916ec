"""Chooses which of the images that we derived or built can go. Pure."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from panebench.sandbox.images import Stocked

# Not the sandbox image: it is in nearly every key, and one that is built again has another id.
_OURS = re.compile(r"localhost/panebench-(?:task|agent):[0-9a-f]{32}")


@dataclass(frozen=True)
class OldImage:
    image: Stocked
    size: int  # beyond the image that it was made from
    used: float
    spares_base: bool = False  # one is wanted and has no tag, so the engine would take it along


def old_images(
    images: Sequence[Stocked], cutoff: float, uses: Mapping[str, float], wanted: Collection[str]
) -> list[OldImage]:
    """Each before the one that it was made from.

    What a kept image was made from stays too. We find a derived image by the id behind its base's tag.
    """
    lineage = _Lineage(images)

    def used(image: Stocked) -> float:
        return max(image.created, uses.get(image.id, 0))

    def is_old(image: Stocked) -> bool:
        is_ours = bool(image.tags) and all(map(_OURS.fullmatch, image.tags))
        return is_ours and used(image) < cutoff and image.id not in wanted

    def spares_base(image: Stocked) -> bool:
        return any(base.id in wanted and not base.tags for base in lineage.bases(image))

    kept = [image for image in images if (image.tags or image.id in wanted) and not is_old(image)]
    needed = {base.id for image in kept for base in lineage.bases(image)}
    old = [image for image in images if is_old(image) and image.id not in needed]
    old.sort(key=lambda image: (len(image.layers), image.created), reverse=True)
    return [OldImage(image, lineage.own_size(image), used(image), spares_base(image)) for image in old]


class _Lineage:
    """By layers, since an image that was loaded from an archive has no parent."""

    def __init__(self, images: Sequence[Stocked]) -> None:
        self._by_layers: dict[tuple[str, ...], list[Stocked]] = defaultdict(list)
        for image in images:
            self._by_layers[image.layers].append(image)

    def bases(self, image: Stocked) -> Iterator[Stocked]:
        for count in range(1, len(image.layers) + 1):
            for other in self._by_layers.get(image.layers[:count], ()):
                if other is not image and (count < len(image.layers) or other.created <= image.created):
                    yield other

    def own_size(self, image: Stocked) -> int:
        return max(0, image.size - max((base.size for base in self.bases(image) if base.tags), default=0))
