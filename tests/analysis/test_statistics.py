import itertools
import json

import numpy
import pytest
import scipy

from panebench.analysis.statistics import (
    paid_spending,
    rate_interval,
    summarize,
    total_spending,
)
from panebench.reports.amounts import describe_estimate
from panebench.results.record import Sum, Usage
from tests.analysis.records import rows_of


def test_each_task_weighs_the_same():
    assert summarize(rows_of(["PPPP", "F"])).rate == 0.5


def test_errors_and_skips_are_counted_apart_and_a_timeout_is_no_pass():
    summary = summarize(rows_of(["PE", "TS", "EE"]))
    assert (summary.passes, summary.graded, summary.errors, summary.skips) == (1, 2, 3, 1)
    assert (summary.rate, list(summary.tasks)) == (0.5, ["t0", "t1"])


@pytest.mark.parametrize("tasks", [[], ["E", "S"]])
def test_nothing_graded_has_no_rate(tasks):
    summary = summarize(rows_of(tasks))
    assert (summary.rate, summary.interval, summary.median_secs, summary.pass_at_k) == (None, None, None, {})


def test_pass_at_k_and_pass_hat_k_are_the_means_over_all_draws_of_k_trials():
    tasks = ["PPFFF", "PPPPF", "FFFFF", "PPPPPF"]
    summary = summarize(rows_of(tasks))
    assert list(summary.pass_at_k) == [1, 2, 3, 5]
    for k in summary.pass_at_k:
        draws = [list(itertools.combinations(task, k)) for task in tasks]
        some = numpy.mean([numpy.mean(["P" in draw for draw in task]) for task in draws])
        every = numpy.mean([numpy.mean(["F" not in draw for draw in task]) for task in draws])
        assert (summary.pass_at_k[k], summary.pass_hat_k[k]) == pytest.approx((some, every))


def test_a_flaky_task_both_passed_and_did_not():
    assert summarize(rows_of(["PP", "PT", "FT", "PE"])).flaky == ("t1",)


def test_latency_agrees_with_numpy_and_leaves_errors_out():
    times = [3.0, 1.5, 40.0, 7.25, 9.0, 2.0]
    rows = [row for secs in times for row in rows_of(["F"], secs=secs)] + rows_of(["E"], secs=900)
    summary = summarize(rows)
    assert [summary.median_secs, summary.p90_secs] == pytest.approx(numpy.percentile(times, [50, 90]))


@pytest.mark.parametrize(("tasks", "repeats"), [(1, 1), (12, 1), (12, 5), (1, 1000), (2000, 5)])
@pytest.mark.parametrize("share", [0, 0.02, 0.4, 0.97, 1])
def test_the_interval_is_scipys_exact_one_when_repeats_are_even(tasks, repeats, share):
    passes = round(share * tasks * repeats)
    counts = [(min(max(passes - task * repeats, 0), repeats), repeats) for task in range(tasks)]
    expected = scipy.stats.binomtest(passes, tasks * repeats).proportion_ci(method="exact")
    assert rate_interval(counts) == pytest.approx((expected.low, expected.high), abs=1e-8)


def test_the_interval_allows_for_a_task_with_one_trial_among_tasks_with_many():
    assert rate_interval([(0, 1), *[(0, 100)] * 11])[1] > 0.95 / 12


def test_a_summary_is_strict_json_whatever_the_times():
    summary = summarize(rows_of(["PF"], secs=float("nan"), labels=("no_action",)))
    stored = json.loads(json.dumps(summary.model_dump(mode="json"), allow_nan=False))
    assert stored["labels"] == {"no_action": 2}


PAID = Usage(calls=2, input_tokens=100, output_tokens=20, cost=0.25)


def test_errors_cost_and_reused_trials_cost_the_run_nothing():
    rows = rows_of("P", usage=PAID, cached=True) + rows_of(["FE"], usage=PAID) + rows_of("SE")
    assert (total_spending(rows).cost.total, paid_spending(rows).cost.total) == (0.75, 0.5)


def test_a_trial_that_two_sides_share_is_paid_for_once():
    assert paid_spending(rows_of("P", usage=PAID) * 2).tokens.total == 120


def test_a_sum_with_an_unknown_part_has_no_total():
    used = total_spending(rows_of("P", usage=PAID) + rows_of("P", usage=Usage(calls=1)))
    assert used.cost == Sum(total=None, at_least=0.25, unknown=1)


def test_an_attached_agents_spending_is_unknown_and_the_oracle_has_none():
    assert total_spending(rows_of("PF")).cost == Sum(total=None, at_least=None, unknown=2)
    assert total_spending(rows_of("P", model="oracle", usage=PAID)) is None


def test_an_estimate_rests_on_the_same_task_agent_and_model():
    earlier = [
        *rows_of({"a": "P"}, usage=PAID),
        *rows_of({"a": "F"}, usage=PAID.model_copy(update={"input_tokens": 300, "cost": 0.75}), secs=4.0),
        *rows_of({"a": "P", "b": "P"}, usage=PAID, model="other"),
        *rows_of({"b": "P"}, usage=PAID, agent="other"),
    ]
    found = describe_estimate([("a", "builtin", "m")] * 3 + [("b", "builtin", "m")], earlier)
    assert found == (
        "Estimate for 3 trials, from 2 earlier trials: 660 tokens, $1.50, 9 s of agent time. "
        "It leaves out 1 trial with no earlier one."
    )
    assert describe_estimate([("b", "builtin", "m")], earlier) is None
