"""`probe`: shows what a profile's patterns find in a pane. It only looks, and never types."""

import sys
import time

from panebench import stopping
from panebench.agents.agent import load_agent
from panebench.engine.calls import warn
from panebench.errors import UsageError
from panebench.flags import Call
from panebench.models.model import DEFAULT_MODEL
from panebench.plan.options import Attachment
from panebench.terminal.pane import Pane
from panebench.terminal.screen import Pattern, Screen, Signs
from panebench.terminal.tmux import find_pane
from panebench.text import one_line

_BETWEEN_LOOKS = 0.02


def probe(call: Call) -> int:
    get, default = call.values.get, Attachment()
    agents, models = get("agent", ("hack-house",)), get("model", (DEFAULT_MODEL,))
    if len(agents) > 1 or len(models) > 1:
        raise UsageError("probe looks at one pane. Give one --agent and one --model.")
    agent = load_agent(agents[0])
    warn(agent.warnings)
    signs = agent.profile.signs(
        {
            "model": models[0],
            "container": get("container", default.container),
            "user": get("user", ""),
            "workdir": "/root",
            "here": str(agent.folder),
        }
    )
    target = get("target", default.target)
    with Pane(find_pane(get("tmux_socket"), target)) as pane:
        print(one_line(f"agent {agent.name} · model {models[0]} · pane {target}"))
        if get("once"):
            print(_account(signs, pane.look()))
            return 0
        if sys.stdout.isatty():
            print("Each change is printed. Ctrl-C ends.")
        _follow(pane, signs)
    return 0


def _follow(pane: Pane, signs: Signs) -> None:
    """A log and not a redrawn page, so a state that lasted a moment can still be read."""
    start, shown = time.monotonic(), None
    while True:
        screen = pane.look()
        if (gist := _gist(signs, screen)) != shown:
            print(f"\nat {time.monotonic() - start:.2f} s\n{_account(signs, screen)}")
            shown = gist
        if screen.dead:
            return
        if pane.wait(stopping.POLL):
            stopping.sleep(_BETWEEN_LOOKS)


def _patterns(signs: Signs) -> dict[str, Pattern]:
    names = ("idle", "busy", "input", "online", "done", "summary")
    patterns = {name: pattern for name in names if (pattern := getattr(signs, name))}
    patterns |= {f"errors {n}": fault.pattern for n, fault in enumerate(signs.errors, 1)}
    return patterns | {f"dialogs {n}": dialog.pattern for n, dialog in enumerate(signs.dialogs, 1)}


def _gist(signs: Signs, screen: Screen) -> object:
    """What counts as a change. A spinner's next frame does not."""
    counts = [len(pattern.hits(screen)) for pattern in _patterns(signs).values()]
    messages = [hit.text for hit in signs.done.hits(screen)] if signs.done else []
    return signs.state(screen), counts, messages, signs.box(screen)


def _account(signs: Signs, screen: Screen) -> str:
    lines = [f"state: {signs.state(screen)}{'' if signs.is_online(screen) else ', model not online'}"]
    for name, pattern in _patterns(signs).items():
        if not (hits := pattern.hits(screen)):
            lines.append(f"  {name:<11}no")
            continue
        where = "the title" if pattern.in_title else f"row {hits[-1].row + 1}"
        where += f" (last of {len(hits)})" if len(hits) > 1 else ""
        text = hits[-1].group if name in ("input", "summary") else hits[-1].text
        lines.append(f'  {name:<11}yes  {where}: "{one_line(text, 70)}"')
    return "\n".join(lines)
