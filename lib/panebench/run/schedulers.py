"""The interface through which the runner learns which trial to run next, and its simplest implementation.

The others are `PairScheduler` in decide/scheduler.py, `AblationScheduler` in ablation/scheduler.py, and
`BisectScheduler` in bisect.py.
"""

from collections.abc import Iterable, Sequence
from typing import Protocol

from panebench.plan.trial import Trial
from panebench.results.record import Row


class Scheduler(Protocol):
    """Says which trial comes next, and hears what came of it. The runner calls it on one thread only."""

    def next_trial(self) -> Trial | None:
        """Return the next trial, or None to wait for a running one. None with no trial running means done."""

    def next_borrower(self) -> Trial | None:
        """Return a trial that can start with lent replies, if there is one. All slots are in use."""

    def add_result(self, trial: Trial, row: Row, *, is_cut_off: bool) -> None:
        """Take a trial's fresh or reused result. `is_cut_off` marks an ERROR in a run that ends early."""

    def upcoming(self) -> Iterable[Trial]:
        """Return the trials that will probably come next, each only once, so that they can start ahead."""


class FixedScheduler:
    """Runs the given trials in their order, whatever their results are."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        self._waiting = iter(trials)
        self._unannounced = iter(trials)

    def next_trial(self) -> Trial | None:
        return next(self._waiting, None)

    def next_borrower(self) -> None:
        """Return none, since a fixed run lends no replies."""

    def add_result(self, trial: Trial, row: Row, *, is_cut_off: bool) -> None:
        """Ignore the result, since it changes nothing in a fixed schedule."""

    def upcoming(self) -> Iterable[Trial]:
        return self._unannounced


def one_per_key(trials: Iterable[Trial]) -> list[Trial]:
    """Return the first trial with each key, since sides whose agents have the same files share trials."""
    by_key: dict[object, Trial] = {}
    for trial in trials:
        by_key.setdefault(trial.key or trial.parts, trial)
    return list(by_key.values())
