"""A Harbor task: a task with parts that no YAML spec can express."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from pydantic import InstanceOf

from panebench.specs.fields import Workdir
from panebench.specs.harbor.config import Artifact, Env, Healthcheck, Hook
from panebench.specs.harbor.files import BuildContext, FileTree
from panebench.specs.task import Task
from panebench.values import digest

_DOWNLOAD = re.compile(
    rb"^[^#\n]*\b(?:(?:curl|wget|git clone)\b.*https?://(?!localhost|127\.)|uvx\b"
    rb"|(?:apt|apt-get|apk|dnf|yum|pip3?|uv|npm|gem)\s.*\b(?:install|add|update)\b)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class ContainerConfig:
    """What an [environment] table says of a container: the agent's, or a separate verifier's."""

    image: str = ""
    context: BuildContext | None = None
    inputs: FileTree | None = None  # for the working directory
    workdir: str = ""  # empty: the image's
    net: bool = False
    cpus: float | None = None
    memory_mb: int | None = None
    env: Env = field(default_factory=Env)

    @property
    def facts(self) -> list[object]:
        folders = [folder and folder.digest for folder in (self.context, self.inputs)]
        return [self.image, folders, self.workdir, self.net, self.cpus, self.memory_mb, self.env.facts]


@dataclass(frozen=True)
class Verifier:
    tests: FileTree | None = None  # None: its image has them
    env: Env = field(default_factory=Env)
    user: str = ""  # empty: the image's
    timeout: float = 0.0
    collect: tuple[Hook, ...] = ()
    separate: ContainerConfig | None = None
    artifacts: tuple[Artifact, ...] = ()  # for a separate one
    image_id: str | None = ""  # of a separate one. None until a plan has found it.

    @property
    def more_facts(self) -> list[object]:
        """Those that the keys of earlier releases lack. Empty for any task that ran in those."""
        facts = [*(one.model_dump() for one in (*self.collect, *self.artifacts))]
        return [*facts, *(self.separate.facts if self.separate else ())]

    @property
    def downloads(self) -> bool:
        """Whether its test.sh reads as if it did."""
        script = self.tests and self.tests.members.get("test.sh")
        return bool(script and _DOWNLOAD.search(script.read()))


@dataclass(frozen=True)
class HarborStep:
    verifier: Verifier
    solution: FileTree | None = None
    inputs: FileTree | None = None  # for the working directory, perhaps with a setup.sh
    healthcheck: Healthcheck | None = None
    min_rewards: Mapping[str, float] = field(default_factory=dict)  # below one of them, no step follows

    def facts(self, *, is_last: bool) -> list[object]:
        own: list[object] = [
            self.inputs and self.inputs.digest,
            self.healthcheck and self.healthcheck.model_dump(),
        ]
        if is_last:
            return own
        verifier = self.verifier
        checks = [
            verifier.tests and verifier.tests.digest,
            verifier.env.facts,
            verifier.user,
            verifier.timeout,
        ]
        return [*own, self.min_rewards, *checks, *verifier.more_facts]


class HarborTask(Task):
    """`verify` and `solution` only name the scripts: `trials.harbor` knows how to run them."""

    workdir: Workdir = ""  # empty: the image's
    clean_checks: bool = False  # Harbor's format has neither field, and its tests run on what the agent left
    keep_running: bool = True
    unsupported: tuple[str, ...] = ()
    flaw: str = ""  # why it could not be read, or its images could not be had in this run
    setting: InstanceOf[ContainerConfig] = ContainerConfig()
    harbor_steps: tuple[InstanceOf[HarborStep], ...] = (HarborStep(Verifier()),)  # one without [[steps]] too
    only_last_counts: bool = False  # else the reward is the steps' mean
    agent_user: str = ""  # empty: the image's
    healthcheck: Healthcheck | None = None
    solution_env: InstanceOf[Env] = Env()

    @property
    def verifiers(self) -> list[Verifier]:
        return [step.verifier for step in self.harbor_steps]

    def with_verifiers(self, verifiers: Iterable[Verifier]) -> Self:
        steps = zip(self.harbor_steps, verifiers, strict=True)
        return self.model_copy(update={"harbor_steps": tuple(replace(s, verifier=v) for s, v in steps)})

    @property
    def downloads(self) -> bool:
        return any(verifier.downloads for verifier in self.verifiers)

    @property
    def verifier_images(self) -> str | None:
        """The ids of the separate verifiers' images, for a key. None if one is not known."""
        ids = [verifier.image_id for verifier in self.verifiers]
        return None if None in ids else " ".join(filter(None, ids))

    def counts_step(self, number: int) -> bool:
        """Whether that step's reward is a part of the task's."""
        return not self.only_last_counts or number == len(self.harbor_steps) - 1

    @property
    def _settings(self) -> list[ContainerConfig]:
        return [self.setting, *(verifier.separate for verifier in self.verifiers if verifier.separate)]

    @property
    def _scripts(self) -> list[FileTree]:
        return [tree for step in self.harbor_steps for tree in (step.verifier.tests, step.solution) if tree]

    @property
    def _envs(self) -> list[Env]:
        """Those that every trial needs."""
        return [*(setting.env for setting in self._settings), *(one.env for one in self.verifiers)]

    def skip_reason(self, *, attached: bool = False) -> str | None:
        unsupported = list(self.unsupported)
        if any(path.rpartition("/")[2] == ".harborignore" for tree in self._scripts for path in tree.members):
            unsupported.append("a .harborignore file")
        if unsupported:
            return f"it uses {' and '.join(unsupported)}, which panebench does not support"
        return "Harbor tasks run in launch mode only" if attached else None

    @property
    def error_reason(self) -> str:
        folders = [*self._scripts, *(step.inputs for step in self.harbor_steps)]
        flaws = [folder.flaw for folder in folders if folder]
        flaws += [folder.flaw for one in self._settings for folder in (one.context, one.inputs) if folder]
        return next(filter(None, [*flaws, *(env.complaint for env in self._envs), self.flaw]), "")

    @property
    def missing_solution_reason(self) -> str | None:
        """A task that could not be read is an ERROR for the oracle too."""
        return None if self.flaw and not self.image else super().missing_solution_reason

    @property
    def from_host(self) -> dict[str, str]:
        return {name: value for env in (*self._envs, self.solution_env) for name, value in env.taken.items()}

    @property
    def withheld(self) -> list[str]:
        """The host's variables in whose place it gets their defaults, since --pass-env does not name them."""
        return sorted({name for env in (*self._envs, self.solution_env) for name in env.withheld})

    @property
    def secrets(self) -> tuple[str, ...]:
        # Anything shorter, such as 1 or yes, is no secret, and is found in any text.
        return tuple(value for value in self.from_host.values() if len(value) >= 4)

    def content_hash(self) -> str:
        """The images, the timeouts and the solution are other parts of a key."""
        setting, last = self.setting, self.verifiers[-1]
        plain = {"id", "prompt", "workdir", "unsupported", "agent_user", "healthcheck", "only_last_counts"}
        optional = {
            "net": setting.net,
            "cpus": setting.cpus,
            "memory_mb": setting.memory_mb,
            "verifier_user": last.user,
            "verifier": last.more_facts,
            "steps": [
                [step.prompt, own.facts(is_last=own is self.harbor_steps[-1])]
                for step, own in zip(self.steps, self.harbor_steps, strict=False)
            ],
        }
        return digest(
            self.model_dump(mode="json", include=plain, exclude_defaults=True)
            | {name: value for name, value in optional.items() if value}
            | {"harbor": [tree and tree.digest for tree in (setting.inputs, last.tests)]}
            | {"env": [setting.env.facts, last.env.facts]}
        )

    def solution_hash(self) -> str:
        files = [step.solution and step.solution.digest for step in self.harbor_steps]
        return digest([*files, *self.solution_env.facts])
