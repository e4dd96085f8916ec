import pytest

from panebench.analysis.fixed_measures import count_fixed_trials
from panebench.analysis.measure_tests import MeasureTests
from panebench.analysis.measures import Criteria, read_value, read_values, share_risk
from panebench.decide.sequential_test import SequentialTest
from panebench.results.record import Row, Usage
from tests.run.measure_simulation import Agent, bisect_once, simulate


def row(result="PASS", cost=1.0, cold=None, **fields):
    return Row(id="t", result=result, usage=Usage(calls=1, cost=cost, cold_cost=cold), **fields)


def run(on, pairs):
    test = SequentialTest(Criteria(on))
    for pair in pairs:
        test.add(*pair)
    return test


@pytest.mark.parametrize("on", [("pass",), ("cost",), ("pass", "cost"), ("cost", "time", "rule")])
def test_the_claims_share_5_percent(on):
    of_lost_passes, of_others = share_risk(on, rivals=3)
    claims = 2 * len(on) - ("pass" in on)
    assert 3 * (of_lost_passes + claims * of_others) == pytest.approx(0.05)


def test_each_trial_has_a_value_or_an_unknown_one():
    assert [read_value("score", one) for one in (row(), row("FAIL"), row(score=0.5), row(score=7))] == [
        1,
        0,
        0.5,
        1,
    ]
    assert read_value("tokens", Row(id="t", result="FAIL", usage=Usage())) is None
    assert read_value("tokens", row()) is read_value("rule", row(rules={"rule": None})) is None
    assert read_values("cost", [row(cold=3), row(cold=2), row(cost=None)]) == [3, 2, None]
    assert read_values("cost", [row(cold=3), row()]) == [1, 1]


def test_errors_that_could_be_runaways_keep_a_side_from_being_called_cheaper():
    test = run(("cost",), [*[(row(), row(cost=0.5))] * 4, (row(), row("ERROR", cost=0.1))] * 200)
    assert (test.verdict, test.results()["cost"].proven) == ("inconclusive", None)
    assert len(test.pairs) < 1000


def test_errors_that_hide_a_dearer_side_are_named():
    error = row("ERROR", trial="lost")
    test = run(("cost",), [*[(row(), row(cost=1.5))] * 4, (error, row(cost=1.5))] * 40)
    assert test.verdict != "worse" and {one.trial for one in test.measures.hiding_a_loss} == {"lost"}


def test_a_rule_counts_only_in_the_tasks_that_have_it_and_null_is_a_doubt():
    broken, kept, unknown = (row(rules={"rule": value}) for value in (False, True, None))
    result = run(("rule",), [(broken, kept), (row(), row())] * 99).results()["rule"]
    assert (result.verdict, result.estimate, result.pairs) == ("better", 1, 20)
    result = run(("rule",), [(kept, kept), (kept, unknown)] * 999).results()["rule"]
    assert result.verdict == "inconclusive" and 0 < result.unknown < 999


def test_equal_costs_do_not_end_the_run_while_passes_may_be_lost():
    test = run(("cost",), [(row(), row("FAIL")), (row("FAIL"), row())] * 120)
    result = test.results()["cost"]
    assert (result.proven, result.verdict, test.verdict) == ("equivalent", "inconclusive", None)


def test_a_score_is_judged_by_its_mean():
    test = run(("score",), [(row("FAIL", score=0.75), row("FAIL", score=0.25))] * 99)
    assert (test.verdict, test.results()["score"].estimate) == ("worse", -0.5)


def test_with_unequal_repeats_each_trial_counts_and_each_task_weighs_the_same():
    matched = {"t": ([row()] * 2, [row(), row(), row(), row(cost=9)]), "u": ([row()] * 6, [row()] * 2)}
    result = count_fixed_trials(matched, Criteria(("cost",))).by_name["cost"].result()
    assert (result.pairs, result.estimate) == (4, pytest.approx(2))


def test_more_pairs_that_go_the_same_way_are_what_times_gives():
    few, many = MeasureTests(Criteria(("cost",))), MeasureTests(Criteria(("cost",)))
    for tests, count in ((few, 1), (many, 50)):
        for _ in range(count):
            tests.add(row(), row(cost=2))
            tests.add(row("FAIL", cost=3), row(cost=4))
    for name, test in many.by_name.items():
        assert few.times(50).by_name[name].result().interval == pytest.approx(test.result().interval)


def test_the_simulation_finds_a_dearer_side_and_the_commit_that_made_it_so():
    assert {simulate(("cost",), Agent(), Agent(1.4), seed).test.verdict for seed in range(5)} == {"worse"}
    assert all(bisect_once(("cost",), Agent(), Agent(2), seed, 8)[0] for seed in range(3))
    assert all(bisect_once(("rule",), Agent(obeys=1), Agent(obeys=0), seed, 8)[0] for seed in range(3))
