"""The loader and the command that a project's doit configuration names: doit's way in to our commands."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from doit.cmd_base import Command as DoitCommand
from doit.cmd_base import DodoTaskLoader
from doit.exceptions import InvalidDodoFile

from panebench.commands.args import SuiteArgs
from panebench.commands.entry import exit_code_of, start
from panebench.commands.parsing import parse
from panebench.engine import SPECS_MARKER
from panebench.engine.config import command_settings, with_doit_cfg
from panebench.engine.project import DOIT_COMMANDS, LoadCommand, LoadOptions, Project
from panebench.engine.selection import placeholder_tasks, spec_task_names
from panebench.errors import UsageError
from panebench.specs.suite import load_suite


class Loader(DodoTaskLoader):  # type: ignore[misc]
    """Loads dodo.py, and shows the specs to the doit commands that the configuration leaves as they are."""

    def __init__(self) -> None:
        super().__init__()
        if "" in sys.argv[1:]:  # doit would crash on it before any command of ours is reached
            print("error: an argument is empty. Give it a value, or leave it out.", file=sys.stderr)
            sys.exit(UsageError.exit_code)

    def load_tasks(self, cmd: Any, pos_args: Sequence[str]) -> list[Any]:
        """Return the project's own tasks. For a command that is not ours, add a placeholder for each spec."""
        self.cmd_names = list(DOIT_COMMANDS)
        tasks = list(super().load_tasks(cmd, pos_args))
        own = [task for task in tasks if task.meta is not SPECS_MARKER]
        if isinstance(cmd, LoadCommand) or len(own) == len(tasks):
            return tasks
        try:
            args = parse("list", [], command_settings(self.config, self.load_doit_config(), "list"))
            assert isinstance(args, SuiteArgs)
            specs = load_suite(args.suite).tasks
        except UsageError as error:
            raise InvalidDodoFile(str(error)) from None
        return [*own, *placeholder_tasks(spec_task_names(specs, {task.name for task in own}).values())]


class Command(DoitCommand):  # type: ignore[misc]
    """The doit command behind each of ours. doit gives a word that it does not know to `run`, so to us."""

    doc_purpose = "with panebench's specs: see `doit help`"

    def __init__(self, task_loader: Any, cmds: Any = None, **settings: Any) -> None:
        super().__init__(**settings)
        self._loader, self._commands = task_loader, cmds

    def _load_project(self, options: LoadOptions) -> Project:
        """Load the project. doit.cfg is read again, since doit keeps a comment as part of a value."""
        return Project(self._loader, with_doit_cfg(self.config, Path()), self._commands, options)

    def parse_execute(self, _arguments: Sequence[str]) -> int:
        """Run our command from the whole command line, since doit has dropped words from `_arguments`."""
        return exit_code_of(lambda: start(sys.argv[1:], self._load_project, tasks_first=True))
