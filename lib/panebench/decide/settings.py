"""The settings of `--decide`, which `bisect` uses too."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DecideSettings:
    margin: float = 0.1  # pass rates that differ by less than this are equivalent
    max_trials: int = 1000
    seed: int = 0  # fixes the order in which tasks are drawn
    shares: bool = True  # the other sides borrow the first side's replies while their requests are the same
