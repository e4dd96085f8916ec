"""Installs the programs, images and models that a run lacks, after it has listed them for the user."""

import dataclasses
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path

from panebench.errors import RigError
from panebench.host import stopping
from panebench.models import client, ollama
from panebench.models.endpoint import Endpoint
from panebench.models.model import Model, identify, refresh_context
from panebench.plan.images import ImageNeed, image_needs
from panebench.plan.plan import Plan
from panebench.plan.request import Request
from panebench.plan.trial import Trial
from panebench.setup.images import Say, provide_sandbox
from panebench.setup.models import describe_download, fetch_model, install_ollama
from panebench.specs.task import Task


def provide(
    plan: Plan, missing: Sequence[Trial], folder: Path, stack: ExitStack, say: Say
) -> tuple[Request, Endpoint | None, bool]:
    """Install what the `missing` trials need, and start the local Ollama if one of them uses it.

    Return the request, which may now name the fallback model or tasks whose image failed, that Ollama's
    address, and whether keys may have changed, so that the plan must be made again.
    """
    request = plan.request
    local = None
    unknown_keys = any(trial.key is None for trial in missing)
    needed = {side.name for side in request.sides} if unknown_keys else {t.side.name for t in missing}
    models = _real_models(request, needed)
    absent = [model.name for model in models if model.weights is None and not model.endpoint]
    needs_ollama = any(not model.endpoint for model in models)
    lacks_ollama = needs_ollama and not ollama.find_running() and not ollama.find_program()
    for model in models:
        if model.endpoint:
            client.request(model.endpoint, "/v1/models")  # raises if nobody answers
        if model.endpoint and model.weights is None:
            raise RigError(f"the model server at {model.endpoint.base} does not answer reliably. Run again.")
    more = ["Ollama, CPU build (100 MB)"] if lacks_ollama else []
    more += [describe_download(name, request) for name in absent]
    has_network = any(trial.task.needs_network for trial in missing)
    if failed := provide_sandbox(plan.missing_images, ("tmux",), say, more, has_network=has_network):
        tasks = tuple(_with_image_error(task, request, failed) for task in request.tasks)
        request = dataclasses.replace(request, tasks=tasks)
    if lacks_ollama:
        install_ollama()
    if needs_ollama:
        local = stack.enter_context(ollama.serve(folder))
        for name in absent:
            request = fetch_model(name, request, local, say)
    has_changed = _refresh_context_lengths(request, _real_models(request, needed), local)
    return request, local, unknown_keys or has_changed


def _real_models(request: Request, sides: Collection[str]) -> list[Model]:
    """List the models of these sides that a server must answer for. A replay and the oracle need none."""
    models = dict.fromkeys(side.model for side in request.sides if side.name in sides)
    return [] if request.options.replay else [model for model in models if not model.is_oracle]


def _refresh_context_lengths(request: Request, planned: Sequence[Model], local: Endpoint | None) -> bool:
    """Ask each model's server for its context length, and return whether one differs from the plan's."""
    store = request.options.results
    has_changed = False
    for model in reversed(planned):  # asking loads a model, and the first one runs first
        server = model.endpoint or local
        assert server
        known = model if model.weights else identify(model, local)  # it was just fetched
        has_changed |= stopping.call_interruptibly(partial(refresh_context, known, server, store))
    return has_changed


def _with_image_error(task: Task, request: Request, failed: dict[ImageNeed, str]) -> Task:
    """Mark a task as an ERROR if its own image could not be made. The other tasks still run."""
    needs = (image_needs(task, request.options.image, agent) for agent in request.agents.values())
    for need in chain.from_iterable(needs):
        if cause := failed.get(need):
            return task.with_image_error(cause)
    return task
