"""`prune`: lists, and with --yes removes, the old trials, records and images that nothing needs."""

import time
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

from rich.filesize import decimal

from panebench.commands.args import PruneArgs
from panebench.commands.options import warn
from panebench.errors import RigError, UsageError
from panebench.host.locks import try_exclusive_lock
from panebench.pruning.inventory import Item, find_baselines, find_own_baselines
from panebench.pruning.removal import OldImage, OldItems, find_old_images, find_old_items, remove_old_items
from panebench.results import uses
from panebench.results.store import Store
from panebench.sandbox import engine
from panebench.sandbox.images import images_in_use, list_images, remove_image
from panebench.text import counted, one_line

_MOST_LINES = 20  # of one kind


def main(args: PruneArgs) -> int:
    store = Store(args.results)
    cutoff = time.time() - args.days * 86400
    if store.root.exists() and not store.root.is_dir():
        raise UsageError(f"--results {store.root} is no folder. Name a record to spare without the flag.")
    with ExitStack() as stack:
        has_store_lock = stack.enter_context(try_exclusive_lock(store.root))
        has_image_lock = stack.enter_context(try_exclusive_lock(uses.uses_folder()))
        if not args.yes:
            stack.close()  # no run need wait for a list
        projects = uses.load_uses()
        own = find_own_baselines(store.root, args.operands)
        # Other projects have images on this machine too, and may share the store.
        baselines = own.union(*(find_baselines(other.project, other.store) for other in projects))
        old = find_old_items(store, cutoff, baselines)
        images, faults = _find_images(cutoff, projects, old.kept_images)
        _print_old_items(store, old, images, sorted(own))
        if old.items and not has_store_lock:
            print("A run is using the store, so nothing in it is removed until that ends.")
        if images and not has_image_lock:
            print("A run is live on this machine, so no image is removed until that ends.")
        if not (old.items or images):
            print(f"Nothing to remove: all is needed, or younger than --days {args.days:g}.")
        elif args.yes:
            # Where the engine could not list its images, as on a full disk, a later prune may take any.
            lost = old.unkept_images if faults else {one.image.id for one in images}
            faults += _remove(store, old if has_store_lock else None, images if has_image_lock else (), lost)
        else:
            size = _format_size([*old.items, *images])
            print(f"Nothing was changed. --yes removes all this, about {size}.")
        if args.yes and has_image_lock:
            uses.forget_removed_projects(projects, cutoff)
    warn(faults)
    return 2 if faults else 0


def _find_images(
    cutoff: float, projects: Sequence[uses.Uses], wanted: Collection[str]
) -> tuple[list[OldImage], list[str]]:
    """Return the old images, and what went wrong. A failing engine does not keep the store from pruning."""
    if not engine.is_installed():
        return [], []
    last_uses = dict(sorted(pair for one in projects for pair in one.images.items()))  # the latest time wins
    try:
        wanted = {*wanted, *images_in_use()}
        return find_old_images(list_images(wanted), cutoff, last_uses, wanted), []
    except RigError as error:
        return [], [f"the images are left as they are: {error}"]


def _remove(
    store: Store, old: OldItems | None, images: Sequence[OldImage], lost: Collection[str]
) -> list[str]:
    """Remove items and images, and return what went wrong. `lost` are the images that go, now or later."""
    gone: list[Item | OldImage] = []
    faults = []
    if old:
        remove_old_items(store, old, lost)
        gone += old.items
    for one in images:
        try:
            remove_image(one.image, spares_base=one.spares_base)
            gone.append(one)
        except RigError as error:
            faults.append(f"{one.image.tags[0]} stays: {error}")
    print(f"Freed about {_format_size(gone)}." if gone else "Nothing was removed.")
    return faults


def _print_old_items(store: Store, old: OldItems, images: list[OldImage], baselines: list[Path]) -> None:
    """Print the baselines that are spared, and then each kind of thing that can be removed."""
    here = Path.cwd()
    print(one_line(f"{store.root} keeps {counted(old.kept_trials, 'trial')}."))
    shown = [str(path.relative_to(here) if path.is_relative_to(here) else path) for path in baselines]
    _print_list(f"Spared, with all that they name: {counted(len(shown), 'baseline')}", shown)
    tasks = Counter(trial.task or "(damaged)" for trial in old.trials)
    per_task = [f"{task}: {count}" for task, count in tasks.most_common()]
    _print_list(f"{counted(len(old.trials), 'old trial')}, {_format_size(old.trials)}", per_task)
    names = [record.path.name for record in old.records]
    _print_list(f"{counted(len(old.records), 'old record')}, {_format_size(old.records)}", names)
    if rest := [*old.contents, *old.pointers]:
        print(f"{counted(len(rest), 'file')} that no kept snapshot uses, {_format_size(rest)}")
    lines = []
    for one in sorted(images, key=lambda one: -one.size):
        day = time.strftime("%F", time.localtime(one.last_used))
        lines.append(f"{one.image.tags[0]}: {decimal(one.size)}, last used {day}")
    _print_list(f"{counted(len(images), 'old image')}, {_format_size(images)}", lines)


def _print_list(heading: str, lines: Sequence[str]) -> None:
    if lines:
        print(heading, *(f"  {one_line(line)}" for line in lines[:_MOST_LINES]), sep="\n")
    if len(lines) > _MOST_LINES:
        print(f"  and {len(lines) - _MOST_LINES} more")


def _format_size(items: Iterable[Item | OldImage]) -> str:
    return decimal(sum(item.size for item in items))
