"""All that a worker needs for a run but the trials themselves, and how it is laid out there."""

import dataclasses
import os
import pickle
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from panebench.agents.agent import Agent
from panebench.agents.build_copy import built_folders
from panebench.agents.harness import Harness
from panebench.agents.isolation import check_self_contained
from panebench.cluster.worker import PACKAGE
from panebench.errors import RigError, UsageError
from panebench.host import keys
from panebench.host.file_hashes import FileHashes, file_stamp
from panebench.models.model import Model
from panebench.plan.options import Limits
from panebench.plan.request import Request
from panebench.plan.trial import Trial
from panebench.sandbox import choice
from panebench.specs.fields import PLACEHOLDER
from panebench.specs.files import Overlay, sources_of, stored_in
from panebench.specs.task import Task

_MOST_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Entry:
    mode: int
    data: bytes  # of a link, its target


@dataclass(frozen=True)
class Bundle:
    """Its paths are those of the user's machine."""

    agents: Mapping[str, Agent]  # by side
    entries: Mapping[Path, Entry]
    images: tuple[str, ...]
    models: tuple[Model, ...]
    private_paths: tuple[Path, ...]
    cwd: Path
    package: Path
    limits: Limits
    copied: Mapping[str, bytes]  # by hash, the files that `{from: PATH}` names
    engine: str

    def place(self, path: Path, root: Path) -> Path:
        """Where a path is on the worker. panebench's own files run from where they are installed."""
        if path.is_relative_to(self.package):
            return PACKAGE / path.relative_to(self.package)
        return root / path.relative_to(path.anchor)

    def unpack(self, root: Path) -> dict[str, Agent]:
        """Write the files under `root`, and give the agents that use them."""
        for folder in (
            self.cwd,
            *(folder for one in self.agents.values() for folder in one.folders.values()),
        ):
            self.place(folder, root).mkdir(parents=True, exist_ok=True)
        # Links last, so that nothing is written through one.
        for path, entry in sorted(self.entries.items(), key=lambda item: stat.S_ISLNK(item[1].mode)):
            target = self.place(path, root)
            target.parent.mkdir(parents=True, exist_ok=True)
            if stat.S_ISDIR(entry.mode):
                target.mkdir(exist_ok=True)
            elif not stat.S_ISLNK(entry.mode):
                target.write_bytes(entry.data)
                target.chmod(entry.mode & 0o777)
            elif not os.path.lexists(target):
                target.symlink_to(os.fsdecode(entry.data))
        unpack_sources(self.copied, root)
        return {side: self._moved(moved_agent(one, root), root) for side, one in self.agents.items()}

    def _moved(self, agent: Agent, root: Path) -> Agent:
        harness = agent.harness.moved(lambda path: self.place(path, root))
        for path in agent.harness.files:
            is_sent = path in self.entries and stat.S_ISREG(self.entries[path].mode)
            copied = harness.contents.get(str(self.place(path, root)))
            if (is_sent or path.is_relative_to(self.package)) and copied != agent.harness.contents[str(path)]:
                raise RigError(f"its copy of the harness of {agent.name} is not the one that was hashed.")
        if agent.profile.runs_in == "host":
            _check_no_other_copy(agent, self.package)
            folders = {name: self.place(folder, root) for name, folder in agent.folders.items()}
            if start := agent.start_folder and self.place(agent.start_folder, root):
                start.mkdir(parents=True, exist_ok=True)
            return dataclasses.replace(agent, folders=folders, harness=harness, start_folder=start)
        # In the container every path is as it would be on the user's machine, {{here}} too.
        mounts = tuple((self.place(source, root), target) for source, target in agent.mounts)
        return dataclasses.replace(agent, mounts=mounts, harness=harness)


def _check_no_other_copy(agent: Agent, package: Path) -> None:
    """A command with no {{here}} may well name its files by their full path, and so run the worker's own."""
    profile = agent.profile
    if agent.folders.keys() & PLACEHOLDER.findall(" ".join([*profile.commands, *profile.env.values()])):
        return
    for path, content in agent.harness.contents.items():
        is_there = os.path.isfile(path) and not Path(path).is_relative_to(package)
        if is_there and not FileHashes().hash_file(path, file_stamp(os.stat(path))).endswith(content):
            raise RigError(
                f"it has another {path}, which the agent might run. Update it, or use {{{{here}}}}."
            )


def pack(request: Request, trials: Sequence[Trial]) -> bytes:
    """An agent with a build is taken from `trials`: only there is it built, and perhaps in a copy."""
    by_side = {side: agent for side, agent in request.agents.items() if not agent.build}
    by_side |= {trial.side.name: trial.agent for trial in trials}
    agents = list(by_side.values())
    entries: dict[Path, Entry] = {}
    folders = dict.fromkeys(folder for agent in agents for folder in _folders_of(agent))
    size = 0
    try:
        found = dict(_walk(folders, request.private_paths))
        for agent in agents:
            mounted = found if agent.profile.runs_in == "container" else {}
            found |= dict(_harness_entries(agent.harness, mounted))
        for path, info in found.items():
            if path.is_relative_to(PACKAGE):
                continue
            size += info.st_size
            if size > _MOST_BYTES:
                raise UsageError(
                    f"with {path}, the files for the workers are over the limit of 256 MiB. "
                    "Mount less, and put what the agent depends on under install. "
                    "An agent that is built and runs on the host takes its whole folder along."
                )
            entries[path] = _entry(path, info.st_mode)
    except OSError as error:
        raise UsageError(f"{error.filename} cannot be read for the workers: {error.strerror}.") from None
    for path, entry in entries.items():
        keep_key_home(entry.data, str(path))
    models = () if request.options.replay else dict.fromkeys(trial.model for trial in trials)
    bundle = Bundle(
        by_side,
        entries,
        tuple(dict.fromkeys(image for trial in trials for image in trial.images)),
        tuple(model for model in models if not model.is_oracle),
        request.private_paths,
        Path.cwd(),
        PACKAGE,
        request.options.limits,
        pack_sources(agents, [trial.task for trial in trials], keep_key_home),
        choice.name(),
    )
    return keep_key_home(pickle.dumps(bundle), "an agent's profile, or --url,")


def keep_key_home(data: bytes, what: str) -> bytes:
    for key, variable in keys.secrets().items():
        if os.fsencode(key) in data:
            raise UsageError(
                f"{what} holds your {variable}, which we never send to a cluster. "
                "Take it out: each worker uses its own."
            )
    return data


def _folders_of(agent: Agent) -> list[Path]:
    """Nothing says which files a build made for a host agent, so all that it could reach go along."""
    if agent.checkout and agent.profile.runs_in == "host":
        check_self_contained(agent.checkout, agent.harness)
    if not agent.build or agent.profile.runs_in != "host":
        return [source for source, _ in agent.mounts]
    if not agent.named_folders:
        raise UsageError(
            f"a worker would not find what the build of {agent.name} made. "
            "Let its command name that with {{here}}."
        )
    return built_folders(agent)


def _walk(folders: Iterable[Path], skipped: Sequence[Path]) -> Iterator[tuple[Path, os.stat_result]]:
    for folder in folders:
        yield folder, folder.stat()
        for path in sorted(folder.iterdir()):
            info = path.lstat()
            if path.name in (".git", "__pycache__") or path.resolve() in map(Path.resolve, skipped):
                continue
            if stat.S_ISDIR(info.st_mode):
                yield from _walk([path], skipped)
            elif stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode):
                yield path, info


def _harness_entries(
    harness: Harness, mounted: Mapping[Path, os.stat_result]
) -> Iterator[tuple[Path, os.stat_result]]:
    """A link stays one if it is mounted, or its target is sent anyway. Else the target goes in its place."""
    links = {path for path, info in mounted.items() if stat.S_ISLNK(info.st_mode)}
    for name, entry in harness.stamps.items():
        path = Path(name)
        if path in mounted or links.intersection(path.parents):
            continue
        if entry.link and not (entry.is_file and _target(path) not in harness.contents):
            yield path, path.lstat()  # where files lie behind it, they are written first, and it is not
        elif entry.is_file or entry.is_folder:
            yield path, path.stat()


def _target(link: Path) -> str | None:
    """Unless it is absolute, and so would lead out of the worker's copy."""
    text = os.readlink(link)
    return None if os.path.isabs(text) else os.path.normpath(link.parent / text)


def _entry(path: Path, mode: int) -> Entry:
    if stat.S_ISLNK(mode):
        return Entry(mode, os.fsencode(os.readlink(path)))
    return Entry(mode, path.read_bytes() if stat.S_ISREG(mode) else b"")


_MOST_SOURCE_BYTES = 2**30
_FOLDER = ".panebench-sources"


def pack_sources(
    agents: Iterable[Agent], tasks: Iterable[Task], vet: Callable[[bytes, str], bytes]
) -> dict[str, bytes]:
    """`vet` is given each file's bytes and path."""
    tables: list[Overlay] = [agent.profile.files for agent in agents]
    tables += [files for task in tasks for files in (task.files, task.verify_files)]
    members = {m.content: m for source in set(sources_of(*tables)) for m in source.members if m.origin}
    if sum(member.size for member in members.values()) > _MOST_SOURCE_BYTES:
        raise UsageError(
            "what files and verify_files copy is over the limit of 1 GiB for the workers. "
            "Select fewer tasks, or put large files in the image."
        )
    return {content: vet(member.read(), member.origin) for content, member in members.items()}


def unpack_sources(copied: Mapping[str, bytes], root: Path) -> None:
    (root / _FOLDER).mkdir(parents=True)
    for content, data in copied.items():
        (root / _FOLDER / content).write_bytes(data)


def moved_task(task: Task, root: Path) -> Task:
    moved = {name: stored_in(getattr(task, name), root / _FOLDER) for name in ("files", "verify_files")}
    return task.model_copy(update=moved)


def moved_agent(agent: Agent, root: Path) -> Agent:
    files = stored_in(agent.profile.files, root / _FOLDER)
    return dataclasses.replace(agent, profile=agent.profile.model_copy(update={"files": files}))
