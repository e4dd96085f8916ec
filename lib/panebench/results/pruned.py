"""A line for each graded trial that `prune` has removed, so that a rerun is known as one."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from panebench.values import digest


class Mark(NamedTuple):
    key: str
    trial: str
    by: str  # the command that last took this key's result away


def key_in_any_image(parts: Mapping[str, str]) -> str:
    """For a trial whose image went with it. That comes back with another id, which is in the key."""
    return digest({name: "" if name.endswith("image") else value for name, value in parts.items()})


def read_marks(file: Path) -> list[Mark]:
    """The oldest first."""
    try:
        lines = file.read_text("ascii", "replace").splitlines()
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [Mark(*words) for words in map(str.split, lines) if len(words) == len(Mark._fields)]


def add_marks(file: Path, marks: Sequence[Mark]) -> None:
    """They are on the disk before their trials go."""
    if not marks:
        return
    file.parent.mkdir(exist_ok=True)
    with open(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o666), "w") as opened:
        opened.write("\n" + "".join(" ".join(mark) + "\n" for mark in marks))  # the last line may be torn
        opened.flush()
        os.fsync(opened.fileno())
