"""Runs the container engine's command-line program, and turns its failures into one-line errors."""

import json
import logging
import os
import re
import resource
import shutil
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import sh

from panebench.errors import RigError
from panebench.host import keys, proxies, system
from panebench.host.homebrew import describe_missing
from panebench.sandbox.choice import name
from panebench.text import one_line

_log = logging.getLogger(__name__)
T = TypeVar("T")

ATTEMPTS = 4
_PREFIX = re.compile(r"^(docker: )?(Error( response from daemon)?: )?")
_HINT = re.compile(r"(See|Run) 'docker \w+ --help'")
_DENIED = re.compile(r"permission denied while trying to connect to the docker \D*?at (\S+?):?(?: |$)", re.I)
_STOPPED = re.compile(r"(?:cannot|failed to) connect to the docker (?:daemon|API) at (\S+?)[.;] ", re.I)


class CallFailed(RigError):
    """The engine ran to its end, and reported a failure."""


def call(*arguments: str, timeout: float = 120, **options: Any) -> str:
    """Run the engine and return its output. Raise CallFailed unless it exits with 0."""
    done = start(*arguments, _timeout=timeout, **options)
    if done.exit_code != 0:
        raise CallFailed(describe_failure(f"{name()} {arguments[0]}", done.exit_code, done.stderr))
    return str(done.stdout.decode(errors="replace").strip())


def call_json(*arguments: str, timeout: float = 120) -> Any:
    """Run the engine and parse its output as JSON. After SIGTERM, podman prints nothing and exits with 0."""
    with suppress(ValueError):
        if (answer := json.loads(call(*arguments, timeout=timeout))) is not None:
            return answer
    raise CallFailed(f"{name()} {arguments[0]} was cut short.")


def with_retries(query: Callable[[], T]) -> T:
    """Repeat a query that fails, as one can while another process removes an image or a container."""
    for _attempt in range(ATTEMPTS - 1):
        with suppress(CallFailed):
            return query()
    return query()


def start(*arguments: str, **options: Any) -> Any:
    """Run the engine with these options of the `sh` library, and return the command, whatever its status."""
    program, *flags = command_line()
    _log.debug("%s", [name(), *arguments])
    defaults: dict[str, Any] = {
        "_tty_out": False,
        "_decode_errors": "replace",
        "_new_session": True,  # so that Ctrl-C cannot stop it half way
        "_return_cmd": True,
        "_ok_code": range(-64, 256),
        "_env": environment(),
    }
    timeout = options.pop("_timeout", None)
    try:
        command = partial(sh.Command(program), *flags, *arguments, **(defaults | options))
        return _run_with_timeout(command, timeout) if timeout else command()
    except (OSError, sh.ForkException) as error:
        raise RigError(f"{name()} could not be started: {one_line(str(error), 200)}") from None
    except sh.SignalException:
        raise RigError(f"{name()} {arguments[0]} was killed.") from None
    except sh.TimeoutException:
        raise RigError(f"{name()} {arguments[0]} did not answer in {timeout:g} s.") from None


def _run_with_timeout(command: Callable[..., Any], seconds: float) -> Any:
    """Run an `sh` command, and kill it after that time. sh's own timeout rounds each call up to 0.1 s."""
    # sh makes a background command ignore SIGHUP, and a container's processes would inherit that.
    heed_hangup = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)
    started = command(_bg=True, _bg_exc=False, _preexec_fn=heed_hangup)
    timer = threading.Timer(seconds, _kill_as_timed_out, [started.process])
    timer.start()
    try:
        return started.wait()
    finally:
        timer.cancel()


def _kill_as_timed_out(process: Any) -> None:
    process.timed_out = True  # so that waiting for it raises sh's TimeoutException
    with suppress(ProcessLookupError):
        process.kill()


def wait_for_exit(started: Any) -> int | None:
    """Return the exit code of a background call, or None if it is killed or does not end within 10 s."""
    try:
        return int(started.wait(10).exit_code)
    except (sh.ErrorReturnCode, sh.TimeoutException):
        return None


def command_line() -> list[str]:
    """Return the engine's program, with the flags that it needs before any subcommand."""
    program = shutil.which(name())
    if not program:
        raise RigError(describe_missing(name()))
    return [program, "--runtime", "runc"] if needs_runc() and shutil.which("runc") else [program]


def needs_runc() -> bool:
    """Return whether this is podman on hybrid cgroups, where its default runtime, crun, does not work."""
    return name() == "podman" and not is_remote_podman() and Path("/sys/fs/cgroup/unified").is_dir()


def is_remote_podman() -> bool:
    """Return whether `podman` is only the client of a service, as of a `podman machine`."""
    return system.is_macos() or any(map(os.environ.get, ("CONTAINER_HOST", "CONTAINER_CONNECTION")))


def environment(*, has_network: bool = True) -> dict[str, str]:
    """Return the engine's environment. It would pass proxy settings on, so those need `has_network`."""
    hidden = () if has_network else proxies.SETTINGS
    variables = keys.environment_without_keys()
    return {variable: text for variable, text in variables.items() if variable not in hidden}


def limit_flags() -> list[str]:
    """Return explicit ulimits. Inside a VM or container, an engine's defaults can exceed what it may set."""
    kinds = {"nofile": resource.RLIMIT_NOFILE}
    if name() != "docker":  # Docker would also count the threads of the host's user with the same uid
        kinds["nproc"] = resource.RLIMIT_NPROC
    flags = []
    for label, kind in kinds.items():
        hard = resource.getrlimit(kind)[1]
        limit = 4096 if hard == resource.RLIM_INFINITY else min(hard, 4096)
        flags.append(f"--ulimit={label}={limit}:{limit}")
    return flags


def describe_failure(command: str, status: int, stderr: bytes) -> str:
    """Return one line that says why a command of the engine failed, with advice if Docker is out of reach."""
    lines = [line for line in stderr.decode(errors="replace").splitlines() if line.strip()]
    last = next((line for line in reversed(lines) if not _HINT.match(line)), "")
    message = one_line(_PREFIX.sub("", last), 400)
    if found := _DENIED.search(message):
        return (
            f"you may not use Docker's daemon at {found[1]}. "
            "Join the group docker and log in again, or use podman, which needs no such right."
        )
    if found := _STOPPED.search(message):
        how = "Docker Desktop or `colima start`" if system.is_macos() else "`systemctl start docker`"
        return f"Docker's daemon at {found[1]} is not running. Start it, as with {how}."
    if message.lower().startswith("unable to connect to podman"):
        return (
            f"podman's service does not answer. Start it, as with `podman machine start`. It said: {message}"
        )
    return f"{command} failed: {message or f'exit {status}'}"
