"""What an agent changed in its container, between the first prompt and its end."""

from dataclasses import dataclass
from typing import Literal

from panebench.results.record import Row
from panebench.results.store import Store


@dataclass(frozen=True)
class FileState:
    form: Literal["file", "folder", "link", "other"]
    mode: int
    size: int
    text: str | None = None  # None if it is binary, very large or not kept
    link: str = ""


@dataclass(frozen=True)
class Change:
    path: str
    before: FileState | None
    after: FileState | None


@dataclass(frozen=True)
class Changes:
    files: tuple[Change, ...]
    note: str = ""  # what is missing


def changes_of(row: Row, store: Store) -> Changes | None:
    """None if the trial has no snapshot."""
    return None
