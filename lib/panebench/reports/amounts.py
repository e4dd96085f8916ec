"""Tokens and dollars in words. What is unknown says so, and so does a sum that lacks a part."""

import math
from collections.abc import Callable

from panebench.analysis.statistics import Estimate
from panebench.results.record import Spending, Sum
from panebench.text import counted

UNKNOWN = "unknown"


def format_dollars(cost: float) -> str:
    """Cents, or three digits where that is more: a small cost must not look like none."""
    if not 0 < cost < 1:
        return f"${cost:,.2f}"
    whole, _, decimals = f"{cost:.{2 - math.floor(math.log10(cost))}f}".partition(".")
    return f"${whole}.{decimals.rstrip('0'):0<2}"


def plain(number: float) -> str:
    """For a program to read."""
    return f"{number:.12f}".rstrip("0").rstrip(".")


def _number(tokens: float) -> str:
    return f"{tokens:,.0f}"


def amount(found: Sum, written: Callable[[float], str], partial: str = "at least ") -> str:
    if found.at_least is None:
        return UNKNOWN
    return f"{partial * bool(found.unknown)}{written(found.at_least)}"


def cells(used: Spending | None) -> tuple[str, str]:
    """Tokens and cost, for a table."""
    return (amount(used.tokens, _number, "≥"), amount(used.cost, format_dollars, "≥")) if used else ("-", "-")


def in_short(tokens: Sum, cost: Sum) -> list[str]:
    return [
        f"tokens {UNKNOWN}" if tokens.at_least is None else f"{amount(tokens, _number)} tokens",
        f"cost {UNKNOWN}" if cost.at_least is None else amount(cost, format_dollars),
    ]


def format_spending(by_run: Spending | None) -> str:
    return ", ".join(in_short(by_run.tokens, by_run.cost)) if by_run else "nothing"


def figures(used: Spending | None, by_run: Spending | None, unjudged: int) -> list[tuple[str, str]]:
    """Of one side. Its `unjudged` trials are in `by_run`, and not in `used`."""
    if used is None:
        return []
    found = [("tokens", _tokens(used)), ("cost", _cost(used))]
    if by_run == used:
        return found
    if unjudged and by_run:
        return [
            *found,
            ("this run", f"{format_spending(by_run)}, judged or not; reused and lent work is free"),
        ]
    return [*found, ("this run", f"{format_spending(by_run)}; the rest was reused, regraded or lent")]


def _tokens(used: Spending) -> str:
    calls = [] if used.calls is None else [counted(used.calls, "call")]
    if used.tokens.at_least is None:
        return ", ".join([UNKNOWN, *calls])
    cached = f" ({amount(used.cached_tokens, _number, '≥')} cached)" if used.cached_tokens.at_least else ""
    read, written = amount(used.input_tokens, _number, "≥"), amount(used.output_tokens, _number, "≥")
    return ", ".join([f"{read} in{cached}", f"{written} out", *calls]) + _gap(used.tokens, used)


def _cost(used: Spending) -> str:
    if used.cost.total is not None and used.trials > 1:
        return f"{format_dollars(used.cost.total)}, {format_dollars(used.cost.total / used.trials)} a trial"
    return amount(used.cost, format_dollars) + _gap(used.cost, used)


def _gap(found: Sum, used: Spending) -> str:
    is_partial = found.unknown and found.at_least is not None
    return f" ({UNKNOWN} for {found.unknown} of {counted(used.trials, 'trial')})" if is_partial else ""


def compared(used: Spending | None) -> dict[str, str]:
    """The means are given too, since two sides may differ in repeats."""

    def mean(found: Sum, trials: int, written: Callable[[float], str]) -> str:
        return UNKNOWN if found.total is None else written(found.total / trials)

    tokens, cost = cells(used)
    return {
        "tokens": tokens,
        "tokens a trial": mean(used.tokens, used.trials, _number) if used else "-",
        "cost": cost,
        "cost a trial": mean(used.cost, used.trials, format_dollars) if used else "-",
    }


def format_estimate(found: Estimate) -> str:
    time = f"{found.secs:.0f} s" if found.secs < 120 else f"{found.secs / 60:,.0f} min"
    parts = in_short(found.tokens, found.cost) if found.tokens and found.cost else []
    rest = f" It leaves out {counted(found.uncovered, 'trial')} with no earlier one." * bool(found.uncovered)
    return (
        f"Estimate for {counted(found.trials, 'trial')}, from {counted(found.earlier, 'earlier trial')}: "
        f"{', '.join([*parts, f'{time} of agent time'])}.{rest}"
    )
