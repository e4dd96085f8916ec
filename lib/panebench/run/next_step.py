"""Chooses the one command that a user most likely wants after a run.

No choice may bias a result. A run is only ever continued, with the trials that it has, and only if it was cut
short: we never suggest a rerun of failures, another seed or more repeats.
"""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from panebench.analysis.ablation_result import AblationResult
from panebench.analysis.comparison import Comparison
from panebench.analysis.gate import Status
from panebench.analysis.measures import AMOUNTS, PASS, TIME, read_value
from panebench.models.endpoint import ORACLE
from panebench.results.record import Ending, Record, Row
from panebench.text import printable

_REAL_MODEL = {"--model": "MODEL", "--url": "URL", "--max-cost": "USD"}
_BUILT_IN_AGENTS = ("builtin", "builtin-assisted")


@dataclass(frozen=True)
class CommandLines:
    """The commands that may follow a run, as they work in the user's project."""

    show: Sequence[str]  # less the trial
    report: Sequence[str]  # less the record and the format
    audit: Sequence[str]  # of the run's tasks
    again: Callable[..., str]  # the run's own, with any flags that it is given in place of the typed ones
    reuses_trials: bool  # false with -a
    asks_for_oracle: bool  # whether --model does, so that another value would replace the oracle


@dataclass(frozen=True)
class RunEnd:
    """What came of a run, and where its results are."""

    record: Record
    ending: Ending | None  # None for a fixed run that nothing cut short
    comparisons: Sequence[Comparison]
    ablation: AblationResult | None
    path: Path | None  # of the record, unless that went to a stream
    store: Path
    has_folder: Callable[[Row], bool]

    @property
    def is_in_store(self) -> bool:
        """Whether `show` reads the record."""
        return bool(
            self.path and self.path.suffix == ".json" and self.path.parent.resolve() == self.store.resolve()
        )

    def can_show(self, row: Row) -> bool:
        return self.is_in_store or self.has_folder(row)


def format_next(purpose: str, command: str) -> str:
    return printable(f"Next, {purpose}: {command}")


def choose_next_step(end: RunEnd, status: Status, commands: CommandLines) -> str | None:
    """Return the last line of a run whose gate gave `status`, or None if it has left nothing to look at."""
    record = end.record
    can_go_on = commands.reuses_trials and not (record.sequential and TIME in record.sequential.on)
    if record.interrupted:
        return format_next("go on from here" if can_go_on else "start again", commands.again())
    if record.decision and record.decision.twins and not record.rows:
        return None
    if end.ending == "budget" and can_go_on:
        return format_next("go on, with that budget once more", commands.again())
    if (
        step := _show_a_loss(end, commands)
        or _mend_errors(end, status, commands)
        or _show_unused(end, commands)
    ):
        return step
    if can_go_on and (limit := _higher_limit(end)):
        return format_next("go on towards a verdict", commands.again({"--max-trials": str(limit)}))
    if row := _failure_to_show(end, status):
        outcome = "did not go as recorded" if record.replay_of else "failed"
        return format_next(f"see why {row.id} {outcome}", _show(row, end, commands))
    is_untried = any(side.untried for side in record.sides)
    if status is Status.UNDECIDED and not is_untried and (tasks := _replayed_tasks(record)):
        return format_next("replay only the recorded tasks", commands.again({"--only": ",".join(tasks)}))
    if record.model == ORACLE and not record.replay_of and any(row.graded for row in record.rows):
        if commands.asks_for_oracle and _has_proven_an_agent(record):
            return format_next("run it with a real model", commands.again(_REAL_MODEL))
        return format_next("test that the checks also fail wrong solutions", shlex.join(commands.audit))
    if end.path:
        words = [*commands.report, str(end.path), "--html", str(end.store / "report.html")]
        return format_next("write the report", shlex.join(words))
    return None


def _replayed_tasks(record: Record) -> list[str]:
    """List the tasks of which every side replayed a trial."""
    by_side = [{row.id for row in record.rows_of(side) if row.recorded} for side in record.sides]
    return sorted(set.intersection(*by_side)) if by_side else []


def _has_proven_an_agent(record: Record) -> bool:
    """Return whether all passed with an agent that is not built in. Such a run was a test of that agent."""
    has_other_agent = any(side.agent not in _BUILT_IN_AGENTS for side in record.sides)
    return has_other_agent and all(row.result == "PASS" for row in record.rows if row.graded)


def _show(row: Row, end: RunEnd, commands: CommandLines) -> str:
    """Return the command that shows a trial. Its task's id will do if no other of that task failed."""
    not_passed = [other for other in end.record.rows if other.id == row.id and other.result != "PASS"]
    return shlex.join([*commands.show, row.id if end.is_in_store and not_passed == [row] else row.trial])


def _show_a_loss(end: RunEnd, commands: CommandLines) -> str | None:
    """After a verdict of `worse`, point to the trial that lost the most against the baseline's."""
    for comparison in (one for one in end.comparisons if one.verdict == "worse"):
        measure = next((name for name, one in comparison.measures.items() if one.verdict == "worse"), PASS)
        counted = [row for row in end.record.rows if row.is_counted]
        baseline = {(row.id, row.repeat): row for row in counted if row.side == comparison.a.side}
        rivals = [row for row in counted if row.side == comparison.b.side]
        rivals.sort(key=lambda row: _loss(measure, baseline.get((row.id, row.repeat)), row), reverse=True)
        if row := next(filter(end.can_show, rivals), None):
            outcome = "failed" if measure == PASS else f"was worse on {measure}"
            return format_next(f"see why {row.id} {outcome} with {row.side}", _show(row, end, commands))
    return None


def _show_unused(end: RunEnd, commands: CommandLines) -> str | None:
    """If no trial used the change, more trials would not help. Point to one that had it."""
    sides = {one.b.side for one in end.comparisons if one.untried}
    rows = (row for row in end.record.rows if row.side in sides and row.is_counted and end.can_show(row))
    if row := next(rows, None):
        return format_next("see what reached the model", shlex.join([*commands.show, row.trial]))
    return None


def _loss(measure: str, baseline: Row | None, row: Row) -> float:
    """Return by how much a trial did worse than the baseline's, or 0 if either has no value."""
    before, after = read_value(measure, baseline) if baseline else None, read_value(measure, row)
    if before is None or after is None:
        return 0
    return after - before if measure in AMOUNTS else before - after


def _mend_errors(end: RunEnd, status: Status, commands: CommandLines) -> str | None:
    """Point to an ERROR, unless the verdicts hold in spite of it or it only marks the end of the budget."""
    errors = [row for row in end.record.rows if row.result == "ERROR"]
    if not errors or status is Status.PASSED or end.ending == "budget":
        return None
    if row := next(filter(end.has_folder, errors), None):
        return format_next(f"see why {row.id} was an ERROR", _show(row, end, commands))
    return format_next("mend what the ERROR above names, and run again", commands.again())


def _higher_limit(end: RunEnd) -> int | None:
    """Return a --max-trials that may give a verdict, if that limit is all that kept the run from one."""
    run = end.record.sequential
    if not run or end.ending != "max_trials":
        return None
    unsettled: list[Comparison | AblationResult] = [
        one for one in end.comparisons if one.verdict == "inconclusive" and not (one.untried or one.doubtful)
    ]
    if end.ablation and not end.ablation.never_reached:
        unsettled.append(end.ablation)
    more = [one.forecast.trials if one.forecast else 0 for one in unsettled if not one.nothing_passed]
    return run.max_trials + max(run.max_trials, *more) if more else None


def _failure_to_show(end: RunEnd, status: Status) -> Row | None:
    """Return a failed trial, unless the run was after a verdict and that needs no explaining."""
    record = end.record
    verdicts: Sequence[Comparison | AblationResult] = [end.ablation] if end.ablation else end.comparisons
    if record.replay_of:
        rows = [row for row in record.rows if row.recorded and row.result != row.recorded]
    elif verdicts and not (
        status is Status.FAILED or record.model == ORACLE or any(one.nothing_passed for one in verdicts)
    ):
        return None
    else:
        rows = [row for row in record.rows if row.is_counted and row.result != "PASS"]
    return next(filter(end.can_show, rows), None)
