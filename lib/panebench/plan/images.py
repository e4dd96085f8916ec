"""Which image a trial runs in."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from panebench.agents.agent import Agent
from panebench.sandbox.images import DEFAULT_IMAGE
from panebench.specs.harbor.files import Context
from panebench.specs.harbor.task import HarborTask, Setting
from panebench.specs.task import Task
from panebench.values import digest


@dataclass(frozen=True)
class Layer:
    """An `install` snippet, which derives one image from another."""

    kind: Literal["task", "agent"]
    owner: str
    install: str

    def tag(self, base_id: str) -> str:
        return f"localhost/panebench-{self.kind}:{digest([base_id, self.install])}"


@dataclass(frozen=True)
class ImageNeed:
    base: str
    install: str = ""  # the agent's snippet, which derives an image from the base
    agent: str = ""
    is_harbor: bool = False
    context: Context | None = None  # what the base is built from
    task_install: str = ""  # the task's snippet, which comes before the agent's
    task: str = field(default="", compare=False)  # tasks with one snippet share an image

    @property
    def layers(self) -> list[Layer]:
        """What is installed on the base, in order."""
        layers = Layer("task", self.task, self.task_install), Layer("agent", self.agent, self.install)
        return [layer for layer in layers if layer.install]

    def base_id(self, image_id: Callable[[str], str | None]) -> str | None:
        return image_id(context_tag(self.context, image_id) if self.context else self.base)

    def resolve(self, image_id: Callable[[str], str | None]) -> str | None:
        """The image's id, if it exists."""
        found = self.base_id(image_id)
        for layer in self.layers:
            found = found and image_id(layer.tag(found))
        return found


def context_tag(context: Context, image_id: Callable[[str], str | None]) -> str:
    """It changes with the folder's contents, and with the images that its Dockerfile starts from."""
    return f"localhost/panebench-task:{digest([context.digest, [image_id(base) for base in context.bases]])}"


def image_need(task: Task, run_image: str | None, agent: Agent | None = None) -> ImageNeed:
    base = task.image or run_image or DEFAULT_IMAGE
    install = (agent.profile.install, agent.name) if agent and agent.profile.install else ("", "")
    if isinstance(task, HarborTask):
        return ImageNeed(base, *install, is_harbor=True, context=task.setting.context)
    return ImageNeed(base, *install, task_install=task.install, task=task.id)


def image_needs(task: Task, run_image: str | None, agent: Agent | None = None) -> list[ImageNeed]:
    """The trial's own image, then the others that it takes."""
    verifiers = task.verifiers if isinstance(task, HarborTask) else []
    return [image_need(task, run_image, agent), *(_of(one.separate) for one in verifiers if one.separate)]


def with_verifier_images(task: Task, resolve: Callable[[ImageNeed], str | None]) -> Task:
    if not (isinstance(task, HarborTask) and any(one.separate for one in task.verifiers)):
        return task
    return task.with_verifiers(
        replace(one, image_id=resolve(_of(one.separate))) if one.separate else one for one in task.verifiers
    )


def _of(setting: Setting) -> ImageNeed:
    return ImageNeed(setting.image, is_harbor=True, context=setting.context)
