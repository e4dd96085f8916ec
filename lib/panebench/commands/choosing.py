"""From a command line to the tasks that it names, and to what the store has for them."""

import dataclasses
from collections.abc import Sequence

from panebench.commands.args import PlanArgs, SelectionArgs, SuiteArgs
from panebench.commands.options import options_of, selection_of, warn
from panebench.commands.parsing import no_task
from panebench.engine.project import Project
from panebench.engine.selection import NO_SPECS, Chosen, Wanted, choose
from panebench.errors import UsageError
from panebench.plan.plan import make_plan
from panebench.plan.request import Request, make_request
from panebench.results.store import Store
from panebench.run.results import Results
from panebench.specs.suite import Suite, load_suite

_DOITS_TOO = {"always", "process", "status", "dry_run"}


def is_filtered(call: SuiteArgs) -> bool:
    return bool(call.typed & {"only", "tier", "category", "tag"})


def chosen_by(
    call: SuiteArgs,
    project: Project,
    *,
    words: Sequence[str] | None = None,
    by_default: bool = True,
    follows: bool = False,
    guesses_targets: bool = False,
) -> Chosen:
    def read_suite() -> Suite:
        suite = load_suite(call.suite)
        warn(suite.warnings)
        return suite

    if call.typed - _DOITS_TOO and not project.has_specs:
        raise UsageError(NO_SPECS)
    filters = call if isinstance(call, SelectionArgs) else SelectionArgs(call.name)
    wanted = Wanted(
        call.operands if words is None else words,
        dataclasses.replace(selection_of(filters), ids=()),
        call.task_arguments,
        is_filtered(call),
        by_default,
        follows,
        sets_up=call.name == "run",
        guesses_targets=guesses_targets,
    )
    chosen = choose(project, wanted, read_suite)
    for variable in () if chosen.own else call.variables:  # nothing would read it, and doit would not say so
        if variable.partition("=")[0] not in project.doit_config:
            raise no_task(variable)
    return chosen


def request_of(call: PlanArgs, chosen: Chosen) -> Request:
    request = make_request(options_of(call), chosen.suite.tasks, chosen.specs, chosen.narrowed)
    warn(request.warnings)
    return request


def results_of(request: Request, *, always: bool = False) -> Results:
    """Starts nothing. A trial whose key cannot be told without that has no result."""
    return Results.read(make_plan(request, strict=False), Store(request.options.results), always=always)
