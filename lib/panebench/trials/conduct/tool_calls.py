"""Turns a model's tool call into an action, and tells from the agent's report whether it was carried out."""

import re
import shlex
from collections.abc import Sequence

from panebench.agents.action_formats import TOOL_REPORTS, ToolReports
from panebench.gateway.shell_tool import COMMAND_LIST, USUAL_ARGUMENTS, USUAL_TOOL
from panebench.results.transcript import Call
from panebench.trials.conduct.action import Action

_ABORTED = re.compile("|".join(pattern for agent in TOOL_REPORTS for pattern in agent.aborted))
_PROOFS = {tool: pattern for agent in TOOL_REPORTS for tool, pattern in agent.proofs.items()}
_FAILED = re.compile(r"\W*(?:error|failed|could not|\w+ verification failed|no changes)", re.IGNORECASE)
_WRITES = re.compile(
    r"(?!todo|write_(?:stdin|todos)).*(?:edit|write|patch|replace|save|append)|create$", re.IGNORECASE
)
_RUNS_CODE = re.compile(r"code|script|repl\b|python|stdin|tmux|^(?:py|gh|tool_call)$", re.IGNORECASE)
_ONLY_READS = re.compile(
    r"(?:read|view|list|ls|glob|grep|search|find|(?:google_)?web|todo|write_todos|update_(?:plan|topic|goal)"
    r"|tool_?search|(?:activate_)?skill|(?:invoke_)?agent$|task$)",  # a sub-agent's own calls are seen
    re.IGNORECASE,
)
_PATH_ARGUMENTS = ("path", "file_path", "filePath", "notebook_path")
_PATCHED = re.compile(r"^\*\*\* (?:\w+ File|Move to): (.+)$", re.MULTILINE)


def is_silent(output: str | None) -> bool:
    """Return whether the agent gave no report, or one that does not say if the call was started."""
    return output is None or bool(_ABORTED.match(output))


def has_failed(output: str) -> bool:
    """Return whether the report of a tool that is no shell begins like an error."""
    return bool(_FAILED.match(output))


def read_tool_call(call: Call, output: str | None, if_silent: bool | None, shell_tool: str) -> Action:
    """Return a call's action. `if_silent` is whether it ran, in case no report tells."""
    values = call.parse_arguments()
    texts = [value for value in values.values() if isinstance(value, str)]
    ran = if_silent if output is None or is_silent(output) else _ran_by_report(call.name, output)
    if call.name == shell_tool or USUAL_TOOL.fullmatch(call.name):
        given = next((values[name] for name in USUAL_ARGUMENTS if name in values), None)
        if isinstance(given, list) and given is values.get(COMMAND_LIST):
            given = _join_commands(given)
        if script := _as_script(given or (next(iter(texts), None) if call.name == shell_tool else None)):
            return Action(call.name, ran, script, arguments=call.arguments, output=output or "")
        if "raw" in values and not ran:  # no agent runs arguments that are not JSON
            return Action(call.name, False)
    paths = [path for name in _PATH_ARGUMENTS if isinstance(path := values.get(name), str)]
    paths += _PATCHED.findall("\n".join(texts))
    runs_code = call.name == shell_tool or USUAL_TOOL.fullmatch(call.name) or values.keys() & USUAL_ARGUMENTS
    text = "\n".join(texts) if len(texts) == len(values) else "\n".join([*texts, call.arguments])
    return other_action(call.name, ran, text, output or "", paths, runs_code=bool(runs_code))


def other_action(
    tool: str, ran: bool | None, text: str, output: str, paths: list[str], *, runs_code: bool = False
) -> Action:
    """Return the action of a tool that is no shell. `text` is what it was given, which names these paths."""
    if _WRITES.match(tool):
        is_certain = bool(paths) and not has_failed(output)
        written = tuple(paths) if is_certain else ()
        return Action(tool, ran, arguments=text, output=output, written=written, may_write=not is_certain)
    only_reads = bool(_ONLY_READS.match(tool))
    code = text if not only_reads and (runs_code or _RUNS_CODE.search(tool)) else ""
    return Action(tool, ran, code=code, arguments=text, output=output, may_write=not only_reads)


def _ran_by_report(tool: str, output: str) -> bool | None:
    """Return whether the agent carried a call out, by what it told the model."""
    owners = [agent for agent in TOOL_REPORTS if tool in agent.shells]
    if _is_refusal(output, owners or TOOL_REPORTS):
        return False
    if proof := _PROOFS.get(tool):
        return True if re.search(proof, output, re.MULTILINE) else None
    # Another agent's words are the command's own output, or those of a hook or an unknown agent.
    return None if _is_refusal(output, TOOL_REPORTS) else True


def _is_refusal(output: str, agents: Sequence[ToolReports]) -> bool:
    """Return whether a report begins as one of these agents refuses a call."""
    refusals = "|".join(pattern for agent in agents for pattern in agent.refused)
    return bool(re.match(rf"(?:<untrusted_context>\s*|Error: )?(?:{refusals})", output))


def _join_commands(commands: Sequence[object]) -> str:
    """Return a list of commands as one script. Each is text, or a program with its `args`."""
    lines = []
    for command in commands:
        if isinstance(command, dict):
            program, arguments = command.get("command"), command.get("args")
            lines.append(_as_script([program, *arguments] if isinstance(arguments, list) else program))
        else:
            lines.append(_as_script(command))
    return "\n".join(lines) if all(lines) else ""


def _as_script(command: object) -> str:
    """Return a shell tool's command, which is text or a list of words. Anything else is none."""
    if isinstance(command, list) and all(isinstance(word, str) for word in command):
        return shlex.join(command)
    return command if isinstance(command, str) else ""
