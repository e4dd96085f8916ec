"""Runs the installed commands in forks of a Python that has imported panebench, which saves a second each.

A fork has its own pid, session, folder, environment and signals, and ends as any Python program does. It
cannot show what a command imports, and Python's own variables, such as PYTHONPATH, do not act on it.
"""

import atexit
import faulthandler
import gc
import json
import os
import runpy
import select
import signal
import subprocess
import sys
import tempfile
import threading
from functools import cache
from importlib import import_module
from pathlib import Path

_PRELOADED = ("doit.__main__", "panebench.__main__", "panebench.commands.run", "panebench.run.executors")
_busy = threading.Lock()


@cache
def _server():
    server = subprocess.Popen(
        [sys.executable, "-P", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    )
    atexit.register(server.communicate)
    return server


def run_forked(command, folder, env, limit=300):
    """Run a Python script to its end. Return its exit code, output, error output and pid."""
    server = _server()
    with _busy, tempfile.TemporaryDirectory() as streams:
        out, err = Path(streams, "out"), Path(streams, "err")
        server.stdin.write(json.dumps([command, folder, env, out, err], default=str).encode() + b"\n")
        pid = int(server.stdout.readline())
        if is_late := not select.select([server.stdout], [], [], limit)[0]:
            os.kill(pid, signal.SIGABRT)  # so that it prints where each thread waits
        code = int(server.stdout.readline())
        assert not is_late, f"{command} did not end:\n{out.read_text()}{err.read_text()}"
        return code, out.read_text(), err.read_text(), pid


def _serve():
    """Fork for each request, and report the fork's pid and then its exit code. A fork returns its request."""
    for line in sys.stdin:
        if not (pid := os.fork()):
            return json.loads(line)
        print(pid, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
    sys.exit()


def _become(command, folder, env, out, err):
    os.setsid()
    for number, (path, mode) in enumerate([(os.devnull, "r"), (out, "a"), (err, "a")]):
        with open(path, mode) as file:
            os.dup2(file.fileno(), number)
    faulthandler.enable()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    sys.argv = command
    runpy.run_path(command[0], run_name="__main__")


if __name__ == "__main__":
    for name in _PRELOADED:
        import_module(name)
    gc.freeze()  # or the collector would have each fork copy all that was imported
    _become(*_serve())
