"""The image that a task asks for: its base, its toolchain, its checkout and its `install`."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from panebench.script import Script
from panebench.specs.harbor.files import BuildContext

_TOOLCHAIN = Script(__file__, "toolchain.sh")
_TOOLCHAIN_PROGRAMS = {
    "pip": r"pip3?|venv",
    "uv": r"uvx?",
    "npm": r"npm|npx",
    "yarn": r"yarn",
    "pnpm": r"pnpm",
}


def default_toolchain(install: str) -> str:
    """Return the snippet that gives the sandbox image the package managers that `install` calls, if any."""
    called = [name for name, words in _TOOLCHAIN_PROGRAMS.items() if re.search(rf"\b({words})\b", install)]
    return _TOOLCHAIN.given(*called) if called else ""


@dataclass(frozen=True)
class Checkout:
    """A commit that is checked out in an image. Two are equal if they give the same files."""

    commit: str
    workdir: str
    test_files: tuple[str, ...]  # the globs of the files that are kept for `restore_tests.sh`
    repository: Path = field(compare=False)


@dataclass(frozen=True)
class TaskImage:
    """An image that a task asks for, before any agent is installed in it."""

    base: str  # empty: the run's image
    task_install: str = ""  # a snippet that derives the image from the base
    toolchain: str = ""  # a snippet that comes before the checkout and `task_install`
    checkout: Checkout | None = None  # in which `task_install` runs
    context: BuildContext | None = None  # the folder that the base is built from
    uses_docker_names: bool = False  # a short name such as ubuntu means Docker Hub's
    fails_alone: bool = False  # it is made for its first trial. If it cannot be, only its trials are ERROR
