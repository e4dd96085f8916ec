"""Keeps a launched agent from acting while checks run."""

import os
import signal
from contextlib import suppress

from panebench.host.processes import all_processes, ticks_now
from panebench.sandbox import choice
from panebench.sandbox.container import Container
from panebench.sandbox.snippets import Snippet, freezing
from panebench.trials.launch.starting import TRIAL_MARK

_AGENT = f"{TRIAL_MARK}=agent"


class Brake:
    """Made just before the first prompt. It holds what is the agent then, and no service started later.

    SIGSTOP, not SIGKILL: a service may write to a pipe or terminal that the agent holds open.
    """

    def __init__(self, pid: int, container: Container | None) -> None:
        """`pid` is the pane's. With no container, the agent runs on the host."""
        self._pid, self._container, self.ticks = pid, container, ticks_now()
        self.freezing: Snippet | None = None  # to run before the snapshot and the checks

    def pause(self) -> None:
        if self._container:
            self.freezing = freezing("stopping the agent", _AGENT, self.ticks)
        else:
            self._signal_on_host(signal.SIGSTOP)

    def release(self) -> None:
        if not self._container:
            self._signal_on_host(signal.SIGCONT)
        elif self.freezing:
            self._container.run([freezing("continuing the agent", _AGENT, self.ticks, "CONT")])
            self.freezing = None

    def stop(self, *, has_exited: bool) -> None:
        """For good."""
        if self._container:
            self.pause()
        elif not has_exited:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._pid, signal.SIGKILL)

    def _signal_on_host(self, number: signal.Signals) -> None:
        """Not to the pane's own shell: tmux would see it stop, and continue its whole group.

        Nor to the agent's calls of the engine: one that stopped with podman's lock would block our checks.
        """
        family = {self._pid}
        for process in sorted(all_processes(), key=lambda process: (process.ticks, process.pid)):
            if process.parent in family and process.ticks <= self.ticks and process.name not in choice.NAMES:
                family.add(process.pid)
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(process.pid, number)
