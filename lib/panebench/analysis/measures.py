"""The measures that a verdict can be about, and each trial's value of one.

Any name that is not one of ours is the name of a rule.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from panebench.analysis.exact import ALPHA
from panebench.errors import UsageError, did_you_mean
from panebench.results.record import Row
from panebench.specs.rules import BUILT_IN_MEASURES
from panebench.text import one_line

PASS, SCORE, COST, TOKENS, TIME = BUILT_IN = BUILT_IN_MEASURES
# For these less is better, and the claim is about the ratio of the means. The others run from 0 to 1.
AMOUNTS = (COST, TOKENS, TIME)
_MAX_TOKENS = 10**12  # of one trial. A server can report anything.


@dataclass(frozen=True)
class Criteria:
    """What a verdict is about."""

    on: tuple[str, ...] = (PASS,)
    margin: float = 0.1  # a smaller difference, or a smaller share of an amount, is equivalent
    max_drop: float = 0.1  # another measure is better only if a larger loss in pass rate is ruled out


DEFAULT_CRITERIA = Criteria()


def read_values(measure: str, rows: Sequence[Row]) -> list[float | None]:
    """Return what trials measure, to set them against each other.

    A cost is the one from a cold prompt cache, unless a trial of an earlier release lacks that.
    """
    values = [read_value(measure, row) for row in rows]
    if measure != COST:
        return values
    cold = [row.usage.cold_cost if row.usage and one else one for row, one in zip(rows, values, strict=True)]
    return cold if cold.count(None) == values.count(None) else values


def read_value(measure: str, row: Row) -> float | None:
    """Return what a trial measures, or None if that is unknown. An ERROR has what it spent until then.

    The spending of a trial with no model call is unknown, since its agent may have bypassed the gateway.
    """
    if measure == TIME:
        return row.secs if 0 <= row.secs < math.inf else None
    if measure in AMOUNTS:
        if not row.usage:
            return None
        tokens = row.usage.tokens
        if row.usage.calls and tokens is not None and not 0 < tokens <= _MAX_TOKENS:
            return None  # some servers give zeros in place of a count
        return row.usage.cost if measure == COST else tokens and tokens + row.usage.unreported_tokens
    if measure == SCORE and row.score is not None:
        return min(max(row.score, 0), 1)
    return row.result == "PASS" if measure in BUILT_IN else row.rules.get(measure)


def as_change(measure: str, value: float | None) -> float:
    """Return a difference or a ratio as its distance from no change. None is an open upper end."""
    if value is None:
        return math.inf
    return value - 1 if measure in AMOUNTS else value


def applies_to(measure: str, rows: Collection[Row]) -> bool:
    """Return whether trials of one task have the measure. Only a graded one tells which rules it has."""
    return measure in BUILT_IN or all(measure in row.rules for row in rows if row.graded)


def share_risk(measures: Sequence[str], rivals: int = 1) -> tuple[float, float]:
    """Divide the 5% risk. Return that of wrongly calling the pass rate worse, and that of each other claim.

    The first is always half, so that a loss of passes is proven as soon whatever else is judged. Each
    measure that was asked for can be called better or worse, which makes two claims.
    """
    half = ALPHA / rivals / 2
    return half, half / (2 * len(measures) - (PASS in measures))


def check_names(measures: Sequence[str], rules: Collection[str]) -> None:
    """Raise if a measure is neither one of ours nor one of these rules."""
    known = (*BUILT_IN, *sorted(rules))
    for name in measures:
        if name not in known:
            hint = did_you_mean(name, known) or f" There are: {one_line(', '.join(known), 300)}."
            raise UsageError(f'--on: "{one_line(name, 60)}" is no measure, and no rule of these tasks.{hint}')
