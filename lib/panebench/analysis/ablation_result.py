"""What an ablation found, as the gate, the reports and `ablate --json` take it."""

from typing import Literal

from pydantic import Field

from panebench.analysis.forecast import Forecast
from panebench.analysis.measures import AMOUNTS
from panebench.analysis.verdicts import MeasureResult, Verdict
from panebench.results.record import Ending
from panebench.values import Value

SectionVerdict = Literal["helps", "hurts", "no effect", "unknown"]
# A section's test sets the trials without it against those with it.
OF_HAVING_IT: dict[Verdict | None, SectionVerdict] = {
    "worse": "helps",
    "better": "hurts",
    "equivalent": "no effect",
    "inconclusive": "unknown",
    None: "unknown",
}


class Effect(Value):
    """What having a section does to one measure: a difference, or for cost, tokens and time a ratio."""

    verdict: SectionVerdict
    estimate: float | None = Field(description="The mean with it, less or over the mean without it.")
    interval: tuple[float, float | None] | None = Field(description="A ratio may have no upper end.")
    level: float = Field(description="Of the interval.")
    with_it: float | None = Field(description="The mean of the trials that had it.")
    without_it: float | None

    @classmethod
    def of_having_it(cls, measure: str, result: MeasureResult, verdict: SectionVerdict) -> "Effect":
        """Turn round a result whose side A had the section, and whose side B did not."""
        estimate, interval = result.estimate, result.interval
        if measure in AMOUNTS:
            estimate = 1 / estimate if estimate else None
            interval = interval and (1 / interval[1] if interval[1] else 0, _invert(interval[0]))
        else:
            estimate = None if estimate is None else 0 - estimate
            interval = interval and (0 - (interval[1] or 0), 0 - interval[0])
        return cls(
            verdict=verdict,
            estimate=estimate,
            interval=interval,
            level=result.level,
            with_it=result.a,
            without_it=result.b,
        )


def _invert(ratio: float) -> float | None:
    return 1 / ratio if ratio else None


class SectionResult(Value):
    title: str
    verdict: SectionVerdict
    tokens: int = Field(description="An estimate of its size.")
    measures: dict[str, Effect]
    pairs: int = Field(description="Those that its verdict counts.")
    untried: str = Field("", description="Why the model calls do not show that it was tried, if they do not.")


class Confirmation(Value):
    """The shortened file, as side B, against the whole one."""

    verdict: Literal["safe", "worse", "unknown"] = Field(description="Safe: a loss is ruled out.")
    dropped: tuple[str, ...] = Field(description="The titles of the sections that it lacks.")
    measures: dict[str, MeasureResult]
    pairs: int


class AblationResult(Value):
    file: str
    sections: tuple[SectionResult, ...]
    shortened: str | None = Field(description="The path of the shortened file, if one was written.")
    confirmation: Confirmation | None = Field(description="Null if no section could be dropped.")
    pairs: int = Field(description="Those that tested the sections.")
    ending: Ending
    notes: tuple[str, ...] = Field(description="Why a verdict is missing, and what to do.")
    forecast: Forecast | None = Field(description="The further trials that would settle the next open test.")
    left_out: dict[str, str] = Field(description="By task, why.")
    ungraded: tuple[str, ...] = Field(description="The tasks with no grade, if they are most.")
    unmeasured: tuple[str, ...] = Field(description="The open measures that some trials have no value of.")
    nothing_passed: bool
    never_reached: bool = Field(description="No section was tried, and none has an effect.")
    rests_on_errors: bool = Field(description="A verdict is missing, and ERRORs may be why.")
