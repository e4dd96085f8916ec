"""A real Dask scheduler and its workers, each a process on loopback, started as the manual says."""

import json
import subprocess

from tests.project import BIN, wait_for


class DaskCluster:
    def __init__(self, folder, env, scheduler_flags=()):
        self.folder, self.env, self.processes = folder, env, []
        folder.mkdir()
        file = folder / "scheduler.json"
        ports = ("--port", "0", "--dashboard-address", "127.0.0.1:0")
        self.scheduler = self._start("scheduler", *ports, "--scheduler-file", file, *scheduler_flags)
        self.address = json.loads(wait_for(lambda: file.exists() and file.read_text()))["address"]

    def _start(self, *arguments, env=None):
        with (self.folder / f"{len(self.processes)}.log").open("w") as log:
            process = subprocess.Popen(
                [BIN / "dask", *map(str, arguments), "--host", "127.0.0.1", "--no-dashboard"],
                cwd=self.folder,
                env=self.env | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.processes.append(process)
        return process

    def worker(self, name=None, **env):
        flags = ("--no-nanny", "--nthreads", "1", "--dashboard-address", "127.0.0.1:0")
        return self._start("worker", self.address, *flags, *(("--name", name) if name else ()), env=env)

    def wait(self):
        """Until each worker that lives has registered."""
        for number, process in list(enumerate(self.processes))[1:]:
            log = self.folder / f"{number}.log"
            wait_for(lambda: process.poll() is not None or "Registered to" in log.read_text())  # noqa: B023

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()
