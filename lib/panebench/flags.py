"""The one table of commands and flags, which feeds `doit`, `panebench`, `./run`, help and completion."""

import argparse
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from panebench.errors import UsageError, did_you_mean


def _count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 1_000_000:
        raise ValueError("it takes a whole number, 1 or more")
    return int(text)


def _rate(text: str) -> float:
    try:
        rate = float(text)
    except ValueError:
        rate = math.nan
    if not 0 <= rate <= 1:
        raise ValueError("it takes a rate from 0 to 1, such as 0.8")
    return rate


def _seconds(text: str) -> float:
    from panebench.specs.fields import seconds

    return seconds(text)


def _scheduler(text: str) -> str:
    match = re.fullmatch(r"(?:(?:tcp|tls)://)?(?:[\w.-]+|\[[0-9a-fA-F:.]+\]):(\d{1,5})", text)
    if not match or not 0 < int(match[1]) < 65536:
        raise ValueError("it takes a scheduler's address, such as tls://scheduler:8786")
    return text


@dataclass(frozen=True)
class Flag:
    name: str  # as in the configuration; the flag has - for _
    metavar: str  # empty for a switch. One that ends in ",.." is a list.
    help: str
    convert: Callable[[str], object] = str
    short: str = ""

    @property
    def long(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def is_list(self) -> bool:
        return self.metavar.endswith(",..")


_SELECTING = (
    Flag("suite", "PATH,..", "spec files, Harbor tasks, or folders of them [specs]"),
    Flag("only", "ID,..", "only these tasks; * is a wildcard"),
    Flag("tier", "TIER,..", "only these tiers: easy, medium, hard"),
    Flag("category", "NAME,..", "only these categories"),
    Flag("tag", "TAG,..", "only tasks with one of these tags"),
    Flag("no_net", "", "leave out tasks marked net"),
)
_MODEL = Flag("model", "NAME,..", "models under test; oracle plays each solution [qwen2.5:3b]")
_URL = Flag("url", "URL", "an OpenAI-compatible server; its key is OPENAI_API_KEY [the local Ollama]")
_AGENT = Flag("agent", "NAME|FILE,..", "agent profiles [builtin; hack-house in attach mode]")
_IMAGE = Flag("image", "REF", "the sandbox image [built on first use]")
_RESULTS = Flag("results", "DIR", "the store [results]")
_JOBS = Flag("process", "N", "how many at once [1; for audit, one a core]", _count, short="-n")
_ALWAYS = Flag("always", "", "run again what has a result", short="-a")
_ATTACHING = (
    Flag("target", "PANE", "attach: the live agent's tmux pane [hh-house:2]"),
    Flag("container", "NAME", "attach: the live agent's container [hack-house]"),
    Flag("tmux_socket", "PATH", "attach: the pane's tmux server [yours]"),
    Flag("user", "NAME", "attach: whom the closing message mentions [anyone]"),
)
_PLANNING = (
    *_SELECTING,
    _MODEL,
    _URL,
    Flag("model_id", "TEXT", "names the weights where the server gives no digest"),
    _AGENT,
    Flag("harness", "GLOB,..", "more files that make up the agent under test"),
    Flag("repeats", "N", "independent trials per task [1]", _count),
    Flag("timeout", "SECONDS", "cap on the agent's time per trial [the task's, else 300]", _seconds),
    _JOBS,
    Flag(
        "cluster", "ADDRESS", "run on this Dask scheduler's workers; without -n, on all threads", _scheduler
    ),
    _IMAGE,
    *_ATTACHING,
    _RESULTS,
)


@dataclass(frozen=True)
class Command:
    body: str  # module:function, imported when it runs
    purpose: str
    operands: str = ""
    flags: tuple[Flag, ...] = ()
    configured: bool = True  # the project's defaults apply


COMMANDS = {
    "run": Command(
        "engine.run:run",
        "run the trials that have no valid result, then print the selection",
        "[ID...]",
        (
            *_PLANNING,
            _ALWAYS,
            Flag("dry_run", "", "print what would run; start and write nothing"),
            Flag("out", "FILE", "the run record [a dated file in the store]"),
            Flag("min_pass", "RATE", "exit 1 below this pass rate [0]", _rate),
        ),
    ),
    "list": Command(
        "engine.status:list_tasks",
        "show the matrix of tasks",
        "[ID...]",
        (*_PLANNING, Flag("status", "", "mark what would run", short="-s")),
    ),
    "info": Command("engine.status:info", "say why a task would run", "ID...", _PLANNING),
    "forget": Command("engine.status:forget", "make the selected trials run again", "[ID...]", _PLANNING),
    "clean": Command("engine.upkeep:clean", "remove what dead runs left; keep results", "", (_RESULTS,)),
    "audit": Command(
        "engine.audit:audit",
        "test the verifiers themselves",
        "[ID...]",
        (*_SELECTING, _IMAGE, _RESULTS, _JOBS, _ALWAYS),
    ),
    "compare": Command(
        "engine.records:compare",
        "compare two run records",
        "A B",
        (
            Flag("json", "", "print JSON"),
            Flag("max_drop", "RATE", "exit 1 if the pass rate fell by more", _rate),
        ),
    ),
    "report": Command(
        "engine.records:report",
        "write HTML, Markdown or JUnit from run records",
        "RECORD...",
        (
            Flag("html", "FILE", "one page that works offline, with replays"),
            Flag("markdown", "FILE", "fit for a pull request"),
            Flag("junit", "FILE", "JUnit XML"),
            Flag("attached_replays", "", "include replays of live panes, which can show other people's chat"),
            _RESULTS,
        ),
    ),
    "doctor": Command(
        "engine.upkeep:doctor", "check each prerequisite, and say how to mend it", "", _PLANNING
    ),
    "init": Command("engine.project:init", "start a project", "[DIR]"),
    "schema": Command("engine.project:schema", "print the JSON Schemas", "[spec|profile|record]"),
    "agents": Command("engine.project:agents", "list the agent profiles that ship"),
    "probe": Command(
        "engine.probe:probe",
        "show live which of a profile's patterns match a pane",
        "",
        (_AGENT, _MODEL, *_ATTACHING, Flag("once", "", "print one look and end")),
    ),
    "agent": Command(
        "agents.builtin.main:start",
        "start the built-in agent by hand",
        "",
        (
            Flag("model", "NAME", "the model [qwen2.5:3b]"),
            Flag("container", "NAME", "the running container that its tools act in"),
            _URL,
            Flag("workdir", "DIR", "where its commands run [/root]"),
            Flag("nudge", "", "ask a model that stops to check its work, once"),
            Flag("rescue", "", "carry out a tool call that the model wrote as text"),
        ),
        configured=False,
    ),
    "completion": Command("completion:completion", "print a shell's completion script", "bash|zsh|fish"),
    "help": Command("flags:show_help", "show this list, or a command's flags", "[COMMAND]"),
}


@dataclass(frozen=True)
class Call:
    """A command as the user gave it."""

    name: str
    operands: tuple[str, ...]
    values: Mapping[str, Any]  # only those that were given, by flag, environment or configuration
    doit: Any = None  # the doit command that we are in


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `panebench help {self.prog.split()[-1]}`.")


def _parser(name: str) -> _Parser:
    command = COMMANDS[name]
    usage = f"panebench {name} {'[FLAGS] ' * bool(command.flags)}{command.operands}"
    parser = _Parser(f"panebench {name}", usage, command.purpose.capitalize() + ".", allow_abbrev=False)
    for flag in command.flags:
        kind: dict[str, Any] = (
            {"action": "append", "metavar": flag.metavar} if flag.metavar else {"action": "store_true"}
        )
        parser.add_argument(
            *filter(None, (flag.short, flag.long)), dest=flag.name, help=flag.help, default=None, **kind
        )
    return parser


def parse(name: str, arguments: Sequence[str], config: Mapping[str, Any]) -> Call:
    """Flags come before the environment, and that before the configuration."""
    command = COMMANDS[name]
    given, operands = _parser(name).parse_known_args(arguments)
    operands = [operand for operand in operands if operand != "--"]
    _check_operands(name, operands)
    values = {}
    for flag in command.flags:
        variable = f"PANEBENCH_{flag.name.upper()}"
        sources = [(flag.short or flag.long, getattr(given, flag.name))]
        if command.configured:
            sources.append((variable, os.environ.get(variable) or None))
            key = "num_process" if flag is _JOBS else flag.name  # doit's name for it
            sources += [
                (f"{key} in the configuration", config.get(name)) for name in (key, key.replace("_", "-"))
            ]
        for source, raw in sources:
            if raw is not None:
                values[flag.name] = _value(flag, source, raw)
                break
    return Call(name, tuple(operands), values)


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
            raise UsageError(f"{operand} is no task. Write flags as --{word.replace('_', '-')} VALUE.")
    most = len(command.operands.split()) if "..." not in command.operands else len(operands)
    if len(operands) > most or (not operands and command.operands[:1] not in ("", "[")):
        raise UsageError(
            f"usage: {name} {command.operands or 'takes no operand'}. See `panebench help {name}`."
        )


def _value(flag: Flag, source: str, raw: object) -> object:
    items = [str(item).strip() for item in (raw if isinstance(raw, list) else [raw])]
    if flag.is_list:
        items = list(
            dict.fromkeys(part.strip() for item in items for part in item.split(",") if part.strip())
        )
    if not items or not items[-1]:
        raise UsageError(f"{source} is empty. Give it a value, or leave it out.")
    if not flag.metavar:
        if items[-1].lower() not in ("true", "1", "yes", "on", "false", "0", "no", "off"):
            raise UsageError(f"{source} takes true or false.")
        return items[-1].lower() in ("true", "1", "yes", "on")
    try:
        return tuple(items) if flag.is_list else flag.convert(items[-1])
    except ValueError as error:
        raise UsageError(f"{source} {items[-1]}: {error}.") from None


def show_help(call: Call) -> int:
    if not call.operands:
        print("panebench: benchmark terminal agents through their real interface.\n")
        for name, command in COMMANDS.items():
            print(f"  {name:<11}{command.purpose}")
        print("\nrun is the default. `panebench help COMMAND` shows a command's flags.")
    elif (name := call.operands[0]) in COMMANDS:
        print(_parser(name).format_help(), end="")
    else:
        raise UsageError(f'there is no command "{name}".{did_you_mean(name, COMMANDS)}')
    return 0
