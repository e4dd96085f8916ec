"""The ways in which a command can end badly, each with its exit code."""

import difflib
from collections.abc import Iterable


class PanebenchError(Exception):
    """A failure whose message is all that the user needs: it is shown without a traceback."""

    exit_code = 2


class UsageError(PanebenchError):
    """Bad flags, spec, profile or record. Nothing ran."""

    exit_code = 3


class RigError(PanebenchError):
    """The engine, tmux, the agent's start or the model server failed. Never a grade."""


class TaskError(RigError):
    """A fault of one task, such as its set-up. It says nothing about the next task."""


class FatalRigError(RigError):
    """A fault that every later trial would meet too, so the run ends."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the nearest choice, or nothing if none is near."""
    nearest = difflib.get_close_matches(word[:1000].lower(), list(choices), n=1)
    return f' Did you mean "{nearest[0]}"?' if nearest else ""
