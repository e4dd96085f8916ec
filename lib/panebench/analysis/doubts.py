"""Trials whose result may come of how they were run, and not of the agent.

None is left out or run again, since its result would then decide that. A verdict or a gate must instead
hold with each of them scored against it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum

from panebench.analysis.sides import NAMES, A, B, Pairs, rows_on, unshared
from panebench.results.record import Result, Row, Usage
from panebench.text import counted

# Shares of a TIMEOUT's time. A shorter wait for the model never explains it, and a longer one always could.
_LEAST_WAIT, _AMPLE_WAIT = 0.05, 0.5


class Doubt(Enum):
    """Why a trial's result may not be the agent's own. A verdict must hold whichever way it had gone."""

    ERROR = "error"
    COLD_CACHE = "cold cache"
    OUTWAITED = "outwaited"
    OTHER_N = "other -n"
    SECOND_TRY = "second try"


@dataclass(frozen=True)
class DoubtfulTrials:
    side: int
    rows: Sequence[Row]
    note: str  # what it is, and what to do

    def helps(self, side: int) -> bool:
        """Whether that side would look worse if these trials had gone the other way."""
        return any((row.result == "PASS") == (self.side == side) or not row.graded for row in self.rows)


def doubts_in(pairs: Pairs) -> list[DoubtfulTrials]:
    own = unshared(pairs)
    return [doubt for side in (A, B) for doubt in (*_timeouts(side, own), *_second_tries(side, pairs, own))]


def scored_against(side: int, pairs: Pairs, doubts: Sequence[DoubtfulTrials]) -> Pairs:
    """That side's doubtful trials as failures, and the other side's as passes."""
    results: dict[int, Result] = {
        id(row): "FAIL" if doubt.side == side else "PASS" for doubt in doubts for row in doubt.rows
    }

    def scored(rows: Sequence[Row]) -> list[Row]:
        return [r.model_copy(update={"result": results[id(r)]}) if id(r) in results else r for r in rows]

    return {task: (scored(a), scored(b)) for task, (a, b) in pairs.items()}


def errors_of(side: int, pairs: Pairs) -> Iterator[DoubtfulTrials]:
    """A trial that fails or runs long has more ways to end in an ERROR than one that passes."""
    if rows := [row for row in rows_on(side, unshared(pairs)) if row.result == "ERROR"]:
        name = NAMES[side]
        yield DoubtfulTrials(
            side, rows, f"It rests on leaving out {counted(len(rows), 'ERROR')} of {name}. Run again."
        )


def wait_could_explain(timeout: Row, waited: Usage | None, other: Row) -> bool:
    """Return whether a trial may have run out of time because it waited for the model calls in `waited`.

    `other` is the other side's trial of the task. The wait is a possible cause if the trial, less that wait,
    took no longer than `other` did. It is one too if we did not see the calls.
    """
    if waited is None:
        return True
    excess = timeout.secs - other.secs
    needed = min(max(excess, _LEAST_WAIT * timeout.secs), _AMPLE_WAIT * timeout.secs)
    return waited.model_secs >= needed


def _timeouts(side: int, own: Pairs) -> Iterator[DoubtfulTrials]:
    rows = [row for pair in own.values() for row in _at_another_n(pair[side], pair[1 - side])]
    if not rows:
        return
    name, other = NAMES[side], NAMES[1 - side]
    theirs = sorted({row.jobs for row in rows_on(1 - side, own) if row.graded})
    again = f"the whole of {name}" if len(theirs) == 1 else "the whole of both sides"
    yield DoubtfulTrials(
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
    if _shares(rows) == theirs:
        return []
    slowest = max((row for row in others if row.graded), key=lambda row: row.secs)
    return [
        row for row in timeouts if theirs.keys() != {row.jobs} and wait_could_explain(row, row.usage, slowest)
    ]


def _shares(rows: Sequence[Row]) -> dict[int, float]:
    counts = Counter(row.jobs for row in rows if row.graded)
    return {jobs: count / counts.total() for jobs, count in counts.items()}


def _listed(numbers: set[int]) -> str:
    return " and ".join(map(str, sorted(numbers)))


class SecondTries:
    """Finds the trials of one side that were run again while older ones were kept.

    Whoever does that has seen the results. The side's oldest graded trial tells which rerun, if any, was of
    the whole side.
    """

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self._oldest: Row | None = None
        for row in rows:
            self.add(row)

    def add(self, row: Row) -> bool:
        """Take in a trial, and return whether that may change which of the earlier ones are second tries."""
        before = self._kept
        if row.graded and (self._oldest is None or row.finished < self._oldest.finished):
            self._oldest = row
        return self._kept != before

    def __contains__(self, row: Row) -> bool:
        return row.forced and row.graded and self._kept not in (None, _rerun_of(row))

    @property
    def _kept(self) -> str | bool | None:
        """The rerun that made the oldest trial. None if that trial is fresh, so that none was kept."""
        return None if self._oldest is None or self._oldest.is_fresh else _rerun_of(self._oldest)


def _rerun_of(row: Row) -> str | bool:
    return row.forced_by or row.forced  # older rows say only whether


def _second_tries(side: int, pairs: Pairs, own: Pairs) -> Iterator[DoubtfulTrials]:
    retried = SecondTries(rows_on(side, pairs))
    rows = [row for row in rows_on(side, own) if row in retried]
    if rows:
        name = NAMES[side]
        yield DoubtfulTrials(
            side,
            rows,
            f"It rests on a second try for {counted(len(rows), 'trial')} of {name}, whose others were kept. "
            f"Run the whole of {name} again, with `-a`.",
        )
