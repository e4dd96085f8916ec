"""Reads the manual's pages and their code blocks."""

import re

from tests.project import CHECKOUT

PAGES = sorted((CHECKOUT / "docs").glob("*.md"))
_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def text(name):
    return (CHECKOUT / "docs" / f"{name}.md").read_text()


def blocks(page_text, language):
    return [block for found, block in _BLOCK.findall(page_text) if found == language]


def _file_name(block):
    """Return the name in a block's first line, under which the reader is to save it."""
    return found[1] if (found := re.match(r"# (\S+\.\w+)\n", block)) else None


def files(name):
    return {path: block for _, block in _BLOCK.findall(text(name)) if (path := _file_name(block))}


def script(name):
    """Return a guide as a shell script, which saves its files and runs its `sh` blocks, in their order.

    A `console` block holds values that the reader supplies, so it is left out.
    """
    parts = []
    for language, block in _BLOCK.findall(text(name)):
        if path := _file_name(block):
            parts.append(
                f"mkdir -p \"$(dirname {path})\"\ncat > {path} <<'END_OF_FILE'\n{block}END_OF_FILE\n"
            )
        elif language == "sh":
            parts.append(block)
    return "".join(parts)
