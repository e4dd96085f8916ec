"""Containers: fresh ones that we own, and live ones that we only visit."""

import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from panebench.errors import RigError
from panebench.host import ownership, proxies
from panebench.host.processes import Load, Process, all_processes, count_in_container, load_of, neighbours
from panebench.sandbox import cli, transfer
from panebench.sandbox.backend import backend
from panebench.sandbox.snippets import NotStarted, Outcome, Shell, ShellBroke, Snippet, Stalled
from panebench.script import Script

OWNER_LABEL = "panebench.owner"
MOST_PROCESSES = 1024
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
    user: str | None = None  # the default for all that runs in it
    entrypoint: tuple[str, ...] = ()  # runs first, with our keep-alive as its arguments

    def flags(self, name: str) -> list[str]:
        flags = [
            f"--name={name}",
            f"--label={OWNER_LABEL}={ownership.me()}",
            "--hostname=sandbox",  # else it is the container's id, and equal trials send other requests
            "--pull=never",
            "--log-driver=none",
        ]
        flags += [f"--memory={self.memory_mb}m", f"--memory-swap={self.memory_mb}m"]
        flags += [f"--pids-limit={MOST_PROCESSES}"]
        # podman hands the host's proxy settings, passwords and all, to a container unless told not to.
        flags += [] if self.network else ["--network=none", *backend().NO_HOST_PROXY]
        # Those of the image and of containers.conf lead nowhere without the network.
        flags += [] if self.network else [f"--unsetenv={name}" for name in proxies.VARIABLES]
        flags += [f"--user={self.user}"] if self.user else []
        flags += [f"--cpus={self.cpus}"] if self.cpus else []
        flags += [f"--env={key}={value}" for key, value in self.env.items()]
        flags += [f"--volume={source}:{target}:ro" for source, target in self.mounts]
        flags += ["--security-opt=label=disable"] if self.mounts else []  # SELinux would deny the mounts
        flags += [f"--security-opt=mask={':'.join(self.masks)}"] if self.masks else []
        return [*flags, *cli.limit_flags()]


@dataclass(frozen=True)
class State:
    id: str
    image: str
    running: bool
    out_of_memory: bool
    exit_code: int
    pid: int = 0

    @property
    def is_crowded(self) -> bool:
        """Counted from outside, since a full container has no room for a process that would count."""
        return count_in_container(self.pid) > MOST_PROCESSES * 3 // 4


class Container:
    def __init__(self, name: str, cpus: float | None = None) -> None:
        self.name, self._cpus = name, cpus
        self._spare: Shell | None = None

    @cached_property
    def init(self) -> Process | None:
        """Its process 1, as the host sees it."""
        with suppress(RigError):
            return Process.find(state.pid) if (state := self.state()) and state.running else None
        return None

    def processes(self) -> list[Process]:
        """Seen from outside, which the agent can neither notice nor hinder. Empty if we cannot see them."""
        return neighbours(self.init) if self.init else []

    def _load(self) -> Load | None:
        return load_of(processes, self._cpus) if (processes := self.processes()) else None

    def _shell(self, user: str | None = None) -> Shell:
        return Shell(["exec", "-i", *([f"--user={user}"] if user else []), "--", self.name])

    def warm(self) -> None:
        """Start the next `run`'s exec now, since that is most of its cost."""
        self._spare = self._spare or self._shell()

    def cool(self) -> None:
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

    def is_wrecked(self, error: RigError) -> bool:
        """Whether `error`, from `run`, came of what was done inside the container, and not of the rig."""
        state = self.state()
        if state is None or not state.running:
            # Nothing inside can signal process 1, so an end by a signal came from outside.
            return state is not None and (state.out_of_memory or 0 < state.exit_code < 128)
        if not isinstance(error, NotStarted | Stalled):
            return isinstance(error, ShellBroke)
        if state.is_crowded:
            return True
        if self._works():
            return False
        with fresh_container(Sandbox(state.image)) as control:  # is it this container, or all of podman?
            return control._works()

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
        flags += ["-it" if has_terminal else "-i", "--detach-keys="]
        return [*cli.command_line(), "exec", *flags, "--", self.name, *arguments]

    def state(self) -> State | None:
        """None if there is no such container."""
        try:
            found = cli.listing("container", "inspect", "--", self.name)[0]
        except cli.Refused as error:
            if "no such" in str(error).lower():
                return None
            raise
        state = found["State"]
        running = state["Status"] == "running"
        return State(
            found["Id"], found["Image"], running, state["OOMKilled"], state["ExitCode"], state["Pid"]
        )


def new_name() -> str:
    return f"panebench-{secrets.token_hex(6)}"


@contextmanager
def fresh_container(sandbox: Sandbox, name: str | None = None) -> Iterator[Container]:
    container = Container(name or new_name(), sandbox.cpus)
    program, *arguments = *sandbox.entrypoint, "sh", "-c", KEEP_ALIVE.text
    flags = [*sandbox.flags(container.name), f"--entrypoint={program}"]
    try:
        cli.call("run", "-d", *flags, sandbox.image, *arguments)
        yield container
    finally:
        container.cool()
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
    """A `podman run` outlives a killed run, and its container would appear behind our back."""
    deadline = time.monotonic() + 30
    for process in all_processes():
        owner = process.command.partition(f" --label={OWNER_LABEL}=")[2] if process.name == "podman" else ""
        while ownership.is_alive(owner) is False and process.alive and time.monotonic() < deadline:
            time.sleep(0.05)


def _abandoned() -> set[str]:
    arguments = ("ps", "--all", f"--filter=label={OWNER_LABEL}", "--format=json")
    try:
        listed = cli.listing(*arguments)
    except cli.Refused:  # it can trip over a container that another run is removing
        listed = cli.listing(*arguments)
    abandoned = set()
    for entry in listed:
        if (owner := entry["Labels"][OWNER_LABEL]) == "none":  # the user's, of an image that we derived
            continue
        alive = ownership.is_alive(owner)
        # A reboot turns a running container into a "created" one, and hides whether its owner lives.
        never_starts = entry["State"] == "created" and time.time() - entry["Created"] > 600
        if alive is False or (alive is None and (entry["State"] == "exited" or never_starts)):
            abandoned.add(entry["Id"])
    return abandoned
