"""Chooses and removes old unneeded trials, records and images, and what killed runs left."""

import errno
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from panebench.host import ownership
from panebench.pruning import inventory
from panebench.pruning.inventory import Item, StoredTrial
from panebench.results.lookup import AttemptIndex, AttemptPointer
from panebench.results.pruned import TOMBSTONE, Mark, add_marks, find_tombstones, tombstone_name
from panebench.results.store import ROW, Store
from panebench.results.uses import IMAGE_ID
from panebench.sandbox import engine
from panebench.sandbox.images import ImageInfo

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
# Not the sandbox image: it is in nearly every key, and one that is built again has another id.
_PRUNABLE_TAG = re.compile(r"localhost/panebench-(?:task|agent|mcp):[0-9a-f]{32}")


@dataclass(frozen=True)
class OldItems:
    """What can be removed from a store."""

    records: Sequence[Item]
    trials: Sequence[StoredTrial]
    contents: Sequence[Item]
    pointers: Sequence[Item]
    kept_trials: int
    kept_images: frozenset[str]  # the images that the remaining trials and records name
    unkept_images: frozenset[str]  # those that only the old trials name

    @property
    def items(self) -> list[Item]:
        return [*self.records, *self.trials, *self.contents, *self.pointers]


def find_old_items(store: Store, cutoff: float, baselines: Collection[Path]) -> OldItems:
    """Return what in a store is older than `cutoff`, and is needed by no baseline and nothing younger."""

    def is_old(item: Item) -> bool:
        return item.is_ours and item.time < cutoff

    needed = {name for path in baselines for name in inventory.ids_in_record(path)}
    records = []
    for record in inventory.list_dated_records(store):
        if is_old(record) and record.path.resolve() not in baselines and inventory.is_our_record(record.path):
            records.append(record)
        elif os.path.isfile(record.path):
            needed |= inventory.ids_in_record(record.path)
    trials = inventory.list_trials(store)
    needed.update(*(trial.ids for trial in trials if not is_old(trial)))
    # A needed trial needs its lender too. All grades of one attempt have its id, so they stay together.
    while more := {name for trial in trials if trial.trial in needed for name in trial.ids} - needed:
        needed |= more
    kept = [trial for trial in trials if not is_old(trial) or trial.trial in needed]
    old = [trial for trial in trials if is_old(trial) and trial.trial not in needed]
    return OldItems(
        records,
        old,
        _unused_contents(list(filter(is_old, inventory.list_contents(store))), kept),
        list(filter(is_old, _unused_pointers(store, needed & {trial.trial for trial in kept}))),
        len(kept),
        frozenset(filter(IMAGE_ID.fullmatch, needed)),
        frozenset(name for trial in old for name in trial.ids - needed if IMAGE_ID.fullmatch(name)),
    )


def _unused_contents(contents: list[Item], kept: Sequence[StoredTrial]) -> list[Item]:
    """Return those of the stored contents that the snapshot of no kept trial refers to."""
    try:
        used = {name for trial in kept if contents for name in inventory.contents_used_by(trial)}
    except OSError:  # the unreadable snapshot may use any of them
        return []
    return [item for item in contents if item.path.name not in used]


def _unused_pointers(store: Store, kept: Collection[str]) -> list[Item]:
    """Return the files in the index of attempts that no kept trial needs.

    A family of attempts goes whole or not at all, and never if it holds a reason for a forced rerun.
    Else an edit of the checks would regrade some attempts, and give the others an unmarked second try.
    """
    families: dict[Path, list[tuple[Item, AttemptPointer | None]]] = defaultdict(list)
    for item, pointer in inventory.list_pointers(store):
        families[item.path.parent].append((item, pointer))
    replaced = AttemptIndex(store).replaced

    def must_stay(pointer: AttemptPointer) -> bool:
        return bool(pointer.trial in kept or pointer.trial in replaced or pointer.gap or pointer.void)

    unused = (family for family in families.values() if not any(p and must_stay(p) for _, p in family))
    return [item for family in unused for item, _ in family]


def remove_old_items(store: Store, old: OldItems, lost_images: Collection[str] = ()) -> None:
    """Remove the old items from a store. `lost_images` are the ids of the images that are removed too.

    Nothing is written until the space is free. If this is cut short, no trial is left without its mark or
    its contents, and the next call finishes the work.
    """
    for record in old.records:
        record.path.unlink(missing_ok=True)
    postponed = []  # on a full disk a rename can fail, until another trial's removal has freed a block
    for trial in sorted(old.trials, key=lambda trial: trial.needs_mark):
        try:
            _remove_trial(store, trial, lost_images)
        except OSError as error:
            if error.errno not in _DISK_FULL:
                raise
            postponed.append(trial)
    for trial in postponed:
        _remove_trial(store, trial, lost_images)
    for item in (*old.pointers, *old.contents):
        item.path.unlink(missing_ok=True)
    _convert_tombstones(store)
    for folder in {item.path.parent for item in (*old.pointers, *old.trials)}:
        with suppress(OSError):  # it holds more
            if folder.parent != store.root:
                folder.rmdir()


def _remove_trial(store: Store, trial: StoredTrial, lost_images: Collection[str]) -> None:
    """Remove a trial's files. If a rerun must be marked, its folder stays, renamed as a tombstone."""
    folder = trial.path
    if trial.needs_mark:
        by = store.command if trial.is_reusable else store.forcer(trial.key)
        loose_key = "" if trial.ids.isdisjoint(lost_images) else trial.key_in_any_image
        folder = folder.rename(folder.with_name(tombstone_name(Mark(trial.key, trial.trial, by), loose_key)))
    for path in sorted(folder.iterdir(), key=lambda path: path.name == ROW):  # last, as it lists the others
        path.unlink()
    if not TOMBSTONE.fullmatch(folder.name):
        folder.rmdir()


def _convert_tombstones(store: Store) -> None:
    """Replace the empty folders of pruned trials by lines in the file of marks, unless the disk is full."""
    tombstones = find_tombstones(store.root)
    found = [path for path in tombstones if inventory.is_direct(store.root, path)]
    marks = [mark for path in found for mark in tombstones[path]]
    try:
        add_marks(store.marks_file, marks)
    except OSError as error:
        if error.errno in _DISK_FULL:
            return
        raise
    for key in {mark.key for mark in marks}:
        by = store.root / "aside" / f"{key}.by"  # who forced it, which its mark says too
        if not (by.is_symlink() or by.parent.is_symlink()):
            by.unlink(missing_ok=True)
    for path in found:
        with suppress(OSError):  # the user has put a file there
            path.rmdir()


@dataclass(frozen=True)
class OldImage:
    image: ImageInfo
    size: int  # beyond the image that it was made from
    last_used: float
    spares_base: bool = False  # a needed base has no tag, so the engine would remove that too


def find_old_images(
    images: Sequence[ImageInfo], cutoff: float, uses: Mapping[str, float], wanted: Collection[str]
) -> list[OldImage]:
    """Return the images of ours that can be removed, each before the one that it was made from.

    What a kept image was made from stays too, since we find a derived image by the id of its base.
    """
    by_layers: dict[tuple[str, ...], list[ImageInfo]] = defaultdict(list)
    for image in images:
        by_layers[image.layers].append(image)

    def find_bases(image: ImageInfo) -> Iterator[ImageInfo]:
        """Yield every image that this one was made from, by their layers: a loaded image has no parent."""
        for count in range(1, len(image.layers) + 1):
            for other in by_layers.get(image.layers[:count], ()):
                if other is not image and (count < len(image.layers) or other.created <= image.created):
                    yield other

    old = []
    needed: set[str] = set()
    for image in sorted(images, key=lambda image: (len(image.layers), image.created), reverse=True):
        bases = list(find_bases(image))
        last_used = max(image.created, uses.get(image.id, 0))
        is_ours = image.tags and all(map(_PRUNABLE_TAG.fullmatch, image.tags))
        if is_ours and last_used < cutoff and image.id not in wanted:
            size = max(0, image.size - max((base.size for base in bases if base.tags), default=0))
            spares_base = any(base.id in wanted and not base.tags for base in bases)
            old.append(OldImage(image, size, last_used, spares_base))
        elif image.tags or image.id in wanted:
            needed.update(base.id for base in bases)
    return [one for one in old if one.image.id not in needed]


def remove_dead_runs(store: Store) -> tuple[int, int, int]:
    """Remove what dead runs left, and return the numbers of containers, of runs and of partial results."""
    folders = ownership.abandoned_folders()
    for folder in folders:
        ownership.kill_run_processes(folder)
    containers = engine.remove_abandoned() if engine.is_installed() else 0
    for folder in folders:
        ownership.release(folder)
    return containers, len(folders), store.remove_partials()
