"""Inspect AI and Harbor on the same trivial tasks, one at a time, with no model and no network.

`python -m benchmarks.speed.peers` installs them once, in panebench's cache folder, and checks them.

Neither drives a terminal. Both get a copy of our image that stops at once, and Harbor uses its oracle agent
on a private podman service. Delete ~/.cache/panebench/peers to remove them.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from platformdirs import user_cache_path

from benchmarks.scratch import measure, podman_settings
from panebench.sandbox import cli, images

CACHE = user_cache_path("panebench") / "peers"
TOOLS = ("python 3.12.*", "docker-cli", "docker-compose >=2", "uv")  # from conda-forge
PACKAGES = {
    "inspect": ("inspect-ai==0.3.298", "inspect-podman==0.1.2", "podman-compose==1.6.0"),
    "harbor": ("harbor==0.26.0",),
}
_INSPECT_TASK = Path(__file__).with_name("inspect_task.py")

Tasks = Sequence[tuple[str, str]]  # each a solution and a check


def install() -> None:
    stamp, wanted = CACHE / "installed", repr((TOOLS, PACKAGES))
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing the peers into {CACHE} (about 1.5 GB).", flush=True)
    asyncio.run(_install_tools())
    uv, python = CACHE / "tools/bin/uv", CACHE / "tools/bin/python3.12"
    for name, packages in PACKAGES.items():
        subprocess.run([uv, "venv", "--quiet", "--clear", "--python", python, CACHE / name], check=True)
        subprocess.run([uv, "pip", "install", "--quiet", "--python", CACHE / name, *packages], check=True)
    stamp.write_text(wanted)


async def _install_tools() -> None:
    import rattler

    records = await rattler.solve(["conda-forge"], TOOLS, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, CACHE / "tools", show_progress=False)


def _inspect(tasks: Tasks, image: str, env: Mapping[str, str], folder: Path) -> list[float]:
    service = {"image": image, "x-local": True, "command": "sleep 600", "network_mode": "none"}
    # A pod would cost it more.
    compose = {"services": {"default": service}, "x-podman": {"in_pod": False}}
    (folder / "compose.yaml").write_text(json.dumps(compose))
    (folder / "tasks.json").write_text(json.dumps(tasks))
    (folder / "task.py").write_text(_INSPECT_TASK.read_text())
    own = {"PATH": f"{CACHE}/inspect/bin:{env['PATH']}", "INSPECT_PODMAN_COMPOSE": "podman-compose"}
    measure([f"{CACHE}/inspect/bin/python", "task.py"], folder, {**env, **own})
    return json.loads((folder / "grades.json").read_text())


def _harbor(tasks: Tasks, image: str, env: Mapping[str, str], folder: Path) -> list[float]:
    for number, (solution, check) in enumerate(tasks):
        files = {
            "task.toml": f'[environment]\ndocker_image = "{image}"\n',
            "instruction.md": solution,
            "environment/Dockerfile": f"FROM {image}\n",
            "solution/solve.sh": f"#!/bin/sh\n{solution}\n",
            "tests/test.sh": f"#!/bin/sh\n({check} && echo 1 || echo 0) > /logs/verifier/reward.txt\n",
        }
        for name, text in files.items():
            path = folder / f"tasks/t{number:05}/{name}"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
    # Harbor's own no-network mode adds a second container to each trial.
    (folder / "offline.yaml").write_text(json.dumps({"services": {"main": {"network_mode": "none"}}}))
    flags = ("-p", "tasks", "-a", "oracle", "-e", "docker", "-o", "jobs", "-n", "1", "-y", "--no-delete")
    flags += ("--quiet", "--extra-docker-compose", str(folder / "offline.yaml"))
    measure([f"{CACHE}/harbor/bin/harbor", "run", *flags], folder, {**env, "HARBOR_TELEMETRY": "0"})
    trials = [json.loads(path.read_text()) for path in sorted(folder.glob("jobs/*/t*/result.json"))]
    if errors := [trial["exception_info"] for trial in trials if trial["exception_info"]]:
        sys.exit(f"Harbor failed: {errors[0]['exception_message']}")
    return [trial["verifier_result"]["rewards"]["reward"] for trial in trials]


@contextmanager
def _image_copy(folder: Path) -> Iterator[str]:
    """A copy, since Harbor can remove a task's image. Its stop signal spares the peers a wait of 10 s."""
    tag = f"localhost/panebench-peers:{os.getpid()}"
    (folder / "image").mkdir()
    (folder / "image/Containerfile").write_text(f"FROM {images.DEFAULT_IMAGE}\nSTOPSIGNAL SIGKILL\n")
    images.build(tag, folder / "image", ["--quiet", "--layers=false"])
    try:
        yield tag
    finally:
        cli.call("rmi", "--force", "--ignore", "--no-prune", tag)


@contextmanager
def _podman_service(folder: Path) -> Iterator[dict[str, str]]:
    """An environment in which podman has our settings, and `docker` speaks to a podman service of ours."""
    (folder / "docker/cli-plugins").mkdir(parents=True)
    (folder / "docker/cli-plugins/docker-compose").symlink_to(CACHE / "tools/bin/docker-compose")
    env = {
        **podman_settings(folder),
        "DOCKER_CONFIG": str(folder / "docker"),
        "DOCKER_HOST": f"unix://{folder}/podman.sock",
        "DOCKER_CONTEXT": "",
        "PATH": f"{CACHE}/tools/bin:{os.environ['PATH']}",
    }
    command = [*cli.command_line(), "system", "service", "--time=0", env["DOCKER_HOST"]]
    service = subprocess.Popen(command, env=os.environ | env, stdin=subprocess.DEVNULL)
    try:
        while not (folder / "podman.sock").exists():
            if service.poll() is not None:
                sys.exit("`podman system service` did not start.")
            time.sleep(0.1)
        yield env
    finally:
        service.terminate()
        service.wait()


@contextmanager
def checked_peers() -> Iterator[dict[str, Callable[[int], None]]]:
    """Each peer as a function that runs so many solved tasks, once it has passed one and failed one."""
    install()
    with (
        tempfile.TemporaryDirectory(prefix="panebench-peers-") as name,
        _image_copy(Path(name)) as image,
        _podman_service(Path(name)) as env,
    ):

        def run(peer: str, count: int, unsolved: int = 0) -> None:
            wanted = [1] * count + [0] * unsolved
            tasks = [
                (f"touch /done-{n}" if w else "true", f"test -f /done-{n}") for n, w in enumerate(wanted)
            ]
            if (grades := peers[peer](tasks, image, env, Path(tempfile.mkdtemp(dir=name)))) != wanted:
                sys.exit(f"{peer} gave the grades {grades}, and not {wanted}.")

        peers = {"Inspect AI": _inspect, "Harbor": _harbor}
        for peer in peers:
            run(peer, 1, unsolved=1)
            print(f"{peer} passes a solved task and fails an unsolved one.", flush=True)
        yield {peer: partial(run, peer) for peer in peers}


if __name__ == "__main__":
    with checked_peers():
        pass
