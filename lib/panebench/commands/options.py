"""Turns a command's arguments into the `Options` that a plan is made from."""

import sys
from collections.abc import Iterable
from pathlib import Path

from panebench.analysis.measures import COST, PASS, TIME
from panebench.commands.args import PlanArgs, ProbeArgs, RunArgs, SelectionArgs
from panebench.commands.registry import COMMANDS
from panebench.decide.settings import DecideSettings
from panebench.errors import UsageError
from panebench.host import keys
from panebench.models.endpoint import ORACLE, Endpoint
from panebench.plan.options import Attachment, Limits, Options, Price, Selection
from panebench.text import printable


def selection_of(args: SelectionArgs) -> Selection:
    return Selection(
        ids=tuple(part for operand in args.operands for part in operand.split(",") if part),
        only=args.only,
        tiers=args.tier,
        categories=args.category,
        tags=args.tag,
        no_net=args.no_net,
        other_words=tuple(COMMANDS),
    )


def options_of(args: PlanArgs) -> Options:
    """Check that the flags fit together, read the server's key, and return the options."""
    check_store_folder(args.results)
    run = args if isinstance(args, RunArgs) else RunArgs(args.name)
    _check_decide_flags(run)
    # Only a process that may ask a model server needs its key. On a cluster, each worker reads its own.
    is_oracle = args.model == (ORACLE,) and not args.sides
    needs_keys = not (args.cluster or run.replay or is_oracle or args.name == "images")
    if args.key_env:
        keys.read(args.key_env, required=needs_keys)
    return Options(
        suite=args.suite,
        selection=selection_of(args),
        models=args.model,
        endpoint=Endpoint.at(args.url, args.key_env, needs_key=needs_keys) if args.url else None,
        key_env=args.key_env,
        needs_keys=needs_keys,
        model_id=args.model_id,
        agents=args.agent,
        configs=args.config,
        sides=args.sides,
        harness=args.harness,
        attachment=attachment_of(args),
        repeats=1 if run.decide or run.replay else args.repeats or 1,
        timeout=args.timeout,
        jobs=args.process,
        cluster=args.cluster,
        image=args.image,
        results=args.results,
        price=Price(*run.price) if run.price else None,
        limits=Limits(run.max_cost, run.max_tokens),
        deciding=_decide_settings_of(run) if run.decide else None,
        replay=run.replay,
    )


def _decide_settings_of(args: RunArgs) -> DecideSettings:
    """Return the settings of --decide."""
    on = tuple(dict.fromkeys(args.on)) or (PASS,)
    # Lent calls do not warm the server's prompt cache, so a borrower's own would be dearer and slower.
    shares = not (args.no_share or COST in on or TIME in on)
    return DecideSettings(on, args.margin, args.max_drop, args.max_trials, args.seed, shares)


def check_store_folder(results: Path) -> None:
    if results.exists() and not results.is_dir():
        raise UsageError(f"--results {results} is not a folder.")


def _check_decide_flags(args: RunArgs) -> None:
    """Refuse flags that conflict with --decide, and those that have no effect without it."""
    if not args.decide:
        for name in ("on", "margin", "max_drop", "max_trials", "seed", "no_share"):
            if name in args.typed:
                raise UsageError(f"--{name.replace('_', '-')} needs --decide.")
    elif "repeats" in args.typed:
        raise UsageError(
            "--decide finds the number of trials itself. Leave out --repeats, or use --max-trials."
        )
    elif args.min_pass:
        raise UsageError(
            "--min-pass cannot be used with --decide: stopping early biases the pass rate. "
            "Give --min-pass 0, or use --repeats for that gate."
        )
    elif args.replay:
        raise UsageError("--replay asks no model, so it gives no verdict. Leave out --decide.")


def attachment_of(args: PlanArgs | ProbeArgs) -> Attachment | None:
    """Return where the live agent is, or None if no flag asks for attach mode."""
    given = {name: getattr(args, name) for name in ("target", "container", "tmux_socket", "user")}
    stated = {name: value for name, value in given.items() if value}
    return Attachment(**stated) if stated else None


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"warning: {printable(warning)}", file=sys.stderr)
