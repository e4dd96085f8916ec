"""Reads Harbor task folders, the format of Terminal-Bench 2."""

import os
import posixpath
import re
import tomllib
from dataclasses import dataclass, replace
from itertools import dropwhile
from os.path import exists, isdir, isfile
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from panebench.errors import UsageError
from panebench.specs.harbor.config import MAIN_SERVICE, Artifact, Config, Environment, StepConfig, resolve_env
from panebench.specs.harbor.files import BuildContext, FileTree, MemoryBudget, describe_read_error
from panebench.specs.harbor.task import ContainerConfig, HarborStep, HarborTask, VerifierConfig
from panebench.specs.task import TIERS, AgentTools, Task
from panebench.text import one_line
from panebench.values import digest

_CANARY = re.compile(r"<!--.*canary.*-->|#.*canary.*", re.IGNORECASE)
_AGENT_TIMEOUT: float = Task.model_fields["timeout"].default
_VERIFIER_TIMEOUT = 600.0
_MAX_TEXT_BYTES = 2**20
_MISSING = "no such file. A Harbor task needs it."
_DEFAULT_ARTIFACTS = "/logs/artifacts"
_TEST, _SOLVE = "/tests/test.sh", "/solution/solve.sh"


def read_task(folder: Path, memory: MemoryBudget | None = None) -> HarborTask:
    """Read a Harbor task's folder. One that cannot be read becomes a task that is ERROR, and says why."""
    place = str(folder)  # paths are text here, since pathlib would take a third of the time of a large set
    name = os.path.basename(os.path.abspath(place))
    labels: dict[str, Any] = {"category": "harbor"}
    try:
        config = _read_config(f"{place}/task.toml")
        labels = _read_labels(config)
        fields = _TaskReader(place, config, memory or MemoryBudget()).read_fields()
        return HarborTask(id=name, **labels, **fields)
    except ValidationError as error:
        cause = _format_validation_error(error, place)
    except OSError as error:
        cause = describe_read_error(error, folder)
    except UsageError as error:
        cause = str(error)
    cause = cause.encode(errors="replace").decode()
    fields = {"prompt": f"(broken) {one_line(cause, 2000)}", "verify": _TEST, "error": cause}
    return HarborTask(id=_make_valid_id(name), **labels, **fields)


def _read_config(path: str) -> Config:
    try:
        return Config.model_validate(tomllib.loads(_read_text(path)))
    except ValidationError as error:
        raise UsageError(_format_validation_error(error, path)) from None
    except (ValueError, RecursionError) as error:  # a number that is too long gives no TOMLDecodeError
        raise UsageError(f"{path}: this is not valid TOML: {one_line(str(error), 200)}.") from None


def _format_validation_error(error: ValidationError, place: str) -> str:
    lines = []
    for found in error.errors():
        name, message = ".".join(map(str, found["loc"])), found["msg"].removeprefix("Value error, ")
        lines.append(one_line(f"{place}: {name}: {message}."))
    return "\n".join(lines)


def _make_valid_id(name: str) -> str:
    """Return a folder's name as a valid id. If it had to change, a hash keeps it apart from other ids."""
    changed = re.sub(r"^\W|[^\w.+-]", "_", name)
    return name if changed == name and 0 < len(name) <= 128 else f"{changed[:100] or '_'}-{digest(name)[:6]}"


def _read_text(path: str) -> str:
    if not isfile(path):
        raise UsageError(f"{path}: {_MISSING}")
    if os.path.getsize(path) > _MAX_TEXT_BYTES:
        raise UsageError(f"{path}: it is over the limit of 1 MiB. Put large content under environment/.")
    try:
        return Path(path).read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{path}: this is not UTF-8 text. Save it as that.") from None


def _read_labels(config: Config) -> dict[str, Any]:
    """Return the fields that filters select by. [metadata] is free-form, so bad values are dropped."""

    def label(value: object) -> str:
        return one_line(value.replace(",", " ")) if isinstance(value, str) else ""

    metadata = config.metadata
    tags, tier = metadata.get("tags"), label(metadata.get("difficulty")).lower()
    networks = {config.environment.network, *map(config.verifier_network, config.all_steps)}
    return {
        "net": networks != {"no-network"},
        "category": label(metadata.get("category")) or "harbor",
        "tier": tier if tier in TIERS else "medium",
        "tags": [label(tag) for tag in tags if label(tag)] if isinstance(tags, list) else [],
    }


def _read_prompt(folder: str) -> str:
    """Return a folder's instruction.md, less the leading comments that mark it as benchmark data."""
    path = f"{folder}/instruction.md"
    lines = _read_text(path).split("\n")
    after_canary = dropwhile(lambda line: _CANARY.fullmatch(line.strip()), lines)
    prompt = "\n".join(dropwhile(lambda line: not line.strip(), after_canary))
    if not prompt:
        raise UsageError(f"{path}: it is empty. Write what the agent is to do.")
    return prompt


@dataclass(frozen=True)
class _TaskReader:
    """Reads the files of one task's folder, as its task.toml directs."""

    folder: str
    config: Config
    memory: MemoryBudget

    def read_fields(self) -> dict[str, Any]:
        """Return the fields of the `HarborTask`, but for its id and its labels."""
        config, own = self.config, self.config.environment
        if unsupported := config.unsupported_features() + self._unsupported_files():
            prompt = "(a task in several steps)" if config.steps else _read_prompt(self.folder)
            return {"prompt": prompt, "verify": _TEST, "unsupported": unsupported}
        container = self._read_container(own, own.network)
        steps = [self._read_step(step) for step in config.all_steps]
        turns = [self._prompt_fields(*pair) for pair in zip(config.all_steps, steps, strict=True)]
        fields = {"steps": turns, "timeout": max(t["timeout"] for t in turns)} if config.steps else turns[0]
        if own.workdir:
            fields["workdir"] = own.workdir
        commands = {server.name: (server.command, *server.args) for server in own.mcp_servers}
        return fields | {
            "image": container.image,
            "container": container,
            "harbor_steps": steps,
            "only_last_counts": bool(config.steps) and config.multi_step_reward_strategy == "final",
            "verify_timeout": steps[-1].verifier.timeout,
            "agent_user": config.all_steps[0].agent.user or config.agent.user,
            "healthcheck": own.healthcheck,
            "solution_env": resolve_env(config.solution.env),
            "tools": AgentTools(own.skills_dir, commands),
        }

    def _unsupported_files(self) -> list[str]:
        """Name the task's files that ask for a feature which panebench lacks."""
        images = [f"{self.folder}/environment"]
        for step in filter(self.config.verifier_environment, self.config.all_steps):
            images += self._subfolders(step, "tests")
        found = []
        if any(exists(f"{folder}/docker-compose.yaml") for folder in images):
            found.append("a Compose file")
        # Harbor loads it as the conversation so far, which the instruction then continues.
        folders = [self.folder, *map(self._step_folder, self.config.steps)]
        if any(exists(f"{folder}/trajectory.json") for folder in folders):
            found.append("a trajectory.json")
        return found

    def _step_folder(self, step: StepConfig) -> str:
        return f"{self.folder}/steps/{step.name}" if step.name else self.folder

    def _subfolders(self, step: StepConfig, name: str) -> list[str]:
        """Return the task's subfolder of that name and then the step's, as far as they exist."""
        paths = dict.fromkeys((f"{self.folder}/{name}", f"{self._step_folder(step)}/{name}"))
        return [path for path in paths if isdir(path)]

    def _prompt_fields(self, step: StepConfig, read: HarborStep) -> dict[str, Any]:
        """Return the fields that a Harbor step shares with a step of a YAML spec."""
        return {
            "prompt": _read_prompt(self._step_folder(step)),
            "verify": _TEST,
            "timeout": step.agent.timeout_sec or self.config.agent.timeout_sec or _AGENT_TIMEOUT,
            "solution": _SOLVE if read.solution else "",
        }

    def _read_step(self, step: StepConfig) -> HarborStep:
        """Return a step's verifier, solution, input files, healthcheck and lowest rewards."""
        solution = [path for path in self._subfolders(step, "solution")[-1:] if isfile(f"{path}/solve.sh")]
        inputs, minimum = f"{self._step_folder(step)}/workdir", step.min_reward
        return HarborStep(
            self._read_verifier(step),
            FileTree(solution, self.folder, self.memory, "solve.sh") if solution else None,
            FileTree([inputs], self.folder, self.memory) if step.name and isdir(inputs) else None,
            step.healthcheck,
            {"reward": minimum} if isinstance(minimum, float) else minimum or {},
        )

    def _read_verifier(self, step: StepConfig) -> VerifierConfig:
        """Return how a step's tests are run. What the step does not set is the task's."""
        config = self.config
        separate = own_image = None
        if environment := config.verifier_environment(step):
            own_image = self._find_verifier_image(step)
            separate = self._read_container(environment, config.verifier_network(step), own_image)
        hooks = (*config.verifier.collect, *step.verifier.collect)
        return VerifierConfig(
            None if own_image else self._read_tests(step),
            resolve_env(config.verifier.env | step.verifier.env),
            step.verifier.user or config.verifier.user,
            # Under Harbor a step does not inherit this one.
            (step if step.name else config).verifier.timeout_sec or _VERIFIER_TIMEOUT,
            tuple(hook for hook in hooks if hook.service == MAIN_SERVICE),
            separate,
            self._list_artifacts(step) if separate else (),
        )

    def _read_tests(self, step: StepConfig) -> FileTree:
        """Return the task's tests/ with the step's laid over it. Raise if neither has a test.sh."""
        folders = self._subfolders(step, "tests")
        if not any(isfile(f"{folder}/test.sh") for folder in folders):
            raise UsageError(f"{self._step_folder(step)}/tests/test.sh: {_MISSING}")
        return FileTree(folders, self.folder, self.memory, "test.sh")

    def _list_artifacts(self, step: StepConfig) -> tuple[Artifact, ...]:
        """Return what a step's separate verifier gets from the agent's container."""
        listed = (*self.config.artifacts, *step.artifacts)
        ours = [one for one in listed if (one.service or MAIN_SERVICE) == MAIN_SERVICE]
        if not all(one.source.strip("/") for one in ours):
            raise UsageError(f"{self.folder}/task.toml: an artifact is empty or /. Name a file or folder.")
        is_listed = any(one.source.rstrip("/") == _DEFAULT_ARTIFACTS for one in ours)
        return tuple(ours if is_listed else [Artifact(source=_DEFAULT_ARTIFACTS), *ours])

    def _find_verifier_image(self, step: StepConfig) -> ContainerConfig | None:
        """Return a separate verifier's own image, if any: the step's first, and a name before a build."""
        of_step = [(step.verifier, self._step_folder(step))] if step.name else []
        for verifier, folder in [*of_step, (self.config.verifier, self.folder)]:
            if verifier.environment and verifier.environment.docker_image:
                return ContainerConfig(verifier.environment.docker_image)
            if isfile(f"{folder}/tests/Dockerfile"):
                return ContainerConfig("tests/Dockerfile", BuildContext(f"{folder}/tests"))
        return None

    def _find_agent_image(self) -> ContainerConfig:
        """Return the agent's image by its name, with any input files, or else by its Dockerfile's folder."""
        folder = f"{self.folder}/environment"
        has_dockerfile = isfile(f"{folder}/Dockerfile")
        if name := self.config.environment.docker_image:
            has_inputs = not has_dockerfile and isdir(folder)
            inputs = FileTree([folder], self.folder, self.memory) if has_inputs else None
            return ContainerConfig(name, inputs=inputs)
        if has_dockerfile:
            return ContainerConfig("environment/Dockerfile", BuildContext(folder))
        raise UsageError(f"{self.folder}: it has no image. Add environment/Dockerfile, or set docker_image.")

    def _read_container(
        self, environment: Environment, network: str, image: ContainerConfig | None = None
    ) -> ContainerConfig:
        """Return the container that an [environment] table describes. Without `image`, it has the agent's."""
        workdir = environment.workdir
        if workdir and not (workdir.startswith("/") and workdir.isprintable()):
            raise UsageError(f"{self.folder}/task.toml: workdir: it must be an absolute path.")
        return replace(
            image or self._find_agent_image(),
            workdir=workdir and posixpath.normpath(workdir),
            net=network != "no-network",
            cpus=environment.cpus,
            memory_mb=environment.memory_mb or environment.memory,
            env=resolve_env(environment.env),
        )
