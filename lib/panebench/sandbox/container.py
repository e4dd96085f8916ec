"""Containers: fresh ones that we own, and live ones that we only visit."""

import re
import secrets
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from panebench.errors import RigError
from panebench.host import ownership
from panebench.host.processes import ContainerProcesses, Load, Process, all_processes, measure_load, ticks_now
from panebench.sandbox import choice, cli, transfer
from panebench.sandbox.backend import backend
from panebench.sandbox.snippets import NotStarted, Outcome, Shell, ShellBroke, Snippet, Stalled
from panebench.sandbox.terms import HOSTNAME, Labelled
from panebench.script import Script

OWNER_LABEL = "panebench.owner"
MAX_PROCESSES = 1024
_SETTLING = 5.0
KEEP_ALIVE = Script(__file__, "keep_alive.sh")


@dataclass(frozen=True)
class Sandbox:
    """How to make a fresh container."""

    image: str
    network: bool = False
    memory_mb: int = 2048
    cpus: float | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    mounts: tuple[tuple[str, str], ...] = ()  # host path, container path; always read-only
    masks: tuple[str, ...] = ()  # container paths to hide
    lends: str = ""  # a folder of the image, which becomes a volume
    volumes_from: str = ""  # the name of a container that lends one; always read-only
    user: str | None = None  # the default for all that runs in it
    entrypoint: tuple[str, ...] = ()  # runs first, with our keep-alive as its arguments

    def flags(self, name: str) -> list[str]:
        flags = [
            f"--name={name}",
            f"--label={OWNER_LABEL}={ownership.current_owner()}",
            f"--hostname={HOSTNAME}",
            "--pull=never",
            "--log-driver=none",
            *backend().FRESH,
            *self._cap_flags(),
        ]
        flags += [] if self.network else ["--network=none"]
        flags += backend().proxy_flags(has_network=self.network)
        flags += [f"--user={self.user}"] if self.user else []
        flags += [f"--env={key}={value}" for key, value in self.env.items()]
        flags += backend().mount_flags(self.mounts, self.masks)
        flags += [f"--volume={self.lends}"] if self.lends else []
        flags += [f"--volumes-from={self.volumes_from}:ro"] if self.volumes_from else []
        flags += ["--security-opt=label=disable"] if self.mounts else []  # SELinux would deny the mounts
        return [*flags, *cli.limit_flags()]

    def _cap_flags(self) -> list[str]:
        """A cap that cannot hold would keep the container from starting."""
        caps, flags = backend().caps(), backend().uncapped_flags()
        flags += [f"--memory={self.memory_mb}m", f"--memory-swap={self.memory_mb}m"] * caps.memory
        flags += [f"--pids-limit={MAX_PROCESSES}"] * caps.processes
        if self.cpus and caps.cpu:
            flags.append(f"--cpus={min(self.cpus, caps.most_cpus or self.cpus)}")
        return flags

    @property
    def engine_env(self) -> dict[str, str]:
        """For the call that is given the `flags`."""
        return cli.environment(has_network=self.network)


@dataclass(frozen=True)
class State:
    id: str
    image: str
    running: bool
    exit_code: int
    pid: int = 0  # on the engine's machine


class Container:
    def __init__(self, name: str, cpus: float | None = None) -> None:
        self.name, self._cpus = name, cpus
        self._spare: Shell | None = None
        self.batches: list[str] = []  # the values of PANEBENCH_SNIPPET in what `run` has started
        self.up_at = ticks_now()  # its process 1 is no younger than this

    @cached_property
    def _seen(self) -> ContainerProcesses | None:
        return self._look()

    def _look(self) -> ContainerProcesses | None:
        with suppress(RigError):
            return (
                ContainerProcesses.find(state.pid, state.id)
                if (state := self.state()) and state.running
                else None
            )
        return None

    @property
    def init(self) -> Process | None:
        """Its process 1, as the host sees it."""
        return self._seen.init if self._seen else None

    def processes(self) -> list[Process]:
        """Seen from outside, which the agent can neither notice nor hinder. Empty if we cannot see them."""
        return self._seen.processes() if self._seen else []

    @property
    def _is_crowded(self) -> bool:
        """Counted from outside, since a full container has no room for a process that would count."""
        return bool(self._seen and self._seen.count() > MAX_PROCESSES * 3 // 4)

    def was_restarted(self) -> bool:
        seen = self._seen if self._seen and self._seen.init.alive else self._look()
        return bool(seen and seen.init.start_ticks > self.up_at)

    def check_not_paused(self) -> None:
        """Else the pause would count against a time limit."""
        if self._seen and self._seen.is_frozen:
            raise RigError("the container was paused from outside.")

    def _load(self) -> Load | None:
        self.check_not_paused()
        return measure_load(processes, self._cpus) if (processes := self.processes()) else None

    def _shell(self, user: str | None = None) -> Shell:
        return Shell(["exec", "-i", *([f"--user={user}"] if user else []), "--", self.name])

    def prestart_shell(self) -> None:
        """Start the next `run`'s exec now, since that is most of its cost."""
        self._spare = self._spare or self._shell()

    def close_spare_shell(self) -> None:
        if self._spare:
            self._spare.close()
            self._spare = None

    def run(self, snippets: Sequence[Snippet], user: str | None = None) -> list[Outcome]:
        """An outcome for each snippet, up to the first that failed. One that hangs is ended."""
        outcomes: list[Outcome] = []
        starts = [number for number, snippet in enumerate(snippets) if snippet.upload or not number]
        for start, end in pairwise([*starts, len(snippets)]):
            if files := snippets[start].upload:
                transfer.upload(files, self.name)
            last = (outcomes := outcomes + self._run_batch(snippets[start:end], user))[-1]
            if last.status is None or not (last.ok or last.snippet.may_fail):
                break
        return outcomes

    def _run_batch(self, snippets: Sequence[Snippet], user: str | None) -> list[Outcome]:
        if len(snippets) == 1 and snippets[0].upload and not snippets[0].text:  # not worth an exec
            return [Outcome(snippets[0], 0, "")]
        if self._spare and not user:
            spare, self._spare = self._spare, None
            with suppress(NotStarted):
                return self._run_in(spare, snippets)
        return self._run_in(self._shell(user), snippets)

    def _run_in(self, shell: Shell, snippets: Sequence[Snippet]) -> list[Outcome]:
        self.batches.append(shell.batch)
        try:
            outcomes = shell.run(snippets, self._load)
        except NotStarted:
            raise
        except BaseException:
            shell.end_snippets()
            raise
        if outcomes[-1].status is None:
            shell.end_snippets()
        return outcomes

    def is_broken_from_inside(self, error: RigError) -> bool:
        """Whether `error`, from `run`, came of what was done inside the container, and not of the rig."""
        state = self._settled_state()
        if state is None or not state.running:
            # Nothing inside can signal process 1, so an end by a signal came from outside. The engine's
            # OOMKilled is no evidence: it stays set after any process was killed for memory.
            return state is not None and 0 < state.exit_code < 128
        if self.was_restarted():
            return False
        if not isinstance(error, NotStarted | Stalled):
            return isinstance(error, ShellBroke)
        if self._is_crowded:
            return True
        if self._works():
            return False
        with fresh_container(Sandbox(state.image)) as control:  # is it this container, or the whole engine?
            return control._works()

    def _settled_state(self) -> State | None:
        """A daemon learns of a container's end only after the calls that were in it have ended."""
        deadline = time.monotonic() + _SETTLING
        while (state := self.state()) and state.running and time.monotonic() < deadline:
            if (seen := ContainerProcesses.find(state.pid, state.id)) and not seen.is_ending:
                break
            time.sleep(0.1)
        return state

    def _works(self) -> bool:
        try:
            return self.run([Snippet("probe", ":", 20)])[0].ok
        except RigError:
            return False

    def terminal_command(
        self, arguments: Sequence[str], env: Mapping[str, str], user: str | None, *, has_terminal: bool = True
    ) -> list[str]:
        """The command line that runs a program in the container, on the caller's terminal."""
        flags = [f"--env={name}={value}" for name, value in env.items()] + (
            [f"--user={user}"] if user else []
        )
        flags += ["-it" if has_terminal else "-i", backend().NEVER_DETACH]
        return [*cli.command_line(), "exec", *flags, "--", self.name, *arguments]

    def state(self) -> State | None:
        """None if there is no such container."""
        try:
            found = cli.listing("container", "inspect", "--", self.name)[0]
        except cli.Refused as error:
            if re.search("no such (container|object)", str(error), re.IGNORECASE):
                return None
            raise
        state = found["State"]
        image, running = found["Image"].removeprefix("sha256:"), state["Status"] == "running"
        return State(found["Id"], image, running, state["ExitCode"], state["Pid"])


def new_name() -> str:
    return f"panebench-{secrets.token_hex(6)}"


@contextmanager
def fresh_container(sandbox: Sandbox, name: str | None = None) -> Iterator[Container]:
    container = Container(name or new_name(), sandbox.cpus)
    program, *arguments = *sandbox.entrypoint, "sh", "-c", KEEP_ALIVE.text
    flags = [*sandbox.flags(container.name), f"--entrypoint={program}"]
    try:
        patience = 1800 if sandbox.lends else 120  # the volume is filled first
        cli.call("run", "-d", *flags, sandbox.image, *arguments, timeout=patience, _env=sandbox.engine_env)
        container.up_at = ticks_now()
        yield container
    finally:
        container.close_spare_shell()
        remove([container.name])


def remove(names: Sequence[str]) -> None:
    """If this fails the containers keep their label, and the next run or `clean` finds them."""
    for _attempt in range(2):  # podman can trip over an exec session that is just ending
        with suppress(RigError):
            cli.call("rm", *backend().REMOVE, *names)
            return


def remove_abandoned() -> int:
    """Remove the containers of dead runs, and say how many went."""
    _outwait_abandoned_starts()
    if not (abandoned := _abandoned()):
        return 0
    remove(sorted(abandoned))
    return len(abandoned - _abandoned())


def _outwait_abandoned_starts() -> None:
    """An engine's `run` outlives a killed run, and its container would appear behind our back."""
    deadline = time.monotonic() + 30
    for process in all_processes():
        command = process.command if process.name in choice.NAMES else ""
        owner = command.partition(f" --label={OWNER_LABEL}=")[2]
        while ownership.is_alive(owner) is False and process.alive and time.monotonic() < deadline:
            time.sleep(0.05)


def list_owned() -> list[Labelled]:
    """The containers of all runs. One of the user's, from an image that we derived, has the owner "none"."""
    return [entry for entry in backend().labelled(OWNER_LABEL) if entry.value != "none"]


def _abandoned() -> set[str]:
    abandoned = set()
    for entry in list_owned():
        alive = ownership.is_alive(entry.value)
        # A reboot turns a running container into a "created" one, and hides whether its owner lives.
        never_starts = entry.state == "created" and time.time() - entry.created > 600
        if alive is False or (alive is None and (entry.state == "exited" or never_starts)):
            abandoned.add(entry.id)
    return abandoned


class SharedFolders(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self._holders: dict[tuple[str, str], str] = {}
        self._lock = threading.Lock()

    def container_for(self, image: str, folder: str) -> str:
        """The container's name, for `Sandbox.borrows`."""
        with self._lock:
            if (image, folder) not in self._holders:
                container = self.enter_context(fresh_container(Sandbox(image, lends=folder)))
                self._holders[image, folder] = container.name
            return self._holders[image, folder]
