"""The settings of `--decide`, which `bisect` uses too."""

from dataclasses import dataclass

from panebench.errors import UsageError


@dataclass(frozen=True)
class DecideSettings:
    margin: float = 0.1  # pass rates that differ by less than this are equivalent
    max_trials: int = 1000
    seed: int = 0  # fixes the order in which tasks are drawn
    shares: bool = True  # the other sides borrow the first side's replies while their requests are the same

    def check(self, sides: int, *, selects_trials: bool) -> None:
        """Raise if --decide cannot work with so many sides, or because single trials are selected."""
        if sides < 2:
            example = "--config main,. or --agent mine.yaml@main,mine.yaml, or --sides FILE"
            raise UsageError(f"--decide needs two sides or more: {example}.")
        if self.max_trials < sides:
            raise UsageError(f"--max-trials {self.max_trials} is too few for one trial of each side.")
        if selects_trials:
            raise UsageError("--decide draws the trials of whole tasks. Name a task without a colon.")
