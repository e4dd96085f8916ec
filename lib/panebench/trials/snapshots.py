"""Takes a trial's snapshots. One that fails costs the regrade, and never the grade."""

import os
from collections.abc import Collection, Iterator, Sequence
from itertools import chain

from panebench.errors import RigError
from panebench.host import stopping
from panebench.host.clock import awake_time
from panebench.host.processes import Process, ticks_now
from panebench.plan.live import is_shell
from panebench.results.attempt import MAX_ORIGINALS, Contents, Files, FinalState
from panebench.sandbox.container import KEEP_ALIVE, Container
from panebench.sandbox.layer import Layer
from panebench.sandbox.snapshot import (
    GONE,
    MAX_PATH_BYTES,
    WITHHELD,
    Entry,
    Mtimes,
    Snapshot,
    SnapshotError,
    is_too_long,
)
from panebench.trials.redaction import all_secrets, redact, redacted_line

_RESTORED_TIMES = range(2**63)  # nanoseconds. Docker unpacks any other as 0.


class Snapshots:
    """Made just before `setup`."""

    def __init__(self, container: Container, image: str, contents: Contents, secrets: Sequence[str]) -> None:
        self._container, self._contents, self._set_up_at = container, contents, ticks_now()
        self._secrets, self._spellings = secrets, [os.fsencode(secret) for secret in all_secrets(secrets)]
        self._layer = Layer(container, image, self._keep)
        self._start: tuple[Snapshot, Mtimes] | str = "the agent never came up"

    def _holds_a_secret(self, data: bytes) -> bool:
        return any(spelling in data for spelling in self._spellings)

    def _keep(self, data: bytes) -> str:
        return WITHHELD if self._holds_a_secret(data) else self._contents.keep(data)

    def _take(self) -> tuple[Snapshot, Mtimes] | str:
        try:
            return self._layer.changes()
        except SnapshotError as unkept:
            return str(unkept)
        except (RigError, OSError) as error:
            return f"no snapshot could be taken ({redacted_line(str(error), self._secrets, 200)})"

    def note_start(self) -> None:
        self._start = self._take()

    def left(self, agent: range | None, *, for_a_diff: bool = True) -> FinalState:
        """`agent` has the ticks in which its own processes started. None: processes do not matter."""
        if isinstance(self._start, str):
            return FinalState(None, self._start)
        running = "" if agent is None else self._running(agent)
        if isinstance(taken := self._take(), str):
            return FinalState(None, taken)
        (start, times_before), (end, times) = self._start, taken
        outside = [f"{path} was written to" for path in times if times[path] != times_before.get(path)]
        gap = next(filter(None, chain([running], outside, self._unrestorable(start, end))), "")
        image = self._originals(start, end) if for_a_diff else {}
        return FinalState(Files(*map(self._masked, (start, end, image))), gap)

    def _running(self, agent: range) -> str:
        if (command := leftover(self._container, self._set_up_at, agent)) is None:
            return "we could not see the container's processes"
        return command and f"`{redacted_line(command, self._secrets, 60)}` still ran"

    def _originals(self, start: Snapshot, end: Snapshot) -> Snapshot:
        paths = sorted((path for path in end if path not in start), key=lambda path: path.count("/"))
        try:
            return self._layer.originals({path: end[path] for path in paths[:MAX_ORIGINALS]})
        except (SnapshotError, RigError, OSError):
            return {}

    def _unrestorable(self, start: Snapshot, end: Snapshot) -> Iterator[str]:
        for path, entry in (*start.items(), *end.items()):
            if entry.is_withheld or self._names_a_secret(path, entry):
                fault = "held a secret"
            elif is_too_long(path):
                fault = f"was a path of more than {MAX_PATH_BYTES:,} bytes"
            elif entry.modified not in _RESTORED_TIMES:
                fault = "was dated before 1970 or after 2262"
            elif not entry.is_restorable and entry != start.get(path, GONE):
                fault = "had extended attributes" if entry.has_attributes else "was a socket or a device"
            else:
                continue
            yield f"{redacted_line(path, self._secrets, 80)} {fault}"

    def _names_a_secret(self, path: str, entry: Entry) -> bool:
        return self._holds_a_secret(os.fsencode(path if entry.form == "file" else f"{path}\0{entry.content}"))

    def _masked(self, snapshot: Snapshot) -> Snapshot:
        """With no secret in a name, or in a link's target."""
        masked = {}
        for path, entry in snapshot.items():
            if self._names_a_secret(path, entry):
                content = entry.content if entry.form == "file" else redact(entry.content, self._secrets)
                masked[redact(path, self._secrets)] = entry._replace(content=content)
            else:
                masked[path] = entry
        return masked


_PATIENCE = 10.0  # our own shell outlives its last snippet by a moment, and by seconds on a busy machine
_PASSING = ("sh", "cat")
_RELAY = " -I -"  # how its command ends


def leftover(container: Container, set_up_at: int, agent: range) -> str | None:
    """Its command, or nothing. None if we cannot see. The agent's own started in the ticks of `agent`."""
    deadline = awake_time() + _PATIENCE
    while processes := container.processes():
        commands = {process: process.command for process in _strangers(processes, container.init, agent)}
        left = [
            process
            for process, command in commands.items()
            if command
            and not (command.endswith(_RELAY) and process.start_ticks <= set_up_at)
            and not _keeps_alive(command)
        ]
        lasting = [process for process in left if commands[process] not in _PASSING]
        if not left:
            return ""
        if lasting or awake_time() > deadline:
            return commands[(lasting or left)[0]]
        stopping.sleep(0.01)
    return None


def _keeps_alive(command: str) -> bool:
    return command.endswith(KEEP_ALIVE.text) or command == "sleep 2147483647"


def _strangers(processes: Collection[Process], init: Process | None, agent: range) -> list[Process]:
    """A shell that waits for the next command of the agent, or of an exec, is no stranger. An orphan is."""
    inside = {process.pid for process in processes}
    own: set[int] = set()
    for process in sorted(processes, key=lambda process: (process.start_ticks, process.pid)):
        is_held = process.parent in own or process.parent not in inside
        if process != init and (process.start_ticks in agent or (is_held and is_shell(process))):
            own.add(process.pid)
    return [process for process in processes if process.pid not in own and process != init]
