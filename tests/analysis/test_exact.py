import itertools
import math

import numpy
import pytest
import scipy

from panebench.analysis import exact
from panebench.analysis.exact import Stratum


def test_one_task_is_scipys_fisher_test():
    small = [(a, 4, b, 7) for a, b in itertools.product(range(5), range(8))]
    for a, n, b, m in [*small, (480, 1000, 530, 1000), (300, 1000, 500, 900)]:
        expected = scipy.stats.fisher_exact([[a, n - a], [b, m - b]]).pvalue
        assert exact.exact_test([Stratum(a, n, b, m)]).p == pytest.approx(expected, rel=1e-8, abs=0)


@pytest.mark.parametrize(("fixed", "broken"), [(0, 0), (5, 0), (6, 0), (9, 2), (2600, 2400)])
def test_one_repeat_is_scipys_sign_test(fixed, broken):
    strata = [Stratum(0, 1, 1, 1)] * fixed + [Stratum(1, 1, 0, 1)] * broken + [Stratum(1, 1, 1, 1)] * 3
    expected = scipy.stats.binomtest(fixed, fixed + broken).pvalue if fixed else 1
    assert exact.exact_test(strata).p == pytest.approx(expected)


def test_uneven_tasks_agree_with_a_convolution_of_scipys_distributions():
    strata = [Stratum(1, 5, 4, 5), Stratum(0, 3, 2, 4), Stratum(2, 5, 2, 2), *[Stratum(1, 4, 3, 5)] * 3]
    null = numpy.ones(1)
    for a, n, b, m in strata:
        null = numpy.convolve(null, scipy.stats.hypergeom(n + m, a + b, m).pmf(range(m + 1)))
    seen = null[sum(stratum.passes_b for stratum in strata)]
    assert exact.exact_test(strata) == ("better", pytest.approx(null[null <= seen * (1 + 1e-9)].sum()))


def test_an_overwhelming_drop_has_a_tiny_p_above_zero():
    verdict, p = exact.exact_test([Stratum(5, 5, 0, 5)] * 2000)
    assert verdict == "worse"
    assert 0 < p < 1e-50


@pytest.mark.parametrize("rates", [(0.5, 0.5, 0.5), (0.1, 0.5, 0.95)])
def test_identical_agents_get_a_verdict_at_most_one_time_in_twenty(rates):
    def chance(passes, rate):
        return math.comb(3, passes) * rate**passes * (1 - rate) ** (3 - passes)

    false = 0
    for tasks in itertools.product(itertools.product(range(4), repeat=2), repeat=3):
        if exact.exact_test([Stratum(a, 3, b, 3) for a, b in tasks]).verdict != "inconclusive":
            false += math.prod(chance(a, r) * chance(b, r) for (a, b), r in zip(tasks, rates, strict=True))
    assert 0 < false <= 0.05


def test_the_interval_holds_the_estimate_and_agrees_with_the_verdict():
    for a, b, c, d in itertools.product(range(6), repeat=4):
        strata = [Stratum(a, 5, b, 5), Stratum(c, 5, d, 5)]
        outcome = exact.exact_test(strata)
        low, high = exact.difference_interval(strata, 2, outcome)
        assert -1 <= low <= exact.mean_difference(strata) <= high <= 1
        assert low < high
        assert {"better": low >= 0, "worse": high <= 0, "inconclusive": low <= 0 <= high}[outcome.verdict]
