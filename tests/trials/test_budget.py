from panebench.errors import RigError
from panebench.plan.options import Limits, Price, Prices
from panebench.results.transcript import Tokens
from panebench.trials.budget import Budget

HOSTED = Prices("http://127.0.0.1:8080/v1")


def after(budget, *models, prices=HOSTED):
    for model in models:
        budget.add(model, Tokens(input=90_000, output=10_000), prices)
    return budget.exhausted()


def test_tokens_add_up_to_the_limit():
    budget = Budget(Limits(tokens=200_000))
    assert after(budget, "m") is None
    assert "--max-tokens 200000" in after(budget, "m")


def test_a_limit_that_is_met_exactly_is_reached():
    budget = Budget(Limits(cost=0.8))
    prices = Prices(None, Price(1, 1))
    assert after(budget, *"m" * 7, prices=prices) is None
    assert "--max-cost 0.8." in after(budget, "m", prices=prices)


def test_a_call_to_a_second_model_with_no_price_stops_only_a_budget_in_dollars():
    assert '"helper", whose price is unknown' in after(Budget(Limits(cost=9)), "gpt-4o", "helper")
    assert after(Budget(Limits(tokens=10**6)), "gpt-4o", "helper") is None


def test_a_worker_that_cannot_learn_the_others_counts_makes_no_call():
    def share(own):
        raise RigError("no answer.")

    assert Budget(Limits(tokens=5), share).exhausted() == "--max-tokens cannot be kept: no answer."
