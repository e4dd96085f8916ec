"""Runs the checks of a spec's task in a container, with its `verify_files` in place only meanwhile."""

import posixpath
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from panebench.host import stopping
from panebench.results.attempt import Originals
from panebench.sandbox.container import Container
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.script import Script
from panebench.specs.files import parent_paths, top_paths
from panebench.specs.task import Task
from panebench.trials import probes
from panebench.trials.judging import IDLE_TURN, Checked, Judge, TurnFacts, read_original
from panebench.trials.preparation import files_snippet, require_success
from panebench.trials.probes import Probe

_SET_ASIDE = Script(__file__, "set_aside.sh")
_PUT_BACK = Script(__file__, "put_back.sh")
_NO_WORKDIR = 3  # an exit status of set_aside.sh


@dataclass
class Verifier:
    """The checks of one attempt. Call `note_baseline` and `note_unchanged` before the first prompt.

    With `is_reused`, the container outlives the attempt, so `verify_files` are removed even after the last
    step or an error. With `runs_every_check`, as with points, a check that fails does not end the others.
    """

    task: Task
    values: Mapping[str, str]
    is_reused: bool = False
    runs_every_check: bool = False
    baseline: str = ""
    originals: Originals = field(default_factory=dict)

    def note_baseline(self, container: Container, *, has_used_home: bool = False) -> None:
        """Record the state that clean checks trust. `has_used_home` says if an earlier agent worked here."""
        if self.task.cleans_checks:
            # In an exec of its own, or a service that `setup` started could print into it.
            (outcome,) = container.run([probes.baseline_snippet(self.task)])
            require_success(outcome)
            self.baseline = f"{outcome.output}reused home\n" if has_used_home else outcome.output

    def note_unchanged(self, container: Container) -> None:
        """Record, on the host, the files that `unchanged` checks compare with."""
        paths = probes.unchanged_paths(self.task, self.values)
        outcomes = container.run([probes.listing_snippet(self.task, path) for path in paths])
        self.originals = {path: read_original(path, one) for path, one in zip(paths, outcomes, strict=False)}

    def verify(self, container: Container, number: int = -1, facts: TurnFacts = IDLE_TURN) -> Checked:
        """Run that step's checks, and return their outcome."""
        may_fail = self.runs_every_check or self.task.has_points
        step = probes.make_probes(self.task, self.values, self.baseline, number, may_fail=may_fail)
        return self._run_probes(container, number, step, facts)

    def passes_with_no_work(self, container: Container) -> bool:
        """Return whether all checks hold already. None runs after one that fails, as it may change files."""
        for number in range(len(self.task.conversation)):
            step = probes.make_probes(self.task, self.values, self.baseline, number)
            for probe in sorted(step, key=lambda probe: not probe.is_early):
                if not self._run_probes(container, number, [probe], IDLE_TURN).ok:
                    return False
        return True

    def _run_probes(
        self, container: Container, number: int, step: Sequence[Probe], facts: TurnFacts
    ) -> Checked:
        """Run the early probes, then the others with `verify_files` in place, and judge what they saw."""
        early = [probe for probe in step if probe.is_early]
        late = [probe for probe in step if not probe.is_early]
        ran = _run_past_timeouts(container, early)
        if late and all(one.ok or (one.snippet.may_fail and one.status is not None) for one in ran.values()):
            with self.verify_files_placed(container, number):
                ran |= _run_past_timeouts(container, late)
        return Judge(self.originals, facts, self.task.workdir).judge_step(step, ran)

    @contextmanager
    def verify_files_placed(self, container: Container, number: int) -> Iterator[None]:
        """Place `verify_files` for that step's checks. Afterwards put back what was there, if it matters."""
        task = self.task
        paths = top_paths(task.verify_files)
        if not paths:
            yield
            return
        stash = f"panebench-aside.{secrets.token_hex(8)}"
        name = "placing verify_files"
        set_aside = Snippet(name, _SET_ASIDE.given(stash, task.workdir, *paths, *_cache_folders(paths)))
        place = files_snippet(name, task.verify_files, self.values, task.workdir)
        must_put_back = self.is_reused
        try:
            _run_or_raise(container, set_aside, place)
            yield
            must_put_back |= number not in (-1, len(task.conversation) - 1)
        finally:
            if must_put_back:
                with stopping.postponed():
                    _run_or_raise(container, Snippet("removing verify_files", _PUT_BACK.given(stash)))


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


def _run_or_raise(container: Container, *snippets: Snippet) -> None:
    """Run snippets that move `verify_files`. A missing working directory is left to fail the checks."""
    for outcome in container.run(snippets):
        if outcome.status != _NO_WORKDIR:
            require_success(outcome)
