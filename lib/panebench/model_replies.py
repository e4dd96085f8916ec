"""Tells a model's answer from the reasoning that it writes into the same text. Pure."""

import re

_TAG = re.compile(r"<(/?)(?:think|thinking|thought)>", re.IGNORECASE)
_CODE = re.compile(r"```[\w+-]*[ \t]*\n(?:(?!```).)*```(?!\w)|(?<!`)`</?\w+>`(?!`)", re.DOTALL)


def without_reasoning(text: str) -> str:
    """A reply that was cut has no closing tag. One whose chat template opened it has no other."""
    code = [found.span() for found in _CODE.finditer(text)]
    answer, start, inside = "", 0, False
    for tag in _TAG.finditer(text):
        if _is_quoted(tag, code):
            continue
        if not inside:
            answer = "" if tag[1] else answer + text[start : tag.start()]
        start, inside = tag.end(), not tag[1]
    return answer if inside else answer + text[start:]


def _is_quoted(tag: re.Match[str], code: list[tuple[int, int]]) -> bool:
    """As in `grep '<think>' log`. A tag at either end of a line is real: a draft's fence may be open."""
    start, end = tag.span()
    within_line = "\n" not in tag.string[start - 1 : end + 1]
    return within_line and any(first < start < last for first, last in code)
