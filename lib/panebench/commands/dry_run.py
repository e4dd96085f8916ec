"""`run --dry-run`: prints what a run would do and cost. It starts and writes nothing."""

import dataclasses
from collections import Counter
from collections.abc import Sequence

from panebench.commands.args import Args, RunArgs
from panebench.commands.choosing import read_stored_results, request_for
from panebench.commands.hints import same_command
from panebench.decide.estimate import Estimate, estimate_decision
from panebench.decide.scheduler import PairScheduler
from panebench.engine.doit_commands import Listing
from panebench.engine.project import Project
from panebench.engine.selection import ChosenTasks
from panebench.plan.plan import PlanResults
from panebench.plan.trial import Trial
from panebench.reports import amounts, wording
from panebench.run.next_step import format_next
from panebench.run.progress import describe_run
from panebench.run.regrader import Regrader
from panebench.run.schedulers import one_per_key
from panebench.setup.provision import check_request
from panebench.text import counted, one_line


def main(args: RunArgs, project: Project, chosen: ChosenTasks) -> int:
    listing = Listing(project, (), status=not args.decide)
    listed = dataclasses.replace(chosen, own=chosen.needed)
    if not chosen.specs:
        listing.print(listed, None)
        return 0
    request = request_for(args, chosen.without_ignored() if args.decide else chosen)
    if not args.decide:
        listed = dataclasses.replace(listed, specs=request.tasks)
    print(describe_run(request))
    results = read_stored_results(request, always=args.always)
    regrader = Regrader(results.store, always=args.always, tries_solutions=False)
    trials = [trial for trial in results.plan.trials if trial.task.id not in chosen.ignored]
    lacking = [trial for trial in trials if trial.key not in results.rows]
    regraded = list(filter(regrader.can_regrade, lacking))
    attempted = one_per_key(trial for trial in lacking if not regrader.can_regrade(trial))
    check_request(results.plan.request, attempted)
    listing.print(listed, None if args.decide else results)
    if args.decide:
        _print_stored_pairs(args, results, len(chosen.ignored))
        if tasks := sorted({trial.task.id for trial in regraded}):
            print(f"Before that, the stored attempts at {', '.join(tasks)} would be regraded.")
        print_next_step(args, project)
        return 0
    _print_estimate(results, attempted)
    _print_reasons(lacking, None if args.always else regrader)
    if any(decision and not decision.keeps_grade for decision in map(regrader.decide, regraded)):
        print("A task runs again after all if its solution leaves more than files. `info` tries that.")
    more = f", and {len(regraded)} would be regraded" if regraded else ""
    print(f"{len(lacking) - len(regraded)} of {counted(len(trials), 'trial')} would run{more}.")
    print_next_step(args, project)
    return 0


def print_next_step(args: Args, project: Project) -> None:
    """Print the typed command without --dry-run. Print nothing if a setting asked for the dry run."""
    if "dry_run" in args.typed:
        print(format_next("run it", same_command(args, project, {"--dry-run": ""})))


def _print_stored_pairs(args: RunArgs, results: PlanResults, ignored: int) -> None:
    """Print how far the stored trials would take --decide, and about what the rest would take."""
    scheduler = PairScheduler(results.plan, results.store, ignored, always=args.always)
    has_more = scheduler.add_stored_results()
    drawn = scheduler.results()
    stored = sum(drawn.rows[one.key].graded for one in drawn.plan.trials)
    more = f"and up to {max(0, args.max_trials - stored)} more would run" if has_more else "so none would run"
    print(f"This verdict would start from {counted(stored, 'stored trial')}, {more}.")
    if has_more:
        print_verdict_estimate(estimate_decision(results.plan, results.store, scheduler.tests))


def print_verdict_estimate(estimate: Estimate | None) -> None:
    if not estimate:
        print("No stored trial tells how many a verdict will take. For an estimate, first run --repeats 3.")
        return
    lead = f"Estimate, from {counted(estimate.basis, 'stored trial')}"
    trials, spending = estimate.forecast.trials, amounts.describe_forecast(estimate.forecast)
    if estimate.is_capped:
        print(
            f"{lead}: --max-trials will likely come before a verdict, after {trials:,} more trials{spending}."
        )
        print("A wider --margin or --max-drop takes fewer trials.")
    else:
        print(f"{lead}: a verdict will take about {amounts.format_roughly(trials)} more trials{spending}.")
    if estimate.unseen_sides:
        names = wording.format_names(estimate.unseen_sides, 5)
        print(f"The store has no trial of {names}, so that assumes no difference. A large one takes fewer.")
    if estimate.unseen_measures:
        names = wording.format_names(estimate.unseen_measures, 5)
        print(f"No stored trial has a value of {names}, so the estimate leaves that out.")


def _print_estimate(results: PlanResults, trials: Sequence[Trial]) -> None:
    """Print what these trials would cost, if the store has earlier ones of the same agents and models."""
    kinds = [(trial.task.id, trial.agent.name, trial.model.name) for trial in trials]
    prices = {(side.agent.name, side.model.name): side.prices for side in results.plan.request.sides}
    earlier = (
        prices[row.agent, row.model].repriced(row)
        for row in results.store.rows()
        if (row.agent, row.model) in prices and "replay" not in row.parts
    )
    if (
        kinds
        and not results.plan.request.recording
        and (estimate := amounts.describe_estimate(kinds, earlier))
    ):
        print(estimate)


def _print_reasons(trials: Sequence[Trial], regrader: Regrader | None) -> None:
    """Print for each task whether its stored attempts would be regraded, and whether it would be an ERROR."""
    decisions = Counter((trial.task.id, regrader and regrader.decide(trial)) for trial in trials)
    for (task, decision), count in decisions.items():
        if decision:
            print(f"{task}: {counted(count, 'trial')} {decision.describe()}.")
    for task, reason in {trial.task.id: trial.task.error_reason for trial in trials}.items():
        if reason:
            print(f"{task} would be an ERROR: {one_line(reason, 500)}")
