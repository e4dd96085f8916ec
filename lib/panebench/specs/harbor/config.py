"""The tables of Harbor's task.toml, whose unknown fields are ignored, and how its env tables are filled in.

A task gets only those variables of the host's that the user allows.
"""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, FiniteFloat, model_validator

from panebench.specs.fields import Image, Text, require
from panebench.values import Value

MAIN_SERVICE = "main"
_MEGABYTES = {"G": 1024, "M": 1, "K": 1 / 1024}


def _parse_megabytes(text: Any) -> int | None:
    if not isinstance(text, str):
        return None  # Harbor drops a bare number here too
    if not (match := re.fullmatch(r"(\d{1,15}(?:\.\d*)?|\.\d+) *([GMK])", text.strip().upper())):
        raise ValueError(f'"{text}" is not a size. Write 2G or 512M')
    return int(float(match[1]) * _MEGABYTES[match[2]])


_is_variable = require(
    lambda name: name.isascii() and name.isidentifier(), "a variable's name is made of letters, digits and _"
)
_is_folder_name = require(
    lambda name: name.strip(". ") and "/" not in name and name.isprintable(),
    "it must be the name of one folder under steps/",
)
_is_plain_path = require(
    lambda path: ".." not in path.split("/") and path.isprintable(),
    'it must be a path with no ".." and no line break',
)
_have_distinct_names = require(
    lambda steps: len({step.name.casefold() for step in steps}) == len(steps),
    "two steps have the same name. Rename one",
)
_Env = dict[Annotated[str, _is_variable], Text]
_Limit = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_Pause = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_Network = Literal["public", "no-network", "allowlist"]
_User = Annotated[Text, BeforeValidator(lambda user: str(user) if isinstance(user, int) else user)]


class Healthcheck(Value):
    command: Text
    interval_sec: _Pause = 5.0
    timeout_sec: _Limit = 30.0
    start_period_sec: _Pause = 0.0
    start_interval_sec: _Pause = 5.0
    retries: Annotated[int, Field(le=10**9)] = 3


class Artifact(Value):
    """A file or folder that a separate verifier gets from the agent's container."""

    source: Annotated[Text, _is_plain_path]
    exclude: tuple[str, ...] = ()
    service: str | None = None


class Hook(Value):
    """A command for the agent's container, between the agent's turn and the verifier's."""

    command: Text
    service: str = MAIN_SERVICE
    timeout_sec: _Limit = 60.0
    user: _User = ""


_Artifact = Annotated[Artifact, BeforeValidator(lambda one: {"source": one} if isinstance(one, str) else one)]


class McpServer(Value):
    name: Text
    transport: Literal["stdio", "sse", "streamable-http", "http"] = "sse"
    command: Text = ""
    args: tuple[Text, ...] = ()

    @model_validator(mode="after")
    def _require_command(self) -> Self:
        if self.transport == "stdio" and not self.command:
            raise ValueError("a stdio server needs a command")
        return self


class Environment(Value):
    docker_image: Annotated[Image | None, BeforeValidator(lambda name: name or None)] = None
    os: Annotated[Literal["linux", "windows"], BeforeValidator(lambda name: str(name).lower())] = "linux"
    workdir: str = ""  # checked in the task, since a Windows task's is no POSIX path
    cpus: _Limit | None = None
    memory_mb: Annotated[int, Field(gt=0)] | None = None
    memory: Annotated[int | None, BeforeValidator(_parse_megabytes)] = None
    env: _Env = Field(default_factory=dict)
    network_mode: _Network | None = None
    allow_internet: bool | None = None
    healthcheck: Healthcheck | None = None
    gpus: int | None = None
    tpu: dict[str, Any] | None = None
    mcp_servers: tuple[McpServer, ...] = ()
    skills_dir: Text = ""

    @model_validator(mode="after")
    def _check_memory_agrees(self) -> Self:
        if len({self.memory, self.memory_mb} - {None}) > 1:
            raise ValueError("memory and memory_mb disagree. Keep memory_mb alone")
        return self

    @property
    def network(self) -> _Network:
        """Its network mode, from `network_mode` or else from the older `allow_internet`."""
        return self.network_mode or ("no-network" if self.allow_internet is False else "public")


class _Phase(Value):
    timeout_sec: _Limit | None = None
    user: _User = ""
    network_mode: _Network | None = None


class _Verifier(_Phase):
    env: _Env = Field(default_factory=dict)
    environment_mode: Literal["shared", "separate"] | None = None
    environment: Environment | None = None
    collect: tuple[Hook, ...] = ()

    @model_validator(mode="after")
    def _check_mode_agrees(self) -> Self:
        if self.environment_mode == "shared" and self.environment:
            raise ValueError("a shared verifier has no environment of its own. Remove one of the two")
        return self

    @property
    def mode(self) -> str | None:
        """Whether it is "shared" or "separate", or None if this table does not say."""
        return self.environment_mode or ("separate" if self.environment else None)


class _Solution(Value):
    env: _Env = Field(default_factory=dict)


class StepConfig(Value):
    name: Annotated[Text, _is_folder_name]
    agent: _Phase = Field(default_factory=_Phase)
    verifier: _Verifier = Field(default_factory=_Verifier)
    min_reward: FiniteFloat | dict[str, FiniteFloat] | None = None
    healthcheck: Healthcheck | None = None
    artifacts: tuple[_Artifact, ...] = ()


class Config(Value):
    metadata: dict[str, Any] = Field(default_factory=dict)
    agent: _Phase = Field(default_factory=_Phase)
    verifier: _Verifier = Field(default_factory=_Verifier)
    solution: _Solution = Field(default_factory=_Solution)
    environment: Environment = Field(default_factory=Environment)
    steps: Annotated[tuple[StepConfig, ...], _have_distinct_names] = ()
    multi_step_reward_strategy: Literal["mean", "final"] = "mean"
    artifacts: tuple[_Artifact, ...] = ()

    @cached_property
    def all_steps(self) -> tuple[StepConfig, ...]:
        """Its steps. A task without [[steps]] has one, with no name, which overrides nothing."""
        return self.steps or (StepConfig.model_construct(name=""),)

    def verifier_environment(self, step: StepConfig) -> Environment | None:
        """Return the environment of a step's separate verifier, or None if it shares the agent's."""
        if (step.verifier.mode or self.verifier.mode) != "separate":
            return None
        return step.verifier.environment or self.verifier.environment or self.environment

    def verifier_network(self, step: StepConfig) -> _Network:
        """Return the network mode under which a step's tests run."""
        environment = self.verifier_environment(step) or self.environment
        return step.verifier.network_mode or self.verifier.network_mode or environment.network

    def unsupported_features(self) -> list[str]:
        """Name the features of Harbor that this task.toml uses, and that panebench lacks."""
        own, steps = self.environment, self.all_steps
        environments = [own, *filter(None, map(self.verifier_environment, steps))]
        agent_networks = {step.agent.network_mode or self.agent.network_mode or own.network for step in steps}
        shared = [step for step in steps if not self.verifier_environment(step)]
        agent_networks |= {own.network, *map(self.verifier_network, shared)}
        agent_users = {step.agent.user or self.agent.user for step in steps}
        features = {
            "GPUs": any(each.gpus for each in environments),
            "a TPU": any(each.tpu for each in environments),
            "Windows": any(each.os == "windows" for each in environments),
            "a network allow-list": "allowlist" in {*agent_networks, *map(self.verifier_network, steps)},
            "a network_mode that changes between phases": len(agent_networks - {"allowlist"}) > 1,
            "an agent's user that changes between steps": len(agent_users) > 1,
            "MCP servers other than stdio": any(one.transport != "stdio" for one in own.mcp_servers),
        }
        return [name for name, used in features.items() if used]


_FROM_HOST = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}")

_allowed: frozenset[str] = frozenset()


def allow_host_variables(names: Iterable[str]) -> None:
    """Let the tasks that this process reads take these variables, which --pass-env names."""
    global _allowed
    _allowed = frozenset(names)


@dataclass(frozen=True)
class ResolvedEnv:
    """An env table, with each ${NAME} and ${NAME:-default} filled in."""

    values: Mapping[str, str] = field(default_factory=dict, repr=False)
    from_host: Mapping[str, str] = field(default_factory=dict, repr=False)  # by the host's names
    unset: tuple[str, ...] = ()  # the host's names that got no value
    withheld: tuple[str, ...] = ()  # those that the host has, but that got their default
    error: str = ""  # what to do about `unset`

    def data_to_hash(self) -> list[object]:
        """Return its values and its unset names as JSON data, for the task's hash."""
        return [self.values, self.unset]


def resolve_env(table: Mapping[str, str]) -> ResolvedEnv:
    """Fill in an env table from the host's allowed variables, or else from the table's defaults."""
    values, from_host, unset, withheld = {}, {}, [], []
    for name, text in table.items():
        if not (match := _FROM_HOST.fullmatch(text)):
            values[name] = text
            continue
        source, default = match.groups()
        if source in _allowed and source in os.environ:
            values[name] = from_host[source] = os.environ[source]
        elif default is None:
            unset.append(source)
        else:
            values[name] = default
            if source in os.environ:
                withheld.append(source)
    return ResolvedEnv(values, from_host, tuple(unset), tuple(withheld), _explain_unset(sorted(set(unset))))


def _explain_unset(unset: list[str]) -> str:
    """Say what to do about the host's variables that a task needs and did not get."""
    if refused := [name for name in unset if name not in _allowed]:
        advice = f"If you trust the task with that, give --pass-env {','.join(refused)}."
        return f"task.toml asks for your {' and '.join(refused)}. {advice}"
    if unset:
        return f"task.toml takes {' and '.join(unset)} from the host, where it is not set. Export it."
    return ""
