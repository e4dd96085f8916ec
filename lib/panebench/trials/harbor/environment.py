"""The environment of a Harbor trial, and the controls by which it tells whose fault a failure is.

A control runs the task's own solution and tests in a fresh container. With no solution, it runs the tests on
a container that no agent has touched. If the control fails too, the agent is not to blame.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from panebench.errors import RigError, TaskError
from panebench.host import stopping
from panebench.results.attempt import Contents, Files, Originals
from panebench.sandbox import layer
from panebench.sandbox.container import Container, fresh_container
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.specs.harbor.task import HarborTask
from panebench.trials.harbor.steps import TaskSteps
from panebench.trials.harbor.verifier import NoReward, find_failed_download, find_network_error
from panebench.trials.judging import IDLE_TURN, Rewarded, TurnFacts
from panebench.trials.preparation import StepSetupError, require_success
from panebench.trials.redaction import redact

_SOLUTION_FAILS = "the task's own solution does not pass here. `--model oracle` runs it."
_NO_SOLUTION = "A solution/ would show whether the task can be passed."


def _excerpt(outcome: Outcome, secrets: Sequence[str]) -> str:
    """Return the first line and the end of the output. Secrets go first, since a cut could halve one."""
    first, _, rest = redact(outcome.explain(), secrets).partition("\n")
    return f"{first[:1000]}\n{rest[-2000:]}".strip()


@dataclass(frozen=True)
class Control:
    """Runs controls. Each public method runs one, and returns why it failed, or nothing."""

    task: HarborTask
    image: str
    timeout: float  # the seconds that a step's solution gets

    def test_failure(self, numbers: Sequence[int], *, needs_reward: bool) -> str:
        """Fail if the tests of those steps say that they could not download something.

        With `needs_reward`, fail too unless they give a reward: above 0, if there is a solution.
        """
        solves = _can_solve(self.task, numbers[-1])
        with self._start(solves=solves) as (steps, container):
            for number in range(numbers[-1] + 1):
                set_up_failure = steps.set_up_later_step(container, number) if number else ""
                solved = self._solve(steps, container, number) if solves else None
                tested = steps.test(container, number)
                if number not in numbers:
                    continue
                if line := find_failed_download(tested, self.task.secrets):
                    who = "after the task's own solution" if solved else "with no agent at work"
                    return f"{who}, test.sh cannot download what it needs: {line}"
                if needs_reward and (failure := self._judge_reward(number, set_up_failure, solved, tested)):
                    return failure
        return ""

    def set_up_failure(self, number: int) -> str:
        """Fail if that step cannot be set up after the ones before it."""
        solves = _can_solve(self.task, number - 1)
        with self._start(solves=solves) as (steps, container):
            for earlier in range(number):
                if solves:
                    self._solve(steps, container, earlier)
                steps.test(container, earlier)
                failure = steps.set_up_later_step(container, earlier + 1)
        if not failure:
            return ""
        return _SOLUTION_FAILS if solves else f"that fails with no agent at work too. {_NO_SOLUTION}"

    @contextmanager
    def _start(self, *, solves: bool) -> Iterator[tuple[TaskSteps, Container]]:
        """Start a container that is set up for the task's first step."""
        stopping.check()
        steps = TaskSteps(self.task, self.image, oracle=solves)
        with fresh_container(steps.sandbox) as container:
            require_success(steps.prepare(container))
            yield steps, container

    def _solve(self, steps: TaskSteps, container: Container, number: int) -> Outcome:
        """Run that step's solve.sh."""
        solution = Snippet("solve.sh", steps.solution_command(number), self.timeout, steps.workdir)
        return container.run([solution])[0]

    def _judge_reward(self, step: int, set_up_failure: str, solved: Outcome | None, tested: Rewarded) -> str:
        """Return a failure if the step's tests gave no reward, or gave the solution 0, or else nothing."""
        if not solved:
            if isinstance(tested, NoReward):
                return f"test.sh gives no reward with no agent at work either. {_NO_SOLUTION}"
            return ""
        if set_up_failure:
            return f"{_SOLUTION_FAILS} {redact(set_up_failure, self.task.secrets)}"
        if tested.reward > 0 or (tested.goes_on and not self.task.counts_step(step)):
            return ""
        failed = [tested] if solved.ok else [solved, tested]
        excerpts = [f"{one.snippet.name}: {_excerpt(one, self.task.secrets)}" for one in failed]
        return "\n".join([_SOLUTION_FAILS, *excerpts])


def _can_solve(task: HarborTask, number: int) -> bool:
    """Return whether the solution can be run up to and including that step."""
    unsolved = task.first_unsolved_step
    return (unsolved is None or number < unsolved) and not task.solution_env.error


class HarborEnvironment(TaskSteps):
    """Runs a Harbor task's steps for a trial, and runs a control when one breaks.

    A trial that has already failed a step gets no control: as an ERROR it would get a second try.
    """

    def __init__(self, task: HarborTask, image: str, *, oracle: bool) -> None:
        super().__init__(task, image, oracle=oracle)
        self._control = Control(task, image, task.timeout)
        self._has_failed = False

    def note_originals(self, container: Container) -> Originals:
        """Note nothing, since Harbor's format has no `unchanged` check."""
        return {}

    def restore(self, container: Container, files: Files, originals: Originals, contents: Contents) -> None:
        """Put a stored attempt's files into a fresh container, to grade it again."""
        layer.restore(container, files.end, contents.read)

    def begin(self, container: Container, number: int) -> None:
        """Set up a later step. Raise `StepSetupError` if the agent's work prevents that."""
        if failure := self.set_up_later_step(container, number):
            if not self._has_failed:
                # The outage may be over before a control starts.
                if self._task.net and find_network_error(failure):
                    raise TaskError(failure)
                self._require_control(failure, partial(self._control.set_up_failure, number))
            raise StepSetupError(failure)

    def verify(self, container: Container, number: int = -1, facts: TurnFacts = IDLE_TURN) -> Rewarded:
        """Run a step's tests. Raise if they give no reward or cannot download, unless the agent did it."""
        task = self._task
        tested = self.test(container, number)
        step = range(len(task.harbor_steps))[number]
        if isinstance(tested, NoReward):
            if not facts.has_failed:
                failure = _excerpt(tested, task.secrets)
                self._require_control(failure, partial(self._control.test_failure, [step], needs_reward=True))
        # A trial with the network is followed by a control in any case.
        elif (line := find_failed_download(tested, task.secrets)) and (self._oracle or not task.net):
            failure = f"test.sh gave reward {tested.reward:g}, and could not download what it needs: {line}"
            self._require_control(failure, partial(self._control.test_failure, [step], needs_reward=False))
        self._has_failed |= not tested.ok and task.counts_step(step)
        return tested

    def run_control(self, timeout: float) -> str:
        """Run all steps' solutions and tests in a fresh container. Return why that failed, or nothing.

        Where the tests are known to need the network, the solution must get a reward. Elsewhere the control
        fails only if the tests say that a download failed.
        """
        task = self._task
        numbers = range(len(task.harbor_steps))
        needs_reward = (task.net or task.downloads) and _can_solve(task, numbers[-1])
        return Control(task, self._image, timeout).test_failure(numbers, needs_reward=needs_reward)

    def _require_control(self, failure: str, control: Callable[[], str]) -> None:
        """Raise, unless the control passes and so shows that the agent's work caused the failure."""
        if self._oracle:  # this was the solution
            raise TaskError(failure)
        try:
            control_failure = control()
        except RigError as error:  # as it is, it could be taken for the agent breaking its own container
            stopping.check()
            control_failure = f"the control could not be run: {error}"
        if control_failure:
            raise TaskError(f"{failure}\nThe agent is not blamed for it, since {control_failure}")
