"""The oracle: a stand-in model that answers a prompt by having the agent run that step's solution."""

import asyncio
import json
import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce

from panebench.agents.profile_fields import Shell
from panebench.errors import RigError
from panebench.gateway.apis import APIS
from panebench.gateway.apis.api import Json
from panebench.gateway.apis.writing import Said, write_reply
from panebench.gateway.call import Request, Route
from panebench.gateway.shell_tool import example_of, find_shell_tool
from panebench.gateway.solution_run import SolutionRun
from panebench.host import stopping
from panebench.models.endpoint import ORACLE
from panebench.sandbox.snippets import format_exports, outlast_kill_zero
from panebench.text import one_line
from panebench.values import as_dict

# Where a request of each API has the schema that a reply in JSON must fit.
_REPLY_SCHEMAS = (
    *("response_format.json_schema.schema", "text.format.schema", "output_config.format.schema"),
    *("generationConfig.responseJsonSchema", "generationConfig.responseSchema", "format"),
)


def as_command(snippet: str, variables: Mapping[str, str]) -> str:
    """Return a command that runs a snippet as we would: under `sh -e`, with nothing on its standard input."""
    end = f"END_{secrets.token_hex(4)}"
    command = f"sh -ec 'eval \"$(cat)\"' sh <<'{end}'\n{snippet.rstrip()}\n{end}"
    return format_exports(variables) + outlast_kill_zero(command)


@dataclass
class Oracle:
    """Plays one step. With `says_output`, its closing message is what the solution printed."""

    solution: SolutionRun
    shell: Shell
    timeout: float
    says_output: bool
    has_closed: bool = False  # it has said its closing words
    _tools: tuple[str, ...] = ()  # the most that a request without a shell has offered
    _refusal: str | None = None  # None until we have sent the command. Then what the agent said to it.

    async def answer(self, request: Request) -> tuple[str, str]:
        """Return the content type and the body of the reply. Raises `LookupError` if there is none."""
        if request.route is Route.LOOKUP:
            return "application/json", json.dumps(_look_up(request))
        if not request.api or request.api not in APIS:
            raise LookupError(f"the oracle answers only conversations, and the agent called /{request.path}.")
        api = request.api.NAME
        streams = request.query.get("alt") == "sse" or bool(request.data.get("stream", api == "ollama"))
        kind, body = write_reply(api, await self._reply(request), ORACLE, streams=streams)
        return kind, f"[{body}]" if ":stream" in request.path and not streams else body

    async def _reply(self, request: Request) -> Said:
        """Ask for the solution until the agent has taken that up. Then wait for its end, and close."""
        solution, summary = self.solution, request.summary
        tool = find_shell_tool(request.data, summary, self.shell)
        if not tool:
            self._tools = max(self._tools, summary.tools, key=len)
            return _side_reply(request.data)
        await self._refresh()
        if solution.has_started:
            while not solution.has_ended:  # the agent's tool has returned early
                await asyncio.sleep(0.05)
                await self._refresh()
            closing = tool.closing(self.closing_words, self.shell)
            self.has_closed = isinstance(closing, str)
            return closing
        if any(solution.command in text for text in summary.texts):
            self._refusal = self._refusal or " ".join(one.text for one in summary.results) or summary.new_text
            return tool.closing("The task's solution did not start.", self.shell)
        self._refusal = self._refusal or ""
        return tool.running(solution.command, timeout=2 * self.timeout)

    async def _refresh(self) -> None:
        def refresh() -> None:
            with suppress(stopping.Interrupted, RigError):  # the trial's own thread meets those too
                self.solution.refresh()

        await asyncio.to_thread(refresh)

    @property
    def closing_words(self) -> str:
        if self.says_output:
            return self.solution.output or "The solution printed nothing."
        return "Played the task's solution."

    def why_unplayed(self, *, timed_out: bool) -> str:
        """Return why the turn that has just ended says nothing of the solution, or "" if it does."""
        self.solution.refresh()
        if self.solution.has_started:
            if timed_out or self.solution.status is not None:
                return ""
            return "the agent ended its turn, or killed the oracle's command, before the solution had ended."
        if self._refusal is not None:
            said = f" It said: {one_line(self._refusal, 300)}" if self._refusal else ""
            return (
                f"the agent did not run the oracle's command, `{self.solution.command}`, in the container. "
                f"Check its permissions and hooks, and those of the project.{said}"
            )
        offered = f" Its tools are: {one_line(', '.join(self._tools), 300)}." if self._tools else ""
        return (
            "the oracle saw no way to have the agent run a command. The agent must ask its model at {{url}}, "
            f"and have its shell tool switched on. Name an unusual one under `shell` in its profile.{offered}"
        )


def _side_reply(request: Json) -> str:
    """Return the text for a call on the side, such as for a title, a route or the next speaker."""
    for path in _REPLY_SCHEMAS:
        if schema := reduce(lambda holder, name: as_dict(holder.get(name)), path.split("."), request):
            return json.dumps(example_of(schema))
    return "The oracle's turn"


def _look_up(request: Request) -> Json:
    """Return a count of tokens or a list of models, with the fields of each API."""
    if request.method == "POST":
        return dict.fromkeys(("input_tokens", "totalTokens"), len(request.body) // 4)
    model = {"id": ORACLE, "name": ORACLE, "model": ORACLE, "object": "model"}
    return model | {"data": [model], "models": [model]}
