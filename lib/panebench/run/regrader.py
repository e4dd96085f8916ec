"""Decides which trials can be graded from a stored attempt, and grades them.

An attempt is what the agent did in a trial: its files and its closing message, without their grade.
Whether a trial is regraded must not depend on its result. So each reason against a regrade holds for the
whole task, or for every attempt of that task on that side, which is a family.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from types import ModuleType

from panebench.errors import RigError, TaskError
from panebench.host import stopping, system
from panebench.plan.trial import Trial, attempt_key
from panebench.results.attempt import DamagedSnapshot, FinalState
from panebench.results.lookup import AttemptIndex, AttemptPointer
from panebench.results.store import Finished, Store
from panebench.run.regrade_containers import RegradeContainers
from panebench.text import counted, one_line
from panebench.trials.grade import finish_without_running, skip_reason
from panebench.trials.probes import unchanged_paths


@dataclass(frozen=True)
class RegradeDecision:
    """Whether a trial that has a stored attempt, but no result, is regraded."""

    why_not: str = ""  # empty if it is regraded
    keeps_grade: bool = False  # only its rules changed, so no check of `verify` runs again
    is_forced: bool = False  # the attempt itself is the cause, so its rerun counts as a second try
    reruns_family: bool = False  # every attempt of its task on its side is made again

    def describe(self) -> str:
        """Return what would become of the trial, as the end of a sentence about it."""
        if self.keeps_grade:
            return "would keep its grade, with no model call, since only the rules changed"
        if not self.why_not:
            return "would be regraded with no model call, since only the last checks changed"
        how = ", as a forced rerun" if self.is_forced else ""
        return f"would run again{how}, with no regrade: {self.why_not}"


class Regrader(AbstractContextManager["Regrader"]):
    def __init__(self, store: Store, *, always: bool = False, tries_solutions: bool = True) -> None:
        """Make a regrader. Unless it `tries_solutions`, it starts nothing, and may promise too much."""
        self._store, self._always, self._tries_solutions = store, always, tries_solutions
        self._attempts = AttemptIndex(store)
        self._family = cache(self._attempts.family)  # as it was before this run
        self._has_attempts = self._attempts.folder.is_dir()
        self._decisions: dict[str | None, RegradeDecision] = {}
        self._obstacles: dict[tuple[str, str | None], str | None] = {}  # by task and image
        self._voided_families: set[str] = set()
        self._lock = threading.Lock()
        self._cores = system.cpu_count()
        self._containers = RegradeContainers(self._cores)

    def __exit__(self, *_: object) -> None:
        """Wait until the containers of the regrades are removed."""
        self._containers.close()

    def can_regrade(self, trial: Trial) -> bool:
        decision = self.decide(trial)
        return bool(decision and not decision.why_not)

    def decide(self, trial: Trial) -> RegradeDecision | None:
        """Return whether and why not the trial is regraded, or None if it has no stored attempt."""
        if trial.key not in self._decisions:
            if not (pointer := self._find_attempt(trial)):
                return None
            self._decisions[trial.key] = self._settle(trial, pointer) or self._examine(trial, pointer)
        return self._decisions[trial.key]

    def try_solutions(self, trials: Sequence[Trial], say: Callable[[str], None]) -> None:
        """Find out in parallel which of these trials' tasks can be regraded, ahead of `decide`."""
        untried: dict[tuple[str, str | None], Trial] = {}
        for trial in trials:
            task, pointer = (trial.task.id, trial.image), self._find_attempt(trial)
            if pointer and task not in self._obstacles and not self._settle(trial, pointer):
                untried.setdefault(task, trial)
        if untried:
            say(f"Only the checks of {counted(len(untried), 'task')} changed. Trying the solutions.")
            with suppress(RigError):  # trying its solution meets the same error
                first = next(iter(untried.values()))
                self._containers.start_ahead(_load_regrading().restoring_sandbox(first))
            with ThreadPoolExecutor(max(1, self._cores // 2)) as pool:  # each runs two to four checks at once
                for tried in [pool.submit(self._try_solution, trial) for trial in untried.values()]:
                    stopping.wait_for_result(tried)

    def _find_attempt(self, trial: Trial) -> AttemptPointer | None:
        """Return where the trial's stored attempt is. A trial that will be a SKIP or an ERROR has none."""
        key = attempt_key(trial) if self._has_attempts else None
        pointer = self._family(key.family).get(key.draw) if key else None
        return pointer if pointer and not (skip_reason(trial) or trial.task.error_reason) else None

    def _settle(self, trial: Trial, pointer: AttemptPointer) -> RegradeDecision | None:
        """Return a decision that takes no container to make, if there is one."""
        if self._always or pointer.trial in self._attempts.replaced:
            return RegradeDecision("its attempt was set aside, or pruned", is_forced=True)
        if pointer.key == trial.key:
            return RegradeDecision("its stored trial is missing, damaged or of an earlier model")
        if self._differs_only_in_rules(trial, pointer):
            return RegradeDecision(keeps_grade=True)
        obstacle = trial.task.no_regrade_reason
        return RegradeDecision(obstacle) if obstacle else None

    def _differs_only_in_rules(self, trial: Trial, pointer: AttemptPointer) -> bool:
        """Return whether the attempt is stored whole, with a grade from the trial's own checks."""
        first = self._store.reusable(pointer.key)
        if not first or first.parts | {"rules": ""} != trial.known_parts | {"rules": ""}:
            return False
        try:
            self._load_whole(pointer)
        except DamagedSnapshot:
            return False
        return True

    def _load_whole(self, pointer: AttemptPointer) -> FinalState:
        """Return the attempt's final state. Raise `DamagedSnapshot` if the store lacks any of its files."""
        state = self._attempts.load(pointer)[1].final_state
        for name in state.files.hashes if state.files else ():
            self._store.contents.read(name)
        return state

    def _examine(self, trial: Trial, pointer: AttemptPointer) -> RegradeDecision:
        """Decide on a regrade by trying the task's solution and by reading the stored snapshots."""
        if obstacle := self._try_solution(trial):
            return RegradeDecision(obstacle)
        if gap := self._find_gap_in_family(trial):
            why_not = f"at the end of one of its attempts, {gap}"
            return RegradeDecision(why_not, is_forced=True, reruns_family=True)
        if pointer.void:
            return RegradeDecision(pointer.void, is_forced=True)
        try:
            state = self._load_whole(pointer)
        except DamagedSnapshot as damage:
            return RegradeDecision(str(damage))
        if new := unchanged_paths(trial.task, trial.values) - state.originals.keys():
            return RegradeDecision(f"`unchanged` names a new path, {one_line(min(new))}")
        return RegradeDecision()

    def _find_gap_in_family(self, trial: Trial) -> str:
        """Return what some attempt of this task and side left that its snapshot lacks, or nothing."""
        key = attempt_key(trial)
        for pointer in self._family(key.family).values() if key else ():
            if pointer.gap:
                return pointer.gap
            if trial.task.reads_answer and not pointer.has_message:
                return "its closing message could not be kept"
        return ""

    def _try_solution(self, trial: Trial) -> str | None:
        """Try the task's solution once, and return why a snapshot is not enough to grade it, if it is not."""
        task = (trial.task.id, trial.image)
        if self._tries_solutions and task not in self._obstacles:
            self._obstacles[task] = _load_regrading().find_regrade_obstacle(trial, self._containers.open)
            stopping.check()
        return self._obstacles.get(task)

    def regrade(self, trial: Trial) -> Finished:
        """Judge the trial's last checks and rules on its stored attempt, and return it with the new grade."""
        pointer, decision = self._find_attempt(trial), self.decide(trial)
        assert pointer and decision
        try:
            first, attempt = self._attempts.load(pointer)
            finished: Finished = _load_regrading().regrade_stored(
                trial,
                first,
                attempt,
                self._store,
                self._containers.open_spare,
                keeps_grade=decision.keeps_grade,
            )
        except (RigError, OSError) as error:
            stopping.check()
            hint = "" if isinstance(error, TaskError) else " If that lasts, `forget` the task."
            return finish_without_running(trial, "ERROR", f"it could not be regraded: {error}{hint}")
        return finished

    def replace_attempt(self, trial: Trial) -> bool:
        """Note that the trial gets a new attempt, and return whether that is a forced rerun."""
        decision, key = self.decide(trial), attempt_key(trial)
        with self._lock:
            if decision and key and decision.reruns_family and key.family not in self._voided_families:
                self._voided_families.add(key.family)
                self._attempts.void(key.family, decision.why_not)
        return bool(decision and decision.is_forced)


def _load_regrading() -> ModuleType:
    """Import the code that runs checks and rules, which a run with nothing to do must not wait for."""
    return import_module("panebench.trials.regrading")
