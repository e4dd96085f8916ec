"""Runs a call of the engine in the background, with a pipe to its input and one from its output."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from panebench.sandbox import cli


class PipedCall:
    """`input` and `output` are our ends of the pipes, as descriptors. `output` has its errors too."""

    def __init__(self, arguments: Sequence[str], env: Mapping[str, str] | None = None) -> None:
        self._is_open = True
        its_input, self.input = os.pipe()
        self.output, its_output = os.pipe()
        with open(its_input, "rb") as stdin, open(its_output, "wb") as stdout:
            streams = {"_in": stdin, "_out": stdout, "_err_to_out": True}
            env = cli.environment() if env is None else env
            try:
                self.process: Any = cli.start(*arguments, _bg=True, _bg_exc=False, _env=env, **streams)
            except BaseException:
                self.close()
                raise

    def kill(self) -> None:
        """Kill the engine's client and any wrapper. What it started in a container may run on."""
        with suppress(ProcessLookupError, PermissionError):
            if self.process.is_alive():  # else its pid may be another process's by now
                self.process.kill_group()

    def close(self) -> None:
        """Close the pipes, so that the program in the container reads the end of its input."""
        if self._is_open:
            self._is_open = False
            os.close(self.input)
            os.close(self.output)
