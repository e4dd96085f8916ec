"""From a command's flags to what the user asked for."""

import dataclasses
import os
import sys
from collections.abc import Iterable, Mapping

from panebench.commands.call import Call
from panebench.commands.table import COMMANDS
from panebench.decide.settings import DecideSettings
from panebench.errors import UsageError
from panebench.host import keys
from panebench.models.endpoint import ORACLE, Endpoint, choose_key_env
from panebench.plan.options import Attachment, Limits, Options, Price
from panebench.specs.suite import Selection
from panebench.text import printable


def selection_of(call: Call) -> Selection:
    return Selection(
        ids=tuple(part for operand in call.operands for part in operand.split(",") if part),
        only=call.only,
        tiers=call.tier,
        categories=call.category,
        tags=call.tag,
        no_net=call.no_net,
        other_words=tuple(COMMANDS),
    )


def options_of(call: Call) -> Options:
    if call.results.exists() and not call.results.is_dir():
        raise UsageError(f"--results {call.results} is not a folder.")
    _check_together(call)
    return Options(
        suite=call.suite,
        selection=selection_of(call),
        models=call.model,
        endpoint=_endpoint_of(call),
        key_env=call.key_env,
        needs_keys=_needs_keys(call),
        model_id=call.model_id,
        agents=call.agent,
        sides=call.sides,
        harness=call.harness,
        attachment=attachment_of(call),
        repeats=1 if call.decide or call.replay else call.repeats or 1,
        timeout=call.timeout,
        jobs=call.process,
        cluster=call.cluster,
        image=call.image,
        results=call.results,
        price=Price(*call.price) if call.price else None,
        limits=Limits(call.max_cost, call.max_tokens),
        deciding=DecideSettings(call.margin, call.max_trials, call.seed, not call.no_share)
        if call.decide
        else None,
        replay=call.replay,
    )


def _check_together(call: Call) -> None:
    if call.decide and "repeats" in call.typed:
        raise UsageError(
            "--decide finds the number of trials itself. Leave out --repeats, or use --max-trials."
        )
    if call.decide and call.min_pass:
        raise UsageError(
            "--decide stops by its results, so its rates fit no gate. Give --min-pass 0, or none."
        )
    if call.decide and call.replay:
        raise UsageError("--replay asks no model, so it gives no verdict. Leave out --decide.")
    for name in ("margin", "max_trials", "seed", "no_share") if not call.decide else ():
        if name in call.typed:
            raise UsageError(f"--{name.replace('_', '-')} needs --decide.")


def _needs_keys(call: Call) -> bool:
    """Whether this process may ask a model server. On a cluster, each worker reads its own keys."""
    is_oracle = call.model == (ORACLE,) and not call.sides
    return not (call.cluster or call.replay or is_oracle or call.name in ("images", "audit", "prune"))


def with_own_key(call: Call, configured: Iterable[Mapping[str, object]]) -> Call:
    """Drop a key_env that was named for another server than the one that the call asks."""
    if not (call.url and call.key_env) or "key_env" in call.typed:
        return call
    exported = {"url": os.environ.get("PANEBENCH_URL"), "key_env": os.environ.get("PANEBENCH_KEY_ENV")}
    typed = {"url": call.url if "url" in call.typed else None}
    layers: list[Mapping[str, object]] = [typed, exported, *configured]
    stated = [(_text(layer.get("url")), _text(layer.get("key_env"))) for layer in layers]
    if not any(key_env for _, key_env in stated):
        return call
    keys.hide_variable(call.key_env)  # it holds a key all the same
    return dataclasses.replace(call, key_env=choose_key_env(stated))


def _text(value: object) -> str | None:
    return value.strip() if isinstance(value, str) else None


def _endpoint_of(call: Call) -> Endpoint | None:
    needs_key = _needs_keys(call)
    if call.key_env:
        keys.read(call.key_env, required=needs_key)
    return Endpoint.at(call.url, call.key_env, needs_key=needs_key) if call.url else None


def attachment_of(call: Call) -> Attachment | None:
    if not (call.target or call.container or call.tmux_socket or call.user):
        return None
    usual = Attachment()
    return Attachment(
        call.target or usual.target, call.container or usual.container, call.tmux_socket, call.user or ""
    )


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"warning: {printable(warning)}", file=sys.stderr)
