"""The output of a failing test suite, as each format shows it."""

import pytest

from panebench.suite_output import summarize_failure
from tests.project import task

FAILED = [f"FAILED tests/test_a.py::test_b[{n}] - assert {n} == 0" for n in range(12)]
PYTEST = "\n".join(
    [
        "tests/test_a.py ...F....... [  1%]",
        *[f"{'.' * 72} [ 50%]"] * 120,
        "\x1b[32m.\x1b[0m" * 72 + "\x1b[31m [100%]\x1b[0m",
        "E   the traceback",
        *FAILED,
        "==== 12 failed, 9000 passed in 1.20s ====",
    ]
)


@pytest.mark.parametrize(
    ("output", "summary"),
    [
        (PYTEST, "\n".join(["12 failed, 9000 passed in 1.20s", *FAILED[:10], "and 2 more"])),
        (
            "step 1 of 2: .F\nFAIL: test_a (t.T)\nmore\nFAILED (failures=1)\nSet clean_checks: false",
            "step 1 of 2: Set clean_checks: false\nFAILED (failures=1)\nFAIL: test_a (t.T)",
        ),
        (f".F [100%]\nmore\n{FAILED[0]}", FAILED[0]),
        ("ok 1 - a\n  not ok 2 - b\n# fail 1", "fail 1\nnot ok 2 - b"),
        ("\x1b[1m  ● a\x1b[0m\nmore\nTests: 1 failed, 2 total", "Tests: 1 failed, 2 total\n● a"),
        ("--- FAIL: TestA (0.00s)\nmore\nFAIL\tx/y\t0.1s", "FAIL\tx/y\t0.1s\n--- FAIL: TestA (0.00s)"),
        ("no suite\nFAILED a.py", "no suite\nFAILED a.py"),
    ],
)
def test_a_failed_suite_is_cut_down_to_its_totals_and_failures(output, summary):
    assert summarize_failure(output) == summary


def test_each_format_keeps_the_failed_tests_and_not_the_dots(project):
    project.spec(
        task("suite", files={"out": PYTEST}, verify="cat out; false", clean_checks=False),
        task("long", verify="seq 5000; echo the end; false", clean_checks=False),
    )
    ran = project("run", "--model", "oracle")
    assert max(map(len, ran.out.splitlines())) < 300 and "the end" in ran.out
    texts = [ran.out, project("show", "suite").out]
    record = ran.out.partition("Record: ")[2].split()[0]
    assert project("report", record, "--markdown", "a.md", "--junit", "a.xml").code == 0
    texts += [(project.folder / name).read_text() for name in ("a.md", "a.xml")]
    for text in texts:
        assert FAILED[0] in text and "12 failed" in text and "%]" not in text
    assert FAILED[9] in texts[2] and "the traceback" in texts[1] and "the traceback" in texts[3]
