"""Takes snapshots of a trial's container, and finds their gap: any state that restoring them would miss.

A snapshot that fails or has a gap only rules out a regrade. It never changes the grade.
"""

import os
from collections.abc import Collection, Iterator, Sequence
from itertools import chain

from panebench.errors import RigError
from panebench.host import stopping
from panebench.host.clock import awake_time
from panebench.plan.live import is_shell
from panebench.results.attempt import MAX_ORIGINALS, Contents, Files, FinalState
from panebench.sandbox import relay
from panebench.sandbox.container import KEEP_ALIVE, Container
from panebench.sandbox.layer import Layer
from panebench.sandbox.processes import ContainerProcess
from panebench.sandbox.snapshot import GONE, MAX_PATH_BYTES, WITHHELD, Entry, Mtimes, Snapshot, SnapshotError
from panebench.trials.redaction import all_secrets, redact, redacted_line

_RESTORED_TIMES = range(2**63)  # nanoseconds. Docker unpacks any other as 0.
_WRAPPER_LIFE = 10.0  # our own shell outlives its last snippet by a moment, and by seconds on a busy machine
_WRAPPER_COMMANDS = ("sh", "cat")
_SLEEP = "sleep 2147483647"  # what keeps the container up


class Snapshots:
    """One snapshot from before the first prompt, and one from before the checks."""

    def __init__(
        self,
        container: Container,
        image: str,
        contents: Contents,
        secrets: Sequence[str],
        *,
        any_size: bool = False,
    ) -> None:
        self._container = container
        self._contents = contents
        self._secrets = secrets
        self._secret_bytes = [os.fsencode(secret) for secret in all_secrets(secrets)]
        self._max_originals = None if any_size else MAX_ORIGINALS
        self._layer = Layer(container, image, self._store_content, any_size=any_size)
        self._start: tuple[Snapshot, Mtimes] | str = "the agent never came up"
        self._latest_end: Snapshot = {}
        self._by_checks: dict[str, int] | None = {}

    def take_start(self) -> None:
        self._start = self._take()

    def take_end(self, agent_ticks: range | None, *, for_a_diff: bool = True) -> FinalState:
        """Take the last snapshot, and return both with their gap. `for_a_diff` adds the image's versions.

        A running process is a gap, unless it started within `agent_ticks`. With None, no process is.
        """
        if isinstance(self._start, str):
            return FinalState(None, self._start)
        running = "" if agent_ticks is None else self._process_gap(agent_ticks)
        taken = self._take()
        if isinstance(taken, str):
            return FinalState(None, taken)
        (start, times_before), (end, times) = self._start, taken
        mounted = [f"{path} was written to" for path in times if times[path] != times_before.get(path)]
        gap = running or next(chain(mounted, self._file_gaps(start, end)), "")
        image = self._image_versions(start, end) if for_a_diff else {}
        self._latest_end = end
        return FinalState(
            Files(*map(self._mask_secrets, (start, end, image))), gap, by_checks=self._by_checks
        )

    def note_checks(self) -> None:
        """Note the files that a step's checks have changed since `take_end`, so they are not the agent's."""
        taken = self._take()
        if isinstance(taken, str) or isinstance(self._start, str) or self._by_checks is None:
            self._by_checks = None
            return
        start, before, after, noted = self._start[0], self._latest_end, taken[0], dict(self._by_checks)
        for path in before.keys() | after.keys():
            old, new = before.get(path), after.get(path)
            is_the_agents = old != start.get(path) and (old or GONE).changed != noted.get(path)
            if old != new and not (is_the_agents or self._names_a_secret(path, GONE)):
                noted[path] = (new or GONE).changed
        self._by_checks = noted

    def _take(self) -> tuple[Snapshot, Mtimes] | str:
        """Return how the container differs from its image, or else why that cannot be read."""
        try:
            return self._layer.changes()
        except SnapshotError as error:
            return str(error)
        except (RigError, OSError) as error:
            return f"no snapshot could be taken ({redacted_line(str(error), self._secrets, 200)})"

    def _process_gap(self, agent_ticks: range) -> str:
        """Name a running process that is neither ours nor the agent itself. Empty if there is none."""
        deadline = awake_time() + _WRAPPER_LIFE
        while processes := self._container.processes.list():
            commands = self._stray_commands(processes, agent_ticks)
            lasting = [command for command in commands if command not in _WRAPPER_COMMANDS]
            if not commands:
                return ""
            if lasting or awake_time() > deadline:
                return f"`{redacted_line((lasting or commands)[0], self._secrets, 60)}` still ran"
            stopping.sleep(0.01)
        return "we could not see the container's processes"

    def _stray_commands(self, processes: Collection[ContainerProcess], agent_ticks: range) -> list[str]:
        """List the commands that were left running. Ours, the agent and idle shells do not count."""
        inside = {process.pid for process in processes}
        own: set[int] = set()
        commands = []
        for process in sorted(processes, key=lambda process: (process.start_ticks, process.pid)):
            command = process.command  # empty if it has just ended
            has_stray_parent = process.parent in inside and process.parent not in own
            is_relay = process.name == relay.NAME and not process.parent
            if process.pid == 1:
                continue
            if process.start_ticks in agent_ticks or (is_shell(command) and not has_stray_parent):
                own.add(process.pid)
            elif command and not (is_relay or command.endswith(KEEP_ALIVE.text) or command == _SLEEP):
                commands.append(command)
        return commands

    def _file_gaps(self, start: Snapshot, end: Snapshot) -> Iterator[str]:
        """Yield a reason for each file that could not be restored as it was."""
        for path, entry in (*start.items(), *end.items()):
            if entry.is_withheld or self._names_a_secret(path, entry):
                fault = "held a secret"
            elif len(os.fsencode(path)) > MAX_PATH_BYTES:
                fault = f"was a path of more than {MAX_PATH_BYTES:,} bytes"
            elif entry.modified not in _RESTORED_TIMES:
                fault = "was dated before 1970 or after 2262"
            elif not entry.is_restorable and entry != start.get(path, GONE):
                fault = "had extended attributes" if entry.has_attributes else "was a socket or a device"
            else:
                continue
            yield f"{redacted_line(path, self._secrets, 80)} {fault}"

    def _image_versions(self, start: Snapshot, end: Snapshot) -> Snapshot:
        """Return what the image has at the paths that first changed after the start."""
        paths = sorted((path for path in end if path not in start), key=lambda path: path.count("/"))
        try:
            return self._layer.originals({path: end[path] for path in paths[: self._max_originals]})
        except (SnapshotError, RigError, OSError):
            return {}

    def _store_content(self, data: bytes) -> str:
        """Store a file's content and return its hash, unless it holds a secret."""
        return WITHHELD if self._holds_a_secret(data) else self._contents.keep(data)

    def _holds_a_secret(self, data: bytes) -> bool:
        return any(secret in data for secret in self._secret_bytes)

    def _names_a_secret(self, path: str, entry: Entry) -> bool:
        """Return whether a path, or the target of the link there, holds a secret."""
        return self._holds_a_secret(os.fsencode(path if entry.form == "file" else f"{path}\0{entry.content}"))

    def _mask_secrets(self, snapshot: Snapshot) -> Snapshot:
        """Return the snapshot with no secret in a path, or in a link's target."""
        masked = {}
        for path, entry in snapshot.items():
            if self._names_a_secret(path, entry):
                content = entry.content if entry.form == "file" else redact(entry.content, self._secrets)
                masked[redact(path, self._secrets)] = entry._replace(content=content)
            else:
                masked[path] = entry
        return masked
