"""Calls the container engine's program. Every call of an engine goes through here."""

import json
import resource
import shutil
from functools import cache
from pathlib import Path
from typing import Any

import sh

from panebench.errors import RigError
from panebench.host import keys
from panebench.host.foreground import run_in_foreground
from panebench.text import one_line


class Refused(RigError):
    """The engine ran, and said no."""


class NoAnswer(RigError):
    """The engine could not be started, was killed, or hung."""


def needs_runc() -> bool:
    """crun, podman's default runtime, cannot start a container on hybrid cgroups."""
    return Path("/sys/fs/cgroup/unified").is_dir()


def name() -> str:
    return "podman"


def command_line() -> list[str]:
    program = shutil.which(name())
    if not program:
        raise RigError(f"{name()} is not installed. Install it with your package manager, or use ./run.")
    return [program, "--runtime", "runc"] if needs_runc() and shutil.which("runc") else [program]


@cache
def limit_flags() -> tuple[str, ...]:
    """Inside a VM or container, podman's default limits can be more than it may set."""
    flags = []
    for label, kind in (("nofile", resource.RLIMIT_NOFILE), ("nproc", resource.RLIMIT_NPROC)):
        hard = resource.getrlimit(kind)[1]
        limit = 4096 if hard == resource.RLIM_INFINITY else min(hard, 4096)
        flags.append(f"--ulimit={label}={limit}:{limit}")
    return tuple(flags)


def start(*arguments: str, **options: Any) -> Any:
    """The engine as an `sh` command. In a session of its own, Ctrl-C cannot catch it half way."""
    program, *flags = command_line()
    defaults: dict[str, Any] = {
        "_tty_out": False,
        "_decode_errors": "replace",
        "_new_session": True,
        "_return_cmd": True,
        "_ok_code": range(-64, 256),
        "_env": keys.environment(),
    }
    try:
        return sh.Command(program)(*flags, *arguments, **(defaults | options))
    except (OSError, sh.ForkException) as error:
        raise NoAnswer(f"{name()} could not be started: {one_line(str(error), 200)}") from None
    except sh.SignalException:
        raise NoAnswer(f"{name()} {arguments[0]} was killed.") from None
    except sh.TimeoutException:
        raise NoAnswer(f"{name()} {arguments[0]} did not answer in {options['_timeout']:g} s.") from None


def exit_code(started: Any) -> int | None:
    """Of a call that is ending in the background. None if it does not."""
    try:
        return int(started.wait(10).exit_code)
    except (sh.ErrorReturnCode, sh.TimeoutException):
        return None


def run_shown(*arguments: str) -> bool:
    """Whether a long step succeeded. The user sees its output, and can stop it with Ctrl-C."""
    return run_in_foreground([*command_line(), *arguments])


def call(*arguments: str, timeout: float = 120) -> str:
    """Its output."""
    done = start(*arguments, _timeout=timeout)
    if done.exit_code != 0:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2].removeprefix("Error: ")
        raise Refused(f"{name()} {arguments[0]} failed: {one_line(said, 400) or f'exit {done.exit_code}'}")
    return str(done.stdout.decode(errors="replace").strip())


def listing(*arguments: str) -> list[Any]:
    """Its answer in JSON. That can come out empty with status 0, when podman gets SIGTERM."""
    try:
        return list(json.loads(call(*arguments)))
    except (ValueError, TypeError):
        raise Refused(f"{name()} {arguments[0]} was cut short.") from None
