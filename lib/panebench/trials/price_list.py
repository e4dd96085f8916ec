"""Prices model calls by the list that genai-prices ships, unless --price gives a price.

The list is slow to import, so a run with nothing to do must not reach this module.
"""

from collections.abc import Sequence
from contextlib import suppress

import genai_prices

from panebench.errors import UsageError
from panebench.models.endpoint import ORACLE
from panebench.plan.options import Options, Prices, clamp_tokens, cost_at, with_costs
from panebench.plan.trial import Trial
from panebench.results.record import Row, Usage
from panebench.results.transcript import Tokens, Transcript, count_inherited_tokens
from panebench.text import one_line

GIVE_PRICE = "Give --price IN,OUT[,CACHED], or use --max-tokens."
_JUDGE_TOKENS = "Give --price IN,OUT[,CACHED], or use --on tokens."


def call_cost(prices: Prices, model: str, tokens: Tokens) -> float | None:
    """Return the dollars that one call costs, or None if its price is unknown."""
    return cost_at(prices.given, tokens) if prices.given else _listed_cost(prices.url, model, tokens)


def is_priced(prices: Prices, model: str) -> bool:
    return call_cost(prices, model, Tokens()) is not None


def check_priced(options: Options, trials: Sequence[Trial]) -> None:
    """Raise if --max-cost or --on cost is given, and these trials would call a model that has no price."""
    is_judged = options.deciding and "cost" in options.deciding.on
    if not (options.limits.cost or is_judged):
        return
    for side in {trial.side.name: trial.side for trial in trials}.values():
        if not (side.model.is_oracle or is_priced(side.prices, side.model.name)):
            flag, advice = ("--on cost", _JUDGE_TOKENS) if is_judged else ("--max-cost", GIVE_PRICE)
            raise UsageError(f"{flag}: the price of {one_line(side.model.name)} is unknown. {advice}")


def with_listed_cost(prices: Prices, row: Row, transcript: Transcript) -> Row:
    """Return the row to store. --price is left out, so that it holds only for the run that gives it."""

    def total(usage: Usage, calls: Sequence[tuple[str, Tokens]]) -> float | None:
        costs = [_listed_cost(prices.url, model, tokens) for model, tokens in calls]
        if not costs or None in costs or usage.tokens is None:
            return None
        return round(sum(filter(None, costs), 0.0), 12)

    if not row.usage or row.model == ORACLE:
        return row
    calls = (*transcript.lent, *transcript.spent)
    paid = total(row.borrowed.paid, transcript.spent) if row.borrowed else None
    cut_off = [(model, Tokens(output=row.usage.unreported_tokens)) for model, _ in calls[-1:]]
    return with_costs(row, total(row.usage, calls), total(row.usage, _from_cold_cache(calls) + cut_off), paid)


def _from_cold_cache(calls: Sequence[tuple[str, Tokens]]) -> list[tuple[str, Tokens]]:
    """Return a trial's calls as if each had written to the cache what another trial had left there."""
    cold = []
    for (model, tokens), inherited in zip(calls, count_inherited_tokens(calls), strict=True):
        moved = {"cached": tokens.cached - inherited, "cache_written": tokens.cache_written + inherited}
        if tokens.cache_written_1h:
            moved["cache_written_1h"] = tokens.cache_written_1h + inherited
        cold.append((model, tokens.model_copy(update=moved)))
    return cold


def _listed_cost(url: str | None, model: str, tokens: Tokens) -> float | None:
    """Return a call's cost at the server's listed price, or failing that at the model's."""
    if url is None:
        return None
    tokens = clamp_tokens(tokens)
    usage = genai_prices.Usage(
        input_tokens=tokens.input,
        cache_read_tokens=tokens.cached,
        cache_write_tokens=tokens.cache_written,
        cache_write_1h_tokens=tokens.cache_written_1h,
        output_tokens=tokens.output,
    )
    for provider in (url, None):
        with suppress(LookupError):
            found = genai_prices.calc_price(usage, model, provider_api_url=provider)
            # It answers 0 for a model that it lists with no price for tokens.
            return None if found.model_price.input_mtok is None else float(found.total_price)
    return None
