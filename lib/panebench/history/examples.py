"""Turns the tests that fail before a fix into examples for its prompt, as a bug report has them."""

import posixpath
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from panebench.history.change import Change, has_phrase
from panebench.text import one_line
from panebench.trials.junit_report import Case

_MAX_LINES = 80  # of all examples
_FEW = 4  # edited tests, and cases of each, that show a small fix
_MANY = 12
_MOST_COMPARED = 200
_HEADER = re.compile(
    r"""\s*(?:(?:async |pub )*(?:def|func|fn|(?:public )?void) (?P<name>\w+)\("""
    r"""|(?:(?:await )?(?:t\.)?(?:it|test)(?:\.\w+)*(?:\(.*\))?|\]?\))[( ]\s*"""
    r"""(["'`])(?P<title>.+?)(?<!\\)\2)"""
)
_ASSERTION = re.compile(r"(?i)assert|expect|raises|should|equal|\bt\.\w+\(")
_TABLE = re.compile(r"(?m)^@\S*parametrize\(.*\n(?:[ \t)\]].*\n)*")  # pytest's
_ROW = re.compile(r"(?m)^ {8}\S.*\n(?: {9}.*\n| {8}[)\]].*\n)*")
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


@dataclass(frozen=True)
class TestCode:
    """One test in a hidden test file."""

    path: str
    title: str  # its function's name, or the text that it is called by
    start: int  # the index of its first line, which may be a decorator
    header: int
    lines: tuple[str, ...]
    is_changed: bool  # the commit wrote some of it

    def has_id(self, test_id: str) -> bool:
        """Return whether a report could give it that id. A placeholder in its title stands for any text."""
        parts = re.split(r"%[a-zA-Z#]|\$\{.*?\}|\$\w+", one_line(self.title.replace("\\", "")))
        pattern = ".*".join(map(re.escape, parts))
        return bool(re.search(rf"(?:^|[: ]){pattern}(?:[\[/(].*)?$", test_id.replace("\\", "")))

    def find_failing_line(self, case: Case) -> int | None:
        """Return the index of the line of its own at which a failure's traceback has it, if there is one."""
        mentions = re.findall(rf'{re.escape(posixpath.basename(self.path))}(?::|", line )(\d+)', case.detail)
        inside = range(self.header, self.start + len(self.lines))
        return next((int(number) - 1 for number in mentions if int(number) - 1 in inside), None)

    def excerpt(self, failing_line: int | None) -> str:
        """Return its code. With a failing line, that ends with the first assertion from there on."""
        later = range(0) if failing_line is None else range(failing_line - self.start, len(self.lines))
        last = next((at for at in later if _ASSERTION.search(self.lines[at])), None)
        end = len(self.lines) if last is None else _end_of_block(self.lines, last)
        closers = [line for line in self.lines[end:] if _is_closer(line, _indent(self.lines[0]))]
        kept = (line.rstrip() for line in (*self.lines[:end], *closers) if line.strip())
        return textwrap.dedent("\n".join(kept))


@dataclass(frozen=True)
class Examples:
    text: str
    shows_behavior: bool  # it has a test's code, or a failure that says what was expected
    is_complete: bool  # it has every failing case, with all of its test


def make_examples(change: Change, failures: Mapping[str, Case], *, few: bool) -> Examples:
    """Describe the failures. With `few`, most are held back, so that they test more than the prompt shows.

    A failure with no message is a test that did not run at all, as when its file cannot be imported.
    """
    tests = list(_find_tests(change))
    grouped: dict[TestCode, dict[str, Case]] = {}
    others: dict[str, Case] = {}  # whose code we did not find
    for name, case in failures.items():
        test = _find_test_of(name, case, tests)
        if case.message or case.detail or (test and test.is_changed):
            (grouped.setdefault(test, {}) if test else others)[name] = case
    most = _FEW if few else _MANY
    new: list[str] = []
    edited: list[str] = []
    for test, cases in grouped.items():
        old_file = change.tests.before.get(test.path, "")
        (edited if has_phrase(old_file, test.title) else new).append(
            _describe_test(test, cases, old_file, few=few)
        )
    blocks: list[str] = []
    for block in (*_spread(new, _MANY), *_spread(edited, most)):  # a new test is often for a new behavior
        if "\n".join([*blocks, block]).count("\n") < _MAX_LINES and not change.has_line_of_fix(block):
            blocks.append(block)
    is_complete = len(blocks) == len(grouped) and all(len(cases) <= most for cases in grouped.values())
    needs_snapshot = any(re.search(r"(?i)(?<!inline)snapshot", block) for block in blocks)
    listed = _spread([f"- {name}: {_today(case)}" for name, case in others.items()], most)
    says_expected = any(re.search(r"(?i)expect|want|==|\bgot\b", case.message) for case in others.values())
    return Examples(
        "\n\n".join(filter(None, [*blocks, "\n".join(listed)])),
        shows_behavior=(bool(blocks) or says_expected) and not needs_snapshot,
        is_complete=is_complete and not (few or others),
    )


def _describe_test(test: TestCode, cases: Mapping[str, Case], old_file: str, *, few: bool) -> str:
    """Return a test's code, and a line for each of its cases with what happens today."""
    stops = [test.find_failing_line(case) for case in cases.values()]
    code = test.excerpt(max(filter(None, stops)) if few and all(stops) else None)
    arguments = {name: _read_arguments(case) for name, case in cases.items()}
    if few and all(values and "..." not in values for values in arguments.values()):
        code = _TABLE.sub("", code)
    else:  # a new row that passes today may still rule out a fix that fits the failing ones
        code = _TABLE.sub(lambda table: _without_old_rows(table[0], one_line(old_file)), code)
    titles = {name: name.rpartition("::")[2] for name in cases}
    lines = []
    for name, case in cases.items():
        which = arguments[name] or (titles[name] if len(set(titles.values())) > 1 else "")
        if case.message:
            lines.append(f"- With {which}: {_today(case)}" if which else f"- Today: {_today(case)}")
    return "\n".join([f"In {test.path}:", "```", code, "```", *_spread(lines, _FEW if few else _MANY)])


def _without_old_rows(table: str, old_text: str) -> str:
    """Return a table of parameters with only its new rows, or nothing if it has none."""
    rest = _ROW.sub(lambda row: "" if one_line(row[0]) in old_text else row[0], table)
    return rest if rest == table or _ROW.search(rest) else ""


def _today(case: Case) -> str:
    """Return a failure's message, without the diff that pytest adds to a comparison."""
    first = re.search(r"(?m)^E +(.*\bassert .*)", case.detail)
    message = one_line(first[1], 200) if first else case.message
    return _ADDRESS.sub("", message).replace("&quot;", '"')  # Node escapes quotes twice


def _read_arguments(case: Case) -> str:
    """Return the values of a test's parameters, with which pytest starts a traceback."""
    head = case.detail.partition("\n\n")[0]
    pairs = re.split(r"\n|, (?=\w+ = )", head) if re.match(r"\w+ = ", head) else []
    return one_line(", ".join(pair for pair in pairs if not re.match(r"self = |\w+ = <.* at 0x", pair)))


def _spread(lines: Sequence[str], most: int) -> list[str]:
    """Choose so many of the lines that they are as unlike each other as can be, and keep their order."""
    lines = list(dict.fromkeys(lines))[:_MOST_COMPARED]
    likeness = dict.fromkeys(lines, 0.0)
    while likeness and len(lines) - len(likeness) < most:
        chosen = min(likeness, key=likeness.__getitem__)
        del likeness[chosen]
        for line in likeness:
            likeness[line] = max(likeness[line], SequenceMatcher(None, chosen[:500], line[:500]).ratio())
    return [line for line in lines if line not in likeness]


def _find_test_of(name: str, case: Case, tests: Sequence[TestCode]) -> TestCode | None:
    """Return the test with that id. Among several, prefer the one in the traceback, then a changed one."""
    found = [test for test in tests if test.has_id(name)]
    traced = [test for test in found or tests if test.find_failing_line(case) is not None]
    return max(traced or found, key=lambda test: (test.is_changed, len(test.title)), default=None)


def _find_tests(change: Change) -> Iterator[TestCode]:
    """Yield each test of the hidden test files. Its indentation tells where it starts and ends."""
    added = set(change.tests.added_lines)
    for path, text in change.tests.after.items():
        lines = text.split("\n")
        for number, line in enumerate(lines):
            if header := _HEADER.match(line):
                start = _start_of_block(lines, number)
                own = tuple(lines[start : _end_of_block(lines, number)])
                is_changed = any(one.strip() in added for one in own)
                yield TestCode(path, header["name"] or header["title"], start, number, own, is_changed)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _continues(line: str, indent: int) -> bool:
    """Return whether a line belongs to a statement that began above it with that indentation."""
    return not line.strip() or _indent(line) > indent or _is_closer(line, indent)


def _is_closer(line: str, indent: int) -> bool:
    return _indent(line) == indent and line.lstrip().startswith((")", "]", "}"))


def _end_of_block(lines: Sequence[str], first: int) -> int:
    """Return the index after the last line of the statement that starts at `first`."""
    later = range(first + 1, len(lines))
    return next((at for at in later if not _continues(lines[at], _indent(lines[first]))), len(lines))


def _start_of_block(lines: Sequence[str], header: int) -> int:
    """Return the index of the first line of the statement that `header` is in, or of its first decorator."""
    indent = _indent(lines[header])
    starts = (at for at in range(header, -1, -1) if not _continues(lines[at], indent))
    start = next(starts, header)
    for earlier in starts:
        if not lines[earlier].lstrip().startswith("@"):
            break
        start = earlier
    return start
