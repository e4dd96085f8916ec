"""Packs the agents, files and settings that a cluster's worker needs for a run, and unpacks them there."""

import dataclasses
import os
import pickle
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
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
from panebench.host.file_names import check_distinct
from panebench.models.model import Model
from panebench.plan.options import Limits
from panebench.plan.request import Request
from panebench.plan.trial import Trial
from panebench.sandbox import choice
from panebench.specs.fields import PLACEHOLDER
from panebench.specs.files import Overlay, sources_of, stored_in
from panebench.specs.task import Task

_MOST_BYTES = 256 * 2**20
_MOST_SOURCE_BYTES = 2**30
_SOURCES = ".panebench-sources"  # the folder on the worker for the files that `{from: PATH}` names


@dataclass(frozen=True)
class Bundle:
    """All that a worker needs for a run but the trials. Its paths are those of the user's machine."""

    agents: Mapping[str, Agent]  # by side
    entries: Mapping[Path, tuple[int, bytes]]  # each file's mode, and its content or its link's target
    images: tuple[str, ...]
    models: tuple[Model, ...]
    private_paths: tuple[Path, ...]
    cwd: Path
    package: Path
    limits: Limits
    sources: Mapping[str, bytes]  # by hash, the files that `{from: PATH}` names
    engine: str

    def worker_path(self, path: Path, root: Path) -> Path:
        """Map a path of the user's machine to the worker's copy, or to its installed panebench."""
        if path.is_relative_to(self.package):
            return PACKAGE / path.relative_to(self.package)
        return root / path.relative_to(path.anchor)

    def unpack(self, root: Path) -> dict[str, Agent]:
        """Write the files under `root`, and return each side's agent, changed to use them."""
        folders = [folder for agent in self.agents.values() for folder in agent.folders.values()]
        for folder in (self.cwd, *folders):
            self.worker_path(folder, root).mkdir(parents=True, exist_ok=True)
        check_distinct((str(path.relative_to(path.anchor)) for path in self.entries), root.parent)
        # Links last, so that nothing is written through one.
        for path, (mode, data) in sorted(self.entries.items(), key=lambda item: stat.S_ISLNK(item[1][0])):
            target = self.worker_path(path, root)
            target.parent.mkdir(parents=True, exist_ok=True)
            if stat.S_ISDIR(mode):
                target.mkdir(exist_ok=True)
            elif not stat.S_ISLNK(mode):
                target.write_bytes(data)
                target.chmod(mode & 0o777)
            elif not os.path.lexists(target):
                target.symlink_to(os.fsdecode(data))
        (root / _SOURCES).mkdir(parents=True)
        for name, data in self.sources.items():
            (root / _SOURCES / name).write_bytes(data)
        return {side: self._relocate_agent(agent, root) for side, agent in self.agents.items()}

    def _relocate_agent(self, agent: Agent, root: Path) -> Agent:
        """Point an agent at the worker's copy of its files, and check that they match its key."""
        harness = agent.harness.moved(lambda path: self.worker_path(path, root))
        for path in agent.harness.files:
            is_sent = path in self.entries and stat.S_ISREG(self.entries[path][0])
            copied = harness.contents.get(str(self.worker_path(path, root)))
            if (is_sent or path.is_relative_to(self.package)) and copied != agent.harness.contents[str(path)]:
                raise RigError(f"its copy of the harness of {agent.name} is not the one that was hashed.")
        profile = agent.profile.model_copy(update={"files": stored_in(agent.profile.files, root / _SOURCES)})
        agent = dataclasses.replace(agent, profile=profile)
        if profile.runs_in == "host":
            _check_no_other_copy(agent, self.package)
            folders = {name: self.worker_path(folder, root) for name, folder in agent.folders.items()}
            if start := agent.start_folder and self.worker_path(agent.start_folder, root):
                start.mkdir(parents=True, exist_ok=True)
            return dataclasses.replace(agent, folders=folders, harness=harness, start_folder=start)
        # In the container every path is as it would be on the user's machine, {{here}} too.
        mounts = tuple((self.worker_path(source, root), target) for source, target in agent.mounts)
        return dataclasses.replace(agent, mounts=mounts, harness=harness)


def _check_no_other_copy(agent: Agent, package: Path) -> None:
    """Refuse a host agent that may name its files by full path, if the worker has other files there."""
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
    """Return the pickled bundle for these trials. Raise UsageError if it is too large or holds an API key."""
    # An agent with a build is taken from the trials: only there is it built, and perhaps in a copy.
    agents = {side: agent for side, agent in request.agents.items() if not agent.build}
    agents |= {trial.side.name: trial.agent for trial in trials}
    try:
        entries = _read_agent_files(agents.values(), request.private_paths)
    except OSError as error:
        raise UsageError(f"{error.filename} cannot be read for the workers: {error.strerror}.") from None
    models = () if request.options.replay else dict.fromkeys(trial.model for trial in trials)
    bundle = Bundle(
        agents,
        entries,
        tuple(dict.fromkeys(image for trial in trials for image in trial.images)),
        tuple(model for model in models if not model.is_oracle),
        request.private_paths,
        Path.cwd(),
        PACKAGE,
        request.options.limits,
        _read_sources(agents.values(), trials),
        choice.name(),
    )
    return check_no_key(pickle.dumps(bundle), "an agent's profile, or --url,")


def _read_agent_files(
    agents: Collection[Agent], private_paths: Sequence[Path]
) -> dict[Path, tuple[int, bytes]]:
    """Read the agents' mounted folders and harness files. panebench's own files are on the worker already."""
    folders = dict.fromkeys(folder for agent in agents for folder in _folders_to_send(agent))
    found = dict(_walk(folders, private_paths))
    for agent in agents:
        mounted = found if agent.profile.runs_in == "container" else {}
        found |= dict(_harness_entries(agent.harness, mounted))
    entries = {}
    size = 0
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
        data = path.read_bytes() if stat.S_ISREG(info.st_mode) else b""
        if stat.S_ISLNK(info.st_mode):
            data = os.fsencode(os.readlink(path))
        entries[path] = (info.st_mode, check_no_key(data, str(path)))
    return entries


def check_no_key(data: bytes, what: str) -> bytes:
    """Return the data, or raise UsageError if it holds one of the user's API keys. `what` names it."""
    for key, variable in keys.secrets().items():
        if os.fsencode(key) in data:
            raise UsageError(
                f"{what} holds your {variable}, which we never send to a cluster. "
                "Take it out: each worker uses its own."
            )
    return data


def _folders_to_send(agent: Agent) -> list[Path]:
    """Return an agent's mounts, or for a built host agent all folders that its build could have written."""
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
    """Yield these folders and all that is in them, but for .git, __pycache__ and the `skipped` paths."""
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
    """Yield the harness files that no mount holds. A link is followed unless its target is sent too."""
    links = {path for path, info in mounted.items() if stat.S_ISLNK(info.st_mode)}
    for name, entry in harness.stamps.items():
        path = Path(name)
        if path in mounted or links.intersection(path.parents):
            continue
        if entry.link and not (entry.is_file and _relative_target(path) not in harness.contents):
            yield path, path.lstat()  # files behind the link are unpacked first, and then it is left out
        elif entry.is_file or entry.is_folder:
            yield path, path.stat()


def _relative_target(link: Path) -> str | None:
    """Return where a link leads, or None if it is absolute and would lead out of the worker's copy."""
    text = os.readlink(link)
    return None if os.path.isabs(text) else os.path.normpath(link.parent / text)


def _read_sources(agents: Iterable[Agent], trials: Iterable[Trial]) -> dict[str, bytes]:
    """Return the content of each file that `{from: PATH}` names in an agent or a task, by its hash."""
    tables: list[Overlay] = [agent.profile.files for agent in agents]
    tables += [files for trial in trials for files in (trial.task.files, trial.task.verify_files)]
    members = {m.content: m for source in set(sources_of(*tables)) for m in source.members if m.origin}
    if sum(member.size for member in members.values()) > _MOST_SOURCE_BYTES:
        raise UsageError(
            "what files and verify_files copy is over the limit of 1 GiB for the workers. "
            "Select fewer tasks, or put large files in the image."
        )
    return {content: check_no_key(member.read(), member.origin) for content, member in members.items()}


def relocate_task(task: Task, root: Path) -> Task:
    """Return the task with its `{from: PATH}` files taken from the bundle that is unpacked under `root`."""
    moved = {name: stored_in(getattr(task, name), root / _SOURCES) for name in ("files", "verify_files")}
    return task.model_copy(update=moved)
