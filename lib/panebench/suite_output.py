"""Finds what matters in the plain output of a test runner: its totals, and the lines that name failures."""

import re

MAX_NAMED = 10  # tests in the reason of a failure
_COLOR = re.compile(r"\x1b\[[\d;]*m")
# Of pytest, unittest, Jest and Vitest, Node, cargo and go.
_TOTALS = re.compile(
    r"""(?:=+\ )?(\d+\ (?:failed|passed|skipped|errors?)\b.*?\ in\ [\d.]+s\b.*?)(?:\ =+)?
    | (FAILED\ \((?:failures|errors)=.*) | \s*(Tests:?\ +\d+\ failed.*) | [\#\u2139]\ (fail\ [1-9]\d*)
    | (test\ result:\ FAILED.*) | (FAIL\t.*)""",
    re.VERBOSE,
)
_FAILURE = re.compile(
    r"(?:FAILED|ERROR) [^\s(]*(?:::|\.py)|(?:FAIL|ERROR): \w+ \(| FAIL  |test \S+ \.\.\. FAILED"
    r"|\s*(?:--- FAIL: |not ok \d|[✖●] (?!failing tests|Console))"
)
_REPORT_HEADLINE = re.compile(r"\d+ of \d+ (?:required )?tests? (?:failed|did not pass)|no test passed")
_NOT_A_TESTS_NAME = re.compile(r"(?<=^not ok) \d+(?: -)?| \([\d.]+ ?m?s\)$")  # TAP's number, and a duration
# What panebench itself says before or after a check's output.
_STEP = re.compile(r"(?:step \d+(?: of \d+)?: )?")
_OWN_LINE = re.compile(
    r"verify(?: \d+)? did not finish|`.*`: expected (?!exit status 0, found \d)"
    r"|Set (?:clean_checks|keep_running): |The agent was never interrupted"
)
_PROGRESS = re.compile(
    r"^(?:(?:\S+\.py )?[.sxXFE]+|[^\s:]+::.* PASSED) *\[ *\d+%\]\n|^[.sxFE]{20,}\n", re.MULTILINE
)
_MAX_LINE = 1000  # characters that a pattern is tried on


def summarize_failure(output: str) -> str:
    """Cut the output of a failed suite down to its totals and its failed tests. Return any other as it is."""
    step, plain = split_step(without_colors(output))
    lines = [line[:_MAX_LINE].rstrip() for line in plain.split("\n")]
    totals = [match[match.lastindex or 0] for line in lines if (match := _TOTALS.fullmatch(line))]
    failures = list(dict.fromkeys(line.strip() for line in lines if _FAILURE.match(line)))
    if not (failures and _is_suite(plain)):
        return output
    own = [line for line in lines if _OWN_LINE.match(line)]
    return step + "\n".join([*own, *totals[-1:], *first_few(failures)])


def split_step(output: str) -> tuple[str, str]:
    """Split the words that name a step, such as "step 1 of 2: ", from the output of its checks."""
    step = _STEP.match(output)
    assert step
    return step[0], output[step.end() :]


def without_colors(output: str) -> str:
    return _COLOR.sub("", output)


def list_failed_tests(output: str) -> list[tuple[str, str]]:
    """List the failed tests that a `tests` check or a suite's plain output names, each with its message."""
    lines = [line[:_MAX_LINE].strip(" ") for line in output.split("\n")]
    if any(map(_REPORT_HEADLINE.fullmatch, lines)):
        named = [line for line in lines if line.startswith(("FAILED ", "SKIPPED ", "MISSING "))]
    elif _is_suite(output):
        named = [line for line in output.split("\n") if _FAILURE.match(line)]
    else:
        return []
    split = (line[:_MAX_LINE].strip() for line in named)
    parts = (_NOT_A_TESTS_NAME.sub("", line).partition(" - ") for line in split)
    return [(name, message) for name, _, message in parts]


def _is_suite(output: str) -> bool:
    """Return whether the output has a test runner's totals, or its lines of progress."""
    lines = (line[:_MAX_LINE].rstrip() for line in output.split("\n"))
    return any(map(_TOTALS.fullmatch, lines)) or bool(_PROGRESS.search(output))


def first_few(lines: list[str]) -> list[str]:
    """Return the first of these lines about tests, and one that counts the rest."""
    more = len(lines) - MAX_NAMED
    return [*lines[:MAX_NAMED], f"and {more} more"] if more > 0 else lines


def without_progress(output: str) -> str:
    """Drop the colours from the output of a failed suite, and its lines of dots and of tests that passed."""
    return output if summarize_failure(output) == output else _PROGRESS.sub("", without_colors(output))
