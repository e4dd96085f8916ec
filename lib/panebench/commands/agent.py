"""`agent`: the built-in agent, started by hand or for a trial.

The late imports load pydantic and aiohttp, each of which would add 0.2 s to the start of every trial.
"""

import sys
from contextlib import ExitStack

from panebench.builtin.__main__ import run_agent
from panebench.commands.call import Call
from panebench.errors import RigError, UsageError
from panebench.host import keys, ownership
from panebench.models import ollama
from panebench.models.endpoint import ORACLE, Endpoint
from panebench.sandbox import choice
from panebench.sandbox.container import Container


def main(call: Call) -> int:
    if not call.container:
        raise UsageError("name the container that the agent's tools act in, with --container.")
    model = call.model[0] if call.model else _default_model()
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError("the agent is a full-screen program. Start it in a terminal.")
    if model == ORACLE and not call.url:
        raise UsageError("the oracle exists only inside a run. Use `run --model oracle`.")
    if call.key_env:
        keys.read(call.key_env)
    endpoint = Endpoint.at(call.url, call.key_env) if call.url else None
    container = Container(call.container)
    if not ownership.is_started_by_run() and not ((state := container.state()) and state.running):
        raise RigError(f"the container {call.container} is not running. Start it with {choice.name()}.")
    with ExitStack() as stack:
        server = endpoint or _local_ollama(model, stack)
        url = server.base if _is_trials_gateway(server) else _own_gateway(server, model, stack)
        run_agent(
            model, call.container, url, call.workdir, nudge=call.nudge, rescue=call.rescue, ask=call.ask
        )
    return 0


def _default_model() -> str:
    from panebench.models.model import DEFAULT_MODEL

    return DEFAULT_MODEL


def _local_ollama(model: str, stack: ExitStack) -> Endpoint:
    endpoint = stack.enter_context(ollama.serve(stack.enter_context(ownership.run_folder())))
    if ollama.fetch_digest(endpoint, model) is None:
        raise RigError(f"Ollama does not have {model}. `run --model {model}` fetches it.")
    return endpoint


def _is_trials_gateway(server: Endpoint) -> bool:
    """A profile may also give the agent a server of its own choice."""
    is_plain = server.base.startswith("http://127.0.0.1:") and not (server.key or server.api_version)
    return ownership.is_started_by_run() and is_plain


def _own_gateway(server: Endpoint, model: str, stack: ExitStack) -> str:
    from panebench.gateway.proxy import Gateway

    return stack.enter_context(stack.enter_context(Gateway()).channel(server, model)).url
