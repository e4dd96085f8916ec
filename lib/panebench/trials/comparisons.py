"""Compares a text that the agent made with what a check expects, and words the difference."""

import difflib
import marshal
import re
import signal
import subprocess
import sys
from collections.abc import Mapping
from itertools import zip_longest
from pathlib import Path

from panebench.errors import RigError
from panebench.specs.steps import AnswerPattern, Check
from panebench.text import one_line, printable

_SHORT = 200  # characters
_DIFF_LINES = 20
_SEARCH_SECS = 5.0
_SEARCH = (sys.executable, "-IS", str(Path(__file__).with_name("scripts") / "search.py"))
_IS_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
# Hyphens, the figure and en dashes, and minus signs. An em dash is punctuation.
_MINUS = str.maketrans(dict.fromkeys("\u2010\u2011\u2012\u2013\u2212\ufe63\uff0d", "-"))
# Markdown's, but not the name __init__.py. Its length is bounded, or many lone _ would take quadratic time.
_EMPHASIS = re.compile(r"(?<!\w)(_{1,3})(?![\s_])(.{1,500}?)(?<![\s_])\1(?!\.?\w)", re.DOTALL)
_NUMBER = re.compile(
    r"(?<!\w)(?<![\w\s]\.)(?>-?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?<!\.)\.\d+)(?:\.\d+)*)(?!\w)"
)


def quoted(text: str) -> str:
    """On one line, and with its middle left out if it is long."""
    short = text if len(text) <= _SHORT else f"{text[: _SHORT // 2]} … {text[-_SHORT // 2 :]}"
    return '"' + printable(short.replace("\r", "\\r")).replace("\n", "\\n").replace("\t", "\\t") + '"'


def mismatch(check: Check, text: str) -> str | None:
    """Why the text does not meet the check's `equals`, `contains` and `matches`."""
    if check.equals is not None and text.strip() != check.equals.strip():
        return _difference(check.equals.strip(), text.strip())
    if check.contains is not None and check.contains not in text:
        return f"expected it to contain {quoted(check.contains)}, found {quoted(text)}"
    return None if check.matches is None else _unmatched(check.matches, text)


def wrong_answer(expected: str | AnswerPattern, message: str) -> str | None:
    if isinstance(expected, AnswerPattern):
        if not message.strip():
            return f"expected a match of {quoted(expected.matches)}, found no closing message"
        return _unmatched(expected.matches, message)
    expected = expected.strip()
    found = quoted(message.strip()) if message.strip() else "no closing message"
    if not _IS_NUMBER.fullmatch(expected):
        return None if has_word(message, expected) else f"expected {quoted(expected)}, found {found}"
    if (last := numbers_in(message)[-1:]) == [expected]:
        return None
    found = f"{one_line(last[0], 40)} in {found}" if last else found
    return f"expected {expected} as the last number, found {found}"


def numbers_in(text: str) -> list[str]:
    return [number.replace(",", "") for number in _NUMBER.findall(_plain(text).translate(_MINUS))]


def has_word(text: str, word: str) -> bool:
    """A message may be wrapped at any space. A dot between digits ends no word, as in 1.2.3.4."""
    inner = r"\s+".join(map(re.escape, word.split()))
    whole = re.compile(rf"(?<!\w)(?<!\d\.(?=\d)){inner}(?!\w|(?<=\d)\.\d)")
    return bool(inner and (whole.search(text) or whole.search(_plain(text))))


def _plain(text: str) -> str:
    """Less the underscores of emphasis, which a pattern would take for letters."""
    return _EMPHASIS.sub(r"\2", text)


def _unmatched(pattern: str, text: str) -> str | None:
    """In a process of its own: a pattern can take for ever on some text, and no thread can be stopped."""
    question = marshal.dumps((pattern, text, _SEARCH_SECS))
    done = subprocess.run(_SEARCH, input=question, capture_output=True, check=False)
    if done.stdout.strip() == b"found":
        return None
    if done.returncode not in (0, -signal.SIGVTALRM):
        said = one_line(done.stderr.decode(errors="replace")[-200:]) or f"exit {done.returncode}"
        raise RigError(f"the search for {quoted(pattern)} broke: {said}")
    late = f", and gave up after {_SEARCH_SECS:g} s" if done.returncode else ""
    return f"expected a match of {quoted(pattern)}, found {quoted(text)}{late}"


def _difference(expected: str, found: str) -> str:
    wanted, got = expected.split("\n"), found.split("\n")
    first = next(n for n, (one, other) in enumerate(zip_longest(wanted, got)) if one != other)
    if len(wanted) == len(got) == 1:
        at = next(n for n, (one, other) in enumerate(zip_longest(expected, found)) if one != other)
        if max(len(expected), len(found)) <= _SHORT:
            return f"expected {quoted(expected)}, found {quoted(found)}"
        near = slice(max(0, at - 40), at + 40)
        return f"near character {at + 1}, expected {quoted(expected[near])}, found {quoted(found[near])}"
    near = slice(max(0, first - 2), first + 100)  # difflib is slow on long texts
    diff = list(difflib.unified_diff(wanted[near], got[near], n=2, lineterm=""))[3:]
    lines = [printable(line[:_SHORT].replace("\r", "\\r")) for line in diff[:_DIFF_LINES]]
    more = ["…"] * (len(diff) > _DIFF_LINES)
    return "\n".join([f"it differs at line {first + 1} (- expected, + found)", *lines, *more])


Listing = Mapping[str, Mapping[str, str]]  # by path: its "mode", "link", "size" and "content"

_HASHED = re.compile(r"\\?([0-9a-f]{64})  (.*)")
_FACT = re.compile(r"(mode|link|size) ([^\t]*)\t(.*)")
_MOST_NAMED = 8
_TOOL_CACHES = {".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"}


def read_listing(text: str) -> Listing:
    listing: dict[str, dict[str, str]] = {}
    for line in filter(None, text.split("\n")):
        if hashed := _HASHED.fullmatch(line):
            kind, fact, path = "content", hashed[1], hashed[2]
        elif stated := _FACT.fullmatch(line):
            kind, fact, path = stated.groups()
        else:  # the rest of a name that holds a line break
            kind, fact, path = "mode", "", line
        facts = listing.setdefault(path, {})
        facts[kind] = " ".join(sorted([*facts.get(kind, "").split(), fact])) if kind in facts else fact
    return listing


def without_contents(listing: Listing) -> Listing:
    """Keep the facts that are known before any file is read."""
    kept = {
        path: {kind: facts[kind] for kind in facts.keys() - {"content"}} for path, facts in listing.items()
    }
    return {path: facts for path, facts in kept.items() if facts}


def changes(before: Listing, after: Listing, workdir: str) -> str:
    """Nothing if there are none."""
    prefix = workdir.rstrip("/") + "/"
    top = min(before, key=len, default="")  # a cache that the check itself names does count
    found = [
        f"{one_line(path.removeprefix(prefix), 120)} {_change(before.get(path), after.get(path))}"
        for path in sorted({*before, *after})
        if before.get(path) != after.get(path)
        and not _is_cached(path.removeprefix(top), before.get(path), after.get(path))
    ]
    more = f", and {len(found) - _MOST_NAMED} more" if len(found) > _MOST_NAMED else ""
    return ", ".join(found[:_MOST_NAMED]) + more


def _is_cached(path: str, before: Mapping[str, str] | None, after: Mapping[str, str] | None) -> bool:
    """When code is only run or tested, Python's tools make caches, and renew those that a fixture brought."""
    names = set(path.split("/"))
    is_file = "size" in (after or ())
    if names & _TOOL_CACHES:
        return before is None or is_file
    return "__pycache__" in names and (before is None or (is_file and path.endswith(".pyc")))


def _change(before: Mapping[str, str] | None, after: Mapping[str, str] | None) -> str:
    if before is None or after is None:
        return "added" if before is None else "removed"
    if before.get("link") != after.get("link"):
        return f"now a link to {one_line(after['link'], 120)}" if "link" in after else "no longer a link"
    if before.get("mode") != after.get("mode"):
        return f"changed from {before.get('mode')} to {after.get('mode')}"
    return "with other content"
