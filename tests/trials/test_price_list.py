import pytest
from genai_prices import Usage as Listed
from genai_prices import calc_price

from panebench.analysis.measures import read_value
from panebench.models.endpoint import Endpoint
from panebench.models.model import Model
from panebench.plan.options import Price, Prices
from panebench.plan.sides import Side
from panebench.results.record import Row, Usage
from panebench.results.transcript import Tokens, Transcript
from panebench.trials.price_list import call_cost, with_listed_cost

HOSTED = Prices("https://proxy.example/v1")
MILLION = 1_000_000
CALL = Tokens(input=1000, output=100)
ROW = Row(id="a", result="PASS", model="gpt-4o", usage=Usage(calls=2, input_tokens=2000, output_tokens=200))


def test_cached_and_cache_written_tokens_have_their_own_rates():
    tokens = Tokens(input=10_000, cached=6000, cache_written=3000, output=100)
    expected = (1000 * 3 + 6000 * 0.3 + 3000 * 3.75 + 100 * 15) / MILLION
    assert call_cost(HOSTED, "claude-sonnet-4-5", tokens) == pytest.approx(expected)


def test_the_servers_own_price_comes_before_that_of_the_name():
    model = "openai/gpt-oss-120b"
    listed = calc_price(Listed(input_tokens=1000, output_tokens=100), model, provider_id="groq")
    assert call_cost(Prices("https://api.groq.com/openai/v1"), model, CALL) == float(listed.total_price) > 0
    assert call_cost(HOSTED, model, CALL) is None


@pytest.mark.parametrize(
    ("prices", "model"), [(HOSTED, "scripted"), (HOSTED, "mistral-ocr-2505"), (Prices(None), "deepseek-r1")]
)
def test_an_unlisted_model_one_with_no_price_for_tokens_and_ollamas_are_unknown(prices, model):
    assert call_cost(prices, model, CALL) is None


def test_counts_that_contradict_each_other_cost_no_more_than_their_input():
    assert (
        0
        < call_cost(HOSTED, "gpt-4o", Tokens(input=10, cached=50, cache_written=50, output=-4))
        <= 25 / MILLION
    )


def test_each_call_is_at_its_own_models_price():
    row = with_listed_cost(HOSTED, ROW, Transcript(spent=[("gpt-4o", CALL), ("gpt-4o-mini", CALL)]))
    assert row.usage.cost == pytest.approx((2500 + 1000 + 150 + 60) / MILLION)


def test_one_unpriced_or_uncounted_call_makes_the_trials_cost_unknown():
    assert (
        with_listed_cost(HOSTED, ROW, Transcript(spent=[("gpt-4o", CALL), ("scripted", CALL)])).usage.cost
        is None
    )
    uncounted = ROW.model_copy(update={"usage": Usage(calls=2)})
    assert with_listed_cost(HOSTED, uncounted, Transcript(spent=[("gpt-4o", CALL)])).usage.cost is None


def test_a_given_price_is_shown_and_never_stored():
    prices = Prices(HOSTED.url, Price(1, 10))
    stored = with_listed_cost(prices, ROW, Transcript(spent=[("gpt-4o", CALL)] * 2))
    assert (stored.usage.cost, prices.repriced(stored).usage.cost) == (0.007, 0.004)
    assert Prices(None).repriced(stored).usage.cost is None
    assert prices.repriced(ROW.model_copy(update={"model": "oracle"})).usage.cost is None


def test_a_write_to_the_one_hour_cache_costs_more():
    tokens = Tokens(input=4000, cache_written=3000, cache_written_1h=2000)
    expected = (1000 * 3 + 1000 * 3.75 + 2000 * 6) / MILLION
    assert call_cost(HOSTED, "claude-sonnet-4-5", tokens) == pytest.approx(expected)
    assert call_cost(HOSTED, "claude-sonnet-4-5", Tokens(input=10, cache_written_1h=50)) == pytest.approx(
        60 / MILLION
    )


@pytest.mark.parametrize("host", ["127.0.0.1", "127.1.2.3", "localhost", "llm.localhost", "[::1]", "0.0.0.0"])
def test_a_model_on_loopback_has_no_listed_price_even_in_a_stored_row(host):
    stored = with_listed_cost(HOSTED, ROW, Transcript(spent=[("gpt-4o", CALL)] * 2))
    model = Model("gpt-4o", "url:x", endpoint=Endpoint(f"http://{host}:8080/v1"))
    prices = Side("a", None, model).prices
    assert (call_cost(prices, "gpt-4o", CALL), prices.repriced(stored).usage.cost) == (None, None)
    assert Side("a", None, model, price=Price(1, 10)).prices.repriced(stored).usage.cost == 0.004


@pytest.mark.parametrize(("cached", "cost"), [(None, 0.004), (0.1, 0.00265), (0, 0.0025)])
def test_a_third_figure_prices_cached_tokens_in_a_call_and_in_a_stored_row(cached, cost):
    prices = Prices(None, Price(1, 10, cached))
    row = ROW.model_copy(update={"usage": ROW.usage.model_copy(update={"cached_tokens": 1500})})
    assert call_cost(prices, "any", Tokens(input=2000, output=200, cached=1500)) == cost
    assert prices.repriced(row).usage.cost == cost
    assert prices.repriced(ROW).usage.cost == 0.004


def test_the_cold_cost_writes_inherited_tokens_to_the_cache_and_counts_a_call_that_was_cut_off():
    warm = [Tokens(input=1000, cached=900, output=10), Tokens(input=1500, cached=1200, output=10)]
    cold = [
        Tokens(input=1000, cache_written=900, output=10),
        Tokens(input=1500, cached=1000, cache_written=200, output=510),
    ]
    usage = Usage(
        calls=3,
        input_tokens=2500,
        output_tokens=20,
        cached_tokens=2100,
        inherited_tokens=1100,
        unreported_tokens=500,
    )
    model = "claude-sonnet-4-5"
    row = with_listed_cost(
        HOSTED, ROW.model_copy(update={"usage": usage}), Transcript(spent=[(model, call) for call in warm])
    )
    assert row.usage.cold_cost == pytest.approx(sum(call_cost(HOSTED, model, call) for call in cold))
    assert (
        Prices(None, Price(10, 20, 1)).repriced(row).usage.cold_cost
        == (1500 * 10 + 1000 + 520 * 20) / MILLION
    )
    assert read_value("tokens", row) == 3020
