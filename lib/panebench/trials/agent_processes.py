"""Pauses or ends the processes that an agent started in its container, and spares those of the task."""

import dataclasses
import os
import signal
from contextlib import suppress

from panebench.host import ownership
from panebench.host.processes import Process, all_processes, ticks_now
from panebench.sandbox import choice
from panebench.sandbox.container import Container
from panebench.sandbox.snippets import Snippet
from panebench.script import Script

TRIAL_MARK = "PANEBENCH_TRIAL"  # a variable in the environment of each launched agent
_SCRIPT = Script(__file__, "agent_processes.sh")
_ANOTHER_USERS = 3  # as the script has it


def as_agent(snippet: Snippet) -> Snippet:
    """Mark a snippet that runs in the agent's place, so that what it starts counts as the agent's."""
    return dataclasses.replace(snippet, variables={**snippet.variables, TRIAL_MARK: "agent"})


class AgentProcesses:
    """Make it after the task's set-up and before the agent starts, since it tells them apart by time.

    What a later snippet of `container` starts, such as a check, is the task's too.
    Each action returns False if the processes could not be stopped in time, as under a fork bomb.
    """

    def __init__(self, container: Container) -> None:
        self._container = container
        self.launched = self.prompted = ticks_now()

    def note_prompt(self) -> None:
        """Take all that the agent has started so far for the agent itself."""
        self.prompted = ticks_now()

    def pause(self) -> bool:
        """Stop the agent itself. It is not killed, since its services may write to its pipes or terminal."""
        return self._do("pause")

    def end_leftovers(self) -> bool:
        """Stop the agent and its direct children, which it needs for the next step, and kill the rest."""
        return self._do("end-leftovers")

    def resume(self) -> bool:
        return self._do("continue")

    def end(self) -> bool:
        """Kill the agent and all that it started."""
        return self._do("end")

    def _do(self, action: str) -> bool:
        mark = f"{TRIAL_MARK}=agent"
        text = _SCRIPT.given(action, self.launched, self.prompted, mark, *self._container.batches)
        snippet = Snippet("stopping the agent", text, 60)
        (outcome,) = self._container.run([snippet])
        if outcome.status == _ANOTHER_USERS:  # the agent used sudo
            (outcome,) = self._container.run([snippet], user="0")
        return outcome.ok


class ContainerBrake:
    """For an agent in the container. Each method returns False if its processes could not be stopped."""

    def __init__(self, processes: AgentProcesses) -> None:
        self._processes, self._is_paused = processes, False

    def pause(self, *, ends_leftovers: bool) -> bool:
        """Hold the agent until `release`."""
        self._is_paused = True
        return self._processes.end_leftovers() if ends_leftovers else self._processes.pause()

    def release(self) -> None:
        if self._is_paused:
            self._processes.resume()
            self._is_paused = False

    def stop(self) -> bool:
        """Hold the agent for good. The services that it started run on."""
        return self._processes.pause()

    def end(self) -> bool:
        """Kill the agent and all that it started."""
        return self._processes.end()


class HostBrake:
    """The same for an agent on the host, whose tools start processes in the container."""

    def __init__(self, processes: AgentProcesses, pane_pid: int, mark: str) -> None:
        """`mark` is the value of the variable that the agent's processes on the host inherit."""
        self._processes, self._pid, self._mark = processes, pane_pid, mark
        self._pane, self._has_paused_tools = Process.find(pane_pid), False

    def pause(self, *, ends_leftovers: bool) -> bool:
        self._signal(signal.SIGSTOP)
        self._has_paused_tools = ends_leftovers
        return not ends_leftovers or self._processes.end_leftovers()

    def release(self) -> None:
        if self._has_paused_tools:
            self._processes.resume()
            self._has_paused_tools = False
        self._signal(signal.SIGCONT)

    def stop(self) -> bool:
        if self._pane and self._pane.alive:  # else its pid may be another's by now
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._pid, signal.SIGKILL)
        return True

    def end(self) -> bool:
        self.stop()
        ownership.kill_marked_processes(TRIAL_MARK, self._mark)
        return self._processes.end()

    def _signal(self, number: signal.Signals) -> None:
        """Signal the agent itself.

        The pane's shell is left out, since tmux would see it stop and continue its whole group. So are the
        agent's calls of the engine, since one that stopped with podman's lock would block our checks.
        """
        family = {self._pid}
        for process in sorted(all_processes(), key=lambda process: (process.start_ticks, process.pid)):
            is_early = process.start_ticks <= self._processes.prompted
            if process.parent in family and is_early and process.name not in choice.NAMES:
                family.add(process.pid)
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(process.pid, number)
