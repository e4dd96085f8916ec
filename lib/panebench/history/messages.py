"""Takes from a commit's message what a prompt may say: no link to the commit, and nothing of its solution."""

import re
from collections.abc import Sequence

from panebench.history.change import Change
from panebench.text import printable

_MERGE = re.compile(r"Merged? (pull request|PR|branch|remote|tag|commit|in|[0-9a-f]{7})\b.*|Auto merge of.*")
_TRAILER = re.compile(
    r"(?im)^[ \t]*(?:[\w-]+-(?:by|id|on|url|to)|cc|refs?|see|bug|closes|fixes|resolves): *"
    r"(?:\S+|.*<.*@.*>)[ \t]*$"
    r"|^\(cherry picked from .*|^See merge request .*|^This reverts commit .*|^-{3,}$"
)
_REFERENCE = (
    r"(?:https?://\S*/(?:pulls?|issues|commits?|merge_requests|compare|blob|pull-requests)/\S*\w"
    r"|(?<![\w\"'`&])(?:[\w.-]+/[\w.-]+)?(?:[#!]|GH-|gh-|PR ?#?)\d+\b"
    r"|(?<![\w\"'#.-])(?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{7,64}(?![\w\"'-])|(?<=commit )[0-9a-f]{7,64}\b)"
)
_CLOSING = r"(?i:(?:fix(?:e[sd])?|close[sd]?|resolve[sd]?|refs?|see|in|from|since|issue|commit|PR):? +)*"
_REFERENCES = re.compile(
    rf" *(?:\((?:{_CLOSING}{_REFERENCE}[, ]*)+\)|\b{_CLOSING}{_REFERENCE}:?|{_REFERENCE}:?)"
)
# What follows such words, to the end of the paragraph, tells how the commit went about it.
_SOLUTION = re.compile(
    r"(?i)(?:^|(?<=[.!?] ))(?:instead,? (?:we|I|let's|just|use)\b"
    r"|(?:the |this |my )?(?:fix|solution|patch)(?::| is\b| was\b)"
    r"|to (?:fix|solve|avoid) (?:this|it|that)\b|(?:fix|solve)e?d? (?:this |it |that )?(?:by|with)\b"
    r"|(?:so |now )?(?:we |I )?(?:now |just |simply )?(?:use|switch to|wrap|move|replace) )"
)
_BY_DOING = re.compile(r",? by (?!\w*thing|string)\w+ing\b.*?(?=\.(?: |$)|$)")
_CODE_BLOCK = re.compile(r"(?ms)^( *```.*?(?:^ *``` *$|\Z))")
_DIFF = re.compile(r"(?m)^ *(?:```(?:diff|patch|suggestion)|diff --git|@@ -\d|\+\+\+ )")
_FILLER = re.compile(
    r"(?i)a|an|the|and|or|of|to|for|in|on|it|this|that|some|more|up|fix(e[sd]|ing|up)?|bug(s|fix)?|issues?|wip"
    r"|update[sd]?|change[sd]?|add(s|ed)?|tests?|minor|small|misc|stuff|things?|typo|clean(up)?|code|feat"
    r"|chore|refactor|improve(ments?)?|tweaks?|oops|review|comments|address|edge|cases?|regression|release|v?\d+"
)


def describe(messages: Sequence[str], change: Change) -> str:
    """Return what a commit's message says of its purpose. For a bare merge, the merged commits say that."""
    own, *merged = messages
    subject, _, body = own.strip().partition("\n")
    text = without_fix(body if _MERGE.fullmatch(subject) else own, change)
    if says_something(text) or not merged:
        return text
    texts = (without_fix(message, change) for message in merged[:10])
    return "\n\n".join(dict.fromkeys(filter(says_something, texts)))


def title_of(messages: Sequence[str]) -> str:
    """Return the first line that says what a commit is about, or else its subject."""
    lines = (_REFERENCES.sub("", line).strip() for message in messages for line in message.split("\n"))
    telling = (line for line in lines if says_something(line) and not _MERGE.match(line))
    return next(telling, messages[0].partition("\n")[0])


def says_something(text: str) -> bool:
    """Return whether a text has two words that not every commit could have, unlike "Fix a small bug"."""
    words = [word for word in re.findall(r"\w+", text) if not _FILLER.fullmatch(word)]
    return (
        len(words) > 1 or any(len(word) > 5 and not word.isascii() for word in words) or "_" in "".join(words)
    )


def without_fix(text: str, change: Change) -> str:
    """Remove trailers, references to commits and pull requests, and whatever quotes or explains the fix."""
    text = re.sub(r"[\u2028\u2029\ufeff]", " ", printable(text))
    text = re.sub(r"\[([^\]]+)\]\(https?://\S+\)", r"\1", _TRAILER.sub("", text))
    kept: list[str] = []
    for number, part in enumerate(_CODE_BLOCK.split(text)):
        for block in [part] if number % 2 else re.split(r"\n\s*\n", part.strip("\n")):
            if number % 2 or _DIFF.search(block) or block.startswith(("    ", "\t", ">>>")):
                is_safe = not (_DIFF.search(block) or change.quotes_fix(block))
                kept.append(_REFERENCES.sub("", block) if is_safe else "")
            else:
                items = re.split(r"\n(?= *(?:[-*]|\d+\.) )", block)
                lines = [_clean_prose(item, change, is_subject=not any(kept)) for item in items]
                kept.append("\n".join(filter(None, lines)))
    return "\n\n".join(dict.fromkeys(filter(str.strip, kept)))


def _clean_prose(paragraph: str, change: Change, *, is_subject: bool) -> str:
    """Return those of a paragraph's sentences that tell of the problem, on one line."""
    bullet = "- " if re.match(r" *[-*] ", paragraph) else ""
    text = " ".join(_REFERENCES.sub("", paragraph).split()).removeprefix("- ").removeprefix("* ")
    text = _BY_DOING.sub("", re.sub(r"(?<=[^.]\.)\.(?= |$)", "", text))  # "Fixes #1." leaves its full stop
    if solution := _SOLUTION.search(text, 1 if is_subject else 0):
        text = text[: solution.start()]
    sentences = (sentence.lstrip(".,: ") for sentence in re.split(r"(?<=[.!?]) ", text))
    text = " ".join(one for one in sentences if re.search(r"\w", one) and not change.quotes_fix(one))
    return text and bullet + text
