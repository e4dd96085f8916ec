from dataclasses import replace

import pytest

from panebench.ablation.phases import LEAKED, PATIENCE, UNSEEN
from panebench.analysis.ablation_result import Effect
from panebench.analysis.verdicts import MeasureResult
from panebench.decide.settings import DecideSettings
from tests.run.ablation_simulation import Case, simulate

WIDE = DecideSettings(margin=0.25)
MIXED = Case("mixed", lambda had: 0.4 * (0 in had) + 0.35 * (1 not in had) - 0.1, 4, WIDE)


def test_each_section_gets_its_verdict_and_the_shortened_file_is_tried_on_later_pairs():
    outcome = simulate(MIXED, 0)
    phases = outcome.phases
    assert outcome.verdicts == ["helps", "hurts", "no effect", "no effect"]
    assert phases.confirming.is_safe
    assert {(a.variant.sections, b.variant.sections) for a, b in phases.confirming.pairs} == {
        ((0, 1, 2, 3), (0,))
    }
    numbers = [a.pair for a, _ in (*phases.screening.pairs, *phases.confirming.pairs)]
    assert numbers == list(range(1, len(numbers) + 1))
    assert {tuple(sorted(a.variant.sections + b.variant.sections)) for a, b in phases.screening.pairs} == {
        (0, 1, 2, 3)
    }
    assert {len(a.variant.sections) for a, _ in phases.screening.pairs} == {0, 1, 2, 3, 4}


@pytest.mark.parametrize("most", [130, 1000])
def test_running_ahead_changes_no_verdict(most):
    case = replace(MIXED, settings=replace(WIDE, max_trials=most))
    alone, ahead = simulate(case, 1), simulate(case, 1, jobs=8)
    assert alone.phases.confirming.pairs
    for one, other in zip(alone.phases.tests, ahead.phases.tests, strict=True):
        assert (one.verdict, one.pairs) == (other.verdict, other.pairs)


def test_sections_that_stand_in_for_each_other_are_not_dropped_together():
    outcome = simulate(Case("the same", lambda had: 0.45 * bool(had), 6, WIDE), 0)
    assert outcome.verdicts == ["no effect"] * 6
    assert (outcome.phases.confirming.verdict, outcome.phases.confirming.is_safe) == ("worse", False)


@pytest.mark.parametrize(("hurts", "pairs"), [(True, 45), (False, 60)])
def test_phase_1_leaves_a_quarter_of_the_trials_only_if_a_section_can_be_dropped(hurts, pairs):
    settings = DecideSettings(margin=0.01, max_trials=120)
    outcome = simulate(Case("cap", lambda had: -1.0 * (hurts and 0 in had) + 0.45, 3, settings), 0)
    assert len(outcome.phases.screening.pairs) == pairs
    assert bool(outcome.phases.confirming.pairs) == hurts
    assert outcome.judged <= 120


@pytest.mark.parametrize(("has_reached", "why"), [(False, UNSEEN), (True, LEAKED)])
def test_a_section_that_was_not_tried_is_unknown_and_stays(has_reached, why):
    outcome = simulate(Case("idle", lambda _: 0, 3, WIDE, lambda at, had: has_reached if at else had), 0)
    assert outcome.verdicts == ["no effect", "unknown", "unknown"]
    assert [test.why_untried() for test in outcome.phases.screening.tests] == ["", why, why]
    assert outcome.phases.dropped == [0]


@pytest.mark.parametrize("has_reached", [False, True])
def test_it_gives_up_early_if_no_section_is_tried(has_reached):
    outcome = simulate(Case("deaf", lambda _: 0, reaches=lambda *_: has_reached), 0, jobs=4)
    assert (outcome.judged, outcome.phases.screening.gave_up) == (2 * PATIENCE, True)


def test_nothing_is_dropped_if_nothing_passes():
    outcome = simulate(Case("hard", lambda _: -1, 3, WIDE), 0)
    assert (outcome.verdicts, outcome.phases.dropped) == (["unknown"] * 3, [])


@pytest.mark.parametrize(
    ("measure", "without", "having"),
    [
        ("pass", (-0.3, (-0.5, -0.1)), (0.3, (0.1, 0.5))),
        ("cost", (0.5, (0.25, 0.8)), (2, (1.25, 4))),
        ("tokens", (0, (0, None)), (None, (0, None))),
    ],
)
def test_an_effect_is_that_of_having_the_section(measure, without, having):
    result = MeasureResult(verdict="inconclusive", estimate=without[0], interval=without[1])
    effect = Effect.of_having_it(measure, result, "unknown")
    assert (effect.estimate, effect.interval) == having
