"""A project folder that tests use as a user would: through the installed commands.

Each command of a `Project` is a new process, so it is for slow tests. `in_process.py` has the quick kind.
`project(...)` runs a command in a fork of `fork_server.py`. `project.start(...)` starts a new Python for it.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from panebench.host import ownership
from panebench.host.processes import all_processes
from panebench.sandbox.engine import list_owned
from tests.fork_server import run_forked

CHECKOUT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent


def task(id="one", **fields):
    """Return a task that the oracle solves, and so does the scripted model that `obeys`."""
    return {
        "id": id,
        "prompt": f"touch {id}.txt",
        "verify": f"test -f {id}.txt",
        "solution": f"touch {id}.txt",
    } | fields


@cache
def scratch_folder():
    """Return a short path for temporary files: in memory, if that has room and runs programs."""
    with suppress(OSError):
        memory = os.statvfs("/dev/shm")
        if not memory.f_flag & os.ST_NOEXEC and memory.f_bavail * memory.f_frsize > 2**30:
            return "/dev/shm"
    return "/tmp"


def wait_for(condition, limit=90):
    deadline = time.monotonic() + limit
    pause = 0.001
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
        pause = min(2 * pause, 0.03)
    return found


def containers_of(pid):
    """List the names of the containers that the run with this pid made."""
    return [entry.name for entry in list_owned() if f"-{pid}-" in entry.value]


def leftovers_of(pid):
    """List the containers, folders and processes, tmux servers among them, of the run with this pid."""
    owner = f"{ownership.current_owner().split('-')[0]}-{pid}-"
    found = containers_of(pid) + [path.name for path in ownership.runtime_folder().glob(f"{owner}*")]
    for process in all_processes():
        marked = process.environment.get(ownership.MARK, "").startswith(owner)
        if marked or owner in process.command:
            found.append(process.command)
    return found


@dataclass
class Ran:
    code: int
    out: str
    err: str
    pid: int
    record: dict | None

    @property
    def rows(self):
        assert self.record, self.out + self.err
        return self.record["rows"]

    @property
    def results(self):
        return {row["id"]: row["result"] for row in self.rows}

    @property
    def fresh(self):
        """The ids of the rows that were not reused."""
        return [row["id"] for row in self.rows if not row["cached"]]


def user_environment(programs=BIN):
    """Return our environment with that folder first on PATH, and without our settings, keys or tmux."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PANEBENCH", "OPENAI"))}
    env.pop("TMUX", None)
    return env | {"PATH": f"{programs}:{os.environ['PATH']}"}


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.env = user_environment()
        self.started = []
        (folder / "specs").mkdir(parents=True)
        for name in ("dodo.py", "doit.cfg"):
            shutil.copy(CHECKOUT / name, folder)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def spec(self, *tasks, name="suite"):
        return self.write(f"specs/{name}.yaml", json.dumps({"tasks": tasks}, indent=1, ensure_ascii=False))

    def start(self, *arguments, program="doit"):
        process = subprocess.Popen(
            [BIN / program, *map(str, arguments)],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.started.append(process)
        return process

    def finish(self, process, limit=300):
        out, err = process.communicate(timeout=limit)
        return self.ran(process.returncode, out, err, process.pid)

    def ran(self, code, out, err, pid):
        """Describe a command that has ended, with the record that it names."""
        assert "Traceback" not in err, err
        paths = [line.removeprefix("Record: ") for line in out.splitlines() if line.startswith("Record: ")]
        record = json.loads((self.folder / paths[0]).read_text()) if paths else None
        return Ran(code, out, err, pid, record)

    def __call__(self, *arguments, program="doit"):
        return self.ran(*run_forked([BIN / program, *map(str, arguments)], self.folder, self.env))

    def stored(self):
        """List the folders of the graded trials."""
        return sorted((self.folder / "results/trials").glob("*"))

    def close(self):
        for process in self.started:
            if process.poll() is None:
                process.terminate()
                process.communicate(timeout=60)
