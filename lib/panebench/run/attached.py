"""The executor that types into an agent which is already running."""

from contextlib import ExitStack

from panebench.run.executor import Executor, Hooks
from panebench.run.results import Results
from panebench.trials.attached_session import attach_to_agent


def start(results: Results, hooks: Hooks, stack: ExitStack) -> tuple[Results, Executor]:
    live = results.plan.live
    attached = stack.enter_context(attach_to_agent(results.plan, hooks.say))
    if live and live.doubt:
        hooks.say(f"Nothing is reused, and these results never will be: {live.doubt}.")
    return results, attached
