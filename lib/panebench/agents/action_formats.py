"""Loads action_formats.toml: how each shipped agent takes actions from a reply, and reports them back.

That is no part of a profile, since it changes no trial: stored attempts are read with the present patterns.

A call counts as carried out unless its report matches a known refusal. So a hook that refuses a command in
words of its own, which the agent passes on unmarked, makes that command count as run.
"""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class ToolReports:
    """What an agent with tool calls tells its model of one."""

    shells: Sequence[str]  # the names of its shell tools
    refused: Sequence[str]  # how its report begins if the call was denied or malformed
    aborted: Sequence[str] = ()  # how it begins both if the call was interrupted and if it was never started
    proofs: Mapping[str, str] = field(default_factory=dict)  # by shell tool, what it has if the command ran


@dataclass(frozen=True)
class TextFormat:
    """How an agent takes its commands from a reply's text."""

    prompt: str  # its system prompt has this
    runs: Literal["the only block", "the first tool block", "at the turn's end"]
    block: str  # a block, with its command as the group. With tool blocks, the tags that are tools.
    ran: str  # its answer has this if the command ran, or is to run at the turn's end
    refused: str  # its answer has this if it did nothing of the reply
    edit: str = ""  # an edit, with its file's name in a group. With tool blocks, the line that reports one.
    max_replies: int = 0  # in a turn. It may give up on the last of so many.


_TABLES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
TOOL_REPORTS = [ToolReports(**table) for table in _TABLES["tools"].values()]
TEXT_FORMATS = [TextFormat(**table) for table in _TABLES["text"].values()]
