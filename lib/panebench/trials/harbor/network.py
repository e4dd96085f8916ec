"""Reads from a test.sh's output that a download failed. Pure."""

import re

from panebench.text import one_line

# As curl, wget, git, apt, pip, uv and npm say it. No refusal on loopback: that may be the agent's own server.
_UNREACHED = re.compile(
    r"Could not resolve (?:host|proxy)|unable to resolve host address|Temporary failure (?:resolving|in name)"
    r"|Name or service not known|EAI_AGAIN|ENOTFOUND|dns error|Network is unreachable"
    r"|Failed to fetch:? `?https?://|Failed to connect to (?!localhost|127\.)|\(from versions: none\)"
)


def unreached(output: str) -> str:
    """The first line that says so, or nothing."""
    return next((one_line(line, 300) for line in output.splitlines() if _UNREACHED.search(line)), "")
