"""A side is one thing under test: an agent, a model, its server and its settings.

This module makes sides from the flags, and `sides_file` makes them from the file of --sides.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import quote

from pydantic import JsonValue

from panebench.agents.agent import Agent
from panebench.agents.config import Config
from panebench.agents.config_reader import ConfigReader
from panebench.agents.profile_files import ProfileFile
from panebench.errors import UsageError
from panebench.models.endpoint import ORACLE
from panebench.models.model import DEFAULT_MODEL, Model, launch_default
from panebench.plan.options import Options, Price, Prices
from panebench.specs.task import Task

LoadAgent = Callable[[str, Sequence[ProfileFile]], Agent]


@dataclass(frozen=True)
class Side:
    name: str
    agent: Agent
    model: Model
    prefix: str = ""  # of its trials' names, which leave out what all sides have in common
    params: Mapping[str, JsonValue] = field(default_factory=dict)
    price: Price | None = None  # none: looked up
    has_default_model: bool = False  # so set-up may take another in its place
    edited: float = 0.0  # when the file that defines it last changed
    config: Config | None = None  # none: the agent finds what each task has

    def trial_name(self, repeat: int) -> str:
        """Return the name of the doit subtask that runs that repeat on this side."""
        return f"{self.prefix}{repeat}"

    @property
    def prices(self) -> Prices:
        """Its prices. A local model has no listed price, though hosts charge for models of the same name."""
        server = self.model.endpoint
        is_local = server is None or server.is_local or self.model.has_digest
        return Prices(server.base if server and not is_local else None, self.price)

    def config_for(self, task: Task) -> Config | None:
        """Return its configuration, less the files that would give the task's fix away."""
        return self.config.without(task.repo.changed_paths) if self.config and task.repo else self.config

    def with_model(self, model: Model) -> "Side":
        return replace(self, model=model)

    def can_borrow_from(self, lender: "Side") -> bool:
        """Return whether this side may take the lender's replies: each reply is as likely on both."""
        return self.model == lender.model and self.params == lender.params and not self.model.is_oracle


def as_task_name(text: str) -> str:
    """Escape text for the name of a doit task, which forbids = and has wildcards and separators."""
    return re.sub(r"[=*?\[\],%/\s]", lambda match: quote(match[0], safe=""), text)


def name_prefix(name: str, among: int) -> str:
    """Return the start of a trial's name that names an agent, model or side, unless it is the only one."""
    return f"{as_task_name(name)}/" if among > 1 else ""


def read_config(reader: ConfigReader, agent: Agent, label: str) -> Config:
    """Return the project's files that the agent reads, for one value of --config such as main."""
    if not agent.profile.reads:
        raise UsageError(
            f'config "{label}" would change nothing for {agent.name}, whose profile has no "reads". '
            "Name another --agent, or list there what it reads in a project, as in reads: [AGENTS.md]."
        )
    return reader.read(label, agent.profile.reads)


def sides_from_flags(options: Options, load: LoadAgent, reader: ConfigReader) -> list[Side]:
    """Return a side for each --agent, --config and --model. Report the problems of all the agents at once."""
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
    if len({agent.name for agent in agents}) < len(agents):
        advice = 'Give one another "name".'
        raise UsageError(f"two profiles have the same name, which is what their rows go by. {advice}")
    is_live = options.attachment or any(not agent.profile.command for agent in agents)
    models = options.models or (DEFAULT_MODEL if is_live else launch_default(),)
    configured: dict[str, tuple[Agent, Config | None]] = {
        f"{agent.name}+{label}": (agent, read_config(reader, agent, label))
        for agent in agents
        for label in options.configs
    }
    configured = configured or {agent.name: (agent, None) for agent in agents}
    return [
        Side(
            f"{title}/{name}" if len(models) > 1 else title,
            agent,
            Model(name, endpoint=options.endpoint, model_id=options.model_id),
            name_prefix(title, len(configured)) + name_prefix(name, len(models)),
            price=options.price,
            has_default_model=not options.models,
            config=config,
        )
        for name in models
        for title, (agent, config) in configured.items()
    ]
