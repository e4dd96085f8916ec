"""Runs the agents' builds, each in a folder where no other build can overwrite its outputs."""

import dataclasses
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import product
from pathlib import Path
from shlex import quote

from panebench.agents.agent import Agent, Build
from panebench.agents.build_copy import built_folders, copy_for_build
from panebench.agents.harness import Harness, Stamps
from panebench.agents.isolation import pythonpath_with_hook
from panebench.agents.mac_programs import check_no_mac_programs
from panebench.errors import PanebenchError, RigError, UsageError
from panebench.host import git, keys, ownership, stopping
from panebench.host.locks import locked
from panebench.specs.fields import fill
from panebench.text import printable
from panebench.values import digest

_GRACE_SECONDS = 2.0  # in which make and its like remove a half-written output
_TAIL_LINES = 30
_TAIL_BYTES = 8000


class SideError(PanebenchError):
    """One side's build or image failed. `bisect` then skips that commit, and any other run ends."""


@contextmanager
def as_side_error() -> Iterator[None]:
    """Turn a failure in the block into a `SideError` with the same message and exit code."""
    try:
        yield
    except (RigError, UsageError) as cause:
        error = SideError(str(cause))
        error.exit_code = cause.exit_code
        raise error from None


@contextmanager
def reserve(
    agents: Mapping[str, Agent],
    needed: Collection[str],
    private_paths: Sequence[Path],
    say: Callable[[str], None],
) -> Iterator[dict[str, Agent]]:
    """Lock the `needed` sides' build folders, copy any that two builds share, and yield the agents.

    All of `agents` decide who gets a copy, so that it does not depend on which results are stored.
    """
    ready = {side: agent for side, agent in agents.items() if side in needed}
    groups = _group_sides_by_build(ready)
    with ExitStack() as stack:
        for folder in sorted({folder for folder, _ in groups}):  # in one order, so that no two runs deadlock
            _lock_folder(folder, stack, say)
        for sides in groups.values():
            group = [agents[side] for side in sides]
            builds = [agent.build for agent in group if agent.build]
            sources = tuple(harness for each in builds for harness in each.sources)
            mounts = tuple(mount for each in builds for mount in each.mounts)
            shared = dataclasses.replace(builds[0], sources=sources, mounts=mounts)  # one build for all
            if any(_builds_collide(agent, other) for agent, other in product(group, agents.values())):
                say(f"copying {shared.folder} for {group[0].name}, since another side builds there too")
                parent = stack.enter_context(ownership.run_folder())
                # Unlike the run's folder, this one is removed even where a build left it read-only.
                root = stack.enter_context(
                    tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True)
                )
                moved = copy_for_build(group, shared, Path(root), private_paths)
            else:
                moved = [dataclasses.replace(agent, build=shared) for agent in group]
            ready |= dict(zip(sides, moved, strict=True))
        yield ready


def one_per_build(agents: Mapping[str, Agent]) -> dict[str, Agent]:
    """Return one side and its agent for each distinct build."""
    return {sides[0]: agents[sides[0]] for sides in _group_sides_by_build(agents).values()}


def build(agent: Agent, say: Callable[[str], None]) -> None:
    """Run the agent's build, if it has one, and check that its outputs come from the sources in its key."""
    if not agent.build:
        return
    before = [(harness, harness.check()) for harness in agent.build.sources]
    say(f"building {agent.name}")
    if agent.checkout:
        environment = git.environment() | pythonpath_with_hook(agent.checkout, {})
    else:
        environment = keys.environment_without_keys()
    _run_snippet(agent.name, agent.build, environment)
    for harness, stamps in before:
        _check_sources_unchanged(agent.name, agent.build.folder, harness, stamps)
    for source in agent.build.mounts:
        if not source.is_dir():
            raise RigError(
                f"the build of {agent.name} left no folder {os.path.relpath(source, agent.build.folder)} "
                'to mount. Let "mount" name the folder that "build" makes.'
            )
    check_no_mac_programs(agent.build.mounts, agent.build.sources[0])


def _build_id(agent: Agent) -> tuple[Path, str] | None:
    """Return the folder and the snippet of the agent's build. Agents that have the same share one build."""
    return (agent.build.folder.resolve(), agent.build.snippet) if agent.build else None


def _group_sides_by_build(agents: Mapping[str, Agent]) -> dict[tuple[Path, str], list[str]]:
    groups: dict[tuple[Path, str], list[str]] = {}
    for side, agent in agents.items():
        if identity := _build_id(agent):
            groups.setdefault(identity, []).append(side)
    return groups


def _builds_collide(one: Agent, other: Agent) -> bool:
    """Return whether two agents have different builds that write into the same folder."""
    pairs = product(map(Path.resolve, built_folders(one)), map(Path.resolve, built_folders(other)))
    overlap = any(a.is_relative_to(b) or b.is_relative_to(a) for a, b in pairs)
    return overlap and _build_id(one) != _build_id(other)


def _lock_folder(folder: Path, stack: ExitStack, say: Callable[[str], None]) -> None:
    """Lock a build's folder until `stack` is closed, or another run could change its outputs under us."""
    path = ownership.runtime_folder() / f"build-{digest(str(folder))}.lock"
    try:
        stack.enter_context(locked(path, wait=False))
    except BlockingIOError:
        say(f"waiting for another run that builds in {folder}")
        stack.enter_context(locked(path))


def _run_snippet(name: str, build: Build, environment: dict[str, str]) -> None:
    """Run a build's snippet in its folder. If it fails, raise `RigError` with the end of its output."""
    stopping.check()
    script = fill(build.snippet, {"here": str(build.folder)}, quote)
    with ownership.run_folder() as folder, (folder / "output").open("a+b") as output:
        try:
            process = subprocess.Popen(
                ["/bin/sh", "-ec", script],
                cwd=build.folder,
                env=environment | {"PWD": str(build.folder), ownership.MARK: folder.name},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        except OSError as error:
            raise RigError(f"the build of {name} cannot start in {build.folder}: {error.strerror}.") from None
        try:
            while (status := process.poll()) is None:
                stopping.sleep(0.02)
        finally:
            _kill_process_group(process)
        if status:
            how = f"exit status {status}" if status > 0 else f"signal {-status}"
            output.seek(max(0, output.seek(0, os.SEEK_END) - _TAIL_BYTES))
            lines = output.read().decode(errors="replace").rstrip().splitlines()[-_TAIL_LINES:]
            shown = "".join(f"\n  {printable(line)}" for line in lines)
            tail = f"Its output ends:{shown}" if lines else "It printed nothing."
            raise RigError(f"the build of {name} failed with {how}, in {build.folder}. {tail}")


def _kill_process_group(process: subprocess.Popen[bytes]) -> None:
    """End all of a build's processes, even after a success: any that is left could change its outputs."""
    deadline = time.monotonic() + _GRACE_SECONDS
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGTERM)
        while time.monotonic() < deadline:
            process.poll()
            os.killpg(process.pid, 0)
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _check_sources_unchanged(name: str, folder: Path, harness: Harness, before: Stamps) -> None:
    """Raise if a harness file appeared or was touched during the build. It may have read an undone edit."""
    after = harness.current().stamps
    if added := after.keys() - before.keys():
        raise UsageError(
            f'the build of {name} made {_name_one(added, folder)}, which "harness" matches, so the key '
            'would change with each build. Leave it out of "harness" with "!", or build into another folder.'
        )
    if changed := [path for path in before if before[path] != after.get(path)]:
        raise RigError(
            f"{_name_one(changed, folder)} changed during the build of {name}, so we cannot tell what was "
            'built. If you edited it, run again. If the build writes it, leave it out of "harness", '
            "or have the build leave it alone."
        )


def _name_one(paths: Collection[str], folder: Path) -> str:
    """Name the first of these paths, relative to the folder, and count the others."""
    first = os.path.relpath(min(paths), folder)
    return f"{first} and {len(paths) - 1} more" if len(paths) > 1 else first
