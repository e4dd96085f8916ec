"""Which prices apply to a side, and what its trials cost at --price. No trial's key holds a price.

`trials/price_list.py` looks up the prices that the user did not give.
"""

from dataclasses import dataclass

from panebench.models.endpoint import ORACLE
from panebench.plan.options import Price
from panebench.plan.sides import Side
from panebench.results.record import Row, Usage
from panebench.results.transcript import Tokens


@dataclass(frozen=True)
class Prices:
    url: str | None  # the server whose listed prices apply. None: the list does not apply
    given: Price | None = None

    def repriced(self, row: Row) -> Row:
        """Return a stored row with the cost that this run shows: at --price, as stored, or none."""
        if not row.usage or row.model == ORACLE or (not self.given and (self.url or row.usage.cost is None)):
            return row
        paid = self._given_cost(row.borrowed.paid) if row.borrowed else None
        return with_costs(row, self._given_cost(row.usage), paid)

    def _given_cost(self, usage: Usage) -> float | None:
        """Return the cost of that usage at --price, or None if the price or the tokens are unknown."""
        if not self.given or usage.input_tokens is None or usage.output_tokens is None:
            return None
        tokens = Tokens(input=usage.input_tokens, output=usage.output_tokens, cached=usage.cached_tokens or 0)
        return cost_at(self.given, tokens)


def prices_of(side: Side) -> Prices:
    """Return a side's prices. Local models have no listed price, though hosts charge for the same names."""
    endpoint = side.model.endpoint
    if endpoint is None or endpoint.is_local or side.model.has_digest:
        return Prices(None, side.price)
    return Prices(endpoint.base, side.price)


def clamp_tokens(tokens: Tokens) -> Tokens:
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


def cost_at(price: Price, tokens: Tokens) -> float:
    """Return the dollars that these tokens cost at a price that the user gave."""
    tokens = clamp_tokens(tokens)
    for_cached = price.input if price.cached is None else price.cached
    input_cost = (tokens.input - tokens.cached) * price.input + tokens.cached * for_cached
    return round((input_cost + tokens.output * price.output) / 1e6, 12)


def with_costs(row: Row, whole: float | None, paid: float | None) -> Row:
    """Return the row with the cost of all its calls, and with that of the calls that it did not borrow."""
    usage = row.usage and row.usage.model_copy(update={"cost": whole})
    borrowed = row.borrowed
    if borrowed:
        borrowed = borrowed.model_copy(update={"paid": borrowed.paid.model_copy(update={"cost": paid})})
    return row.model_copy(update={"usage": usage, "borrowed": borrowed})
