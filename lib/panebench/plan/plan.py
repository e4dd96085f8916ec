"""Makes the plan: every selected trial with its key, in the order to run them. That starts nothing."""

import json
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache, cached_property, partial
from itertools import product
from pathlib import Path

from panebench.agents.agent import Agent
from panebench.agents.config import Config
from panebench.errors import RigError, UsageError
from panebench.models.endpoint import Endpoint
from panebench.models.model import Model, identify, with_context
from panebench.plan.images import ImageNeed, image_need, portable_need, with_verifier_images
from panebench.plan.live import LiveAgent, find_live
from panebench.plan.mcp import mcp_need, refuse_remote_servers, servers_of, with_tools_named
from panebench.plan.request import Recording, Request
from panebench.plan.sides import Side
from panebench.plan.trial import GRADING, KeyParts, Trial, format_timeouts
from panebench.results.record import Row
from panebench.results.store import Store
from panebench.results.transcript import Loan
from panebench.sandbox import choice
from panebench.sandbox.images import ImageIndex
from panebench.specs.task import Task
from panebench.text import one_line
from panebench.values import digest


@dataclass(frozen=True)
class Plan:
    request: Request  # its sides' models have their weights
    trials: tuple[Trial, ...]
    missing_images: tuple[ImageNeed, ...]
    live: LiveAgent | None

    @cached_property
    def by_task(self) -> Mapping[str, Sequence[Trial]]:
        """The trials of each selected task, by its id."""
        trials: dict[str, list[Trial]] = {task.id: [] for task in self.request.tasks}
        for trial in self.trials:
            trials[trial.task.id].append(trial)
        return trials

    def with_agents(self, agents: Mapping[str, Agent]) -> "Plan":
        """Return the plan with these agents, given by side, in place of the planned ones. No key changes."""
        sides = {one.name: replace(one, agent=agents.get(one.name, one.agent)) for one in self.request.sides}
        trials = tuple(replace(trial, side=sides[trial.side.name]) for trial in self.trials)
        return replace(self, request=replace(self.request, sides=tuple(sides.values())), trials=trials)

    def identical_sides(self) -> Iterator[tuple[Side, Side]]:
        """Yield (baseline, side) for each later side whose trials have the same keys as the baseline's."""
        first, *later = self.request.sides
        parts = {side.name: [t.parts for t in self.trials if t.side is side] for side in self.request.sides}
        return ((first, side) for side in later if parts[side.name] == parts[first.name] != [])


@dataclass(frozen=True)
class PlanResults:
    """A plan, with the results that its trials had at one moment."""

    plan: Plan
    store: Store
    rows: Mapping[str | None, Row]  # by key


def make_plan(request: Request, *, strict: bool, server: Endpoint | None = None) -> Plan:
    """Look up the request's models, images and live agent, and return its trials.

    Unless `strict`, a live agent that cannot be found only leaves the keys unknown. `server` is the Ollama
    that set-up has found or started, for the models that name none.
    """
    identified = cache(partial(_identify_model, request, server))
    request = replace(request, sides=tuple(side.with_model(identified(side.model)) for side in request.sides))
    live = None
    if request.attachment:
        named = any(not pattern.startswith("!") for pattern in request.options.harness)
        try:
            live = find_live(request.attachment, request.sides[0].agent, *request.models, harness_named=named)
        except RigError:
            if strict:
                raise
    _check_trial_patterns(request)
    index = ImageIndex(len({task.own_image for task in request.tasks if task.repo}))
    missing_images = []

    @cache
    def find_image(need: ImageNeed) -> str | None:
        """Return the image's id, or note that it is missing."""
        with suppress(RigError):  # no engine yet: set-up will say so
            if image_id := need.resolve(index.image_id):
                return image_id
        missing_images.append(need)
        return None

    trials = list(_make_trials(request, live, find_image))
    if request.recording:
        trials = list(_replay_trials(trials, request.recording, request.options.results))
    return Plan(request, tuple(trials), tuple(missing_images), live)


def _identify_model(request: Request, server: Endpoint | None, model: Model) -> Model:
    """Return the model with its weights and its context length, as far as they can be found out."""
    if request.recording:
        return model
    model = identify(model, server)
    if request.attachment:  # a live agent talks to its own server, so an unknown digest does not stop us
        named = f"id:{model.model_id}" if model.model_id else "url:unknown"
        return replace(model, weights=model.weights or named)
    return with_context(model, request.options.results)


def _order_trials(request: Request) -> Iterator[tuple[Task, int, Side]]:
    """Yield the task, repeat and side of each selected trial, in the order to run them.

    Those of one model come together, so that its weights load once. Its sides take turns to go first.
    """
    by_model: dict[Model, list[Side]] = {}
    for side in request.sides:
        by_model.setdefault(side.model, []).append(side)
    repeats = range(1, request.options.repeats + 1)
    for sides, repeat, (number, task) in product(by_model.values(), repeats, enumerate(request.tasks)):
        patterns = request.narrowed.get(task.id, ["*"])
        for side in sides if (number + repeat) % 2 else reversed(sides):
            if any(fnmatchcase(side.trial_name(repeat), pattern) for pattern in patterns):
                yield task, repeat, side


def _check_trial_patterns(request: Request) -> None:
    """Raise if a pattern for a task's trials, as in `git-easy:3`, matches none."""
    for task in request.tasks:
        for pattern in request.narrowed.get(task.id, ()):
            trials = product(request.sides, range(1, request.options.repeats + 1))
            if not any(fnmatchcase(side.trial_name(repeat), pattern) for side, repeat in trials):
                advice = f"`list --all {task.id}` shows those it has."
                raise UsageError(f'{task.id} has no trial "{pattern}". {advice}')


def _make_trials(
    request: Request, live: LiveAgent | None, find_image: Callable[[ImageNeed], str | None]
) -> Iterator[Trial]:
    """Yield each selected trial with the parts of its key."""
    options, attached = request.options, bool(request.attachment)
    task_hashes = {task.id: task.content_hash() for task in request.tasks}
    rule_hashes = {task.id: task.rules_hash() for task in request.tasks}
    # Where we cannot tell what an agent runs, a random part keeps its trials from being reused.
    random_parts = {side.name: secrets.token_hex(8) for side in request.sides if side.agent.doubt}
    # A time is compared only with times of the same run, which met the same load.
    timed_part = secrets.token_hex(8) if options.deciding and options.deciding.is_timed else ""
    live_code = (live.code or f"run:{secrets.token_hex(8)}") if live else None
    servers = {_server_address(side.model) for side in request.sides if not side.model.is_oracle}
    configs: dict[tuple[str, str], Config | None] = {}
    sides = {side.name: side for side in request.sides}
    find_mcp_servers = cache(lambda name, workdir: servers_of(sides[name], workdir))
    find_mcp_need = cache(mcp_need)
    for task, repeat, side in _order_trials(request):
        agent, model = side.agent, side.model
        if options.timeout:  # it caps each step
            task = task.without_step_timeouts()
        timeout = options.timeout or task.timeout
        will_not_run = bool(task.skip_reason() or task.error_reason)  # never graded, so never reused
        needs_images = not (attached or will_not_run)
        image = live.image if live else None
        mcp_servers = find_mcp_servers(side.name, task.workdir) if needs_images else ()
        refuse_remote_servers(mcp_servers, side, task)
        fetched = find_mcp_need(mcp_servers)
        if needs_images:
            image = find_image(image_need(task, options.image, agent))
            task = with_tools_named(with_verifier_images(task, find_image), agent.profile)
        portable = portable_need(task, options.image, agent) if needs_images else None
        may_ask = attached or task.uses_approval or agent.profile.asks_in_any_task
        # Weights that are not pinned are named by their server already.
        names_server = len(servers) > 1 and model.is_pinned and not model.is_oracle
        if (task.id, side.name) not in configs:
            configs[task.id, side.name] = side.config_for(task)
        config = configs[task.id, side.name]
        parts = KeyParts(
            mode=request.mode,
            grading=str(GRADING),
            profile=agent.profile_hash,
            harness=agent.files_hash,
            task=task_hashes[task.id],
            timeouts=format_timeouts(task, timeout),
            model=model.name,
            weights=model.weights,
            image="none" if will_not_run else image,
            repeat=str(repeat),
            context=None if model.context is None else str(model.context or ""),
            live=live_code if attached else "",
            run="" if attached else random_parts.get(side.name, timed_part),
            solution=task.solution_hash() if model.is_oracle else "",
            own_image=(task.image or "") if attached else "",
            agent_image=find_image(portable) if portable else "",
            mcp_image=find_image(fetched) if fetched else "",
            verifier_image=task.verifier_image_ids if needs_images else "",
            approval=agent.approval_hash if may_ask else "",
            params=json.dumps(side.params) if side.params else "",
            server=digest(_server_address(model)) if names_server else "",
            engine=choice.name(),
            checks=task.check_settings,
            rules="" if attached else rule_hashes[task.id],  # no rule can be judged for a live agent
            config=config.digest if config else "",
        )
        yield Trial(task, repeat, side, timeout, image, parts, config=config, mcp_servers=mcp_servers)


def _server_address(model: Model) -> str:
    return model.endpoint.address if model.endpoint else "the local Ollama"


def _replay_trials(firsts: Sequence[Trial], recording: Recording, results: Path) -> Iterator[Trial]:
    """Yield a trial for each recorded one, with its replies. `firsts` has a trial for each task and side."""
    stores = [Store(root) for root in dict.fromkeys((results, recording.path.parent))]
    for first in firsts:
        rows = recording.rows.get((first.side.name, first.task.id), [])
        if not rows:
            yield as_skipped(first, "the record has no trial of this task")
        for row in rows:
            seed = row.parts.get("seed", "")
            trial = first.with_repeat(row.repeat, int(seed) if seed.isdecimal() else 0)
            if row.result in ("PASS", "FAIL"):
                exchange = _read_exchange(row, stores, recording)
                volatile = first.agent.profile.volatile
                yield trial.with_loan(Loan(row.trial, exchange, row.result, volatile, is_replay=True))
            else:
                yield as_skipped(trial, f"it is not replayed, since it was recorded as {row.result}")


def as_skipped(trial: Trial, reason: str) -> Trial:
    """Return the trial as a SKIP, with a key that no stored trial has."""
    return replace(trial, parts=replace(trial.parts, replay="none"), skip_reason=reason)


def _read_exchange(row: Row, stores: Sequence[Store], recording: Recording) -> bytes:
    """Return a recorded trial's requests and replies, from the first store that has them."""
    for store in stores:
        if (exchange := store.exchange(row)) is not None:
            return exchange
    raise UsageError(
        f"--replay {recording.path}: {stores[0].root} lacks the replies of {one_line(row.id)}. "
        "Name the store of that run with --results. If an earlier release made the record, make it again."
    )
