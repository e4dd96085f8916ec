"""Calls the container engine's program. Every call of an engine goes through here."""

import json
import re
import resource
import shutil
from pathlib import Path
from typing import Any

import sh

from panebench.errors import RigError
from panebench.host import keys, proxies, setup_log
from panebench.sandbox.choice import name
from panebench.text import one_line


class Refused(RigError):
    """The engine ran, and said no."""


class NoAnswer(RigError):
    """The engine could not be started, was killed, or hung."""


def needs_runc() -> bool:
    """crun, podman's default runtime, cannot start a container on hybrid cgroups."""
    return name() == "podman" and Path("/sys/fs/cgroup/unified").is_dir()


def command_line() -> list[str]:
    program = shutil.which(name())
    if not program:
        raise RigError(f"{name()} is not installed. Install it with your package manager, or use ./run.")
    return [program, "--runtime", "runc"] if needs_runc() and shutil.which("runc") else [program]


def limit_flags() -> tuple[str, ...]:
    """Inside a VM or container, an engine's default limits can be more than it may set."""
    flags, kinds = [], {"nofile": resource.RLIMIT_NOFILE, "nproc": resource.RLIMIT_NPROC}
    if name() == "docker":  # it would count the threads of the host's user with the container user's number
        del kinds["nproc"]
    for label, kind in kinds.items():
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
        "_env": environment(),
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


def run_logged(step: str, *arguments: str) -> bool:
    """Whether a long step succeeded. The user is told `step`, and can stop it with Ctrl-C."""
    return setup_log.run_logged(step, [*command_line(), *arguments])


def environment(*, has_network: bool = True) -> dict[str, str]:
    """The engine's. It can pass its proxy settings on to a container, so it gets those only if that may."""
    hidden = () if has_network else proxies.SETTINGS
    return {
        variable: value
        for variable, value in keys.environment_without_keys().items()
        if variable not in hidden
    }


def call(*arguments: str, timeout: float = 120, **options: Any) -> str:
    """Its output."""
    done = start(*arguments, _timeout=timeout, **options)
    if done.exit_code != 0:
        raise Refused(refusal(f"{name()} {arguments[0]}", done.exit_code, done.stderr))
    return str(done.stdout.decode(errors="replace").strip())


def listing(*arguments: str) -> list[Any]:
    """Its answer in JSON. That can come out empty with status 0, when podman gets SIGTERM."""
    try:
        return list(json.loads(call(*arguments)))
    except (ValueError, TypeError):
        raise Refused(f"{name()} {arguments[0]} was cut short.") from None


_PREFIX = re.compile(r"^(docker: )?(Error( response from daemon)?: )?")
_HINT = re.compile(r"(See|Run) 'docker \w+ --help'")
_DENIED = re.compile(r"permission denied while trying to connect to the docker \D*?at (\S+?):?(?: |$)", re.I)
_STOPPED = re.compile(r"(?:cannot|failed to) connect to the docker (?:daemon|API) at (\S+?)[.;] ", re.I)


def last_words(stderr: bytes) -> str:
    lines = [line for line in stderr.decode(errors="replace").splitlines() if line.strip()]
    said = next((line for line in reversed(lines) if not _HINT.match(line)), "")
    return one_line(_PREFIX.sub("", said), 400)


def refusal(command: str, status: int, stderr: bytes) -> str:
    said = last_words(stderr)
    if found := _DENIED.search(said):
        return (
            f"you may not use Docker's daemon at {found[1]}. "
            "Join the group docker and log in again, or use podman, which needs no such right."
        )
    if found := _STOPPED.search(said):
        return f"Docker's daemon at {found[1]} is not running. Start it, as with `systemctl start docker`."
    return f"{command} failed: {said or f'exit {status}'}"
