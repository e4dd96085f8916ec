"""Runs the long steps of the set-up with their output in a log file, so the terminal gets one line each."""

import logging
import os
import re
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Any

import sh

from panebench.errors import RigError
from panebench.host import keys, stopping
from panebench.host.debug_log import log_file
from panebench.text import one_line, printable, without_passwords

_log = logging.getLogger(__name__)
_STDERR = 2  # not sys.stderr, which doit's JSON reporter replaces with a buffer in memory
_SHOWN_LINES = 25
_SHOWN_CHARACTERS = 16 * 2**10
_ESCAPE = re.compile(r"\x1b\[[?\d;]*[A-Za-z]")


def run_logged(step: str, command: Sequence[str], *, may_fail: bool = False) -> bool:
    """Run a command with its output in the log, and return whether it succeeded. Ctrl-C ends it.

    The user sees `step`, unless it is empty, and the end of the output only if it fails and may not.
    """
    _log.debug("%s", list(command))
    path = log_file("setup")  # `./run` starts the same file, since it becomes this process
    if not path.exists():
        _print(f"The set-up's log: {path}")
    if step:
        _print(step)
    with path.open("a+b", buffering=0) as log:
        log.write(os.fsencode(f"\n$ {' '.join(command)}\n"))
        start = log.tell()
        try:
            has_succeeded = _run(command, log)
        finally:
            output = _mask_keys(log, start)
    if not (has_succeeded or may_fail):
        text = _ESCAPE.sub("", output[-_SHOWN_CHARACTERS:].replace("\x1b[1G", "\n"))
        lines = [f"  {line.rstrip()}" for line in text.splitlines() if line.strip()]
        _print("\n".join([*lines[-_SHOWN_LINES:], f"The whole log: {path}"]))
    return has_succeeded


def _run(command: Sequence[str], output: IO[bytes]) -> bool:
    """Return whether the command succeeds. Kill it if the run is stopped."""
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


def _start(output: IO[bytes], program: str, *arguments: str) -> Any:
    """Start a program in the background, without our keys, and return sh's process object."""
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
                _env=keys.environment_without_keys(),
                _err_to_out=True,
                _bg=True,  # so that we hold the process, and can end it when we are stopped
                _bg_exc=False,
                _preexec_fn=restore_hangup,
            ).process
    except (OSError, sh.CommandNotFound, sh.ForkException) as error:
        raise RigError(f"{program} could not be started: {one_line(str(error), 200)}") from None


def _mask_keys(file: IO[bytes], start: int) -> str:
    """Mask the keys in the log from `start` on, as a build may print a .env file, and return that text."""
    file.seek(start)
    text = os.fsdecode(file.read())
    if (masked := keys.mask(text)) != text:
        file.truncate(start)
        file.write(os.fsencode(masked))
    return masked


def _print(text: str) -> None:
    line = f"{printable(without_passwords(keys.mask(text)))}\n"
    if hasattr(sys.stderr, "rich_proxied_file") and os.isatty(_STDERR):  # it prints above a live view
        sys.stderr.write(line)
    else:
        os.write(_STDERR, line.encode(errors="replace"))
