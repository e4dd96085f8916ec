"""The scheduler of `bisect`: it finds the candidates in a range, and turns a search's probes into trials."""

import dataclasses
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from panebench.agents.agent import Agent
from panebench.engine.session import DoitSession
from panebench.errors import RigError, UsageError
from panebench.host import stopping
from panebench.host.git import Commit
from panebench.host.locks import shared_lock
from panebench.plan.plan import Plan
from panebench.plan.request import Request, load_side_agent
from panebench.plan.trial import Trial
from panebench.results.record import Row
from panebench.results.uses import keep_images_from_prune, note_trial_use
from panebench.run.builds import SideError
from panebench.run.progress import Progress
from panebench.run.runner import Runner, open_runner
from panebench.run.search import Probe, Search
from panebench.text import one_line
from panebench.values import digest


@dataclass(frozen=True)
class Candidate:
    """Commits whose agents have equal keys, with any between them, since an undone change is no drop."""

    identity: str
    first: Commit
    last: Commit
    load_error: str = ""  # why its agent cannot be loaded

    @property
    def title(self) -> str:
        return f"{self.first.hash[:10]} ({one_line(self.first.subject, 72)})"


def load_at_commit(request: Request, profile: str, commit: Commit) -> Agent:
    return load_side_agent(request.options, request.suite, f"{profile}@{commit.hash}")


def _request_at_commit(request: Request, profile: str, commit: Commit) -> Request:
    """Return the request with one side, which has this commit's agent and is named for its short hash."""
    agent, name = load_at_commit(request, profile, commit), commit.hash[:10]
    agent = dataclasses.replace(agent, name=agent.name.replace(commit.hash, name))
    side = dataclasses.replace(request.sides[0], name=name, prefix=f"{name}/", agent=agent)
    return dataclasses.replace(request, sides=(side,))


def find_candidates(commits: Sequence[Commit], load_agent: Callable[[Commit], Agent]) -> list[Candidate]:
    """Load the agent at each commit, and join the commits between two equal agents into one."""
    found: list[Candidate] = []
    for commit in commits:
        try:
            agent = load_agent(commit)
        except UsageError as error:
            found.append(Candidate(commit.hash, commit, commit, str(error)))
            continue
        hashes = [agent.profile_hash, agent.approval_hash, agent.files_hash, agent.profile.portable]
        identity = commit.hash if agent.doubt else digest(hashes)
        identities = [candidate.identity for candidate in found]
        if identity in identities:
            at = identities.index(identity)
            found[at:] = [dataclasses.replace(found[at], last=commit)]
        else:
            found.append(Candidate(identity, commit, commit))
    return found


def run_search(request: Request, profile: str, candidates: Sequence[Candidate]) -> Search:
    """Run trials of the candidates until the drop is found or cannot be, and return the finished search."""
    options = request.options
    progress = Progress()
    assert options.deciding
    seeds = [candidate.identity for candidate in candidates]
    search = Search(seeds, [task.id for task in request.tasks], options.deciding, options.jobs or 1)
    of_good_end = _request_at_commit(request, profile, candidates[0].first)
    with (
        progress.live(),
        keep_images_from_prune(),
        shared_lock(options.results),
        open_runner(of_good_end, DoitSession(continues=True), progress) as runner,
    ):
        try:
            runner.run(BisectScheduler(search, profile, candidates, runner))
        finally:
            note_trial_use(runner.store, search.rows)
    stopping.check()
    return search


class BisectScheduler:
    """The runner's scheduler for `bisect`. It has a candidate built only when one of its trials must run."""

    def __init__(self, search: Search, profile: str, candidates: Sequence[Candidate], runner: Runner) -> None:
        """Schedule a search on a runner whose own plan is that of the good end."""
        self._search, self._profile, self._candidates, self._runner = search, profile, candidates, runner
        self._plans: dict[int, Plan] = {0: runner.plan}  # by candidate
        self._built: set[int] = set()
        self._batch: list[Probe] = []
        self._waiting: deque[Trial] = deque()
        self._rows: dict[int, Row | None] = {}  # by the `id` of each trial in the batch
        self._skips_shown = 0
        for at, candidate in enumerate(candidates):
            if candidate.load_error:
                search.skip(at, candidate.load_error)

    def next_trial(self) -> Trial | None:
        if not self._rows:
            self._start_batch()
        return self._waiting.popleft() if self._waiting else None

    def next_borrower(self) -> None:
        """Return none, since a search lends no replies."""

    def add_result(self, trial: Trial, row: Row, *, is_cut_off: bool) -> None:
        """Take a trial's result, and give the search the whole batch once that is complete."""
        self._rows[id(trial)] = trial.side.prices.repriced(row)
        rows = list(filter(None, self._rows.values()))
        if len(rows) == len(self._batch) and not stopping.requested():
            self._rows = {}
            self._search.add_results(self._batch, rows)

    def upcoming(self) -> Iterable[Trial]:
        """Return no trials, since the next batch depends on the results of this one."""
        return ()

    def _start_batch(self) -> None:
        """Queue the trials of the next batch whose candidate can be built."""
        while True:
            for at, reason in list(self._search.skipped.items())[self._skips_shown :]:
                self._runner.progress.say(f"Skipped {self._candidates[at].title}: {one_line(reason, 300)}")
                self._skips_shown += 1
            self._batch = self._search.next_batch()
            if all(map(self._prepare, self._batch)):
                break
        self._waiting = deque(map(self._trial_for, self._batch))
        self._rows = dict.fromkeys(map(id, self._waiting))

    def _prepare(self, probe: Probe) -> bool:
        """Build what the probe's trial needs if it has to run. If its candidate fails, skip that one."""
        at = probe.candidate
        if not self._runner.needs_attempt(self._trial_for(probe)):
            return True
        try:
            if not self._built:  # a failure here is the rig's fault, and a later one a commit's
                self._set_up_good_end()
            if at not in self._built:
                self._plans[at] = self._runner.set_up_side(self._plan_for(at))
                self._built.add(at)
            self._provide_task_images(probe)
        except SideError as error:
            stopping.check()
            if not self._built or at == len(self._candidates) - 1:
                raise RigError(f"both ends must build. {error}") from None
            self._search.skip(at, str(error))
            return False
        return True

    def _provide_task_images(self, probe: Probe) -> None:
        """Make the probe's images. A failure is its candidate's fault if the good end's can be made."""
        planned = (self._plans[at].by_task[probe.task][0] for at in (probe.candidate, 0))
        reasons = (self._runner.images.provide(trial).task.error_reason for trial in planned)
        if (reason := next(reasons)) and not next(reasons):
            raise SideError(reason)

    def _set_up_good_end(self) -> None:
        """Start the runner's executor. If set-up learns more of the model, the earlier plans are dropped."""
        self._runner.set_up()
        if self._runner.plan.request.sides[0].model != self._plans[0].request.sides[0].model:
            if self._search.rows:
                raise RigError("the model's context is not that of the stored trials. Run again.")
            self._plans.clear()
        self._plans[0] = self._runner.plan
        self._built.add(0)

    def _plan_for(self, at: int) -> Plan:
        """Return the plan of the candidate with this number, which is made on first use."""
        if at not in self._plans:
            request = _request_at_commit(self._runner.plan.request, self._profile, self._candidates[at].first)
            self._plans[at] = self._runner.plan_request(request)
        return self._plans[at]

    def _trial_for(self, probe: Probe) -> Trial:
        plan = self._plan_for(probe.candidate)
        assert plan.request.options.deciding
        planned = self._runner.images.with_key(plan.by_task[probe.task][0])
        return planned.with_repeat(probe.repeat, plan.request.options.deciding.seed)
