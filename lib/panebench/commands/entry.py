"""From a command line to its command, under `doit` and under `panebench` alike."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from panebench.commands.dispatch import choose_engine, module_of, start_plain
from panebench.commands.options import warn, with_own_key
from panebench.commands.parsing import (
    TAKES_VALUE,
    first_operand,
    is_variable,
    parse,
    split_command,
    split_project_flags,
)
from panebench.commands.settings import idle_settings, idle_variables, warnings_for
from panebench.commands.table import COMMANDS
from panebench.engine.project import Opening, Project, open_anywhere
from panebench.engine.settings import doits_names, layers_of, parameter_names, written
from panebench.engine.task_arguments import split_task_arguments
from panebench.specs.harbor.config import allow_host_variables


def as_panebench(arguments: Sequence[str]) -> int:
    return start(arguments, open_anywhere, tasks_first=False)


def start(arguments: Sequence[str], open_project: Callable[[Opening], Project], *, tasks_first: bool) -> int:
    """With `tasks_first`, a project's own task called report, say, keeps its name from our command."""
    name, words = split_command(arguments)
    flags, words = split_project_flags(name, words)
    may_be_task = tasks_first and not COMMANDS[name].extends_doit
    tasks = [*[name] * may_be_task, *words[0 if may_be_task else first_operand(words) :]]
    folder = Path.cwd()  # doit moves to the folder of dodo.py
    project = open_project(
        Opening(
            name,
            flags,
            variables=[word for word in words if is_variable(word)],
            tasks=[word for word in tasks if word and not is_variable(word)],
            may_run=name == "run" or may_be_task,
        )
    )
    if may_be_task and name in project.own:
        name, words = "run", [name, *words]
    settings = list(written(folder, project))
    idle = idle_settings(settings, doits_names(), parameter_names(project))
    warn(warnings_for(name, [*idle, *idle_variables(os.environ)]))
    task_arguments: dict[str, tuple[str, ...]] = {}
    if name == "run":
        words, task_arguments = split_task_arguments(words, project.own, TAKES_VALUE)
    call = with_own_key(parse(name, words, project.settings(name)), layers_of(settings, name))
    call = dataclasses.replace(call, task_arguments=task_arguments, project_flags=tuple(flags))
    allow_host_variables(call.pass_env)
    if not COMMANDS[name].extends_doit:
        return start_plain(call)
    choose_engine(call)
    return int(module_of(name).main(call, project))
