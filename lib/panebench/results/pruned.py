"""A mark for each graded trial that `prune` has removed, so that a rerun is known as one.

Marks are lines in one file. A full disk has no room for a line until the trials are gone, so `prune` first
renames each trial's folder to a tombstone, whose name holds the marks. A rename takes no block and no inode.
"""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from panebench.values import digest

TOMBSTONE = re.compile(
    r"pruned\.(?P<key>[0-9a-f]{32})\.(?P<trial>[0-9a-f]{26}|-)\.(?P<by>[0-9a-f]{12}|-)\.(?P<also>[0-9a-f]{32})?"
)


class Mark(NamedTuple):
    key: str
    trial: str
    by: str  # the command that last took this key's result away


def key_in_any_image(parts: Mapping[str, str]) -> str:
    """Return a trial's key without its image. An image that was pruned too comes back with another id."""
    return digest({name: "" if name.endswith("image") else value for name, value in parts.items()})


def tombstone_name(mark: Mark, also: str = "") -> str:
    """Return the name of a folder that stands for this mark, and for the same under the key `also`."""
    trial = mark.trial if re.fullmatch("[0-9a-f]{26}", mark.trial) else "-"
    by = mark.by if re.fullmatch("[0-9a-f]{12}", mark.by) else "-"
    return f"pruned.{mark.key}.{trial}.{by}.{also}"


def find_tombstones(root: Path) -> dict[Path, list[Mark]]:
    """Return a store's tombstones with their marks. Those under trials/ are last, as later marks count."""
    paths = [*root.glob("aside/*/pruned.*"), *root.glob("trials/pruned.*")]
    return {
        path: [Mark(key, name["trial"], name["by"]) for key in (name["key"], name["also"]) if key]
        for path in paths
        if (name := TOMBSTONE.fullmatch(path.name))
    }


def read_marks(file: Path) -> list[Mark]:
    """Return the marks of the store that has this file as aside/pruned, the oldest first."""
    pending = [mark for marks in find_tombstones(file.parent.parent).values() for mark in marks]
    try:
        lines = file.read_text("ascii", "replace").splitlines()
    except (FileNotFoundError, NotADirectoryError):
        return pending
    return [Mark(*words) for words in map(str.split, lines) if len(words) == len(Mark._fields)] + pending


def add_marks(file: Path, marks: Sequence[Mark]) -> None:
    """Append the marks, and wait until they are on the disk."""
    if not marks:
        return
    file.parent.mkdir(exist_ok=True)
    with open(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o666), "w") as opened:
        opened.write("\n" + "".join(" ".join(mark) + "\n" for mark in marks))  # the last line may be torn
        opened.flush()
        os.fsync(opened.fileno())
