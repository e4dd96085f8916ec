"""From a command's flags to what the user asked for."""

import sys
from pathlib import Path

from panebench.errors import UsageError
from panebench.flags import Call
from panebench.models.endpoint import Endpoint
from panebench.plan.options import Attachment, Options
from panebench.specs.selection import Selection
from panebench.text import printable


def options_of(call: Call) -> Options:
    get = call.values.get
    attaching = {
        name: get(name) for name in ("target", "container", "tmux_socket", "user") if name in call.values
    }
    results = Path(get("results", "results")).expanduser()
    if results.exists() and not results.is_dir():
        raise UsageError(f"--results {results} is not a folder.")
    return Options(
        suite=tuple(Path(path).expanduser() for path in get("suite", ("specs",))),
        selection=Selection(
            ids=tuple(part for operand in call.operands for part in operand.split(",") if part),
            only=get("only", ()),
            tiers=get("tier", ()),
            categories=get("category", ()),
            tags=get("tag", ()),
            no_net=get("no_net", False),
        ),
        models=get("model", ()),
        endpoint=Endpoint.at(call.values["url"]) if "url" in call.values else None,
        model_id=get("model_id"),
        agents=get("agent", ()),
        harness=get("harness", ()),
        attachment=Attachment(**attaching) if attaching else None,  # type: ignore[arg-type]
        repeats=get("repeats", 1),
        timeout=get("timeout"),
        jobs=get("process", 1),
        cluster=get("cluster"),
        image=get("image"),
        results=results,
    )


def warn(warnings: tuple[str, ...]) -> None:
    for warning in warnings:
        print(f"warning: {printable(warning)}", file=sys.stderr)
