"""The `tests` check: the reports that it reads, and the grades that it gives."""

from shlex import quote

import pytest

from panebench.sandbox.snippets import Outcome, Snippet
from panebench.specs.task import Task
from panebench.trials import probes
from panebench.trials.junit_report import explain_failure, read_suite_run
from tests.project import task

PROLOG = '<?xml version="1.0" encoding="UTF-8"?>\n'
REPORTS = {  # by runner: the shape of its report, and each id with its status and message
    "pytest": (
        """<testsuites><testsuite name="pytest">
        <testcase classname="" name="tests.test_b"><error message="collection failure">ImportError while
E   ImportError: cannot import name 'b'</error></testcase>
        <testcase classname="test" name="test_a[x #1 {{v}}]"/>
        <testcase classname="t.T" name="test_c"><skipped/><error message="in teardown"/></testcase>
        <testcase classname="t" name="test_d">
        <failure message="assert 1 == 2&#10; + where">…</failure></testcase>
        <testcase time="0.000"/></testsuite></testsuites>""",
        {
            "tests.test_b": "failed ImportError: cannot import name 'b'",
            "test::test_a[x #1 {{v}}]": "passed",
            "t.T::test_c": "failed in teardown",
            "t::test_d": "failed assert 1 == 2 + where",
        },
    ),
    "node": (
        """<testsuites><testsuite name="a"><testsuite name="b">
        <testcase name="c" classname="test"/></testsuite>
        <testcase name="c" classname="test"><failure message="\x1b[31mred\x07">\x1b[0m</failure></testcase>
        <testcase name="d" classname="test"><skipped type="todo"/><failure message="x"/></testcase>
        </testsuite><testcase name="c" classname="test"/><!-- tests 4 --></testsuites>""",
        {"a::b::c": "passed", "a::c": "failed red", "a::d": "skipped", "c": "passed"},
    ),
    "node, a parent": (
        '<testsuite name="a &amp;quot;"><testcase name="b" classname="test"/></testsuite>\n\t<!-- fail 1 -->',
        {'a "::b': "passed", "(a test with subtests)": "failed"},
    ),
    "jest": (
        """<testsuites><testsuite name="a"><testcase classname="a one
        two" name="a one&#10;two"><failure>Error: no\n    at f (a.js:1)</failure></testcase>
        </testsuite></testsuites>""",
        {"a one two": "failed Error: no"},
    ),
    "mocha": (
        '<testsuite name="Mocha Tests"><testcase classname="a" name="b"><failure>&#x1B;[31mno&#x0;&#xD83D;'
        '</failure></testcase><testcase classname="a" name="c"><skipped/></testcase></testsuite>',
        {"a::b": "failed no", "a::c": "skipped"},
    ),
    "go": (
        '<testsuites><testsuite name="x/y"><testcase classname="x/y" name="TestA/b">'
        '<failure message="Failed">'
        "<![CDATA[a_test.go:9: got <!DOCTYPE html>]]></failure></testcase></testsuite></testsuites>",
        {"x/y::TestA/b": "failed a_test.go:9: got <!DOCTYPE html>"},
    ),
    "surefire, joined": (
        '<testsuite name="A"><testcase classname="A" name="a"><flakyFailure/></testcase></testsuite>'
        f"\ufeff{PROLOG}"
        '<testsuite name="B"><error message="in set-up"/><testcase name="b" status="notrun"/></testsuite>',
        {"A::a": "passed", "B": "failed in set-up", "b": "skipped"},
    ),
    "namesakes": (
        '<testsuite><testcase name="a"/><testcase name="a"><failure/></testcase><testcase name="a"/>'
        '<testcase name="b"><skipped/></testcase><testcase name="b"/></testsuite>',
        {"a": "failed", "b": "skipped"},
    ),
}
MIXED = (
    '<testsuite><testcase classname="t.a.T" name="ok[1]"/>'
    '<testcase name="skip"><skipped message="why"/></testcase>'
    '<testcase name="bad"><failure message="1 != 2"/></testcase></testsuite>'
)


def suite_run(report):
    return read_suite_run(Outcome(Snippet("verify", ""), 0, f"said{probes._MARK}{report}{probes._MARK}1;"))


@pytest.mark.parametrize("runner", REPORTS)
def test_a_report_gives_each_test_with_its_status_and_message(runner):
    report, expected = REPORTS[runner]
    cases = suite_run(PROLOG + report).cases
    assert {name: f"{case.status} {case.message}".strip() for name, case in cases.items()} == expected


@pytest.mark.parametrize(
    ("report", "problem"),
    [
        (" \n", "none"),
        ("<testsuites/>", "one with no test"),
        ("3 passed", "one with no test"),
        ('<testsuite><testcase name="a"/>', "XML that cannot be read (mismatched tag, on line 1)"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><testcase name="&b;"/>', "XML that cannot be read"),
        ('<testcase name="a"/>' * 9, "over the limit"),
    ],
)
def test_what_is_no_report_has_no_test_that_passed(report, problem, monkeypatch):
    monkeypatch.setattr(probes, "MAX_REPORT", 100)
    run = suite_run(report)
    assert problem in run.problem and not run.cases and (run.status, run.output) == (1, "said")


@pytest.mark.parametrize(
    ("report", "must_pass", "reason"),
    [
        (MIXED, None, "1 of 3 tests failed\nFAILED bad - 1 != 2"),
        (MIXED, ["t.a.T::ok[1]", "t/a.py::T::ok[1]"], None),
        (MIXED, ["skip"], "1 of 1 required test did not pass\nSKIPPED skip - why"),
        (
            MIXED,
            ["ok"],
            "1 of 1 required test did not pass\nFAILED bad - 1 != 2\nMISSING ok\n"
            'The report has ids such as "t.a.T::ok[1]".',
        ),
        ('<testcase name="a"><skipped/></testcase>', None, "no test passed\nSKIPPED a"),
        ('<testcase name="a"><skipped/></testcase><testcase name="b"/>', None, None),
    ],
)
def test_the_reason_names_the_tests(report, must_pass, reason):
    assert explain_failure(suite_run(report), must_pass) == reason


def test_the_report_decides_and_not_the_exit_status(project):
    write = f'test ! -e "$JUNIT"; echo {quote(MIXED)} > "$JUNIT"'
    folder = 'mkdir "$JUNIT"; for n in a b; do echo "<testcase name=\'$n\'/>" > "$JUNIT/$n.xml"; done'
    checks = {
        "required": [{"tests": f"{write}; exit 1", "must_pass": "t.a.T::ok[1]"}, "true"],
        "failed": {"tests": write},
        "folder": {"tests": folder, "must_pass": ["a", "b"]},
        "pipe": {"tests": 'echo said; mkfifo "$JUNIT"'},
    }
    project.spec(*(task(name, verify=verify, clean_checks=False) for name, verify in checks.items()))
    ran = project("run", "--model", "oracle")
    assert ran.results == {"required": "PASS", "failed": "FAIL", "folder": "PASS", "pipe": "ERROR"}
    reasons = {row["id"]: row["reason"] or row["verify_out"] for row in ran.rows}
    assert reasons["folder"] == "2 tests passed"
    assert "expected a report in $JUNIT, found none. It exited with 0\nsaid" in reasons["pipe"]


def test_a_missing_report_is_the_agents_failure_only_if_the_tests_can_run(project, model):
    built = {"tests": "test -f built; echo '<testcase name=\"a\"/>' > $JUNIT"}
    fields = {
        "unbuilt": {"verify": built, "solution": "touch built"},
        "unbuilt-unsolved": {"verify": built, "solution": ""},
        "no-runner": {"verify": {"tests": "cd .; no-such-runner"}, "solution": ""},
    }
    project.spec(*(task(name, clean_checks=False, **given) for name, given in fields.items()))
    ran = project("run", *model.flags)
    assert ran.results == {"unbuilt": "FAIL", "unbuilt-unsolved": "FAIL", "no-runner": "ERROR"}


def test_a_usual_runner_is_looked_for_before_the_prompt():
    fields = task(verify={"tests": "pytest --junitxml=$JUNIT"})
    assert "pytest" in probes.required_programs(Task(**fields))
    assert "pytest" not in probes.required_programs(Task(**fields, net=True))


def test_an_edit_to_the_file_of_required_tests_regrades(project):
    check = {"tests": f'echo {quote(MIXED)} > "$JUNIT"', "must_pass": {"from": "ids.txt"}}
    project.spec(task(verify=check, clean_checks=False))
    rows = []
    for ids in ("t.a.T::ok[1]\n", "t.a.T::ok[1]\nbad\n", "bad\nt.a.T::ok[1]\n"):
        project.write("specs/ids.txt", ids)
        rows += project("run", "--model", "oracle").rows
    assert [(row["result"], row["cached"]) for row in rows] == [
        ("PASS", False),
        ("FAIL", False),
        ("FAIL", True),
    ]
    assert len(project.trials) == 1
