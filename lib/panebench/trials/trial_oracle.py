"""The oracle's part in a launched trial: it offers each step's solution, and checks that the agent ran it."""

from collections.abc import Sequence

from panebench.errors import RigError
from panebench.gateway.call import Request
from panebench.gateway.oracle import Oracle
from panebench.gateway.solution_run import SolutionRun
from panebench.plan.trial import Trial
from panebench.results.transcript import Reply
from panebench.sandbox.container import Container
from panebench.terminal.turn import End, Ending
from panebench.trials.environment import Environment

_FOLDER = "/run/panebench"


class TrialOracle:
    """Holds the oracle of the present step. In a trial with another model, it does nothing."""

    def __init__(self, trial: Trial, environment: Environment) -> None:
        self._trial, self._environment = trial, environment
        self._oracle: Oracle | None = None
        # A replay needs only the script, which its recorded replies name.
        self.is_playing = trial.model.is_oracle and not trial.loan
        self.folder = _FOLDER if trial.model.is_oracle else ""  # for `Sandbox.scratch`

    def offer_solution(self, container: Container, number: int) -> None:
        """Put that step's solution where the agent can run it, and make the oracle that asks for that."""
        trial = self._trial
        if not trial.model.is_oracle:
            return
        step, code = trial.task.conversation[number], self._environment.solution_command(number)
        solution = SolutionRun(code, container.monitor, f"{_FOLDER}/step-{number + 1}")
        if self.is_playing:
            timeout = step.timeout or trial.timeout
            self._oracle = Oracle(solution, trial.agent.profile.shell, timeout, step.reads_answer)

    async def answer(self, request: Request) -> tuple[str, str]:
        assert self._oracle
        return await self._oracle.answer(request)

    def with_closing_reply(self, replies: Sequence[Reply] | None) -> Sequence[Reply] | None:
        """Add the oracle's closing words to a turn's replies, if the agent never asked for them."""
        oracle = self._oracle
        if not (replies and oracle) or oracle.solution.status is None or oracle.has_closed:
            return replies
        tools = max((reply.tools for reply in replies), key=len)  # or this would pass for a side call
        return [*replies, Reply(text=oracle.closing_words, tools=tools)]

    def raise_if_unplayed(self, ending: Ending) -> None:
        """Raise if the solution has not run, or a failed check would seem to be the task's fault."""
        if not self._oracle or ending.kind not in (End.FINISHED, End.TIMED_OUT, End.DIED):
            return  # the other endings are ERRORs with causes of their own
        if reason := self._oracle.why_unplayed(timed_out=ending.kind is End.TIMED_OUT):
            raise RigError(reason)
