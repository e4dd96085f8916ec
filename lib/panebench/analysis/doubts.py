"""Doubtful trials: those whose result may come from how they were run, and not from the agent.

None is left out or run again, since its result would then decide that. Instead, a verdict or a gate must
still hold when each of them is scored against it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from panebench.analysis.sides import SIDE_NAMES, A, B, MatchedTasks, rows_of_side, without_shared_trials
from panebench.results.record import Row, Usage
from panebench.text import counted

# Shares of a TIMEOUT's time. A shorter wait for the model never explains it, and a longer one always could.
_MIN_WAIT, _AMPLE_WAIT = 0.05, 0.5


class Doubt(Enum):
    ERROR = auto()  # a trial that fails or runs long has more ways to end in one than a trial that passes
    SECOND_TRY = auto()  # it was run again, while older trials of its side were kept
    OUTWAITED = auto()  # it borrowed replies, and kept waiting for one that the lender had given up on
    COLD_CACHE = auto()  # it timed out after its borrowed replies ended, on a server with a cold prompt cache
    OTHER_N = auto()  # it timed out under another -n than the other side ran with


def _describe_for_fixed_run(doubt: Doubt, side: int, rows: Sequence[Row], others: Sequence[Row]) -> str:
    """Say that a verdict rests on these doubtful `rows`, and what to do. `others` are the other side's."""
    name = SIDE_NAMES[side]
    if doubt is Doubt.ERROR:
        return f"It rests on leaving out {counted(len(rows), 'ERROR')} of {name}. Run again."
    if doubt is Doubt.SECOND_TRY:
        return (
            f"It rests on a second try for {counted(len(rows), 'trial')} of {name}, whose others were kept. "
            f"Run the whole of {name} again, with `-a`."
        )
    own_jobs, other_jobs = (list(map(str, sorted(_shares_by_jobs(one)))) for one in (rows, others))
    return (
        f"It rests on {counted(len(rows), 'TIMEOUT')} of {name} at -n {' and '.join(own_jobs)}, "
        f"where {SIDE_NAMES[1 - side]} ran at -n {' and '.join(other_jobs)}. Run the whole of "
        f"{name if len(other_jobs) == 1 else 'both sides'} again, with `-a -n {other_jobs[0]}`."
    )


def find_oldest_graded(rows: Iterable[Row]) -> Row | None:
    return min((row for row in rows if row.graded), key=lambda row: row.finished, default=None)


def is_second_try(row: Row, oldest: Row | None) -> bool:
    """Return whether the trial was run again, by someone who had seen the results and kept older ones.

    `oldest` is the side's oldest graded trial. If that is fresh or of the same rerun, none was kept.
    """
    if not (row.forced and row.graded) or oldest is None or oldest.is_fresh:
        return False
    # An older row says that it was forced, but not by which command.
    return (row.forced_by or row.forced) != (oldest.forced_by or oldest.forced)


def find_doubts(
    rows: Sequence[Row], others: Sequence[Row], oldest: Row | None
) -> Iterator[tuple[Doubt, Row]]:
    """Yield each doubt about one side's trials of one task, a trial's main doubt first.

    `others` are the other side's trials of that task. `oldest` is this side's oldest graded trial.
    """
    for row in rows:
        borrowed = row.borrowed
        if row.result == "ERROR":
            yield Doubt.ERROR, row
        if is_second_try(row, oldest):
            yield Doubt.SECOND_TRY, row
        if borrowed and borrowed.outwaited and row.result != "PASS":
            yield Doubt.OUTWAITED, row
        has_parted = borrowed and borrowed.calls and borrowed.parted_at
        if borrowed and has_parted and _may_have_timed_out_waiting(row, borrowed.paid, others):
            yield Doubt.COLD_CACHE, row
    # If the other side runs out of time too, then -n is not the cause.
    if any(row.result == "TIMEOUT" for row in rows) and any(one.result in ("PASS", "FAIL") for one in others):
        other_shares, graded = _shares_by_jobs(others), [one for one in others if one.graded]
        for row in rows if _shares_by_jobs(rows) != other_shares else ():
            if other_shares.keys() != {row.jobs} and _may_have_timed_out_waiting(row, row.usage, graded):
                yield Doubt.OTHER_N, row


def _may_have_timed_out_waiting(row: Row, calls: Usage | None, others: Sequence[Row]) -> bool:
    """Return whether the trial is a TIMEOUT that its wait for these model calls could explain.

    The wait could if the trial, less that wait, took no longer than the slowest of the other side's trials.
    It also could if we did not see the calls.
    """
    if row.result != "TIMEOUT" or calls is None:
        return row.result == "TIMEOUT"
    excess = row.secs - max((other.secs for other in others), default=0)
    return calls.model_secs >= min(max(excess, _MIN_WAIT * row.secs), _AMPLE_WAIT * row.secs)


def _shares_by_jobs(rows: Sequence[Row]) -> dict[int, float]:
    """Return, for each value of -n, the share of the graded trials that ran with it."""
    counts = Counter(row.jobs for row in rows if row.graded)
    return {jobs: count / counts.total() for jobs, count in counts.items()}


@dataclass(frozen=True)
class DoubtfulTrials:
    """The trials of one side of a fixed run that have the same doubt."""

    doubt: Doubt
    side: int
    rows: Sequence[Row]
    note: str  # what it is, and what to do

    def favours(self, side: int) -> bool:
        """Return whether that side would look worse if these trials had gone the other way."""
        return any((row.result == "PASS") == (self.side == side) or not row.graded for row in self.rows)


def group_doubts(tasks: MatchedTasks) -> Iterator[DoubtfulTrials]:
    """Yield the doubtful trials of two sides of a fixed number of trials, by side and doubt."""
    own = without_shared_trials(tasks)
    for side in (A, B):
        oldest, others = find_oldest_graded(rows_of_side(side, tasks)), rows_of_side(1 - side, own)
        found = [one for rows in own.values() for one in find_doubts(rows[side], rows[1 - side], oldest)]
        for doubt in (Doubt.OTHER_N, Doubt.SECOND_TRY, Doubt.ERROR):  # a fixed run borrows no replies
            if rows := [row for kind, row in found if kind is doubt]:
                yield DoubtfulTrials(doubt, side, rows, _describe_for_fixed_run(doubt, side, rows, others))


def score_against(side: int, tasks: MatchedTasks, groups: Sequence[DoubtfulTrials]) -> MatchedTasks:
    """Return the tasks with that side's doubtful trials as failures, and the other side's as passes."""
    rescored = {
        id(row): row.model_copy(update={"result": "FAIL" if group.side == side else "PASS"})
        for group in groups
        for row in group.rows
    }
    return {
        task: ([rescored.get(id(row), row) for row in a], [rescored.get(id(row), row) for row in b])
        for task, (a, b) in tasks.items()
    }
