"""What tokens cost: at --price, or by the list that genai-prices ships. No key holds a price."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from panebench.errors import UsageError
from panebench.models.endpoint import ORACLE
from panebench.plan.options import Limits, Price
from panebench.plan.sides import Side
from panebench.plan.trial import Trial
from panebench.results.record import Row, Usage
from panebench.results.transcript import Tokens, Transcript
from panebench.text import one_line

GIVE_PRICE = "Give --price IN,OUT[,CACHED], or use --max-tokens."


@dataclass(frozen=True)
class Prices:
    url: str | None  # None for Ollama and on loopback, where open weights have names that hosts charge for
    given: Price | None = None

    def cost(self, model: str, tokens: Tokens) -> float | None:
        """Dollars for one call."""
        return _at(self.given, tokens) if self.given else self._listed(model, tokens)

    def knows(self, model: str) -> bool:
        return self.cost(model, Tokens()) is not None

    def with_listed_cost(self, row: Row, transcript: Transcript) -> Row:
        """The row to store. --price is left out, so that it holds only for the run that gives it."""

        def listed(usage: Usage, calls: Sequence[tuple[str, Tokens]]) -> float | None:
            costs = [cost for model, tokens in calls if (cost := self._listed(model, tokens)) is not None]
            is_known = calls and len(costs) == len(calls) and usage.tokens is not None
            return round(sum(costs), 12) if is_known else None

        if not row.usage or row.model == ORACLE:
            return row
        whole = listed(row.usage, (*transcript.lent, *transcript.spent))
        return _costing(row, whole, listed(row.borrowed.paid, transcript.spent) if row.borrowed else None)

    def repriced(self, row: Row) -> Row:
        """A stored row as this run shows it."""

        def given(usage: Usage) -> float | None:
            if not self.given or usage.input_tokens is None or usage.output_tokens is None:
                return None
            cached = usage.cached_tokens or 0
            return _at(
                self.given, Tokens(input=usage.input_tokens, output=usage.output_tokens, cached=cached)
            )

        if not row.usage or row.model == ORACLE or (not self.given and (self.url or row.usage.cost is None)):
            return row
        return _costing(row, given(row.usage), given(row.borrowed.paid) if row.borrowed else None)

    def _listed(self, model: str, tokens: Tokens) -> float | None:
        if self.url is None:
            return None
        import genai_prices  # slow to load, and most runs never need it

        tokens = _consistent(tokens)
        usage = genai_prices.Usage(
            input_tokens=tokens.input,
            cache_read_tokens=tokens.cached,
            cache_write_tokens=tokens.cache_written,
            cache_write_1h_tokens=tokens.cache_written_1h,
            output_tokens=tokens.output,
        )
        for url in (self.url, None):
            with suppress(LookupError):
                found = genai_prices.calc_price(usage, model, provider_api_url=url)
                # It answers 0 for a model that it lists with no price for tokens.
                return None if found.model_price.input_mtok is None else float(found.total_price)
        return None


def _consistent(tokens: Tokens) -> Tokens:
    """Return counts of which none is negative and no part exceeds its whole. A server can report anything."""
    whole = max(tokens.input, 0)
    cached = min(max(tokens.cached, 0), whole)
    written = min(max(tokens.cache_written, tokens.cache_written_1h, 0), whole - cached)
    return Tokens(
        input=whole,
        output=max(tokens.output, 0),
        cached=cached,
        cache_written=written,
        cache_written_1h=min(max(tokens.cache_written_1h, 0), written),
    )


def _at(price: Price, tokens: Tokens) -> float:
    """Return the dollars that these tokens cost at a price that the user gave."""
    tokens = _consistent(tokens)
    for_cached = price.input if price.cached is None else price.cached
    inward = (tokens.input - tokens.cached) * price.input + tokens.cached * for_cached
    return round((inward + tokens.output * price.output) / 1e6, 12)


def _costing(row: Row, whole: float | None, paid: float | None) -> Row:
    usage, borrowed = row.usage, row.borrowed
    if borrowed:
        borrowed = borrowed.model_copy(update={"paid": borrowed.paid.model_copy(update={"cost": paid})})
    return row.model_copy(
        update={"usage": usage and usage.model_copy(update={"cost": whole}), "borrowed": borrowed}
    )


def prices_of(side: Side) -> Prices:
    endpoint = side.model.endpoint
    if endpoint is None or endpoint.is_local or side.model.has_digest:
        return Prices(None, side.price)
    return Prices(endpoint.base, side.price)


def check_priced(limits: Limits, trials: Sequence[Trial]) -> None:
    """--max-cost needs a price for each model that these trials would pay for."""
    for side in {trial.side.name: trial.side for trial in trials}.values() if limits.cost else ():
        if not (side.model.is_oracle or prices_of(side).knows(side.model.name)):
            raise UsageError(f"--max-cost: the price of {one_line(side.model.name)} is unknown. {GIVE_PRICE}")
