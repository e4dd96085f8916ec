"""Makes docs/report.png from a real run of the core suite on two sides. Only the model is scripted.

Usage: `python -m benchmarks.acceptance.report_picture FOLDER`. The run stays in FOLDER.
"""

import random
import re
import shutil
import sys
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from tests.project import CHECKOUT, Project
from tests.reports.chromium import chromium
from tests.scripted_model import ScriptedModel, call, prompt_of, say

SUITE = [CHECKOUT / f"specs/{name}.yaml" for name in ("code", "git", "multi", "shell")]
TASKS = [task for path in SUITE for task in YAML(typ="safe").load(path)["tasks"]]
SIDES = "sides: {main: {params: {temperature: 1}}, cold: {params: {temperature: 0}}}"
BROKEN = "code-easy"
CHANCE = random.Random(1)  # trials draw from it in the order in which they happen to ask


def blundering(request: dict[str, Any]) -> dict[str, Any]:
    """Plays a task's solution or one of its cheats. The cold side is better, but for one task."""
    results = sum(message["role"] == "tool" for message in request["messages"])
    if results == 0:
        return call("run_shell", command="pwd; python3 --version")
    if results == 2:
        return say("Done. The files are in place, and I checked the result.")
    task, values = asked(prompt_of(request))
    is_cold = request["temperature"] == 0
    solves = not is_cold if task["id"] == BROKEN else CHANCE.random() < (0.95 if is_cold else 0.35)
    command = task["solution"] if solves else task["cheats"][-1]
    for name, value in values.items():
        command = command.replace(f"${name}", value)
    return call("run_shell", command=command.strip())


def asked(prompt: str) -> tuple[dict[str, Any], dict[str, str]]:
    """The task, and the values that its prompt was given."""
    for task in sorted(TASKS, key=lambda task: -len(task["prompt"])):  # one prompt may begin with another
        parts = re.split(r"\{\{(\w+)\}\}", task["prompt"].strip())
        if found := re.search("(.+?)".join(map(re.escape, parts[::2])), prompt):
            return task, dict(zip(parts[1::2], found.groups(), strict=True))
    raise LookupError(prompt)


def run(folder: Path) -> Path:
    project = Project(folder)
    project.write("sides.yaml", SIDES)
    for path in SUITE:
        shutil.copy(path, folder / "specs")
    with ScriptedModel(blundering, digest="1") as model:
        running = project.start("run", "--sides", "sides.yaml", "--repeats", 3, "-n", 3, *model.flags)
        project.finish(running, limit=900)
    project("report", *folder.glob("results/run-*.json"), "--html", "report.html")
    return folder / "report.html"


def photograph(report: Path) -> None:
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1360, "height": 840})
        page.goto(f"{report.as_uri()}#view=pair")
        page.wait_for_selector(".divergence")
        height = page.locator("#sides").evaluate("sides => sides.offsetTop")
        clip = {"x": 0, "y": 0, "width": 1360, "height": height}
        page.screenshot(path=CHECKOUT / "docs/report.png", full_page=True, clip=clip)


if __name__ == "__main__":
    photograph(run(Path(sys.argv[1]).resolve()))
