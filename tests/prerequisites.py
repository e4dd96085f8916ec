"""Provides, if missing: podman, tmux, the sandbox image, an old tmux, actionlint and a Docker daemon."""

from panebench.plan.images import ImageNeed
from panebench.sandbox import choice
from panebench.sandbox.images import DEFAULT_IMAGE
from panebench.setup.images import provide_sandbox
from tests import conda_forge, tmux_builds
from tests.private_docker import private_docker

if __name__ == "__main__":
    choice.choose("podman")
    provide_sandbox([ImageNeed(DEFAULT_IMAGE)], ("tmux",), print)
    tmux_builds.provide(tmux_builds.OLDEST)
    conda_forge.actionlint()
    with private_docker():  # its first start unpacks it, and gives it the sandbox image
        pass
