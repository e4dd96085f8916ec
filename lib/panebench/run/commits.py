"""The commits that `bisect` weighs, and their trials. Each is checked out and built only when it must be."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

from panebench.agents.agent import Agent
from panebench.agents.git import Commit
from panebench.errors import RigError, UsageError
from panebench.host import stopping
from panebench.plan.plan import make_plan
from panebench.plan.request import Request
from panebench.plan.trial import Trial
from panebench.results.record import Row
from panebench.results.store import Store
from panebench.run.execution import Execution, executing
from panebench.run.executor import Hooks
from panebench.run.launched import built
from panebench.run.progress import Progress
from panebench.run.regrader import with_regrader
from panebench.run.results import Results
from panebench.run.search import Probe, Unusable
from panebench.setup.images import provide_sandbox
from panebench.values import digest

Load = Callable[[Commit], Agent]
RunAll = Callable[[Sequence[Callable[[], None]]], None]


@dataclass(frozen=True)
class Candidate:
    """Commits whose agents have equal keys, with any between them: what was undone again is not the drop."""

    identity: str
    first: Commit
    last: Commit
    flaw: str = ""  # why it cannot be loaded


def candidates_of(commits: Sequence[Commit], load: Load) -> list[Candidate]:
    found: list[Candidate] = []
    for commit in commits:
        stopping.check()
        try:
            agent, flaw = load(commit), ""
            identity = (
                commit.hash
                if agent.doubt
                else digest(
                    [agent.profile_hash, agent.approval_hash, agent.files_hash, agent.profile.portable]
                )
            )
        except UsageError as error:
            identity, flaw = commit.hash, str(error)
        at = next((at for at, earlier in enumerate(found) if earlier.identity == identity), len(found))
        found[at:] = [Candidate(identity, found[at].first if found[at:] else commit, commit, flaw)]
    return found


class Bench:
    def __init__(
        self,
        request: Request,
        candidates: Sequence[Candidate],
        load: Load,
        run_all: RunAll,
        progress: Progress,
        stack: ExitStack,
    ) -> None:
        self._request, self._candidates, self._load = request, candidates, load
        self._run_all, self._progress, self._stack = run_all, progress, stack
        self._store = Store(request.options.results)
        self._planned: dict[int, Results] = {}
        self._built: set[int] = set()
        self._execution: Execution | None = None

    def play(self, probes: Sequence[Probe]) -> list[Row]:
        for probe in probes:
            if not self._stored(probe):
                # Set-up that fails for the good end is the rig's fault, and after that it is a commit's.
                self._prepare(probe.candidate if self._execution else 0)
                self._prepare(probe.candidate)
        rows = {probe: self._stored(probe) for probe in probes}

        def run(execution: Execution, probe: Probe) -> None:
            rows[probe] = execution.play(self._trial(probe))

        if self._execution:
            self._run_all([partial(run, self._execution, probe) for probe in probes if not rows[probe]])
        stopping.check()
        return [row for row in rows.values() if row]

    def _stored(self, probe: Probe) -> Row | None:
        results, trial = self._results(probe.candidate), self._trial(probe)
        if not results.look_up(trial) and results.would_regrade(trial):
            return Execution(results, None, self._progress, continues=True).play(trial)
        return results.rows.get(trial.key)

    def _trial(self, probe: Probe) -> Trial:
        assert self._request.options.deciding
        (first,) = self._results(probe.candidate).plan.by_task[probe.task]
        return first.with_repeat(probe.repeat, self._request.options.deciding.seed)

    def _results(self, at: int) -> Results:
        if at not in self._planned:
            commit = self._candidates[at].first
            name = commit.hash[:10]
            agent = self._load(commit)
            agent = dataclasses.replace(agent, name=agent.name.replace(commit.hash, name))
            side = dataclasses.replace(self._request.sides[0], name=name, prefix=f"{name}/", agent=agent)
            plan = make_plan(dataclasses.replace(self._request, sides=(side,)), strict=True)
            self._planned[at] = with_regrader(
                Results.read(plan, self._store), self._stack, self._progress.say
            )
        return self._planned[at]

    def _prepare(self, at: int) -> None:
        if at not in self._built:
            self._planned[at] = self._prepared(at)
            self._built.add(at)

    def _prepared(self, at: int) -> Results:
        """The first to need it starts the executor, which then serves them all."""
        results, progress = self._results(at), self._progress
        hooks = Hooks(progress.say, progress.throttled, lambda _: None, partial(_build, at))
        if self._execution:
            with _blaming(at):
                provide_sandbox(results.plan.missing_images, ("tmux",), progress.say)
            return built(results.anew(make_plan(results.plan.request, strict=True)), hooks, self._stack)
        self._execution = self._stack.enter_context(executing(results, hooks, progress, continues=True))
        before, self._request = results.plan.request, self._execution.results.plan.request
        if before.sides[0].model != self._request.sides[0].model:
            if any(planned.rows for planned in self._planned.values()):
                raise RigError("the model's context is not that of the stored trials. Run again.")
            self._planned.clear()
        return self._execution.results


def _build(at: int, agents: Mapping[str, Agent], build: Callable[[Agent], None]) -> None:
    with _blaming(at):
        for agent in agents.values():
            build(agent)


@contextmanager
def _blaming(at: int) -> Iterator[None]:
    try:
        yield
    except (RigError, UsageError) as error:
        stopping.check()
        raise Unusable(at, str(error)) from None
