"""Text of any size from an agent or a model, made fit to show. Pure."""

from panebench.text import printable

MOST_LINES, MOST_CHARACTERS = 200, 16_000


def excerpt(text: str, lines: int = MOST_LINES, characters: int = MOST_CHARACTERS) -> str:
    """Printable, and with a line that says so in place of a middle that was cut."""
    text = text.strip("\n")
    if len(text) <= characters and text.count("\n") < lines:
        return printable(text)
    head = "\n".join(text[: characters // 2].split("\n")[: lines // 2])
    tail = "\n".join(text[-(characters // 2) :].split("\n")[-(lines // 2) :])
    middle = text[len(head) : len(text) - len(tail)]
    whole_lines = middle.count("\n") - 1
    amount = f"{whole_lines:,} lines" if whole_lines > 1 else f"{len(middle):,} characters"
    return printable(f"{head}\n[… {amount} cut …]\n{tail}")


def name(text: str) -> str:
    """Of a file or a tool: one line, in which no character is lost from sight."""
    return printable(text.replace("\n", "␊").replace("\t", "␉"))
