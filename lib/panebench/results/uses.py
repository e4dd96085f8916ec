"""Notes which trials and images are in use, and when each was last used, for `prune`.

Images belong to the machine and not to a store, so each project notes its own in the user's state folder.
A live run shares a lock on that folder, and one on its store. Failing to note a use never fails a run.

The notes are per user. Where users share a Docker daemon, another's use shows only while its container does.
"""

import os
import re
import time
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from pydantic import Field

from panebench.errors import RigError
from panebench.host.locks import locked, shared_lock
from panebench.results.files import replace_file
from panebench.results.record import Row
from panebench.results.store import Store
from panebench.values import Value, digest

IMAGE_ID = re.compile(r"\b[0-9a-f]{64}\b")


class Uses(Value):
    """The images that one project with one store has used."""

    project: Path
    store: Path | None  # a worker has none
    images: dict[str, float] = Field({})  # by id, the time of its last use

    @property
    def file(self) -> Path:
        return uses_folder() / f"{digest([str(self.project), str(self.store)])}.json"


def uses_folder() -> Path:
    home = os.environ.get("XDG_STATE_HOME", "")
    return Path(home if os.path.isabs(home) else os.path.expanduser("~/.local/state"), "panebench/uses")


def keep_images_from_prune() -> AbstractContextManager[None]:
    """Return a lock that keeps `prune` from removing images. Enter it before an image's id is looked up."""
    return shared_lock(uses_folder())


def note_trial_use(store: Store, rows: Sequence[Row]) -> None:
    """Mark the reused trials as used now, by their folders' times, and the images of all rows too."""
    for row in (row for row in rows if row.cached):
        with suppress(OSError):
            os.utime(store.folder(row.key) if row.graded else store.root / "ungraded" / row.trial)
    parts = {value for row in rows for name, value in row.parts.items() if name != "weights"}
    note_image_use(IMAGE_ID.findall(" ".join(parts)), store.root)


def note_image_use(images: Iterable[str], store: Path | None) -> None:
    """Record that this project has used these images now."""
    if not (times := dict.fromkeys(filter(IMAGE_ID.fullmatch, images), time.time())):
        return
    with suppress(OSError, RigError, ValueError):
        uses = Uses(project=Path.cwd(), store=store and store.resolve())
        with locked((path := uses.file).with_suffix(".lock")):
            earlier = (Uses.try_read(path) or uses).images
            replace_file(path, uses.model_copy(update={"images": earlier | times}).model_dump_json())


def load_uses() -> list[Uses]:
    return list(filter(None, map(Uses.try_read, sorted(uses_folder().glob("*.json")))))


def forget_removed_projects(projects: Iterable[Uses], cutoff: float) -> None:
    """Remove the notes of projects whose folders are gone, and that used no image since `cutoff`."""
    for uses in projects:
        is_lost = not any(map(os.path.lexists, (uses.project, uses.store or uses.project)))
        if is_lost and all(used < cutoff for used in uses.images.values()):
            uses.file.unlink(missing_ok=True)
