"""Which trials a store knows of, and which of them still speak for their task."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from panebench.errors import UsageError
from panebench.results.files import read_record
from panebench.results.record import Row
from panebench.results.store import Store

DRAWN = ("repeat", "seed", "lender", "replay")  # the parts of a key that tell a side's trials apart
_MOST_RECORDS = 20


@dataclass(frozen=True)
class Entry:
    """One grade of one trial."""

    row: Row  # from a record where we can, since only there has it its side, its prompt and its labels
    seen: tuple[str, float]  # when a run last gave it, fresh or reused. Only its order means anything.
    run: tuple[Row, ...] = ()  # that run's rows of this task

    @property
    def side(self) -> tuple[str, str]:
        return self.row.side or self.row.agent, self.row.model


def entries(store: Store, fits: Callable[[Row], bool], word: str) -> list[Entry]:
    """The latest first. Only the records that hold `word` are read.

    An ERROR that never had a pane, and a SKIP, are in a record alone.
    """
    stored = {(row.key, row.trial): row for row in store.every_row() if fits(row)}
    found: dict[tuple[str, str, str], Entry] = {}
    for seen, rows in _records(store.root, word):
        tasks = {row.id for row in rows if fits(row)}
        runs = {task: tuple(row for row in rows if row.id == task) for task in tasks}
        for row in (row for row in rows if row.trial and fits(row)):
            own = stored.get((row.key, row.trial))
            if own or not row.graded:  # a record's reason has lost the paths and hosts that it named
                whole = row.model_copy(update={"reason": (own or row).reason})
                found.setdefault((row.key, row.trial, row.side), Entry(whole, seen, runs[row.id]))
    recorded = {(key, trial) for key, trial, _ in found}
    rest = [Entry(row, (row.finished[:19], 0)) for name, row in stored.items() if name not in recorded]
    return sorted([*found.values(), *rest], key=lambda one: (one.seen, one.row.finished), reverse=True)


def _records(root: Path, word: str) -> Iterator[tuple[tuple[str, float], Sequence[Row]]]:
    """The latest ones that lie in the store, each with its time."""
    changed: dict[Path, float] = {}
    for path in root.glob("*.json"):
        with suppress(OSError):
            changed |= {path: os.stat(path).st_mtime} if path.is_file() else {}
    found: list[tuple[tuple[str, float], Sequence[Row]]] = []
    for path in sorted(changed, key=changed.__getitem__, reverse=True):
        with suppress(OSError, UsageError):
            if len(found) < _MOST_RECORDS and word.encode(errors="replace") in path.read_bytes():
                record = read_record(path)
                found.append(((record.ts[:19], changed[path]), record.rows))
    yield from sorted(found, key=lambda one: one[0], reverse=True)


def standing(latest_first: Iterable[Entry]) -> list[Entry]:
    """Of one task: each side's trials with the spec, agent and model that it last had, unless made again."""
    lasts: dict[object, Entry] = {}
    kept: dict[object, Entry] = {}
    for entry in latest_first:
        last = lasts.setdefault(entry.side, entry)
        if (entry.run and entry.seen == last.seen) or _version(entry.row) == _version(last.row):
            kept.setdefault((entry.side, entry.row.key or entry.row.trial), entry)
    return list(kept.values())


def _version(row: Row) -> dict[str, str]:
    return {name: value for name, value in row.parts.items() if name not in DRAWN}
