"""The verdict on one measure, and how the verdicts on several make one."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal

from pydantic import Field

from panebench.analysis.measures import AMOUNTS, PASS, read_value
from panebench.results.record import Row
from panebench.values import Value

Verdict = Literal["better", "worse", "equivalent", "inconclusive"]
_DEAREST_TRIALS = 3


class DearTrial(Value):
    side: str = Field(description="A or B.")
    task: str
    repeat: int
    name: str = Field(description="Its task, its repeat and the id that `show` takes.")
    value: float


class MeasureResult(Value):
    """The verdict on one measure. For cost, tokens and time its figures are B's mean over A's."""

    verdict: Verdict
    proven: Verdict | None = Field(None, description="What it proves by itself, whatever the pass rate does.")
    estimate: float | None = Field(None, description="B's mean less A's, or for an amount over A's.")
    interval: tuple[float, float | None] | None = Field(None, description="A ratio may have no upper end.")
    level: float = Field(0.95, description="Of the interval.")
    a: float | None = Field(None, description="A's mean.")
    b: float | None = Field(None, description="B's mean.")
    pairs: int = Field(0, description="Those in which both trials have a value.")
    unknown: int = Field(0, description="The graded trials that have none, which are doubtful.")
    dearest: tuple[DearTrial, ...] = Field((), description="Of an amount: the trials with the most of it.")


def combine_verdicts(verdicts: Collection[Verdict | None]) -> Verdict:
    """Return the verdict on several measures together: the gravest that any of them has."""
    order: tuple[Verdict, ...] = ("worse", "inconclusive", "better")
    return next((verdict for verdict in order if verdict in verdicts), "equivalent")


def settle_measures(
    results: Mapping[str, MeasureResult], asked: Sequence[str], *, is_pass_rate_safe: bool
) -> dict[str, MeasureResult]:
    """Keep the results that were asked for or are worse. No other is cleared while passes may be lost."""
    kept = {name: one for name, one in results.items() if name in asked or one.verdict == "worse"}
    if is_pass_rate_safe and not (PASS in kept and kept[PASS].verdict == "worse"):
        return kept
    return kept | reopen({name: one for name, one in kept.items() if name != PASS}, "better", "equivalent")


def reopen(results: Mapping[str, MeasureResult], *verdicts: Verdict) -> dict[str, MeasureResult]:
    """Return the results, with `inconclusive` in place of any of these verdicts."""
    return {
        name: one.model_copy(update={"verdict": "inconclusive"}) if one.verdict in verdicts else one
        for name, one in results.items()
    }


def name_trials(rows: Iterable[Row]) -> tuple[str, ...]:
    """Name each trial by its task, its repeat and the id that `show` takes."""
    return tuple(dict.fromkeys(f"{row.id} #{row.repeat} {row.trial}".rstrip() for row in rows))


def name_dearest(
    results: Mapping[str, MeasureResult], rows_a: Sequence[Row], rows_b: Sequence[Row]
) -> dict[str, MeasureResult]:
    """Return the results, with the dearest of these trials in each that is of an amount."""
    named = dict(results)
    for measure in results.keys() & AMOUNTS:
        trials = [
            DearTrial(side=side, task=row.id, repeat=row.repeat, name=name_trials([row])[0], value=value)
            for side, rows in (("A", rows_a), ("B", rows_b))
            for row in rows
            if row.judged and (value := read_value(measure, row))
        ]
        dearest = sorted(trials, key=lambda trial: -trial.value)[:_DEAREST_TRIALS]
        named[measure] = results[measure].model_copy(update={"dearest": tuple(dearest)})
    return named
