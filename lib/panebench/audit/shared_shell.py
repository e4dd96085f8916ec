"""A container that takes one call of the engine, where a trial's takes five or more.

Those calls would be most of an audit's time. All batches of snippets go through the standard input of one
`run`. So a snippet that hangs, or kills its shell, ends the container, and the caller must start again.
"""

import os
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import TypeVar

from panebench.errors import RigError, TaskError
from panebench.host import stopping
from panebench.sandbox.container import Container, Sandbox, fresh_container, new_name, remove
from panebench.sandbox.snippets import NotStarted, Outcome, Shell, Snippet
from panebench.sandbox.time_limit import Sampling
from panebench.script import Script
from panebench.trials.environment import Environment

_SERVE_BATCHES = Script(__file__, "serve_batches.sh")
_END_LIMIT = 30.0
_Result = TypeVar("_Result")


def run_in_fresh_container(environment: Environment, run: Callable[[Container], _Result]) -> _Result:
    """Call `run` with such a container, or with an ordinary one if the task needs that or ours breaks."""
    stopping.check()
    if environment.can_share_a_shell:
        try:
            with shared_shell_container(environment.sandbox) as container:
                return run(container)
        except TaskError:
            raise
        except RigError:  # a snippet hung or killed the shell, or the engine had a passing fault
            stopping.check()
    with fresh_container(environment.sandbox) as container:
        return run(container)


@contextmanager
def shared_shell_container(sandbox: Sandbox) -> Iterator[Container]:
    """Start such a container, and remove it at the end."""
    name = new_name()
    command = ["run", "--rm", "-i", *sandbox.flags(name), "--entrypoint=", sandbox.image]
    shell = _SharedShell([*command, "sh", "-c", _SERVE_BATCHES.text], sandbox.engine_env)
    try:
        with closing(_SharedShellContainer(name, shell)) as container:
            yield container
    finally:
        shell.remove_container(name)


class _SharedShell(Shell):
    """A shell that runs one batch after another, until one does not finish."""

    is_usable = True

    def run(self, snippets: Sequence[Snippet], sampling: Sampling | None = None) -> list[Outcome]:
        if not self.is_usable:
            raise NotStarted("the container's shell has ended.")
        self.is_usable = False
        self._marker = secrets.token_hex(16)  # the last batch prints its own once more as it ends
        with suppress(BrokenPipeError):  # which sending the batch reports
            os.write(self._script, b"\n\n" if self._group else b"\n")  # end the last batch, and start one
        outcomes = self._send_and_collect(snippets, sampling)
        self.is_usable = outcomes[-1].status is not None
        return outcomes

    def remove_container(self, name: str) -> None:
        """End the container's input, at which it removes itself. If it does not, remove it by force."""
        self.close()
        if self.is_usable and self._has_ended(within=_END_LIMIT):
            return
        # The engine may not have made the container yet, so go on until its call has ended too.
        deadline = time.monotonic() + _END_LIMIT
        while not self._has_ended(within=0.2) and time.monotonic() < deadline:
            remove([name])
        if not self._has_ended(within=0):
            self._call.kill()
        remove([name])

    def _has_ended(self, within: float) -> bool:
        """Wait so many seconds for the engine's call to end, and return whether it did."""
        deadline = time.monotonic() + within
        while self._call.process.is_alive():
            if time.monotonic() > deadline:
                return False
            time.sleep(0.01)
        return True


class _SharedShellContainer(Container):
    def __init__(self, name: str, shell: Shell) -> None:
        super().__init__(name)
        self._shared_shell = shell

    def _run_batch(self, snippets: Sequence[Snippet], user: str | None) -> list[Outcome]:
        """Run snippets through the shared shell. Those for another user get an exec."""
        if user:
            return super()._run_batch(snippets, user)
        return self._shared_shell.run(snippets, self._sampling())

    def is_broken_from_inside(self, error: RigError) -> bool:
        """Return False, since only an ordinary container can show whose fault an error is."""
        return False
