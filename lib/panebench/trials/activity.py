"""Tells whether a launched agent still works, from its model calls and its processes."""

import time
from collections.abc import Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial

from panebench.gateway.channel import Channel
from panebench.host import stopping
from panebench.host.processes import Process, all_processes
from panebench.plan.live import is_shell
from panebench.sandbox.container import Container
from panebench.sandbox.processes import ContainerProcess
from panebench.terminal.turn import Traffic

_PATIENCE = 0.1
_TICK = 0.01  # a start time is rounded down to this


@dataclass
class Activity:
    channel: Channel
    container: Container
    is_inside: bool  # the agent runs in the container, and not on the host
    uses_gateway: bool
    _looking: Future[bool] | None = None
    _looks_for: float | None = None  # the call that `_looking` and `_was_running` are about
    _was_running: bool = True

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

        The time limit must hold while a busy container is slow to say, so then the last answer stands.
        """
        if self._looks_for != self.channel.tool_asked_at:
            self._looks_for, self._looking, self._was_running = self.channel.tool_asked_at, None, True
        self._looking = self._looking or stopping.run_in_background(partial(self._look_for_tool, pane_pid))
        if wait([self._looking], _PATIENCE).done:
            self._was_running, self._looking = self._looking.result(), None
        return self._was_running

    def _look_for_tool(self, pane_pid: int) -> bool:
        """List the processes to find one. A job in the background has lost its parent, and does not count."""
        if not self.is_inside:
            return self._has_tool_under({pane_pid}, list(all_processes()))
        if not (processes := self.container.processes.list()):  # it is too busy to answer
            return True
        # What an `exec` starts has no parent in the container, and an orphan has process 1.
        return self._has_tool_under({one.pid for one in processes if not one.parent} - {1}, processes)

    def _has_tool_under(self, agent: set[int], processes: Sequence[Process | ContainerProcess]) -> bool:
        """Return whether a descendant of these processes is younger than that call, and no idle shell."""
        parents = {process.pid: process.parent for process in processes}
        since = (self.channel.tool_asked_at or time.time()) - _TICK
        for process in processes:
            ancestor = process.parent
            while ancestor not in agent and ancestor in parents:
                ancestor = parents[ancestor]
            if ancestor in agent and process.started >= since and not is_shell(process.command):
                return True
        return False
