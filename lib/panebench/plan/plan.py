"""The plan: every selected trial, in the order to run them. Making it starts nothing."""

import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from panebench.agents.agent import Agent
from panebench.errors import RigError
from panebench.models.model import Model, identify
from panebench.plan.images import ImageNeed, image_need
from panebench.plan.live import Live, find_live
from panebench.plan.request import Request
from panebench.plan.trial import GRADING, Trial, solution_hash, task_hash
from panebench.sandbox.images import image_id
from panebench.values import digest


@dataclass(frozen=True)
class Plan:
    request: Request
    models: tuple[Model, ...]
    trials: tuple[Trial, ...]
    missing_images: tuple[ImageNeed, ...]
    live: Live | None


def make_plan(request: Request, *, strict: bool) -> Plan:
    """Unless `strict`, a live agent that cannot be found only leaves the keys unknown."""
    options = request.options
    models = tuple(identify(name, options.endpoint, options.model_id) for name in request.models)
    live = None
    if request.attachment:
        # A live agent's server is its own affair, so an unknown digest does not stop us.
        named_weights = f"id:{options.model_id}" if options.model_id else "url:unknown"
        models = tuple(Model(model.name, model.weights or named_weights) for model in models)
        with suppress(*(() if strict else (RigError,))):
            named = bool(options.harness)
            live = find_live(request.attachment, request.agents[0], *request.models, harness_named=named)
    missing: dict[ImageNeed, None] = {}
    trials = tuple(_trials(request, models, live, missing))
    return Plan(request, models, trials, tuple(missing), live)


def _trials(
    request: Request, models: tuple[Model, ...], live: Live | None, missing: dict[ImageNeed, None]
) -> Iterator[Trial]:
    """Models are batched, so weights load once. Agents alternate, and take turns to go first."""

    look_up = cache(image_id)

    @cache
    def resolve(need: ImageNeed) -> str | None:
        with suppress(RigError):  # no podman yet: set-up will say so
            if found := need.resolve(look_up):
                return found
        missing[need] = None
        return None

    options = request.options
    common: dict[str, str | None] = {"mode": request.mode, "grading": str(GRADING)}
    if request.attachment:
        common["live"] = (live.code or f"run:{secrets.token_hex(8)}") if live else None
    hashes = [task_hash(task) for task in request.tasks]
    sides = {agent.name: _agent_parts(agent) for agent in request.agents}
    for model in models:
        for repeat in range(1, options.repeats + 1):
            for number, task in enumerate(request.tasks):
                timeout = options.timeout or task.timeout
                for agent in request.agents[:: -1 if (number + repeat) % 2 == 0 else 1]:
                    needs_none = bool(task.obstacle() or task.fault)  # never graded, so never reused
                    if request.attachment or needs_none:
                        image = live.image if live else None
                    else:
                        image = resolve(image_need(task, options.image, agent))
                    parts = common | sides[agent.name]
                    parts |= {
                        "task": hashes[number],
                        "timeouts": f"{timeout:.9g}s, verify {task.verify_timeout:.9g}s",
                    }
                    parts |= {
                        "model": model.name,
                        "weights": model.weights,
                        "image": "none" if needs_none else image,
                        "repeat": str(repeat),
                    }
                    if model.is_oracle:
                        parts["solution"] = solution_hash(task)
                    if request.attachment and task.image:
                        parts["own image"] = task.image  # a SKIP, never the result of the task without it
                    yield Trial(task, repeat, agent, model, timeout, image, parts)


def _agent_parts(agent: Agent) -> dict[str, str | None]:
    return {"profile": agent.profile_hash, "harness": digest(agent.harness.hashes)}
