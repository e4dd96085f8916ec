"""The store: one immutable folder for each graded trial, named by its key. It is the only state.

trials/KEY/            graded, and reused
aside/KEY/WHY-TRIAL/   replaced
aside/KEY.by           which `run -a` or `forget` replaced the last of them
aside/pruned           the trials that `prune` has removed: see `pruned.py`
ungraded/TRIAL/        an ERROR or a SKIP, kept for its recording, or for a verdict that outlasts it
partial/               being written
contents/HASH          the files of snapshots
contexts/              the context lengths that servers have told
contexts/served        the model that each server's replies named last: see `served.py`
attempts/              which trial holds each attempt: see `lookup.py`
audits/                the results of `audit`

The root may be a folder of the user's. Our mark is the name: a key, a trial's id or an owner. Nothing with
another name is moved, overwritten or removed.

Nothing is flushed to disk. A killed run cannot tear a rename, and a trial that a power cut tears is found
out by its sizes or its JSON, and runs again.
"""

import errno
import json
import os
import re
import secrets
import shutil
import stat
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path

from panebench.errors import FatalRigError
from panebench.host import ownership
from panebench.host.locks import locked
from panebench.results.attempt import Attempt, Contents, DamagedSnapshot, Finding, Findings, unpack_attempt
from panebench.results.pruned import Mark, key_in_any_image, read_marks
from panebench.results.record import Row
from panebench.results.served import Served, ServedModels
from panebench.results.transcript import Transcript
from panebench.text import one_line

FORMAT = 1  # of a stored trial. Records have their own, so raising this leaves them readable.
ROW, RECORDING, TRANSCRIPT, MESSAGES = "row.json", "pane.cast", "transcript.json", "messages.json"
EXCHANGE, FINDINGS, SNAPSHOT = "exchange.jsonl.gz", "findings.json", "snapshot.json.gz"
TRIAL_FILES = (ROW, RECORDING, TRANSCRIPT, MESSAGES, EXCHANGE, FINDINGS, SNAPSHOT)
_LOCK = re.compile(r"[0-9a-f]{32}\.lock")
_PARTIAL = re.compile(r"[0-9a-f]{8}-\d+-\d+-(\w+)")  # its owner, and an id
_RANDOM_ID = re.compile(r"[0-9a-f]{26}|[0-9a-f]{16}")  # a trial's, or an audit's
_DAY = 86400  # no run on another machine takes so long to write a trial


@dataclass(frozen=True)
class Finished:
    """A trial that has ended, with all that is kept of it."""

    row: Row
    transcript: Transcript = field(default_factory=Transcript)
    files: Mapping[str, bytes] = field(default_factory=dict)
    attempt: Attempt | None = None
    contents: Sequence[bytes] = ()  # of its snapshots, if they come from another machine
    ends_run: bool = False  # an ERROR that every later trial would meet too
    is_rig_fault: bool = False  # an ERROR that is not this task's alone
    out_of_budget: str | None = None  # why no later trial may start


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.contents = Contents(root / "contents")
        self.marks_file = root / "aside" / "pruned"
        self._trials = os.path.join(root, "trials")
        self.command = secrets.token_hex(6)  # an id of this command, which has one store
        self.served = ServedModels(root / "contexts" / "served")
        self.notes: dict[str, None] = {}  # messages for the user, each once

    def folder(self, key: str) -> str:
        return f"{self._trials}/{key}"

    def reusable(self, key: str | None) -> Row | None:
        """Return the stored trial with this key, unless the server has named another model since.

        Any grade counts. To run only a TIMEOUT again would give failures alone a second try.
        """
        row, served = self._read_graded(key) if key else (None, ())
        if row and (current := self.served.admit_stored(row, served)):
            change = f'The replies for {one_line(row.model)} now name "{one_line(current, 200)}".'
            self.notes[f"{change} Stored trials that had another model run again, and are kept aside."] = None
            return None
        return row

    def _read_graded(self, key: str) -> tuple[Row | None, Served]:
        """Read a key's folder, and give its row only if that has this key and a grade."""
        row, served = self._read_with_served(self.folder(key))
        return row if row and row.key == key and row.graded else None, served

    def _read_row(self, folder: str | Path) -> Row | None:
        return self._read_with_served(folder)[0]

    def _read_with_served(self, folder: str | Path) -> tuple[Row | None, Served]:
        """Return a folder's row, unless it is damaged or newer, and the models that its replies named."""
        problem = "damaged"
        try:
            with open(f"{folder}/{ROW}", "rb") as file:
                data = json.loads(file.read())
            if data["format"] != FORMAT:
                problem = "from a newer panebench"
            elif all(os.stat(f"{folder}/{name}").st_size == size for name, size in data["sizes"].items()):
                served = [(str(api), str(name)) for api, name in data.get("served", ())]
                return Row.model_validate(data["row"]), served
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            if not os.path.lexists(folder):
                return None, ()
        self.notes[f"A stored trial is {problem}. It runs again, and is kept aside."] = None
        return None, ()

    def transcript(self, key: str) -> Transcript:
        return Transcript.try_read(Path(self.folder(key), TRANSCRIPT)) or Transcript()

    def rows(self) -> Iterator[Row]:
        """Yield the current graded trial of each key."""
        with suppress(OSError):
            yield from filter(None, (self._read_graded(key)[0] for key in os.listdir(self._trials)))

    def every_row(self) -> Iterator[Row]:
        """Yield all stored trials, also those that are set aside or ungraded."""
        folders = chain(*map(self.root.glob, ("trials/*/", "ungraded/*/", "aside/*/*/")))
        return filter(None, map(self._read_row, folders))

    def ungraded(self) -> dict[str, Row]:
        """Return the latest ERROR or SKIP of each key. A trial's id starts with its time."""
        rows = map(self._read_row, sorted(self.root.glob("ungraded/*/")))
        return {row.key: row for row in rows if row and not row.graded}

    def recording(self, row: Row) -> Path | None:
        folder = self.folder_of(row)
        return folder / RECORDING if folder and (folder / RECORDING).is_file() else None

    def exchange(self, row: Row) -> bytes | None:
        """Return the trial's stored model calls, or None if they are not kept."""
        if not (folder := self.folder_of(row)):
            return None
        try:
            return (folder / EXCHANGE).read_bytes()
        except OSError:
            return b"" if row.usage and not row.usage.calls else None

    def findings(self, row: Row) -> tuple[Finding, ...] | None:
        """Return what the trial's checks found, or None if that is not kept."""
        kept = self._read_findings(row)
        return kept.findings if kept else None

    def rule_findings(self, row: Row) -> Mapping[str, Finding]:
        """Return what each of the trial's rules found, by its name, as far as that is kept."""
        kept = self._read_findings(row) if row.rules else None
        return kept.rules if kept else {}

    def _read_findings(self, row: Row) -> Findings | None:
        folder = self.folder_of(row)
        return Findings.try_read(folder / FINDINGS) if folder else None

    def attempt(self, row: Row) -> Attempt | None:
        """Return the trial's attempt, or None if it is not kept. Raises `DamagedSnapshot`."""
        folder = self.folder_of(row)
        try:
            return unpack_attempt((folder / SNAPSHOT).read_bytes()) if folder else None
        except FileNotFoundError:
            return None
        except OSError as error:
            raise DamagedSnapshot(f"its snapshot cannot be read: {error.strerror}") from None

    def folder_of(self, row: Row) -> Path | None:
        """Return the folder of this very trial, which may have been set aside since."""
        if not re.fullmatch(r"\w+/\w+", f"{row.key}/{row.trial}"):  # a record may come from anyone
            return None
        folders = [Path(self.folder(row.key)), self.root / "ungraded" / row.trial]
        for folder in chain(folders, (self.root / "aside" / row.key).glob(f"*-{row.trial}")):
            if (found := self._read_row(folder)) and found.trial == row.trial:
                return folder
        return None

    def put(self, finished: Finished, *, force: bool = False, always_keeps: bool = False) -> Row:
        """Store a trial, and return the row that now stands for its key: an earlier one, unless `force`."""
        row = finished.row
        try:
            if not row.graded:
                if finished.files or always_keeps:
                    _move_if_free(self._write_partial(finished, row), self.root / "ungraded" / row.trial)
                return row
            target = Path(self.folder(row.key))
            forced = (force and target.exists()) or any((self.root / "aside" / row.key).glob("forced-*"))
            prune_id = self._prune_ids.get(row.key) or self._prune_ids.get(key_in_any_image(row.parts), "")
            forced |= bool(prune_id)
            by = self.command if force else self.forcer(row.key) or prune_id or row.forced_by
            row = row.model_copy(update={"forced": forced or row.forced, "forced_by": by})
            partial = self._write_partial(finished, row)
            while not _move_if_free(partial, target):
                if not force and (first := self.reusable(row.key)):
                    _move_if_free(partial, self.root / "aside" / row.key / f"second-{row.trial}")
                    return first
                self.set_aside(row.key, "forced" if force else "invalid")
        except OSError as error:
            raise FatalRigError(f"the store {self.root} cannot be written: {error.strerror}.") from None
        return row

    def forcer(self, key: str) -> str:
        """Return the id of the `run -a`, `forget` or `prune` that last took this key's result away."""
        with suppress(OSError):
            return (self.root / "aside" / f"{key}.by").read_text()
        return self._prune_ids.get(key, "")

    @cached_property
    def marks(self) -> list[Mark]:
        return read_marks(self.marks_file)

    @cached_property
    def _prune_ids(self) -> dict[str, str]:
        """By key, the id of the command that took a pruned trial's result away."""
        return {mark.key: mark.by for mark in self.marks}

    def _write_partial(self, finished: Finished, row: Row) -> Path:
        """Write a trial's files to a new folder under partial/, and return that."""
        files = {**finished.files, TRANSCRIPT: finished.transcript.model_dump_json().encode()}
        if finished.attempt:
            files[SNAPSHOT] = finished.attempt.packed()
        for content in finished.contents:
            self.contents.keep(content)
        sizes = {name: len(data) for name, data in files.items()}
        head = {"format": FORMAT, "sizes": sizes, "served": finished.transcript.served}
        files[ROW] = json.dumps(head | {"row": row.model_dump(mode="json")}).encode()
        partial = self.root / "partial" / f"{ownership.current_owner()}-{row.trial}"
        try:
            partial.mkdir(parents=True)
            for name, data in files.items():
                (partial / name).write_bytes(data)
        except OSError:
            shutil.rmtree(partial, ignore_errors=True)
            raise
        return partial

    def set_aside(self, key: str, why: str) -> None:
        """Move a key's trial to aside/, where it is not reused."""
        row = self._read_row(self.folder(key))
        name = f"{why}-{row.trial if row else secrets.token_hex(8)}"
        with suppress(FileNotFoundError):  # another run was quicker
            while not _move_if_free(Path(self.folder(key)), self.root / "aside" / key / name):
                name = f"again-{name}"
            if why == "forced":
                (self.root / "aside" / f"{key}.by").write_text(self.command)

    @contextmanager
    def claim(self, key: str) -> Iterator[None]:
        """Lock a key, so that two runs do not pay for the same trial. `put` is safe without it."""
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(self.root / "partial" / f"{key}.lock"))
            except OSError as error:
                raise FatalRigError(f"the store {self.root} cannot be written: {error.strerror}.") from None
            yield

    def remove_partials(self) -> int:
        """Remove what dead runs left half written. The folder may hold the user's files too."""
        removed = 0
        for path in (self.root / "partial").glob("*"):
            with suppress(OSError):
                found = path.lstat()
                if _LOCK.fullmatch(path.name) and stat.S_ISREG(found.st_mode) and not found.st_size:
                    with locked(path, wait=False):  # to release it is to remove it
                        continue
                if _is_abandoned(path):
                    shutil.rmtree(path)  # which refuses a file or a link
                    removed += 1
        return removed


def _move_if_free(source: Path, target: Path) -> bool:
    """Rename a folder. Return False if the target is taken."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        source.rename(target)
    except OSError as error:
        if error.errno in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOTDIR):
            return False
        raise
    return True


def _is_abandoned(path: Path) -> bool:
    """Return whether this folder under partial/ is one that a dead run of ours left."""
    if not (name := _PARTIAL.fullmatch(path.name)):
        return False
    if (alive := ownership.is_alive(path.name)) is not None:
        return not alive
    # This boot's hash proves a name ours. Another boot's could be a date, so the random id must fit too.
    return bool(_RANDOM_ID.fullmatch(name[1])) and time.time() - path.lstat().st_mtime > _DAY
