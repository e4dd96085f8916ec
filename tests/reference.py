"""Writes the lists of commands and flags in docs/commands.md from the table of commands.

    python -m tests.reference

Each list stands between a line `<!-- generated: NAME -->` and a line `<!-- end -->`.
"""

import re
from pathlib import Path

from panebench.commands.registry import COMMANDS, GROUPS, PROJECT_FLAGS

PAGE = Path(__file__).parent.parent / "docs/commands.md"
_PART = re.compile(r"^(<!-- generated: (\w+) -->\n).*?^(?=<!-- end -->$)", re.DOTALL | re.MULTILINE)
_CODE = re.compile(r'((?<![\w-])--?[a-z][a-z-]*|\w+(?:==|@)\w+|!\w+|\*|"\$\w+"|(?<= )\.(?= ))')
_RUN_FLAGS = [flag for flag in COMMANDS["run"].own_flags if flag.name != "debug"]


def as_markdown(text):
    """Put the flags and patterns of a help text in backticks, and escape what else Markdown would read."""
    pieces = _CODE.split(text)
    return "".join(
        f"`{one}`" if at % 2 else re.sub(r"[\\`_|<\[]", r"\\\g<0>", one) for at, one in enumerate(pieces)
    )


def describe_flag(flag):
    meaning, _, default = flag.help.removesuffix("]").partition(" [")
    names = ", ".join(
        f"`{name}`" for name in filter(None, (flag.short, f"{flag.long} {flag.metavar}".strip()))
    )
    return f"{names}: {as_markdown(meaning)}." + (f" Default: {as_markdown(default)}." if default else "")


def list_commands():
    for title, group in GROUPS.items():
        yield f"**{title}**\n"
        for command in group:
            yield f"- `{f'{command.name} {command.operands}'.strip()}`: {as_markdown(command.purpose)}."
        yield ""


def list_flags():
    """Yield the lines that describe the flags of `run`, and then those that only other commands have."""
    (debug,) = COMMANDS["help"].own_flags
    yield f"Every command takes {describe_flag(debug)} `run` also takes:\n"
    yield from (f"- {describe_flag(flag)}" for flag in _RUN_FLAGS)
    yield "\nOther commands take those that apply, as `help COMMAND` shows. Some also have their own:\n"
    for command in COMMANDS.values():
        if own := [flag for flag in command.own_flags if flag not in (debug, *_RUN_FLAGS)]:
            yield f"- `{command.name}`"
            yield from (f"  - {describe_flag(flag)}" for flag in own)
    of_doit = (*PROJECT_FLAGS, *(flag for command in COMMANDS.values() for flag in command.doit_flags))
    names = ", ".join(dict.fromkeys(f"`{flag.long}`" for flag in of_doit))
    yield f"\ndoit's flags work too, and `help COMMAND` explains them: {names}.\n"


PARTS = {"commands": list_commands, "flags": list_flags}


def generate(name):
    return "\n".join(["", *PARTS[name](), ""])


def up_to_date(text):
    """Return a page's text with each generated part as it should be."""
    return _PART.sub(lambda part: part[1] + generate(part[2]), text)


if __name__ == "__main__":
    PAGE.write_text(up_to_date(PAGE.read_text()))
