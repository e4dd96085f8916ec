"""Splits a Markdown file into sections at its headings. Pure."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from panebench.text import FRONT_MATTER, one_line

_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_MAX_TITLE = 200


class MarkdownSection(NamedTuple):
    title: str  # unique in its file
    data: bytes  # from its heading up to the next section


class _Heading(NamedTuple):
    line: int  # counted from 0
    level: int
    title: str


def split_markdown(data: bytes) -> tuple[bytes, list[MarkdownSection]]:
    """Return what precedes the first section, and the sections. Joined, they are the file byte for byte."""
    body = data.removeprefix(codecs.BOM_UTF8)
    lines = body.splitlines(keepends=True)
    text = "".join(f"{line.decode(errors='replace')}\n" for line in body.splitlines())
    headings = _choose_headings(list(_find_headings(text)))
    ends = [*(heading.line for heading in headings[1:]), len(lines)]
    seen, sections = Counter[str](), []
    for heading, end in zip(headings, ends, strict=False):
        title = heading.title
        while seen[title]:
            seen[heading.title] += 1
            title = f"{heading.title} ({seen[heading.title]})"
        seen[title] += 1
        sections.append(MarkdownSection(title, b"".join(lines[heading.line : end])))
    return data[: len(data) - sum(len(section.data) for section in sections)], sections


def _find_headings(text: str) -> Iterator[_Heading]:
    """Yield the headings that are not in front matter, code, a comment, a list or a quotation."""
    text = FRONT_MATTER.sub(lambda match: "\n" * match[0].count("\n"), text)
    lines = text.split("\n")
    # With HTML on, a prompt's tag such as <rules> would hide the heading on the next line.
    tokens = MarkdownIt("commonmark", {"html": False}).parse(text)
    commented = -1  # the last line of the latest comment
    for opening, inline in pairwise(tokens):
        if inline.type != "inline" or not inline.map:
            continue
        first, end = inline.map
        is_heading = opening.type == "heading_open" and opening.level == 0
        if is_heading and first > commented and not inline.content.startswith("<!--"):
            title = one_line(_COMMENT.sub("", inline.content), _MAX_TITLE)
            yield _Heading(first, int(opening.tag[1]), title or "(no title)")
        if _leaves_a_comment_open(inline):
            commented = next((at for at in range(end, len(lines)) if "-->" in lines[at]), commented)


def _leaves_a_comment_open(inline: Token) -> bool:
    prose = "".join(child.content for child in inline.children or () if child.type == "text")
    return prose.rfind("<!--") > prose.rfind("-->")


def _choose_headings(headings: Sequence[_Heading]) -> Sequence[_Heading]:
    """Return the headings of the highest levels that give two sections. A title above them all is none."""
    while len(headings) > 1 and all(headings[0].level < other.level for other in headings[1:]):
        headings = headings[1:]
    deepest = max(sorted(heading.level for heading in headings)[:2], default=0)
    return [heading for heading in headings if heading.level <= deepest]
