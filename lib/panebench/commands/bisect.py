"""`bisect`: the commit at which the tasks got worse."""

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from panebench.agents.agent import Agent, changed_files
from panebench.agents.git import Commit
from panebench.agents.revisions import commits_between, split_reference
from panebench.analysis.bisection import Bisection, Gap
from panebench.analysis.comparison import NOTHING_PASSED
from panebench.analysis.statistics import paid_spending
from panebench.commands.args import BisectArgs, RunArgs
from panebench.commands.options import options_of, warn
from panebench.engine.runner import run_jobs
from panebench.engine.tasks import Job
from panebench.errors import RigError, UsageError
from panebench.host import stopping
from panebench.host.locks import shared_lock
from panebench.plan.request import load_side_agent, read_request
from panebench.reports import amounts, wording
from panebench.reports.console import Output
from panebench.results.store import Store
from panebench.results.uses import keep_images_from_prune, note_trial_use
from panebench.run.commits import Bench, Candidate, candidates_of
from panebench.run.progress import Progress
from panebench.run.search import Search, Unusable
from panebench.text import counted, one_line


def main(call: BisectArgs) -> int:
    commits = commits_between(file := _profile(call), *_ends(call.operands[0]))
    ends = tuple(f"{file}@{commit.hash}" for commit in (commits[0], commits[-1]))
    if len(commits) < 2:
        raise UsageError(f"{call.operands[0]}: both ends are one commit.")
    given = dataclasses.replace(RunArgs(**vars(call)), operands=call.operands[1:], agent=ends, decide=True)
    request = read_request(options := options_of(given))
    assert options.deciding
    warn(request.warnings)

    def load(commit: Commit) -> Agent:
        return load_side_agent(options, request.suite, f"{file}@{commit.hash}")

    def run_all(works: Sequence[Callable[[], None]]) -> None:
        run_jobs([Job(str(n), work) for n, work in enumerate(works)], min(jobs, len(works) or 1), always=True)

    candidates, jobs = candidates_of(commits, load), options.jobs or 1
    print(f"{counted(len(commits), 'commit')} hold {counted(len(candidates), 'version')} of the agent.")
    if len(candidates) < 2:
        print(f"The two ends {wording.SIDES_ARE_EQUAL}.")
        if files := changed_files(request.sides[0].agent, request.sides[1].agent):
            print(wording.OTHER_CHANGES, wording.format_names(files, wording.MOST_FILES))
        return 1
    progress = Progress(Output(), is_verbose=False)

    def on_skip(at: int, cause: str) -> None:
        progress.say(f"Skipped {_named(candidates[at].first)}: {one_line(cause, 300)}")

    with stopping.on_signals(at_once=False), ExitStack() as stack, progress.showing():
        stack.enter_context(keep_images_from_prune())
        stack.enter_context(shared_lock(options.results))
        bench = Bench(request, candidates, load, run_all, progress, stack)
        seeds, tasks = [one.identity for one in candidates], [task.id for task in request.tasks]
        search = Search(seeds, tasks, options.deciding, bench.play, on_skip, jobs)
        stack.callback(lambda: note_trial_use(Store(options.results), search.rows))
        for at, candidate in enumerate(candidates):
            if candidate.flaw:
                search.skip(at, candidate.flaw)
        try:
            found = search.run()
        except Unusable as unusable:
            raise RigError(f"both ends must build. {unusable}") from None
    return _conclude(search, found, candidates)


def _profile(call: BisectArgs) -> str:
    if len(call.agent) != 1 or split_reference(call.agent[0])[1] is not None:
        raise UsageError("bisect needs one profile in a git repository, with no revision: --agent mine.yaml.")
    if len(call.model) > 1:
        raise UsageError("bisect weighs commits on one model. Give one --model.")
    return call.agent[0]


def _ends(operand: str) -> tuple[str, str]:
    good, dots, bad = operand.partition("..")
    if not (good and dots) or bad.startswith("."):
        raise UsageError(f'"{one_line(operand)}" is no range. Give GOOD..BAD, such as v1.2..main.')
    return good, bad or "HEAD"


def _named(commit: Commit) -> str:
    return f"{commit.hash[:10]} ({one_line(commit.subject, 72)})"


def _conclude(search: Search, found: Gap | None, candidates: Sequence[Candidate]) -> int:
    reused, ends = sum(not row.is_fresh for row in search.rows), search.ends
    print(f"\n{counted(len(search.rows), 'trial')}: {len(search.rows) - reused} run, {reused} reused")
    print(f"Spent: {amounts.format_spending(paid_spending(search.rows))}")
    for task, why in search.left_out.items():
        print(one_line(f"Left out {task}, which is SKIP: {why}"))
    if ends.verdict != "worse":
        interval = (
            f"{wording.format_interval(*ends.interval())} points, in {counted(len(ends.pairs), 'pair')}"
        )
        nothing_passed = bool(ends.pairs) and not any(row.result == "PASS" for row in search.rows)
        verdict = "inconclusive" if nothing_passed else ends.verdict or "inconclusive"
        print(f"BAD is not proven worse than GOOD. The verdict is {verdict}: {interval}.")
        if nothing_passed:
            print(NOTHING_PASSED)
        return 2 if ends.verdict in (None, "inconclusive") and any(search.bisection.errors) else 1
    gap = found or search.bisection.best()
    suspects = [candidate.first for candidate in candidates[gap.good + 1 : gap.bad + 1]]
    print(_rates(search.bisection, gap))
    if not found:
        print(f"It reached --max-trials. The likeliest is {_named(suspects[-1])}, at {gap.chance:.0%}.")
        print("Raise --max-trials to go on from here.")
    elif len(suspects) == 1:
        print(f"The tasks got worse at {_named(suspects[0])}:\n{suspects[0].hash}")
        return 0
    else:
        print(f"The answer is a range, since commits were skipped. It is one of these {len(suspects)}:")
        print(*(f"  {_named(commit)}" for commit in suspects), sep="\n")
        print(f"{candidates[gap.good].last.hash}..{suspects[-1].hash}")
    return 1


def _rates(bisection: Bisection, gap: Gap) -> str:
    def passed(part: slice) -> str:
        passes = sum(bisection.passes[part])
        return f"{passes}/{passes + sum(bisection.failures[part])}"

    return f"{passed(slice(gap.bad))} passed before the drop, and {passed(slice(gap.bad, None))} after it."
