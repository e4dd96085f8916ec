"""A task's environment: its container, its set-up and its checks, and the controls of those checks."""

import math
import posixpath
import secrets
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

from panebench.errors import TaskError
from panebench.gateway import oracle
from panebench.host import stopping
from panebench.host.clock import awake_time
from panebench.plan.trial import Trial
from panebench.results.attempt import Contents, Files, Originals
from panebench.sandbox import layer
from panebench.sandbox.container import Container, Sandbox
from panebench.sandbox.snapshot import changes_since
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.script import Script
from panebench.specs.files import parent_paths, top_paths
from panebench.specs.harbor.task import HarborTask
from panebench.specs.steps import Check
from panebench.specs.task import Task
from panebench.trials import probes
from panebench.trials.harbor.environment import HarborEnvironment
from panebench.trials.judging import IDLE_TURN, Checked, Judge, TurnFacts, read_original
from panebench.trials.junit_report import SuiteRun, read_suite_run
from panebench.trials.preparation import (
    files_snippet,
    require_success,
    restore_tests,
    setup_snippets,
)
from panebench.trials.probes import Probe

_SET_ASIDE = Script(__file__, "set_aside.sh")
_PUT_BACK = Script(__file__, "put_back.sh")
_NO_WORKDIR = 3  # an exit status of set_aside.sh
_CONTROL_FAILURE_SECONDS = 300.0  # how long a failure stands, until the network gets another chance


class Environment(Protocol):
    """What a trial does with its task. A spec's task and a Harbor task each implement it."""

    sandbox: Sandbox
    workdir: str
    is_timeless: bool  # `prepare` runs none of the task's code, so it makes no difference when it runs
    can_share_a_shell: bool  # the audit may run all of its snippets through one call of the engine

    def prepare(self, container: Container) -> Outcome:
        """Run all that comes before the first prompt, and return the outcome of the last snippet that ran."""

    def begin(self, container: Container, number: int) -> None:
        """Run all that comes before the prompt of a later step."""

    def note_baseline(self, container: Container) -> None:
        """Record the state that clean checks trust. Call it once the agent has come up."""

    def note_unchanged(self, container: Container) -> Originals:
        """Record and return what checks will compare with. Call it just before the first prompt."""

    def restore(self, container: Container, files: Files, originals: Originals, contents: Contents) -> None:
        """Put a stored attempt's files into a fresh container, in place of `prepare` and the turns."""

    def place_checks(self, container: Container, number: int) -> tuple[list[str], Mapping[str, str]]:
        """Place the checks' files for a person to try. Return their paths, and the checks' variables."""

    def solution_command(self, number: int) -> str:
        """Return the shell command that runs that step's solution."""

    def verify(self, container: Container, number: int = -1, facts: TurnFacts = IDLE_TURN) -> Outcome:
        """Run that step's checks. Return the outcome of the first that failed, or else of the last."""

    def run_control(self, timeout: float) -> str:
        """Try the checks in a fresh container, with no agent. Return why that failed, or nothing."""


def environment_for(
    task: Task, image: str, values: Mapping[str, str], *, oracle: bool, **spec_options: Any
) -> Environment:
    """Return the task's environment. Only with `oracle` may the solution be put in the container."""
    if isinstance(task, HarborTask):
        return HarborEnvironment(task, image, oracle=oracle)
    return SpecEnvironment(task, image, values, **spec_options)


@dataclass
class SpecEnvironment:
    """The `Environment` of a task from a YAML spec."""

    task: Task
    image: str
    values: Mapping[str, str]
    is_reused: bool = False  # the container outlives the attempt, so `verify_files` must always be removed
    runs_every_check: bool = False  # a check that fails does not end the others, as in a task with points
    baseline: str = ""  # of clean checks
    originals: Originals = field(default_factory=dict)

    def __post_init__(self) -> None:
        task = self.task
        self.sandbox = Sandbox(self.image, task.needs_network)
        self.workdir = task.workdir
        self.is_timeless = not (task.setup or task.requires or task.offline)
        self.can_share_a_shell = (
            not task.replaces_files_for_checks
        )  # or the agent's processes must be told apart

    def prepare(self, container: Container) -> Outcome:
        entering, *others = setup_snippets(self.task, self.values, [self.task], offline=True)
        has_work = any(snippet.text or snippet.upload for snippet in others)
        return container.run([entering, *others])[-1] if has_work else container.run_own(entering)

    def begin(self, container: Container, number: int) -> None:
        """Do nothing, since a spec's steps have no set-up of their own."""

    def note_originals(self, container: Container) -> Originals:
        """Record the state that the checks compare with, just before the first prompt."""
        self.note_baseline(container)
        return self.note_unchanged(container)

    def restore(self, container: Container, files: Files, originals: Originals, contents: Contents) -> None:
        """Put a stored attempt's files into a fresh container."""
        self.originals = originals
        rest = files.end
        if self.task.cleans_checks:  # they know the agent's files as those that came after the baseline
            layer.restore(container, files.start, contents.read)
            self.note_baseline(container)
            rest = changes_since(files.start, files.end)
        layer.restore(container, rest, contents.read)

    def place_checks(self, container: Container, number: int) -> tuple[list[str], Mapping[str, str]]:
        """Place `verify_files` for a person to try. Return their paths, and the checks' variables."""
        with self.verify_files_placed(container, -1):  # as in the last step, so that they stay
            return top_paths(self.task.verify_files), self.values

    def solution_command(self, number: int) -> str:
        return oracle.as_command(self.task.conversation[number].solution, self.values)

    def run_control(self, timeout: float) -> str:
        """Return no failure, since a spec's checks need no control."""
        return ""

    def note_baseline(self, container: Container, *, has_used_home: bool = False) -> None:
        """Record the state that clean checks trust. `has_used_home` says if an earlier agent worked here."""
        if self.task.cleans_checks:
            # In an exec of its own, or a service that `setup` started could print into it.
            (outcome,) = container.run([probes.baseline_snippet(self.task)])
            require_success(outcome)
            self.baseline = f"{outcome.output}reused home\n" if has_used_home else outcome.output

    def note_unchanged(self, container: Container) -> Originals:
        """Record on the host, and return, the files that `unchanged` checks compare with."""
        paths = probes.unchanged_paths(self.task, self.values)
        outcomes = container.run([probes.listing_snippet(self.task, path) for path in paths])
        self.originals = {path: read_original(path, one) for path, one in zip(paths, outcomes, strict=False)}
        return self.originals

    def verify(self, container: Container, number: int = -1, facts: TurnFacts = IDLE_TURN) -> Checked:
        """Run the early probes, then the others with `verify_files` in place, and judge what they saw."""
        may_fail = self.runs_every_check or self.task.has_points
        step = probes.make_probes(self.task, self.values, self.baseline, number, may_fail=may_fail)
        ran = _run_past_timeouts(container, [probe for probe in step if probe.is_early])
        late = [probe for probe in step if not probe.is_early]
        if late and all(one.ok or (one.snippet.may_fail and one.status is not None) for one in ran.values()):
            with self.verify_files_placed(container, number):
                ran |= _run_past_timeouts(container, late)
        return Judge(self.originals, facts, self.task.workdir).judge_step(step, ran)

    def run_tests(self, container: Container) -> SuiteRun:
        """Run the first `tests` check of the last step as `verify` would, and return how each test ended."""
        step = probes.make_probes(self.task, self.values, self.baseline, -1)
        snippet = next(probe.snippet for probe in step if isinstance(probe.item, Check) and probe.item.tests)
        with self.verify_files_placed(container, -1):
            return read_suite_run(container.run([snippet])[0])

    def passes_with_no_work(self, container: Container) -> bool:
        """Return whether all checks hold already. None runs after one that fails, as it may change files."""
        judge = Judge(self.originals, IDLE_TURN, self.task.workdir)

        def holds(probe: Probe) -> bool:
            return judge.judge_step([probe], _run_past_timeouts(container, [probe])).ok

        for number in range(len(self.task.conversation)):
            step = probes.make_probes(self.task, self.values, self.baseline, number)
            if not all(holds(probe) for probe in step if probe.is_early):
                return False
            with self.verify_files_placed(container, number):  # once, as a check may build there for the next
                if not all(holds(probe) for probe in step if not probe.is_early):
                    return False
        return True

    @contextmanager
    def verify_files_placed(self, container: Container, number: int) -> Iterator[None]:
        """Place `verify_files` for that step's checks. Afterwards put back what was there, if it matters."""
        task = self.task
        paths = task.hidden_paths
        if not task.replaces_files_for_checks:
            yield
            return
        stash = f"panebench-aside.{secrets.token_hex(8)}"
        name = "placing verify_files"
        set_aside = Snippet(name, _SET_ASIDE.given(stash, task.workdir, *paths, *_cache_folders(paths)))
        place = files_snippet(name, task.verify_files, self.values, task.workdir)
        must_put_back = self.is_reused
        try:
            _require_moved(restore_tests(container, task))
            _require_moved(container.run([set_aside, place]))
            yield
            must_put_back |= number not in (-1, len(task.conversation) - 1)
        finally:
            if must_put_back:
                with stopping.postponed():
                    _require_moved(container.run([Snippet("removing verify_files", _PUT_BACK.given(stash))]))


def _run_past_timeouts(container: Container, step: Sequence[Probe]) -> dict[Probe, Outcome]:
    """Run probes in order. One that hangs ends its exec, so if it may fail, the rest get a new one."""
    snippets = [probe.snippet for probe in step]
    outcomes = container.run(snippets)
    while len(outcomes) < len(snippets) and outcomes[-1].snippet.may_fail:
        outcomes += container.run(snippets[len(outcomes) :])
    return dict(zip(step, outcomes, strict=False))


def _cache_folders(paths: list[str]) -> list[str]:
    """List where Python and pytest would leave these tests' code and names, for the next turn to read."""
    caches = {posixpath.join(posixpath.dirname(p), "__pycache__") for p in paths if p.endswith(".py")}
    caches |= {posixpath.join(folder, ".pytest_cache") for p in paths for folder in ("", *parent_paths(p))}
    return sorted(caches - set(paths))


def _require_moved(outcomes: Sequence[Outcome]) -> None:
    """Raise if the checks' files could not be moved. A missing working directory is left to fail them."""
    for outcome in outcomes:
        if outcome.status != _NO_WORKDIR:
            require_success(outcome)


@dataclass
class _LatestControl:
    lock: threading.Lock = field(default_factory=threading.Lock)
    started: float = -math.inf
    ended: float = -math.inf
    failure: str | None = None  # empty if it passed, and None before the first


class Controls:
    """Guards the trials of one run on one machine against checks that cannot download what they need.

    One control comes before a trial and one after it, whatever its result. If only the zeros were put in
    doubt, only they would get a second try. Trials of a task that run side by side share their controls.
    """

    def __init__(self) -> None:
        self._latest: dict[tuple[str, str | None], _LatestControl] = {}

    def before(self, trial: Trial) -> None:
        """Raise if the checks cannot run here, so that no model's time is spent."""
        if failure := self._find_failure(trial):
            raise TaskError(f"no model was asked, since a reward of 0 would say nothing of it: {failure}")

    def after(self, trial: Trial) -> None:
        """Raise if the trial had the network, and a control that starts now fails."""
        if trial.task.net and (failure := self._find_failure(trial, since=awake_time())):
            cause = "its reward does not count, since the network may have failed meanwhile"
            raise TaskError(f"{cause}: {failure}")

    def _find_failure(self, trial: Trial, since: float = -math.inf) -> str:
        """Return the failure of the task's latest control. Run a new one if that started before `since`."""
        task = trial.task
        if not task.needs_control or trial.model.is_oracle or task.error_reason:
            return ""
        assert trial.image
        latest = self._latest.setdefault((task.id, trial.image), _LatestControl())
        with latest.lock:
            has_expired = latest.failure and awake_time() - latest.ended > _CONTROL_FAILURE_SECONDS
            if latest.failure is None or latest.started < since or has_expired:
                started = awake_time()
                environment = environment_for(task, trial.image, {}, oracle=False)
                latest.failure = environment.run_control(max(task.timeout, trial.timeout))
                latest.started, latest.ended = started, awake_time()
            return latest.failure
