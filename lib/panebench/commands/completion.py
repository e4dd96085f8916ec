"""Shell completion. Each shell's script asks `panebench --complete WORD...`, and else completes files."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

from panebench.agents.agent import shipped_names
from panebench.commands.call import Call
from panebench.commands.table import COMMANDS
from panebench.errors import PanebenchError, UsageError
from panebench.specs.suite import load_suite
from panebench.specs.task import TIERS, Task


def main(call: Call) -> int:
    if (shell := call.operands[0]) not in ("bash", "zsh", "fish"):
        raise UsageError(f'there is no completion for "{shell}". Use bash, zsh or fish.')
    print((Path(__file__).parent / "completions" / f"panebench.{shell}").read_text(), end="")
    return 0


def candidates(words: Sequence[str]) -> list[str]:
    """For the last of the words."""
    *before, word = words or [""]
    return sorted({one for one in _choices(before, word) if one.startswith(word) and one.isprintable()})


def _choices(before: Sequence[str], word: str) -> Iterable[str]:
    name = next((one for one in before if one in COMMANDS), None)
    command = COMMANDS[name or "run"]
    if word.startswith("-"):
        return [*(flag.long for flag in command.flags), "--help", *(() if before else ("--version",))]
    for flag in command.flags:
        if flag.metavar and before and before[-1] in (flag.long, flag.short):
            head = word[: word.rfind(",") + 1] if flag.is_list else ""
            return [head + value for value in flag.choices or _values(flag.name, before)]
    if name in (None, "help"):
        return COMMANDS
    if len(words := command.operands.partition(" ")[0].strip("[]").split("|")) > 1:
        return () if set(words) & set(before) else words
    return _values("only", before) if "ID" in command.operands else ()


def _values(flag: str, before: Sequence[str]) -> Iterable[str]:
    match flag:
        case "tier":
            return TIERS
        case "agent":
            return shipped_names()
        case "model":
            return ["oracle"]
        case "only":
            return [task.id for task in _tasks(before)]
        case "category":
            return [task.category for task in _tasks(before)]
        case "tag":
            return [tag for task in _tasks(before) for tag in task.tags]
    return ()


def _tasks(before: Sequence[str]) -> Sequence[Task]:
    named = [path for flag, value in pairwise(before) if flag == "--suite" for path in value.split(",")]
    try:
        return load_suite([Path(path) for path in named or ["specs"]]).tasks
    except (PanebenchError, OSError):
        return ()
