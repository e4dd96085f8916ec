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
    complaints,
    parse_config,
    resolve_env,
)
from panebench.specs.harbor.files import BuildContext, FileTree, MemoryBudget, unreadable
from panebench.specs.harbor.task import ContainerConfig, HarborStep, HarborTask, VerifierConfig
from panebench.specs.task import TIERS, Task
from panebench.text import one_line
from panebench.values import digest

_CANARY = re.compile(r"<!--.*canary.*-->|#.*canary.*", re.IGNORECASE)
_AGENT_TIMEOUT: float = Task.model_fields["timeout"].default
_VERIFIER_TIMEOUT = 600.0
_MOST_TEXT_BYTES = 2**20
_COMPOSE = "docker-compose.yaml"
_TRAJECTORY = "trajectory.json"
_PUBLISHED = "/logs/artifacts"
_TEST, _SOLVE = "/tests/test.sh", "/solution/solve.sh"


def read_task(folder: Path, room: MemoryBudget | None = None) -> HarborTask:
    """One that cannot be read says why in its `fault`, and harms no other."""
    place = str(folder)  # paths are text here, since pathlib would take a third of the time of a large set
    name, file = os.path.basename(os.path.abspath(place)), f"{place}/task.toml"
    labels: dict[str, Any] = {"category": "harbor"}
    try:
        config = parse_config(_text(file), file)
        labels = _labels(config) | {"net": _has_network(config)}
        return HarborTask(id=name, **labels, **_Reader(place, config, room or MemoryBudget()).fields())
    except ValidationError as error:
        flaw = complaints(error, place)
    except OSError as error:
        flaw = unreadable(error, folder)
    except UsageError as error:
        flaw = str(error)
    flaw = flaw.encode(errors="replace").decode()
    prompt = f"(broken) {one_line(flaw, 2000)}"
    return HarborTask.model_validate(
        {"id": _as_id(name), "prompt": prompt, "verify": _TEST, "error": flaw} | labels
    )


def _as_id(name: str) -> str:
    """With a hash where it had to change, so that it takes no other task's."""
    changed = re.sub(r"^\W|[^\w.+-]", "_", name)
    return name if changed == name and 0 < len(name) <= 128 else f"{changed[:100] or '_'}-{digest(name)[:6]}"


def _text(path: str) -> str:
    if not isfile(path):
        raise UsageError(f"{path}: no such file. A Harbor task needs it.")
    if os.path.getsize(path) > _MOST_TEXT_BYTES:
        raise UsageError(f"{path}: it is over the limit of 1 MiB. Put large content under environment/.")
    try:
        with open(path, encoding="utf-8") as file:
            return file.read().removeprefix("\ufeff")
    except UnicodeDecodeError:
        raise UsageError(f"{path}: this is not UTF-8 text. Save it as that.") from None


def without_canary(instruction: str) -> str:
    lines = instruction.split("\n")
    start = next((n for n, line in enumerate(lines) if not _CANARY.fullmatch(line.strip())), len(lines))
    while start < len(lines) and not lines[start].strip():
        start += 1
    return "\n".join(lines[start:])


def _labels(config: Config) -> dict[str, Any]:
    """[metadata] is free-form, so what does not fit is made to fit or left out."""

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
    return {config.environment.network, *map(config.verifier_network, config.played)} != {"no-network"}


def _prompt(path: str) -> str:
    if not (prompt := without_canary(_text(path))):
        raise UsageError(f"{path}: it is empty. Write what the agent is to do.")
    return prompt


@dataclass(frozen=True)
class _Reader:
    folder: str
    config: Config
    room: MemoryBudget

    def fields(self) -> dict[str, Any]:
        config, own = self.config, self.config.environment
        if unsupported := self._unsupported():
            prompt = "(a task in several steps)" if config.steps else _prompt(f"{self.folder}/instruction.md")
            return {"prompt": prompt, "verify": _TEST, "unsupported": unsupported}
        setting, steps = self._setting(own, own.network), [self._step(step) for step in config.played]
        turns = [self._turn(*pair) for pair in zip(config.played, steps, strict=True)]
        return {
            **({"steps": turns, "timeout": max(t["timeout"] for t in turns)} if config.steps else turns[0]),
            **({"workdir": own.workdir} if own.workdir else {}),
            "image": setting.image,
            "container": setting,
            "harbor_steps": steps,
            "only_last_counts": bool(config.steps) and config.multi_step_reward_strategy == "final",
            "verify_timeout": steps[-1].verifier.timeout,
            "agent_user": config.agent_user(config.played[0]),
            "healthcheck": own.healthcheck,
            "solution_env": resolve_env(config.solution.env),
        }

    def _unsupported(self) -> list[str]:
        config = self.config
        separate = [step for step in config.played if config.verifier_environment(step)]
        folders = [
            f"{self.folder}/environment",
            *(f for step in separate for f in self._folders(step, "tests")),
        ]
        files = {
            "a Compose file": [f"{folder}/{_COMPOSE}" for folder in folders],
            # Harbor loads it as the conversation so far, which the instruction then continues.
            f"a {_TRAJECTORY}": [
                f"{own}/{_TRAJECTORY}" for own in (self.folder, *map(self._own, config.steps))
            ],
        }
        return config.unsupported() + [name for name, paths in files.items() if any(map(exists, paths))]

    def _own(self, step: StepConfig) -> str:
        return f"{self.folder}/steps/{step.name}" if step.name else self.folder

    def _folders(self, step: StepConfig, name: str) -> list[str]:
        """Those that exist: the task's, then the step's."""
        paths = [f"{self.folder}/{name}", *([f"{self._own(step)}/{name}"] if step.name else [])]
        return [path for path in paths if isdir(path)]

    def _tree(self, folders: list[str], script: str = "") -> FileTree:
        return FileTree(folders, self.folder, self.room, script)

    def _turn(self, step: StepConfig, read: HarborStep) -> dict[str, Any]:
        return {
            "prompt": _prompt(f"{self._own(step)}/instruction.md"),
            "verify": _TEST,
            "timeout": step.agent.timeout_sec or self.config.agent.timeout_sec or _AGENT_TIMEOUT,
            **({"solution": _SOLVE} if read.solution else {}),
        }

    def _step(self, step: StepConfig) -> HarborStep:
        solutions = [path for path in self._folders(step, "solution")[-1:] if isfile(f"{path}/solve.sh")]
        has_inputs = step.name and isdir(f"{self._own(step)}/workdir")
        least = step.min_reward
        return HarborStep(
            self._verifier(step),
            self._tree(solutions, "solve.sh") if solutions else None,
            self._tree([f"{self._own(step)}/workdir"]) if has_inputs else None,
            step.healthcheck,
            {} if least is None else least if isinstance(least, dict) else {"reward": least},
        )

    def _verifier(self, step: StepConfig) -> VerifierConfig:
        config, separate, image = self.config, None, {}
        if environment := config.verifier_environment(step):
            image = self._image_with_tests(step)
            separate = self._setting(environment, config.verifier_network(step), image)
        hooks = (*config.verifier.collect, *step.verifier.collect)
        return VerifierConfig(
            None if image else self._tests(step),
            resolve_env(config.verifier.env | step.verifier.env),
            step.verifier.user or config.verifier.user,
            # Under Harbor a step does not inherit this one.
            (step if step.name else config).verifier.timeout_sec or _VERIFIER_TIMEOUT,
            tuple(hook for hook in hooks if hook.service == MAIN_SERVICE),
            separate,
            self._artifacts(step) if separate else (),
        )

    def _tests(self, step: StepConfig) -> FileTree:
        folders = self._folders(step, "tests")
        if not any(isfile(f"{folder}/test.sh") for folder in folders):
            raise UsageError(f"{self._own(step)}/tests/test.sh: no such file. A Harbor task needs it.")
        return self._tree(folders, "test.sh")

    def _artifacts(self, step: StepConfig) -> tuple[Artifact, ...]:
        listed = (*self.config.artifacts, *step.artifacts)
        ours = [one for one in listed if (one.service or MAIN_SERVICE) == MAIN_SERVICE]
        if not all(one.source.strip("/") for one in ours):
            raise UsageError(f"{self.folder}/task.toml: an artifact is empty or /. Name a file or folder.")
        is_listed = any(one.source.rstrip("/") == _PUBLISHED for one in ours)
        return tuple(ours if is_listed else [Artifact(source=_PUBLISHED), *ours])

    def _image_with_tests(self, step: StepConfig) -> dict[str, Any]:
        """A separate verifier's own, if it has one: the step's before the task's, a name before a build."""
        of_step = [(step.verifier, self._own(step))] if step.name else []
        for verifier, folder in [*of_step, (self.config.verifier, self.folder)]:
            if verifier.environment and verifier.environment.docker_image:
                return {"image": verifier.environment.docker_image}
            if isfile(f"{folder}/tests/Dockerfile"):
                return {"image": "tests/Dockerfile", "context": BuildContext(f"{folder}/tests")}
        return {}

    def _image(self) -> dict[str, Any]:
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

    def _setting(
        self, environment: Environment, network: str, image: dict[str, Any] | None = None
    ) -> ContainerConfig:
        if (workdir := environment.workdir) and not (workdir.startswith("/") and workdir.isprintable()):
            raise UsageError(f"{self.folder}/task.toml: workdir: it must be an absolute path.")
        return ContainerConfig(
            **(image or self._image()),
            workdir=workdir and posixpath.normpath(workdir),
            net=network != "no-network",
            cpus=environment.cpus,
            memory_mb=environment.memory_mb or environment.memory,
            env=resolve_env(environment.env),
        )
