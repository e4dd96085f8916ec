"""`probe`: shows what a profile's patterns find in a pane. It only looks, and never types."""

import sys
import time

from panebench.agents.agent import load_agent
from panebench.commands.call import Call
from panebench.commands.options import attachment_of, warn
from panebench.errors import UsageError
from panebench.host import stopping
from panebench.models.model import DEFAULT_MODEL
from panebench.plan.options import Attachment
from panebench.terminal.addresses import find_pane
from panebench.terminal.pane import Pane
from panebench.terminal.screen import Pattern, Screen, ScreenRules
from panebench.text import one_line
from panebench.trials.redaction import redacted_line

_BETWEEN_LOOKS = 0.02


def main(call: Call) -> int:
    where = attachment_of(call) or Attachment()
    agents, models = call.agent or ("hack-house",), call.model or (DEFAULT_MODEL,)
    if len(agents) > 1 or len(models) > 1:
        raise UsageError("probe looks at one pane. Give one --agent and one --model.")
    agent = load_agent(agents[0])
    warn(agent.warnings)
    rules = agent.profile.rules(
        {
            "model": models[0],
            "container": where.container,
            "user": where.user,
            "workdir": "/root",
            **agent.folder_placeholders,
        }
    )
    with Pane(find_pane(where.tmux_socket, where.target)) as pane:
        print(one_line(f"agent {agent.name} · model {models[0]} · pane {where.target}"))
        if call.once:
            print(_account(rules, pane.capture()))
            return 0
        if sys.stdout.isatty():
            print("Each change is printed. Ctrl-C ends.")
        _follow(pane, rules)
    return 0


def _follow(pane: Pane, rules: ScreenRules) -> None:
    """A log and not a redrawn page, so a state that lasted a moment can still be read."""
    start, shown = time.monotonic(), None
    while True:
        screen = pane.capture()
        if (gist := _gist(rules, screen)) != shown:
            print(f"\nat {time.monotonic() - start:.2f} s\n{_account(rules, screen)}")
            shown = gist
        if screen.dead:
            return
        if pane.wait(stopping.POLL):
            stopping.sleep(_BETWEEN_LOOKS)


def _patterns(rules: ScreenRules) -> dict[str, Pattern]:
    names = ("idle", "busy", "input", "online", "done", "summary")
    patterns = {name: pattern for name in names if (pattern := getattr(rules, name))}
    patterns |= {"approval": rules.approval.pattern} if rules.approval else {}
    patterns |= {f"errors {n}": fault.pattern for n, fault in enumerate(rules.errors, 1)}
    return patterns | {f"dialogs {n}": dialog.pattern for n, dialog in enumerate(rules.dialogs, 1)}


def _gist(rules: ScreenRules, screen: Screen) -> object:
    """What counts as a change. A spinner's next frame does not."""
    counts = [len(pattern.hits(screen)) for pattern in _patterns(rules).values()]
    messages = [hit.text for hit in rules.done.hits(screen)] if rules.done else []
    return rules.state(screen), counts, messages, rules.input_text(screen)


def _account(rules: ScreenRules, screen: Screen) -> str:
    lines = [f"state: {rules.state(screen)}{'' if rules.is_online(screen) else ', model not online'}"]
    for name, pattern in _patterns(rules).items():
        if not (hits := pattern.hits(screen)):
            lines.append(f"  {name:<11}no")
            continue
        where = "the title" if pattern.in_title else f"row {hits[-1].row + 1}"
        where += f" (last of {len(hits)})" if len(hits) > 1 else ""
        text = hits[-1].group if name in ("input", "summary") else hits[-1].text
        lines.append(f'  {name:<11}yes  {where}: "{redacted_line(text, (), 70)}"')
    return "\n".join(lines)
