"""The executor that launches each trial on this machine."""

import dataclasses
from contextlib import ExitStack
from functools import partial

from panebench.host import ownership, stopping
from panebench.plan.plan import make_plan
from panebench.run import builds
from panebench.run.executor import Executor, Hooks
from panebench.run.results import Results
from panebench.run.sweep import sweep
from panebench.setup.provision import provide
from panebench.trials.budget import Budget
from panebench.trials.grade import skip_reason
from panebench.trials.launcher import open_launcher


def start(results: Results, hooks: Hooks, stack: ExitStack) -> tuple[Results, Executor]:
    """Set-up can settle keys, so this gives the results anew."""
    folder = stack.enter_context(ownership.run_folder())
    request, server, changed = provide(results.plan, results.foreseen(), folder, stack, hooks.say)
    if request.models != results.plan.request.models:
        hooks.announce(request)
    if changed:
        results = results.anew(make_plan(request, strict=True, server=server))
    results = built(results, hooks, stack)
    stack.callback(stopping.run_in_background(partial(sweep, results.store)).exception)
    results.store.root.mkdir(parents=True, exist_ok=True)  # a mount can mask only what exists
    budget = Budget(request.options.limits)
    launcher = open_launcher(
        results.jobs,
        folder,
        server,
        request.private_paths,
        results.store.contents,
        hooks.say,
        budget,
        hooks.on_throttle,
    )
    return results, stack.enter_context(launcher)


def built(results: Results, hooks: Hooks, stack: ExitStack) -> Results:
    """Build each agent that is about to be started."""
    request = results.plan.request
    if not builds.distinct(request.agents):
        return results
    needed = {t.side.name for t in results.foreseen() if not (skip_reason(t) or t.task.error_reason)}
    agents = stack.enter_context(builds.placed(request.agents, needed, request.private_paths, hooks.say))
    hooks.run_builds(builds.distinct(agents), partial(builds.build, say=hooks.say))
    return dataclasses.replace(results, plan=results.plan.with_agents(agents))
