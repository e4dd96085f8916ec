"""Reads Harbor task folders, the format of Terminal-Bench 2."""

import os
import posixpath
import re
from dataclasses import dataclass
from os.path import exists, isdir, isfile
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from panebench.errors import UsageError
from panebench.specs.harbor.config import (
    MAIN_SERVICE,
    Artifact,
    Config,
    Environment,
    StepConfig,
    format_validation_error,
    parse_config,
    resolve_env,
)
from panebench.specs.harbor.files import BuildContext, FileTree, MemoryBudget, describe_read_error
from panebench.specs.harbor.task import ContainerConfig, HarborStep, HarborTask, VerifierConfig
from panebench.specs.task import TIERS, Task
from panebench.text import one_line
from panebench.values import digest

_CANARY = re.compile(r"<!--.*canary.*-->|#.*canary.*", re.IGNORECASE)
_AGENT_TIMEOUT: float = Task.model_fields["timeout"].default
_VERIFIER_TIMEOUT = 600.0
_MAX_TEXT_BYTES = 2**20
_COMPOSE = "docker-compose.yaml"
_TRAJECTORY = "trajectory.json"
_DEFAULT_ARTIFACTS = "/logs/artifacts"
_TEST, _SOLVE = "/tests/test.sh", "/solution/solve.sh"


def read_task(folder: Path, memory: MemoryBudget | None = None) -> HarborTask:
    """Read a Harbor task's folder. One that cannot be read becomes a task that is ERROR, and says why."""
    place = str(folder)  # paths are text here, since pathlib would take a third of the time of a large set
    name, file = os.path.basename(os.path.abspath(place)), f"{place}/task.toml"
    labels: dict[str, Any] = {"category": "harbor"}
    try:
        config = parse_config(_read_text(file), file)
        labels = _read_labels(config) | {"net": _has_network(config)}
        return HarborTask(
            id=name, **labels, **_TaskReader(place, config, memory or MemoryBudget()).read_fields()
        )
    except ValidationError as error:
        cause = format_validation_error(error, place)
    except OSError as error:
        cause = describe_read_error(error, folder)
    except UsageError as error:
        cause = str(error)
    cause = cause.encode(errors="replace").decode()
    prompt = f"(broken) {one_line(cause, 2000)}"
    return HarborTask.model_validate(
        {"id": _make_valid_id(name), "prompt": prompt, "verify": _TEST, "error": cause} | labels
    )


def _make_valid_id(name: str) -> str:
    """Return a folder's name as a valid id. If it had to change, a hash keeps it apart from other ids."""
    changed = re.sub(r"^\W|[^\w.+-]", "_", name)
    return name if changed == name and 0 < len(name) <= 128 else f"{changed[:100] or '_'}-{digest(name)[:6]}"


def _read_text(path: str) -> str:
    if not isfile(path):
        raise UsageError(f"{path}: no such file. A Harbor task needs it.")
    if os.path.getsize(path) > _MAX_TEXT_BYTES:
        raise UsageError(f"{path}: it is over the limit of 1 MiB. Put large content under environment/.")
    try:
        with open(path, encoding="utf-8") as file:
            return file.read().removeprefix("\ufeff")
    except UnicodeDecodeError:
        raise UsageError(f"{path}: this is not UTF-8 text. Save it as that.") from None


def _without_canary(instruction: str) -> str:
    """Drop the leading comments that mark an instruction as benchmark data."""
    lines = instruction.split("\n")
    start = next((n for n, line in enumerate(lines) if not _CANARY.fullmatch(line.strip())), len(lines))
    while start < len(lines) and not lines[start].strip():
        start += 1
    return "\n".join(lines[start:])


def _read_labels(config: Config) -> dict[str, Any]:
    """Return the category, tier and tags. [metadata] is free-form, so bad values are mended or dropped."""

    def label(value: object) -> str:
        return one_line(value.replace(",", " ")) if isinstance(value, str) else ""

    metadata = config.metadata
    tags, tier = metadata.get("tags"), label(metadata.get("difficulty")).lower()
    return {
        "category": label(metadata.get("category")) or "harbor",
        "tier": tier if tier in TIERS else "medium",
        "tags": [label(tag) for tag in tags if label(tag)] if isinstance(tags, list) else [],
    }


def _has_network(config: Config) -> bool:
    """Return whether the agent or any verifier gets the network."""
    return {config.environment.network, *map(config.verifier_network, config.all_steps)} != {"no-network"}


def _read_prompt(path: str) -> str:
    if not (prompt := _without_canary(_read_text(path))):
        raise UsageError(f"{path}: it is empty. Write what the agent is to do.")
    return prompt


@dataclass(frozen=True)
class _TaskReader:
    """Reads the files of one task's folder, as its task.toml directs."""

    folder: str
    config: Config
    memory: MemoryBudget

    def read_fields(self) -> dict[str, Any]:
        """Return the fields of the `HarborTask`, but for its id, its labels and `net`."""
        config, own = self.config, self.config.environment
        if unsupported := self._unsupported_features():
            prompt = (
                "(a task in several steps)" if config.steps else _read_prompt(f"{self.folder}/instruction.md")
            )
            return {"prompt": prompt, "verify": _TEST, "unsupported": unsupported}
        container = self._container_config(own, own.network)
        steps = [self._read_step(step) for step in config.all_steps]
        turns = [self._prompt_fields(*pair) for pair in zip(config.all_steps, steps, strict=True)]
        fields = (
            {"steps": turns, "timeout": max(one["timeout"] for one in turns)} if config.steps else turns[0]
        )
        if own.workdir:
            fields["workdir"] = own.workdir
        return fields | {
            "image": container.image,
            "container": container,
            "harbor_steps": steps,
            "only_last_counts": bool(config.steps) and config.multi_step_reward_strategy == "final",
            "verify_timeout": steps[-1].verifier.timeout,
            "agent_user": config.agent_user(config.all_steps[0]),
            "healthcheck": own.healthcheck,
            "solution_env": resolve_env(config.solution.env),
        }

    def _unsupported_features(self) -> list[str]:
        """Name the features that panebench lacks, and that the task uses in its task.toml or by its files."""
        config = self.config
        separate = [step for step in config.all_steps if config.verifier_environment(step)]
        folders = [
            f"{self.folder}/environment",
            *(f for step in separate for f in self._existing_folders(step, "tests")),
        ]
        files = {
            "a Compose file": [f"{folder}/{_COMPOSE}" for folder in folders],
            # Harbor loads it as the conversation so far, which the instruction then continues.
            f"a {_TRAJECTORY}": [
                f"{own}/{_TRAJECTORY}" for own in (self.folder, *map(self._step_folder, config.steps))
            ],
        }
        return config.unsupported_features() + [
            name for name, paths in files.items() if any(map(exists, paths))
        ]

    def _step_folder(self, step: StepConfig) -> str:
        return f"{self.folder}/steps/{step.name}" if step.name else self.folder

    def _existing_folders(self, step: StepConfig, name: str) -> list[str]:
        """Return the task's subfolder of that name and then the step's, as far as they exist."""
        paths = [f"{self.folder}/{name}", *([f"{self._step_folder(step)}/{name}"] if step.name else [])]
        return [path for path in paths if isdir(path)]

    def _tree(self, folders: list[str], script: str = "") -> FileTree:
        return FileTree(folders, self.folder, self.memory, script)

    def _prompt_fields(self, step: StepConfig, read: HarborStep) -> dict[str, Any]:
        """Return the fields that a Harbor step shares with a step of a YAML spec."""
        return {
            "prompt": _read_prompt(f"{self._step_folder(step)}/instruction.md"),
            "verify": _TEST,
            "timeout": step.agent.timeout_sec or self.config.agent.timeout_sec or _AGENT_TIMEOUT,
            "solution": _SOLVE if read.solution else "",
        }

    def _read_step(self, step: StepConfig) -> HarborStep:
        """Return a step's verifier, solution, input files, healthcheck and lowest rewards."""
        solutions = [
            path for path in self._existing_folders(step, "solution")[-1:] if isfile(f"{path}/solve.sh")
        ]
        has_inputs = step.name and isdir(f"{self._step_folder(step)}/workdir")
        minimum = step.min_reward
        return HarborStep(
            self._read_verifier(step),
            self._tree(solutions, "solve.sh") if solutions else None,
            self._tree([f"{self._step_folder(step)}/workdir"]) if has_inputs else None,
            step.healthcheck,
            {} if minimum is None else minimum if isinstance(minimum, dict) else {"reward": minimum},
        )

    def _read_verifier(self, step: StepConfig) -> VerifierConfig:
        """Return how a step's tests are run. What the step does not set is the task's."""
        config = self.config
        environment = config.verifier_environment(step)
        image = self._verifier_image_fields(step) if environment else {}
        separate = (
            self._container_config(environment, config.verifier_network(step), image) if environment else None
        )
        hooks = (*config.verifier.collect, *step.verifier.collect)
        return VerifierConfig(
            None if image else self._read_tests(step),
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
        folders = self._existing_folders(step, "tests")
        if not any(isfile(f"{folder}/test.sh") for folder in folders):
            raise UsageError(
                f"{self._step_folder(step)}/tests/test.sh: no such file. A Harbor task needs it."
            )
        return self._tree(folders, "test.sh")

    def _list_artifacts(self, step: StepConfig) -> tuple[Artifact, ...]:
        """Return what a step's separate verifier gets from the agent's container."""
        listed = (*self.config.artifacts, *step.artifacts)
        ours = [one for one in listed if (one.service or MAIN_SERVICE) == MAIN_SERVICE]
        if not all(one.source.strip("/") for one in ours):
            raise UsageError(f"{self.folder}/task.toml: an artifact is empty or /. Name a file or folder.")
        is_listed = any(one.source.rstrip("/") == _DEFAULT_ARTIFACTS for one in ours)
        return tuple(ours if is_listed else [Artifact(source=_DEFAULT_ARTIFACTS), *ours])

    def _verifier_image_fields(self, step: StepConfig) -> dict[str, Any]:
        """Return a separate verifier's own image, if any: the step's first, and a name before a build."""
        of_step = [(step.verifier, self._step_folder(step))] if step.name else []
        for verifier, folder in [*of_step, (self.config.verifier, self.folder)]:
            if verifier.environment and verifier.environment.docker_image:
                return {"image": verifier.environment.docker_image}
            if isfile(f"{folder}/tests/Dockerfile"):
                return {"image": "tests/Dockerfile", "context": BuildContext(f"{folder}/tests")}
        return {}

    def _agent_image_fields(self) -> dict[str, Any]:
        """Return the agent's image by its name, with any input files, or else by its Dockerfile's folder."""
        folder, reference = f"{self.folder}/environment", self.config.environment.docker_image
        has_dockerfile = isfile(f"{folder}/Dockerfile")
        if reference:
            has_inputs = not has_dockerfile and isdir(folder)
            return {"image": reference, "inputs": self._tree([folder]) if has_inputs else None}
        if not has_dockerfile:
            raise UsageError(
                f"{self.folder}: it has no image. Add environment/Dockerfile, or set docker_image."
            )
        return {"image": "environment/Dockerfile", "context": BuildContext(folder)}

    def _container_config(
        self, environment: Environment, network: str, image: dict[str, Any] | None = None
    ) -> ContainerConfig:
        """Return the container that an [environment] table describes. Without `image`, it has the agent's."""
        if (workdir := environment.workdir) and not (workdir.startswith("/") and workdir.isprintable()):
            raise UsageError(f"{self.folder}/task.toml: workdir: it must be an absolute path.")
        return ContainerConfig(
            **(image or self._agent_image_fields()),
            workdir=workdir and posixpath.normpath(workdir),
            net=network != "no-network",
            cpus=environment.cpus,
            memory_mb=environment.memory_mb or environment.memory,
            env=resolve_env(environment.env),
        )
