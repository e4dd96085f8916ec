"""Trials whose result may come of how they were run, and not of the agent.

None is left out or run again, since its result would then decide that. A verdict or a gate must instead
hold with each of them scored against it.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from panebench.analysis.pairs import NAMES, A, B, Pairs, rows_on, unshared
from panebench.results.record import Result, Row
from panebench.text import counted


@dataclass(frozen=True)
class Doubt:
    side: int
    rows: Sequence[Row]
    note: str  # what it is, and what to do

    def helps(self, side: int) -> bool:
        """Whether that side would look worse if these trials had gone the other way."""
        return any((row.result == "PASS") == (self.side == side) or not row.graded for row in self.rows)


def doubts_in(pairs: Pairs) -> list[Doubt]:
    own = unshared(pairs)
    return [doubt for side in (A, B) for doubt in (*_timeouts(side, own), *_second_tries(side, pairs, own))]


def scored_against(side: int, pairs: Pairs, doubts: Sequence[Doubt]) -> Pairs:
    """That side's doubtful trials as failures, and the other side's as passes."""
    results: dict[int, Result] = {
        id(row): "FAIL" if doubt.side == side else "PASS" for doubt in doubts for row in doubt.rows
    }

    def scored(rows: Sequence[Row]) -> list[Row]:
        return [r.model_copy(update={"result": results[id(r)]}) if id(r) in results else r for r in rows]

    return {task: (scored(a), scored(b)) for task, (a, b) in pairs.items()}


def errors_of(side: int, pairs: Pairs) -> Iterator[Doubt]:
    """A trial that fails or runs long has more ways to end in an ERROR than one that passes."""
    if rows := [row for row in rows_on(side, unshared(pairs)) if row.result == "ERROR"]:
        name = NAMES[side]
        yield Doubt(
            side, rows, f"It rests on leaving out {counted(len(rows), 'ERROR')} of {name}. Run again."
        )


def _timeouts(side: int, own: Pairs) -> Iterator[Doubt]:
    rows = [row for pair in own.values() for row in _at_another_n(pair[side], pair[1 - side])]
    if not rows:
        return
    name, other = NAMES[side], NAMES[1 - side]
    theirs = sorted({row.jobs for row in rows_on(1 - side, own) if row.graded})
    again = f"the whole of {name}" if len(theirs) == 1 else "the whole of both sides"
    yield Doubt(
        side,
        rows,
        f"It rests on {counted(len(rows), 'TIMEOUT')} of {name} at -n {_listed({row.jobs for row in rows})}, "
        f"where {other} ran at -n {_listed(set(theirs))}. Run {again} again, with `-a -n {theirs[0]}`.",
    )


def _at_another_n(rows: Sequence[Row], others: Sequence[Row]) -> list[Row]:
    """Of one task. If it runs out of time at both values of -n, then -n is not the cause."""
    timeouts = [row for row in rows if row.result == "TIMEOUT"]
    if not timeouts or all(row.result == "TIMEOUT" for row in others if row.graded):
        return []
    theirs = _shares(others)
    return [] if _shares(rows) == theirs else [row for row in timeouts if theirs.keys() != {row.jobs}]


def _shares(rows: Sequence[Row]) -> dict[int, float]:
    counts = Counter(row.jobs for row in rows if row.graded)
    return {jobs: count / counts.total() for jobs, count in counts.items()}


def _listed(numbers: set[int]) -> str:
    return " and ".join(map(str, sorted(numbers)))


def second_tries(rows: Sequence[Row]) -> list[Row]:
    """Of one side. Whoever runs some trials again and keeps the others has seen their results."""
    graded = [row for row in rows if row.graded]
    first = min(graded, key=lambda row: row.finished, default=None)
    if first is None or first.is_fresh:
        return []
    act = first.forced_by or first.forced  # older rows say only whether
    return [row for row in graded if row.forced and (row.forced_by or True) != act]


def _second_tries(side: int, pairs: Pairs, own: Pairs) -> Iterator[Doubt]:
    its_own = set(map(id, rows_on(side, own)))
    rows = [row for row in second_tries(rows_on(side, pairs)) if id(row) in its_own]
    if rows:
        name = NAMES[side]
        yield Doubt(
            side,
            rows,
            f"It rests on a second try for {counted(len(rows), 'trial')} of {name}, whose others were kept. "
            f"Run the whole of {name} again, with `-a`.",
        )
