"""Finds stored trials other than by their key: by their attempt for a regrade, and by their task for `show`.

attempts/FAMILY/DRAW.json in the store names the trial whose folder holds an attempt.
"""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from panebench.errors import UsageError
from panebench.results.attempt import Attempt, DamagedSnapshot, unpack_attempt
from panebench.results.files import read_record, write_atomically
from panebench.results.record import Row
from panebench.results.store import SNAPSHOT, Store
from panebench.values import Value

SAMPLING_PARTS = ("repeat", "seed", "lender", "replay")  # the parts of a key that tell a side's trials apart
_MAX_RECORDS = 20


@dataclass(frozen=True)
class AttemptKey:
    family: str  # the task and the side
    draw: str  # the repeat, and whose replies it had


class AttemptPointer(Value):
    key: str
    trial: str
    digest: str  # of its snapshot
    gap: str = ""  # why its files are not its whole state
    has_message: bool = True
    void: str = ""  # the gap of another attempt, for which the whole family runs again


class AttemptIndex:
    def __init__(self, store: Store) -> None:
        self._store, self.folder = store, store.root / "attempts"

    def family(self, name: str) -> dict[str, AttemptPointer]:
        """Return the attempts of one task on one side, by their draw."""
        paths = (self.folder / name).glob("*.json")
        return {path.stem: pointer for path in paths if (pointer := AttemptPointer.try_read(path))}

    def note(self, key: AttemptKey, row: Row, attempt: Attempt) -> None:
        """Index the attempt of a stored row. If this fails, the next change of its checks costs a trial."""
        with suppress(OSError):
            digest = hashlib.sha256(Path(self._store.folder(row.key), SNAPSHOT).read_bytes()).hexdigest()
            facts = {"gap": attempt.final_state.gap, "has_message": attempt.turn.message is not None}
            self._write(key, AttemptPointer(key=row.key, trial=row.trial, digest=digest, **facts))

    def void(self, family: str, why: str) -> None:
        """Bar a whole family from regrades, so that a cut-off run cannot replace just its faulty attempt."""
        for draw, pointer in self.family(family).items():
            with suppress(OSError):
                update = {"gap": "", "has_message": True, "void": why}
                self._write(AttemptKey(family, draw), pointer.model_copy(update=update))

    def _write(self, key: AttemptKey, pointer: AttemptPointer) -> None:
        write_atomically(self.folder / key.family / f"{key.draw}.json", pointer.model_dump_json().encode())

    @cached_property
    def replaced(self) -> set[str]:
        """The trials of which `forget` or `-a` has set a grade aside, or `prune` has removed one."""
        aside = {path.name.rpartition("-")[2] for path in self._store.root.glob("aside/*/*forced-*")}
        return aside | {mark.trial for mark in self._store.marks}

    def load(self, pointer: AttemptPointer) -> tuple[Row, Attempt]:
        """Return the stored trial that the pointer names, and its attempt."""
        row = self._store.reusable(pointer.key)
        with suppress(OSError):
            if row and row.trial == pointer.trial:
                packed = Path(self._store.folder(row.key), SNAPSHOT).read_bytes()
                if hashlib.sha256(packed).hexdigest() == pointer.digest:
                    return row, unpack_attempt(packed)
        raise DamagedSnapshot("its snapshot is missing from the store, damaged or of an earlier model")


@dataclass(frozen=True)
class FoundTrial:
    """One grade of one trial."""

    row: Row  # from a record where we can, since only there has it its side, its prompt and its labels
    seen: tuple[str, float]  # when a run last gave it, fresh or reused. Only its order means anything.
    run: tuple[Row, ...] = ()  # that run's rows of this task

    @property
    def side(self) -> tuple[str, str]:
        return self.row.side or self.row.agent, self.row.model


def find_trials(store: Store, fits: Callable[[Row], bool], word: str) -> list[FoundTrial]:
    """Return the trials that fit, the latest first, from the store and its records that contain `word`.

    An ERROR that never had a pane, and a SKIP, are only in a record.
    """
    stored = {(row.key, row.trial): row for row in store.every_row() if fits(row)}
    found: dict[tuple[str, str, str], FoundTrial] = {}
    for seen, rows in _latest_records_with(word, store.root):
        tasks = {row.id for row in rows if fits(row)}
        runs = {task: tuple(row for row in rows if row.id == task) for task in tasks}
        for row in (row for row in rows if row.trial and fits(row)):
            own = stored.get((row.key, row.trial))
            if own or not row.graded:  # a record's reason has lost the paths and hosts that it named
                whole = row.model_copy(update={"reason": (own or row).reason})
                found.setdefault((row.key, row.trial, row.side), FoundTrial(whole, seen, runs[row.id]))
    recorded = {(key, trial) for key, trial, _ in found}
    rest = [FoundTrial(row, (row.finished[:19], 0)) for name, row in stored.items() if name not in recorded]
    return sorted([*found.values(), *rest], key=lambda one: (one.seen, one.row.finished), reverse=True)


def _latest_records_with(word: str, root: Path) -> list[tuple[tuple[str, float], Sequence[Row]]]:
    """Return the time and the rows of the store's latest records that contain the word, the latest first."""
    changed: dict[Path, float] = {}
    for path in root.glob("*.json"):
        with suppress(OSError):
            if path.is_file():
                changed[path] = path.stat().st_mtime
    found: list[tuple[tuple[str, float], Sequence[Row]]] = []
    for path in sorted(changed, key=changed.__getitem__, reverse=True):
        with suppress(OSError, UsageError):
            if len(found) < _MAX_RECORDS and word.encode(errors="replace") in path.read_bytes():
                record = read_record(path)
                found.append(((record.ts[:19], changed[path]), record.rows))
    return sorted(found, key=lambda one: one[0], reverse=True)


def current_trials(latest_first: Iterable[FoundTrial]) -> list[FoundTrial]:
    """Keep a task's trials that have their side's latest spec, agent and model: one for each key."""
    lasts: dict[object, FoundTrial] = {}
    kept: dict[object, FoundTrial] = {}
    for entry in latest_first:
        last = lasts.setdefault(entry.side, entry)
        is_of_last_run = entry.run and entry.seen == last.seen
        if is_of_last_run or _settings_in_key(entry.row) == _settings_in_key(last.row):
            kept.setdefault((entry.side, entry.row.key or entry.row.trial), entry)
    return list(kept.values())


def _settings_in_key(row: Row) -> dict[str, str]:
    """Return the parts of the row's key that all trials of its task and side have in common."""
    return {name: value for name, value in row.parts.items() if name not in SAMPLING_PARTS}
