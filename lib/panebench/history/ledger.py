"""Remembers what `from-git` found out about each commit, so that a later call goes on from there."""

from pathlib import Path

from panebench.results.files import write_atomically
from panebench.values import Value


class Drop(Value):
    key: str  # of the commands that were tried
    reason: str
    output: str = ""


class Ledger:
    """A folder in the store, with a file for each fact. Each is written whole or not at all."""

    def __init__(self, results: Path) -> None:
        self.folder = results / "from-git"

    def read_drop(self, commit: str) -> Drop | None:
        return Drop.try_read(self.folder / f"{commit}.json")

    def note_drop(self, commit: str, drop: Drop) -> None:
        write_atomically(self.folder / f"{commit}.json", drop.model_dump_json(indent=1).encode())

    def was_written(self, commit: str) -> bool:
        """Return whether the commit's task was in the spec once. If it is gone, the user removed it."""
        return (self.folder / f"{commit}.written").exists()

    def note_written(self, commit: str) -> None:
        write_atomically(self.folder / f"{commit}.written", b"")
        (self.folder / f"{commit}.json").unlink(missing_ok=True)

    def forget_written(self) -> None:
        for path in self.folder.glob("*.written"):
            path.unlink()

    def read_seconds(self, key: str) -> float | None:
        """Return how long the tests took with the commit and commands of that key, if they worked."""
        timing = _Timing.try_read(self.folder / "newest.json")
        return timing.seconds if timing and timing.key == key else None

    def note_seconds(self, key: str, seconds: float) -> None:
        write_atomically(
            self.folder / "newest.json", _Timing(key=key, seconds=seconds).model_dump_json().encode()
        )


class _Timing(Value):
    key: str
    seconds: float
