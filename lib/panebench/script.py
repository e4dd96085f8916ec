"""Our own shell scripts, which lie in a `scripts` folder beside the module that runs them.

A container gets a script's text, not its file. Variables start with _, so that none replaces one that
the image or the task has exported.
"""

from pathlib import Path
from shlex import join


class Script:
    def __init__(self, module: str, *names: str) -> None:
        """Read and join these files of the `scripts` folder beside `module`, the caller's `__file__`."""
        folder = Path(module).with_name("scripts")
        lines = (line for name in names for line in (folder / name).read_text("utf-8").splitlines())
        # A script can show in the process list, where a task's `pgrep -f` would match a comment's words.
        self.text = "\n".join(line for line in lines if line and not line.lstrip().startswith("#"))

    def given(self, *arguments: str | int) -> str:
        """Return the script with these arguments built in, so that they show in no process list."""
        return f"set -- {join(map(str, arguments))}\n{self.text}\n"
