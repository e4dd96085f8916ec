"""Sees a tool call that is still being carried out, where the agent's screen does not show it. Pure."""

from collections.abc import Collection

from panebench.host.processes import Process
from panebench.plan.live import is_shell


def runs_a_tool(processes: Collection[Process], agent: Collection[int], since: int) -> bool:
    """Whether a descendant of the agent's first processes has started since those ticks, and still works.

    A job that was left in the background has lost its parent, and a shell that waits for input is no work.
    """
    parents = {process.pid: process.parent for process in processes}

    def is_the_agents(pid: int) -> bool:
        while pid not in agent and pid in parents:
            pid = parents[pid]
        return pid in agent

    return any(
        process.start_ticks >= since and is_the_agents(process.parent) and not is_shell(process)
        for process in processes
    )
