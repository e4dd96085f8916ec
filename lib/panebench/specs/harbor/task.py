"""A Harbor task: a `Task` with parts that no YAML spec can express.

Only `specs/` and the environments use these types. All other code asks the methods that `Task` declares.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from pydantic import InstanceOf

from panebench.specs.fields import Workdir
from panebench.specs.harbor.config import Artifact, Healthcheck, Hook, ResolvedEnv
from panebench.specs.harbor.files import BuildContext, FileTree
from panebench.specs.task import AgentTools, Task
from panebench.specs.task_image import TaskImage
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
    env: ResolvedEnv = field(default_factory=ResolvedEnv)

    @property
    def task_image(self) -> TaskImage:
        return TaskImage(self.image, context=self.context, uses_docker_names=True, fails_alone=True)

    def data_to_hash(self) -> list[object]:
        """Return its settings as JSON data, for the task's hash."""
        folders = [folder and folder.digest for folder in (self.context, self.inputs)]
        resources = [self.net, self.cpus, self.memory_mb]
        return [self.image, folders, self.workdir, *resources, self.env.data_to_hash()]


@dataclass(frozen=True)
class VerifierConfig:
    """The tests of one step, and how they are run."""

    tests: FileTree | None = None  # None: its image has them
    env: ResolvedEnv = field(default_factory=ResolvedEnv)
    user: str = ""  # empty: the image's
    timeout: float = 0.0
    collect: tuple[Hook, ...] = ()
    separate: ContainerConfig | None = None  # None: the tests run in the agent's container
    artifacts: tuple[Artifact, ...] = ()  # for a separate one
    image_id: str | None = None  # of a separate one, once a plan has found it

    def optional_data_to_hash(self) -> list[object]:
        """Return the hooks, artifacts and separate container. A hash has them only if there are any."""
        data = [one.model_dump() for one in (*self.collect, *self.artifacts)]
        return [*data, *(self.separate.data_to_hash() if self.separate else ())]

    @property
    def downloads(self) -> bool:
        """Whether its test.sh has a command that downloads."""
        script = self.tests and self.tests.members.get("test.sh")
        return bool(script and _DOWNLOAD.search(script.read()))

    @property
    def could_download(self) -> bool:
        """Whether its test.sh downloads, or lies in an image, where we do not read it."""
        return self.downloads or not self.tests


@dataclass(frozen=True)
class HarborStep:
    verifier: VerifierConfig
    solution: FileTree | None = None
    inputs: FileTree | None = None  # for the working directory, perhaps with a setup.sh
    healthcheck: Healthcheck | None = None
    min_rewards: Mapping[str, float] = field(default_factory=dict)  # below one of them, no step follows

    def data_to_hash(self, *, is_last: bool) -> list[object]:
        """Return the set-up, and the tests too unless this is the last step, whose tests the task hashes."""
        set_up = [self.inputs and self.inputs.digest, self.healthcheck and self.healthcheck.model_dump()]
        if is_last:
            return [*set_up]
        one = self.verifier
        tests = [one.tests and one.tests.digest, one.env.data_to_hash(), one.user, one.timeout]
        return [*set_up, self.min_rewards, *tests, *one.optional_data_to_hash()]


class HarborTask(Task):
    """`verify` and `solution` only name the scripts: `trials.harbor` knows how to run them."""

    workdir: Workdir = ""  # empty: the image's
    clean_checks: bool = False  # Harbor's format has neither field, and its tests run on what the agent left
    keep_running: bool = True
    unsupported: tuple[str, ...] = ()  # the features that it uses and we lack
    error: str = ""  # why it could not be read, or its images could not be made in this run
    container: InstanceOf[ContainerConfig] = ContainerConfig()
    harbor_steps: tuple[InstanceOf[HarborStep], ...] = (HarborStep(VerifierConfig()),)  # always at least one
    only_last_counts: bool = False  # else the reward is the steps' mean
    agent_user: str = ""  # empty: the image's
    healthcheck: Healthcheck | None = None
    solution_env: InstanceOf[ResolvedEnv] = ResolvedEnv()
    tools: InstanceOf[AgentTools] = AgentTools()

    @property
    def has_score(self) -> bool:
        return True  # its reward

    @property
    def verifiers(self) -> list[VerifierConfig]:
        return [step.verifier for step in self.harbor_steps]

    def _with_verifiers(self, verifiers: Sequence[VerifierConfig]) -> Self:
        pairs = zip(self.harbor_steps, verifiers, strict=True)
        steps = tuple(replace(step, verifier=verifier) for step, verifier in pairs)
        return self.model_copy(update={"harbor_steps": steps})

    @property
    def downloads(self) -> bool:
        """Whether any of its test.sh scripts has a command that downloads."""
        return any(verifier.downloads for verifier in self.verifiers)

    @property
    def _containers(self) -> list[ContainerConfig]:
        return [self.container, *(verifier.separate for verifier in self.verifiers if verifier.separate)]

    @property
    def _tests_and_solutions(self) -> list[FileTree]:
        return [tree for step in self.harbor_steps for tree in (step.verifier.tests, step.solution) if tree]

    @property
    def _trial_envs(self) -> list[ResolvedEnv]:
        """The env tables that every trial needs, which are all but the solution's."""
        return [*(one.env for one in self._containers), *(one.env for one in self.verifiers)]

    @property
    def host_variables(self) -> dict[str, str]:
        """The host's variables that it is given, by name."""
        envs = (*self._trial_envs, self.solution_env)
        return {name: value for env in envs for name, value in env.from_host.items()}

    # What follows overrides `Task`.

    def skip_reason(self, *, attached: bool = False) -> str | None:
        """Return why the task is SKIP: it uses a feature that we lack, or the run is in attach mode."""
        unsupported = list(self.unsupported)
        names = (path.rpartition("/")[2] for tree in self._tests_and_solutions for path in tree.members)
        if ".harborignore" in names:
            unsupported.append("a .harborignore file")
        if unsupported:
            return f"it uses {' and '.join(unsupported)}, which panebench does not support"
        return "Harbor tasks cannot run in attach mode" if attached else None

    @property
    def error_reason(self) -> str:
        """The first error of its folders, of its env tables or of the task itself. Empty if there is none."""
        trees = [*self._tests_and_solutions, *(step.inputs for step in self.harbor_steps)]
        errors = [tree.error for tree in trees if tree]
        errors += [folder.error for one in self._containers for folder in (one.context, one.inputs) if folder]
        errors += [env.error for env in self._trial_envs]
        return next(filter(None, errors), self.error)

    def with_image_error(self, error: str) -> Task:
        return self.model_copy(update={"error": error})

    @property
    def has_set_up(self) -> bool:
        """Always, since its container gets Harbor's folders, and may get files and an entrypoint."""
        return True

    @property
    def missing_solution_reason(self) -> str | None:
        """As for any task, but None for one that could not be read: that is an ERROR for the oracle too."""
        return None if self.error and not self.image else super().missing_solution_reason

    @property
    def no_regrade_reason(self) -> str | None:
        """Why no attempt at the task can be graded again from its files, as far as the spec tells."""
        if self.downloads and not self.needs_network:
            return "its test.sh downloads"
        return super().no_regrade_reason

    @property
    def secrets(self) -> tuple[str, ...]:
        """The values that it takes from the host, and that must reach no record."""
        # Anything shorter, such as 1 or yes, is no secret, and is found in any text.
        return tuple(value for value in self.host_variables.values() if len(value) >= 4)

    @property
    def withheld_variables(self) -> list[str]:
        return sorted({name for env in (*self._trial_envs, self.solution_env) for name in env.withheld})

    @property
    def check_code(self) -> str:
        """Nothing, since its checks are the files under tests/, which no spec writes out."""
        return ""

    @property
    def agent_has_network(self) -> bool:
        return self.container.net

    @property
    def agent_tools(self) -> AgentTools:
        return self.tools

    @property
    def needs_control(self) -> bool:
        """Whether its tests may download, so that a control must show that they can before a trial runs."""
        return self.net or any(verifier.could_download for verifier in self.verifiers)

    def counts_step(self, number: int) -> bool:
        """Return whether the reward of that step, counted from 0, is a part of the task's."""
        return not self.only_last_counts or number == len(self.harbor_steps) - 1

    def total_reward(self, step: int, earned: float, reward: float, *, goes_on: bool) -> float:
        """Return the last step's reward or the steps' mean, as Harbor does.

        Harbor would go on after an agent that we had to stop, so the steps that were not reached count as 0.
        """
        count = len(self.harbor_steps)
        is_last = step == count - 1
        if self.only_last_counts:
            return reward if is_last or not goes_on else 0.0
        total = earned + (reward if is_last else 0)
        return total / (count if goes_on else step + 1)

    @property
    def own_image(self) -> TaskImage:
        return self.container.task_image

    @property
    def verifier_images(self) -> list[TaskImage]:
        return [verifier.separate.task_image for verifier in self.verifiers if verifier.separate]

    def with_verifier_image_ids(self, ids: Sequence[str | None]) -> Self:
        """Return a copy in which each separate verifier knows the id of its image."""
        remaining = iter(ids)
        known = [replace(one, image_id=next(remaining)) if one.separate else one for one in self.verifiers]
        return self._with_verifiers(known)

    @property
    def verifier_image_ids(self) -> str | None:
        ids = [verifier.image_id for verifier in self.verifiers if verifier.separate]
        return None if None in ids else " ".join(filter(None, ids))

    @property
    def check_settings(self) -> str:
        """Nothing, since Harbor's format has neither `clean_checks` nor `keep_running`."""
        return ""

    def content_hash(self) -> str:
        """Hash what can change a grade. Images, timeouts and the solution are other parts of a key."""
        container, last = self.container, self.verifiers[-1]
        plain = {"id", "prompt", "workdir", "unsupported", "agent_user", "healthcheck", "only_last_counts"}
        optional = {
            "net": container.net,
            "cpus": container.cpus,
            "memory_mb": container.memory_mb,
            "skills_dir": self.tools.skills_dir,
            "mcp_servers": list(self.tools.mcp_commands.items()),
            "verifier_user": last.user,
            "verifier": last.optional_data_to_hash(),
            "steps": [
                [step.prompt, own.data_to_hash(is_last=own is self.harbor_steps[-1])]
                for step, own in zip(self.steps, self.harbor_steps, strict=False)
            ],
        }
        return digest(
            self.model_dump(mode="json", include=plain, exclude_defaults=True)
            | {name: value for name, value in optional.items() if value}
            | {"harbor": [tree and tree.digest for tree in (container.inputs, last.tests)]}
            | {"env": [container.env.data_to_hash(), last.env.data_to_hash()]}
        )

    def solution_hash(self) -> str:
        files = [step.solution and step.solution.digest for step in self.harbor_steps]
        return digest([*files, *self.solution_env.data_to_hash()])

    def without_last_checks(self) -> Self:
        """Return a copy that lacks the last step's tests. Its hash is a part of an attempt's key."""
        return self._with_verifiers([*self.verifiers[:-1], VerifierConfig()])
