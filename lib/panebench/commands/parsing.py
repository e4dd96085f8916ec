"""Reads a command line, once, into a `Call`.

doit's own parser would refuse a flag after a task, and answer an unknown flag with its internals.
"""

import argparse
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

from panebench.commands.call import Call
from panebench.commands.table import COMMANDS, PROJECT_FLAGS, Flag
from panebench.errors import UsageError, did_you_mean

# Flags may come before the command. A short one then has the meaning that `run` gives it.
TAKES_VALUE = frozenset(
    {flag.long for command in COMMANDS.values() for flag in command.flags if flag.metavar}
    | {word for flag in (*COMMANDS["run"].flags, *PROJECT_FLAGS) if flag.metavar for word in flag.spellings}
)
_TRUE, _FALSE = ("true", "1", "yes", "on"), ("false", "0", "no", "off")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `panebench help {self.prog.split()[-1]}`.")


def parser_of(name: str) -> argparse.ArgumentParser:
    command = COMMANDS[name]
    usage = f"panebench {name} {'[FLAGS] ' * bool(command.flags)}{command.operands}"
    parser = _Parser(f"panebench {name}", usage, command.purpose.capitalize() + ".", allow_abbrev=False)
    _add(parser, [flag for flag in command.flags if not flag.is_doits])
    if command.extends_doit:
        _add(parser.add_argument_group("doit's"), [flag for flag in command.flags if flag.is_doits])
        _add(parser.add_argument_group("doit's, before the first task"), PROJECT_FLAGS)
    return parser


def _add(parser: argparse._ActionsContainer, flags: Iterable[Flag]) -> None:
    for flag in flags:
        kind: dict[str, Any] = (
            {"action": "append", "metavar": flag.metavar} if flag.metavar else {"action": "store_true"}
        )
        parser.add_argument(*flag.spellings, dest=flag.name, help=flag.help, default=None, **kind)


def first_operand(words: Sequence[str]) -> int:
    at = 0
    while at < len(words) and (words[at].startswith("-") or "=" in words[at]):
        at += 2 if words[at] in TAKES_VALUE else 1
    return at


def split_command(words: Sequence[str]) -> tuple[str, list[str]]:
    """The command, and the rest."""
    if list(words) in (["--help"], ["-h"]):
        return "help", []
    at = first_operand(words)
    if at < len(words) and words[at] in COMMANDS:
        return words[at], [*words[:at], *words[at + 1 :]]
    return "run", list(words)


def split_project_flags(name: str, words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The flags that say where the project is, and the rest."""
    parser = _Parser(f"panebench {name}", add_help=False, allow_abbrev=False)
    _add(parser, PROJECT_FLAGS)
    at = first_operand(words)
    given, rest = parser.parse_known_args(words[:at])
    return list(_for_doit(PROJECT_FLAGS, given)), [*rest, *words[at:]]


def parse(name: str, words: Sequence[str], config: Mapping[str, Any]) -> Call:
    """Flags come before the environment, and that before the configuration."""
    command = COMMANDS[name]
    given, rest = parser_of(name).parse_known_args(words)
    if late := [flag.long for flag in PROJECT_FLAGS if getattr(given, flag.name, None)]:
        raise UsageError(f"{late[0]} must come before the first task.")
    variables = [word for word in rest if command.extends_doit and is_variable(word)]
    operands = [word for word in rest if word != "--" and word not in variables]
    _check_operands(name, operands)
    ours = [flag for flag in command.flags if not flag.is_doits]
    values: dict[str, Any] = {}
    for flag in ours:
        sources = [(flag.short or flag.long, getattr(given, flag.name))]
        sources += _defaults(flag, config) if command.configured and not flag.is_typed_only else []
        if found := [(source, raw) for source, raw in sources if raw is not None]:
            values[flag.name] = _value(flag, *found[0])
    return Call(
        name,
        tuple(operands),
        typed=frozenset(flag.name for flag in ours if getattr(given, flag.name) is not None),
        doit_flags=tuple(_for_doit([flag for flag in command.flags if flag.is_doits], given)),
        variables=tuple(variables),
        **values,
    )


def is_variable(word: str) -> bool:
    return "=" in word and not word.startswith("-")


def setting_of(flag: Flag) -> str:
    return "num_process" if flag.name == "process" else flag.name  # doit's name for it


def variable_of(flag: Flag) -> str:
    return f"PANEBENCH_{flag.name.upper()}"


def _defaults(flag: Flag, config: Mapping[str, Any]) -> list[tuple[str, object]]:
    variable, key = variable_of(flag), setting_of(flag)
    return [(variable, os.environ.get(variable) or None), (f"{key} in the configuration", config.get(key))]


def _for_doit(flags: Iterable[Flag], given: argparse.Namespace) -> Iterator[str]:
    for flag in flags:
        if (raw := getattr(given, flag.name)) is None:
            continue
        if flag.choices and raw[-1] not in flag.choices:
            raise UsageError(f"{flag.long} {raw[-1]}: it takes {' or '.join(flag.choices)}.")
        yield (flag.alias or flag.long) + (f"={raw[-1]}" if flag.metavar else "")


def _check_operands(name: str, operands: Sequence[str]) -> None:
    command = COMMANDS[name]
    longs = [flag.long for flag in command.flags]
    for operand in operands:
        word = operand.partition("=")[0]
        if operand.startswith("-"):
            raise UsageError(
                f"{name} has no flag {word}.{did_you_mean(word, longs) or f' See `panebench help {name}`.'}"
            )
        if "=" in operand and "ID" in command.operands:
            raise no_task(operand)
    most = len(command.operands.split()) if "..." not in command.operands else len(operands)
    if len(operands) > most or (not operands and command.operands[:1] not in ("", "[")):
        raise UsageError(
            f"usage: {name} {command.operands or 'takes no operand'}. See `panebench help {name}`."
        )


def no_task(variable: str) -> UsageError:
    flag = variable.partition("=")[0].replace("_", "-")
    return UsageError(f"{variable} is no task. Write flags as --{flag} VALUE.")


def _value(flag: Flag, source: str, raw: object) -> object:
    items = [str(item).strip() for item in (raw if isinstance(raw, list | tuple) else [raw])]
    if flag.is_list:
        items = list(
            dict.fromkeys(part.strip() for item in items for part in item.split(",") if part.strip())
        )
    if not items or not items[-1]:
        raise UsageError(f"{source} is empty. Give it a value, or leave it out.")
    if flag.identity and len(items) > 1 and len(set(map(flag.identity, items))) > 1:
        raise UsageError(f"{source} is given twice. For several servers, name them in a file for --sides.")
    if not flag.metavar:
        if items[-1].lower() not in (*_TRUE, *_FALSE):
            raise UsageError(f"{source} takes true or false.")
        return items[-1].lower() in _TRUE
    try:
        return tuple(map(flag.convert, items)) if flag.is_list else flag.convert(items[-1])
    except (ValueError, RuntimeError) as error:  # the second is for ~nobody
        raise UsageError(f"{source} {items[-1]}: {str(error).rstrip('.')}.") from None
