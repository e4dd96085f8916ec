"""Runs a task's tests before and after its fix, in the task's own image and as its check would."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from panebench.audit.readable_solution import NotSearched, find_readable_solution
from panebench.errors import RigError, TaskError
from panebench.host import stopping
from panebench.plan.images import image_need
from panebench.sandbox import images
from panebench.sandbox.container import fresh_container
from panebench.sandbox.derived import InstallFailed
from panebench.setup.images import make_image
from panebench.specs.task import Task
from panebench.trials.environment import SpecEnvironment, environment_for
from panebench.trials.junit_report import Case, Status, SuiteRun, explain_failure
from panebench.trials.preparation import require_success
from panebench.trials.stand_in import StandIn


class Dropped(Exception):
    """A commit cannot be a task."""

    def __init__(self, reason: str, output: str = "", *, blames_commands: bool = False) -> None:
        self.reason = reason  # the same for all commits that fare alike
        self.output = output
        self.blames_commands = blames_commands  # others may work


@dataclass(frozen=True)
class Outcomes:
    """What a commit does to the tests."""

    must_pass: tuple[str, ...]
    mended: Mapping[str, Case]  # how each of those that did not pass before it ended then


class Validator:
    """Runs the tests of one task, each time in a fresh container with no network."""

    def __init__(self, task: Task, image: str) -> None:
        self._task, self.image = task, image
        self.seconds = 0.0  # that the slowest run took

    def compare_sides(self) -> Outcomes:
        """Run the tests twice after the fix and twice before it. Raise `Dropped` as soon as that is due."""
        after, before = [self.run_working_tests()], [self._run_tests(with_fix=False)]
        compare(before, after)
        self._refuse_readable_fix()
        after.append(self.run_working_tests())
        before.append(self._run_tests(with_fix=False))
        return compare(before, after)

    def run_working_tests(self) -> SuiteRun:
        """Run the tests with the fix, if there is one. Raise `Dropped` unless some test passes."""
        run = self._run_tests(with_fix=True)
        if run.problem:
            reason = "its test command wrote no report of any test"
            raise Dropped(reason, f"In $JUNIT we found {run.problem}.\n{run.output}", blames_commands=True)
        if not run.ids(Status.PASSED):
            output = f"{run.output}\n{explain_failure(run, None)}"
            raise Dropped("none of its tests passes", output, blames_commands=True)
        return run

    def _refuse_readable_fix(self) -> None:
        """Raise `Dropped` if the agent could read the fix, as when it only brings back earlier code."""
        with suppress(NotSearched):  # the audit has a note on that
            if place := find_readable_solution(self._task, self.image):
                raise Dropped("its fix can be read in the container", place)

    def _run_tests(self, *, with_fix: bool) -> SuiteRun:
        task = self._task
        environment = environment_for(task, self.image, task.values(1), oracle=with_fix)
        assert isinstance(environment, SpecEnvironment)
        try:
            with fresh_container(environment.sandbox) as container:
                require_success(environment.prepare(container))
                stand_in = StandIn(task, environment, container, task.timeout)
                stand_in.start()
                if with_fix and task.solution:
                    require_success(stand_in.solve(0))
                start = time.monotonic()
                run = environment.run_tests(container)
                self.seconds = max(self.seconds, time.monotonic() - start)
        except TaskError as error:
            raise Dropped("its set-up failed", str(error), blames_commands=True) from None
        if run.status is None:
            raise Dropped("its tests did not end in time, or printed too much", run.output)
        return run


def compare(before: Sequence[SuiteRun], after: Sequence[SuiteRun]) -> Outcomes:
    """Find the tests that pass in every run after the fix, and fare the same in every run before it.

    That leaves out tests that are flaky or skipped, or whose ids differ between runs, since any of those
    would fail a right answer.
    """
    ids_after = {name for run in after for name in run.cases}
    # A file that cannot be loaded is reported under an id of its own, and its tests are missing.
    fails_to_load = all(run.problem or set(run.ids(Status.FAILED)) - ids_after for run in before)
    unchanged, mended = [], {}
    for name in after[0].cases:
        if _statuses(name, after) != {Status.PASSED}:
            continue
        earlier = _statuses(name, before)
        if earlier == {Status.PASSED}:
            unchanged.append(name)
        elif earlier == {Status.FAILED} or (earlier == {None} and fails_to_load):
            mended[name] = before[0].cases.get(name, Case(Status.FAILED))
    if not mended and len(after) > 1:
        raise Dropped("the tests that it fixes are flaky, or their ids differ between runs")
    if not mended:
        skipped = len(after[0].ids(Status.SKIPPED))
        raise Dropped(
            "no test fails before it and passes after it", f"{skipped} are skipped" if skipped else ""
        )
    return Outcomes(tuple(sorted([*unchanged, *mended])), mended)


def _statuses(name: str, runs: Sequence[SuiteRun]) -> set[Status | None]:
    """Return the ways in which a test ended in these runs. None means that a run lacks it."""
    return {run.cases[name].status if name in run.cases else None for run in runs}


@contextmanager
def validator_for(task: Task, *, keeps_image: bool = True) -> Iterator[Validator]:
    """Make the task's image, as a run would. If it is new and its task is dropped, remove it again."""
    need = image_need(task, None)
    is_new = not need.resolve(images.image_id)
    try:
        image = make_image(need, lambda _message: None)
    except InstallFailed as error:
        stopping.check()
        raise Dropped("its install failed", str(error), blames_commands=True) from None
    try:
        yield Validator(task, image.id)
    except Dropped:
        keeps_image = False
        stopping.check()
        raise
    finally:
        if is_new and not keeps_image:
            with suppress(RigError):  # `prune` will remove it
                images.remove_derived(image.tag)
