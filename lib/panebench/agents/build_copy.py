"""Gives the agents of one build a copy of their files, so that another build cannot overwrite its outputs."""

import dataclasses
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from panebench.agents.agent import Agent, Build
from panebench.agents.harness import Harness
from panebench.agents.revisions import realpath
from panebench.errors import RigError, UsageError
from panebench.host import ownership, stopping


def built_folders(agent: Agent) -> list[Path]:
    """List the folder in which the agent's build runs, and those in which the agent looks for its outputs."""
    if not agent.build:
        return []
    on_host = agent.profile.runs_in == "host"
    return [agent.build.folder, *(agent.named_folders if on_host else agent.build.mounts)]


def copy_for_build(agents: Sequence[Agent], build: Build, root: Path, private: Sequence[Path]) -> list[Agent]:
    """Copy the files of the agents, which share `build`, to `root`. Return the agents as they are there."""
    folders = tuple(dict.fromkeys(folder for agent in agents for folder in built_folders(agent)))
    copy = _Copy(root, folders, frozenset(path.resolve() for path in private), ownership.runtime_folder())
    for agent in agents:
        _check_movable(agent, build)
    try:
        for folder in sorted(folders):
            if folder.is_dir() and not os.path.lexists(copy.mirror(folder)):
                copy.add_folder(folder)
        sources = tuple(copy.add_sources(harness) for harness in build.sources)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}"
        raise RigError(f"the files of {agents[0].name} cannot be copied for its build: {cause}.") from None
    for folder in folders:
        if not realpath(copy.mirror(folder)).is_relative_to(root.resolve()):
            cause = f"{folder} lies behind a link, which both builds would write through"
            raise _cannot_copy_error(agents[0], cause)
    moved = Build(build.snippet, copy.mirror(build.folder), sources, tuple(map(copy.mirror, build.mounts)))
    return [copy.move_agent(agent, moved) for agent in agents]


def _check_movable(agent: Agent, build: Build) -> None:
    """Raise if the agent or its build would use the original files in place of the copy."""
    on_host = agent.profile.runs_in == "host"
    if on_host and not agent.named_folders:
        raise _cannot_copy_error(agent, "its command would not find the copy without {{here}}")
    text = f"{build.snippet}\n{agent.profile.start_text if on_host else ''}"
    for folder in built_folders(agent):
        if re.search(rf"(?<![\w.}}/-]){re.escape(str(folder))}(?![\w.-])", text):
            cause = f"its profile names {folder} in full, where it needs {{{{here}}}}"
            raise _cannot_copy_error(agent, cause)


def _cannot_copy_error(agent: Agent, cause: str) -> UsageError:
    return UsageError(
        f"{agent.name} shares its folder with another build, so it needs a copy, but {cause}. "
        "Change that, or run one agent at a time."
    )


@dataclass(frozen=True)
class _Copy:
    """A copy of some folders. Each path keeps its whole length under `root`, so `..` leads where it did."""

    root: Path
    folders: tuple[Path, ...]
    private: frozenset[Path]
    runtime: Path  # holds the copy, so it is left out where a profile lies above it

    def mirror(self, path: Path) -> Path:
        return self.root / path.relative_to(path.anchor)

    def move_agent(self, agent: Agent, build: Build) -> Agent:
        """Return the agent with this build, and with its folders or mounts in the copy."""
        if agent.profile.runs_in == "host":
            folders = {name: self.mirror(folder) for name, folder in agent.folders.items()}
            return dataclasses.replace(agent, build=build, folders=folders)
        # The container's paths stay the same, {{here}} too. A private source is not moved, so it is masked.
        mounts = tuple(
            (source if source.resolve() in self.private else self.mirror(source), target)
            for source, target in agent.mounts
        )
        return dataclasses.replace(agent, build=build, mounts=mounts)

    def add_folder(self, folder: Path) -> None:
        """Copy a folder with its links and times, except for the private paths."""
        self.mirror(folder).mkdir(parents=True, exist_ok=True)
        real = folder.resolve()
        for path in folder.iterdir():
            stopping.check()
            if real / path.name in self.private or path == self.runtime:
                continue
            if path.is_symlink():
                self.mirror(path).symlink_to(self._link_target(path))
            elif path.is_dir():
                self.add_folder(path)
            elif path.is_file():
                shutil.copy2(path, self.mirror(path))

    def _link_target(self, link: Path) -> str:
        """Return the target for a link's copy: into the copy if its target is copied too, else as it was."""
        target = Path(os.path.normpath(link.parent.resolve() / os.readlink(link)))
        for folder in self.folders:
            if any(outer in folder.parents for outer in self.folders):
                continue  # it is copied as a part of that one, and may be this very link
            for spelling in (folder, folder.resolve()):
                if target.is_relative_to(spelling):
                    return os.path.relpath(folder / target.relative_to(spelling), link.parent)
        return str(target)

    def add_sources(self, harness: Harness) -> Harness:
        """Copy the harness files that lie outside the folders too, and return the harness of the copy."""
        wanted = [path for path in map(Path, harness.stamps) if not self._is_hidden(path)]
        for path in wanted:
            entry, place = harness.stamps[str(path)], self.mirror(path)
            if os.path.lexists(place):
                continue
            place.parent.mkdir(parents=True, exist_ok=True)
            if entry.is_file:
                shutil.copy2(path, place)
            elif entry.link:
                place.symlink_to(self._link_target(path))
            elif entry.is_folder:
                place.mkdir()
        copy = harness.moved(self.mirror)
        files = [path for path in wanted if str(path) in harness.contents]
        is_whole = all(copy.contents.get(str(self.mirror(p))) == harness.contents[str(p)] for p in files)
        if not (is_whole and set(copy.contents.values()) <= set(harness.contents.values())):
            raise RigError("a harness file changed during the run. Run again to measure it as it is now.")
        return copy

    def _is_hidden(self, path: Path) -> bool:
        """Return whether the path is under a private path that one of the folders holds."""
        return any(
            realpath(path).is_relative_to(private) and folder.resolve() in private.parents
            for private in self.private
            for folder in self.folders
        )
