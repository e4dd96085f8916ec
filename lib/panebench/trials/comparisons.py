"""Compares what a check expects with what it found, and describes the difference: in text, or in files."""

import difflib
import marshal
import re
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from pathlib import Path

from panebench.errors import RigError
from panebench.specs.steps import AnswerPattern, Check
from panebench.text import one_line, printable

Listing = Mapping[str, Mapping[str, str]]  # by path: its "mode", "link", "size" and "content"

_SHORT = 200  # characters
_DIFF_LINES = 20
_MAX_NAMED = 8  # changed paths
_SEARCH_SECS = 5.0
_SEARCH = (sys.executable, "-IS", str(Path(__file__).with_name("scripts") / "search.py"))
_IS_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
# Hyphens, the figure and en dashes, and minus signs. An em dash is punctuation.
_MINUS = str.maketrans(dict.fromkeys("\u2010\u2011\u2012\u2013\u2212\ufe63\uff0d", "-"))
# Markdown's _emphasis_, but not __init__.py. Its length is bounded, or many lone _ would take quadratic time.
_EMPHASIS = re.compile(r"(?<!\w)(_{1,3})(?![\s_])(.{1,500}?)(?<![\s_])\1(?!\.?\w)", re.DOTALL)
_NUMBER = re.compile(
    r"(?<!\w)(?<![\w\s]\.)(?>-?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?<!\.)\.\d+)(?:\.\d+)*)(?!\w)"
)
_HASH_LINE = re.compile(r"\\?([0-9a-f]{64})  (.*)")
_FACT_LINE = re.compile(r"(mode|link|size) ([^\t]*)\t(.*)")
TOOL_CACHES = {".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"}


def text_mismatch(check: Check, text: str) -> str | None:
    """Return why the text fails the check's `equals`, `contains` or `matches`, or None if it meets them."""
    if check.equals is not None and text.strip() != check.equals.strip():
        return _describe_difference(check.equals.strip(), text.strip())
    if check.contains is not None and check.contains not in text:
        return f"expected it to contain {quote_text(check.contains)}, found {quote_text(text)}"
    return None if check.matches is None else _pattern_mismatch(check.matches, text)


def answer_mismatch(expected: str | AnswerPattern, message: str) -> str | None:
    """Return why the agent's closing message is not the expected answer, or None if it is."""
    if isinstance(expected, AnswerPattern):
        if not message.strip():
            return f"expected a match of {quote_text(expected.matches)}, found no closing message"
        return _pattern_mismatch(expected.matches, message)
    expected = expected.strip()
    found = quote_text(message.strip()) if message.strip() else "no closing message"
    if not _IS_NUMBER.fullmatch(expected):
        return None if has_word(message, expected) else f"expected {quote_text(expected)}, found {found}"
    numbers = find_numbers(message)
    if numbers[-1:] == [expected]:
        return None
    found = f"{one_line(numbers[-1], 40)} in {found}" if numbers else found
    return f"expected {expected} as the last number, found {found}"


def find_numbers(text: str) -> list[str]:
    """List the numbers in a text, without their thousands separators."""
    plain = _EMPHASIS.sub(r"\2", text).translate(_MINUS)
    return [number.replace(",", "") for number in _NUMBER.findall(plain)]


def has_word(text: str, word: str) -> bool:
    """Return whether the text has that whole word or phrase. A dot between digits ends no word: 1.2.3.4."""
    inner = r"\s+".join(map(re.escape, word.split()))  # a message may be wrapped at any space
    whole = re.compile(rf"(?<!\w)(?<!\d\.(?=\d)){inner}(?!\w|(?<=\d)\.\d)")
    return bool(inner and (whole.search(text) or whole.search(_EMPHASIS.sub(r"\2", text))))


def quote_text(text: str) -> str:
    """Put a text in quotes on one line, and leave out its middle if it is long."""
    short = text if len(text) <= _SHORT else f"{text[: _SHORT // 2]} … {text[-_SHORT // 2 :]}"
    return '"' + printable(short.replace("\r", "\\r")).replace("\n", "\\n").replace("\t", "\\t") + '"'


def find_matches(pattern: str, texts: Sequence[tuple[str, bool]]) -> list[int] | None:
    """Return the numbers of the texts that have the pattern, or None if the search took too long.

    Each text comes with whether a match must begin at its start. A thread's search cannot be timed out, so a
    child process does it, unless the pattern repeats nothing and is therefore quick.
    """
    if not re.search(r"[*+?{]", pattern):
        compiled = re.compile(pattern, re.MULTILINE)
        found = (
            compiled.match(text) if is_anchored else compiled.search(text) for text, is_anchored in texts
        )
        return [number for number, match in enumerate(found) if match]
    question = marshal.dumps((pattern, list(texts), _SEARCH_SECS))
    done = subprocess.run(_SEARCH, input=question, capture_output=True, check=False)
    if done.returncode not in (0, -signal.SIGVTALRM):
        cause = one_line(done.stderr.decode(errors="replace")[-200:]) or f"exit {done.returncode}"
        raise RigError(f"the search for {quote_text(pattern)} broke: {cause}")
    return None if done.returncode else list(map(int, done.stdout.split()))


def _pattern_mismatch(pattern: str, text: str) -> str | None:
    """Say so if the text has no match."""
    if found := find_matches(pattern, [(text, False)]):
        return None
    late = f", and gave up after {_SEARCH_SECS:g} s" if found is None else ""
    return f"expected a match of {quote_text(pattern)}, found {quote_text(text)}{late}"


def _describe_difference(expected: str, found: str) -> str:
    """Show where two texts first differ: by quoting both if each is one line, and else as a diff."""
    if "\n" not in expected + found:
        if max(len(expected), len(found)) <= _SHORT:
            return f"expected {quote_text(expected)}, found {quote_text(found)}"
        at = next(n for n, (one, other) in enumerate(zip_longest(expected, found)) if one != other)
        near = slice(max(0, at - 40), at + 40)
        return (
            f"near character {at + 1}, expected {quote_text(expected[near])}, found {quote_text(found[near])}"
        )
    wanted, got = expected.split("\n"), found.split("\n")
    first = next(n for n, (one, other) in enumerate(zip_longest(wanted, got)) if one != other)
    near = slice(max(0, first - 2), first + 100)  # difflib is slow on long texts
    diff = list(difflib.unified_diff(wanted[near], got[near], n=2, lineterm=""))[3:]
    lines = [printable(line[:_SHORT].replace("\r", "\\r")) for line in diff[:_DIFF_LINES]]
    more = ["…"] if len(diff) > _DIFF_LINES else []
    return "\n".join([f"it differs at line {first + 1} (- expected, + found)", *lines, *more])


def parse_listing(text: str) -> Listing:
    """Parse what listing.sh printed into the facts about each path."""
    listing: dict[str, dict[str, str]] = {}
    for line in filter(None, text.split("\n")):
        if hashed := _HASH_LINE.fullmatch(line):
            kind, fact, path = "content", hashed[1], hashed[2]
        elif stated := _FACT_LINE.fullmatch(line):
            kind, fact, path = stated.groups()
        else:  # the rest of a name that holds a line break
            kind, fact, path = "mode", "", line
        facts = listing.setdefault(path, {})
        facts[kind] = " ".join(sorted([*facts.get(kind, "").split(), fact])) if kind in facts else fact
    return listing


def without_contents(listing: Listing) -> Listing:
    """Return only the facts that are known before any file is read."""
    kept = {path: {k: v for k, v in facts.items() if k != "content"} for path, facts in listing.items()}
    return {path: facts for path, facts in kept.items() if facts}


def describe_changes(before: Listing, after: Listing, workdir: str) -> str:
    """Name the paths that differ between two listings, and say how. The result is empty if none does."""
    prefix = workdir.rstrip("/") + "/"
    top = min(before, key=len, default="")  # a cache that the check itself names does count
    found = []
    for path in sorted({*before, *after}):
        old, new = before.get(path), after.get(path)
        if old != new and not _is_cache_update(path.removeprefix(top), old, new):
            found.append(f"{one_line(path.removeprefix(prefix), 120)} {_describe_change(old, new)}")
    more = f", and {len(found) - _MAX_NAMED} more" if len(found) > _MAX_NAMED else ""
    return ", ".join(found[:_MAX_NAMED]) + more


def _is_cache_update(path: str, before: Mapping[str, str] | None, after: Mapping[str, str] | None) -> bool:
    """Return whether Python's tools could have made this change, when code was only run or tested."""
    names = set(path.split("/"))
    is_file = "size" in (after or ())
    if names & TOOL_CACHES:
        return before is None or is_file
    return "__pycache__" in names and (before is None or (is_file and path.endswith(".pyc")))


def _describe_change(before: Mapping[str, str] | None, after: Mapping[str, str] | None) -> str:
    """Say how one path has changed, in words that follow its name."""
    if before is None or after is None:
        return "added" if before is None else "removed"
    if before.get("link") != after.get("link"):
        return f"now a link to {one_line(after['link'], 120)}" if "link" in after else "no longer a link"
    if before.get("mode") != after.get("mode"):
        return f"changed from {before.get('mode')} to {after.get('mode')}"
    return "with other content"
