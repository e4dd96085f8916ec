"""Finds a live agent, and works out whether we know what code it runs."""

import os
import re
import time
from dataclasses import dataclass

from panebench.agents.agent import Agent
from panebench.agents.profile_fields import compile_pattern
from panebench.errors import RigError
from panebench.host import system
from panebench.host.processes import Process, all_processes
from panebench.plan.options import Attachment
from panebench.sandbox import choice
from panebench.sandbox.container import Container
from panebench.terminal.addresses import Address, find_pane
from panebench.values import digest

_SHELL = re.compile(r"-?(?:\S*/)?(?:ba|da|z|k|c|tc|fi|a)?sh(?: +--?(?!c\b)\w+)*")


@dataclass(frozen=True)
class LiveAgent:
    """An agent that the user has started, as we found it."""

    address: Address
    container: str  # its id, so that we notice if another one takes its name
    container_pid: int  # of its process 1, which a restart changes
    image: str
    processes: tuple[Process, ...]  # the agent's, where we could tell
    code: str | None  # a hash of how it was started, if we know that its files are those of the harness
    doubt: str = ""  # why `code` is None


def foreground_process(address: Address) -> Process | None:
    """Return the process that reads the pane's keyboard."""
    return Process.find(system.foreground_group(address.pid) or address.pid) or Process.find(address.pid)


def is_shell(command: str) -> bool:
    """Return whether this is the command line of an interactive shell, and so of one that runs no script."""
    return bool(_SHELL.fullmatch(command))


def find_live(attachment: Attachment, agent: Agent, *models: str, harness_named: bool) -> LiveAgent:
    """Find the agent's pane, container and processes. Raise if it started before its files last changed."""
    address = find_pane(attachment.tmux_socket, attachment.target)
    name = attachment.container
    state = Container(name).state()
    if state is None:
        raise RigError(
            f"there is no container {name} in {choice.name()}. "
            "Start it, or name it with --container, or its engine with --engine."
        )
    if not state.running:
        raise RigError(f"the container {name} is not running. Start it with `{choice.name()} start`.")
    found = [_find_candidates(address, agent, {"model": model, "container": name}) for model in models]
    processes = tuple(candidates[0] for candidates in found if len(candidates) == 1)
    code, doubt = None, ""
    # A profile that launches names the files that it would launch, which need not be the live ones.
    is_named = harness_named or (agent.profile.harness and not agent.profile.command)
    if not (is_named and agent.harness.contents):
        doubt = "--harness does not name the agent's files"
    elif agent.harness.doubt:
        doubt = agent.harness.doubt
    elif not all(found):
        doubt = "the agent's process was not found"
    elif len(processes) < len(found):
        doubt = "several processes could be the agent's"
    else:
        path, changed = agent.harness.newest
        # Start times are cut to a hundredth of a second.
        if min(process.started for process in processes) + 0.02 < changed:
            when = time.strftime("%H:%M:%S", time.localtime(changed))
            raise RigError(f"the agent started before {path} was changed, at {when}. Restart the agent.")
        code = digest(sorted({process.command for process in processes}))
    return LiveAgent(address, state.id, state.pid, state.image, processes, code, doubt)


def _find_candidates(address: Address, agent: Agent, values: dict[str, str]) -> list[Process]:
    """Return the processes that may be the agent's."""
    if agent.profile.process is None:
        process = foreground_process(address)
        return [] if process is None or is_shell(process.command) else [process]
    ours = _ancestry(os.getpid())  # their command lines can hold the pattern as an argument
    pattern = compile_pattern(agent.profile.process, values)
    matching = {
        process.pid: process
        for process in all_processes()
        if process.pid not in ours and not process.name.startswith("tmux") and pattern.search(process.command)
    }
    found = [process for process in matching.values() if process.parent not in matching]  # not its forks
    # Of several, prefer one that names our model or container, then one from our pane or its tmux server.
    for word in (values["model"], values["container"]):
        found = [process for process in found if word in re.split("[ =]", process.command)] or found
    for ancestor in _ancestry(address.pid)[:2]:
        found = [process for process in found if ancestor in _ancestry(process.pid)] or found
    return found


def _ancestry(pid: int) -> list[int]:
    """Return the ids of the process and of its ancestors, nearest first."""
    pids = []
    while process := Process.find(pid):
        pids.append(pid)
        pid = process.parent
    return pids
