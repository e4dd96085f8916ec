"""An action is one thing that a model asked its agent to do, with whether and when the agent did it."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Action:
    tool: str  # its name, or the tag of a fenced block
    ran: bool | None  # None: we cannot tell
    script: str = ""  # its shell code
    code: str = ""  # other text with which it may have run a command, such as a program in Python
    arguments: str = ""  # all that the model gave the tool
    output: str = ""
    written: tuple[str, ...] = ()  # the paths that an editing tool names
    may_write: bool = False  # it is no shell, and could have changed files that it does not name
    earliest: float = -math.inf  # it happened between these times, in seconds since 1970
    latest: float = math.inf


@dataclass(frozen=True)
class TurnEnd:
    """What we did to one turn. That says what became of an action that the agent never reported."""

    was_denied: bool = False  # the agent asked for permission, and each answer was no
    was_cut: bool = False  # by the time limit, an interrupt or the agent's exit

    def ran_unreported(self, *, always_runs: bool, is_alone: bool = True) -> bool | None:
        """Return whether such an action ran.

        `always_runs` says that this agent carries out a turn's last reply unless it is stopped, and
        `is_alone` that the reply has no other action of which the same is unknown.
        """
        if self.was_denied and always_runs:  # such an agent also asks before each command
            return False
        if self.was_cut:
            return None
        if self.was_denied:
            return False if is_alone else None
        return True if always_runs else None
