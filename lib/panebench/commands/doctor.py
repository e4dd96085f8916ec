"""`doctor`: checks each prerequisite. A check returns a line on what it found, or raises with the remedy."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from panebench.commands.args import PlanArgs
from panebench.commands.options import options_of
from panebench.errors import PanebenchError, RigError
from panebench.models import client, ollama
from panebench.models.model import Model, identify, launch_default
from panebench.plan.options import Options
from panebench.plan.plan import make_plan
from panebench.plan.request import read_request
from panebench.sandbox import choice, engine, images
from panebench.sandbox.container import Sandbox, fresh_container
from panebench.sandbox.snippets import Snippet
from panebench.terminal.pane import run_tmux
from panebench.text import counted, printable
from panebench.trials.attached_session import attach_to_agent


def main(args: PlanArgs) -> int:
    options = options_of(args)
    checks: dict[str, Callable[[Options], str]] = {
        "specs": _check_specs,
        "tmux": _check_tmux,
        "engine": lambda _: engine.describe(),
        "sandbox": _check_sandbox,
        "model": _check_model,
        "store": _check_store,
    }
    failed = False
    for name, check in checks.items():
        try:
            print(f"ok    {name:<8} {printable(check(options))}")
        except (PanebenchError, OSError) as error:
            print(f"MEND  {name:<8} {printable(str(error))}")
            failed = True
    return 2 if failed else 0


def _check_specs(options: Options) -> str:
    request = read_request(options)
    return f"{counted(len(request.suite), 'task')}; agent {', '.join(request.agent_names)}"


def _check_tmux(_: Options) -> str:
    version = run_tmux(None, "-V")[0]
    with suppress(ValueError):
        if float(version.split()[-1][:3]) < 3.2:
            raise RigError(f"{version} is too old. Install tmux 3.2 or later.")
    return version


def _check_sandbox(options: Options) -> str:
    """Start a container of the sandbox image, or in attach mode look at the live agent."""
    request = None
    with suppress(PanebenchError):
        request = read_request(options)
    if request and (live := request.attachment):
        with attach_to_agent(make_plan(request, strict=True), print):
            return f"the agent is idle in {live.target}, and {live.container} runs"
    reference = options.image or images.DEFAULT_IMAGE
    if not (image := images.image_id(reference)):
        raise RigError(
            f"{choice.name()} does not have the image {reference}. The first run makes or pulls it."
        )
    with fresh_container(Sandbox(image)) as container:
        needs = 'for tool in python3 git; do command -v $tool >/dev/null || echo "; it has no $tool"; done'
        (lacking,) = container.run([Snippet("check", needs)])
    return f"a container of {reference} starts{lacking.output.strip()}"


def _check_model(options: Options) -> str:
    names = options.models or (launch_default(),)
    models = [Model(name, endpoint=options.endpoint, model_id=options.model_id) for name in names]
    if options.sides:
        models = list(dict.fromkeys(side.model for side in read_request(options).sides))
    return "; ".join(_check_served(identify(model)) for model in models)


def _check_served(model: Model) -> str:
    """Raise unless the model's server accepts us, or the local Ollama has the model."""
    if model.endpoint and not model.is_oracle:
        if client.request(model.endpoint, "/v1/models")[0] in (401, 403):
            raise RigError(f"the model server refuses us. {model.endpoint.key_advice}")
    elif not model.is_oracle and not (ollama.find_running() or ollama.find_program()):
        raise RigError(ollama.describe_missing_program())
    elif model.weights is None:
        raise RigError(f"Ollama does not have {model.name}. The first run fetches it.")
    advice = "" if model.is_pinned else ". Its server reports no model version, so set one with --model-id"
    return model.name + advice


def _check_store(options: Options) -> str:
    """Check that the store's folder, or the nearest one above it, is writable and has free space."""
    folder = next(filter(Path.exists, (options.results, *options.results.absolute().parents)))
    free = shutil.disk_usage(folder).free
    if not os.access(folder, os.W_OK) or free < 50 * 2**20:
        raise RigError(
            f"{options.results} is full or cannot be written. Make room, or name another with --results."
        )
    return f"{options.results}, with {free / 1e9:.0f} GB free"
