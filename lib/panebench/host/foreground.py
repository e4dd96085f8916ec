"""Runs a long step of the set-up, such as a build; or a program for the user."""

import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Any

import sh

from panebench.errors import RigError
from panebench.host import keys, setup_log, stopping
from panebench.text import one_line


def run_logged(step: str, command: Sequence[str], *, may_fail: bool = False) -> bool:
    """Whether it succeeded. Ctrl-C reaches it.

    The user sees `step`, unless it is empty, and the end of the output only if it fails and may not.
    """
    with setup_log.section(step, command) as log:
        if not (has_succeeded := _run(command, log.file)) and not may_fail:
            log.show_end()
    return has_succeeded


def _run(command: Sequence[str], output: IO[bytes]) -> bool:
    with stopping.on_signals(at_once=False):  # a stop in the middle of its start would lose us the process
        process = _start(output, *command)
        try:
            while (state := process.is_alive())[0]:
                stopping.sleep(0.02)
            stopping.check()
            return bool(state[1] == 0)
        except BaseException:
            with suppress(ProcessLookupError, PermissionError):
                process.kill()
                process.wait()
            raise


def hand_over(command: Sequence[str]) -> int:
    """Its exit code. It has our terminal, or whatever else our three streams lead to."""
    with stopping.on_signals(at_once=False):
        pid = os.posix_spawn(command[0], list(command), keys.environment(), setsigdef=[signal.SIGPIPE])
        try:
            while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
                stopping.sleep(0.02)
        except BaseException:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            raise
        stopping.check()
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


def _start(output: IO[bytes], program: str, *arguments: str) -> Any:
    # sh makes a `_bg` command ignore SIGHUP, which is right only under nohup.
    hangup = signal.SIG_IGN if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else signal.SIG_DFL

    def restore_hangup() -> None:
        signal.signal(signal.SIGHUP, hangup)

    try:
        with open(os.devnull, "rb") as nothing:
            return sh.Command(program)(
                *arguments,
                _in=nothing,
                _out=output,
                _env=keys.environment(),
                _err_to_out=True,
                _bg=True,  # so that we hold the process, and can end it when we are stopped
                _bg_exc=False,
                _preexec_fn=restore_hangup,
            ).process
    except (OSError, sh.CommandNotFound, sh.ForkException) as error:
        raise RigError(f"{program} could not be started: {one_line(str(error), 200)}") from None
