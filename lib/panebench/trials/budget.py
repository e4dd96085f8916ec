"""Enforces --max-cost and --max-tokens: counts each model call, and says when no more may be made."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from panebench.errors import RigError
from panebench.gateway.call_log import Meter
from panebench.models.endpoint import ORACLE
from panebench.plan.options import Limits, Prices
from panebench.plan.sides import Side
from panebench.results.transcript import Tokens
from panebench.text import one_line
from panebench.trials.price_list import GIVE_PRICE, call_cost, is_priced
from panebench.values import Value

_GO_ON = "Run again to go on; graded trials are kept."


class Spending(Value):
    """What one process has spent."""

    tokens: int = 0
    cost: float = 0.0
    unpriced: str | None = None  # a model whose calls are missing from the cost


class Budget:
    """A run's limits. On a cluster, `share` publishes this process's spending and returns that of all."""

    def __init__(
        self, limits: Limits, share: Callable[[Spending], Sequence[Spending]] = lambda own: [own]
    ) -> None:
        self._limits = limits
        self._share = share
        self._own = Spending()
        self._reason: str | None = None
        self._lock = threading.Lock()

    def meter_for(self, side: Side) -> Meter:
        """Return the meter through which the gateway charges a side's calls, at that side's prices."""
        prices = side.prices
        if self._limits.cost is not None:
            is_priced(prices, "")  # loads the price list now, and not on the gateway's thread
        return _Meter(self, prices)

    def add(self, model: str, tokens: Tokens, prices: Prices) -> None:
        """Charge one model call."""
        if not self._limits.flags or model == ORACLE:
            return
        with self._lock:
            own = self._own
            cost = 0.0 if self._limits.cost is None else call_cost(prices, model, tokens)
            self._own = Spending(
                tokens=own.tokens + max(tokens.input, 0) + max(tokens.output, 0),
                cost=own.cost + (cost or 0.0),
                unpriced=one_line(model, 100) if cost is None else own.unpriced,
            )
        self.exhausted()  # which tells the other workers

    def exhausted(self) -> str | None:
        """Return why no more model calls may be made, if so. Once there is a reason, it stays."""
        with self._lock:
            if self._limits.flags and not self._reason:
                try:
                    self._reason = _reason_to_stop(self._limits, self._share(self._own))
                except RigError as error:
                    self._reason = f"{' and '.join(self._limits.flags)} cannot be kept: {error}"
            return self._reason


def _reason_to_stop(limits: Limits, spent: Sequence[Spending]) -> str | None:
    """Return which limit the processes have reached together, or why their cost cannot be counted."""
    if limits.tokens is not None and sum(one.tokens for one in spent) >= limits.tokens:
        return f"the run reached --max-tokens {limits.tokens}. {_GO_ON}"
    if limits.cost is not None and round(sum(one.cost for one in spent), 12) >= limits.cost:
        return f"the run reached --max-cost {f'{limits.cost:.12f}'.rstrip('0').rstrip('.')}. {_GO_ON}"
    for model in (one.unpriced for one in spent if one.unpriced is not None):
        return f'--max-cost cannot count the calls to "{model}", whose price is unknown. {GIVE_PRICE}'
    return None


@dataclass(frozen=True)
class _Meter(Meter):
    """Charges one side's calls to the run's budget."""

    budget: Budget
    prices: Prices

    def exhausted(self) -> str | None:
        return self.budget.exhausted()

    def add(self, model: str, tokens: Tokens) -> None:
        self.budget.add(model, tokens, self.prices)
