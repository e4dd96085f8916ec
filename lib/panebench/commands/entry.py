"""Runs the command that a command line names, under `doit` and under `panebench` alike."""

import dataclasses
import os
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any

from panebench import __version__
from panebench.commands import parsing, settings
from panebench.commands.args import Args, FromGitArgs, ModelArgs, SelectionArgs
from panebench.commands.options import warn
from panebench.commands.registry import COMMANDS
from panebench.engine.config import doit_setting_names, find_settings, setting_layers
from panebench.engine.project import LoadOptions, Project, load_project
from panebench.engine.selection import split_task_arguments
from panebench.errors import PanebenchError
from panebench.host import debug_log, keys, stopping, system
from panebench.sandbox import choice
from panebench.specs.harbor.config import allow_host_variables
from panebench.text import printable


def exit_code_of(command: Callable[[], int]) -> int:
    """Call `command`, and turn each way in which it can end into a message and an exit code."""
    for stream in (sys.stdout, sys.stderr):
        _prepare_output(stream)
    system.allow_many_open_files()
    try:
        with stopping.on_signals(at_once=True):
            return command()
    except KeyboardInterrupt:
        return stopping.exit_code()
    except BrokenPipeError:  # `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (PanebenchError, OSError) as error:
        if stopping.requested():
            return stopping.exit_code()
        print(f"error: {printable(str(error))}", file=sys.stderr)
        return getattr(error, "exit_code", 2)
    except Exception:
        traceback.print_exc()  # our own bug, which must not pass for a gate's 1 or bad usage's 3
        print("This is a bug in panebench. For a log of what led to it, run with --debug.", file=sys.stderr)
        return 2


def _prepare_output(stream: Any) -> None:
    """Make a standard stream write each line at once, and mask the keys in all that it is given."""
    stream.reconfigure(errors="replace", line_buffering=True)
    write = stream.write
    stream.write = lambda text: write(keys.mask(text))


def as_panebench(arguments: Sequence[str]) -> int:
    """Run a command line that was given to the `panebench` program, and return its exit code."""
    match arguments:
        case ["--version"]:
            print(f"panebench {__version__}")
        case ["--complete", *words]:
            _load("help", "print_completions")(words)
        case ["agent", *words]:  # a profile may start it for a trial, where dodo.py must not be run
            return _call_command(parsing.parse("agent", words, {}))
        case _:
            return start(arguments, load_project, tasks_first=False)
    return 0


def start(
    arguments: Sequence[str], open_project: Callable[[LoadOptions], Project], *, tasks_first: bool
) -> int:
    """Open the project, parse the command line with its settings, and run the command.

    With `tasks_first`, a task of the project's own that is called report, say, wins over our command.
    """
    name, words = parsing.split_command(arguments)
    project_flags, words = parsing.split_project_flags(name, words)
    may_be_task = tasks_first and not COMMANDS[name].extends_doit
    task_words = [name, *words] if may_be_task else words[parsing.first_operand(words) :]
    folder = Path.cwd()  # doit moves to the folder of dodo.py
    variables = [word for word in words if parsing.is_variable(word)]
    tasks = [word for word in task_words if word and word not in variables]
    project = open_project(LoadOptions(name, project_flags, variables, tasks, name == "run" or may_be_task))
    if may_be_task and name in project.own:
        name, words = "run", task_words
    written = list(find_settings(folder, project.doit_config))
    unused = settings.find_unused_settings(written, doit_setting_names(), project.parameter_names())
    warn(settings.warnings_for(name, [*unused, *settings.find_unused_variables(os.environ)]))
    typed = (*project_flags, *words)
    task_arguments: dict[str, tuple[str, ...]] = {}
    if name == "run":
        words, task_arguments = split_task_arguments(words, project.own, parsing.TAKES_VALUE)
    args = parsing.parse(name, words, project.settings(name))
    args = dataclasses.replace(
        args, words=typed, task_arguments=task_arguments, project_flags=tuple(project_flags)
    )
    if isinstance(args, ModelArgs | FromGitArgs):
        args = settings.drop_foreign_key_env(args, setting_layers(written, name))
    allow_host_variables(args.pass_env if isinstance(args, SelectionArgs) else ())
    return _call_command(args, project)


def _call_command(args: Args, project: Project | None = None) -> int:
    """Apply the flags that hold for the whole process, and call the command's function."""
    if engine := getattr(args, "engine", None):
        choice.choose(engine)
    command = COMMANDS[args.name]
    module = command.shared_module or args.name.replace("-", "_")
    function = _load(module, args.name if command.shared_module else "main")
    with debug_log.enabled() if args.debug else nullcontext():
        needs_project = command.extends_doit or command.chooses_tasks
        return int(function(args, project) if needs_project else function(args))


def _load(module: str, name: str) -> Any:
    """Import a function from a command's module only now, so that no command waits for another's imports."""
    return getattr(import_module(f"panebench.commands.{module}"), name)
