"""What two sides were run with, where that is not the same."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from panebench.analysis.exact import Stratum
from panebench.analysis.statistics import group_by_task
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
class SideRun:
    """One side of one record."""

    record: Record
    side: Side
    rows: tuple[Row, ...]

    @property
    def foreign(self) -> bool:
        """It was written by hack-house's own runner."""
        return self.record.format is None


def split_by_side(record: Record) -> list[SideRun]:
    return [SideRun(record, side, tuple(record.rows_of(side))) for side in record.sides]


def find_differences(a: SideRun, b: SideRun) -> dict[str, str]:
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


def _part_changes(a: SideRun, b: SideRun, known: dict[str, str]) -> dict[str, str]:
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


Pairs = Mapping[str, tuple[Sequence[Row], Sequence[Row]]]
A, B = 0, 1  # a side's place in a pair
NAMES = "AB"


def match_tasks(rows_a: Sequence[Row], rows_b: Sequence[Row]) -> tuple[Pairs, dict[str, str]]:
    """The tasks that both sides ran from the same spec, and every task that cannot be compared."""
    a, b = group_by_task(rows_a), group_by_task(rows_b)
    matched, left_out = {}, {}
    for task in dict.fromkeys((*a, *b)):
        if task not in a or task not in b:
            left_out[task] = "only in A" if task in a else "only in B"
        elif len({row.parts["task"] for row in (*a[task], *b[task]) if "task" in row.parts}) > 1:
            left_out[task] = "spec differs"
        else:
            matched[task] = (a[task], b[task])
            sides = (("A", a[task]), ("B", b[task]))
            if ungraded := [name for name, rows in sides if not any(row.graded for row in rows)]:
                left_out[task] = f"not graded in {' or '.join(ungraded)}"
    return matched, left_out


def rows_on(side: int, pairs: Pairs) -> list[Row]:
    return [row for pair in pairs.values() for row in pair[side]]


def unshared(pairs: Pairs) -> Pairs:
    own = {}
    for task, (a, b) in pairs.items():
        shared = ({row.trial for row in a} & {row.trial for row in b}) - {""}
        own[task] = ([r for r in a if r.trial not in shared], [r for r in b if r.trial not in shared])
    return own


def strata_of(pairs: Pairs, errors_fail: bool = False) -> list[Stratum]:
    def count(rows: Sequence[Row]) -> tuple[int, int]:
        trials = sum(row.graded or (errors_fail and row.result == "ERROR") for row in rows)
        return sum(row.result == "PASS" for row in rows), trials

    strata = (Stratum(*count(a), *count(b)) for a, b in pairs.values())
    return [stratum for stratum in strata if stratum.trials_a and stratum.trials_b]
