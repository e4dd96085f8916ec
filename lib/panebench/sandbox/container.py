"""Starts and removes containers, runs snippets in them, and finds out whose fault a broken one is."""

import re
import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from panebench.errors import RigError
from panebench.host import ownership
from panebench.sandbox import cli, transfer
from panebench.sandbox.backend import HOSTNAME, backend
from panebench.sandbox.monitor import Monitor
from panebench.sandbox.processes import ProcessTable
from panebench.sandbox.snippets import NotStarted, Outcome, Shell, ShellBroke, Snippet, Stalled
from panebench.sandbox.time_limit import Sampling
from panebench.script import Script

OWNER_LABEL = "panebench.owner"
HOLDER_PREFIX = "panebench-copy"  # starts the name of a container whose volume others mount
MAX_PROCESSES = 1024
KEEP_ALIVE = Script(__file__, "keep_alive.sh")
_SETTLE_SECONDS = 5.0


@dataclass(frozen=True)
class Sandbox:
    """The settings from which a fresh container is made."""

    image: str
    network: bool = False
    memory_mb: int = 2048
    cpus: float | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    mounts: tuple[tuple[str, str], ...] = ()  # host path, container path; see `SharedFolders.provide`
    masks: tuple[str, ...] = ()  # container paths to hide
    scratch: str = ""  # a folder in memory, which any user can write to and no snapshot has
    volume: str = ""  # a folder of the image, which becomes a volume
    volumes_from: tuple[str, ...] = ()  # the containers whose volumes this one mounts, read-only
    user: str | None = None  # the default for all that runs in it
    entrypoint: tuple[str, ...] = ()  # runs first, with our keep-alive as its arguments

    def flags(self, name: str) -> list[str]:
        """Return the flags of the engine's `run` for a container of that name."""
        flags = [*common_flags(name), f"--hostname={HOSTNAME}", *backend().trial_flags, *self._cap_flags()]
        flags += [] if self.network else ["--network=none"]
        flags += backend().proxy_flags(has_network=self.network)
        flags += [f"--user={self.user}"] if self.user else []
        flags += [f"--env={key}={value}" for key, value in self.env.items()]
        flags += backend().mount_flags(self.mounts, self.masks)
        flags += [f"--tmpfs={self.scratch}:mode=1777"] if self.scratch else []
        flags += [f"--volume={self.volume}"] if self.volume else []
        flags += [f"--volumes-from={holder}:ro" for holder in self.volumes_from]
        flags += ["--security-opt=label=disable"] if self.mounts else []  # SELinux would deny the mounts
        return flags

    def _cap_flags(self) -> list[str]:
        """Return flags for the caps that the engine supports. Any other would keep it from starting."""
        caps = backend().caps
        flags = [f"--memory={self.memory_mb}m", f"--memory-swap={self.memory_mb}m"] if caps.memory else []
        if caps.processes:
            flags.append(f"--pids-limit={MAX_PROCESSES}")
        if self.cpus and caps.cpu:
            flags.append(f"--cpus={min(self.cpus, caps.max_cpus or self.cpus)}")
        return flags

    @property
    def engine_env(self) -> dict[str, str]:
        """Return the environment for the call of the engine that gets `flags`."""
        return cli.environment(has_network=self.network)


class State(NamedTuple):
    """What the engine reports of a container."""

    id: str
    image: str
    running: bool
    exit_code: int
    pid: int  # of its process 1, on the engine's machine
    paused: bool
    start_delay: float  # the seconds from its creation to its latest start


class Container:
    """A handle on an existing container, which may be ours or the user's."""

    def __init__(self, name: str, cpus: float | None = None, start_took: float | None = None) -> None:
        """`start_took` is the seconds of the call that made and started it, if that was ours."""
        self.name = name
        self.monitor = Monitor(name, self._raise_if_paused)
        self.processes = ProcessTable(self.monitor, cpus)
        # The values of PANEBENCH_SNIPPET in the processes that we started.
        self.batches = [self.monitor.batch]
        self._spare_shell: Shell | None = None
        self._start_took = start_took

    def run(self, snippets: Sequence[Snippet], user: str | None = None) -> list[Outcome]:
        """Run snippets in order, and return their outcomes up to the first that fails or times out."""
        outcomes: list[Outcome] = []
        starts = [number for number, snippet in enumerate(snippets) if snippet.upload or not number]
        for start, end in pairwise([*starts, len(snippets)]):
            if files := snippets[start].upload:
                transfer.upload(files, self.name)
            outcomes += self._run_batch(snippets[start:end], user)
            if outcomes[-1].ends_batch:
                break
        return outcomes

    def run_own(self, snippet: Snippet) -> Outcome:
        """Run a short script of ours in the monitor. If it fails there, run it again in an `exec`."""
        answer = self.monitor.ask(f"(set -e; {snippet.script})") if self.monitor.is_up() else None
        return Outcome(snippet, 0, answer.output) if answer and not answer.status else self.run([snippet])[0]

    def _run_batch(self, snippets: Sequence[Snippet], user: str | None) -> list[Outcome]:
        """Run snippets in one `exec`, which is the spare one if possible."""
        if len(snippets) == 1 and snippets[0].upload and not snippets[0].text:  # not worth an exec
            return [Outcome(snippets[0], 0, "")]
        if self._spare_shell and not user:
            spare, self._spare_shell = self._spare_shell, None
            with suppress(NotStarted):
                return self._run_in_shell(spare, snippets)
        return self._run_in_shell(self._open_shell(user), snippets)

    def _run_in_shell(self, shell: Shell, snippets: Sequence[Snippet]) -> list[Outcome]:
        """Run snippets in that shell, and kill what they started if they time out or are interrupted."""
        self.batches.append(shell.batch)
        try:
            outcomes = shell.run(snippets, self._sampling())
        except NotStarted:
            raise
        except BaseException:
            shell.close()
            shell.kill_snippets()
            raise
        if outcomes[-1].status is None:
            shell.kill_snippets()
        return outcomes

    def _sampling(self) -> Sampling:
        return Sampling(self.processes.measure_load, is_intrusive=not self.monitor.is_up())

    def _open_shell(self, user: str | None = None) -> Shell:
        return Shell(["exec", "-i", *([f"--user={user}"] if user else []), "--", self.name])

    def prestart_shell(self) -> None:
        """Start the `exec` for the next `run` in advance, since that is most of its cost."""
        self._spare_shell = self._spare_shell or self._open_shell()

    def close(self) -> None:
        """End the shells that we hold open in it."""
        self.monitor.close()
        if self._spare_shell:
            self._spare_shell.close()
            self._spare_shell = None

    def terminal_command(
        self, arguments: Sequence[str], env: Mapping[str, str], user: str | None, *, has_terminal: bool = True
    ) -> list[str]:
        """Return the command line that runs a program in the container, on the caller's terminal."""
        flags = [f"--env={name}={value}" for name, value in env.items()]
        flags += [f"--user={user}"] if user else []
        flags += ["-it" if has_terminal else "-i", backend().no_detach_flag]
        return [*cli.command_line(), "exec", *flags, "--", self.name, *arguments]

    def state(self) -> State | None:
        """Ask the engine for the container's state. Return None if there is no such container."""
        try:
            found = cli.call_json("container", "inspect", "--", self.name)[0]
        except cli.CallFailed as error:
            if re.search("no such (container|object)", str(error), re.IGNORECASE):
                return None
            raise
        state, image = found["State"], found["Image"].removeprefix("sha256:")
        is_running, is_paused = state["Status"] == "running", state["Status"] == "paused"
        delay = datetime.fromisoformat(state["StartedAt"]) - datetime.fromisoformat(found["Created"])
        return State(
            found["Id"], image, is_running, state["ExitCode"], state["Pid"], is_paused, delay.total_seconds()
        )

    def was_restarted(self) -> bool:
        """Return whether it has been started again since we made it."""
        if self._start_took is None or self.monitor.has_first_shell:
            return False
        state = self.state()
        return bool(state and state.start_delay > self._start_took)

    def check_not_paused(self) -> None:
        """Raise if it has been paused for a second or so, since that would count against a time limit."""
        self.monitor.check_pulse()

    def _raise_if_paused(self) -> None:
        with suppress(cli.CallFailed):
            if (state := self.state()) and state.paused:
                raise RigError("the container was paused from outside.")

    def is_broken_from_inside(self, error: RigError) -> bool:
        """Return whether an error of `run` was caused by something in the container, and not by the rig."""
        state = self._wait_for_settled_state()
        if state is None or not state.running:
            # Nothing inside can signal process 1, so an end by a signal came from outside. The engine's
            # OOMKilled is no evidence: it stays set after any process was killed for memory.
            return state is not None and 0 < state.exit_code < 128
        if self.was_restarted():
            return False
        if not isinstance(error, NotStarted | Stalled):
            return isinstance(error, ShellBroke)
        if self.processes.count() > MAX_PROCESSES * 3 // 4:  # as after a fork bomb
            return True
        if self._can_run_snippets():
            return False
        # Is it this container, or the whole engine? That may just have come back, so the two take turns.
        with fresh_container(Sandbox(state.image)) as control:
            if not all(control._can_run_snippets() and not self._can_run_snippets() for _ in range(2)):
                return False
        state = self._wait_for_settled_state()  # it may have been stopped from outside meanwhile
        return bool(state and state.running) and not self.was_restarted()

    def _wait_for_settled_state(self) -> State | None:
        """Return the state, once the engine has noticed if the container ended. A daemon notices late."""
        deadline = time.monotonic() + _SETTLE_SECONDS
        while (state := self.state()) and state.running and time.monotonic() < deadline:
            if self.monitor.ask(":"):
                break
            time.sleep(0.1)
        return state

    def _can_run_snippets(self) -> bool:
        with suppress(RigError):
            return self.run([Snippet("probe", ":", 20)])[0].ok
        return False


def new_name(prefix: str = "panebench") -> str:
    return f"{prefix}-{secrets.token_hex(6)}"


def common_flags(name: str) -> list[str]:
    """Return the flags of the engine's `run` that every container of ours has."""
    flags = [f"--name={name}", f"--label={OWNER_LABEL}={ownership.current_owner()}", "--pull=never"]
    flags += [] if backend().caps.processes else ["--pids-limit=0"]  # podman's default cap would fail
    return [*flags, "--log-driver=none", *cli.limit_flags()]


@contextmanager
def fresh_container(sandbox: Sandbox, name: str = "") -> Iterator[Container]:
    """Start a container that idles, and remove it when the block ends."""
    name = name or new_name()
    program, *arguments = *sandbox.entrypoint, "sh", "-c", KEEP_ALIVE.text
    command = ["run", "-d", *sandbox.flags(name), f"--entrypoint={program}", sandbox.image, *arguments]
    timeout = 1800 if sandbox.volume else 120  # the engine fills the volume first
    with ExitStack() as stack:
        stack.callback(remove, [name])
        began = time.time()
        cli.call(*command, timeout=timeout, _env=sandbox.engine_env)
        yield stack.enter_context(closing(Container(name, sandbox.cpus, time.time() - began)))


def remove(names: Sequence[str]) -> None:
    """Remove containers. If that fails they keep their label, and the next run or `clean` finds them."""
    for _attempt in range(2):  # podman can fail on an exec session that is just ending
        with suppress(RigError):
            cli.call("rm", *backend().rm_flags, *names)
            return
