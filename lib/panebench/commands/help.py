"""The commands that describe panebench: `help`, `agents` and `completion`, and the answers to a Tab."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import panebench
from panebench.agents.profile_files import SHIPPED, load_profile, shipped_names
from panebench.commands.args import Args
from panebench.commands.parsing import make_parser
from panebench.commands.registry import COMMANDS, GROUPS
from panebench.engine.doit_commands import other_commands, show_help
from panebench.engine.project import Project
from panebench.errors import PanebenchError, UsageError, did_you_mean
from panebench.specs.suite import load_suite
from panebench.specs.task import TIERS

_FIRST_STEPS = """
run is the default. `panebench help COMMAND` shows a command's flags and examples.
To begin, in your repository:
  panebench init --suite none
  panebench from-git
  panebench run --model oracle"""


def main(args: Args, project: Project) -> int:
    """Print the list of commands, one command's flags, or what doit says of a task."""
    others = other_commands(project, COMMANDS)
    if not args.operands:
        _print_commands(others)
    elif (name := args.operands[0]) in COMMANDS:
        print(make_parser(COMMANDS[name]).format_help(), end="")
    elif name in (topics := ["task", *others, *project.own]):
        show_help(project, name)
    else:
        raise UsageError(f'there is no command "{name}".{did_you_mean(name, [*COMMANDS, *topics])}')
    return 0


def _print_commands(others: Mapping[str, str]) -> None:
    """Print our commands by job, the purposes of the `others` that doit has, and the first ones to type."""
    groups = {title: {one.name: one.purpose for one in group} for title, group in GROUPS.items()}
    print("panebench: benchmark terminal agents through their real interface.")
    for title, purposes in {**groups, "doit's other commands": others}.items():
        if purposes:
            print(f"\n{title}")
        for name, purpose in purposes.items():
            print(f"  {name:<14} {purpose}")
    print(_FIRST_STEPS)


def agents(_: Args) -> int:
    """Print the agent profiles that ship with panebench."""
    print(f"{'agent':<18}{'version tried':<15}how it runs")
    for name in shipped_names():
        profile = load_profile(SHIPPED / f"{name}.yaml").profile
        how = f"launched {'on the host' if profile.runs_in == 'host' else 'in the container'}"
        version = profile.version or (panebench.__version__ if profile.harness else "none")
        print(f"{name:<18}{version:<15}{how if profile.command else 'attached'}")
    print(f"\nTheir files, to copy and change: {SHIPPED}")
    return 0


def completion(args: Args) -> int:
    """Print a shell's completion script, which calls `panebench --complete WORD...`."""
    if (shell := args.operands[0]) not in ("bash", "zsh", "fish"):
        raise UsageError(f'there is no completion for "{shell}". Use bash, zsh or fish.')
    print((Path(__file__).parent / "completions" / f"panebench.{shell}").read_text(), end="")
    return 0


def print_completions(words: Sequence[str]) -> None:
    """Print what the last of the words could be completed to, one on each line."""
    *before, word = words or [""]
    for choice in sorted(set(_list_candidates(before, word))):
        if choice.startswith(word) and choice.isprintable():
            print(choice)


def _list_candidates(before: Sequence[str], word: str) -> Iterable[str]:
    """Return all that may follow the words `before`. With nothing, the shell completes files."""
    name = next((one for one in before if one in COMMANDS), None)
    command = COMMANDS[name or "run"]
    if word.startswith("-"):
        return [*(flag.long for flag in command.flags), "--help", *(() if before else ("--version",))]
    for flag in command.flags:
        if flag.metavar and before and before[-1] in (flag.long, flag.short):
            head = word[: word.rfind(",") + 1] if flag.is_list else ""
            return [head + value for value in flag.choices or _list_flag_values(flag.name, before)]
    if name in (None, "help"):
        return COMMANDS
    if command.operands.startswith("FILE") and before[-1] == name:
        return ()
    keywords = command.operands.partition(" ")[0].strip("[]").split("|")
    if len(keywords) > 1:  # as in save|load
        return () if set(keywords) & set(before) else keywords
    return _list_flag_values("only", before) if "ID" in command.operands else ()


def _list_flag_values(flag: str, before: Sequence[str]) -> Iterable[str]:
    """Return the values to offer after a flag that has no fixed choices."""
    if flag not in ("only", "category", "tag"):
        return {"tier": TIERS, "agent": shipped_names(), "model": ["oracle"]}.get(flag, ())
    named = [path for word, value in pairwise(before) if word == "--suite" for path in value.split(",")]
    try:
        tasks = load_suite([Path(path) for path in named or ["specs"]]).tasks
    except (PanebenchError, OSError):
        return ()
    if flag == "tag":
        return [tag for task in tasks for tag in task.tags]
    return [task.id if flag == "only" else task.category for task in tasks]
