"""Works out which images a trial needs, how each is made, and its tag. It makes none of them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from shlex import quote
from typing import Literal

from panebench.agents.agent import Agent
from panebench.sandbox.images import DEFAULT_IMAGE
from panebench.specs.harbor.files import BuildContext
from panebench.specs.task import Task
from panebench.specs.task_image import Checkout, TaskImage, default_toolchain
from panebench.values import digest

_MAKE_PORTABLE = (Path(__file__).with_name("scripts") / "make_portable.py").read_text("utf-8")

FindImageId = Callable[[str], str | None]


@dataclass(frozen=True)
class Layer:
    """An `install` snippet, which derives one image from another."""

    kind: Literal["task", "agent", "mcp"]
    owner: str  # the name of that task or agent, or what it adds for MCP servers
    install: str
    makes_portable: bool = False  # the snippet is ours, and follows the agent's
    checkout: Checkout | None = None  # in which the snippet runs

    def tag(self, base_id: str) -> str:
        """Return the name of the image that this snippet derives from that base."""
        checkout = self.checkout
        placed = [checkout.commit, checkout.workdir, checkout.test_files] if checkout else []
        return f"localhost/panebench-{self.kind}:{digest([base_id, self.install, *placed])}"


@dataclass(frozen=True)
class ImageNeed(TaskImage):
    """An image that a trial needs: the task's, and what is installed on that for the agent."""

    install: str = ""  # the agent's snippet, which comes after the task's
    agent: str = ""
    portable: str = ""  # the agent's folder, if this image only provides that to other images
    mcp_fetch: str = ""  # a snippet that fills that folder for MCP servers, in place of `install`
    task: str = field(default="", compare=False)  # tasks with one snippet share an image

    @property
    def layers(self) -> list[Layer]:
        """What is installed on the base, in order."""
        layers = [
            Layer("task", self.task, self.toolchain),
            Layer("task", self.task, self.task_install, checkout=self.checkout),
            Layer("agent", self.agent, self.install),
        ]
        if self.mcp_fetch:
            layers.append(Layer("mcp", "npm and uv", default_toolchain("npm uv")))
            layers.append(Layer("mcp", self.agent, self.mcp_fetch))
        if self.portable:
            snippet = f"printf %s {quote(_MAKE_PORTABLE)} | python3 -I - {quote(self.portable)}"
            layers.append(Layer("agent", self.agent, snippet, makes_portable=True))
        return [layer for layer in layers if layer.install or layer.checkout]

    def base_id(self, image_id: FindImageId) -> str | None:
        """Return the id of the base image, if it exists."""
        return image_id(context_tag(self.context, image_id) if self.context else self.base)

    def resolve(self, image_id: FindImageId) -> str | None:
        """Return the id of the image with all its layers, if it exists."""
        found = self.base_id(image_id)
        for layer in self.layers:
            found = found and image_id(layer.tag(found))
        return found


def context_tag(context: BuildContext, image_id: FindImageId) -> str:
    """Return the name of the image built from a folder. It changes with the files and the base images."""
    return f"localhost/panebench-task:{digest([context.digest, [image_id(base) for base in context.bases]])}"


def image_needs(task: Task, run_image: str | None, agent: Agent | None = None) -> list[ImageNeed]:
    """Return all the images that a trial needs, first that of its own container."""
    needs = [image_need(task, run_image, agent), portable_need(task, run_image, agent)]
    return [*filter(None, needs), *(ImageNeed(**vars(image)) for image in task.verifier_images)]


def image_need(task: Task, run_image: str | None, agent: Agent | None = None) -> ImageNeed:
    """Return the image of a trial's own container: the task's, with the agent installed if it must be."""
    image = replace(task.own_image, base=task.image or run_image or DEFAULT_IMAGE)
    if image.checkout and image.base == DEFAULT_IMAGE:
        toolchain = [default_toolchain(f"{task.toolchain}\n{task.install}"), task.toolchain]
        image = replace(image, toolchain="\n".join(filter(None, toolchain)))
    if agent and agent.profile.install and not portable_need(task, run_image, agent):
        return ImageNeed(**vars(image), task=task.id, install=agent.profile.install, agent=agent.name)
    return ImageNeed(**vars(image), task=task.id)


def portable_need(task: Task, run_image: str | None, agent: Agent | None) -> ImageNeed | None:
    """Return the image that provides a portable agent. The plain sandbox image gets it installed instead."""
    is_plain = (task.image or run_image or DEFAULT_IMAGE) == DEFAULT_IMAGE and not task.derives_image
    if is_plain or not (agent and agent.profile.portable):
        return None
    profile = agent.profile
    return ImageNeed(DEFAULT_IMAGE, install=profile.install, agent=agent.name, portable=profile.portable)


def with_verifier_images(task: Task, resolve: Callable[[ImageNeed], str | None]) -> Task:
    """Return the task with the ids of the images that its checks run in."""
    return task.with_verifier_image_ids([resolve(ImageNeed(**vars(one))) for one in task.verifier_images])
