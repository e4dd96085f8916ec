"""`agent`: starts the built-in agent by hand, with a gateway to its model server."""

import os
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
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError("the agent is a full-screen program. Start it in a terminal.")
    if args.model == ORACLE and not args.url:
        raise UsageError("the oracle exists only inside a run. Use `run --model oracle`.")
    if args.key_env:
        keys.read(args.key_env)
    server = Endpoint.at(args.url, args.key_env) if args.url else None
    is_in_trial = ownership.MARK in os.environ
    if not is_in_trial:
        state = Container(args.container).state()
        if not (state and state.running):
            raise RigError(f"the container {args.container} is not running. Start it with {choice.name()}.")
    with ExitStack() as stack:
        if not server:
            server = stack.enter_context(ollama.serve(stack.enter_context(ownership.run_folder())))
            if ollama.fetch_digest(server, args.model) is None:
                raise RigError(f"Ollama does not have {args.model}. `run --model {args.model}` fetches it.")
        url = server.base
        # A trial has a gateway already, unless its profile names another server.
        is_plain = url.startswith("http://127.0.0.1:") and not (server.key or server.api_version)
        if not (is_in_trial and is_plain):
            gateway = stack.enter_context(Gateway())
            url = stack.enter_context(gateway.channel(server, args.model)).url
        switches = {"nudge": args.nudge, "rescue": args.rescue, "ask": args.ask}
        run_agent(args.model, args.container, url, args.workdir, **switches)
    return 0
