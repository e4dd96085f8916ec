"""The verdicts on measures in words: one sentence for all of them, and a line of figures for each."""

import math
from collections.abc import Callable, Iterator, Sequence

from panebench.analysis.ablation_result import Effect
from panebench.analysis.comparison import Comparison
from panebench.analysis.forecast import Forecast
from panebench.analysis.measures import AMOUNTS, BUILT_IN, COST, PASS, SCORE, TIME, TOKENS, as_change
from panebench.analysis.verdicts import MeasureResult
from panebench.reports import amounts, wording
from panebench.text import counted, one_line, rate_in_points, with_points

_NOUNS = {PASS: "pass rate", SCORE: "score", COST: "cost", TOKENS: "token use", TIME: "time per trial"}
_PROVEN_GAINS = {COST: "cheaper", TOKENS: "cheaper in tokens", TIME: "faster", SCORE: "to score more"}


def format_effect(measure: str, value: float | None) -> str:
    """Give a difference in points, or a ratio as a change in percent, with its sign."""
    if measure not in AMOUNTS:
        return wording.format_points(value or 0)
    return "any" if value is None else f"{wording.format_points(value - 1)}%"


def format_mean(measure: str, value: float | None) -> str:
    """Give one side's mean of a measure, or one trial's value."""
    if value is None:
        return "unknown"
    if measure == COST:
        return amounts.format_dollars(value)
    if measure == TOKENS:
        return f"{value:,.0f}"
    return wording.format_seconds(value) if measure == TIME else wording.format_percent(value)


def format_interval(measure: str, result: MeasureResult | Effect) -> str:
    low, high = result.interval or (0, 0)
    end = "and up" if high is None else f"to {format_effect(measure, high)}"
    return f"{result.level * 100:.3g}% interval {format_effect(measure, low)} {end}"


def describe_result(measure: str, result: MeasureResult) -> str:
    """Give a measure's estimate, the two means and the interval."""
    if result.estimate is None:
        return "no estimate"
    effect = format_effect(measure, result.estimate) + ("" if measure in AMOUNTS else " points")
    return f"{effect}, {format_means(measure, result)} ({format_interval(measure, result)})"


def format_means(measure: str, result: MeasureResult) -> str:
    each = " a trial" if measure in AMOUNTS else ""
    return f"{format_mean(measure, result.a)} → {format_mean(measure, result.b)}{each}"


def describe_dearest(measure: str, result: MeasureResult, letter: str = "B") -> str:
    """Name the trials with the most of an amount, each with its side."""
    letters = {"A": "A", "B": letter}
    return ", ".join(
        f"{format_mean(measure, trial.value)} ({letters[trial.side]}: {one_line(trial.name)})"
        for trial in result.dearest
    )


def write_lead(comparison: Comparison, letter: str = "B", quoted: Callable[[str], str] = one_line) -> str:
    """Say in one plain sentence how B differs from A. `quoted` makes a rule's name safe in the format."""
    results, facts = comparison.measures, comparison.sequential
    if not comparison.verdict:
        return f"These records cannot show whether {letter} is better than A."
    if facts and facts.are_twins:
        return f"{letter} is the same agent as A, so no trial was run."
    if comparison.nothing_passed and comparison.verdict != "worse":
        return "No trial passed on either side, so these tasks cannot show which is better."
    if comparison.untried and comparison.verdict != "worse":
        return f"No trial used what {letter} changes, so these tasks cannot show its effect."
    if not comparison.has_own_trials:
        return f"These records share their trials, so they cannot show how {letter} differs from A."
    if not any(result.estimate is not None or result.proven for result in results.values()):
        return f"Nothing shows yet how {letter} differs from A."
    is_worse = comparison.verdict == "worse"  # then what is still open no longer matters
    names = [name for name in results if results[name].proven or not is_worse]
    names.sort(key=lambda name: (results[name].verdict != "worse", name == PASS))
    clauses = [_write_clause(name, results[name], quoted) for name in names]
    if comparison.max_drop is not None and PASS not in results and not is_worse:
        limit = rate_in_points(comparison.max_drop)
        whether = "has not" if comparison.is_pass_rate_safe else "may still have"
        clauses.append(f"pass rate {whether} fallen by more than {limit}")
    lead = "It is not settled: " if comparison.verdict == "inconclusive" else ""
    if comparison.ungraded and not lead:
        lead = "Most tasks have no grade. On the others, "
    first, *later = clauses
    return lead + join_clauses([f"{letter}'s {first}", *(f"its {clause}" for clause in later)]) + "."


def join_clauses(clauses: Sequence[str]) -> str:
    *first, last = clauses
    return ", ".join([*first, f"and {last}"]) if first else last


def _write_clause(measure: str, result: MeasureResult, quoted: Callable[[str], str]) -> str:
    """Say how B differs on one measure, in words that follow "B's"."""
    noun = _NOUNS.get(measure) or f"compliance with the rule {quoted(measure)}"
    if not result.interval or (result.estimate is None and not result.proven):
        return f"{noun} cannot be compared"
    values = (result.estimate, *result.interval)
    change, low, high = (as_change(measure, value) for value in values)

    def size(value: float) -> str:
        return f"{abs(value) * 100:,.{0 if abs(value) >= 0.0095 or not value else 1}f}"

    def with_unit(value: float) -> str:
        return f"{size(value)}%" if measure in AMOUNTS else with_points(size(value))

    def with_direction(value: float) -> str:
        if value == math.inf:
            return "far higher"
        return f"{with_unit(value)} {'higher' if value > 0 else 'lower'}"

    if result.proven in ("better", "worse"):
        near, far = sorted((low, high), key=abs)
        if far == math.inf:
            return f"{noun} is {with_direction(change)} (at least {with_unit(near)})"
        start = size(near) + ("%" if measure in AMOUNTS else "")
        return f"{noun} is {with_direction(change)} (between {start} and {with_unit(far)})"
    if result.proven == "equivalent":
        return f"{noun} is about the same (within {with_unit(max(-low, high))})"
    start, end = ("unchanged" if size(one) in ("0", "0.0") else with_direction(one) for one in (low, high))
    return f"{noun} may be anywhere from {start} to {end}"


def list_notes(comparison: Comparison) -> Iterator[str]:
    """Yield what keeps a measure from its verdict. A rule's name has no character that needs escaping."""
    results = comparison.measures
    held_back = [
        name for name, one in results.items() if one.proven == "better" != one.verdict and name != PASS
    ]
    gains = " and ".join(_PROVEN_GAINS.get(name, f"to keep {name} more often") for name in held_back)
    if PASS in results and results[PASS].verdict == "worse":
        if gains:
            yield f"B is proven {gains}, but that is no gain, since its pass rate is lower."
    elif (
        comparison.max_drop is not None and not comparison.is_pass_rate_safe and comparison.verdict != "worse"
    ):
        lead = f"B is proven {gains}, but the" if gains else "The"
        loss = f"a loss of {rate_in_points(comparison.max_drop)}"
        yield f"{lead} pass rate is not settled: {loss} is not ruled out."
    for name, result in results.items():
        if result.unknown and not result.proven:
            what = name if name in BUILT_IN else f"rule {name}"
            yield f"We cannot tell the {what} of {counted(result.unknown, 'trial')}, so each is doubtful."
        elif name not in BUILT_IN and not result.pairs and comparison.tasks and comparison.has_own_trials:
            yield f"No task with the rule {name} was compared."
    if comparison.forecast:
        how = "more trials" if comparison.sequential else "trials in all, in a fresh run,"
        yield describe_settling(comparison.forecast, f"{how} would settle it")


def describe_settling(forecast: Forecast, what: str) -> str:
    trials, spending = amounts.format_roughly(forecast.trials), amounts.describe_forecast(forecast)
    return f"At this rate, about {trials} {what}{spending}."
