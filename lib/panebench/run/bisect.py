"""The scheduler of `bisect`: it proves that the ends of a range differ, and then closes in on the drop.

`Search` is pure, and knows the candidates only by number. `BisectScheduler` turns its probes into trials.
"""

import dataclasses
import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from panebench.agents.agent import Agent
from panebench.analysis.bisection import Bisection
from panebench.decide.pair_queue import draw_number, draw_tasks
from panebench.decide.sequential_test import SequentialTest
from panebench.decide.settings import DecideSettings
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
from panebench.text import one_line
from panebench.values import digest

_MAX_ERRORS_IN_A_ROW = 3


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


def run_search(request: Request, profile: str, candidates: Sequence[Candidate]) -> "Search":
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


class Probe(NamedTuple):
    """A trial that the search asks for."""

    candidate: int
    task: str
    repeat: int


class Search:
    """Asks for trials in batches. It weighs only whole batches, since failures may end later than passes."""

    def __init__(
        self, seeds: Sequence[str], tasks: Sequence[str], settings: DecideSettings, jobs: int = 1
    ) -> None:
        """Take a seed for each candidate: if all drew the tasks in one order, the first would weigh most."""
        self._tasks, self._jobs, self._max_trials = tasks, jobs, settings.max_trials
        self._bad_end, self._seed = len(seeds) - 1, settings.seed
        own_seeds = [settings.seed, *(f"{settings.seed} {seed}" for seed in seeds[1:-1]), settings.seed]
        self._draws = [
            (d for d in draw_tasks(tasks, seed) if d[0] not in self.left_out) for seed in own_seeds
        ]
        self._errors_in_a_row: Counter[int] = Counter()  # by candidate
        # A candidate with repeated ERRORs. They are its own only if the good end can then be graded afresh,
        # and it still cannot.
        self._suspect: int | None = None
        self._is_good_end_sound = False
        self.ends = SequentialTest(settings)
        self.bisection = Bisection(len(seeds))
        self.rows: list[Row] = []
        self.left_out: dict[str, str] = {}  # by task, why
        self.skipped: dict[int, str] = {}  # by candidate, why

    def next_batch(self) -> list[Probe]:
        """Return the trials to run next, or none if the search is over."""
        remaining = self._max_trials - len(self.rows)
        candidates: list[int] = []
        if not self.ends.verdict:
            for pair in range(min(math.ceil(self._jobs / 2), remaining // 2)):
                is_good_first = (
                    draw_number(self._seed, len(self.rows), pair) % 2
                )  # its place can change its time
                candidates += [0, self._bad_end] if is_good_first else [self._bad_end, 0]
        elif self._suspect and self._is_good_end_sound:
            candidates = [self._suspect]
        elif self._suspect and remaining > 1:
            candidates = [0]
        elif self.ends.verdict == "worse" and remaining and not self.bisection.is_settled():
            self._suspect = None
            candidates = [self.bisection.next_candidate()] * min(self._jobs, remaining)
        return [Probe(candidate, *next(self._draws[candidate])) for candidate in candidates]

    def add_results(self, batch: Sequence[Probe], rows: Sequence[Row]) -> None:
        """Weigh a batch's results. Raise `RigError` if an end cannot be graded, or if no task is left."""
        self.rows += rows
        for probe, row in zip(batch, rows, strict=True):
            if probe.candidate not in self.skipped:
                self._weigh(probe.candidate, row)
        candidate = batch[0].candidate
        if not self.ends.verdict:
            self._add_pairs_of_ends(batch, rows)
        elif candidate == 0:
            self._is_good_end_sound = rows[0].graded and rows[0].is_fresh
        elif candidate == self._suspect:
            self._suspect = None
            if rows[0].result == "ERROR":
                self.skip(candidate, f"each trial is an ERROR: {rows[0].reason}")
        elif candidate not in self.skipped and self._errors_in_a_row[candidate] >= _MAX_ERRORS_IN_A_ROW - 1:
            self._suspect = candidate
            self._is_good_end_sound = False

    def _add_pairs_of_ends(self, batch: Sequence[Probe], rows: Sequence[Row]) -> None:
        """Test the two ends on these trials. The search is for the first measure that is worse."""
        of_good, of_bad = (
            [row for probe, row in zip(batch, rows, strict=True) if probe.candidate == end]
            for end in (0, self._bad_end)
        )
        for good, bad in zip(of_good, of_bad, strict=True):
            self.ends.add(good, bad)
        if self.ends.verdict == "worse":
            results = self.ends.results()
            self.bisection.measure = next(name for name in results if results[name].verdict == "worse")

    def skip(self, candidate: int, reason: str) -> None:
        """Leave out a candidate that cannot be tried."""
        self.bisection.skip(candidate)
        self.skipped[candidate] = reason
        self._suspect = None

    def _weigh(self, candidate: int, row: Row) -> None:
        """Add one trial's result to the evidence, and count the candidate's ERRORs."""
        if row.result == "SKIP":
            self._leave_out_task_or_candidate(candidate, row)
        elif row.id not in self.left_out:
            self.bisection.add(candidate, row)
        if row.graded:
            self._errors_in_a_row[candidate] = 0
        elif row.result == "ERROR":
            self._errors_in_a_row[candidate] += 1
        if candidate in (0, self._bad_end) and self._errors_in_a_row[candidate] >= _MAX_ERRORS_IN_A_ROW:
            raise RigError(f"no commit is blamed, since {row.agent} cannot be graded now: {row.reason}")

    def _leave_out_task_or_candidate(self, candidate: int, skipped: Row) -> None:
        """Act on a SKIP, so that all candidates are weighed on the same tasks.

        If both ends can be graded on the task, the candidate is skipped. Otherwise the task is left out.
        """
        graded_at = {at for at, row in self.bisection.trials if row.id == skipped.id and row.graded}
        if 0 < candidate < self._bad_end and graded_at >= {0, self._bad_end}:
            self.skip(candidate, f"{skipped.id} is SKIP there: {skipped.reason}")
            return
        self.left_out.setdefault(skipped.id, skipped.reason or "")
        self.bisection.leave_out(skipped.id)
        if len(self.left_out) == len(self._tasks):
            raise RigError(f"no commit is blamed, since every task is SKIP. {skipped.id}: {skipped.reason}")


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
        """Build the probe's candidate if its trial has to run. If that fails, skip it and return False."""
        at = probe.candidate
        if at in self._built or not self._runner.needs_attempt(self._trial_for(probe)):
            return True
        try:
            if not self._built:  # a failure here is the rig's fault, and a later one a commit's
                self._set_up_good_end()
            if at not in self._built:
                self._plans[at] = self._runner.set_up_side(self._plan_for(at))
                self._built.add(at)
        except SideError as error:
            stopping.check()
            if not self._built or at == len(self._candidates) - 1:
                raise RigError(f"both ends must build. {error}") from None
            self._search.skip(at, str(error))
        return at in self._built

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
        return plan.by_task[probe.task][0].with_repeat(probe.repeat, plan.request.options.deciding.seed)
