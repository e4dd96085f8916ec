from panebench.analysis.statistics import estimate_spending, paid_spending, total_spending
from panebench.results.record import Sum, Usage
from tests.analysis.records import rows_of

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
    found = estimate_spending([("a", "builtin", "m")] * 3 + [("b", "builtin", "m")], earlier)
    assert (found.trials, found.uncovered, found.earlier) == (3, 1, 2)
    assert (found.tokens.total, found.cost.total, found.secs) == (660, 1.5, 9)
    assert estimate_spending([("b", "builtin", "m")], earlier) is None
