"""Narrows a suite to the tasks that the user asked for."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from panebench.errors import UsageError, did_you_mean
from panebench.specs.task import TIERS, Task


@dataclass(frozen=True)
class Selection:
    """A task must pass every filter, and any one value of a filter will do."""

    ids: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    tiers: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    no_net: bool = False

    def of(self, tasks: Sequence[Task]) -> list[Task]:
        filters: list[tuple[str, Sequence[str], Callable[[Task], Iterable[str]]]] = [
            ("task", self.ids + self.only, lambda task: [task.id]),
            ("tier", [tier.lower() for tier in self.tiers], lambda task: [task.tier]),
            ("category", self.categories, lambda task: [task.category]),
            ("tag", self.tags, lambda task: task.tags),
        ]
        chosen = [task for task in tasks if not (self.no_net and task.net)]
        for noun, patterns, values_of in filters:
            if patterns:
                known = (
                    set(TIERS) if noun == "tier" else {value for task in tasks for value in values_of(task)}
                )
                wanted = _expand(noun, patterns, known)
                chosen = [task for task in chosen if wanted.intersection(values_of(task))]
        if not chosen:
            raise UsageError("no task is selected. `list` shows the suite; loosen the filters.")
        return chosen


def _expand(noun: str, patterns: Sequence[str], known: set[str]) -> set[str]:
    wanted: set[str] = set()
    for pattern in patterns:
        found = {pattern} if pattern in known else {value for value in known if fnmatchcase(value, pattern)}
        if not found:
            listed = f" There are: {', '.join(sorted(known)) or 'none'}." if len(known) <= 20 else ""
            raise UsageError(f'unknown {noun} "{pattern}".{did_you_mean(pattern, known) or listed}')
        wanted |= found
    return wanted
