"""The agent's three tools, each carried out in the container."""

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

_TOOLS = {
    "run_shell": ("Run a shell command, and get its output and exit status.", ("command",)),
    "write_file": ("Create or replace a text file.", ("path", "content")),
    "read_file": ("Read a text file.", ("path",)),
}
NAMES = tuple(_TOOLS)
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


def parameters(name: str) -> tuple[str, ...]:
    return _TOOLS[name][1]


class BadCall(Exception):
    """The model's mistake, which it is told of."""


def parse(name: str, arguments: str) -> dict[str, Any]:
    if name not in _TOOLS:
        raise BadCall(f"There is no tool {name}. Use one of: {', '.join(NAMES)}.")
    try:
        values = json.loads(arguments)
    except (ValueError, RecursionError):
        values = None
    if not isinstance(values, dict) or not all(isinstance(values.get(key), str) for key in parameters(name)):
        raise BadCall(f"{name} takes a JSON object with the strings: {', '.join(parameters(name))}.")
    if any("\0" in values[key] for key in parameters(name)):
        raise BadCall("The arguments cannot hold a NUL character.")
    return values


def carry_out(container: Container, workdir: str, name: str, values: dict[str, Any]) -> str:
    """What to tell the model."""
    if name == "run_shell":
        # Models write bash, and expect it to go on after a failed command.
        shell = '"$(command -v bash || echo sh)"'
        script = f"{_enter(workdir)}\nprintf %s {quote(values['command'])} | {shell} -c 'eval \"$(cat)\"' sh"
    elif name == "write_file":
        path = _path(workdir, values["path"])
        script = f'mkdir -p -- "$(dirname -- {path})"; printf %s {quote(values["content"])} > {path}'
    else:
        script = f"cat -- {_path(workdir, values['path'])}"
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


def _enter(workdir: str) -> str:
    """If it is gone we do not make it again: removing it may be the task. In /, `rm *` would do harm."""
    note = quote(f"[{workdir} is gone, so this ran in an empty folder]")
    return f'cd {quote(workdir)} 2>/dev/null || {{ echo {note}; cd "$(mktemp -d || echo /proc)"; }}'


def _path(workdir: str, path: str) -> str:
    return f'"$HOME"/{quote(path[2:])}' if path.startswith("~/") else quote(posixpath.join(workdir, path))


_BLOCK = re.compile(r"```([\w+-]*)[ \t]*\n(.*?)```", re.DOTALL)
_SHELLS = ("", "sh", "bash", "shell", "console", "zsh")


def _call(name: str, values: object) -> ToolCall:
    return ToolCall("call_text", name, values if isinstance(values, str) else json.dumps(values))


def fenced(text: str) -> ToolCall | None:
    """The first fenced shell block."""
    for language, body in _BLOCK.findall(text):
        if language.lower() in _SHELLS and body.strip():
            return _call("run_shell", {"command": body.strip("\n")})
    return None


def rescued(text: str) -> ToolCall | None:
    """A call as JSON, as `run_shell("…")`, as a fenced block, or as a command alone in backticks."""
    for start in re.finditer(r'\{\s*"', text):
        try:
            found = json.JSONDecoder().raw_decode(text, start.start())[0]
        except (ValueError, RecursionError):
            continue
        if found.get("name") in NAMES:
            return _call(found["name"], found.get("arguments", found.get("parameters")))
    for start in re.finditer(rf"\b({'|'.join(NAMES)})\(", text):
        for end in list(re.finditer(r"\)", text[start.start() :]))[:50]:
            if call := _python_call(start[1], text[start.start() :][: end.end()]):
                return call
    if call := fenced(text):
        return call
    alone = re.search(r"^\s*(?:\$ (.+)|`{1,3}(?:(?:ba)?sh )?([^`\n]+)`{1,3})\s*$", text, re.MULTILINE)
    return _call("run_shell", {"command": alone[1] or alone[2]}) if alone else None


def _python_call(name: str, source: str) -> ToolCall | None:
    try:
        node = ast.parse(source, mode="eval").body
        if not isinstance(node, ast.Call):
            return None
        values = dict(zip(parameters(name), map(ast.literal_eval, node.args), strict=False))
        return _call(name, values | {str(word.arg): ast.literal_eval(word.value) for word in node.keywords})
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None
