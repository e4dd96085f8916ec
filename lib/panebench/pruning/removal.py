"""Chooses what goes from a store, and removes it."""

import errno
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from panebench.pruning import inventory
from panebench.pruning.inventory import Item, Names, StoredTrial, names_in
from panebench.results.lookup import AttemptIndex, AttemptPointer
from panebench.results.pruned import TOMBSTONE, Mark, add_marks, tombstone_name, tombstones
from panebench.results.store import ROW, Store
from panebench.sandbox.images import ImageInfo

_FULL = (errno.ENOSPC, errno.EDQUOT)


@dataclass(frozen=True)
class Old:
    """What can go from a store."""

    records: Sequence[Item]
    trials: Sequence[StoredTrial]
    contents: Sequence[Item]
    pointers: Sequence[Item]
    kept_trials: int
    kept_images: frozenset[str]  # those that what stays was made in

    @property
    def items(self) -> list[Item]:
        return [*self.records, *self.trials, *self.contents, *self.pointers]

    @property
    def unkept_images(self) -> frozenset[str]:
        """The images that only the old trials were made in."""
        return Names.union(trial.names for trial in self.trials).images - self.kept_images


def old_in(store: Store, cutoff: float, baselines: Collection[Path], named: Names) -> Old:
    """`named` is what the baselines name."""

    def is_old(item: Item) -> bool:
        return item.is_ours and item.time < cutoff

    records, names = [], [named]
    for record in inventory.records_in(store):
        if is_old(record) and record.path.resolve() not in baselines and inventory.is_our_record(record.path):
            records.append(record)
        elif os.path.isfile(record.path):
            names.append(names_in(record.path))
    trials = inventory.trials_in(store)
    wanted = _with_lenders(Names.union([*names, *(t.names for t in trials if not is_old(t))]), trials)
    kept = [trial for trial in trials if not is_old(trial) or trial.trial in wanted.trials]
    return Old(
        records,
        [trial for trial in trials if is_old(trial) and trial.trial not in wanted.trials],
        _unused_contents(filter(is_old, inventory.contents_in(store)), kept),
        list(filter(is_old, _unused_pointers(store, wanted.trials & {trial.trial for trial in kept}))),
        len(kept),
        wanted.images,
    )


def _with_lenders(names: Names, trials: Sequence[StoredTrial]) -> Names:
    """All grades of one attempt have its id, so they stay or go together."""
    while True:
        more = Names.union([names, *(trial.names for trial in trials if trial.trial in names.trials)])
        if more == names:
            return names
        names = more


def _unused_contents(contents: Iterable[Item], kept: Sequence[StoredTrial]) -> list[Item]:
    unused = {item.path.name: item for item in contents}
    for trial in kept if unused else ():
        try:
            for name in inventory.contents_of(trial):
                unused.pop(name, None)
        except OSError:  # so it may use any
            return []
    return list(unused.values())


def _unused_pointers(store: Store, kept: Collection[str]) -> list[Item]:
    """A family of attempts goes whole or not at all, and never if it has a reason for a forced rerun.

    Else an edit of the checks would regrade some attempts, and give the others an unmarked second try.
    """
    families: dict[Path, list[tuple[Item, AttemptPointer | None]]] = defaultdict(list)
    for item, pointer in inventory.pointers_in(store):
        families[item.path.parent].append((item, pointer))
    replaced = AttemptIndex(store).replaced

    def matters(pointer: AttemptPointer) -> bool:
        return bool(pointer.trial in kept or pointer.trial in replaced or pointer.gap or pointer.void)

    unused = (family for family in families.values() if not any(p and matters(p) for _, p in family))
    return [item for family in unused for item, _ in family]


def remove_old(store: Store, old: Old, lost_images: Collection[str] = ()) -> None:
    """Remove what is old. `lost_images` are the ids of the images that go too.

    Nothing is written until the space is free. If this is cut short, no trial is left without its mark or
    its contents, and the next call finishes the work.
    """
    for record in old.records:
        record.path.unlink(missing_ok=True)
    no_room = []  # a folder's list of names can need a new block, which another trial may free
    for trial in sorted(old.trials, key=lambda trial: trial.needs_mark):
        try:
            _remove_trial(store, trial, lost_images)
        except OSError as error:
            if error.errno not in _FULL:
                raise
            no_room.append(trial)
    for trial in no_room:
        _remove_trial(store, trial, lost_images)
    for item in (*old.pointers, *old.contents):
        item.path.unlink(missing_ok=True)
    _file_tombstones(store)
    for folder in {item.path.parent for item in (*old.pointers, *old.trials)}:
        with suppress(OSError):  # it holds more
            if folder.parent != store.root:
                folder.rmdir()


def _remove_trial(store: Store, trial: StoredTrial, lost_images: Collection[str]) -> None:
    """Remove its files. Its folder stays as a tombstone if a rerun must be marked."""
    folder = trial.path
    if trial.needs_mark:
        by = store.command if trial.is_standing else store.forcer(trial.key)
        also = "" if trial.names.images.isdisjoint(lost_images) else trial.key_in_any_image
        folder = folder.rename(folder.with_name(tombstone_name(Mark(trial.key, trial.trial, by), also)))
    for path in sorted(folder.iterdir(), key=lambda path: path.name == ROW):  # it names the others
        path.unlink()
    if not TOMBSTONE.fullmatch(folder.name):
        folder.rmdir()


def _file_tombstones(store: Store) -> None:
    """Replace the tombstones by lines in the file of marks. If the disk is full again, they stay."""
    found = {
        path: marks for path, marks in tombstones(store.root).items() if inventory.is_direct(store.root, path)
    }
    marks = [mark for some in found.values() for mark in some]
    try:
        add_marks(store.marks_file, marks)
    except OSError as error:
        if error.errno in _FULL:
            return
        raise
    for key in {mark.key for mark in marks}:
        by = store.root / "aside" / f"{key}.by"  # its mark now says that
        if not (by.is_symlink() or by.parent.is_symlink()):
            by.unlink(missing_ok=True)
    for path in found:
        with suppress(OSError):  # the user has put a file there
            path.rmdir()


# Not the sandbox image: it is in nearly every key, and one that is built again has another id.
_OURS = re.compile(r"localhost/panebench-(?:task|agent):[0-9a-f]{32}")


@dataclass(frozen=True)
class OldImage:
    image: ImageInfo
    size: int  # beyond the image that it was made from
    used: float
    spares_base: bool = False  # one is wanted and has no tag, so the engine would take it along


def old_images(
    images: Sequence[ImageInfo], cutoff: float, uses: Mapping[str, float], wanted: Collection[str]
) -> list[OldImage]:
    """Each before the one that it was made from.

    What a kept image was made from stays too. We find a derived image by the id behind its base's tag.
    """
    lineage = _Lineage(images)

    def used(image: ImageInfo) -> float:
        return max(image.created, uses.get(image.id, 0))

    def is_old(image: ImageInfo) -> bool:
        is_ours = bool(image.tags) and all(map(_OURS.fullmatch, image.tags))
        return is_ours and used(image) < cutoff and image.id not in wanted

    def spares_base(image: ImageInfo) -> bool:
        return any(base.id in wanted and not base.tags for base in lineage.bases(image))

    kept = [image for image in images if (image.tags or image.id in wanted) and not is_old(image)]
    needed = {base.id for image in kept for base in lineage.bases(image)}
    old = [image for image in images if is_old(image) and image.id not in needed]
    old.sort(key=lambda image: (len(image.layers), image.created), reverse=True)
    return [OldImage(image, lineage.own_size(image), used(image), spares_base(image)) for image in old]


class _Lineage:
    """By layers, since an image that was loaded from an archive has no parent."""

    def __init__(self, images: Sequence[ImageInfo]) -> None:
        self._by_layers: dict[tuple[str, ...], list[ImageInfo]] = defaultdict(list)
        for image in images:
            self._by_layers[image.layers].append(image)

    def bases(self, image: ImageInfo) -> Iterator[ImageInfo]:
        for count in range(1, len(image.layers) + 1):
            for other in self._by_layers.get(image.layers[:count], ()):
                if other is not image and (count < len(image.layers) or other.created <= image.created):
                    yield other

    def own_size(self, image: ImageInfo) -> int:
        return max(0, image.size - max((base.size for base in self.bases(image) if base.tags), default=0))
