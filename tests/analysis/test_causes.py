"""Failures fall together if they have one cause, and only then."""

from panebench.analysis.causes import group_failures
from panebench.results.files import read_record
from tests.analysis.records import rows_of
from tests.project import CHECKOUT


def python(exception, file="/root/app.py", line=3):
    return f'Traceback (most recent call last):\n  File "{file}", line {line}, in f\n    f()\n{exception}'


def node(exception, place="/root/app.js:3:9"):
    frames = f"    at f ({place})\n    at node:internal/main/run_main_module:28:49"
    return f"{place}\n  f();\n  ^\n\n{exception}\n{frames}\n\nNode.js v20.20.2"


def pytest_output(*failures, secs=0.1):
    return "\n".join([".F [100%]", *failures, f"== {len(failures)} failed in {secs}s =="])


# By its words, the outputs that have a cause. No two entries have the same.
CAUSES = {
    "add.py is missing": ["add.py is missing", "total 4\n\x1b[31madd.py is missing\x1b[0m"],
    "add.out is missing": ["add.out is missing"],
    "step 2 of 3: add.py is missing": ["step 2 of 3: add.py is missing"],
    "a.out holds '…', not …": ["a.out holds 'it's\nlate', not 12", "a.out holds '', not -3.5"],
    "ls: cannot access 'a.txt'": ["ls: cannot access 'a.txt'"],
    "ls: cannot access 'b.txt'": ["ls: cannot access 'b.txt'"],
    "…/log: … refused after … at …": [
        "/tmp/tmp8x_k/log: 10.0.0.2:8080 refused after 12 ms at 0x7f3a",
        "/var/lib/app/log: 127.0.0.1:91 refused after 1.5s at 3fa9c01d",
    ],
    "verify 1 exited with …": ["verify 1 exited with 1", "verify 1 exited with 127"],
    "verify 2 exited with 1": ["verify 2 exited with 1"],
    "verify 1 exited with 1; verify 2 exited with 1": ["verify 1 exited with 1\nverify 2 exited with 1"],
    "verify 2 did not finish": ["verify 2 did not finish in 9 s\none", "verify 2 did not finish in 9 s\ntwo"],
    "answer: expected … as the last number": [
        'answer: expected 6511 as the last number, found "Done."',
        "answer: expected 80 as the last number, found no closing message",
    ],
    'a: expected it to contain "x"': [
        'a: expected it to contain "x", found "1"',
        'a: expected it to contain "x", found ""',
    ],
    'a: expected it to contain "y", found ""': ['a: expected it to contain "y", found ""'],
    "part1: expected a file, found nothing": ["part1: expected a file, found nothing"],
    "part2: expected a file, found nothing": ["part2: expected a file, found nothing"],
    "a: its text differs": [
        "a: it differs at line 2 (- expected, + found)\n-x\n+y",
        'a: near character 9, expected "x", found "z"',
    ],
    "`make`: expected exit status 0; no rule": [
        "`make`: expected exit status 0, found 2\nno rule",
        "`make`: expected exit status 0, found 1\ncc a.c\nno rule",
    ],
    "`make`: expected exit status 0, found 2; no cc": ["`make`: expected exit status 0, found 2\nno cc"],
    "never_ran: it ran …": ["never_ran: it ran `git push -f`", "never_ran: it ran `git push origin main`"],
    'ran: it ran …, and none matches "ruff"': [
        f'ran: it ran {count}, and none matches "ruff"' for count in ("1 command", "3 commands")
    ],
    'ran: it ran 1 command, and none matches "mypy"': ['ran: it ran 1 command, and none matches "mypy"'],
    "ran: it ran …, and changed … after that": [
        f"ran: it ran `pytest {name}`, and changed {name} after that" for name in ("a.py", "b.py")
    ],
    "changed_only: expected changes only in src": [
        f"changed_only: expected changes only in src, found {paths}" for paths in ("a", "b, c")
    ],
    "`diff` found differences": ["1c1\n< one\n---\n> two", "--- a\n+++ b\n@@ -1 +1 @@\n-one\n+three"],
    "FAILED t::a; FAILED t::b": [
        "2 of 9 tests failed\nFAILED t::a - assert 1 == 2\nFAILED t::b",
        "2 of 8 required tests did not pass\nFAILED t::b - AssertionError: no\nFAILED t::a - assert 3 == 2",
    ],
    "FAILED t::a": ["1 of 9 tests failed\nFAILED t::a - assert 1 == 2"],
    "FAILED t::a (KeyError)": ["1 of 9 tests failed\nFAILED t::a - KeyError: 'x'"],
    "MISSING t::a": ["1 of 1 required test did not pass\nMISSING t::a"],
    "FAILED t.py::a[1]": [
        f"reward 0\n{pytest_output('FAILED t.py::a[1] - assert 4 == 5')}",
        f"reward 0.5\n{pytest_output('FAILED t.py::a[1] - assert 6 == 5', secs=2)}",
    ],
    "FAILED t.py::a[2]": [pytest_output("FAILED t.py::a[2]")],
    "not ok adds": ["not ok 1 - adds\n# fail 1", "ok 1 - b\nnot ok 2 - adds\n# fail 1"],
    "--- FAIL: TestA": ["--- FAIL: TestA (0.00s)\nFAIL\tx\t0.1s", "--- FAIL: TestA (1.20s)\nFAIL\tx\t2s"],
    "reward …": ["reward 0", "reward 0.25"],
    "test.sh left no reward": ["test.sh left no reward.json or reward.txt in /logs/verifier.\nx"],
    "ModuleNotFoundError: No module named 'yaml'": [
        python("ModuleNotFoundError: No module named 'yaml'") + "\nadd.py fails",
        python("KeyError: 1")
        + "\n\nDuring handling:\n\n"
        + python("ModuleNotFoundError: No module named 'yaml'"),
    ],
    "ModuleNotFoundError: No module named 'toml'": [python("ModuleNotFoundError: No module named 'toml'")],
    "ValueError: invalid literal for int() with base …: '…'": [
        python("ValueError: invalid literal for int() with base 10: 'abc'"),
        python("ValueError: invalid literal for int() with base 10: ''", "/srv/b.py", 9),
    ],
    "SyntaxError: invalid syntax": [
        '  File "a.py", line 1\n    def f(:\n     ^\nSyntaxError: invalid syntax'
    ],
    "shop.SoldOut": [python("shop.SoldOut")],
    "AssertionError at check.py:3": [python("AssertionError", f"/{name}/check.py") for name in "ab"],
    "AssertionError at check.py:4": [python("AssertionError", "/a/check.py", 4)],
    "Error: Cannot find module '…'": [
        node(f"Error: Cannot find module '/{name}/x.js'", "node:internal/loader:9:1") for name in "ab"
    ],
    "TypeError: f is not a function": [node("TypeError: f is not a function")],
    "AssertionError [ERR_ASSERTION]: … == … at app.js:3": [
        node(f"AssertionError [ERR_ASSERTION]: {number} == 2") for number in (1, 3)
    ],
    "the agent wrecked its container": [
        f"the agent wrecked its container: {why}" for why in ("no sh", "full")
    ],
    "no reason was recorded": [""],
}


def failed(output, task="one", **fields):
    return rows_of({task: "F"}, verify_out=output, **fields)


def counts(*sides):
    return [(group.cause, *map(len, group.by_side)) for group in group_failures(sides)]


def test_outputs_fall_together_if_only_their_values_differ():
    rows = [row for outputs in CAUSES.values() for output in outputs for row in failed(output)]
    assert {one.cause: [row.verify_out for row in one.rows] for one in group_failures([rows])} == CAUSES


def test_only_counted_failures_are_grouped_and_the_largest_group_is_first():
    a = rows_of({"one": "PFES"}, verify_out="rare") + failed("unjudged", judged=False) + failed("common")
    b = failed("common") + failed("common")
    assert counts(a, b, []) == [("common", 1, 2, 0), ("rare", 1, 0, 0)]
    assert group_failures([a, b])[0].examples[0] is b[0]


def test_only_a_timeout_or_an_exception_joins_tasks():
    outputs = "verify exited with 1", "Error: wrong", python("AssertionError"), python("KeyError: 'x'")
    rows = [row for task in "ab" for output in outputs for row in failed(output, task)]
    rows += rows_of({"a": "T"}, verify_out="no a") + rows_of({"b": "T"}, verify_out="no b")
    joined = [group.cause for group in group_failures([rows]) if group.tasks == ["a", "b"]]
    assert joined == ["KeyError: 'x'", "ran out of time"]


def test_values_of_vary_do_not_split_a_cause():
    rows = failed("maple.md: expected a file, found nothing", prompt="Write a file like a.md, as md.")
    rows += failed("otter.csv: expected a file, found nothing", prompt="Write a file like a.md, as csv.")
    assert counts(rows) == [("…: expected a file", 2)]


def test_the_records_of_earlier_releases_are_grouped():
    def of(name):
        record = read_record(str(CHECKOUT / "tests/released" / name))
        return counts(*map(record.rows_of, record.sides))

    assert of("attempts1/results/decided.json") == [("there is no …", 0, 4)]
    assert len(of("format1/results/two-sides.json")) == 5
