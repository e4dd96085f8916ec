"""Says, before an ablation, about what it will take. The stored trials are the evidence."""

import math

from panebench.ablation.phases import Phases
from panebench.analysis.sides import A, MatchedTasks, rows_of_side
from panebench.analysis.statistics import group_by_task
from panebench.decide.estimate import Estimate, StoredSample, expect_pairs, make_estimate
from panebench.plan.plan import Plan
from panebench.results.store import Store

_SPREAD = 0.35  # the slowest of k tests takes about 1 + this * ln k times as long as a typical one


def estimate_ablation(plan: Plan, store: Store, phases: Phases) -> Estimate | None:
    """Estimate the rest of a run whose `phases` have had the stored pairs. None if nothing is stored."""
    settings, side = plan.request.options.deciding, plan.request.sides[0].name
    assert settings
    stored = StoredSample(plan, store).of_sides(side, side)
    # Its own trials also show how much the other sections make a result vary.
    own = group_by_task(row for pair in phases.screening.pairs for row in pair if row.graded)
    stored |= {task: (rows, []) for task, rows in own.items()}
    done = 2 * (len(phases.screening.pairs) + len(phases.confirming.pairs))
    trials = expect_trials(phases, stored, settings.max_trials)
    return make_estimate(trials - done, settings.max_trials - done, rows_of_side(A, stored), (), settings.on)


def expect_trials(phases: Phases, stored: MatchedTasks, max_trials: int) -> int:
    """Return about how many trials both phases will take, if no section that is still open matters."""
    tests, screening = phases.screening.tests, len(phases.screening.pairs)
    if not phases.screening.is_over:
        open_tests = [test for test in tests if not test.verdict]
        typical = expect_pairs(open_tests[0], stored, len(tests), max_trials)
        screening = max(screening + 1, round(typical * (1 + _SPREAD * math.log(len(open_tests)))))
    return 2 * (screening + expect_pairs(phases.confirming, stored, 1, max_trials))
