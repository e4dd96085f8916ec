"""The loader and command that a project's doit configuration names."""

import dataclasses
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from doit.cmd_base import Command as DoitCommand
from doit.cmd_base import DodoTaskLoader
from doit.exceptions import InvalidDodoFile

from panebench.dispatch import dispatch
from panebench.engine.tasks import task_trials
from panebench.errors import UsageError
from panebench.flags import COMMANDS, Call, parse

_FLAGS = {flag.name: flag for command in COMMANDS.values() for flag in command.flags}
_TAKES_VALUE = {name for flag in _FLAGS.values() if flag.metavar for name in (flag.long, flag.short) if name}
_DODO_FLAGS = {"-f": "dodoFile", "--file": "dodoFile", "-d": "cwdPath", "--dir": "cwdPath"}


class Loader(DodoTaskLoader):  # type: ignore[misc]
    """Loads dodo.py. doit needs our flags here to find the command among them."""

    cmd_options = DodoTaskLoader.cmd_options + tuple(
        {
            "name": flag.name,
            "long": flag.long[2:],
            "short": flag.short[1:],
            "type": str if flag.metavar else bool,
            "default": None,
            "help": flag.help,
        }
        for flag in _FLAGS.values()
    )

    def __init__(self) -> None:
        super().__init__()
        if "" in sys.argv[1:]:  # doit would crash on it before any command of ours is reached
            print("error: an argument is empty. Give it a value, or leave it out.", file=sys.stderr)
            sys.exit(UsageError.exit_code)

    def incomplete(self) -> UsageError:
        return UsageError("dodo.py must have the line: from panebench.engine import task_trials")


class Command(DoitCommand):  # type: ignore[misc]
    """Stands for each of our commands.

    It reads the command line itself, because doit drops `name=value`, refuses a flag after a task's
    name, and answers an unknown flag with its internals.
    """

    execute_tasks = True
    doc_purpose = "panebench's: see `doit help`"

    def __init__(self, task_loader: Any, **settings: Any) -> None:
        super().__init__(**settings)
        self.loader = task_loader

    def parse_execute(self, _arguments: Sequence[str]) -> int:
        return dispatch(lambda: self._with_dodo(sys.argv[1:]))

    def _with_dodo(self, arguments: list[str]) -> Call:
        where: dict[str, Any] = {
            "dodoFile": os.environ.get("DOIT_FILE", "dodo.py"),
            "cwdPath": None,
            "seek_file": False,
        }
        for flag, name in _DODO_FLAGS.items():
            if flag in arguments[:-1]:
                at = arguments.index(flag)
                where[name], arguments = arguments[at + 1], arguments[:at] + arguments[at + 2 :]
        try:
            self.loader.setup(where)
        except InvalidDodoFile as error:
            raise UsageError(f"{error} `panebench init` writes it.") from None
        return self.read(arguments)

    def read(self, arguments: list[str]) -> Call:
        name, rest = _split(arguments)
        config: Mapping[str, Any] = {**self.config.get("GLOBAL", {}), **self.config.get(name, {})}
        return dataclasses.replace(parse(name, rest, config), doit=self)


def _split(arguments: list[str]) -> tuple[str, list[str]]:
    """The command, which flags may precede, and the rest."""
    if arguments in (["--help"], ["-h"]):
        return "help", []
    at = 0
    while at < len(arguments) and arguments[at].startswith("-"):
        at += 2 if arguments[at] in _TAKES_VALUE else 1
    if at < len(arguments) and arguments[at] in COMMANDS:
        return arguments[at], arguments[:at] + arguments[at + 1 :]
    return "run", arguments


def run_anywhere(arguments: list[str]) -> int:
    """As `doit` in a project: with the folder's configuration if it has any, and no need of a dodo.py."""

    def read() -> Call:
        from configparser import Error as IniError

        from doit.doit_cmd import DoitConfig

        config = DoitConfig()
        try:
            config.loads([name for name in ("pyproject.toml", "doit.cfg") if os.path.isfile(name)])
        except (ValueError, IniError) as error:
            raise UsageError(f"pyproject.toml or doit.cfg cannot be read: {error}") from None
        loader = Loader()
        loader.namespace = {"task_trials": task_trials}
        return Command(loader, config=config.as_dict()).read(arguments)

    return dispatch(read)
