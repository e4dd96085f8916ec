"""`compare` and `report`, which work from run records alone."""

from pathlib import Path

from panebench.engine.console import Output
from panebench.flags import Call
from panebench.reports import commands
from panebench.results.store import Store


def compare(call: Call) -> int:
    return commands.compare(
        [Path(operand) for operand in call.operands],
        as_json=call.values.get("json", False),
        max_drop=call.values.get("max_drop"),
        console=Output(),
    )


def report(call: Call) -> int:
    paths = [Path(operand) for operand in call.operands]
    # A record most often lies in its own store.
    roots = dict.fromkeys([Path(call.values.get("results", "results")), *(path.parent for path in paths)])
    stores = [Store(root) for root in roots]
    html, markdown, junit = (
        Path(call.values[name]) if name in call.values else None for name in ("html", "markdown", "junit")
    )
    return commands.report(
        paths,
        html=html,
        markdown=markdown,
        junit=junit,
        attached_replays=call.values.get("attached_replays", False),
        recording=lambda row: next(filter(None, (store.recording(row) for store in stores)), None),
        console=Output(),
    )
