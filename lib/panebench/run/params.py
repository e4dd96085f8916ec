"""Refuses a side whose params would have no effect, before any trial."""

from panebench.errors import UsageError
from panebench.gateway.apis import APIS
from panebench.gateway.params import server_kind, why_always_ignored
from panebench.plan.request import Request
from panebench.plan.sides import Side


def check_params(request: Request) -> None:
    """Raise `UsageError` for a param that the side's server is known to ignore."""
    for side in () if request.recording else request.sides:
        api = next((api for api in APIS if side.agent.profile.api == api.NAME), None)
        if reason := why_always_ignored(side.params, server_kind(side.model), api):
            raise refusal(side, reason)


def refusal(side: Side, reason: str) -> UsageError:
    return UsageError(f"side {side.name}: {reason}")
