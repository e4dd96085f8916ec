"""Offers one step's solution to an agent as a script, and follows its run through the container's monitor.

So the agent gets a short command with no shell syntax to refuse or rewrite, its own time limit for a command
cannot cut the solution short, and we need not read its tool's output.

The script needs `sed` and `tail` in the image, and util-linux's `setsid` to outlast that time limit.
"""

import re
import secrets

from panebench.errors import RigError
from panebench.sandbox.monitor import Monitor
from panebench.sandbox.snippets import KEPT_BYTES
from panebench.script import Script
from panebench.text import one_line

_OFFER = Script(__file__, "offer_solution.sh")
_PLAY = Script(__file__, "play_solution.sh")
_FOLLOW = Script(__file__, "follow_solution.sh")
_SHOWN_BYTES = 4000


class SolutionRun:
    """One run of a solution. Its attributes are those of the last `refresh`."""

    def __init__(self, code: str, monitor: Monitor, folder: str) -> None:
        """Write the script into a new `folder` of the container."""
        self.command = f"sh {folder}/solution.sh"
        self.has_started = self.has_ended = False
        self.status: int | None = None  # None while it runs, and if it was killed
        self.output = ""  # its end, if it is long
        self._monitor, self._folder, self._marker = monitor, folder, secrets.token_hex(16)
        script = _PLAY.given(folder, self._marker, KEPT_BYTES, _SHOWN_BYTES)
        offered = monitor.ask(_OFFER.given(folder, script, code))
        if not offered or offered.status:
            cause = one_line(offered.output, 200) if offered else "it does not answer"
            raise RigError(f"the solution could not be put into the container: {cause}")

    def refresh(self) -> None:
        """Ask the container how far the run has got. If it does not answer, nothing changes."""
        if self.has_ended or not (answer := self._monitor.ask(_FOLLOW.given(self._folder))):
            return
        state, _, output = answer.output.partition("\n")
        end = re.search(rf"{self._marker}(\d+)\n", output)
        self.status = int(end[1]) if end else None
        self.output = output[: end.start() if end else None].rstrip("\n")
        self.has_started = self.has_started or state != "waiting"
        self.has_ended = bool(end) or state == "ended"
