"""The `show` command that a failed run names in its last lines."""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from panebench.commands.args import RunArgs
from panebench.engine.project import Project


def show_command(call: RunArgs, project: Project) -> Sequence[str]:
    """Its words, but for the `ID`, which comes last."""
    is_shared = project.settings("run").get("results") == project.settings("show").get("results")
    results = [] if is_shared and "results" not in call.typed else ["--results", str(call.results)]
    return [_program(project), "show", *call.project_flags, *results]


def _program(project: Project) -> str:
    """As the user typed it."""
    path = Path(sys.argv[0])
    if path.suffix == ".py":  # python -m
        path = Path(sys.executable)
    if path.name != "doit" or "show" in project.own:  # under doit, a project's own task keeps its name
        path = path.with_name("panebench")
    if path == Path(".venv/bin/doit") and "PANEBENCH_SETUP" in os.environ:
        return "./run"
    return path.name if shutil.which(path.name) else str(path)
