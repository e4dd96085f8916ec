"""Says, before a run with --decide, about what its verdicts will take. The stored trials are the evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from panebench.analysis.forecast import Forecast, count_pairs_needed, forecast_pairs, forecast_spending
from panebench.analysis.measures import read_value
from panebench.analysis.sides import A, B, MatchedTasks, rows_of_side
from panebench.analysis.statistics import group_by_task
from panebench.decide.sequential_test import SequentialTest
from panebench.plan.plan import Plan
from panebench.plan.trial import Trial
from panebench.results.record import Row
from panebench.results.store import Store

_PARTS_OF_A_SIDE = ("profile", "harness", "config", "params", "model")
_TELLING_PAIRS = 30  # so many of the run's own pairs say more than other trials, as they show what is lent


@dataclass(frozen=True)
class Estimate:
    forecast: Forecast  # of the trials that are yet to be run
    basis: int  # the stored trials that it rests on
    is_capped: bool  # --max-trials would come first
    unseen_sides: tuple[str, ...]  # those with no stored trial, which it takes to be like the others
    unseen_measures: tuple[str, ...]  # those that no stored trial has, which it leaves out


class StoredSample:
    """The stored trials that are most like those of a plan, at its prices."""

    def __init__(self, plan: Plan, store: Store) -> None:
        stored = group_by_task(row for row in store.rows() if "replay" not in row.parts)
        self.own: dict[str, dict[str, list[Row]]] = {side.name: {} for side in plan.request.sides}  # by task
        self._similar: dict[str, list[Row]] = {}  # by task: of the same agent and model, but of no side
        for trial in plan.trials:
            rows = [trial.side.prices.repriced(row) for row in stored.get(trial.task.id, ())]
            self.own[trial.side.name][trial.task.id] = [row for row in rows if _is_of_side(row, trial)]
            of_model = [row for row in rows if row.model == trial.model.name]
            of_agent = [row for row in of_model if row.agent == trial.agent.name]
            self._similar.setdefault(trial.task.id, of_agent or of_model)

    def of_sides(self, a: str, b: str) -> dict[str, tuple[list[Row], list[Row]]]:
        """Return two sides' trials by task. Where neither has one, similar trials stand in for the first."""
        own = {task: (self.own[a][task], self.own[b][task] if a != b else []) for task in self._similar}
        return {task: both if any(both) else (self._similar[task], []) for task, both in own.items()}


def _is_of_side(row: Row, trial: Trial) -> bool:
    return row.has_parts({name: trial.known_parts.get(name, "") for name in _PARTS_OF_A_SIDE})


def estimate_decision(plan: Plan, store: Store, tests: Mapping[str, SequentialTest]) -> Estimate | None:
    """Estimate the rest of a run whose `tests` have had the stored pairs. None if nothing is stored."""
    settings, baseline = plan.request.options.deciding, plan.request.sides[0].name
    assert settings
    sample = StoredSample(plan, store)
    stored = {side: sample.of_sides(baseline, side) for side in tests}
    needed = [
        expect_pairs(test, stored[side], len(tests), settings.max_trials) for side, test in tests.items()
    ]
    done = _count_trials([len(test.pairs) for test in tests.values()])
    rows = [row for tasks in stored.values() for side in (A, B) for row in rows_of_side(side, tasks)]
    unseen = tuple(side for side, by_task in sample.own.items() if not any(by_task.values()))
    return make_estimate(_count_trials(needed) - done, settings.max_trials - done, rows, unseen, settings.on)


def expect_pairs(test: SequentialTest, stored: MatchedTasks, rivals: int, at_most: int) -> int:
    """Return about how many pairs the test will have had at its verdict, or `at_most` if none is in sight."""
    if test.verdict:
        return len(test.pairs)
    is_telling = len(test.pairs) >= _TELLING_PAIRS
    pairs = count_pairs_needed(test.measures) if is_telling else forecast_pairs(stored, test.criteria, rivals)
    return max(pairs or at_most, len(test.pairs) + 1)


def _count_trials(pairs: Sequence[int]) -> int:
    """Return the trials in so many pairs of each side. The sides share the baseline's."""
    return max(pairs) + sum(pairs)


def make_estimate(
    trials: int, limit: int, like: Sequence[Row], unseen_sides: Sequence[str], on: Sequence[str]
) -> Estimate | None:
    """Return the estimate for so many more trials, or as many as `limit` allows, that are like these."""
    distinct = list({row.trial or id(row): row for row in like}.values())
    if not distinct:
        return None
    forecast = forecast_spending(max(min(trials, limit), 0), distinct)
    unseen_measures = tuple(name for name in on if all(read_value(name, row) is None for row in distinct))
    return Estimate(forecast, len(distinct), trials > limit, tuple(unseen_sides), unseen_measures)
