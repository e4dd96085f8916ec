"""The oracle: a stand-in model that answers any prompt by running one given command."""

import json
import secrets
from collections.abc import Mapping
from typing import Any

from panebench.sandbox.snippets import format_exports


def as_command(snippet: str, variables: Mapping[str, str]) -> str:
    """Return a command that runs a snippet as we would: under `sh -e`, with nothing on its standard input."""
    end = f"END_{secrets.token_hex(4)}"
    return f"{format_exports(variables)}sh -ec 'eval \"$(cat)\"' sh <<'{end}'\n{snippet.rstrip()}\n{end}"


def answer(command: str, timeout: float, request: Any, *, says_output: bool = False) -> dict[str, Any]:
    """Return a chat completion that calls `run_shell` with the command, or ends the turn once it has run.

    With `says_output`, the closing message is what the command printed.
    """
    try:
        offered = [tool["function"]["name"] for tool in request["tools"]]
        has_run = request["messages"][-1]["role"] == "tool"
    except (LookupError, TypeError):
        offered, has_run = [], False
    if "run_shell" not in offered or request.get("stream"):
        raise LookupError(
            "the oracle needs the built-in agent's run_shell tool. Use it with --agent builtin."
        )
    message: dict[str, Any] = {"role": "assistant", "content": "Played the task's solution."}
    if has_run and says_output:
        message["content"] = request["messages"][-1]["content"].rpartition("\n")[0]  # less the exit status
    if not has_run:
        arguments = json.dumps({"command": command, "timeout": 2 * timeout})
        function = {"name": "run_shell", "arguments": arguments}
        message |= {"content": "", "tool_calls": [{"id": "call_0", "type": "function", "function": function}]}
    reason = "stop" if has_run else "tool_calls"
    return {"choices": [{"index": 0, "message": message, "finish_reason": reason}]}
