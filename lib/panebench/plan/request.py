"""Reads and checks all that the user wrote, before anything is asked of the engine or of a server.

That is the options, the selected tasks, the sides with their agents, and the record of --replay.
"""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from panebench.agents.agent import Agent, changed_between, changed_files, load_agent
from panebench.agents.config import NO_FILES
from panebench.agents.config_reader import ConfigReader
from panebench.agents.harness import RunFiles
from panebench.agents.profile_files import ProfileFile
from panebench.errors import UsageError
from panebench.host.file_names import as_on_disk
from panebench.host.git import Repository
from panebench.models.endpoint import ORACLE
from panebench.models.model import Model
from panebench.plan.api_keys import protect_api_keys
from panebench.plan.implied_configs import check_config_is_tested, imply_configs
from panebench.plan.options import Attachment, Options
from panebench.plan.sides import Side, sides_from_flags
from panebench.plan.sides_file import read_sides
from panebench.results.files import read_record, split_reference
from panebench.results.record import Record, Row
from panebench.results.record import Side as RecordedSide
from panebench.specs.files import sources_of
from panebench.specs.suite import Suite, load_suite
from panebench.specs.task import NEEDS_PROMPT, Task
from panebench.text import counted, one_line

_NO_CONFIG = "a live agent has read its project already. Leave out --config"


@dataclass(frozen=True)
class Recording:
    """The record that --replay names."""

    path: Path
    record: Record
    sides: Mapping[str, RecordedSide]  # by the side that replays them
    rows: Mapping[tuple[str, str], Sequence[Row]]  # by the side that replays them, and their task


@dataclass(frozen=True)
class Request:
    """All that a plan is made from."""

    options: Options
    suite: Sequence[Task]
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
    def trials_overlap(self) -> bool:
        """Whether a trial that asks no model may run beside the `-n` that do.

        A live agent has one pane, a worker does not tell us when a trial asks, and one trial's checks would
        take CPU from another whose time is judged.
        """
        options = self.options
        return not (self.attachment or options.cluster or (options.deciding and options.deciding.is_timed))

    @property
    def private_paths(self) -> tuple[Path, ...]:
        return private_paths(self.options, self.suite)

    @property
    def agents(self) -> dict[str, Agent]:
        """The agent of each side, by the side's name."""
        return {side.name: side.agent for side in self.sides}

    @property
    def agent_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(side.agent.name for side in self.sides))

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(side.model.name for side in self.sides))

    def changed_files(self, side: Side) -> list[str]:
        """List the files that differ between the baseline's revisions and a side's, of agent and config."""
        first = self.sides[0]
        names = set(changed_files(first.agent, side.agent))
        if first.config and side.config and NO_FILES not in (first.config.label, side.config.label):
            commits = [config.commit for config in (first.config, side.config) if config.commit]
            if commits:
                names.update(changed_between(Repository.containing(Path.cwd()), commits, self.private_paths))
        return sorted(names)


def private_paths(options: Options, suite: Sequence[Task]) -> tuple[Path, ...]:
    """Return the paths that an agent must not see: the suite, its hidden files and, last, the store."""
    hidden = dict.fromkeys(source.path for task in suite for source in sources_of(task.verify_files))
    return tuple(as_on_disk(Path(os.path.abspath(one))) for one in (*options.suite, *hidden, options.results))


def read_request(options: Options) -> Request:
    """Load the suite, and return the request for the tasks that the options select, without doit."""
    suite = load_suite(options.suite)
    return make_request(options, suite, options.selection.select(suite.tasks), {})


def make_request(
    options: Options, loaded: Suite, tasks: Sequence[Task], narrowed: Mapping[str, Collection[str]]
) -> Request:
    """Load the sides, check that the options fit them, and return the request for these tasks."""
    suite = loaded.tasks
    load = partial(load_side_agent, options, suite)
    if options.attachment and options.configs:
        raise UsageError(f"in attach mode {_NO_CONFIG}.")
    reader = ConfigReader(Path.cwd(), (*private_paths(options, suite), *loaded.hidden_files))
    if options.sides:
        sides = read_sides(options.sides, options, load, reader)
    else:
        sides = sides_from_flags(options, load, reader)
    sides, config_warnings = imply_configs(sides, reader) if options.implies_configs else (sides, [])
    key_warnings = protect_api_keys(sides, tasks, suite)
    is_live = any(not side.agent.profile.command for side in sides)
    attachment = options.attachment or (Attachment() if is_live else None)
    if attachment:
        _check_attach_mode(options, sides)
    if options.deciding:
        options.deciding.check(2 if options.ablates else len(sides), selects_trials=bool(narrowed))
        options.deciding.check_measures(
            {name for task in tasks for name in task.rules},
            has_scores=any(task.has_score for task in tasks),
            has_oracle=any(side.model.is_oracle for side in sides),
        )
        check_config_is_tested(sides, reader)
    recording = None
    if options.replay:
        sides, recording = _read_recording(options.replay, sides)
    warnings = [*_find_warnings(sides, tasks, is_attached=bool(attachment)), *config_warnings, *key_warnings]
    distinct = tuple(dict.fromkeys(warnings))
    return Request(options, suite, tuple(tasks), narrowed, tuple(sides), attachment, distinct, recording)


def without_unprompted_tasks(request: Request) -> Request:
    """Leave out the tasks that are tagged as needing a prompt, with a warning. The oracle needs none."""
    tasks = tuple(task for task in request.tasks if NEEDS_PROMPT not in task.tags)
    if len(tasks) == len(request.tasks) or all(side.model.is_oracle for side in request.sides):
        return request
    advice = "To run one, write its prompt and remove the tag."
    if not tasks:
        raise UsageError(f"every selected task is tagged {NEEDS_PROMPT}. {advice}")
    warning = f"left out {counted(len(request.tasks) - len(tasks), 'task')} tagged {NEEDS_PROMPT}. {advice}"
    return replace(request, tasks=tasks, warnings=(*request.warnings, warning))


def load_side_agent(
    options: Options, suite: Sequence[Task], reference: str, over: Sequence[ProfileFile] = ()
) -> Agent:
    """Load an agent, with a side's fields over its profile, and with the suite and the store kept from it."""
    *specs, store = private_paths(options, suite)
    return load_agent(reference, options.harness, RunFiles(tuple(specs), store), over)


def _find_warnings(sides: Sequence[Side], tasks: Sequence[Task], *, is_attached: bool) -> Iterator[str]:
    """Yield the warnings about the agents, and about host variables that tasks ask for and do not get."""
    for agent in (side.agent for side in sides):
        yield from agent.warnings
        if agent.doubt and not is_attached:
            yield f"nothing is reused for {agent.name}, since we cannot tell what it runs: {agent.doubt}."
    if withheld := sorted({name for task in tasks for name in task.withheld_variables}):
        yield (
            f"Harbor tasks get their defaults in place of your {' and '.join(withheld)}. "
            f"If you trust them with that, give --pass-env {','.join(withheld)}."
        )


def _check_attach_mode(options: Options, sides: Sequence[Side]) -> None:
    """Raise for an option that cannot be used with a live agent."""
    limits = " and ".join(options.limits.flags)
    no_pairs = "a pair needs two agents that we start afresh, and a live one is one agent with one memory"
    own_model = "a live agent talks to its own model"
    conflicts: list[tuple[object, str]] = [
        (options.ablates, f"{no_pairs}. Give ablate an --agent that has a command"),
        (options.deciding, f"{no_pairs}. Leave out --decide"),
        (options.replay, f"{own_model}, so we cannot replay one. Leave out --replay"),
        (options.sides, "a live agent has its own settings. Leave out --sides"),
        (options.configs, _NO_CONFIG),
        (len({side.agent.name for side in sides}) > 1, "one live pane shows one agent. Give one --agent"),
        (sides[0].agent.checkout, "a live agent runs the files that it was started with. Leave out @REV"),
        ((options.jobs or 1) > 1, "a live agent does one task at a time. Leave out -n"),
        (options.cluster is not None, "a live agent is on this machine. Leave out --cluster"),
        (options.image is not None, "a live agent has its own container. Leave out --image"),
        (limits, f"we see no model calls to count. Leave out {limits}"),
        (ORACLE in options.models, f"{own_model}, so it cannot use the oracle. Launch it"),
    ]
    for applies, reason in conflicts:
        if applies:
            raise UsageError(f"in attach mode {reason}.")


def _read_recording(reference: str, sides: Sequence[Side]) -> tuple[list[Side], Recording]:
    """Read the record of --replay. Return it after the sides, which get the recorded models and no server."""
    path = split_reference(reference)[0]
    if not os.path.exists(path):
        raise UsageError(f"--replay {reference}: no such file. To make a record, first run with --out FILE.")
    found = read_record(reference)
    if found.mode == "attach":
        raise UsageError(f"--replay {reference}: we saw no model's replies in attach mode.")
    if found.ablation:
        raise UsageError(f"--replay {reference}: it is from ablate, whose trials each had another file.")
    by_name = {found.name_of(recorded): recorded for recorded in found.sides}
    replaying, played = [], {}
    by_task: dict[tuple[str, str], list[Row]] = {}
    for side in sides:
        if len(by_name) > 1 and side.name not in by_name:
            raise UsageError(
                f"--replay {reference}: it has several sides, and none is {side.name}. "
                f"Name one as RECORD:SIDE: {one_line(', '.join(by_name))}."
            )
        recorded = played[side.name] = by_name.get(side.name, found.sides[0])
        rows = [row for row in found.rows_of(recorded) if row.pair != 0]
        for row in rows:
            by_task.setdefault((side.name, row.id), []).append(row)
        contexts = (row.parts.get("context", "") for row in rows)
        context = int(next(filter(str.isdecimal, contexts), 0))
        replaying.append(side.with_model(Model(recorded.model, recorded.weights or "url:unknown", context)))
    return replaying, Recording(path, found, played, by_task)
