"""Parses a command line into the typed arguments of its command.

doit's own parser would refuse a flag after a task, and answer an unknown flag with its internals.
"""

import argparse
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

from panebench.commands.args import Args
from panebench.commands.flags import Flag
from panebench.commands.registry import COMMANDS, PROJECT_FLAGS, Command
from panebench.errors import UsageError, did_you_mean

# Flags may come before the command. A short one then has the meaning that `run` gives it.
TAKES_VALUE = frozenset(
    {flag.long for command in COMMANDS.values() for flag in command.flags if flag.metavar}
    | {word for flag in (*COMMANDS["run"].flags, *PROJECT_FLAGS) if flag.metavar for word in flag.spellings}
)
_TRUE = ("true", "1", "yes", "on")
_FALSE = ("false", "0", "no", "off")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `panebench help {self.prog.split()[-1]}`.")


def make_parser(command: Command) -> argparse.ArgumentParser:
    """Build the parser of a command's flags, which also formats its help."""
    program = f"panebench {command.name}"
    usage = f"{program} {'[FLAGS] ' if command.flags else ''}{command.operands}"
    description = f"{command.purpose[0].upper()}{command.purpose[1:]}."
    examples = "\n  panebench ".join(["examples:", *command.examples])
    parser = _Parser(
        program,
        usage,
        description,
        examples,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    _add_flags(parser, command.own_flags)
    if command.extends_doit:
        _add_flags(parser.add_argument_group("doit's"), command.doit_flags)
        _add_flags(parser.add_argument_group("doit's, before the first task"), PROJECT_FLAGS)
    return parser


def _add_flags(parser: argparse._ActionsContainer, flags: Iterable[Flag]) -> None:
    for flag in flags:
        kind: dict[str, Any] = (
            {"action": "append", "metavar": flag.metavar} if flag.metavar else {"action": "store_true"}
        )
        parser.add_argument(*flag.spellings, dest=flag.name, help=flag.help, default=None, **kind)


def first_operand(words: Sequence[str]) -> int:
    """Return the index of the first word that is not a flag, a flag's value or a name=value variable."""
    at = 0
    while at < len(words) and (words[at].startswith("-") or "=" in words[at]):
        at += 2 if words[at] in TAKES_VALUE else 1
    return at


def split_command(words: Sequence[str]) -> tuple[str, list[str]]:
    """Return the command's name and the other words. The default command is `run`."""
    if list(words) in (["--help"], ["-h"]):
        return "help", []
    at = first_operand(words)
    if at < len(words) and words[at] in COMMANDS:
        return words[at], [*words[:at], *words[at + 1 :]]
    return "run", list(words)


def split_project_flags(name: str, words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return doit's flags that say where the project is, and the other words."""
    parser = _Parser(f"panebench {name}", add_help=False, allow_abbrev=False)
    _add_flags(parser, PROJECT_FLAGS)
    at = first_operand(words)
    given, rest = parser.parse_known_args(words[:at])
    return list(_format_for_doit(PROJECT_FLAGS, given)), [*rest, *words[at:]]


def parse(name: str, words: Sequence[str], config: Mapping[str, Any]) -> Args:
    """Return the arguments of the command `name`. A flag beats the environment, which beats `config`."""
    command = COMMANDS[name]
    given, rest = make_parser(command).parse_known_args(words)
    if late := [flag.long for flag in PROJECT_FLAGS if getattr(given, flag.name, None)]:
        raise UsageError(f"{late[0]} must come before the first task.")
    variables = [word for word in rest if command.extends_doit and is_variable(word)]
    operands = [word for word in rest if word != "--" and word not in variables]
    _check_operands(command, operands)
    values: dict[str, Any] = {}
    for flag in command.own_flags:
        sources = [(flag.short or flag.long, getattr(given, flag.name))]
        if command.is_configurable and flag.is_configurable:
            sources.append((flag.variable_name, os.environ.get(flag.variable_name) or None))
            sources.append((f"{flag.setting_name} in the configuration", config.get(flag.setting_name)))
        if found := [(source, raw) for source, raw in sources if raw is not None]:
            values[flag.name] = _parse_value(flag, *found[0])
    return command.args_class(
        name,
        tuple(operands),
        typed=frozenset(flag.name for flag in command.own_flags if getattr(given, flag.name) is not None),
        doit_flags=tuple(_format_for_doit(command.doit_flags, given)),
        variables=tuple(variables),
        **values,
    )


def is_variable(word: str) -> bool:
    """Return whether a word is name=value, which sets a variable for doit's get_var."""
    return "=" in word and not word.startswith("-")


def no_task(variable: str) -> UsageError:
    """Return the error for a name=value that was probably meant as a flag."""
    flag = variable.partition("=")[0].replace("_", "-")
    return UsageError(f"{variable} is no task. Write flags as --{flag} VALUE.")


def _format_for_doit(flags: Iterable[Flag], given: argparse.Namespace) -> Iterator[str]:
    """Yield each of these flags that was given, as one word that doit's parser accepts."""
    for flag in flags:
        raw = getattr(given, flag.name)
        if raw is True:
            yield flag.alias or flag.long
        elif raw:
            _check_choice(flag, flag.long, raw[-1])
            yield f"{flag.alias or flag.long}={raw[-1]}"


def _check_choice(flag: Flag, source: str, text: str) -> None:
    if flag.choices and text not in flag.choices:
        raise UsageError(f"{source} {text}: it takes {' or '.join(flag.choices)}.")


def _check_operands(command: Command, operands: Sequence[str]) -> None:
    """Refuse an unknown flag among the operands, and too many or too few of them."""
    see_help = f" See `panebench help {command.name}`."
    for operand in operands:
        if operand.startswith("-"):
            word = operand.partition("=")[0]
            hint = did_you_mean(word, (flag.long for flag in command.flags)) or see_help
            raise UsageError(f"{command.name} has no flag {word}.{hint}")
        if "=" in operand and "ID" in command.operands:
            raise no_task(operand)
    has_too_many = "..." not in command.operands and len(operands) > len(command.operands.split())
    needs_operand = command.operands and not command.operands.startswith("[")
    if has_too_many or (needs_operand and not operands):
        raise UsageError(f"usage: {command.name} {command.operands or 'takes no operand'}.{see_help}")


def _parse_value(flag: Flag, source: str, raw: object) -> object:
    """Convert what the command line, a variable or a setting gives a flag. Errors name the `source`."""
    items = [str(item).strip() for item in (raw if isinstance(raw, list | tuple) else [raw])]
    if flag.is_list:
        parts = (part.strip() for item in items for part in item.split(","))
        items = list(dict.fromkeys(filter(None, parts)))
    if not items or not items[-1]:
        raise UsageError(f"{source} is empty. Give it a value, or leave it out.")
    if flag.identity and len(items) > 1 and len(set(map(flag.identity, items))) > 1:
        raise UsageError(f"{source} is given twice. For several servers, name them in a file for --sides.")
    if not flag.metavar:
        if items[-1].lower() not in (*_TRUE, *_FALSE):
            raise UsageError(f"{source} takes true or false.")
        return items[-1].lower() in _TRUE
    _check_choice(flag, source, items[-1])
    try:
        return tuple(map(flag.parse, items)) if flag.is_list else flag.parse(items[-1])
    except (ValueError, RuntimeError) as error:  # expanduser raises the second, for ~nobody
        raise UsageError(f"{source} {items[-1]}: {str(error).rstrip('.')}.") from None
