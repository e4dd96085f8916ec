"""Finds out from an agent's request how its model can have a shell command run. Pure."""

import re
import secrets
from dataclasses import dataclass
from typing import Any

from panebench.agents.profile_fields import Shell
from panebench.gateway.apis.api import Json, RequestSummary, as_str
from panebench.gateway.apis.writing import FunctionCall, Said
from panebench.values import as_dict, objects

USUAL_TOOL = re.compile(r"(?!mcp)(?:sh|run|.*(?:bash|shell|terminal|command|exec).*)", re.IGNORECASE)
COMMAND_LIST = "commands"  # a list under this name holds whole commands, and under any other the words of one
USUAL_ARGUMENTS = ("command", "cmd", "script", COMMAND_LIST)
_USUAL_FENCES = ("shell", "bash", "sh")
_SCHEMA_FIELDS = ("parameters", "input_schema", "parametersJsonSchema")


@dataclass(frozen=True)
class ShellTool:
    """A tool that takes a command or, with no `argument`, the tag of a fenced block that the agent runs."""

    name: str
    argument: str = ""
    schema: Json | None = None

    def running(self, command: str, words: str = "I will run this.", timeout: float = 0) -> Said:
        """Return the reply that runs a command. A call has a stand-in for each other required argument."""
        if not self.argument:
            return f"{words}\n\n```{self.name}\n{command}\n```\n"
        kind = as_dict(as_dict(as_dict(self.schema).get("properties")).get(self.argument)).get("type")
        arguments = as_dict(example_of(self.schema))
        as_list = [command] if self.argument == COMMAND_LIST else ["sh", "-c", command]
        arguments[self.argument] = as_list if kind == "array" else command
        if self.name == "run_shell" and timeout:  # the built-in agent's limit ends detached processes too
            arguments["timeout"] = timeout
        return FunctionCall(f"call_{secrets.token_hex(8)}", self.name, arguments)

    def closing(self, words: str, shell: Shell) -> Said:
        """Return the reply that ends the turn."""
        return self.running(shell.finish, words) if shell.finish else words


def find_shell_tool(request: Json, summary: RequestSummary, shell: Shell) -> ShellTool | None:
    """Return the request's way to run a command. A call on the side, as for a title, has none."""
    if summary.tools:
        return min(_list_shell_tools(request, shell.tool), key=lambda tool: len(tool.name), default=None)
    shown = (tag for tag in _USUAL_FENCES if re.search(rf"```{tag}\b", summary.instructions))
    tag = shell.fence or next(shown, "")
    return ShellTool(tag) if tag else None


def _list_shell_tools(request: Json, named: str) -> list[ShellTool]:
    """List the offered tool that the profile has `named`, or else those that look like a shell."""
    found = []
    for entry in objects(request.get("tools")):
        declared = entry.get("functionDeclarations") or entry.get("function_declarations")
        for tool in objects(declared or [entry.get("function", entry)]):
            name = as_str(tool.get("name"))
            schema = as_dict(next((tool[field] for field in _SCHEMA_FIELDS if field in tool), None))
            properties = [*as_dict(schema.get("properties"))] or ["command"]  # some tools have no schema
            usual = [argument for argument in USUAL_ARGUMENTS if argument in properties]
            is_shell = name == named if named else usual and USUAL_TOOL.fullmatch(name)
            if is_shell:
                found.append(ShellTool(name, (usual or properties)[0], schema))
    return found


def example_of(schema: Any) -> Any:
    """Return a small value that fits a JSON schema."""
    schema = as_dict(schema)
    if isinstance(choices := schema.get("enum"), list) and choices:
        return choices[0]
    kind, required = as_str(schema.get("type")).lower(), schema.get("required")
    if kind == "object" or required:
        fields = as_dict(schema.get("properties"))
        return {name: example_of(fields[name]) for name in fields if name in (required or ())}
    number = schema.get("maximum", 60)  # it may be a time limit
    return {"string": "oracle", "integer": number, "number": number, "boolean": False, "array": []}.get(kind)
