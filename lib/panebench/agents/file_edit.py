"""An edit to one file or folder of an agent, and how one trial gets it for a file of the harness.

The user's files stay untouched. A container gets a mount over the path, and an agent on the host a copy.
"""

import os
import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from panebench.agents.agent import Agent
from panebench.agents.revisions import realpath
from panebench.errors import RigError
from panebench.host import stopping


@dataclass(frozen=True)
class FileEdit:
    """Other bytes for a file, or entries to take out of a folder."""

    data: bytes | None = None
    removed: frozenset[str] = frozenset()

    def removes(self, name: str) -> bool:
        """Return whether it takes out this path, which is relative to the folder."""
        return name.partition("/")[0] in self.removed


@dataclass(frozen=True)
class HarnessEdit:
    path: Path  # with no link in it
    edit: FileEdit

    def apply(self, agent: Agent, folder: Path) -> Agent:
        """Write what the edit needs into a new folder, and return the agent that finds it there."""
        try:
            if agent.profile.runs_in == "host":
                return self._copy_agent(agent, folder)
            return self._mount_over(agent, folder)
        except OSError as error:
            raise RigError(f"the files of {agent.name} cannot be copied for a trial: {error}.") from None

    def _mount_over(self, agent: Agent, folder: Path) -> Agent:
        """Copy only the edited path, and mount the copy wherever the container shows that path."""
        copy = folder / self.path.name
        folder.mkdir()
        if self.edit.data is None:
            top = str(self.path)
            shutil.copytree(top, copy, True, lambda at, _: self.edit.removed if at == top else ())
        else:
            self._write_file(copy)
        targets = mounted_paths(agent, self.path)
        others = (mount for mount in agent.mounts if os.path.normpath(mount[1]) not in targets)
        return replace(agent, mounts=(*others, *((copy, target) for target in targets)))

    def _copy_agent(self, agent: Agent, root: Path) -> Agent:
        """Copy the harness files under `root` at their full paths, and link to whatever lies beside them.

        A script that was only linked would find the original beside its real path. A hard link would change
        the original's ctime.
        """

        def mirror(path: Path) -> Path:
            return root / path.relative_to(path.anchor)

        files = set(map(realpath, agent.keyed_files.files))
        tops = set(map(realpath, _start_folders(agent)))
        listed = tops | {realpath(Path(path).parent) for path in agent.keyed_files.stamps}
        listed |= {file.parent for file in files} | {
            self.path if self.edit.data is None else self.path.parent
        }
        folders = {up for folder in listed for up in (folder, *folder.parents)}
        listed |= {folder for folder in folders if not tops.isdisjoint(folder.parents)}
        for folder in sorted(folder for folder in folders if not self._removes(folder)):
            stopping.check()
            mirror(folder).mkdir(parents=True, exist_ok=True)
            for path in folder.iterdir() if folder in listed else ():
                if path in folders or self._removes(path):
                    continue
                if path == self.path:
                    self._write_file(mirror(path))
                elif path in files:
                    shutil.copy2(path, mirror(path))
                else:
                    real = realpath(path)
                    mirror(path).symlink_to(mirror(real) if real in files or real in folders else real)
        moved = {name: mirror(realpath(f)) if realpath(f) in tops else f for name, f in agent.folders.items()}
        start = mirror(realpath(agent.start_folder or Path.cwd())) if agent.profile.starts_in_cwd else None
        return replace(agent, folders=moved, start_folder=start or agent.start_folder)

    def _removes(self, path: Path) -> bool:
        return self.path in path.parents and self.edit.removes(str(path.relative_to(self.path)))

    def _write_file(self, copy: Path) -> None:
        copy.write_bytes(self.edit.data or b"")
        shutil.copymode(self.path, copy)


def mounted_paths(agent: Agent, path: Path) -> list[str]:
    """List where the agent's container shows this path of the host."""
    mounts = [(realpath(source), target) for source, target in agent.mounts]
    return [str(target / path.relative_to(top)) for top, target in mounts if path.is_relative_to(top)]


def _start_folders(agent: Agent) -> list[Path]:
    """List the folders from which an agent on the host finds its files."""
    start = [agent.start_folder or Path.cwd()] if agent.profile.starts_in_cwd else []
    return [*agent.named_folders, *start]


def why_not_editable(agent: Agent, path: Path) -> str | None:
    """Return why the agent would not see an edit to this path of its harness, and what to do about that."""
    remedy = 'Have the agent read it when it starts, and place it with "files".'
    if agent.build:
        return f'its "build" may compile that in, and runs only once. {remedy}'
    if agent.profile.runs_in == "container":
        return None if mounted_paths(agent, path) else f'no "mount" holds it. {remedy}'
    if not _start_folders(agent):
        return "its command would not find a copy of its files. Name them with {{here}}."
    for full in (path, *_start_folders(agent)):
        if re.search(rf"(?<![\w.}}/-]){re.escape(str(full))}(?![\w.-])", agent.profile.start_text):
            return f"its profile names {full} in full, so it would not find a copy. Use {{{{here}}}}."
    return None
