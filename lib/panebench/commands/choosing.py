"""Turns a command's arguments into the tasks that they name, a request for those, and their results."""

import dataclasses
from collections.abc import Sequence

from panebench.commands.args import PlanArgs, RunArgs, SelectionArgs, SuiteArgs
from panebench.commands.options import options_of, selection_of, warn
from panebench.commands.parsing import no_task
from panebench.engine.project import Project
from panebench.engine.selection import NO_SPECS, ChosenTasks, TaskQuery, choose
from panebench.errors import UsageError
from panebench.plan.plan import PlanResults, make_plan
from panebench.plan.request import Request, make_request, without_unprompted_tasks
from panebench.results.store import Store
from panebench.specs.suite import Suite, load_suite

_FLAGS_WITHOUT_SPECS = {"always", "process", "status", "dry_run", "debug"}  # they apply to own tasks too


def is_filtered(args: SuiteArgs) -> bool:
    """Return whether the command line has a flag that selects specs."""
    return bool(args.typed & {"only", "tier", "category", "tag"})


def has_flag_for_specs(args: SuiteArgs) -> bool:
    """Return whether the command line has a flag that has no effect on a project's own tasks."""
    return bool(args.typed - _FLAGS_WITHOUT_SPECS)


def choose_tasks(
    args: SuiteArgs,
    project: Project,
    *,
    words: Sequence[str] | None = None,
    by_default: bool = True,
    follows: bool = False,
    guesses_targets: bool = False,
) -> ChosenTasks:
    """Return the specs and own tasks that the operands or `words` name, and if it `follows`, their needs.

    If none is named, that means the project's `default_tasks` if `by_default` is set, and otherwise all.
    """
    if has_flag_for_specs(args) and not project.has_specs:
        raise UsageError(NO_SPECS)
    filters = args if isinstance(args, SelectionArgs) else SelectionArgs(args.name)
    query = TaskQuery(
        args.operands if words is None else words,
        dataclasses.replace(selection_of(filters), ids=()),
        args.task_arguments,
        is_filtered(args),
        follows_dependencies=follows,
        follows_setup_tasks=args.name == "run",
        guesses_targets=guesses_targets,
    ).with_defaults(project, uses_default_tasks=by_default)
    suite = load_suite(args.suite) if query.may_need_specs(project) else Suite(())
    warn(suite.warnings)
    chosen = choose(project, query, suite)
    for variable in args.variables:
        # Nothing would read it, and doit would not say so.
        if not chosen.own and variable.partition("=")[0] not in project.doit_config:
            raise no_task(variable)
    return chosen


def request_for(args: PlanArgs, chosen: ChosenTasks) -> Request:
    """Return the request to run the chosen specs with these arguments, and print its warnings."""
    request = make_request(options_of(args), chosen.suite, chosen.specs, chosen.narrowed)
    if isinstance(args, RunArgs):
        request = without_unprompted_tasks(request)
    warn(request.warnings)
    return request


def read_stored_results(request: Request, *, always: bool = False) -> PlanResults:
    """Plan a request without starting anything, and return the rows that a run would reuse."""
    plan = make_plan(request, strict=False)
    store = Store(request.options.results)
    rows = () if always else filter(None, (store.reusable(trial.key) for trial in plan.trials))
    return PlanResults(plan, store, {row.key: row.model_copy(update={"cached": True}) for row in rows})
