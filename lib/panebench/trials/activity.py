"""Tells whether a launched agent still works, from its model calls and its processes."""

from dataclasses import dataclass

from panebench.gateway.channel import Channel
from panebench.host.processes import all_processes, ticks_now
from panebench.plan.live import is_shell
from panebench.sandbox.container import Container
from panebench.terminal.turn import Traffic


@dataclass(frozen=True)
class Activity:
    channel: Channel
    container: Container
    is_inside: bool  # the agent runs in the container, and not on the host
    uses_gateway: bool

    @property
    def awaits_first_call(self) -> bool:
        """Whether the agent's first model call is still to come."""
        return self.uses_gateway and self.channel.first_activity is None

    def traffic(self, start: float, most_loading: float) -> Traffic:
        """Describe the model calls of the turn that began at `start`."""
        channel = self.channel
        first, last = channel.first_activity, channel.last_activity
        loading = 0.0 if first is None else max(0.0, first - start)
        return Traffic(
            in_flight=channel.in_flight > 0,
            last=last - start if last is not None and last >= start else None,
            awaits_tool_result=channel.tool_asked_at is not None and not channel.in_flight,
            loading=min(loading, most_loading),
            is_loading=self.awaits_first_call,
        )

    def runs_a_tool(self, pane_pid: int) -> bool:
        """Return whether a process that the agent started for the model's latest tool call still works.

        A job that was left in the background has lost its parent, and a shell that waits for input is idle.
        """
        processes = self.container.processes() if self.is_inside else list(all_processes())
        parents = {process.pid: process.parent for process in processes}
        agent = {pane_pid}
        if self.is_inside:  # what an `exec` starts has its parent outside, and an orphan has process 1
            agent = {one.pid for one in processes if one.parent not in parents and one != self.container.init}
        since = self.channel.tool_asked_at or ticks_now()
        for process in processes:
            ancestor = process.parent
            while ancestor not in agent and ancestor in parents:
                ancestor = parents[ancestor]
            if ancestor in agent and process.start_ticks >= since and not is_shell(process):
                return True
        return False
