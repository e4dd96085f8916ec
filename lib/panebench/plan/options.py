"""What the user asked for, once flags and configuration are read.

Two of the options have logic of their own: the filters that select tasks, and the price of tokens.
"""

import fnmatch
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from panebench.decide.settings import DecideSettings
from panebench.errors import UsageError, did_you_mean
from panebench.models.endpoint import ORACLE, Endpoint
from panebench.results.record import Row, Usage
from panebench.results.transcript import Tokens
from panebench.specs.task import TIERS, Task


@dataclass(frozen=True)
class Selection:
    """The filters on tasks. A task must pass every filter, and any one value of a filter will do."""

    ids: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    tiers: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    no_net: bool = False
    other_words: tuple[str, ...] = ()  # what else an unknown id may be a typo of

    def select(self, tasks: Sequence[Task]) -> list[Task]:
        """Return the tasks that pass the filters. Raise if there are none, or if a value matches nothing."""
        ids = self._expand("task", self.ids + self.only, {task.id for task in tasks}, tasks)
        tiers = self._expand("tier", [tier.lower() for tier in self.tiers], TIERS, tasks)
        categories = self._expand("category", self.categories, {task.category for task in tasks}, tasks)
        tags = self._expand("tag", self.tags, {tag for task in tasks for tag in task.tags}, tasks)
        chosen = [
            task
            for task in tasks
            if (not ids or task.id in ids)
            and (not tiers or task.tier in tiers)
            and (not categories or task.category in categories)
            and (not tags or tags.intersection(task.tags))
            and not (self.no_net and task.net)
        ]
        if not chosen:
            raise UsageError("no task is selected. `list` shows the suite; loosen the filters.")
        return chosen

    def _expand(
        self, noun: str, patterns: Sequence[str], known: Collection[str], tasks: Sequence[Task]
    ) -> set[str]:
        """Return the known values that match a pattern. Raise for a pattern that matches none."""
        wanted: set[str] = set()
        for pattern in patterns:
            found = {pattern} if pattern in known else set(fnmatch.filter(known, pattern))
            if not found:
                listed = f" There are: {', '.join(sorted(known)) or 'none'}." if len(known) <= 20 else ""
                hint = self._suggest(pattern, tasks) or did_you_mean(pattern, known) or listed
                raise UsageError(f'unknown {noun} "{pattern}".{hint}')
            wanted |= found
        return wanted

    def _suggest(self, word: str, tasks: Sequence[Task]) -> str:
        """Suggest what a bare word on the command line was meant to be, if it is no task's id."""
        if word not in self.ids:
            return ""
        meanings = {
            f"--category {word}": any(task.category == word for task in tasks),
            f"--tier {word}": word in TIERS,
            f"--suite {word}": os.path.exists(word),
            "panebench --version": word == "version",
        }
        for meant, fits in meanings.items():
            if fits:
                return f" Did you mean `{meant}`?"
        return did_you_mean(word, [*self.other_words, *(task.id for task in tasks)])


@dataclass(frozen=True)
class Attachment:
    """Where a live agent is."""

    target: str = "hh-house:2"
    container: str = "hack-house"
    tmux_socket: str | None = None
    user: str = ""


@dataclass(frozen=True)
class Price:
    """Dollars for a million tokens."""

    input: float
    output: float
    cached: float | None = None  # for input read from the server's cache; none: the same as other input

    @property
    def rates(self) -> tuple[float, float, float]:
        """For tokens in, out, and read from the cache."""
        return self.input, self.output, self.input if self.cached is None else self.cached


@dataclass(frozen=True)
class Limits:
    """What a run may spend."""

    cost: float | None = None
    tokens: int | None = None

    @property
    def flags(self) -> list[str]:
        """The flags that set a limit in this run."""
        return [f"--max-{name}" for name, limit in vars(self).items() if limit is not None]


@dataclass(frozen=True)
class Options:
    suite: tuple[Path, ...] = (Path("specs"),)
    selection: Selection = field(default_factory=Selection)
    models: tuple[str, ...] = ()  # none: the default
    endpoint: Endpoint | None = None  # none: the local Ollama
    key_env: str | None = None
    needs_keys: bool = True  # this process may ask the servers
    model_id: str | None = None
    agents: tuple[str, ...] = ()
    configs: tuple[str, ...] = ()  # each a revision, "." or "none"
    implies_configs: bool = True  # for sides at different revisions that name none
    sides: Path | None = None  # a file that names them; the fields above are then its defaults
    harness: tuple[str, ...] = ()
    attachment: Attachment | None = None
    repeats: int = 1
    timeout: float | None = None
    jobs: int | None = None  # none: one, or on a cluster as many as it has threads
    cluster: str | None = None  # a Dask scheduler's address
    image: str | None = None
    results: Path = Path("results")
    price: Price | None = None  # none: looked up
    limits: Limits = field(default_factory=Limits)
    deciding: DecideSettings | None = None
    ablates: bool = False  # then `deciding` is about the sections of a file, on one side
    replay: str | None = None  # RECORD or RECORD:SIDE


@dataclass(frozen=True)
class Prices:
    """The prices that apply to a side. No key holds them. `trials/price_list.py` looks up listed ones."""

    url: str | None  # the server whose listed prices apply. None: the list does not apply
    given: Price | None = None

    def repriced(self, row: Row) -> Row:
        """Return a stored row with the cost that this run shows: at --price, as stored, or none."""
        if not row.usage or row.model == ORACLE or (not self.given and (self.url or row.usage.cost is None)):
            return row
        paid = self._given_cost(row.borrowed.paid) if row.borrowed else None
        cold = None if row.usage.inherited_tokens is None else self._given_cost(row.usage, is_cold=True)
        return with_costs(row, self._given_cost(row.usage), cold, paid)

    def _given_cost(self, usage: Usage, *, is_cold: bool = False) -> float | None:
        """Return the cost of that usage at --price, or its `cold_cost`. None if it is unknown."""
        if not self.given or usage.input_tokens is None or usage.output_tokens is None:
            return None
        output, cached = usage.output_tokens, usage.cached_tokens or 0
        if is_cold:
            output, cached = output + usage.unreported_tokens, cached - (usage.inherited_tokens or 0)
        return cost_at(self.given, Tokens(input=usage.input_tokens, output=output, cached=cached))


def clamp_tokens(tokens: Tokens) -> Tokens:
    """Return counts of which none is negative and no part exceeds its whole. A server can report anything."""
    whole = max(tokens.input, 0)
    cached = min(max(tokens.cached, 0), whole)
    written = min(max(tokens.cache_written, tokens.cache_written_1h, 0), whole - cached)
    return Tokens(
        input=whole,
        output=max(tokens.output, 0),
        cached=cached,
        cache_written=written,
        cache_written_1h=min(max(tokens.cache_written_1h, 0), written),
    )


def cost_at(price: Price, tokens: Tokens) -> float:
    """Return the dollars that these tokens cost at a price that the user gave."""
    tokens = clamp_tokens(tokens)
    for_input, for_output, for_cached = price.rates
    input_cost = (tokens.input - tokens.cached) * for_input + tokens.cached * for_cached
    return round((input_cost + tokens.output * for_output) / 1e6, 12)


def with_costs(row: Row, whole: float | None, cold: float | None, paid: float | None) -> Row:
    """Return the row with the cost of all its calls, that from a cold cache, and that of the unlent calls."""
    usage = row.usage and row.usage.model_copy(update={"cost": whole, "cold_cost": cold})
    borrowed = row.borrowed
    if borrowed:
        borrowed = borrowed.model_copy(update={"paid": borrowed.paid.model_copy(update={"cost": paid})})
    return row.model_copy(update={"usage": usage, "borrowed": borrowed})
