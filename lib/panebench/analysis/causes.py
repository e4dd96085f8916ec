"""Groups failed trials by their cause: the failing tests, an exception, or the check that failed.

It reads only rows, so it serves any record. A cause is a row's `verify_out` without what differs from one
trial to the next. In doubt two failures stay apart, since a wrong merger would hide a cause.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from panebench.results.record import Row
from panebench.specs.fields import WORDS
from panebench.suite_output import list_failed_tests, split_step, without_colors
from panebench.text import one_line

_MASK = "…"
_JOINED_MASKS = re.compile(r"…(?:[-./]…)+")
_MAX_LINE = 600  # characters that a pattern is tried on
_TOKEN = re.compile(r"[^\W\d_]+|(?<!\w)\d+(?!\w)")  # a word or a number, as a value of `vary` is

# What panebench itself writes. The first two leave the rest of the output without meaning.
_WRECKED = re.compile(r"the (?:agent wrecked its container|(?:verifier's )?container was wrecked)")
_UNFINISHED = re.compile(r"(?:verify(?: \d+)?|test\.sh) did not finish|test\.sh left no reward")
_SILENT_CHECK = re.compile(r"verify(?: \d+)? exited(?= with -?\d+$)")
_EXPECTATION = re.compile(r"(\S.*?: expected .*?), found ")
_DIFFERENT_TEXT = re.compile(r"(\S.*?): (?:it differs at line|near character) \d")
_CONDUCT = re.compile(r'((?:ran|never_ran|used)(?: ".*?")?: )(.*)')
_WHAT_IT_DID = re.compile(r"`.*`|\d+ commands?|(?<=, and changed ).*(?= after that$)")

_STACK_FRAME = re.compile(r'\s+(?:File "(?P<py>.*)", line |at (?:.*\()?(?P<js>\S+?):)(?P<line>\d+)')
_EXCEPTION = re.compile(r"((?:\w+\.)*\w*(?:Error|Exception))(?: \[\w+\])?(?::.*)?")
_PYTHON_EXCEPTION = re.compile(r"([\w.]+)(?::.*)?")  # of any name, so it counts only below a traceback
_DIFF_HEADER = re.compile(r"@@ -\d.* @@.*|\d+(?:,\d+)?[acd]\d+(?:,\d+)?")

_QUOTED = re.compile(r"""(?<!\w)(?:'[^\0]{0,2000}?'|"[^\0]{0,2000}?"|‘[^\0]{0,2000}?’)(?!\w)""")
_FILE_NAME = re.compile(r"[\w./-]*\w\.[a-z]{1,4}")
_CODE_NAME = re.compile(r"[@\w][\w./-]*")
_FOLDERS = re.compile(r"(?<![\w.…/])(?:file://)?/(?:tmp/[^\s/'\":]+/?|(?=[^\s/]+/))(?:[^\s/'\":]+/)*")
_VALUE = re.compile(
    r"""\b0x[\da-f]+\b                                    # an address
    | \b[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}\b        # a UUID
    | \b(?=[a-f]*\d)[\da-f]{7,}\b                         # a hash
    | (?<![\w.])-?\d+(?:[-.:,T]\d+)*(?:\ ?(?:[mµn]?s|Z))?(?!\w)  # a number, a time, an IP address
    | \[[^\[\]]*,[^\[\]]*\] | \{[^{}]*\}                  # a list, a dictionary
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class FailureGroup:
    """The failures that have one cause."""

    cause: str  # on one line. "…" stands for what differs among them.
    by_side: tuple[tuple[Row, ...], ...]  # in the order of the sides that were given

    @property
    def rows(self) -> list[Row]:
        return [row for side in self.by_side for row in side]

    @property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys(row.id for row in self.rows))

    @property
    def examples(self) -> list[Row]:
        """Its rows, from the side that has the most. Of equal sides, the baseline comes last."""
        fewest_first = sorted(self.by_side, key=len)
        return [row for side in reversed(fewest_first) for row in side]


@dataclass(frozen=True)
class _Cause:
    text: str  # as this failure has it
    pattern: str  # the same, without what differs between trials
    is_general: bool = False  # it means the same in every task. "verify exited with 1" does not.


def group_failures(sides: Sequence[Sequence[Row]]) -> list[FailureGroup]:
    """Put each FAIL and TIMEOUT that counts in a pass rate into one group. The largest comes first."""
    varied = _find_varied_words(row for rows in sides for row in rows)
    members: dict[tuple[str, str], list[list[Row]]] = {}
    texts: dict[tuple[str, str], set[str]] = {}
    for place, rows in enumerate(sides):
        for row in rows:
            if row.is_counted and row.result != "PASS":
                cause = _find_cause(row, varied[row.id])
                key = "" if cause.is_general else row.id, cause.pattern
                members.setdefault(key, [[] for _ in sides])[place].append(row)
                texts.setdefault(key, set()).add(cause.text)
    groups = []
    for key, by_side in members.items():
        words = next(iter(texts[key])) if len(texts[key]) == 1 else _JOINED_MASKS.sub(_MASK, key[1])
        groups.append(FailureGroup(one_line(words), tuple(map(tuple, by_side))))
    return sorted(groups, key=lambda group: -len(group.rows))


def _find_varied_words(rows: Iterable[Row]) -> dict[str, set[str]]:
    """Return for each task what `vary` may have filled in: its stock words, and what differs in prompts."""
    prompts: dict[tuple[str, str], set[str]] = {}
    for row in rows:
        prompts.setdefault((row.id, row.parts.get("task", "")), set()).add(row.prompt)
    varied = {task: set(WORDS) for task, _ in prompts}
    for (task, _), texts in prompts.items():
        counts = [Counter(_TOKEN.findall(text)) for text in texts if text]
        for other in counts[1:]:
            varied[task].update(counts[0] - other, other - counts[0])
    return varied


def _find_cause(row: Row, varied: set[str]) -> _Cause:
    """Return the most telling cause that the row's output names."""
    if row.result == "TIMEOUT":  # its checks ran on unfinished work, so they say little
        return _Cause("ran out of time", "ran out of time", is_general=True)
    step, output = split_step(without_colors(row.verify_out).strip())
    lines = [line[:_MAX_LINE].rstrip() for line in output.split("\n") if line.strip()]
    cause = (
        _from_headline(output)
        or _from_tests(output, varied)
        or _from_exception(lines, varied)
        or _from_checks(lines, varied)
        or _from_message(lines, varied)
    )
    return cause if cause.is_general else replace(cause, text=step + cause.text, pattern=step + cause.pattern)


def _from_headline(output: str) -> _Cause | None:
    """Return the cause if the checks could not run to their end."""
    if wrecked := _WRECKED.match(output):
        return _Cause(wrecked[0], wrecked[0], is_general=True)
    unfinished = _UNFINISHED.match(output)
    return _Cause(unfinished[0], unfinished[0]) if unfinished else None


def _from_tests(output: str, varied: set[str]) -> _Cause | None:
    """Return the tests that failed, each with the type of its exception unless that is an assertion's."""
    names = set()
    for name, message in list_failed_tests(output):
        raised = _EXCEPTION.fullmatch(message)
        names.add(f"{name} ({raised[1]})" if raised and not _is_assertion(raised[1]) else name)
    if not names:
        return None
    patterns = {_mask_varied(name, varied) for name in names}
    return _Cause("; ".join(sorted(names)), "; ".join(sorted(patterns)))


def _from_exception(lines: Sequence[str], varied: set[str]) -> _Cause | None:
    """Return the last exception of Python or Node that has a stack. An assertion goes by its place."""
    frames = {at: frame for at, line in enumerate(lines) if (frame := _STACK_FRAME.match(line))}
    found = None
    is_in_traceback = False
    for at, line in enumerate(lines if frames else ()):
        if at in frames and frames[at]["py"]:
            is_in_traceback = True
        elif not line[0].isspace():
            if raised := (_PYTHON_EXCEPTION if is_in_traceback else _EXCEPTION).fullmatch(line):
                found = at, raised, is_in_traceback
            is_in_traceback = False
    if not found:
        return None
    at, raised, is_python = found
    if not _is_assertion(raised[1]):
        return _Cause(raised[0], _mask_exception(raised[0], varied), is_general=True)
    # Python prints the innermost frame just above the exception, and Node just below it.
    own = [place for place, one in frames.items() if not (one["js"] or "").startswith("node:")]
    frame = frames[min(own or frames, key=lambda place: ((place > at) == is_python, abs(place - at)))]
    where = f" at {(frame['py'] or frame['js']).rpartition('/')[2]}:{frame['line']}"
    return _Cause(raised[0] + where, _mask_message(raised[0], varied) + where)


def _is_assertion(name: str) -> bool:
    return name.endswith("AssertionError")


def _from_checks(lines: Sequence[str], varied: set[str]) -> _Cause | None:
    """Return the failed checks that are named, with what each expected. What it found does not count."""
    causes, last = [], -1
    for at, line in enumerate(lines):
        if silent := _SILENT_CHECK.match(line):
            causes.append(_Cause(line, f"{silent[0]} with {_MASK}"))
        elif conduct := _CONDUCT.match(line):
            words = conduct[1] + _WHAT_IT_DID.sub(_MASK, conduct[2])
            causes.append(_Cause(line, _mask_varied(words, varied)))
        elif different := _DIFFERENT_TEXT.match(line):
            words = f"{different[1]}: its text differs"
            causes.append(_Cause(words, _mask_varied(words, varied)))
        elif expected := _EXPECTATION.match(line):
            name, _, wanted = expected[1].partition(": expected ")
            wanted = wanted if wanted == "exit status 0" else _VALUE.sub(_MASK, wanted)
            causes.append(_Cause(line, _mask_varied(f"{name}: expected {wanted}", varied)))
        else:
            continue
        last = at
    if not causes:
        return None
    if lines[last + 1 :] and not _DIFFERENT_TEXT.match(lines[last]):  # a command's own words follow
        causes.append(_from_message(lines[last + 1 :], varied))
    return _Cause("; ".join(one.text for one in causes), "; ".join(one.pattern for one in causes))


def _from_message(lines: Sequence[str], varied: set[str]) -> _Cause:
    """Return the last line of a snippet's output, which is where a script under `sh -e` says what failed."""
    if not lines:
        return _Cause("no reason was recorded", "no reason was recorded")
    if any(map(_DIFF_HEADER.fullmatch, lines)) and lines[-1][0] in "<>+- \\":
        return _Cause("`diff` found differences", "`diff` found differences")
    pattern = _mask_message("\n".join(lines[-50:]), varied)  # a quoted text may have several lines
    return _Cause(lines[-1], pattern.rpartition("\n")[2])


def _mask_varied(text: str, varied: set[str]) -> str:
    """Mask the values of `vary`. That is all that differs in the name of a check or a test."""
    return _TOKEN.sub(lambda word: _MASK if word[0] in varied else word[0], text)


def _mask_values(text: str, varied: set[str]) -> str:
    """Mask also numbers, addresses and the folders of an absolute path."""
    return _mask_varied(_VALUE.sub(_MASK, _FOLDERS.sub(f"{_MASK}/", text)), varied)


def _mask_message(text: str, varied: set[str]) -> str:
    """Mask also what is quoted, which is what the check found, unless it is a file's name."""

    def mask(quoted: re.Match[str]) -> str:
        return quoted[0] if _FILE_NAME.fullmatch(quoted[0][1:-1]) else f"'{_MASK}'"

    return _mask_values(_QUOTED.sub(mask, text), varied)


def _mask_exception(line: str, varied: set[str]) -> str:
    """Mask an exception's message. A quoted name stays, as of a module, but not data that follows a colon."""
    kind, colon, message = line.partition(": ")

    def mask(quoted: re.Match[str]) -> str:
        is_name = _CODE_NAME.fullmatch(quoted[0][1:-1]) and not message.endswith(": ", 0, quoted.start())
        return quoted[0] if is_name else f"'{_MASK}'"

    return kind + colon + _mask_values(_QUOTED.sub(mask, message), varied)
