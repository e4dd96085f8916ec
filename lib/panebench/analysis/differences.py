"""What two sides were run with, where that is not the same."""

from collections.abc import Iterator
from dataclasses import dataclass

from panebench.results.record import Record, Row, Side
from panebench.sandbox import choice
from panebench.text import counted

_NAMED_ELSEWHERE = {
    "task",
    "repeat",
    "model",
    "weights",
    "profile",
    "harness",
    "mode",
    "lender",
    "replay",
    "seed",
}


@dataclass(frozen=True)
class Run:
    """One side of one record."""

    record: Record
    side: Side
    rows: tuple[Row, ...]

    @property
    def foreign(self) -> bool:
        """It was written by hack-house's own runner."""
        return self.record.format is None


def runs_of(record: Record) -> list[Run]:
    return [Run(record, side, tuple(record.rows_of(side))) for side in record.sides]


def differences(a: Run, b: Run) -> dict[str, str]:
    """Each thing that differs, and how."""
    found = {}
    if a.foreign != b.foreign:
        found["runner"] = "hack-house → panebench" if a.foreign else "panebench → hack-house"
    for what, before, after in (("agent", a.side.agent, b.side.agent), ("model", a.side.model, b.side.model)):
        if before != after:
            found[what] = f"{before} → {after}"
    if a.foreign or b.foreign:
        return found
    if a.record.mode != b.record.mode:
        found["mode"] = f"{a.record.mode} → {b.record.mode}"
    if "model" not in found and a.side.weights != b.side.weights:
        found["weights"] = _change(a.side.weights, b.side.weights)
    if a.side.profile != b.side.profile:
        found["profile"] = _change(a.side.profile, b.side.profile)
    if files := ", ".join(_harness_changes(a.side.harness, b.side.harness)):
        found["harness"] = files
    found |= _part_changes(a, b, found)
    jobs_a, jobs_b = (max((row.jobs for row in run.rows), default=1) for run in (a, b))
    if jobs_a != jobs_b:
        found["trials at once"] = f"{jobs_a} → {jobs_b}"
    return found


def _harness_changes(before: dict[str, str], after: dict[str, str]) -> Iterator[str]:
    for name in sorted(before.keys() | after.keys()):
        if before.get(name) != after.get(name):
            yield f"{name} ({'added' if name not in before else 'changed' if name in after else 'removed'})"


def _part_changes(a: Run, b: Run, known: dict[str, str]) -> dict[str, str]:
    parts_a, parts_b = ({row.id: row.parts for row in run.rows if row.parts} for run in (a, b))
    common = [task for task in parts_a if task in parts_b]
    changes: dict[str, list[tuple[str, str]]] = {}
    for task in common:
        for part in (parts_a[task].keys() & parts_b[task].keys()) | {"params", "server", "engine"}:
            absent = choice.DEFAULT if part == "engine" else "none"
            before, after = (parts[task].get(part, absent) for parts in (parts_a, parts_b))
            if before != after:
                changes.setdefault(part, []).append((before, after))
    found = {"specs": counted(len(changes["task"]), "task")} if "task" in changes else {}
    for part, pairs in sorted(changes.items()):
        # A record that lists no harness files still has their hash in its rows.
        unlisted = part in ("profile", "harness") and part not in known
        if part not in _NAMED_ELSEWHERE or unlisted:
            how = _change(*pairs[0]) if len(set(pairs)) == 1 else "changed"
            found[part] = how if len(pairs) == len(common) else f"{how} in {counted(len(pairs), 'task')}"
    return found


def _change(before: str, after: str) -> str:
    return f"{_short(before)} → {_short(after)}"


def _short(value: str) -> str:
    digits = value.removeprefix("sha256:")
    is_hash = len(digits) >= 32 and not digits.strip("0123456789abcdef")
    return digits[:12] if is_hash else value or "unknown"
