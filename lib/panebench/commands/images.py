"""`images save` and `images load`: carry the images of a run, with their ids, to a CI job or a worker."""

import dataclasses
from collections.abc import Iterable
from itertools import product
from pathlib import Path

from rich.filesize import decimal

from panebench.commands.args import PlanArgs
from panebench.commands.flags import parse_path
from panebench.commands.options import options_of, warn
from panebench.errors import RigError, UsageError, did_you_mean
from panebench.plan.images import ImageNeed, image_needs
from panebench.plan.mcp import mcp_need, servers_of
from panebench.plan.request import read_request
from panebench.results.uses import keep_images_from_prune, note_image_use
from panebench.sandbox import archive, engine
from panebench.sandbox.images import ImageIndex
from panebench.setup.images import provide_missing_images, provide_sandbox
from panebench.text import counted, one_line


def main(args: PlanArgs) -> int:
    verbs = {"save": _save, "load": _load}
    verb, *rest = args.operands
    if verb not in verbs or not rest:
        hint = did_you_mean(verb, verbs) if verb not in verbs else ""
        raise UsageError(f"usage: images save FILE [ID...], or images load FILE.{hint}")
    with keep_images_from_prune():
        return verbs[verb](dataclasses.replace(args, operands=tuple(rest[1:])), parse_path(rest[0]))


def _save(args: PlanArgs, path: Path) -> int:
    """Make the missing images of the selected tasks, and save them all. Return 2 if one is left out."""
    archive.check_replaceable(path)
    request = read_request(options_of(args))
    if request.attachment:
        raise UsageError("in attach mode a live agent has its own container, so there is no image to save.")
    tasks = [task for task in request.tasks if not (task.skip_reason() or task.error_reason)]
    each = (image_needs(task, args.image, agent) for task in tasks for agent in request.agents.values())
    needs = dict.fromkeys(need for some in each for need in some)
    for side, workdir in product(request.sides, {task.workdir for task in tasks}):
        if fetched := mcp_need(servers_of(side, workdir)):
            needs[fetched] = None
    failed = provide_missing_images(needs)
    warn(f"an image is left out: {cause}" for cause in dict.fromkeys(failed.values()))
    images = _resolve_images(need for need in needs if need not in failed)
    if not images:
        raise RigError("the selected tasks have no image to save.")
    warn(f"{name} is named by its digest, which no archive keeps." for name in images if "@" in name)
    note_image_use(images.values(), args.results)
    if archive.has_images(path, images):
        _print_images(f"{path} is up to date, with", images)
    else:
        with archive.saving(path, images):
            if changed := _find_mismatches(images):
                raise RigError(f"{min(changed)} changed while it was saved. Run again.")
        _print_images(f"Saved {path}, {decimal(path.stat().st_size)}, with", images)
    return 2 if failed else 0


def _resolve_images(needs: Iterable[ImageNeed]) -> dict[str, str]:
    """Return the id of each image that a run would look up by name, the bases of derived images included."""
    index = ImageIndex()
    images = {}

    def image_id(name: str) -> str | None:
        if found := index.image_id(name):
            images[name] = found
        return found

    for need in needs:
        if not need.resolve(image_id):
            raise RigError(f"an image that is made from {need.base} has just been removed. Run again.")
    return images


def _load(args: PlanArgs, path: Path) -> int:
    """Load an archive's images, unless this machine has them all, and check that each has kept its id."""
    if args.operands:
        raise UsageError("images load takes one file, and loads all of it.")
    with archive.open_archive(path) as opened:
        images = opened.images
        if not engine.is_installed():
            provide_sandbox((), (), print)
        if before := _find_mismatches(images):
            opened.load()
    for name, found in _find_mismatches(images).items():
        if "@" not in name:
            raise RigError(
                f"after loading, {name} is {found[:12] if found else 'missing'} and not {images[name][:12]}, "
                "so its trials would run again. Load the archive with the kind and version of engine that "
                "saved it, or run them and save it anew."
            )
        warn([f"{name} is named by its digest, which no archive keeps. A run will pull it."])
    _print_images("Loaded" if before else "This machine already has its", images)
    note_image_use(images.values(), args.results)
    for name, was in before.items():
        if was:
            warn([f"{name} was {was[:12]} here. Trials that were made in that image are no longer reused."])
    return 0


def _find_mismatches(images: archive.Images) -> dict[str, str | None]:
    """Return each name that has another id on this machine, with that id, or None if it is missing."""
    index = ImageIndex()
    here = {name: index.image_id(name) for name in images}
    return {name: found for name, found in here.items() if found != images[name]}


def _print_images(heading: str, images: archive.Images) -> None:
    print(one_line(f"{heading} {counted(len(images), 'image')}:"))
    print(*(f"  {one_line(f'{image[:12]} {name}')}" for name, image in images.items()), sep="\n")
