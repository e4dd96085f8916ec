"""The plan: every selected trial, in the order to run them. Making it starts nothing."""

import dataclasses
import json
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, cached_property, partial

from panebench.agents.agent import Agent
from panebench.errors import RigError, UsageError
from panebench.models.endpoint import Endpoint
from panebench.models.model import ContextLengths, Model, identify
from panebench.plan.images import ImageNeed, image_need, portable_need, with_verifier_images
from panebench.plan.live import LiveAgent, find_live
from panebench.plan.replay import replayed
from panebench.plan.request import Request
from panebench.plan.sides import Side
from panebench.plan.trial import (
    GRADING,
    KeyParts,
    Trial,
    timeouts,
)
from panebench.sandbox import choice
from panebench.sandbox.images import ImageIndex
from panebench.specs.task import Task
from panebench.values import digest


@dataclass(frozen=True)
class Slot:
    task: Task
    repeat: int
    side: Side

    @property
    def name(self) -> str:
        return f"{self.side.prefix}{self.repeat}"


def slots(request: Request) -> list[Slot]:
    every = list(_in_order(request))
    for spec, patterns in request.narrowed.items():
        names = [slot.name for slot in every if slot.task.id == spec]
        for pattern in patterns:
            if names and not any(fnmatchcase(name, pattern) for name in names):
                raise UsageError(f'{spec} has no trial "{pattern}". `list --all {spec}` shows those it has.')
    return [
        slot
        for slot in every
        if slot.task.id not in request.narrowed
        or any(fnmatchcase(slot.name, pattern) for pattern in request.narrowed[slot.task.id])
    ]


def _in_order(request: Request) -> Iterator[Slot]:
    """Models are batched, so weights load once. Their sides alternate, and take turns to go first."""
    for sides in _by_model(request.sides):
        for repeat in range(1, request.options.repeats + 1):
            for number, task in enumerate(request.tasks):
                for side in sides[:: -1 if (number + repeat) % 2 == 0 else 1]:
                    yield Slot(task, repeat, side)


def _by_model(sides: Sequence[Side]) -> list[list[Side]]:
    batches: dict[Model, list[Side]] = {}
    for side in sides:
        batches.setdefault(side.model, []).append(side)
    return list(batches.values())


@dataclass(frozen=True)
class Plan:
    request: Request  # its sides' models have their weights
    trials: tuple[Trial, ...]
    missing_images: tuple[ImageNeed, ...]
    live: LiveAgent | None

    @cached_property
    def by_task(self) -> Mapping[str, Sequence[Trial]]:
        trials: dict[str, list[Trial]] = {task.id: [] for task in self.request.tasks}
        for trial in self.trials:
            trials[trial.task.id].append(trial)
        return trials

    def with_agents(self, agents: Mapping[str, Agent]) -> "Plan":
        """The same plan and keys, with these agents launched for the sides that name them."""
        sides = {side.name: side.with_agent(agents.get(side.name, side.agent)) for side in self.request.sides}
        trials = (dataclasses.replace(trial, side=sides[trial.side.name]) for trial in self.trials)
        request = dataclasses.replace(self.request, sides=tuple(sides.values()))
        return dataclasses.replace(self, request=request, trials=tuple(trials))

    def identical_sides(self) -> Iterator[tuple[Side, Side]]:
        """Each later side whose keys are all those of the first, after that."""
        first, *later = self.request.sides
        parts = {side.name: [t.parts for t in self.trials if t.side is side] for side in self.request.sides}
        return ((first, side) for side in later if parts[side.name] == parts[first.name] != [])


def make_plan(request: Request, *, strict: bool, server: Endpoint | None = None) -> Plan:
    """Unless `strict`, a live agent that cannot be found only leaves the keys unknown.

    `server` is the Ollama that set-up has found or started, for the models that name none.
    """
    known = cache(partial(_identified, request, server))
    request = dataclasses.replace(request, sides=tuple(s.with_model(known(s.model)) for s in request.sides))
    live = None
    if request.attachment:
        with suppress(*(() if strict else (RigError,))):
            named = any(not pattern.startswith("!") for pattern in request.options.harness)
            live = find_live(request.attachment, request.sides[0].agent, *request.models, harness_named=named)
    missing: dict[ImageNeed, None] = {}
    trials = tuple(_trials(request, slots(request), live, missing))
    if request.recording:
        trials = tuple(replayed(trials, request.recording, request.options.results))
    return Plan(request, trials, tuple(missing), live)


def _identified(request: Request, server: Endpoint | None, model: Model) -> Model:
    if request.recording:
        return model
    model = identify(model, server)
    if request.attachment:  # a live agent's server is its own affair, so an unknown digest does not stop us
        named = f"id:{model.model_id}" if model.model_id else "url:unknown"
        return dataclasses.replace(model, weights=model.weights or named)
    return ContextLengths(request.options.results).with_context(model)


def _trials(
    request: Request, slots: Sequence[Slot], live: LiveAgent | None, missing: dict[ImageNeed, None]
) -> Iterator[Trial]:
    look_up = ImageIndex().image_id

    @cache
    def resolve(need: ImageNeed) -> str | None:
        with suppress(RigError):  # no engine yet: set-up will say so
            if found := need.resolve(look_up):
                return found
        missing[need] = None
        return None

    options = request.options
    tasks = {task.id: task.content_hash() for task in request.tasks}
    runs = {side.name: secrets.token_hex(8) for side in request.sides if side.agent.doubt}
    servers = {_address(side.model) for side in request.sides if not side.model.is_oracle}
    live_code = (live.code or f"run:{secrets.token_hex(8)}") if live else None
    for slot in slots:
        side, agent, model = slot.side, slot.side.agent, slot.side.model
        task = slot.task.without_step_timeouts() if options.timeout else slot.task
        may_ask = request.attachment or task.uses_approval or not agent.profile.has_approval_command
        timeout = options.timeout or task.timeout
        needs_none = bool(task.skip_reason() or task.error_reason)  # never graded, so never reused
        lender = None
        if request.attachment or needs_none:
            image = live.image if live else None
        else:
            image = resolve(image_need(task, options.image, agent))
            lender = portable_need(task, options.image, agent)
            task = with_verifier_images(task, resolve)
        parts = KeyParts(
            mode=request.mode,
            grading=str(GRADING),
            profile=agent.profile_hash,
            harness=agent.files_hash,
            task=tasks[task.id],
            timeouts=timeouts(task, timeout),
            model=model.name,
            weights=model.weights,
            image="none" if needs_none else image,
            repeat=str(slot.repeat),
            context=None if model.context is None else str(model.context or ""),
            live=live_code if request.attachment else "",
            run="" if request.attachment else runs.get(side.name, ""),
            solution=task.solution_hash() if model.is_oracle else "",
            own_image=(task.image or "") if request.attachment else "",
            agent_image=resolve(lender) if lender else "",
            verifier_image="" if needs_none or request.attachment else task.verifier_image_ids,
            approval=agent.approval_hash if may_ask else "",
            params=json.dumps(side.params) if side.params else "",
            server=_server_hash(model) if len(servers) > 1 else "",
            engine=choice.name(),
            checks=task.check_settings,
        )
        yield Trial(task, slot.repeat, side, timeout, image, parts)


def _server_hash(model: Model) -> str:
    """Weights that are not pinned are named by their server already."""
    return digest(_address(model)) if model.is_pinned and not model.is_oracle else ""


def _address(model: Model) -> str:
    return model.endpoint.address if model.endpoint else "the local Ollama"
