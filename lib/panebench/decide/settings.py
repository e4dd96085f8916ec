"""The settings of `--decide`, which `bisect` uses too."""

from collections.abc import Collection
from dataclasses import dataclass

from panebench.analysis.measures import COST, SCORE, TIME, TOKENS, Criteria, check_names
from panebench.errors import UsageError


@dataclass(frozen=True)
class DecideSettings(Criteria):
    max_trials: int = 1000
    seed: int = 0  # fixes the order in which tasks are drawn
    shares: bool = True  # the other sides borrow the first side's replies while their requests are the same

    @property
    def is_timed(self) -> bool:
        """Whether time is judged. Then no stored trial is reused, since it met another load."""
        return TIME in self.on

    def check(self, sides: int, *, selects_trials: bool) -> None:
        """Raise if --decide cannot work with so many sides, or because single trials are selected."""
        if sides < 2:
            example = "--config main,. or --agent mine.yaml@main,mine.yaml, or --sides FILE"
            raise UsageError(f"--decide needs two sides or more: {example}.")
        if self.max_trials < sides:
            raise UsageError(f"--max-trials {self.max_trials} is too few for one trial of each side.")
        if selects_trials:
            raise UsageError("--decide picks its own trials, from whole tasks. Name a task without a colon.")

    def check_measures(self, rules: Collection[str], *, has_scores: bool, has_oracle: bool) -> None:
        """Raise if the trials would lack a measure, given the rules of their tasks."""
        check_names(self.on, rules)
        if SCORE in self.on and not has_scores:
            raise UsageError('--on score: no selected task has checks with "points". Use --on pass.')
        if has_oracle and (COST in self.on or TOKENS in self.on):
            raise UsageError("--on: the oracle spends no tokens and no money. Name another --model.")
