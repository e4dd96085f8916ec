"""Spells out commands for the user to type next, as they would work in their project."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import filter as matching
from functools import partial
from pathlib import Path

from panebench.commands.args import AblateArgs, Args, ModelArgs, RunArgs
from panebench.commands.registry import COMMANDS
from panebench.engine.project import Project
from panebench.host import keys
from panebench.models.endpoint import ORACLE
from panebench.run.next_step import CommandLines
from panebench.specs.task import Task

_AUDIT_FLAGS = (
    "suite",
    "only",
    "tier",
    "category",
    "tag",
    "no_net",
    "pass_env",
    "image",
    "engine",
    "results",
)
_GUARDS = {"max_cost", "max_tokens", "results"}
_URL = re.compile(r"://(\S*)")
# A host and an API's usual path, which cannot hold a secret.
_PLAIN_ADDRESS = re.compile(r"[\w.:\[\]-]+(/(api|openai|v\d\w{0,5})?)*(\?api-version=[\w.-]+)?")


def command_lines(args: RunArgs | AblateArgs, project: Project, specs: Sequence[Task]) -> CommandLines:
    """Return the commands that may follow this run of these specs."""

    def start_of(command: str, flags: Iterable[str]) -> list[str]:
        program = program_name(project, command)
        return [program, command, *args.project_flags, *_carry_flags(args, project, command, flags)]

    ids = [spec.id for spec in specs]
    operands = args.operands[1:] if isinstance(args, AblateArgs) else args.operands
    patterns = (part.partition(":")[0] for operand in operands for part in operand.split(","))
    return CommandLines(
        show=start_of("show", ["results"]),
        report=start_of("report", ["results"]),
        audit=[
            *start_of("audit", _AUDIT_FLAGS),
            *dict.fromkeys(one for one in patterns if matching(ids, one)),
        ],
        again=partial(same_command, args, project),
        reuses_trials=not args.always,
        asks_for_oracle=args.model == (ORACLE,),
    )


def _carry_flags(args: Args, project: Project, command: str, names: Iterable[str]) -> Iterator[str]:
    """Yield those of the named flags that another command must be given, to have the values of this one."""
    ours, theirs = project.settings(args.name), project.settings(command)
    for flag in (flag for flag in COMMANDS[command].own_flags if flag.name in names):
        value = getattr(args, flag.name)
        is_for_this_command = flag.name in args.typed or flag.variable_name in os.environ
        if value and (is_for_this_command or ours.get(flag.name) != theirs.get(flag.name)):
            yield flag.long
            if flag.metavar:
                yield ",".join(map(str, value)) if flag.is_list else str(value)


def same_command(args: Args, project: Project | None, changes: Mapping[str, str] | None = None) -> str:
    """Return the command line that was typed, with each flag of `changes` set, or dropped if its value is "".

    Output ends up in logs, so a command line that may hold a secret is only described.
    """
    changes = _guards_from_environment(args) | dict(changes or {})
    kept = [word for flag, value in changes.items() if value for word in (flag, value)]
    described = "the same command" + (f", with {shlex.join(kept)}" if kept else "")
    described += "".join(f", without {flag}" for flag, value in changes.items() if not value)
    if "--only" in changes and args.operands:  # they would add to its tasks
        return f"{described} in place of the tasks that it names"
    if args.variables or any(args.task_arguments.values()) or _may_hold_secret(args):
        return described
    typed = iter(args.words)
    for word in typed:
        if word.partition("=")[0] not in changes:
            kept.append(word)
        elif changes.get(word):
            next(typed)  # its old value
    return shlex.join([program_name(project, args.name), args.name, *kept])


def _guards_from_environment(args: Args) -> dict[str, str]:
    """Return as flags the budget and the store that variables gave, perhaps for this one command."""
    flags = (flag for flag in COMMANDS[args.name].own_flags if flag.name in _GUARDS - args.typed)
    return {flag.long: value for flag in flags if (value := os.environ.get(flag.variable_name))}


def _may_hold_secret(args: Args) -> bool:
    """Return whether a known key was typed, or a URL with more than a host and an API's usual path."""
    line = " ".join(args.words)
    addresses = _URL.findall(line)
    if isinstance(args, ModelArgs) and args.url and "url" in args.typed:  # it needs no scheme
        addresses.append(args.url.rpartition("://")[2])
    return keys.mask(line) != line or not all(map(_PLAIN_ADDRESS.fullmatch, addresses))


def program_name(project: Project | None = None, command: str = "") -> str:
    """Return the program through which the user can give one of our commands, as they would type it.

    Outside a project that is `panebench`, which needs no dodo.py.
    """
    path = Path(sys.argv[0])
    if path.suffix == ".py":  # python -m
        path = Path(sys.executable)
    if path.name != "doit" or not project or command in project.own:  # under doit, an own task keeps its name
        path = path.with_name("panebench")
    if path == Path(".venv/bin/doit") and "PANEBENCH_SETUP" in os.environ:
        return "./run"
    return path.name if shutil.which(path.name) else str(path)
