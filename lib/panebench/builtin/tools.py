"""The agent's three tools, which act in the container, and the search for calls in a model's plain text."""

import ast
import json
import posixpath
import re
from shlex import quote
from typing import Any

from panebench.builtin.chat import ToolCall
from panebench.sandbox.container import Container
from panebench.sandbox.snippets import Snippet

COMMAND_SECONDS = 60
_SHOWN_CHARACTERS = 2000

_BLOCK = re.compile(r"```([\w+-]*)[ \t]*\n(.*?)```", re.DOTALL)
_SHELLS = ("", "sh", "bash", "shell", "console", "zsh")

_TOOLS = {
    "run_shell": ("Run a shell command, and get its output and exit status.", ("command",)),
    "write_file": ("Create or replace a text file.", ("path", "content")),
    "read_file": ("Read a text file.", ("path",)),
}
_PARAMETERS = {name: parameters for name, (_, parameters) in _TOOLS.items()}
SCHEMAS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": description,
            "parameters": {
                "type": "object",
                "properties": {parameter: {"type": "string"} for parameter in parameters},
                "required": list(parameters),
            },
        },
    }
    for name, (description, parameters) in _TOOLS.items()
]


class BadCall(Exception):
    """The model called a tool wrongly. It gets the message as the call's result."""


def parse_arguments(name: str, arguments: str) -> dict[str, Any]:
    """Return a call's arguments, or raise BadCall if they do not fit the tool."""
    if name not in _TOOLS:
        raise BadCall(f"There is no tool {name}. Use one of: {', '.join(_TOOLS)}.")
    try:
        values = json.loads(arguments)
    except (ValueError, RecursionError):
        values = None
    if not isinstance(values, dict) or not all(isinstance(values.get(key), str) for key in _PARAMETERS[name]):
        raise BadCall(f"{name} takes a JSON object with the strings: {', '.join(_PARAMETERS[name])}.")
    if any("\0" in values[key] for key in _PARAMETERS[name]):
        raise BadCall("The arguments cannot hold a NUL character.")
    return values


def execute(container: Container, workdir: str, name: str, values: dict[str, Any]) -> str:
    """Run a tool in the container, and return its output and exit status as text for the model."""
    if name == "run_shell":
        # A workdir that is gone is not made again, since that may be the task. In /, `rm *` would do harm.
        note = quote(f"[{workdir} is gone, so this ran in an empty folder]")
        script = f'cd {quote(workdir)} 2>/dev/null || {{ echo {note}; cd "$(mktemp -d || echo /proc)"; }}\n'
        # Models write bash, and expect it to go on after a failed command.
        shell = '"$(command -v bash || echo sh)"'
        script += f"printf %s {quote(values['command'])} | {shell} -c 'eval \"$(cat)\"' sh"
    elif name == "write_file":
        path = _shell_path(workdir, values["path"])
        script = f'mkdir -p -- "$(dirname -- {path})"; printf %s {quote(values["content"])} > {path}'
    else:
        script = f"cat -- {_shell_path(workdir, values['path'])}"
    # The oracle asks for the task's whole time, since a solution is one command.
    asked = values.get("timeout")
    seconds = min(asked, 24 * 3600) if isinstance(asked, int | float) and asked > 0 else COMMAND_SECONDS
    (outcome,) = container.run([Snippet(name, script, seconds)])
    output = outcome.output.rstrip("\n")
    if len(output) > _SHOWN_CHARACTERS:
        half = _SHOWN_CHARACTERS // 2
        output = f"{output[:half]}\n[… cut …]\n{output[-half:]}"
    ending = f"stopped after {seconds:g} s" if outcome.status is None else f"exit status {outcome.status}"
    return f"{output}\n[{ending}]".lstrip("\n")


def _shell_path(workdir: str, path: str) -> str:
    """Return a path that the model gave as one shell word, relative to `workdir` or to ~."""
    return f'"$HOME"/{quote(path[2:])}' if path.startswith("~/") else quote(posixpath.join(workdir, path))


def _text_call(name: str, values: object) -> ToolCall:
    """Make the tool call for an action that the model wrote as text."""
    return ToolCall("call_text", name, values if isinstance(values, str) else json.dumps(values))


def find_shell_block(text: str) -> ToolCall | None:
    """Return the first fenced shell block in the text as a call of run_shell."""
    for language, body in _BLOCK.findall(text):
        if language.lower() in _SHELLS and body.strip():
            return _text_call("run_shell", {"command": body.strip("\n")})
    return None


def find_call_in_text(text: str) -> ToolCall | None:
    """Find a call written as JSON, as `run_shell("…")`, as a fenced block, or alone in backticks."""
    for start in re.finditer(r'\{\s*"', text):
        try:
            found = json.JSONDecoder().raw_decode(text, start.start())[0]
        except (ValueError, RecursionError):
            continue
        if found.get("name") in list(_TOOLS):  # the name may be unhashable
            return _text_call(found["name"], found.get("arguments", found.get("parameters")))
    for start in re.finditer(rf"\b({'|'.join(_TOOLS)})\(", text):
        for end in list(re.finditer(r"\)", text[start.start() :]))[:50]:
            if call := _parse_python_call(start[1], text[start.start() :][: end.end()]):
                return call
    if call := find_shell_block(text):
        return call
    alone = re.search(r"^\s*(?:\$ (.+)|`{1,3}(?:(?:ba)?sh )?([^`\n]+)`{1,3})\s*$", text, re.MULTILINE)
    return _text_call("run_shell", {"command": alone[1] or alone[2]}) if alone else None


def _parse_python_call(name: str, source: str) -> ToolCall | None:
    """Parse a call such as `run_shell(command='ls')`. Return None if the source is anything else."""
    try:
        node = ast.parse(source, mode="eval").body
        if not isinstance(node, ast.Call):
            return None
        values = dict(zip(_PARAMETERS[name], map(ast.literal_eval, node.args), strict=False))
        values |= {str(word.arg): ast.literal_eval(word.value) for word in node.keywords}
        return _text_call(name, values)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None
