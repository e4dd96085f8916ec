"""Installs podman, tmux and the oldest tmux that we support, and builds the sandbox image, if missing."""

from panebench.plan.images import ImageNeed
from panebench.sandbox import choice
from panebench.sandbox.images import DEFAULT_IMAGE
from panebench.setup.images import provide_sandbox
from tests import conda_forge, tmux_builds

if __name__ == "__main__":
    choice.choose("podman")
    provide_sandbox([ImageNeed(DEFAULT_IMAGE)], ("tmux",), print)
    tmux_builds.provide(tmux_builds.OLDEST)
    conda_forge.actionlint()
