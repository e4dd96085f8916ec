"""Finds a process that a snapshot would miss: one that is neither ours nor the agent itself."""

from collections.abc import Collection

from panebench.host import stopping
from panebench.host.clock import awake_time
from panebench.host.processes import Process
from panebench.plan.live import is_shell
from panebench.sandbox.container import KEEP_ALIVE, Container

_PATIENCE = 10.0  # our own shell outlives its last snippet by a moment, and by seconds on a busy machine
_PASSING = ("sh", "cat")
_RELAY = " -I -"  # how its command ends


def leftover(container: Container, set_up_at: int, agent: range) -> str | None:
    """Its command, or nothing. None if we cannot see. The agent's own started in the ticks of `agent`."""
    deadline = awake_time() + _PATIENCE
    while processes := container.processes():
        commands = {process: process.command for process in _strangers(processes, container.init, agent)}
        left = [
            process
            for process, command in commands.items()
            if command
            and not (command.endswith(_RELAY) and process.start_ticks <= set_up_at)
            and not _keeps_alive(command)
        ]
        lasting = [process for process in left if commands[process] not in _PASSING]
        if not left:
            return ""
        if lasting or awake_time() > deadline:
            return commands[(lasting or left)[0]]
        stopping.sleep(0.01)
    return None


def _keeps_alive(command: str) -> bool:
    return command.endswith(KEEP_ALIVE.text) or command == "sleep 2147483647"


def _strangers(processes: Collection[Process], init: Process | None, agent: range) -> list[Process]:
    """A shell that waits for the next command of the agent, or of an exec, is no stranger. An orphan is."""
    inside = {process.pid for process in processes}
    own: set[int] = set()
    for process in sorted(processes, key=lambda process: (process.start_ticks, process.pid)):
        is_held = process.parent in own or process.parent not in inside
        if process != init and (process.start_ticks in agent or (is_held and is_shell(process))):
            own.add(process.pid)
    return [process for process in processes if process.pid not in own and process != init]
