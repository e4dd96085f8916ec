"""Reads and checks all that the user wrote, before anything is asked of the engine or a server."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from panebench.agents.agent import Agent, load_agent
from panebench.agents.implied_files import RunFiles
from panebench.agents.profile_files import ProfileFile
from panebench.decide.settings import DecideSettings
from panebench.errors import UsageError
from panebench.models.endpoint import ORACLE
from panebench.models.model import DEFAULT_MODEL, launch_default
from panebench.plan.api_keys import protect_api_keys
from panebench.plan.options import Attachment, Options
from panebench.plan.replay import Recording, recorded_sides
from panebench.plan.sides import Load, Side, crossed, read_sides
from panebench.specs.files import sources_of
from panebench.specs.suite import load_suite
from panebench.specs.task import Task


@dataclass(frozen=True)
class Request:
    options: Options
    suite: tuple[Task, ...]
    tasks: tuple[Task, ...]  # those selected
    narrowed: Mapping[str, Collection[str]]  # by id, patterns for a task's trials if not all are selected
    sides: tuple[Side, ...]  # the first is the baseline
    attachment: Attachment | None
    warnings: tuple[str, ...]
    recording: Recording | None = None

    @property
    def mode(self) -> str:
        return "attach" if self.attachment else "launch"

    @property
    def private_paths(self) -> tuple[Path, ...]:
        return private_paths(self.options, self.suite)

    @property
    def agents(self) -> dict[str, Agent]:
        """By side."""
        return {side.name: side.agent for side in self.sides}

    @property
    def agent_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(side.agent.name for side in self.sides))

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(side.model.name for side in self.sides))


def private_paths(options: Options, suite: Sequence[Task]) -> tuple[Path, ...]:
    """The suite, its hidden files and, last, the store. An agent must not see them."""
    hidden = dict.fromkeys(source.path for task in suite for source in sources_of(task.verify_files))
    return tuple(Path(os.path.abspath(path)) for path in (*options.suite, *hidden, options.results))


def read_request(options: Options) -> Request:
    """For the options' own selection, where doit has no say."""
    suite = load_suite(options.suite).tasks
    return make_request(options, suite, options.selection.select(suite), {})


def make_request(
    options: Options, suite: Sequence[Task], tasks: Sequence[Task], narrowed: Mapping[str, Collection[str]]
) -> Request:
    load = partial(load_side_agent, options, suite)
    listed = options.sides and read_sides(options.sides, launch_default(), options, load)
    sides = listed or _crossed(options, load)
    of_keys = protect_api_keys(sides, tasks, suite)
    is_live = any(not side.agent.profile.command for side in sides)
    attachment = options.attachment or (Attachment() if is_live else None)
    if attachment:
        _check_attached(options, sides)
    if options.deciding:
        _check_deciding(options.deciding, sides, narrowed)
    recording = None
    if options.replay:
        sides, recording = recorded_sides(options.replay, sides)
    warnings = tuple(dict.fromkeys([*_warnings(sides, tasks, is_attached=bool(attachment)), *of_keys]))
    return Request(
        options, tuple(suite), tuple(tasks), narrowed, tuple(sides), attachment, warnings, recording
    )


def load_side_agent(
    options: Options, suite: Sequence[Task], reference: str, over: Sequence[ProfileFile] = ()
) -> Agent:
    *specs, store = private_paths(options, suite)
    return load_agent(reference, options.harness, RunFiles(tuple(specs), store), over)


def _crossed(options: Options, load: Load) -> list[Side]:
    problems, agents = [], []
    for reference in options.agents or ("hack-house" if options.attachment else "builtin",):
        try:
            agents.append(load(reference, ()))
        except UsageError as error:
            problems.append(str(error))
    if problems:
        raise UsageError("\n".join(problems))
    if options.model_id and len(set(options.models) - {ORACLE}) > 1:
        raise UsageError("--model-id names one model's weights. Run the models one at a time.")
    is_live = options.attachment or any(not agent.profile.command for agent in agents)
    return list(crossed(agents, DEFAULT_MODEL if is_live else launch_default(), options))


def _warnings(sides: Sequence[Side], tasks: Sequence[Task], *, is_attached: bool) -> Iterator[str]:
    for agent in (side.agent for side in sides):
        yield from agent.warnings
        if agent.doubt and not is_attached:
            yield f"nothing is reused for {agent.name}, since we cannot tell what it runs: {agent.doubt}."
    if withheld := sorted({name for task in tasks for name in task.withheld_variables}):
        yield (
            f"Harbor tasks get their defaults in place of your {' and '.join(withheld)}. "
            f"If you trust them with that, give --pass-env {','.join(withheld)}."
        )


def _check_deciding(rules: DecideSettings, sides: Sequence[Side], narrowed: Collection[str]) -> None:
    if len(sides) < 2:
        raise UsageError(
            "--decide needs two sides or more: --agent mine.yaml@main,mine.yaml, or --sides FILE."
        )
    if rules.max_trials < len(sides):
        raise UsageError(f"--max-trials {rules.max_trials} is too few for one trial of each side.")
    if narrowed:
        raise UsageError("--decide draws the trials of whole tasks. Name a task without a colon.")


def _check_attached(options: Options, sides: Sequence[Side]) -> None:
    refusals = {
        "a pair needs two agents that we start afresh, and a live one is one agent with one memory. "
        "Leave out --decide": options.deciding is not None,
        "a live agent talks to its own model, so we cannot replay one. Leave out --replay": bool(
            options.replay
        ),
        "a live agent has its own settings. Leave out --sides": options.sides is not None,
        "one live pane shows one agent. Give one --agent": len({side.agent.name for side in sides}) > 1,
        "a live agent runs the files that it was started with. Leave out @REV": bool(sides[0].agent.checkout),
        "a live agent does one task at a time. Leave out -n": (options.jobs or 1) > 1,
        "a live agent is on this machine. Leave out --cluster": options.cluster is not None,
        "a live agent has its own container. Leave out --image": options.image is not None,
        f"we see no model calls to count. Leave out {' and '.join(options.limits.flags)}": bool(
            options.limits.flags
        ),
        "a live agent talks to its own model, so the oracle cannot play. Launch it": ORACLE in options.models,
    }
    for refusal, applies in refusals.items():
        if applies:
            raise UsageError(f"in attach mode {refusal}.")
