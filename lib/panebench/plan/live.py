"""Finds a live agent, and works out whether we know what code it runs."""

import os
import re
import time
from dataclasses import dataclass

from panebench.agents.agent import Agent
from panebench.agents.profile import compiled
from panebench.errors import RigError
from panebench.plan.options import Attachment
from panebench.processes import Process, all_processes
from panebench.sandbox.container import Container
from panebench.terminal.tmux import Address, find_pane
from panebench.values import digest

_SHELL = re.compile(r"-?(?:\S*/)?(?:ba|da|z|k|c|tc|fi|a)?sh(?: +--?(?!c\b)\w+)*")


@dataclass(frozen=True)
class Live:
    address: Address
    container: str  # its id, so that a namesake that replaces it is noticed
    image: str
    process: Process | None
    code: str | None  # a hash of how it was started, if we know that its files are those of the harness
    doubt: str = ""  # else why we do not


def foreground(address: Address) -> Process | None:
    """The program that has the pane's keyboard."""
    first = Process.find(address.pid)
    return (Process.find(first.foreground) or first) if first else None


def is_shell(process: Process) -> bool:
    return bool(_SHELL.fullmatch(process.command))


def find_live(attachment: Attachment, agent: Agent, model: str, *, harness_named: bool) -> Live:
    address = find_pane(attachment.tmux_socket, attachment.target)
    state = Container(attachment.container).state()
    if state is None:
        raise RigError(
            f"there is no container {attachment.container}. Start it, or name it with --container."
        )
    if not state.running:
        raise RigError(f"the container {attachment.container} is not running. Start it with `podman start`.")
    process = _agent_process(address, agent, {"model": model, "container": attachment.container})
    code, doubt = None, ""
    # A profile that launches names the files that it would launch, which need not be the live ones.
    if not (harness_named or (agent.profile.harness and not agent.profile.command)):
        doubt = "--harness does not name the agent's files"
    elif process is None:
        doubt = "the agent's process was not found"
    else:
        path, changed = agent.harness.newest()
        if process.started + 0.02 < changed:  # start times are cut to a hundredth of a second
            when = time.strftime("%H:%M:%S", time.localtime(changed))
            raise RigError(f"the agent started before {path} was changed, at {when}. Restart the agent.")
        code = digest(process.command)
    return Live(address, state.id, state.image, process, code, doubt)


def _agent_process(address: Address, agent: Agent, values: dict[str, str]) -> Process | None:
    if agent.profile.process is None:
        process = foreground(address)
        return None if process is None or is_shell(process) else process
    ours, pid = set(), os.getpid()
    while ancestor := Process.find(pid):  # their command lines can hold the pattern as an argument
        ours.add(pid)
        pid = ancestor.parent
    pattern = compiled(agent.profile.process, values)
    found = [
        process
        for process in all_processes()
        if process.pid not in ours and not process.name.startswith("tmux") and pattern.search(process.command)
    ]
    # Of several agents, those that name our container or model are the likeliest, and the oldest the safest.
    for word in (values["container"], values["model"]):
        found = [process for process in found if word in re.split("[ =]", process.command)] or found
    return min(found, key=lambda process: process.ticks, default=None)
