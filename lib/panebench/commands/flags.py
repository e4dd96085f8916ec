"""What a flag is, and the functions that turn a flag's text into its value.

Each `parse_…` function raises ValueError with a sentence that says what the flag takes.
"""

import dataclasses
import math
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
N = TypeVar("N", int, float)


@dataclasses.dataclass(frozen=True)
class Flag:
    name: str  # of its field, and of its setting. The flag itself has - for _.
    metavar: str  # empty for a switch. One that ends in ",.." takes a list, and a|b gives the choices.
    help: str
    parse: Callable[[str], object] = str
    short: str = ""
    alias: str = ""
    identity: Callable[[str], object] | None = None  # if the flag is repeated, this must be equal for all
    is_configurable: bool = True  # the environment and the project's settings can set it too

    @property
    def long(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def spellings(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.short, self.long, self.alias)))

    @property
    def setting_name(self) -> str:
        """Return its name in doit.cfg, pyproject.toml and DOIT_CONFIG."""
        return "num_process" if self.name == "process" else self.name  # doit's name for it

    @property
    def variable_name(self) -> str:
        return f"PANEBENCH_{self.name.upper()}"

    @property
    def is_list(self) -> bool:
        return self.metavar.endswith(",..")

    @property
    def choices(self) -> list[str]:
        return self.metavar.split("|") if "|" in self.metavar and not self.is_list else []


def flag(default: T, metavar: str, help: str, parse: Callable[[str], object] = str, **more: Any) -> T:
    """Declare a dataclass field that is set by the flag of the same name. `more` are fields of `Flag`."""
    return dataclasses.field(default=default, metadata={Flag: Flag("", metavar, help, parse, **more)})


def _number_parser(kind: type[N], expected: str, is_valid: Callable[[N], bool]) -> Callable[[str], N]:
    """Make a parser for an int or a float, which says what was `expected` if the number is not valid."""

    def parse(text: str) -> N:
        with suppress(ValueError):
            if (kind is float or text.isdecimal()) and is_valid(kind(text)):
                return kind(text)
        raise ValueError(f"it takes {expected}")

    return parse


parse_count = _number_parser(int, "a whole number, 1 or more", lambda n: 1 <= n <= 1_000_000)
parse_tokens = _number_parser(int, "a whole number, 1 or more", lambda n: n >= 1)
parse_seed = _number_parser(int, "a whole number, 0 or more", lambda n: n < 10**18)
parse_rate = _number_parser(float, "a rate from 0 to 1, such as 0.8", lambda n: 0 <= n <= 1)
parse_margin = _number_parser(
    float, "a rate above 0 and below 1, such as 0.05 for 5 points", lambda n: 0 < n < 1
)
parse_dollars = _number_parser(float, "dollars, more than 0, such as 2.50", lambda n: 0 < n < math.inf)
parse_days = _number_parser(float, "a number of days, 0 or more", lambda n: 0 <= n < math.inf)


def parse_jobs(text: str) -> int:
    """Parse the value of -n. As in doit, 0 means one at a time."""
    return 1 if text == "0" else parse_count(text)


def parse_price(text: str) -> tuple[float, ...]:
    with suppress(ValueError):
        prices = tuple(map(float, text.split(",")))
        if len(prices) in (2, 3) and all(0 <= price < 1e9 for price in prices):
            return prices
    raise ValueError(
        'it takes dollars for a million tokens in and out, such as "0.5,2", '
        'and may add cached ones, as in "0.5,2,0.05"'
    )


def parse_scheduler(text: str) -> str:
    match = re.fullmatch(r"(?:(?:tcp|tls)://)?(?:[\w.-]+|\[[0-9a-fA-F:.]+\]):(\d{1,5})", text)
    if not match or not 0 < int(match[1]) < 65536:
        raise ValueError("it takes a scheduler's address, such as tls://scheduler:8786")
    return text


def parse_variable(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", text, re.ASCII):
        raise ValueError("it takes the name of a variable that you export, such as HF_TOKEN")
    return text


def parse_path(text: str) -> Path:
    return Path(text).expanduser()
