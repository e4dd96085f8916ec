"""Reads the JUnit XML that the snippet of a `tests` check wrote, and says why that check fails."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from xml.etree.ElementTree import Element, ParseError, iterparse
from xml.parsers.expat import ErrorString

from panebench.sandbox.snippets import Outcome
from panebench.suite_output import first_few
from panebench.text import counted, one_line
from panebench.trials import probes

_MAX_DEPTH = 10  # suites in a test's id
# Runners write colours and other characters that XML forbids. Reports that were joined have several prologs.
_NOT_XML = re.compile(
    r"<\?xml\s[^<>]*>|(?:\x1b|&#x1[bB];|&#27;|#x1B)\[[\d;]*m|[\x00-\x08\x0b\x0c\x0e-\x1f\ufeff\ufffe\uffff]"
    r"|&#(?:x0*(?:[0-8bBcCeEfF]|1[\da-fA-F]|[dD][89a-fA-F]\w\w|[fF]{3}[eEfF])|0*(?:[0-8]|1[124-9]|2\d|3[01]));"
)
_NODE_FAILED = re.compile(r"^\t<!-- (?:fail|cancelled) [1-9]\d* -->$", re.MULTILINE)
_PYTEST_NODE_ID = re.compile(r"([^:\[]+)\.py((?:::\w+)*)(::\w+(?:\[.*\])?)")


class Status(StrEnum):
    """How a test ended. Of tests with the same id, the one that comes last here counts."""

    PASSED = "passed"
    SKIPPED = "skipped"
    FAILED = "failed"  # or ended with an error


@dataclass(frozen=True)
class Case:
    status: Status
    message: str = ""  # one line
    detail: str = ""  # of a failure: all that the report has, such as a traceback


@dataclass(frozen=True)
class SuiteRun:
    """What one run of the snippet of a `tests` check gave."""

    status: int | None  # the snippet's. None if it ran out of time or printed too much.
    output: str  # what it printed
    cases: Mapping[str, Case] = field(default_factory=dict)  # by id, as `must_pass` names them
    problem: str = ""  # why there is no report to go by, to follow the word "found"

    def ids(self, status: Status) -> list[str]:
        """List the tests that ended that way."""
        return [name for name, case in self.cases.items() if case.status is status]


def read_suite_run(ran: Outcome) -> SuiteRun:
    """Read the outcome of the probe of a `tests` check."""
    status, output = probes.status_and_stderr(ran.output)
    report = probes.marked_text(ran.output) or ""
    if ran.status is None:
        return SuiteRun(None, output, problem="the tests still running")
    status = ran.status if status is None else status
    if not report.strip():
        return SuiteRun(status, output, problem="none")
    if len(report.encode()) > probes.MAX_REPORT:
        return SuiteRun(status, output, problem=f"one over the limit of {probes.MAX_REPORT >> 20} MiB")
    try:
        cases = parse_report(report)
    except ParseError as error:
        cause = f"{ErrorString(error.code)}, on line {error.position[0]}"
        return SuiteRun(status, output, problem=f"XML that cannot be read ({cause})")
    return SuiteRun(status, output, cases, "" if cases else "one with no test")


def parse_report(text: str) -> dict[str, Case]:
    """Return the tests of one report, or of several that were joined, by their ids."""
    cases: dict[str, Case] = {}
    order = list(Status)
    for name, case in _list_cases(text):
        if name not in cases or order.index(case.status) > order.index(cases[name].status):
            cases[name] = case
    # Node reports a test that has subtests as a suite, and its own failure only in a closing comment.
    if _NODE_FAILED.search(text) and not any(case.status is Status.FAILED for case in cases.values()):
        cases["(a test with subtests)"] = Case(Status.FAILED)
    return cases


def _list_cases(text: str) -> Iterator[tuple[str, Case]]:
    """Yield each test of a report with its id. A suite that has an error of its own counts as a test."""
    suites: list[str] = []
    # Inside an element a DOCTYPE is an error, so no entity can be defined.
    document = io.StringIO(f"<reports>{_NOT_XML.sub('', text)}</reports>")
    for event, element in iterparse(document, ("start", "end")):
        if event == "start":
            if element.tag == "testsuite":
                suites.append(one_line(element.get("name", ""), 200))
        elif element.tag in ("testcase", "testsuite"):
            case = _read_case(element)
            if element.tag == "testsuite":
                name = suites.pop()
                if case.status is Status.FAILED:
                    yield name or "(a suite)", case
            elif (
                element.get("name") or case.status is Status.FAILED
            ):  # pytest's last has none if it is cut off
                yield _make_id(element, suites), case
            element.clear()


def _make_id(test: Element, suites: Sequence[str]) -> str:
    """Return CLASSNAME::NAME, on one line."""
    group, name = one_line(test.get("classname", "")), one_line(test.get("name", ""))
    parts = [group, name] if group != name else [name]
    if group == "test" and suites != ["pytest"]:  # Node gives each test that class, and escapes quotes twice
        parts = [part.replace("&quot;", '"') for part in (*suites[:_MAX_DEPTH], name)]
    return "::".join(filter(None, parts)) or "(a test)"


def _read_case(test: Element) -> Case:
    """Return how a test ended. One that Node was told to expect to fail counts as skipped."""
    failures = [child for child in test if child.tag in ("failure", "error")]
    skips = test.findall("skipped")
    if failures and not any(skip.get("type") == "todo" for skip in skips):
        first = failures[0]
        return Case(Status.FAILED, _read_message(first), first.text or first.get("message", ""))
    if skips:
        return Case(Status.SKIPPED, _read_message(skips[0]))
    if {test.get("status"), test.get("result")} & {"notrun", "disabled", "skipped", "suppressed"}:
        return Case(Status.SKIPPED)
    return Case(Status.PASSED)


def _read_message(element: Element) -> str:
    """Return the message of a failure or a skip, or its text where the runner gives only a stock phrase."""
    message = element.get("message", "").partition("\n  \n")[0]  # pytest goes on with a diff
    text = element.text or ""
    if message == "collection failure":  # pytest's, whose cause follows a traceback
        message = " ".join(re.findall(r"^E +(.*)", text, re.MULTILINE)[-1:])
    elif message in ("Failed", "Skipped", "Build error", "Runtime error", "true"):  # Go's and Node's
        message = ""
    without_stack = re.sub(r"^[ \t]+at .*", "", (message or text)[:4000], flags=re.MULTILINE)
    return one_line(without_stack, 200)


def explain_failure(run: SuiteRun, must_pass: Sequence[str] | None) -> str | None:
    """Return why the tests of a report fail the check, with a line for each test, or None if it holds."""
    if must_pass is None:
        if failed := run.ids(Status.FAILED):
            return _name_tests(f"{len(failed)} of {counted(len(run.cases), 'test')} failed", failed, run)
        if run.ids(Status.PASSED):
            return None
        return _name_tests("no test passed", run.ids(Status.SKIPPED), run)
    wanted = list(dict.fromkeys(name if name in run.cases else _from_node_id(name) for name in must_pass))
    lacking = [
        name for name in wanted if name not in run.cases or run.cases[name].status is not Status.PASSED
    ]
    if not lacking:
        return None
    # A test is often missing because its file could not be loaded, which the report has under another id.
    is_missing = any(name not in run.cases for name in lacking)
    causes = sorted(set(run.ids(Status.FAILED)) - set(lacking))[:3] if is_missing else []
    shown = sorted([*lacking, *causes], key=lambda name: name not in run.cases)
    text = _name_tests(f"{len(lacking)} of {counted(len(wanted), 'required test')} did not pass", shown, run)
    if not run.cases.keys() & wanted and (passed := run.ids(Status.PASSED)):
        text += f'\nThe report has ids such as "{one_line(passed[0], 200)}".'
    return text


def _from_node_id(name: str) -> str:
    """Turn an id as pytest prints it, such as tests/test_a.py::test_b, into the one that its report has."""
    parts = _PYTEST_NODE_ID.fullmatch(name)
    return re.sub("/|::", ".", parts[1] + parts[2]) + parts[3] if parts else name


def _name_tests(headline: str, names: Sequence[str], run: SuiteRun) -> str:
    """Return the headline, and a line for each of the first of those tests."""
    lines = []
    for name in names:
        case = run.cases.get(name)
        line = f"{case.status.name if case else 'MISSING'} {one_line(name, 200)}"
        lines.append(f"{line} - {case.message}" if case and case.message else line)
    return "\n".join([headline, *first_few(lines)])
