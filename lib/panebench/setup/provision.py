"""Sets up what a run lacks, and no more: programs, images and models. It says so first."""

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
from panebench.models.model import (
    DEFAULT_MODEL,
    FALLBACK_MODEL,
    ContextLengths,
    Model,
    default_file,
    identify,
)
from panebench.plan.images import ImageNeed, image_needs
from panebench.plan.plan import Plan
from panebench.plan.request import Request
from panebench.plan.trial import Trial
from panebench.setup import models as obtain
from panebench.setup.images import Say, provide_sandbox
from panebench.specs.task import Task


def provide(
    plan: Plan, missing: Sequence[Trial], folder: Path, stack: ExitStack, say: Say
) -> tuple[Request, Endpoint | None, bool]:
    """The request, which may have changed; the local Ollama, if needed; and whether keys may have changed."""
    request, local = plan.request, None
    unknown_keys = any(trial.key is None for trial in missing)
    needed = {side.name for side in request.sides} if unknown_keys else {t.side.name for t in missing}
    models = _served(request, needed)
    absent = [model.name for model in models if model.weights is None and not model.endpoint]
    needs_ollama = any(not model.endpoint for model in models)
    wants_ollama = needs_ollama and not ollama.find_running() and not ollama.find_program()
    for model in models:
        _check_answers(model)
    more = ["Ollama, CPU build (100 MB)"] * wants_ollama + [_describe(name, request) for name in absent]
    failed: dict[ImageNeed, str] = {}
    has_network = any(trial.task.needs_network for trial in missing)
    provide_sandbox(plan.missing_images, ("tmux",), say, more, failed, has_network=has_network)
    if failed:
        request = dataclasses.replace(
            request, tasks=tuple(_marked(t, request, failed) for t in request.tasks)
        )
    if needs_ollama:
        if wants_ollama:
            obtain.install_ollama()
        local = stack.enter_context(ollama.serve(folder))
        for name in absent:
            request = _fetch(name, request, local, say)
    news = _learn_contexts(request, _served(request, needed), local)
    return request, local, unknown_keys or news


def _served(request: Request, sides: Collection[str]) -> list[Model]:
    models = dict.fromkeys(side.model for side in request.sides if side.name in sides)
    return [] if request.options.replay else [model for model in models if not model.is_oracle]


def _check_answers(model: Model) -> None:
    if model.endpoint:
        client.request(model.endpoint, "/v1/models")  # raises if nobody answers
        if model.weights is None:
            raise RigError(f"the model server at {model.endpoint.base} does not answer reliably. Run again.")


def _learn_contexts(request: Request, planned: Sequence[Model], local: Endpoint | None) -> bool:
    """Whether one is not as the plan had it. The first model is loaded last, since it is the first to run."""
    contexts, news = ContextLengths(request.options.results), False
    for model in reversed(planned):
        server = model.endpoint or local
        assert server
        known = model if model.weights else identify(model, local)  # it was just fetched
        news |= stopping.call_interruptibly(partial(contexts.refresh, known, server))
    return news


def _marked(task: Task, request: Request, failed: dict[ImageNeed, str]) -> Task:
    """A task whose own image could not be had is ERROR, and the others still run."""
    needs = (image_needs(task, request.options.image, agent) for agent in request.agents.values())
    for need in chain.from_iterable(needs):
        if cause := failed.get(need):
            return task.with_image_error(cause)
    return task


def _describe(model: str, request: Request) -> str:
    fallback = f"{FALLBACK_MODEL} (a 3.4 GB download, 1.1 GB once imported)"
    if model == DEFAULT_MODEL:
        return f"the model {model} (1.9 GB)" + (
            f", or failing that {fallback}" if _may_be_swapped(model, request) else ""
        )
    if model == FALLBACK_MODEL:
        return f"the model {fallback}"
    return f"the model {model} (of the size that Ollama lists for it)"


def _may_be_swapped(model: str, request: Request) -> bool:
    """A model that the user named never is."""
    sides = [side for side in request.sides if side.model.name == model and not side.model.endpoint]
    return model != FALLBACK_MODEL and all(side.has_default_model for side in sides)


def _fetch(name: str, request: Request, endpoint: Endpoint, say: Say) -> Request:
    try:
        if not ollama.fetch_digest(endpoint, name):
            obtain.fetch(endpoint, name, say)
    except RigError as error:
        if not _may_be_swapped(name, request):
            raise
        say(f"{str(error).rstrip('.')}. Using {FALLBACK_MODEL} in its place.")
        request = _fetch(FALLBACK_MODEL, _with_fallback(request), endpoint, say)
        default_file().parent.mkdir(parents=True, exist_ok=True)
        default_file().write_text(FALLBACK_MODEL + "\n")
        say(f"It is now the default in launch mode. To undo that, delete {default_file()}.")
        return request
    if not ollama.fetch_digest(endpoint, name):
        raise RigError(f"Ollama still does not list {name}. Check the name.")
    return request


def _with_fallback(request: Request) -> Request:
    sides = (
        side.with_model(Model(FALLBACK_MODEL)) if side.has_default_model and not side.model.endpoint else side
        for side in request.sides
    )
    return dataclasses.replace(request, sides=tuple(sides))
