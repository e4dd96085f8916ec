"""Harbor's task.toml, read as Harbor reads it: fields that we do not know are ignored."""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FiniteFloat,
    ValidationError,
    field_validator,
    model_validator,
)

from panebench.errors import UsageError
from panebench.specs.fields import Image, Text
from panebench.text import one_line
from panebench.values import Value

MAIN_SERVICE = "main"
_MEGABYTES = {"G": 1024, "M": 1, "K": 1 / 1024}


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError("a variable's name is made of letters, digits and _")
    return name


def _size(text: Any) -> int | None:
    if not isinstance(text, str):
        return None  # Harbor drops a bare number here too
    if not (match := re.fullmatch(r"(\d{1,15}(?:\.\d*)?|\.\d+) *([GMK])", text.strip().upper())):
        raise ValueError(f'"{text}" is not a size. Write 2G or 512M')
    return int(float(match[1]) * _MEGABYTES[match[2]])


def _folder_name(name: str) -> str:
    if not name.strip(". ") or "/" in name or not name.isprintable():
        raise ValueError("it must be the name of one folder under steps/")
    return name


def _source(path: str) -> str:
    if ".." in path.split("/") or not path.isprintable():
        raise ValueError('it must be a path with no ".." and no line break')
    return path


_Env = dict[Annotated[str, AfterValidator(_variable)], Text]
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

    source: Annotated[Text, AfterValidator(_source)]
    exclude: tuple[str, ...] = ()
    service: str | None = None


class Hook(Value):
    """A command for the agent's container, between the agent's turn and the verifier's."""

    command: Text
    service: str = MAIN_SERVICE
    timeout_sec: _Limit = 60.0
    user: _User = ""


_Artifacts = tuple[
    Annotated[
        Artifact, BeforeValidator(lambda entry: {"source": entry} if isinstance(entry, str) else entry)
    ],
    ...,
]


class Environment(Value):
    docker_image: Annotated[Image | None, BeforeValidator(lambda name: name or None)] = None
    os: Annotated[Literal["linux", "windows"], BeforeValidator(lambda name: str(name).lower())] = "linux"
    workdir: str = ""  # checked in the task, since a Windows task's is no POSIX path
    cpus: _Limit | None = None
    memory_mb: Annotated[int, Field(gt=0)] | None = None
    memory: Annotated[int | None, BeforeValidator(_size)] = None
    env: _Env = Field(default_factory=dict)
    network_mode: _Network | None = None
    allow_internet: bool | None = None
    healthcheck: Healthcheck | None = None
    gpus: int | None = None
    tpu: dict[str, Any] | None = None
    mcp_servers: tuple[Any, ...] = ()
    skills_dir: str | None = None

    @model_validator(mode="after")
    def _one_memory(self) -> Self:
        if len({self.memory, self.memory_mb} - {None}) > 1:
            raise ValueError("memory and memory_mb disagree. Keep memory_mb alone")
        return self

    @property
    def network(self) -> _Network:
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
    def _one_mode(self) -> Self:
        if self.environment_mode == "shared" and self.environment:
            raise ValueError("a shared verifier has no environment of its own. Remove one of the two")
        return self

    @property
    def mode(self) -> str | None:
        return self.environment_mode or ("separate" if self.environment else None)


class _Solution(Value):
    env: _Env = Field(default_factory=dict)


class StepConfig(Value):
    name: Annotated[Text, AfterValidator(_folder_name)]
    agent: _Phase = Field(default_factory=_Phase)
    verifier: _Verifier = Field(default_factory=_Verifier)
    min_reward: FiniteFloat | dict[str, FiniteFloat] | None = None
    healthcheck: Healthcheck | None = None
    artifacts: _Artifacts = ()


@cache
def _whole() -> StepConfig:
    return StepConfig.model_construct(name="")


class Config(Value):
    metadata: dict[str, Any] = Field(default_factory=dict)
    agent: _Phase = Field(default_factory=_Phase)
    verifier: _Verifier = Field(default_factory=_Verifier)
    solution: _Solution = Field(default_factory=_Solution)
    environment: Environment = Field(default_factory=Environment)
    steps: tuple[StepConfig, ...] = ()
    multi_step_reward_strategy: Literal["mean", "final"] = "mean"
    artifacts: _Artifacts = ()

    @field_validator("steps")
    @classmethod
    def _distinct(cls, steps: tuple[StepConfig, ...]) -> tuple[StepConfig, ...]:
        if len({step.name.casefold() for step in steps}) < len(steps):
            raise ValueError("two steps have the same name. Rename one")
        return steps

    @property
    def played(self) -> tuple[StepConfig, ...]:
        """A task without [[steps]] is one step with no name, which overrides nothing."""
        return self.steps or (_whole(),)

    def agent_user(self, step: StepConfig) -> str:
        return step.agent.user or self.agent.user

    def verifier_environment(self, step: StepConfig) -> Environment | None:
        """None if the verifier shares the agent's."""
        if (step.verifier.mode or self.verifier.mode) != "separate":
            return None
        return step.verifier.environment or self.verifier.environment or self.environment

    def verifier_network(self, step: StepConfig) -> _Network:
        environment = self.verifier_environment(step) or self.environment
        return step.verifier.network_mode or self.verifier.network_mode or environment.network

    def unsupported(self) -> list[str]:
        own, steps = self.environment, self.played
        environments = [own, *filter(None, map(self.verifier_environment, steps))]
        of_agent = {step.agent.network_mode or self.agent.network_mode or own.network for step in steps}
        of_agent |= {self.verifier_network(step) for step in steps if not self.verifier_environment(step)}
        of_agent.add(own.network)
        features = {
            "GPUs": any(each.gpus for each in environments),
            "a TPU": any(each.tpu for each in environments),
            "Windows": any(each.os == "windows" for each in environments),
            "a network allow-list": "allowlist" in {*of_agent, *map(self.verifier_network, steps)},
            "a network_mode that changes between phases": len(of_agent - {"allowlist"}) > 1,
            "an agent's user that changes between steps": len(set(map(self.agent_user, steps))) > 1,
            "MCP servers": own.mcp_servers,
            "a skills_dir": own.skills_dir,
        }
        return [name for name, used in features.items() if used]


def parse_config(text: str, place: str) -> Config:
    try:
        return Config.model_validate(tomllib.loads(text))
    except ValidationError as error:
        raise UsageError(complaints(error, place)) from None
    except (ValueError, RecursionError) as error:  # a number that is too long gives no TOMLDecodeError
        raise UsageError(f"{place}: this is not valid TOML: {one_line(str(error), 200)}.") from None


def complaints(error: ValidationError, place: str) -> str:
    return "\n".join(
        one_line(
            f"{place}: {'.'.join(map(str, found['loc']))}: {found['msg'].removeprefix('Value error, ')}."
        )
        for found in error.errors()
    )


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
        """What a key is made of."""
        return [self.values, self.unset]


def resolve_env(table: Mapping[str, str]) -> ResolvedEnv:
    values, taken, unset, withheld = {}, {}, [], []
    for name, text in table.items():
        if not (match := _FROM_HOST.fullmatch(text)):
            values[name] = text
            continue
        source, default = match.groups()
        if source in _allowed and source in os.environ:
            values[name] = taken[source] = os.environ[source]
        elif default is None:
            unset.append(source)
        else:
            values[name] = default
            withheld += [source] if source in os.environ else []
    return ResolvedEnv(values, taken, tuple(unset), tuple(withheld), _complaint(sorted(set(unset))))


def _complaint(unset: list[str]) -> str:
    if refused := [name for name in unset if name not in _allowed]:
        return (
            f"task.toml asks for your {' and '.join(refused)}. "
            f"If you trust the task with that, give --pass-env {','.join(refused)}."
        )
    if unset:
        return f"task.toml takes {' and '.join(unset)} from the host, where it is not set. Export it."
    return ""
