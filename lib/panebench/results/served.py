"""Keeps trials apart whose replies named different models, although their keys have the same weights.

A server that gives no digest can change its weights, and the only sign is the `model` in its replies. A
command holds on to the first name that it meets for a model, in a stored trial or a fresh one. A file has
the name that a server gave last, so the next command reuses only the trials that had that one.
"""

import json
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from panebench.results.record import Row
from panebench.values import digest

Served = Sequence[tuple[str, str]]  # an API and the model that its replies named, the latest last
_Scope = tuple[str, str]  # a hash of the model, and the API or the agent whose replies must all name the same


class ServedModels:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._held: dict[_Scope, str] = {}
        self._lock = threading.Lock()

    def admit_stored(self, row: Row, served: Served) -> str | None:
        """Take a stored trial into this command, or return the name that makes it out of date."""
        names = _names_by_scope(row, served)
        with self._lock:
            for scope, name in names:
                current = self._held.get(scope) or self._latest.get(scope, name)
                if current != name:
                    return current
            self._held.update(names)
        return None

    def admit_fresh(self, row: Row, served: Served) -> tuple[str, str] | None:
        """Take a fresh trial into this command, or return the earlier name and its own if they differ."""
        names = _names_by_scope(row, served)
        with self._lock:
            held = dict(self._held)
            for scope, name in names:
                if held.setdefault(scope, name) != name:
                    self._remember(dict(names))
                    return held[scope], name
            # A trial that began before a change may end after it, and must not bring the old name back.
            self._remember({scope: name for scope, name in names if scope not in self._held})
            self._held = held
        return None

    @cached_property
    def _latest(self) -> dict[_Scope, str]:
        """The name that a server gave last in each scope, as the file has it."""
        latest = {}
        with suppress(OSError):
            for line in self._file.read_bytes().splitlines():
                with suppress(ValueError, TypeError):
                    model, within, name = map(str, json.loads(line))
                    latest[model, within] = name
        return latest

    def _remember(self, names: dict[_Scope, str]) -> None:
        """Append the names that are new. A name that they replace is replaced for every API and agent."""
        news = {scope: name for scope, name in names.items() if self._latest.get(scope) != name}
        successors = {(scope[0], self._latest.get(scope)): name for scope, name in news.items()}
        for scope, name in self._latest.items():
            if scope not in names and (scope[0], name) in successors:
                news[scope] = successors[scope[0], name]
        if not news:
            return
        self._latest.update(news)
        lines = [json.dumps([*scope, name]) for scope, name in news.items()]
        with suppress(OSError):  # to store the trial will fail too, and say why
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with self._file.open("a", encoding="ascii") as file:
                file.write("\n" + "\n".join(lines))  # the last line may be torn


def _names_by_scope(row: Row, served: Served) -> list[tuple[_Scope, str]]:
    """Pair each name with each scope that it counts in.

    A server may spell one model differently in each API. So two agents are compared only within an API.
    """
    if not served or "replay" in row.parts:
        return []
    model = digest([row.parts.get(part) for part in ("model", "weights", "context", "server")])
    agent = digest([row.parts.get(part) for part in ("profile", "harness")])
    return [((model, within), name) for api, name in served for within in (api, agent)]
