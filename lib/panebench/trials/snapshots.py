"""Takes a trial's snapshots. One that fails costs the regrade, and never the grade."""

import os
from collections.abc import Sequence

from panebench.errors import RigError
from panebench.host.processes import ticks_now
from panebench.results.attempt import MOST_ORIGINALS, Files, Left
from panebench.results.contents import Contents
from panebench.sandbox.container import Container
from panebench.sandbox.layer import Layer
from panebench.sandbox.snapshot import GONE, Snapshot, Times, Unkept
from panebench.text import one_line
from panebench.trials.leftovers import leftover
from panebench.trials.redaction import all_secrets

_WITHHELD = ""  # in place of a hash


class Snapshots:
    """Made just before `setup`."""

    def __init__(self, container: Container, image: str, contents: Contents, secrets: Sequence[str]) -> None:
        self._container, self._contents, self._set_up_at = container, contents, ticks_now()
        self._secrets = [os.fsencode(secret) for secret in all_secrets(secrets)]
        self._layer = Layer(container, image, self._keep)
        self._start: tuple[Snapshot, Times] | str = "the agent never came up"

    def _keep(self, data: bytes) -> str:
        return _WITHHELD if any(secret in data for secret in self._secrets) else self._contents.keep(data)

    def _take(self) -> tuple[Snapshot, Times] | str:
        try:
            return self._layer.changes()
        except Unkept as unkept:
            return str(unkept)
        except (RigError, OSError) as error:
            return f"no snapshot could be taken ({one_line(str(error), 200)})"

    def note_start(self) -> None:
        self._start = self._take()

    def left(self, agent: range | None) -> Left:
        """`agent` has the ticks in which its own processes started. None: processes do not matter."""
        if isinstance(self._start, str):
            return Left(None, self._start)
        running = "" if agent is None else leftover(self._container, self._set_up_at, agent)
        if isinstance(taken := self._take(), str):
            return Left(None, taken)
        (start, times_before), (end, times) = self._start, taken
        outside = [f"{path} was written to" for path in times if times[path] != times_before.get(path)]
        gaps = [running, *outside, *_unrestorable(start, end)]
        return Left(Files(start, end, self._originals(start, end)), next(filter(None, gaps), ""))

    def _originals(self, start: Snapshot, end: Snapshot) -> Snapshot:
        """For the diff alone."""
        paths = sorted((path for path in end if path not in start), key=lambda path: path.count("/"))
        try:
            return self._layer.originals({path: end[path] for path in paths[:MOST_ORIGINALS]})
        except (Unkept, RigError, OSError):
            return {}


def _unrestorable(start: Snapshot, end: Snapshot) -> list[str]:
    found = []
    for path, entry in (*start.items(), *end.items()):
        if entry.form == "file" and entry.content == _WITHHELD:
            found.append(f"{one_line(path, 80)} held a secret")
        elif not entry.is_restorable and entry != start.get(path, GONE):
            kind = "had extended attributes" if entry.has_attributes else "was a socket or a device"
            found.append(f"{one_line(path, 80)} {kind}")
    return found
