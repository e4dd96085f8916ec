"""A line for each graded trial that `prune` has removed, so that a rerun is known as one."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple


class Mark(NamedTuple):
    key: str
    trial: str
    by: str  # the command that last took this key's result away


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
