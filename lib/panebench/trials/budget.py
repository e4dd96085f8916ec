"""--max-cost and --max-tokens: counts each call, and says when no more may be made."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from panebench.errors import RigError
from panebench.gateway.call_log import Meter, TokenUsage
from panebench.models.endpoint import ORACLE
from panebench.plan.options import Limits
from panebench.plan.prices import Prices, prices_of
from panebench.plan.sides import Side
from panebench.text import one_line
from panebench.trials.price_list import GIVE_PRICE, call_cost, is_priced
from panebench.values import Value

_GO_ON = "Run again to go on; graded trials are kept."


class Count(Value):
    """What one process has spent."""

    tokens: int = 0
    cost: float = 0.0
    unpriced: str | None = None  # a model whose calls are missing from the cost


Share = Callable[[Count], Sequence[Count]]  # publishes this process's count, and gives those of all


def reason_to_stop(limits: Limits, counts: Sequence[Count]) -> str | None:
    if limits.tokens is not None and sum(count.tokens for count in counts) >= limits.tokens:
        return f"the run reached --max-tokens {limits.tokens}. {_GO_ON}"
    if limits.cost is None:
        return None
    if round(sum(count.cost for count in counts), 12) >= limits.cost:
        return f"the run reached --max-cost {f'{limits.cost:.12f}'.rstrip('0').rstrip('.')}. {_GO_ON}"
    for model in (count.unpriced for count in counts if count.unpriced is not None):
        return f'--max-cost cannot count the calls to "{model}", whose price is unknown. {GIVE_PRICE}'
    return None


class Budget:
    def __init__(self, limits: Limits, share: Share = lambda own: [own]) -> None:
        self._limits, self._share = limits, share
        self._own = Count()
        self._reason: str | None = None
        self._lock = threading.Lock()

    def meter_for(self, side: Side) -> Meter:
        prices = prices_of(side)
        if self._limits.cost is not None:
            is_priced(prices, "")  # loads the price list now, and not on the gateway's thread
        return _Meter(self, prices)

    def exhausted(self) -> str | None:
        if not self._limits.flags:
            return None
        with self._lock:
            return self._settle()

    def add(self, spent: TokenUsage, prices: Prices) -> None:
        if not self._limits.flags or spent.model == ORACLE:
            return
        with self._lock:
            own, tokens = self._own, spent.tokens
            cost = 0.0 if self._limits.cost is None else call_cost(prices, spent.model, tokens)
            self._own = Count(
                tokens=own.tokens + max(tokens.input, 0) + max(tokens.output, 0),
                cost=own.cost + (cost or 0.0),
                unpriced=one_line(spent.model, 100) if cost is None else own.unpriced,
            )
            self._settle()

    def _settle(self) -> str | None:
        try:
            self._reason = self._reason or reason_to_stop(self._limits, self._share(self._own))
        except RigError as error:
            self._reason = f"{' and '.join(self._limits.flags)} cannot be kept: {error}"
        return self._reason


@dataclass(frozen=True)
class _Meter(Meter):
    budget: Budget
    prices: Prices

    def exhausted(self) -> str | None:
        return self.budget.exhausted()

    def add(self, spent: TokenUsage) -> None:
        self.budget.add(spent, self.prices)
