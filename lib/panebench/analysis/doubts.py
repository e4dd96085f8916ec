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


# For each doubt, how a verdict of --decide names such a trial, and the rest of that sentence.
_DECIDE_WORDS = {
    Doubt.ERROR: ("ERROR", ". Mend their cause, and run again."),
    Doubt.SECOND_TRY: ("trial", " that got a second try, while others were kept. Run with another --seed."),
    Doubt.OUTWAITED: ("trial", " of B that waited on for a reply that A gave up. Run with --no-share."),
    Doubt.COLD_CACHE: (
        "TIMEOUT",
        " of B after it parted from A, where the server's prompt cache is cold. Run with --no-share.",
    ),
    Doubt.OTHER_N: ("TIMEOUT", " at another -n than the other side's trial. Run with another --seed."),
}


def describe_for_decide(doubt: Doubt, count: int) -> str:
    """Name so many doubtful trials of --decide, and say what to do about them."""
    noun, rest = _DECIDE_WORDS[doubt]
    return counted(count, noun) + rest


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


class SecondTries:
    """Finds the trials of one side that were run again while older ones were kept.

    Whoever does that has seen the results. The side's oldest graded trial tells which rerun, if any, was of
    the whole side.
    """

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self._oldest: Row | None = None
        self._kept_rerun: str | bool | None = None  # what made the oldest trial. None if that is fresh.
        for row in rows:
            self.add(row)

    def add(self, row: Row) -> bool:
        """Take in a trial, and return whether that may change which of the earlier ones are second tries."""
        before = self._kept_rerun
        if row.graded and (self._oldest is None or row.finished < self._oldest.finished):
            self._oldest = row
            self._kept_rerun = None if row.is_fresh else row.forced_by or row.forced
        return self._kept_rerun != before

    def __contains__(self, row: Row) -> bool:
        # An older row says that it was forced, but not by which command.
        return row.forced and row.graded and self._kept_rerun not in (None, row.forced_by or row.forced)


def find_doubts(
    rows: Sequence[Row], others: Sequence[Row], second_tries: SecondTries
) -> Iterator[tuple[Doubt, Row]]:
    """Yield each doubt about one side's trials of one task, a trial's main doubt first.

    `others` are the other side's trials of that task.
    """
    for row in rows:
        borrowed = row.borrowed
        if row.result == "ERROR":
            yield Doubt.ERROR, row
        if row in second_tries:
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
        second_tries, others = SecondTries(rows_of_side(side, tasks)), rows_of_side(1 - side, own)
        found = [
            one for rows in own.values() for one in find_doubts(rows[side], rows[1 - side], second_tries)
        ]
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
