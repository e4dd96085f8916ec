"""Pauses or kills a launched agent so that it cannot act while checks run. It spares the task's processes."""

import os
import signal
from contextlib import suppress
from dataclasses import dataclass, replace

from panebench.errors import RigError
from panebench.host import ownership
from panebench.host.processes import Process, all_processes, ticks_now
from panebench.results.attempt import FinalState, Originals
from panebench.sandbox import choice
from panebench.sandbox.container import Container
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.script import Script
from panebench.specs.task import Task
from panebench.trials.judging import WRECKED, Wrecked
from panebench.trials.snapshots import Snapshots

TRIAL_MARK = "PANEBENCH_TRIAL"  # a variable in the environment of each launched agent
_SCRIPT = Script(__file__, "agent_processes.sh")
_NOT_PERMITTED = 3  # the script's exit status if a process is another user's
_UNSTOPPABLE = Wrecked("it could not be stopped")


class AgentProcesses:
    """The processes of an agent that runs in the container.

    They are those that start after this object is made, other than from a snippet such as a check.
    A job that the agent hands to a service of the task, such as cron, counts as the task's. A daemon that
    such a service starts later, with a cleared environment, counts as the agent's.
    A method that stops them returns False if it did not succeed in time, as under a fork bomb.
    """

    def __init__(self, container: Container) -> None:
        self._container = container
        self._launched = self._prompted = container.processes.ticks_now()
        self._is_paused = False

    def note_prompt(self) -> None:
        """Count all that the agent has started so far as the agent itself, and not as its work."""
        self._prompted = self._container.processes.ticks_now()

    def note_launch(self, pane_pid: int) -> None:
        """Learn the process in the agent's pane, which for an agent in the container is just the engine's."""

    @property
    def own_ticks(self) -> range:
        """The start times of the container's processes that are the agent itself."""
        return range(self._launched + 1, self._prompted + 1)

    def pause(self, *, kills_leftovers: bool) -> bool:
        """Pause the agent until `resume`. `kills_leftovers` also kills all but its direct children."""
        self._is_paused = True
        return self._run_script("end-leftovers" if kills_leftovers else "pause")

    def resume(self) -> None:
        if self._is_paused:
            self._run_script("continue")
            self._is_paused = False

    def stop(self) -> bool:
        """Stop the agent for good. It is not killed, as its services may write to its pipes or terminal."""
        return self._run_script("pause")

    def kill(self) -> bool:
        """Kill the agent and all that it started."""
        return self._run_script("end")

    def _run_script(self, action: str) -> bool:
        """Carry out an action of agent_processes.sh in the container, and return whether it succeeded."""
        mark = f"{TRIAL_MARK}=agent"
        text = _SCRIPT.given(action, self._launched, self._prompted, mark, *self._container.batches)
        snippet = Snippet("stopping the agent", text, 60)
        # A kill must not queue behind a slow question to the monitor, or the time limit would not hold.
        outcome = self._container.run([snippet])[0] if action == "end" else self._container.run_own(snippet)
        if outcome.status == _NOT_PERMITTED:  # the agent used sudo
            (outcome,) = self._container.run([snippet], user="0")
        return outcome.ok


class HostAgentProcesses(AgentProcesses):
    """The processes of an agent that runs on the host, and of its tools in the container."""

    def __init__(self, container: Container, mark: str) -> None:
        """`mark` is the value of `TRIAL_MARK` that the agent's processes on the host inherit."""
        super().__init__(container)
        self._mark = mark

    def note_launch(self, pane_pid: int) -> None:
        self._pid, self._pane = pane_pid, Process.find(pane_pid)

    def note_prompt(self) -> None:
        super().note_prompt()
        self._prompted_on_host = ticks_now()

    @property
    def own_ticks(self) -> range:
        return range(0)

    def pause(self, *, kills_leftovers: bool) -> bool:
        self._signal_agent(signal.SIGSTOP)
        return super().pause(kills_leftovers=True) if kills_leftovers else True

    def resume(self) -> None:
        super().resume()
        self._signal_agent(signal.SIGCONT)

    def stop(self) -> bool:
        """Kill the agent's process group on the host. What it started in the container runs on."""
        if self._pane and self._pane.alive:  # else its pid may be another process's by now
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._pid, signal.SIGKILL)
        return True

    def kill(self) -> bool:
        self.stop()
        ownership.kill_marked_processes(TRIAL_MARK, self._mark)
        return super().kill()

    def _signal_agent(self, number: signal.Signals) -> None:
        """Send a signal to the processes that the agent had on the host at the first prompt.

        The pane's shell is left out, since tmux would see it stop and continue its whole group. So are the
        agent's calls of the engine, since one that stopped with podman's lock would block our checks.
        """
        family = {self._pid}
        for process in sorted(all_processes(), key=lambda process: (process.start_ticks, process.pid)):
            is_early = process.start_ticks <= self._prompted_on_host
            if process.parent in family and is_early and process.name not in choice.NAMES:
                family.add(process.pid)
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(process.pid, number)


def kills_leftovers(task: Task, number: int) -> bool:
    """Return whether what the agent left running is killed before that step's checks, to hide their files."""
    return bool(task.conversation[number].verify and task.replaces_files_for_checks) and not task.keep_running


@dataclass
class AgentStopper:
    """Stops the agent before each step's checks, and takes a snapshot of the files that it left."""

    task: Task
    processes: AgentProcesses
    snapshots: Snapshots
    originals: Originals
    failure: Outcome | RigError | None = None  # why no check can run after the time limit
    final_state: FinalState | None = None

    def kill_at_time_limit(self) -> None:
        """Kill all that the agent started. If that fails, `stop_for_checks` reports it."""
        try:
            self.failure = None if self.processes.kill() else _UNSTOPPABLE
        except RigError as error:
            self.failure = error

    def stop_for_checks(self, number: int, *, goes_on: bool) -> Outcome | None:
        """Stop the agent, only for now if it `goes_on`. If no check may run, return the step's failure."""
        task, processes = self.task, self.processes
        self.final_state = FinalState(None, WRECKED)
        if isinstance(self.failure, RigError):
            raise self.failure
        if self.failure:
            self.final_state = FinalState(None, self.failure.output)
            return self.failure
        kills = kills_leftovers(task, number)
        if not goes_on:
            is_stopped = processes.stop()
        else:
            is_stopped = not task.conversation[number].verify or processes.pause(kills_leftovers=kills)
        if not is_stopped:
            return _UNSTOPPABLE
        # The snapshot notes a leftover process before it is killed, since other checks might need it.
        agent_ticks = processes.own_ticks if number == len(task.conversation) - 1 else None
        self.final_state = replace(self.snapshots.take_end(agent_ticks), originals=self.originals)
        if kills and not goes_on and not processes.kill():
            return _UNSTOPPABLE
        return None
