"""Lengths of time, as people type them in flags, specs and profiles."""

import re

_DURATION = re.compile(r"(\d+(?:\.\d*)?|\.\d+) ?(|s|secs?|seconds?|m|mins?|minutes?|h|hours?)", re.ASCII)
_LONGEST = 7 * 24 * 3600


def seconds(value: object) -> float:
    """Parse a length of time, such as 90, "90s" or "5m", into seconds."""
    match = _DURATION.fullmatch(str(value).strip().lower())
    if not match:
        raise ValueError(f'"{value}" is not a time. Write seconds, or 90s or 5m')
    number = float(match[1]) * {"m": 60, "h": 3600}.get(match[2][:1], 1)
    if not 0 < number <= _LONGEST:
        raise ValueError("a time must be more than 0, and at most a week")
    return number
