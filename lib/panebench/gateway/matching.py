"""Compares two requests, ignoring what `volatile` patterns match and the durations of test runners. Pure."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import zip_longest
from typing import Any

from panebench.text import one_line

Swaps = Mapping[str, str]  # the volatile values of the recorded requests, each with its value in the new ones
_SHOWN = 60  # characters of a value that differs
_ABSENT = object()


class Matcher:
    """Compares one trial's requests with recorded ones, and collects the volatile values that differ."""

    def __init__(self, volatile: Iterable[str]) -> None:
        self._patterns = [re.compile(pattern, re.MULTILINE) for pattern in volatile]
        self.swaps: Swaps = {}
        self._without_times = cache(_without_runner_times)  # each request repeats the earlier tool output

    def difference(self, recorded: Any, new: Any) -> str | None:
        """Describe the first difference. If there is none, add the volatile values that differ to `swaps`."""
        found: dict[str, str] = {}
        if difference := self._compare(recorded, new, "", found):
            return one_line(difference.removeprefix("."), 300)
        self.swaps = {**self.swaps, **found}
        return None

    def _compare(self, a: Any, b: Any, path: str, found: dict[str, str]) -> str | None:
        """Describe how two JSON values at `path` differ. Volatile values that differ are added to `found`."""
        if isinstance(a, str) and isinstance(b, str):
            if a == b or not self._compare_texts(a, b, path, found):
                return None
            # Times are never swapped: a reply may hold the same short figure for another reason.
            return self._compare_texts(*self._without_times(a, b), path, found)
        if isinstance(a, list) and isinstance(b, list):
            a, b = dict(enumerate(a)), dict(enumerate(b))
        elif not (isinstance(a, dict) and isinstance(b, dict)):
            return None if a == b and type(a) is type(b) else _format_difference(path, a, b)
        for key in a | b:
            inner = f"{path}[{key}]" if isinstance(key, int) else f"{path}.{key}"
            if difference := self._compare(a.get(key, _ABSENT), b.get(key, _ABSENT), inner, found):
                return difference
        # A model reads a tool's parameters in the order in which they stand.
        is_reordered = path.endswith(".properties") and list(a) != list(b)
        return _format_difference(path, list(a), list(b)) if is_reordered else None

    def _compare_texts(self, a: str, b: str, path: str, found: dict[str, str]) -> str | None:
        """Do as `_compare` for two strings, which may differ in their volatile values."""
        (rest_a, values_a), (rest_b, values_b) = self._split_volatile(a), self._split_volatile(b)
        if self.swaps and rest_a != rest_b:  # it may quote a reply in which we swapped a value
            swapped = whole_word_pattern(self.swaps)
            rest_a = [swapped.sub(lambda match: self.swaps[match[0]], text) for text in rest_a]
        if rest_a == rest_b:
            found |= {old: new for old, new in zip(values_a, values_b, strict=True) if old and old != new}
            return None
        a, b = "…".join(rest_a), "…".join(rest_b)
        start = len(os.path.commonprefix([a, b])) - _SHOWN // 3  # noqa: RUF071
        if start > 0:
            a, b = f"…{a[start:]}", f"…{b[start:]}"
        return _format_difference(path, a, b)

    def _split_volatile(self, text: str) -> tuple[list[str], list[str]]:
        """Split a text into what lies between its volatile values, and those values."""
        matches = (match for pattern in self._patterns for match in pattern.finditer(text))
        rest, values, at = [], [], 0
        for start, end in sorted(match.span(match.re.groups) for match in matches):
            if start >= at:
                rest.append(text[at:start])
                values.append(text[start:end])
                at = end
        return [*rest, text[at:]], values


def whole_word_pattern(values: Iterable[str]) -> re.Pattern[str]:
    """Return a pattern that finds any of the values as a whole word, and prefers the longest."""
    choices = "|".join(map(re.escape, sorted(values, key=len, reverse=True)))
    return re.compile(rf"(?:(?<![^\W_])|(?<=\\[nt]))(?:{choices})(?![^\W_])")


def _format_difference(path: str, recorded: Any, new: Any) -> str:
    return f"{path}: {_format_value(recorded)} → {_format_value(new)}"


def _format_value(value: Any) -> str:
    if value is _ABSENT:
        return "nothing"
    text = json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()
    return text if len(text) <= _SHOWN else f"{text[:_SHOWN]}…"


# The durations that test runners print. Each pattern needs its runner's words around the figure, so counts,
# names, results and other times stay.
_NUMBER = r"\d+(?:[.,]\d+)*"
_PART = rf"{_NUMBER} ?(?:[mµn]?s|m|h|min|secs?|(?:milli)?[sS]econds?|[mM]inutes?)\b"
_TIME = rf"(?:< ?)?{_PART}(?: ?{_PART}){{0,3}}"  # 3ms, 1m 02s, 1 minute 2.5 seconds
_END = r"""(?=\s*(?:$|["'<]|# ))"""  # of the line, or of the JSON string or the tag that holds it
_MARK = "[✓✔√✕✖✗✘×▶❯↓﹣⚠]"

# Group 1 is kept, and the rest of the match is the duration.
_ALWAYS_PRINTED = (
    # pytest, which pads the line to a fixed width
    r"(?:=+ )?((?:\b\d+ (?:passed|failed|errors?|skipped|deselected|x(?:fail|pass)ed|warnings?|reruns?"
    r"|(?:sub)?tests? \w+)(?: \(\d+ deselected\))?(?:, \d+ [a-z ]+?)*|no tests (?:ran|collected)) in )"
    r"\d+\.\d+(?:s| seconds)(?: \([\d:]+\))?(?: =+)?",
    r"^()\d+\.\d\ds(?= (?:setup|call|teardown) +\S+::)",  # its --durations
    rf"(\bRan \d+ tests? (?:in |across \d+ files?\. \[)){_TIME}",  # unittest, Bun
    # tox
    r"(: (?:OK|SKIP|FAIL code -?\d+) \(|congratulations :\) \(|evaluation failed :\( \()\d[^()]* seconds",
    rf"(\bTime: {{2,}}){_TIME}(?:, estimated {_TIME})?",  # Jest
    rf"(\bDuration  ){_TIME}(?: \([a-z]+ \d[\w.%, ]*\))?{_END}",  # Vitest
    r"(\bStart at  )\d\d:\d\d:\d\d",
    rf"(\b\d+ (?:passing|passed|failed|filtered out|ignored) \(){_TIME}(?=\))",  # Mocha, Playwright, Deno
    rf"( \.\.\. (?:ok|FAILED|ignored) \(){_TIME}(?=\))",  # Deno
    r"((?:#|ℹ) duration_ms )[\d.]+",  # node --test
    r"^( +duration_ms: )\d+\.\d+$",
    r"(\bDone in )\d+\.\d\ds(?=\.)",  # Yarn, around any of those
    rf"(--- (?:PASS|FAIL|SKIP): \S+ \(){_TIME}(?=\))",  # go test
    r"(\b(?:ok|FAIL)\s+\S+\s+)(?:\d+\.\d+s\b|\(cached\))",
    rf"(\bDONE \d+ tests?(?:, \d+ \w+)* in ){_TIME}",  # gotestsum
    rf"(; finished in |\bFinished .* target\(s\) in ){_TIME}",  # cargo test
    r"(\b(?:PASS|FAIL|Summary) \[) *\d+\.\d{3}s(?=\])",  # nextest
    # RSpec, Minitest, Jasmine, ExUnit
    rf"(\bFinished in ){_TIME}(?: \(files took {_TIME} to load\)| \([\d.]+s [\w., ]*sync\)"
    rf"|, [\d.]+ runs/s, [\d.]+ assertions/s)?(?=\.?{_END})",
    rf"(\bTime elapsed: |\bTotal time: +)(?:[\d:]+ (?:min|h)\b|{_TIME})",  # Maven, Ant, dotnet
    r"(\] Finished at: )\d{4}-[\dT:+Z-]+",
    rf"(\. (?:SUCCESS|FAILURE) \[) *(?:[\d:]+ min|{_TIME})(?=\])",
    rf"(\bBUILD (?:SUCCESSFUL|FAILED) in |\bTest run finished after ){_TIME}",  # Gradle, JUnit
    rf"(\b(?:Total|skipped): +\d+, [dD]uration: ){_TIME}",  # dotnet
    rf"(\b(?:Passed|Failed|Skipped) \S.* \[){_TIME}(?=\])",
    r"(\b(?:Restore complete|succeeded|(?:succeeded|failed) with \d+ \w+\(s\)(?: and \d+ \w+\(s\))?) \()"
    r"\d+[.,]\ds(?=\))",
    rf"(\bBuild (?:succeeded|failed)(?: with \d.*\(s\))? in |proj \(in ){_TIME}",
    r"(\bTime Elapsed |\[xUnit\.net )\d\d:\d\d:\d\d\.\d+",
    rf"(\bTime: )(?:[\d:.]+|{_TIME})(?=, Memory: )",  # PHPUnit
    r"(\[(?: +OK |  FAILED  |  SKIPPED |-{10}|={10})\] .* \()\d+ ms",  # GoogleTest
    r"(\bTest +#\d+: .*(?:Passed|Failed)|\bTotal Test time \(real\) =) +\d+\.\d\d sec",  # CTest
)
# A runner may leave these out for a quick test. A line without one matches too, to lose its colours.
_SOMETIMES_PRINTED = (
    # Jest, Mocha, node --test, Playwright and Bun, after a test or a file
    rf"((?:{_MARK}|\b(?:PASS|FAIL)|\((?:pass|fail)\)) +\S(?:.*?(?= [(\[]{_TIME}[)\]]{_END}))?)"
    rf"(?: [(\[]{_TIME}[)\]])?",
    # Vitest, after a file or a test
    rf"({_MARK} .*\(\d+ tests?(?: \| \d+ \w+)*\)|(?:{_MARK} \S+ >|   {_MARK}) .*?) +\d+ms{_END}",
)
_PATTERNS = [
    *((re.compile(pattern), r"\1…") for pattern in _ALWAYS_PRINTED),
    *((re.compile(pattern), r"\1") for pattern in _SOMETIMES_PRINTED),
]
# An agent may wrap a tool's output in JSON, or print it as Python does.
_SLASH = r"\\{1,4}"
_BREAK = re.compile(rf"(\r\n?|\n|{_SLASH}r(?:{_SLASH}n)?|{_SLASH}n)")
_COLOUR = re.compile(rf"(?:\x1b|{_SLASH}(?:u001[bB]|x1b))(?:\[[\d;]*m|\(B)")
_ESCAPE = re.compile(_SLASH + r"(?:t|u([0-9a-fA-F]{4}))")
_LONGEST_LINE = 1000  # no runner prints a longer one, and some patterns take quadratic time


def _without_runner_times(first: str, second: str) -> tuple[str, str]:
    """Return the texts without durations in the lines that differ. Runs with equal results become equal."""
    pairs = [
        (a, b) if a == b else (_strip_durations(a), _strip_durations(b))
        for a, b in zip_longest(_BREAK.split(first), _BREAK.split(second), fillvalue="")
    ]
    return "".join(a for a, _ in pairs), "".join(b for _, b in pairs)


def _strip_durations(line: str) -> str:
    """Return a line without a test runner's durations and colours. Any other line stays as it is."""
    if len(line) > _LONGEST_LINE:
        return line
    plain, colours = _COLOUR.subn("", line)
    plain = _ESCAPE.sub(lambda match: chr(int(match[1], 16)) if match[1] else "\t", plain)
    matches = 0
    for pattern, replacement in _PATTERNS:
        plain, count = pattern.subn(replacement, plain)
        matches += count
    if not matches:
        return line
    # A slow test gets another colour, so all that counts is whether the line has any.
    return f"{plain} (in colour)" if colours else plain
