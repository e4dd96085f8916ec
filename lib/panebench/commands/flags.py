"""What a flag is, and the functions that turn a flag's text into its value.

Each `parse_…` function raises ValueError with a sentence that says what the flag takes.
"""

import dataclasses
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")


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


def _float_or_nan(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan  # which fails every comparison


def _float_parser(expected: str, is_valid: Callable[[float], bool]) -> Callable[[str], float]:
    """Make a parser for a number, which says what was `expected` if the number is not valid."""

    def parse(text: str) -> float:
        if not is_valid(_float_or_nan(text)):
            raise ValueError(f"it takes {expected}")
        return float(text)

    return parse


def _integer_parser(least: int, most: float) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= most:
            raise ValueError(f"it takes a whole number, {least} or more")
        return int(text)

    return parse


parse_count = _integer_parser(1, 1_000_000)
parse_tokens = _integer_parser(1, math.inf)
parse_seed = _integer_parser(0, 10**18 - 1)
parse_rate = _float_parser("a rate from 0 to 1, such as 0.8", lambda rate: 0 <= rate <= 1)
parse_margin = _float_parser("a rate above 0 and below 1, such as 0.05 for 5 points", lambda n: 0 < n < 1)
parse_dollars = _float_parser("dollars, more than 0, such as 2.50", lambda dollars: 0 < dollars < math.inf)
parse_days = _float_parser("a number of days, 0 or more", lambda days: 0 <= days < math.inf)


def parse_jobs(text: str) -> int:
    """Parse the value of -n. As in doit, 0 means one at a time."""
    return 1 if text == "0" else parse_count(text)


def parse_price(text: str) -> tuple[float, ...]:
    prices = tuple(map(_float_or_nan, text.split(",")))
    if len(prices) not in (2, 3) or not all(0 <= price < 1e9 for price in prices):
        raise ValueError(
            'it takes dollars for a million tokens in and out, such as "0.5,2", '
            'and may add cached ones, as in "0.5,2,0.05"'
        )
    return prices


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
