"""Which image a trial runs in."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from shlex import quote
from typing import Literal

from panebench.agents.agent import Agent
from panebench.sandbox.images import DEFAULT_IMAGE
from panebench.specs.harbor.files import BuildContext
from panebench.specs.harbor.task import ContainerConfig, HarborTask
from panebench.specs.task import Task
from panebench.values import digest

_MAKE_PORTABLE = (Path(__file__).with_name("scripts") / "make_portable.py").read_text("utf-8")


@dataclass(frozen=True)
class Layer:
    """An `install` snippet, which derives one image from another."""

    kind: Literal["task", "agent"]
    owner: str
    install: str
    makes_portable: bool = False  # the snippet is ours, and follows the agent's

    def tag(self, base_id: str) -> str:
        return f"localhost/panebench-{self.kind}:{digest([base_id, self.install])}"


@dataclass(frozen=True)
class ImageNeed:
    base: str
    install: str = ""  # the agent's snippet, which derives an image from the base
    agent: str = ""
    is_harbor: bool = False
    context: BuildContext | None = None  # what the base is built from
    task_install: str = ""  # the task's snippet, which comes before the agent's
    task: str = field(default="", compare=False)  # tasks with one snippet share an image
    portable: str = ""  # the folder that it lends to other images

    @property
    def layers(self) -> list[Layer]:
        """What is installed on the base, in order."""
        layers = Layer("task", self.task, self.task_install), Layer("agent", self.agent, self.install)
        ours = self.portable and f"printf %s {quote(_MAKE_PORTABLE)} | python3 -I - {quote(self.portable)}"
        return [layer for layer in (*layers, Layer("agent", self.agent, ours, True)) if layer.install]

    def base_id(self, image_id: Callable[[str], str | None]) -> str | None:
        return image_id(context_tag(self.context, image_id) if self.context else self.base)

    def resolve(self, image_id: Callable[[str], str | None]) -> str | None:
        """The image's id, if it exists."""
        found = self.base_id(image_id)
        for layer in self.layers:
            found = found and image_id(layer.tag(found))
        return found


def context_tag(context: BuildContext, image_id: Callable[[str], str | None]) -> str:
    """It changes with the folder's contents, and with the images that its Dockerfile starts from."""
    return f"localhost/panebench-task:{digest([context.digest, [image_id(base) for base in context.bases]])}"


def image_need(task: Task, run_image: str | None, agent: Agent | None = None) -> ImageNeed:
    base = task.image or run_image or DEFAULT_IMAGE
    is_installed = agent and agent.profile.install and not portable_need(task, run_image, agent)
    install = (agent.profile.install, agent.name) if agent and is_installed else ("", "")
    if isinstance(task, HarborTask):
        return ImageNeed(base, *install, is_harbor=True, context=task.setting.context)
    return ImageNeed(base, *install, task_install=task.install, task=task.id)


def portable_need(task: Task, run_image: str | None, agent: Agent | None) -> ImageNeed | None:
    """The image that lends the agent to the task's. In the plain sandbox image it is installed already."""
    is_plain = (task.image or run_image or DEFAULT_IMAGE) == DEFAULT_IMAGE and not task.install
    if is_plain or not (agent and agent.profile.portable):
        return None
    return ImageNeed(DEFAULT_IMAGE, agent.profile.install, agent.name, portable=agent.profile.portable)


def image_needs(task: Task, run_image: str | None, agent: Agent | None = None) -> list[ImageNeed]:
    """The trial's own image, then the others that it takes."""
    verifiers = task.verifiers if isinstance(task, HarborTask) else []
    others = [
        portable_need(task, run_image, agent),
        *(_of(one.separate) for one in verifiers if one.separate),
    ]
    return [image_need(task, run_image, agent), *filter(None, others)]


def with_verifier_images(task: Task, resolve: Callable[[ImageNeed], str | None]) -> Task:
    if not (isinstance(task, HarborTask) and any(one.separate for one in task.verifiers)):
        return task
    return task.with_verifiers(
        replace(one, image_id=resolve(_of(one.separate))) if one.separate else one for one in task.verifiers
    )


def _of(setting: ContainerConfig) -> ImageNeed:
    return ImageNeed(setting.image, is_harbor=True, context=setting.context)
