"""Decides whether the agent used a skill, an MCP server or a tool of some name. Pure."""

import re
from collections.abc import Mapping, Sequence

from panebench.results.record import Exposure
from panebench.text import one_line
from panebench.trials.conduct.action import Action
from panebench.trials.conduct.tool_calls import has_failed
from panebench.trials.judging import Verdict
from panebench.values import FileRole

_LOADS_A_SKILL = re.compile(r"(?:activate_)?skills?", re.IGNORECASE)


def find_use(name: str, actions: Sequence[Action], exposure: Mapping[str, Exposure]) -> Verdict:
    """Say whether it was used. `exposure` knows the side's own files, and the actions show any others."""
    shown = one_line(name, 120)
    for item in (name, f"{FileRole.SKILL} {name}"):
        if exposure.get(item) == "used":
            return Verdict(True, f"the text of {one_line(item, 120)} reached the model")
    server = exposure.get(f"{FileRole.SERVER} {name}")
    calls = [action for action in actions if _calls(action, name, is_server=bool(server))]
    calls += [action for action in actions if _loads_skill(action, name)]
    if done := [action for action in calls if action.ran]:
        return Verdict(True, f"it called {one_line(done[0].tool, 120)}")
    if any(action.ran is None for action in calls):
        return Verdict(None, f"the model asked for {shown}, and nothing says whether that was carried out")
    if calls:
        return Verdict(False, f"the model asked for {shown}, which was denied or not carried out")
    if any(not action.tool and name in action.arguments for action in actions):
        return Verdict(None, f"a reply names {shown}, and we do not know how this agent reads its replies")
    # Some agents put only a server's name before its tools', and we know only the side's servers.
    unfamiliar = (action for action in actions if action.may_write and action.ran is not False)
    if guess := next((action for action in unfamiliar if _calls(action, name, is_server=True)), None):
        return Verdict(None, f"{one_line(guess.tool, 120)} may or may not be a tool of an MCP server {shown}")
    state = server or exposure.get(f"{FileRole.SKILL} {name}") or exposure.get(name)
    if state == "offered":
        return Verdict(False, f"{shown} was offered to the model, and not used")
    return Verdict(False, f"it used no skill, MCP server or tool named {shown}")


def _calls(action: Action, name: str, *, is_server: bool) -> bool:
    """Return whether the action calls that tool, or a tool of that MCP server, directly or from a program."""
    word = re.sub(r"[\W_]", "[-_.]", name)  # agents replace the punctuation in a name
    forms = [word, f"mcp__{word}__.+", f"mcp__.+__{word}", f"mcp_{word}[_.].+", f"mcp_[^_]+_{word}"]
    forms += [rf"{word}\..+", rf".+\.{word}", *([f"{word}[-_].+"] if is_server else [])]
    tools = [action.tool, *re.findall(r"""\btools(?:\.|\[["'])([\w.-]+)""", action.code)]
    return any(re.fullmatch("|".join(forms), tool, re.IGNORECASE) for tool in tools)


def _loads_skill(action: Action, name: str) -> bool:
    """Return whether the action got that skill's text: by the agent's tool for skills, or by reading it."""
    if _LOADS_A_SKILL.fullmatch(action.tool):
        is_missing = has_failed(action.output) or "not found" in action.output[:200]
        return name in action.arguments.split("\n") and not is_missing
    has_front_matter = re.search(rf"""\bname: *["']?{re.escape(name)}(?![\w-])""", action.output)
    return f"{name}/SKILL.md" in action.arguments and bool(has_front_matter)
