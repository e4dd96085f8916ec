"""What there is for a plan: the stored trials that can be reused, and those that this run has added."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

from panebench.plan.plan import Plan
from panebench.plan.trial import Trial
from panebench.results.record import Row
from panebench.results.store import Store

if TYPE_CHECKING:  # a run with nothing to do never loads it
    from panebench.run.regrader import Regrader


@dataclass(frozen=True)
class Results:
    plan: Plan
    store: Store
    always: bool  # nothing is reused
    jobs: int
    rows: dict[str | None, Row] = field(default_factory=dict)  # by key
    regrader: "Regrader | None" = None

    @classmethod
    def read(cls, plan: Plan, store: Store, *, always: bool = False) -> Self:
        results = cls(plan, store, always, plan.request.options.jobs or 1)
        for trial in plan.trials:
            results.look_up(trial)
        return results

    def anew(self, plan: Plan) -> Self:
        return replace(self.read(plan, self.store, always=self.always), regrader=self.regrader)

    def look_up(self, trial: Trial) -> Row | None:
        """Its row, from the store if we have none yet."""
        if not (self.always or self.has(trial)) and (row := self.store.reusable(trial.key)):
            self.rows[trial.key] = row.model_copy(update={"cached": True})
        return self.rows.get(trial.key)

    def has(self, trial: Trial) -> bool:
        return trial.key in self.rows

    def are_reused(self, trials: Sequence[Trial]) -> bool:
        return all((row := self.rows.get(trial.key)) and row.cached for trial in trials)

    def foreseen(self) -> list[Trial]:
        """What set-up must provide for. --decide may draw any task on any side."""
        if not self.plan.request.options.deciding:
            return self.missing()
        twins = {side.name for _, side in self.plan.identical_sides()}
        return [trial for trial in self.plan.trials if trial.side.name not in twins]

    def would_regrade(self, trial: Trial) -> bool:
        return not self.has(trial) and self.regrader is not None and self.regrader.covers(trial)

    def missing(self) -> list[Trial]:
        """Those that need an attempt."""
        return [trial for trial in self.ungraded() if not self.would_regrade(trial)]

    def ungraded(self) -> list[Trial]:
        """One for each key: two agents with the same files share their trials."""
        firsts: dict[object, Trial] = {}
        for trial in self.plan.trials:
            if not self.has(trial):
                firsts.setdefault(trial.key or id(trial), trial)
        return list(firsts.values())
