"""Runs one trial in each model API. Each has the same conversation, and its task is named after the API."""

import json
import shutil
from pathlib import Path

from tests.project import task
from tests.scripted_apis import PATHS, ScriptedApis
from tests.scripted_wire import Said

APIS = tuple(PATHS)
COMMANDS = ("echo first $((40 + 2))", "echo second | tee note.txt")


def script(request):
    if "first 42" in json.dumps(request):
        return Said("All done.")
    calls = tuple((f"call_{n}", "shell", {"command": command}) for n, command in enumerate(COMMANDS))
    return Said("Let me look.", "Two commands will do.", calls)


def run_every_api(project):
    source = Path(__file__).with_name("polyglot")
    shutil.copytree(source, project.folder / "polyglot", ignore=shutil.ignore_patterns("__*"))
    project.spec(
        *(task(api, prompt=f"{api} please", verify="grep second note.txt") for api in APIS), name="apis"
    )
    with ScriptedApis(script) as model:
        return project("run", *APIS, "--agent", "polyglot/polyglot.yaml", *model.flags)
