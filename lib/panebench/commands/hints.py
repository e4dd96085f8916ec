"""Spells out a command for the user to type next, as it would work in their project."""

import os
import shutil
import sys
from pathlib import Path

from panebench.commands.args import AblateArgs, RunArgs
from panebench.engine.project import Project


def show_command(args: RunArgs | AblateArgs, project: Project) -> list[str]:
    """Return the `show` command for a trial of this run, without the trial's id."""
    is_same_store = project.settings(args.name).get("results") == project.settings("show").get("results")
    results = [] if is_same_store and "results" not in args.typed else ["--results", str(args.results)]
    return [_program_name(project), "show", *args.project_flags, *results]


def _program_name(project: Project) -> str:
    """Return the program through which the user can give one of our commands, as they would type it."""
    path = Path(sys.argv[0])
    if path.suffix == ".py":  # python -m
        path = Path(sys.executable)
    if path.name != "doit" or "show" in project.own:  # under doit, a project's own task keeps its name
        path = path.with_name("panebench")
    if path == Path(".venv/bin/doit") and "PANEBENCH_SETUP" in os.environ:
        return "./run"
    return path.name if shutil.which(path.name) else str(path)
