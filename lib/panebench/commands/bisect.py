"""`bisect`: finds the commit at which an agent got worse on the tasks."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from statistics import fmean

from panebench.agents.agent import changed_files
from panebench.agents.revisions import commits_between, split_reference
from panebench.analysis.comparison import NOTHING_PASSED
from panebench.analysis.doubts import Doubt
from panebench.analysis.measures import PASS, TIME
from panebench.analysis.statistics import paid_spending
from panebench.commands.args import BisectArgs, RunArgs
from panebench.commands.hints import same_command
from panebench.commands.options import options_of, warn
from panebench.errors import UsageError
from panebench.plan.request import read_request, without_unprompted_tasks
from panebench.reports import amounts, measure_text, wording
from panebench.run.bisect import Candidate, find_candidates, load_at_commit, run_search
from panebench.run.next_step import format_next
from panebench.run.search import Search
from panebench.text import counted, one_line


def main(args: BisectArgs) -> int:
    if len(args.agent) != 1 or split_reference(args.agent[0])[1] is not None:
        raise UsageError("bisect needs one profile in a git repository, with no revision: --agent mine.yaml.")
    if len(args.model) > 1:
        raise UsageError("bisect weighs commits on one model. Give one --model.")
    profile = args.agent[0]
    commits = commits_between(profile, *_parse_range(args.operands[0]))
    if len(commits) < 2:
        raise UsageError(f"{args.operands[0]}: both ends are one commit.")
    ends = (f"{profile}@{commits[0].hash}", f"{profile}@{commits[-1].hash}")
    run_args = dataclasses.replace(RunArgs(**vars(args)), operands=args.operands[1:], agent=ends, decide=True)
    request = without_unprompted_tasks(
        read_request(dataclasses.replace(options_of(run_args), implies_configs=False))
    )
    warn(request.warnings)
    candidates = find_candidates(commits, partial(load_at_commit, request, profile))
    print(f"{counted(len(commits), 'commit')} hold {counted(len(candidates), 'version')} of the agent.")
    if len(candidates) < 2:
        print(f"The two ends {wording.SIDES_ARE_EQUAL}.")
        if files := changed_files(request.sides[0].agent, request.sides[1].agent):
            print(*wording.describe_other_changes(files))
        return 1
    search = run_search(request, profile, candidates)
    reused = sum(not row.is_fresh for row in search.rows)
    print(f"\n{counted(len(search.rows), 'trial')}: {len(search.rows) - reused} run, {reused} reused")
    print(f"Spent: {amounts.format_spending(paid_spending(search.rows))}")
    for task, why in search.left_out.items():
        print(one_line(f"Left out {task}, which is SKIP: {why}"))
    if search.ends.verdict == "worse":
        code = _print_drop(search, candidates)
        needs_more_trials = not search.bisection.is_settled()
    else:
        code = _print_no_drop(search)
        needs_more_trials = code == 1 and not search.ends.verdict and not _has_nothing_passed(search)
    if needs_more_trials:
        purpose = "start afresh, since times are never reused" if TIME in args.on else "go on from here"
        print(format_next(purpose, same_command(args, None, {"--max-trials": str(2 * args.max_trials)})))
    return code


def _parse_range(operand: str) -> tuple[str, str]:
    """Return the two revisions of GOOD..BAD. Without BAD, that is HEAD."""
    good, dots, bad = operand.partition("..")
    if not (good and dots) or bad.startswith("."):
        raise UsageError(f'"{one_line(operand)}" is no range. Give GOOD..BAD, such as v1.2..main.')
    return good, bad or "HEAD"


def _has_nothing_passed(search: Search) -> bool:
    return bool(search.ends.pairs) and not any(row.result == "PASS" for row in search.rows)


def _print_no_drop(search: Search) -> int:
    """Print the verdict on two ends of which the bad one is not proven worse, and return the exit code."""
    ends, results = search.ends, search.ends.results()
    nothing_passed = _has_nothing_passed(search)
    verdict = "inconclusive" if nothing_passed else ends.verdict or "inconclusive"
    print(
        f"BAD is not proven worse than GOOD. The verdict is {verdict}, in {counted(len(ends.pairs), 'pair')}."
    )
    for name, result in results.items():
        print(f"  {name}: {measure_text.describe_result(name, result)}")
    if nothing_passed:
        print(NOTHING_PASSED)
    has_doubts = ends.doubts[Doubt.ERROR] or any(result.unknown for result in results.values())
    return 2 if ends.verdict in (None, "inconclusive") and has_doubts else 1


def _describe_change(measure: str, before: Sequence[float], after: Sequence[float]) -> str:
    """Say what the trials measured before the drop and after it."""
    if measure == PASS:
        return f"{sum(before)}/{len(before)} passed before the drop, and {sum(after)}/{len(after)} after it."
    old, new = (
        f"{measure_text.format_mean(measure, fmean(part or [0]))} in {counted(len(part), 'trial')}"
        for part in (before, after)
    )
    return f"The mean of {measure} was {old} before the change, and {new} after it."


def _print_drop(search: Search, candidates: Sequence[Candidate]) -> int:
    """Print the commit or the range at which a measure got worse, and return the exit code."""
    bisection = search.bisection
    gap = bisection.likeliest_gap()
    print(_describe_change(bisection.measure, *bisection.values_around(gap)))
    suspects = candidates[gap.good + 1 : gap.bad + 1]
    if not bisection.is_settled():
        print(f"It reached --max-trials. The likeliest is {suspects[-1].title}, at {gap.chance:.0%}.")
    elif len(suspects) == 1:
        print(f"The tasks got worse at {suspects[0].title}:\n{suspects[0].first.hash}")
        return 0
    else:
        print(f"The answer is a range, since commits were skipped. It is one of these {len(suspects)}:")
        print(*(f"  {suspect.title}" for suspect in suspects), sep="\n")
        print(f"{candidates[gap.good].last.hash}..{suspects[-1].first.hash}")
    return 1
