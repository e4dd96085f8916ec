"""Makes text from users, agents and models safe to show."""

import re

FRONT_MATTER = re.compile(r"\A---[ \t]*\n(?:.*\n)*?---[ \t]*(?:\n|\Z)")  # of a Markdown file
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def _control_symbol(match: re.Match[str]) -> str:
    """Return a visible symbol for a control character, such as ␛ for Escape."""
    code = ord(match[0])
    if code < 0x20:
        return chr(0x2400 + code)
    return "␡" if code == 0x7F else "\ufffd"


def printable(text: str) -> str:
    """Replace each control character but tab and newline with a visible symbol."""
    return _CONTROL.sub(_control_symbol, text.replace("\r\n", "\n"))


def one_line(text: str, width: int | None = None) -> str:
    """Return the text as one printable line, cut to `width` characters."""
    line = " ".join(printable(text).split())
    return line if width is None or len(line) <= width else line[: width - 1] + "…"


def with_points(figure: str) -> str:
    """Return "1 point" or "2.5 points"."""
    return f"{figure} point" if figure == "1" else f"{figure} points"


def rate_in_points(rate: float) -> str:
    """Return "10 points" for 0.1."""
    return with_points(f"{rate * 100:g}")


def counted(number: int, noun: str) -> str:
    """Return "1 trial" or "2 trials"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def without_passwords(text: str) -> str:
    """Mask the user name and password of each URL in the text."""
    return re.sub(r"(?<=://)[^/\s@]+@", "***@", text)
