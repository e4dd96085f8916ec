"""A tmux server that stands in for the user's, on a socket of its own."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path


class PrivateTmux:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="panebench-test-", dir="/tmp"))  # a socket's path is short
        self.socket = str(self.folder / "tmux")
        self("new-session", "-d", "-s", "hh-house", "-n", "notes", "cat", "-")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self("kill-server", check=False)
        shutil.rmtree(self.folder)

    def __call__(self, *arguments, check=True):
        return subprocess.run(
            ["tmux", "-u", "-f", "/dev/null", "-S", self.socket, *map(str, arguments)],
            env={name: value for name, value in os.environ.items() if not name.startswith(("TMUX", "PANEB"))},
            capture_output=True,
            text=True,
            check=check,
            timeout=60,
        ).stdout

    def window(self, *command, index=2, name="house", size=(100, 30)):
        """Run a command in a new window, which is not the current one. Return its target."""
        self("set-option", "-g", "default-size", "{}x{}".format(*size))
        self("set-option", "-t", "hh-house", "default-size", "{}x{}".format(*size))
        self("new-window", "-d", "-t", f"hh-house:{index}", "-n", name, *command)
        return f"hh-house:{index}"

    def screen(self, target="hh-house:2"):
        return self("capture-pane", "-p", "-t", target)

    def show(self, template, target="hh-house:2"):
        return self("display-message", "-p", "-t", target, template).strip()
