"""Turns pairs of trials into a verdict on each measure, and into one on all of them together.

A verdict must hold both with each doubtful trial scored against B and with each scored for B.
"""

import copy
import math
from typing import NamedTuple, Self

from panebench.analysis import measures
from panebench.analysis.evidence import FOR_RESULTS, FOR_RULES, RUNAWAY, Difference, Evidence, Ratio
from panebench.analysis.exact import ALPHA
from panebench.analysis.measures import AMOUNTS, BUILT_IN, PASS, Criteria
from panebench.analysis.verdicts import MeasureResult, Verdict, combine_verdicts
from panebench.results.record import Row

_STRICT_POWER = 3  # a risk to this power takes about three times the pairs that a verdict takes


class _Both(NamedTuple):
    """The evidence that B's mean is above A's, and that it is below."""

    above: Evidence
    below: Evidence


class MeasureTest:
    """The evidence on one measure."""

    def __init__(self, name: str, criteria: Criteria, rivals: int = 1) -> None:
        """`rivals` is the number of sides that are tested against one baseline. They share the risk."""
        self.name, self._margin = name, criteria.margin
        of_lost_passes, of_other_claims = measures.share_risk(criteria.on, rivals)
        self._risk_below = of_lost_passes if name == PASS else of_other_claims
        # A pass rate that was not asked for is never called better. Its lower end only rules out a loss.
        self._risk_above = of_other_claims if name in criteria.on else ALPHA
        self._equivalence_risk = ALPHA / len({*criteria.on, PASS})
        self._is_amount = name in AMOUNTS
        self._loss_risk = self._equivalence_risk if self._is_amount else ALPHA
        gamblers = FOR_RESULTS if name in BUILT_IN else FOR_RULES
        fresh: list[Evidence] = [Ratio() if self._is_amount else Difference(gamblers) for _ in range(4)]
        self._sure, self._plain = _Both(*fresh[:2]), _Both(*fresh[2:])  # despite the doubts; as they stand
        self.pairs = 0.0  # those in which both values are known
        self.doubtful: list[Row] = []
        self.unknown = 0  # of those, the graded trials that have no value
        self._sum_a = self._sum_b = 0.0

    def add(self, a: Row, b: Row, doubts: tuple[object, object], weight: float = 1) -> None:
        """Count a pair as `weight` pairs, given for each of its trials whether that is in doubt."""
        value_a, value_b = measures.read_values(self.name, (a, b))
        low_a, high_a = self._find_range(a, value_a, value_b, doubts[0])
        low_b, high_b = self._find_range(b, value_b, value_a, doubts[1])
        self._sure.above.add(low_b, high_a, weight)
        self._sure.below.add(low_a, high_b, weight)
        if a.graded and b.graded and value_a is not None and value_b is not None:
            self._plain.above.add(value_b, value_a, weight)
            self._plain.below.add(value_a, value_b, weight)
            self.pairs += weight
            self._sum_a += weight * value_a
            self._sum_b += weight * value_b

    def _find_range(
        self, row: Row, value: float | None, partner: float | None, doubt: object
    ) -> tuple[float, float]:
        """Return the least and the most that a trial may measure, and note it if it is doubtful.

        A doubtful amount may have been anything from nothing to a runaway.
        """
        if value is not None and not doubt:
            return value, value
        self.doubtful.append(row)
        self.unknown += value is None and row.graded
        if not self._is_amount:
            return 0, 1
        usual = (self._sum_a + self._sum_b) / (2 * self.pairs) if self.pairs else 0
        return 0, max(value or 0, RUNAWAY * max(partner or 0, usual))

    def times(self, factor: float) -> Self:
        """Return the test as it would be after `factor` times as many pairs that went the same way."""
        scaled = copy.copy(self)
        scaled.doubtful = list(self.doubtful)
        scaled._sure, scaled._plain = (
            _Both(both.above.times(factor), both.below.times(factor)) for both in (self._sure, self._plain)
        )
        return scaled

    def proven(self, *, as_graded: bool = False, power: int = 1) -> Verdict | None:
        """Return what the pairs prove, with the risks raised to `power`. `as_graded` ignores all doubts."""
        above, below = self._plain if as_graded else self._sure
        if above.exceeds(above.parity, self._risk_above**power):
            return "worse" if self._is_amount else "better"
        if below.exceeds(below.parity, self._risk_below**power):
            return "better" if self._is_amount else "worse"
        risk = self._equivalence_risk**power
        low, high = above.parity - self._margin, above.parity + self._margin
        return "equivalent" if above.exceeds(low, risk) and below.exceeds(below.invert(high), risk) else None

    @property
    def hides_a_loss(self) -> bool:
        """Whether the grades as they stand prove a loss, and only the doubtful trials keep it from that."""
        return bool(self.doubtful) and self.proven(as_graded=True) == "worse" != self.proven()

    def rules_out_loss(self, loss: float, *, as_graded: bool = False, power: int = 1) -> bool:
        """Return whether B is proven to be worse than A by less than this difference or share, if at all."""
        above, below = self._plain if as_graded else self._sure
        if self._is_amount:
            return below.exceeds(below.invert(1 + loss), self._loss_risk**power)
        return above.exceeds(-loss, self._loss_risk**power)

    def doubtful_range(self) -> tuple[float, float]:
        """Return the lowest and the highest estimate that the doubtful trials allow, less parity."""
        above, below = self._sure
        return above.estimate() - above.parity, below.invert(below.estimate()) - below.parity

    def is_hopeless(self) -> bool:
        """Return whether the grades give a clear verdict, but no number of pairs can outweigh the doubts."""
        low, high = self.doubtful_range()
        is_too_wide = low <= 0 <= high and max(-low, high) >= self._margin
        return is_too_wide and bool(self.proven(as_graded=True, power=_STRICT_POWER))

    def result(self, *, is_for_loss: bool = False) -> MeasureResult:
        """Return the measure's own verdict. Its interval is that of the verdict, or of `rules_out_loss`."""
        proven, (above, below) = self.proven(), self._sure
        risks = self._risk_above, self._risk_below
        if proven == "equivalent" or (is_for_loss and not proven):
            risks = (self._loss_risk if is_for_loss else self._equivalence_risk,) * 2
        low, high = above.lower_bound(risks[0]), below.invert(below.lower_bound(risks[1]))
        estimate = self._plain.above.estimate()
        return MeasureResult(
            verdict="inconclusive" if self.hides_a_loss else proven or "inconclusive",
            proven=proven,
            estimate=estimate if self.pairs and math.isfinite(estimate) else None,
            interval=(low if math.isfinite(low) else 0, high if math.isfinite(high) else None),
            level=round(1 - sum(risks), 6),
            a=self._sum_a / self.pairs if self.pairs else None,
            b=self._sum_b / self.pairs if self.pairs else None,
            pairs=round(self.pairs),
            unknown=self.unknown,
        )


class MeasureTests:
    """The measures that were asked for, and pass rate, since an agent that gives up is cheap and obedient."""

    def __init__(self, criteria: Criteria, rivals: int = 1) -> None:
        self._criteria = criteria
        self.by_name = {name: MeasureTest(name, criteria, rivals) for name in (*criteria.on, PASS)}
        self.pairs = 0.0

    def add(self, a: Row, b: Row, doubt_a: object = None, doubt_b: object = None, weight: float = 1) -> None:
        """Count a pair, given for each trial whether it is in doubt."""
        self.pairs += weight
        for name, test in self.by_name.items():
            if measures.applies_to(name, (a, b)):
                test.add(a, b, (doubt_a, doubt_b), weight)

    def times(self, factor: float) -> Self:
        """Return the tests as they would be after `factor` times as many pairs that went the same way."""
        scaled = copy.copy(self)
        scaled.by_name = {name: test.times(factor) for name, test in self.by_name.items()}
        return scaled

    def verdict(self, *, as_graded: bool = False) -> Verdict | None:
        """Return the verdict once a measure is worse or all are settled. `as_graded` ignores all doubts."""
        proven = {name: test.proven(as_graded=as_graded) for name, test in self.by_name.items()}
        if "worse" in proven.values():
            return "worse"
        verdicts = [proven[name] for name in self._criteria.on]
        if None in verdicts or not self.is_pass_rate_safe(as_graded=as_graded):
            return None
        return combine_verdicts(verdicts)

    @property
    def hiding_a_loss(self) -> list[Row]:
        """The doubtful trials that alone keep some measure from being worse."""
        return [row for test in self.by_name.values() if test.hides_a_loss for row in test.doubtful]

    def is_pass_rate_safe(self, *, as_graded: bool = False, power: int = 1) -> bool:
        """Return whether a loss of passes beyond --max-drop is ruled out, where another measure needs it."""
        if self._criteria.on == (PASS,):
            return True
        return self.by_name[PASS].rules_out_loss(self._criteria.max_drop, as_graded=as_graded, power=power)

    def rules_out_a_loss(self) -> bool:
        """Return whether a loss beyond the margin is ruled out in each measure and in pass rate."""
        is_within = all(test.rules_out_loss(self._criteria.margin) for test in self.by_name.values())
        return is_within and self.is_pass_rate_safe()

    def is_hopeless(self) -> bool:
        """Return whether doubts stand in the way of all that is still open, however many pairs may follow."""
        asked = [self.by_name[name] for name in self._criteria.on]
        blocked = [test.is_hopeless() for test in asked if not test.proven()]
        if not self.is_pass_rate_safe():
            low, _ = self.by_name[PASS].doubtful_range()
            is_clear = self.is_pass_rate_safe(as_graded=True, power=_STRICT_POWER)
            blocked.append(self.by_name[PASS].is_hopeless() or (is_clear and low <= -self._criteria.max_drop))
        return bool(blocked) and all(blocked)
