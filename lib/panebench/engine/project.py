"""Loads a doit project: its configuration, the tasks of its dodo.py that are its own, and its database."""

import glob
import os
import re
import time
import traceback
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from doit import doit_cmd
from doit.cmd_base import DoitCmdBase, ModuleTaskLoader, get_loader
from doit.cmdparse import CmdParseError
from doit.dependency import DatabaseException, DbmDB, JsonDB, SqliteDB
from doit.exceptions import InvalidCommand, InvalidDodoFile, InvalidTask

from panebench.engine import SPECS_MARKER, task_trials
from panebench.engine.config import Config, command_settings, read_config
from panebench.errors import PanebenchError, RigError, UsageError
from panebench.host import stopping
from panebench.text import one_line

DOIT_COMMANDS = {command.get_name(): command for command in doit_cmd.DoitMain.DOIT_CMDS}
_LOADER_FRAME = r"/doit/\w+\.py$|^<frozen importlib"
_IGNORED = "ignore:"  # the key under which doit marks an ignored task
_LOCK_WAIT_SECONDS = 3.0


@dataclass(frozen=True)
class LoadOptions:
    """The parts of a command line that doit needs before it reads dodo.py."""

    command: str
    flags: Sequence[str]
    variables: Sequence[str]
    tasks: Sequence[str]  # the words from the first task on, for task creators that take parameters
    may_run: bool  # if not, a delayed task creator is called at once


class LoadCommand(DoitCmdBase):  # type: ignore[misc]
    """A doit command that only loads the tasks and sets up the database, as every doit command first does."""

    def get_backends(self) -> dict[str, Any]:
        """Return doit's database backends, each wrapped in our `Database`."""
        return {name: partial(Database, backend) for name, backend in super().get_backends().items()}

    def _execute(self) -> None:
        """Do nothing with the loaded tasks."""


class Project:
    def __init__(self, loader: Any, config: Config, commands: Any, options: LoadOptions) -> None:
        """Load dodo.py with doit's `loader`. `commands` are those that doit knows, if doit started us."""
        self.loader, self.config, self.commands = loader, config, commands
        doit_cmd.reset_vars()
        for variable in options.variables:
            doit_cmd.set_var(*variable.split("=", 1))
        loader.cmd_names = list(DOIT_COMMANDS)  # a task may have the name of a command that only we add
        sections = {**config, "GLOBAL": command_settings(config, {}, options.command)}
        with _explain_dodo_errors():
            command = LoadCommand(task_loader=loader, config=sections)
            command.execute_tasks = options.may_run
            command.parse_execute([*options.flags, "--", *options.tasks])
            self.doit_config: Mapping[str, Any] = loader.load_doit_config()
        self.own: Mapping[str, Any] = {t.name: t for t in command.task_list if t.meta is not SPECS_MARKER}
        self.has_specs = any(task.meta is SPECS_MARKER for task in command.task_list)
        self.dependencies = command.dep_manager
        self.database: Database = command.dep_manager.backend

    def settings(self, command: str) -> dict[str, Any]:
        return command_settings(self.config, self.doit_config, command)

    def parameter_names(self) -> set[str]:
        """Return the names of the parameters that the project's own tasks declare."""
        return {one["name"] for task in self.own.values() for one in (*task.params, *task.creator_params)}


def load_project(options: LoadOptions) -> Project:
    """Load the project in the working directory. A dodo.py that does not use panebench is never run."""
    config = read_config(Path())
    dodo = Path(os.environ.get("DOIT_FILE") or dodo_name(config))
    is_named = any(flag.startswith(("--file", "--dir", "--seek-file")) for flag in options.flags)
    uses_dodo = is_named or (dodo.is_file() and uses_panebench(dodo))
    loader = None if uses_dodo else ModuleTaskLoader({"task_trials": task_trials})
    return Project(get_loader(config, loader), config, None, options)


def dodo_name(config: Config) -> str:
    return str(config.get("GLOBAL", {}).get("dodoFile", "dodo.py"))


def uses_panebench(dodo: Path) -> bool:
    """Return whether a dodo.py seems to import our specs, without running it."""
    text = dodo.read_bytes()
    return b"panebench" in text and b"task_trials" in text


@contextmanager
def explain_doit_errors() -> Iterator[None]:
    """Turn doit's complaints about a command line or a task into a `UsageError` of one line."""
    try:
        yield
    except InvalidCommand as error:
        cause = f'unknown task "{error.not_found}".' if error.not_found else one_line(str(error))
        raise UsageError(cause) from None
    except (CmdParseError, InvalidDodoFile, InvalidTask) as error:
        raise UsageError(one_line(str(error).partition(" (parsing options")[0], 500)) from None


@contextmanager
def _explain_dodo_errors() -> Iterator[None]:
    """Turn an exception in dodo.py into a `UsageError` whose traceback has only the user's frames."""
    try:
        with explain_doit_errors():
            yield
    except PanebenchError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        last = max(at for at, frame in enumerate(frames) if re.search(_LOADER_FRAME, frame.filename))
        lines = [*traceback.format_list(frames[last + 1 :]), *traceback.format_exception_only(error)]
        raise UsageError(f"dodo.py cannot be loaded.\n{''.join(lines).rstrip()}") from None


class MemoryBackend(JsonDB):  # type: ignore[misc]
    """A doit database backend that has no file."""

    def __init__(self, name: str = "", **_: object) -> None:
        self.name, self._db = name, {}  # type: ignore[var-annotated]

    def dump(self) -> None:
        """Save nothing."""


class Database:
    """A doit database backend that keeps our tasks in memory, and the project's own in its chosen backend.

    doit's backends save only on exit, and two runs that hold one lose entries or lock each other out. So a
    trial's state is its folder, and the file is open only while doit works on the project's own tasks. Of
    a spec, the file holds only whether it is ignored.
    """

    def __init__(self, backend: Any, name: str, **options: Any) -> None:
        self.name, self._backend, self._options = name, backend, options
        self._opened: Any = None
        self._memory = MemoryBackend()
        self._specs: set[str] = set()
        self._ignored: set[str] = set()

    def add_specs(self, names: Collection[str]) -> frozenset[str]:
        """Keep these tasks and their subtasks in memory from now on, and return those that are ignored."""
        self._specs.update(names)
        if self._opened or self._file_exists():
            stored = self._opened or self._open()  # if opened here, never saved: that could undo a write
            self._ignored.update(name for name in names if stored.get(name, _IGNORED))
        return frozenset(self._ignored)

    def get(self, task: str, key: str) -> Any:
        if key == _IGNORED and task.partition(":")[0] in self._ignored:
            return "1"
        return self._backend_for(task).get(task, key)

    def in_(self, task: str) -> bool:
        """Return whether the database has anything on this task."""
        return bool(self._backend_for(task).in_(task))

    def set(self, task: str, key: str, value: Any) -> None:
        backend = self._memory if self._is_ours(task) and key != _IGNORED else self._file_backend()
        backend.set(task, key, value)

    def remove(self, task: str) -> None:
        backend = self._file_backend() if task in self._ignored else self._backend_for(task)
        backend.remove(task)

    def remove_all(self) -> None:
        if self._file_exists():
            self._file_backend().remove_all()

    def dump(self) -> None:
        """Save and close the file. The next use opens it again."""
        if self._opened:
            self._opened.dump()
            self._opened = None

    def _is_ours(self, task: str) -> bool:
        """Return whether the task is a spec, a trial, or one of our helper tasks, which start with @."""
        return task.partition(":")[0] in self._specs or task.startswith(("@attempt:", "@build:"))

    def _backend_for(self, task: str) -> Any:
        """Return the backend from which to read a task. To open a missing file would create it."""
        if self._is_ours(task) or not (self._opened or self._file_exists()):
            return self._memory
        return self._file_backend()

    def _file_backend(self) -> Any:
        """Return the project's own backend, and open it if it is closed."""
        self._opened = self._opened or self._open()
        return self._opened

    def _file_exists(self) -> bool:
        """Return whether the file exists, with any ending that dbm adds. True for an unknown backend."""
        return self._backend not in (DbmDB, JsonDB, SqliteDB) or bool(glob.glob(f"{glob.escape(self.name)}*"))

    def _open(self) -> Any:
        """Open the file, and retry for a while if another run holds it."""
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        while True:
            try:
                return self._backend(self.name, **self._options)
            except DatabaseException as error:
                if time.monotonic() > deadline:
                    cause = f"is damaged, or another run holds it: {one_line(str(error))}"
                    raise RigError(f"doit's database {self.name} {cause}") from None
                stopping.sleep(0.05)
