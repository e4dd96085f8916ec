"""Gives an agent the skills and MCP servers of its task, and checks that each of its servers starts."""

from collections import deque
from collections.abc import Mapping
from shlex import quote

from panebench.agents.mcp import VARIABLE, McpServer, add_servers
from panebench.agents.profile_fields import fill_with_context
from panebench.errors import TaskError, UsageError
from panebench.host import stopping
from panebench.host.clock import awake_time
from panebench.plan.mcp import SEARCH_PATH, loopback_port
from panebench.plan.trial import Trial
from panebench.sandbox.container import Container
from panebench.sandbox.snippets import Snippet
from panebench.script import Script
from panebench.specs.fields import fill
from panebench.trials.agent_start import place_files
from panebench.trials.preparation import require_success
from panebench.trials.redaction import redact

_GREET = Script(__file__, "greet_mcp_server.sh")
_AWAIT_PORT = Script(__file__, "await_port.sh")
_START_TIMEOUT = 60.0
_SAMPLES, _SAMPLE_SECONDS = 10, 0.05


def give_tools(container: Container, trial: Trial, values: Mapping[str, str]) -> None:
    """Copy a task's skills to the profile's `skills_dir`, and add its servers to the profile's `mcp_file`."""
    tools, profile = trial.task.agent_tools, trial.agent.profile
    if tools.skills_dir and profile.skills_dir:
        source, target = quote(f"{tools.skills_dir}/."), _path_word(profile.skills_dir)
        # As under Harbor, a folder that is missing has no skills.
        skip = f"[ -d {source} ] && [ ! {source} -ef {target} ] || exit 0"
        copy = f"{skip}; mkdir -p {target}; cp -RL -- {source} {target}"
        require_success(*container.run([Snippet("copying the task's skills", copy, 60, values["workdir"])]))
    if tools.mcp_commands and profile.mcp_file:
        file = _path_word(profile.mcp_file)
        reading = Snippet("reading mcp_file", f"[ ! -e {file} ] || cat {file}", 60, max_bytes=2**24)
        (outcome,) = container.run([reading])
        require_success(outcome)
        try:
            text = add_servers(profile.mcp_file, outcome.output, tools.mcp_commands)
        except UsageError as error:
            raise TaskError(f"the task's MCP servers cannot be added to the agent's: {error}") from None
        place_files(container, {profile.mcp_file: text}, values)


def _path_word(path: str) -> str:
    """Quote a path for the shell, which still resolves a leading ~/."""
    return f"~/{quote(path[2:])}" if path.startswith("~/") else quote(path)


def check_servers(container: Container, trial: Trial, values: Mapping[str, str]) -> float:
    """Raise unless each MCP server of the trial answers, since an agent would silently go on without it.

    Return the seconds that the slowest took.
    """
    servers = list(trial.mcp_servers)
    if not trial.model.is_oracle:  # Harbor's oracle needs none of a task's servers either
        commands = trial.task.agent_tools.mcp_commands
        servers += [McpServer(name, "task.toml", command) for name, command in commands.items()]
    profile = trial.agent.profile
    own = profile.env if profile.runs_in == "container" else {}
    env = {name: fill_with_context(value, values) for name, value in own.items()}
    slowest = 0.0
    for server in servers:
        start = awake_time()
        if server.command:
            script = _greeting(server, values, has_fetched=bool(trial.parts.mcp_image))
            advice = "Install what it needs in the task's image, and give its variables in the side's `env`."
        elif port := loopback_port(server, env):
            script, advice = _AWAIT_PORT.given(port), "Have the task's `setup` start it."
        else:
            continue
        (outcome,) = container.run([Snippet("it", script, _START_TIMEOUT, values["workdir"], env)])
        if not outcome.ok:
            output = redact(outcome.explain(), trial.secrets)[-2000:]
            raise TaskError(f"{server} does not start: {output}\n{advice}")
        slowest = max(slowest, awake_time() - start)
    return slowest


def await_servers(container: Container, least: float) -> None:
    """Wait for at least so many seconds, and then until the container is nearly idle.

    An agent takes a prompt while its servers still start. Its first request would then lack their tools.
    """
    stopping.sleep(least)
    deadline = awake_time() + _START_TIMEOUT / 2  # a service of the task may never rest
    was_busy = deque([True] * _SAMPLES, _SAMPLES)
    while sum(was_busy) > 1 and awake_time() < deadline:
        stopping.sleep(_SAMPLE_SECONDS)
        load = container.processes.measure_load()
        was_busy.append(not load or load.cores_wanted > 0)


def _greeting(server: McpServer, values: Mapping[str, str], *, has_fetched: bool) -> str:
    """Return the script that starts a stdio server as an agent would, and waits for its first answer."""

    def word(text: str) -> str:
        return _shell_word(fill(text, values))

    lines = [SEARCH_PATH] if has_fetched else []
    lines += [f': "${{{name}:?it has no value in the container}}"' for name in server.needed_variables]
    lines.append(f"set -- {' '.join(map(word, server.command))}")
    settings = [(name, value) for name, value in server.env if name.isascii() and name.isidentifier()]
    lines += [f"export {name}={word(value)}" for name, value in settings]
    lines += [f"cd {word(server.cwd)}"] if server.cwd else []
    return "\n".join([*lines, _GREET.text])


def _shell_word(text: str) -> str:
    """Quote a text of a declaration, but for its variables, which get their values in the container."""
    word, end = "", 0
    for match in VARIABLE.finditer(text):
        default = quote(match[2] or "")
        word += f'{quote(text[end : match.start()])}"${{{match[1]}:-$(printf %s {default})}}"'
        end = match.end()
    return word + quote(text[end:])
