import math
import random
from itertools import product

import pytest

from panebench.analysis.evidence import FOR_RESULTS, FOR_RULES, Difference, Ratio


def difference_of(losses, ties, wins, gamblers=FOR_RESULTS):
    evidence = Difference(gamblers)
    for value, count in ((-1, losses), (0, ties), (1, wins)):
        evidence.add(value, 0, count)
    return evidence


def ratio_of(pairs):
    evidence = Ratio()
    for x, y in pairs:
        evidence.add(x, y)
    return evidence


@pytest.mark.parametrize("gamblers", [FOR_RESULTS, FOR_RULES])
@pytest.mark.parametrize(("loss", "win"), [(0.5, 0.5), (0.1, 0.1), (0.0, 0.1), (0.3, 0.4), (0.2, 0.1)])
def test_the_true_difference_is_ever_rejected_with_at_most_the_stated_chance(loss, win, gamblers):
    """Exactly, over every path of 40 pairs."""
    alive, steps = {(0, 0, 0): 1.0}, {(1, 0, 0): loss, (0, 1, 0): 1 - loss - win, (0, 0, 1): win}
    for _ in range(40):
        after = {}
        for (counts, chance), (step, share) in product(alive.items(), steps.items()):
            reached = tuple(map(sum, zip(counts, step, strict=True)))
            after[reached] = after.get(reached, 0) + chance * share
        alive = {
            counts: chance
            for counts, chance in after.items()
            if chance and not difference_of(*counts, gamblers).exceeds(win - loss, 0.05)
        }
    assert 0 <= 1 - sum(alive.values()) + 1e-9 <= 0.05


@pytest.mark.parametrize("evidence", [difference_of(5, 40, 25), ratio_of([(3, 1), (2, 2), (9, 4)] * 30)])
def test_the_interval_ends_where_the_test_turns(evidence):
    bound = evidence.lower_bound(0.025)
    assert evidence.parity < bound < evidence.estimate()
    assert evidence.exceeds(bound - 1e-4, 0.025) and not evidence.exceeds(bound + 1e-4, 0.025)


def test_the_bound_of_a_ratio_is_the_first_at_which_the_t_test_rejects():
    def rejects(pairs, ratio):
        differences, count = [x - ratio * y for x, y in pairs], len(pairs)
        share = sum(differences) ** 2 / sum(d * d for d in differences) / (count + 8)
        return sum(differences) > 0 and math.sqrt(8 / (count + 8)) / (1 - share) ** (count / 2) >= 20

    for seed in range(150):
        chance = random.Random(seed)
        spread, sizes = (
            chance.choice([0.01, 0.3, 1.5]),
            [chance.lognormvariate(0, 2) for _ in range(seed + 2)],
        )
        pairs = [
            (size * chance.lognormvariate(0, spread), size * chance.lognormvariate(0, spread))
            for size in sizes
        ]
        evidence = ratio_of(pairs)
        bound = evidence._t_bound(0.025)
        above = [bound + (evidence.estimate() - bound) * step / 20 for step in range(1, 21)]
        assert not any(rejects(pairs, ratio) for ratio in above)
        assert bound == 0 or rejects(pairs, bound * (1 - 1e-7))


@pytest.mark.parametrize(("ratio", "pairs"), [(1.1, 174), (1.45, 37), (2, 16), (10, 11), (math.inf, 11)])
def test_stored_records_keep_their_verdicts_on_amounts_since_these_counts_never_change(ratio, pairs):
    assert next(n for n in range(1, 999) if ratio_of([(1, 1 / ratio)] * n).exceeds(1, 0.0125)) == pairs


def test_amounts_in_a_fixed_proportion_have_a_bound_whatever_the_rounding():
    for seed in range(200):
        chance = random.Random(seed)
        ratio, sizes = chance.uniform(0.5, 3), [chance.choice([1, 1 + seed % 2]) * 1160.1 for _ in range(40)]
        assert ratio_of([(size * ratio, size) for size in sizes])._t_bound(0.01) == pytest.approx(ratio)
        assert ratio_of([(size * ratio, size) for size in sizes[:3]])._t_bound(0.01) == 0


def test_one_runaway_counts_in_full_and_no_unit_matters():
    steady = [(1.0, 0.7)] * 99
    assert ratio_of(steady).exceeds(1, 0.0125) and not ratio_of([*steady, (1, 40)]).exceeds(1, 0.0125)
    in_dollars = ratio_of([(x * 1e-6, y * 1e-6) for x, y in steady])
    assert in_dollars.lower_bound(0.0125) == pytest.approx(ratio_of(steady).lower_bound(0.0125))


def test_nothing_is_proven_of_no_pairs_or_of_nothing_spent():
    assert Ratio().lower_bound(0.05) == ratio_of([(0, 0)] * 99).lower_bound(0.05) == 0
    assert Difference().lower_bound(0.05) == -1
