"""`agent`: the built-in agent, started by hand or for a trial."""

import sys
from contextlib import ExitStack

from panebench.builtin.__main__ import run_agent
from panebench.commands.args import AgentArgs
from panebench.errors import RigError, UsageError
from panebench.gateway.proxy import Gateway
from panebench.host import keys, ownership
from panebench.models import ollama
from panebench.models.endpoint import ORACLE, Endpoint
from panebench.sandbox import choice
from panebench.sandbox.container import Container


def main(args: AgentArgs) -> int:
    if not args.container:
        raise UsageError("name the container that the agent's tools act in, with --container.")
    model = args.model
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError("the agent is a full-screen program. Start it in a terminal.")
    if model == ORACLE and not args.url:
        raise UsageError("the oracle exists only inside a run. Use `run --model oracle`.")
    if args.key_env:
        keys.read(args.key_env)
    endpoint = Endpoint.at(args.url, args.key_env) if args.url else None
    container = Container(args.container)
    if not ownership.is_started_by_run() and not ((state := container.state()) and state.running):
        raise RigError(f"the container {args.container} is not running. Start it with {choice.name()}.")
    with ExitStack() as stack:
        server = endpoint or _local_ollama(model, stack)
        url = server.base if _is_trials_gateway(server) else _own_gateway(server, model, stack)
        run_agent(
            model, args.container, url, args.workdir, nudge=args.nudge, rescue=args.rescue, ask=args.ask
        )
    return 0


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
    return stack.enter_context(stack.enter_context(Gateway()).channel(server, model)).url
