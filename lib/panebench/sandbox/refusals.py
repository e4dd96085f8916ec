"""Puts what an engine said as it failed into one line. Pure."""

import re

from panebench.text import one_line

_PREFIX = re.compile(r"^(docker: )?(Error( response from daemon)?: )?")
_HINT = re.compile(r"(See|Run) 'docker \w+ --help'")
_DENIED = re.compile(r"permission denied while trying to connect to the docker \D*?at (\S+?):?(?: |$)", re.I)
_STOPPED = re.compile(r"(?:cannot|failed to) connect to the docker (?:daemon|API) at (\S+?)[.;] ", re.I)


def last_words(stderr: bytes) -> str:
    lines = [line for line in stderr.decode(errors="replace").splitlines() if line.strip()]
    said = next((line for line in reversed(lines) if not _HINT.match(line)), "")
    return one_line(_PREFIX.sub("", said), 400)


def refusal(command: str, status: int, stderr: bytes) -> str:
    said = last_words(stderr)
    if found := _DENIED.search(said):
        return (
            f"you may not use Docker's daemon at {found[1]}. "
            "Join the group docker and log in again, or use podman, which needs no such right."
        )
    if found := _STOPPED.search(said):
        return f"Docker's daemon at {found[1]} is not running. Start it, as with `systemctl start docker`."
    return f"{command} failed: {said or f'exit {status}'}"
