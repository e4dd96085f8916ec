"""Text of any size from an agent or a model, made fit to show. Pure."""

import re

from panebench.text import one_line, printable

MOST_LINES, MOST_CHARACTERS = 200, 16_000
# Those that reorder or break a line, and the bytes of a name that are no UTF-8.
_HIDDEN = re.compile("[\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\udc80-\udcff]")


def visible(text: str) -> str:
    """Printable, with each character that could disguise it written as its escape."""
    return printable(_HIDDEN.sub(_escape, text))


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    return f"\\x{code & 0xFF:02x}" if code >= 0xDC80 else f"\\u{code:04x}"


def excerpt(text: str, lines: int = MOST_LINES, characters: int = MOST_CHARACTERS) -> str:
    """Printable, and with a line that says so in place of a middle that was cut."""
    text = text.strip("\n")
    if len(text) <= characters and text.count("\n") < lines:
        return visible(text)
    head = "\n".join(text[: characters // 2].split("\n")[: lines // 2])
    tail = "\n".join(text[-(characters // 2) :].split("\n")[-(lines // 2) :])
    middle = text[len(head) : len(text) - len(tail)]
    whole_lines = middle.count("\n") - 1
    amount = f"{whole_lines:,} lines" if whole_lines > 1 else f"{len(middle):,} characters"
    return visible(f"{head}\n[… {amount} cut …]\n{tail}")


def brief(text: str, width: int | None = None) -> str:
    return one_line(visible(text), width)


def name(text: str) -> str:
    """Of a file or a tool: one line, in which no character is lost from sight."""
    return visible(text.replace("\n", "␊").replace("\t", "␉"))
