"""conda-forge's builds of tmux."""

from tests import conda_forge

OLDEST, NEWEST = "3.2a", "newest"


def provide(version):
    return conda_forge.provide("tmux", None if version == NEWEST else version)
