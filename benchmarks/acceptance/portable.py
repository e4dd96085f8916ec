"""Runs portable agents in images that they were not installed in.

    python -m benchmarks.acceptance.portable [--images N]
    python -m benchmarks.acceptance.portable --shipped [--agent NAME]... [--image REF]

The first runs a small agent on N Harbor tasks, each with an image of its own, and counts its installs. The
second has each shipped agent solve one task in REF, by default the sandbox image less its Python and git.
A scripted model answers. Exits 1 unless all is as it should be.
"""

import argparse
import json
import re
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.scratch import DOIT, last_rows, measure, project, report
from panebench.plan.images import context_tag
from panebench.sandbox import cli
from panebench.sandbox.images import DEFAULT_IMAGE, image_id
from panebench.specs.harbor.files import BuildContext
from tests.agents.dialects import AGENTS, Player, task
from tests.harbor_folder import harbor_task, rewarding
from tests.portable_agent import PROFILE, WITHOUT_PYTHON
from tests.scripted_model import ScriptedModel


@contextmanager
def own_images() -> Iterator[Path]:
    """A project, whose tasks' images go with it."""
    with project(1) as folder:
        try:
            yield folder
        finally:
            if built := [
                context_tag(BuildContext(path.parent), image_id) for path in folder.glob("set/*/*/Dockerfile")
            ]:
                cli.start("rmi", *built)


def many_images(count: int) -> bool:
    mark = secrets.token_hex(8)
    with own_images() as folder, ScriptedModel() as model:
        for number in range(count):
            dockerfile = f"FROM {DEFAULT_IMAGE}\nRUN {WITHOUT_PYTHON} && echo {mark} > /{number}\n"
            harbor_task(folder / f"set/t{number}", files={"environment/Dockerfile": dockerfile}, image=None)
        (folder / "mine.yaml").write_text(
            json.dumps(PROFILE | {"install": f"# {mark}\n{PROFILE['install']}"})
        )
        ran = measure([DOIT, "run", "--suite", "set", "--agent", "mine.yaml", *model.flags], folder)
        cli.start("rmi", *reversed(re.findall(r"localhost/panebench-agent:\w+", ran.output)))
        passed = {row["parts"]["image"] for row in last_rows(folder) if row["result"] == "PASS"}
    installs = ran.output.count("Installing mine")
    report("images in which it passed", str(len(passed)), str(count), met=len(passed) == count)
    report("installs", str(installs), "1", met=installs == 1)
    return len(passed) == count and installs == 1


def shipped(agents: list[str], image: str | None) -> bool:
    results = []
    with own_images() as folder:
        files = {"instruction.md": task(1)["prompt"], "tests/test.sh": rewarding(task(1)["verify"])}
        if not image:
            files["environment/Dockerfile"] = f"FROM {DEFAULT_IMAGE}\nRUN {WITHOUT_PYTHON} /usr/bin/git\n"
        harbor_task(folder / "set/greet", 'workdir = "/app"\n[agent]\ntimeout_sec = 900', files, image=image)
        for agent in agents:
            with Player(agent, "right") as model:
                command = [DOIT, "run", "--suite", "set", "--agent", agent, *model.flags]
                measure(["sh", "-c", '"$@" || [ $? = 2 ]', "sh", *command], folder)
            (row,) = last_rows(folder)
            report(agent, row["result"], "PASS", met=row["result"] == "PASS")
            print(row["reason"] or "", end="\n" * bool(row["reason"]), flush=True)
            results.append(row["result"] == "PASS" and row["agent"] == agent)
    return all(results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--images", type=int, default=20)
    parser.add_argument("--shipped", action="store_true")
    parser.add_argument("--agent", action="append", choices=AGENTS)
    parser.add_argument("--image")
    options = parser.parse_args()
    if options.shipped:
        return int(not shipped(options.agent or AGENTS, options.image))
    return int(not many_images(options.images))


if __name__ == "__main__":
    sys.exit(main())
