"""Decides which trials can be graded from a stored attempt, and grades them.

What keeps a trial from that must not hang on its result. So it is found out for the whole task, or it holds
for every attempt of that task on that side.
"""

import dataclasses
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from panebench.errors import RigError, TaskError
from panebench.host import stopping
from panebench.plan.trial import Trial, attempt_key
from panebench.results.attempt import DamagedSnapshot
from panebench.results.lookup import AttemptIndex, AttemptPointer
from panebench.results.store import EXCHANGE, FINDINGS, MESSAGES, RECORDING, Finished, Store
from panebench.run.results import Results
from panebench.sandbox.container import Container, Sandbox, fresh_container
from panebench.text import counted, one_line
from panebench.trials import preparation
from panebench.trials.grade import finish_without_running, skip_reason
from panebench.trials.regrading import find_regrade_obstacle, known_regrade_obstacle, regrade


@dataclass(frozen=True)
class Fate:
    """Of a trial that has no grade, but an attempt."""

    why_not: str = ""  # it is not regraded
    is_forced: bool = False  # the attempt itself is the cause, so its rerun is a second try
    is_shared: bool = False  # and so for its whole family

    @property
    def told(self) -> str:
        if not self.why_not:
            return "would be regraded with no model call, since only the last checks changed"
        return f"would run again{', as a forced rerun' * self.is_forced}, with no regrade: {self.why_not}"


class Regrader:
    def __init__(self, store: Store, stack: ExitStack, *, always: bool = False, tries: bool = True) -> None:
        """Unless it `tries` each task's solution, it starts nothing, and may promise too much."""
        self._store, self._always, self._tries = store, always, tries
        self._attempts = AttemptIndex(store)
        self._family = cache(self._attempts.family)  # as it was before this run
        self._has_any = self._attempts.folder.is_dir()
        self._fates: dict[str | None, Fate | None] = {}
        self._objections: dict[tuple[str, str | None], str | None] = {}
        self._voided: set[str] = set()
        self._lock = threading.Lock()
        self._cores = len(os.sched_getaffinity(0))
        self._removers = stack.enter_context(ThreadPoolExecutor(self._cores))

    def covers(self, trial: Trial) -> bool:
        return self.fate(trial) == Fate()

    def fate(self, trial: Trial) -> Fate | None:
        if trial.key not in self._fates:
            pointer = self._pointer(trial)
            self._fates[trial.key] = self._decide(trial, pointer) if pointer else None
        return self._fates[trial.key]

    def survey(self, trials: Sequence[Trial], say: Callable[[str], None]) -> None:
        """Tries their tasks' solutions side by side."""
        waiting = {
            (trial.task.id, trial.image): trial
            for trial in reversed(trials)
            if (pointer := self._pointer(trial)) and not self._plain_fate(trial, pointer)
        }
        if waiting:
            say(f"Only the checks of {counted(len(waiting), 'task')} changed. Trying the solutions.")
            with ThreadPoolExecutor(self._cores) as pool:
                list(pool.map(self._objection, waiting.values()))

    def _pointer(self, trial: Trial) -> AttemptPointer | None:
        key = attempt_key(trial) if self._has_any else None
        pointer = key and self._family(key.family).get(key.draw)
        return pointer if pointer and not (skip_reason(trial) or trial.task.error_reason) else None

    def _plain_fate(self, trial: Trial, pointer: AttemptPointer) -> Fate | None:
        if self._always or pointer.trial in self._attempts.replaced:
            return Fate("its attempt was set aside, or pruned", is_forced=True)
        if pointer.key == trial.key:
            return Fate("its stored trial is missing, damaged or of an earlier model")
        return Fate(objection) if (objection := known_regrade_obstacle(trial)) else None

    def _decide(self, trial: Trial, pointer: AttemptPointer) -> Fate:
        if fate := self._plain_fate(trial, pointer):
            return fate
        if objection := self._objection(trial):
            return Fate(objection)
        if gap := self._gap_in_family(trial):
            return Fate(f"at the end of one of its attempts, {gap}", is_forced=True, is_shared=True)
        if pointer.void:
            return Fate(pointer.void, is_forced=True)
        try:
            left = self._attempts.load(pointer)[1].left
            for name in left.files.hashes if left.files else ():
                self._store.contents.read(name)
        except DamagedSnapshot as damage:
            return Fate(str(damage))
        if new := sorted(preparation.unchanged(trial.task, trial.values).keys() - left.originals.keys()):
            return Fate(f"`unchanged` names a new path, {one_line(new[0])}")
        return Fate()

    def _gap_in_family(self, trial: Trial) -> str:
        key = attempt_key(trial)
        for pointer in self._family(key.family).values() if key else ():
            if pointer.gap:
                return pointer.gap
            if trial.task.reads_answer and not pointer.has_message:
                return "its closing message could not be kept"
        return ""

    def _objection(self, trial: Trial) -> str | None:
        if self._tries and (task := (trial.task.id, trial.image)) not in self._objections:
            self._objections[task] = find_regrade_obstacle(trial, self._opening)
            stopping.check()
        return self._objections.get((trial.task.id, trial.image))

    @contextmanager
    def _opening(self, sandbox: Sandbox) -> Iterator[Container]:
        """A container that is removed behind the next."""
        stopping.check()
        stack = ExitStack()
        try:
            yield stack.enter_context(fresh_container(sandbox))
        finally:
            self._removers.submit(stack.close)

    def regrade(self, trial: Trial) -> Finished:
        pointer, secrets = self._pointer(trial), trial.task.secrets
        assert pointer
        try:
            first, attempt = self._attempts.load(pointer)
            graded = regrade(trial, first, attempt, self._store.contents, self._opening)
            folder = Path(self._store.folder(first.key))
            names = [name for name in (RECORDING, MESSAGES, EXCHANGE) if (folder / name).exists()]
            files = {name: (folder / name).read_bytes() for name in names}
        except (RigError, OSError) as error:
            stopping.check()
            hint = "" if isinstance(error, TaskError) else " If that lasts, `forget` the task."
            return finish_without_running(trial, "ERROR", f"it could not be regraded: {error}{hint}")
        update = {
            "key": trial.key,
            "parts": trial.known_parts,
            "regraded": True,
            **graded.row_fields(secrets),
        }
        files[FINDINGS] = graded.findings_file(secrets)
        return Finished(first.model_copy(update=update), self._store.transcript(first.key), files, attempt)

    def before_attempt(self, trial: Trial) -> dict[str, object]:
        """The fields that its row gets, if it replaces one."""
        fate, key = self.fate(trial), attempt_key(trial)
        with self._lock:
            if fate and key and fate.is_shared and key.family not in self._voided:
                self._voided.add(key.family)
                self._attempts.void(key.family, fate.why_not)
        return {"forced": True, "forced_by": self._store.command} if fate and fate.is_forced else {}


def with_regrader(results: Results, stack: ExitStack, say: Callable[[str], None] | None) -> Results:
    """With nothing to `say` it with, no solution is tried."""
    regrader = Regrader(results.store, stack, always=results.always, tries=say is not None)
    if say:
        regrader.survey(results.ungraded(), say)
    return dataclasses.replace(results, regrader=regrader)
