"""Which image a trial runs in."""

from collections.abc import Callable
from dataclasses import dataclass

from panebench.agents.agent import Agent
from panebench.sandbox.images import DEFAULT_IMAGE
from panebench.specs.task import Task
from panebench.values import digest


@dataclass(frozen=True)
class ImageNeed:
    base: str
    install: str = ""  # the agent's snippet, which derives an image from the base
    agent: str = ""

    def derived_tag(self, base_id: str) -> str:
        return f"localhost/panebench-agent:{digest([base_id, self.install])}"

    def resolve(self, image_id: Callable[[str], str | None]) -> str | None:
        """The image's id, if it exists."""
        base = image_id(self.base)
        return image_id(self.derived_tag(base)) if base and self.install else base


def image_need(task: Task, run_image: str | None, agent: Agent | None = None) -> ImageNeed:
    base = task.image or run_image or DEFAULT_IMAGE
    if agent and agent.profile.install:
        return ImageNeed(base, agent.profile.install, agent.name)
    return ImageNeed(base)
