"""Runs the phases of one check in a fresh container."""

import time
from collections.abc import Sequence
from contextlib import suppress

from panebench.audit.phases import Hiding, SetUp
from panebench.errors import RigError
from panebench.host import stopping
from panebench.sandbox.container import Sandbox, fresh_container, new_name, remove
from panebench.sandbox.snippets import Outcome, Shell, Snippet
from panebench.trials.agent_processes import AgentProcesses

Phases = Sequence[Sequence[Snippet]]

_PATIENCE = 30.0


def run_phases(sandbox: Sandbox, phases: Phases) -> list[Outcome]:
    """An outcome for each snippet, up to the first that failed and may not."""
    stopping.check()
    snippets = [snippet for phase in phases for snippet in phase]
    # Those need a container that is there between snippets.
    if any(snippet.upload for snippet in snippets) or any(isinstance(one, Hiding) and one for one in phases):
        return _phase_by_phase(sandbox, phases)
    with suppress(RigError):
        outcomes = _at_one_go(sandbox, snippets)
        if len(outcomes) == len(snippets) or not outcomes[-1].snippet.may_fail:
            return outcomes
    # A cheat hung or killed the shell that it shares with verify, or the engine had a passing fault.
    return _phase_by_phase(sandbox, phases)


class _FirstProcess(Shell):
    """A shell that is its container's process 1. While it waits for the snippets it reaps their orphans."""

    def has_ended(self, within: float) -> bool:
        deadline = time.monotonic() + within
        while self._process.is_alive():
            if time.monotonic() > deadline:
                return False
            time.sleep(0.01)
        return True

    def discard(self, name: str) -> None:
        """The engine may not have made the container yet, so go on until its call has gone too."""
        deadline = time.monotonic() + _PATIENCE
        while not self.has_ended(0.2) and time.monotonic() < deadline:
            remove([name])
        with suppress(ProcessLookupError):
            if not self.has_ended(0):
                self._process.kill()
        remove([name])


def _at_one_go(sandbox: Sandbox, snippets: Sequence[Snippet]) -> list[Outcome]:
    """One call of the engine where a trial has five: those calls are most of an audit's time."""
    name = new_name()
    shell = _FirstProcess(
        ["run", "--rm", "-i", *sandbox.flags(name), "--entrypoint=", sandbox.image], sandbox.engine_env
    )
    removed_itself = False
    try:
        outcomes = shell.run(snippets)
        removed_itself = outcomes[-1].status is not None and shell.has_ended(_PATIENCE)
        return outcomes
    finally:
        if not removed_itself:
            shell.discard(name)


def _phase_by_phase(sandbox: Sandbox, phases: Phases) -> list[Outcome]:
    """As a trial does it: each phase in an exec of its own, and a wrecked container does not pass."""
    stopping.check()
    outcomes: list[Outcome] = []
    with fresh_container(sandbox) as container:
        processes = AgentProcesses(container)
        for phase in filter(None, phases):
            try:
                if isinstance(phase, Hiding):
                    processes.end()
                outcomes += container.run(phase)
            except RigError as error:
                if not outcomes or not container.is_broken_from_inside(error):
                    raise
                outcomes.append(Outcome(phase[0], 1, str(error)))
            if not (outcomes[-1].ok or outcomes[-1].snippet.may_fail):
                break
            if isinstance(phase, SetUp):
                processes = AgentProcesses(container)
    return outcomes
