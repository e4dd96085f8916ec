"""Runs panebench against a Docker daemon that has its own mounts, network and processes.

    python -m benchmarks.acceptance.remote_engine [--agent NAME] [--costs]

The daemon is reached only by its socket. It has no network, so the portable agent's images are made on podman
and carried over. With --costs it measures what a local engine's own ways save instead.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

from benchmarks.scratch import doit, last_rows, project, report, spread
from panebench.sandbox import choice, cli
from panebench.sandbox.backend import Podman
from panebench.sandbox.container import Sandbox, fresh_container
from panebench.sandbox.images import DEFAULT_IMAGE
from panebench.sandbox.layer import EngineDiff, Layer
from panebench.sandbox.mounts import SharedFolders
from tests.private_docker import private_docker
from tests.project import Project, containers_of, leftovers_of, task, wait_for
from tests.scripted_model import ScriptedModel
from tests.small_agent import install

MOUNTED = ("--agent", "small/mine.yaml")
OTHER_IMAGE = "localhost/panebench-remote-check:1"


def expect(what: str, found: object, wanted: object) -> bool:
    report(what, str(found), str(wanted), met=found == wanted)
    return found == wanted


def core_suite() -> bool:
    with project(0) as folder:
        doit(folder, "run", "--model", "oracle", "-n", 2, codes=(0, 1, 2))
        rows = last_rows(folder)
    return expect(
        "the oracle's passes on the core suite", sum(r["result"] == "PASS" for r in rows), len(rows)
    )


def portable_agent(work: Project, agent: str, archive: Path) -> bool:
    """It needs a task's image other than the one in which it was installed."""
    with fresh_container(Sandbox(DEFAULT_IMAGE)) as container:
        cli.call("commit", container.name, OTHER_IMAGE)
    work("images", "load", archive)
    work.spec(task(image=OTHER_IMAGE))
    (row,) = work("run", "--agent", agent, "--model", "oracle").rows
    cli.call("rmi", OTHER_IMAGE)
    return expect(
        f"{agent}, portable", (row["result"], bool(row["parts"].get("agent image"))), ("PASS", True)
    )


def mounted_agent(work: Project, flags: tuple[str, ...]) -> bool:
    run = partial(work, "run", *flags)
    work.spec(task())
    met = [expect("a mounted agent", run().rows[0]["result"], "PASS")]
    work.spec(task(verify="test -f two.txt"))
    (row,) = run().rows
    met.append(expect("a regrade with another check", (row["result"], row["regraded"]), ("FAIL", True)))
    met.append(expect("`shell` lists", work("shell", "one", *flags, "--run", "ls").out.strip(), "one.txt"))
    work.spec(task(prompt="sleep 1000"))
    killed = work.start("run", *flags)
    wait_for(lambda: any("sleep 1000" in cli.call("top", name) for name in containers_of(killed.pid)))
    killed.kill()
    killed.communicate()
    work.spec(task(prompt="sleep 5; touch one.txt", timeout=2, verify="sleep 6; test -f one.txt"))
    (row,) = run().rows
    met.append(expect("work after a limit of 2 s", (row["result"], row["secs"]), ("TIMEOUT", 2)))
    left = leftovers_of(killed.pid) + cli.call("volume", "ls", "--quiet", "--filter=dangling=true").split()
    return all([*met, expect("left of a killed run", left, [])])


def check(agent: str) -> bool:
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model:
        work, archive = Project(Path(folder, "project")), Path(folder, "images")
        install(work.folder)
        work.spec(task())
        assert work("images", "save", archive, "--agent", agent).code == 0
        with private_docker(apart=True) as daemon:
            env = daemon.env | {choice.VARIABLE: "docker", "PIP_CONFIG_FILE": os.devnull}
            os.environ |= env
            work.env |= env
            mounted = mounted_agent(work, (*MOUNTED, *model.flags))
            return all([mounted, portable_agent(work, agent, archive), core_suite()])


def seconds_of(work) -> list[float]:
    def once() -> float:
        start = time.monotonic()
        work()
        return time.monotonic() - start

    return [once() for _ in range(3)]


def costs() -> None:
    with fresh_container(Sandbox(DEFAULT_IMAGE)) as container:
        direct = Layer(container, DEFAULT_IMAGE, str, any_size=False)
        direct.changes()
        report("a snapshot from the overlay, seconds", spread(seconds_of(direct.changes), 3))
        listed = partial(EngineDiff(container, DEFAULT_IMAGE).changes, str)
        report("a snapshot through the engine", spread(seconds_of(listed), 3))
    with tempfile.TemporaryDirectory() as folder:
        for number in range(20_000):
            (file := Path(folder, str(number // 50), f"{number}.js")).parent.mkdir(exist_ok=True)
            file.write_text(json.dumps(number).ljust(10_000))

        def start() -> None:
            sandbox = Sandbox(DEFAULT_IMAGE, mounts=((folder, "/agent"),))
            with SharedFolders() as folders, fresh_container(folders.provide(sandbox)):
                pass

        report("a container with 20,000 files, 200 MB, bound", spread(seconds_of(start)))
        with patch.object(Podman, "shares_files", new=False):
            report("the same, copied", spread(seconds_of(start)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agent", default="pi")
    parser.add_argument("--costs", action="store_true")
    given = parser.parse_args()
    sys.exit(costs() if given.costs else not check(given.agent))
