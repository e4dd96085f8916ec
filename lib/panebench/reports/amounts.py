"""Tokens and dollars in words. What is unknown says so, and so does a sum that lacks a part."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean

from panebench.analysis.forecast import Forecast
from panebench.analysis.statistics import sum_with_unknowns
from panebench.models.endpoint import ORACLE
from panebench.results.record import Row, Spending, Sum
from panebench.text import counted


def format_dollars(cost: float) -> str:
    """Give cents, or three significant digits where that is more: a small cost must not look like none."""
    if not 0 < cost < 1:
        return f"${cost:,.2f}"
    whole, _, decimals = f"{cost:.{2 - math.floor(math.log10(cost))}f}".partition(".")
    return f"${whole}.{decimals.rstrip('0'):0<2}"


def _format_tokens(tokens: float) -> str:
    return f"{tokens:,.0f}"


def format_sum(found: Sum, format_number: Callable[[float], str], at_least: str = "≥") -> str:
    """Give a sum, with `at_least` before it if some of its parts are unknown."""
    if found.at_least is None:
        return "unknown"
    return (at_least if found.unknown else "") + format_number(found.at_least)


def format_cells(used: Spending | None) -> tuple[str, str]:
    """Return the tokens and the cost as cells of a table."""
    if used is None:
        return "-", "-"
    return format_sum(used.tokens, _format_tokens), format_sum(used.cost, format_dollars)


def format_tokens_and_cost(tokens: Sum, cost: Sum) -> list[str]:
    """Return the tokens and the cost as two phrases, such as "1,200 tokens" and "at least $0.25"."""
    count = format_sum(tokens, _format_tokens, "at least ")
    return [
        "tokens unknown" if tokens.at_least is None else f"{count} tokens",
        "cost unknown" if cost.at_least is None else format_sum(cost, format_dollars, "at least "),
    ]


def format_spending(by_run: Spending | None) -> str:
    return ", ".join(format_tokens_and_cost(by_run.tokens, by_run.cost)) if by_run else "nothing"


def spending_figures(used: Spending | None, by_run: Spending | None, unjudged: int) -> list[tuple[str, str]]:
    """Return one side's named figures. Its `unjudged` trials are in `by_run`, and not in `used`."""
    if used is None:
        return []
    found = [("tokens", _describe_tokens(used)), ("cost", _describe_cost(used))]
    if by_run == used:
        return found
    free = "stored trials or shared replies"
    if not by_run:
        spent = f"spent no tokens; those above came from {free}"
    elif unjudged:
        spent = f"{format_spending(by_run)}, including trials that were not judged, but no {free}"
    else:
        spent = f"{format_spending(by_run)}; the rest came from {free}"
    return [*found, ("this run", spent)]


def _describe_tokens(used: Spending) -> str:
    calls = "" if used.calls is None else f", {counted(used.calls, 'call')}"
    if used.tokens.at_least is None:
        return f"unknown{calls}"
    sums = (used.input_tokens, used.cached_tokens, used.output_tokens)
    read, cached, written = (format_sum(one, _format_tokens) for one in sums)
    of_which = f" ({cached} cached)" if used.cached_tokens.at_least else ""
    return f"{read} in{of_which}, {written} out{calls}{_describe_unknown_part(used.tokens, used)}"


def _describe_cost(used: Spending) -> str:
    if used.cost.total is not None and used.trials > 1:
        return f"{format_dollars(used.cost.total)}, {format_dollars(used.cost.total / used.trials)} a trial"
    return format_sum(used.cost, format_dollars, "at least ") + _describe_unknown_part(used.cost, used)


def _describe_unknown_part(found: Sum, used: Spending) -> str:
    """Say for how many trials a figure is unknown, if it is known for others."""
    is_partial = found.unknown and found.at_least is not None
    return f" (unknown for {found.unknown} of {counted(used.trials, 'trial')})" if is_partial else ""


def compared_figures(used: Spending | None) -> dict[str, str]:
    """Return one side's cells for a comparison, with means too, since two sides may differ in repeats."""
    tokens, cost = format_cells(used)
    mean_tokens = mean_cost = "unknown" if used else "-"
    if used and used.tokens.total is not None:
        mean_tokens = _format_tokens(used.tokens.total / used.trials)
    if used and used.cost.total is not None:
        mean_cost = format_dollars(used.cost.total / used.trials)
    return {"tokens": tokens, "tokens a trial": mean_tokens, "cost": cost, "cost a trial": mean_cost}


def _format_agent_time(secs: float) -> str:
    return f"{secs:.0f} s of agent time" if secs < 120 else f"{secs / 60:,.0f} min of agent time"


def format_roughly(count: float) -> str:
    """Give a count that is only an estimate, to two significant digits."""
    return f"{float(f'{count:.2g}'):,.0f}"


def describe_forecast(forecast: Forecast) -> str:
    """Say in brackets what the trials will take, as far as that is known."""
    parts = [f"{format_roughly(forecast.tokens)} tokens"] if forecast.tokens else []
    if forecast.cost is not None:
        parts.append(format_dollars(float(f"{forecast.cost:.2g}")))
    if forecast.secs:
        parts.append(_format_agent_time(forecast.secs))
    return f" ({', '.join(parts)})" if parts else ""


def describe_estimate(upcoming: Sequence[tuple[str, str, str]], earlier: Iterable[Row]) -> str | None:
    """Estimate what upcoming trials will spend, from the means of earlier ones. Return None if none is alike.

    An upcoming trial is given as its task's id, its agent and its model.
    """
    alike: dict[tuple[str, str, str], list[Row]] = {}
    wanted = Counter(upcoming)
    for row in earlier:
        if (kind := (row.id, row.agent, row.model)) in wanted:
            alike.setdefault(kind, []).append(row)
    if not alike:
        return None
    paid = [(task, agent, model) for task, agent, model in alike if model != ORACLE]

    def sum_of_means(figure: str) -> Sum:
        means = []
        for kind in paid:
            known = [value for row in alike[kind] if (value := getattr(row.usage, figure, None)) is not None]
            means += [fmean(known) if known else None] * wanted[kind]
        return sum_with_unknowns(means)

    parts = format_tokens_and_cost(sum_of_means("tokens"), sum_of_means("cost")) if paid else []
    secs = math.fsum(wanted[kind] * fmean(row.secs for row in rows) for kind, rows in alike.items())
    parts.append(_format_agent_time(secs))
    covered, basis = sum(wanted[kind] for kind in alike), sum(map(len, alike.values()))
    lead = f"Estimate for {counted(covered, 'trial')}, from {counted(basis, 'earlier trial')}"
    left_out = len(upcoming) - covered
    rest = f" It leaves out {counted(left_out, 'trial')} with no earlier one." if left_out else ""
    return f"{lead}: {', '.join(parts)}.{rest}"
