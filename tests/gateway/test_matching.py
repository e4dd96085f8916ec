"""What counts as the same request: volatile values and test runners' durations may differ."""

import json
import re

import pytest

from panebench.gateway.matching import Matcher

# Each {a|b} is what two runs with equal results print there.
RUNS = {
    "pytest": "{======|=====} 1 failed, 70 passed, 2 warnings in {0.12s|65.01s (0:01:05)} {======|====}",
    "pytest -q": "70 passed in {0.12|10.50}s",
    "pytest, empty": "no tests ran in {0.00|0.01}s",
    "pytest, collecting": "3/5 tests collected (2 deselected) in {0.01|0.20}s",
    "pytest, colour": "\x1b[32m{===|==} \x1b[1m7 passed\x1b[0m\x1b[32m in {0.10|12.30}s\x1b[0m ==\x1b[0m",
    "pytest --durations": "{0.50|1.02}s call     test_a.py::test_1",
    "unittest": "Ran 3 tests in {0.000|1.204}s\n\nOK",
    "tox": "  py312: OK ({1.20=setup[0.10]+cmd[1.10]|2.00=setup[0.50]+cmd[1.50]} seconds)",
    "jest": "PASS ./a.test.js{| (5.2 s)}\n  ✓ doesn't add 1{| (3 ms)}\n"
    "Time:        {0.4 s|5.6 s, estimated 6 s}",
    "jest, colour": "  \x1b[32m✓\x1b[39m \x1b[2madds 1{| (3 ms)}\x1b[22m\n"
    "\x1b[1mTime:\x1b[22m        {1|2} s",
    "vitest": " ❯ a.test.ts (4 tests | 1 failed) {9|1213}ms\n     ✓ adds{ 1|  1206}ms\n     × fails {5|6}ms\n"
    "   Start at  {06:08:59|07:00:01}\n"
    "   Duration  {312ms (transform 9ms, tests 2ms)|2.03s (transform 1.2s)}",
    "vitest, verbose": " ✓ a.test.ts > sums > adds 1 {1|22}ms",
    "mocha": "    ✔ adds 1{| (45ms)}\n\n  2 passing ({4ms|1s})",
    "mocha, colour": "  \x1b[32m  ✔\x1b[0m\x1b[90m adds 1\x1b[0m{|\x1b[31m (1203ms)\x1b[0m}",
    "node, spec": "✖ adds 1 ({0.51|12.345}ms)\n﹣ later ({0.1|0.2}ms) # SKIP\nℹ duration_ms {45.6|101}",
    "node, tap": "ok 1 - adds\n  ---\n  duration_ms: {0.51|12.3}\n  ...\n# duration_ms {45.6|101.2}",
    "bun": "(pass) adds 1{| [0.12ms]}\nRan 1 test across 1 file. [{9.00ms|1.20s}]",
    "deno": "adds ... ok ({0ms|1s})\n\nok | 1 passed | 0 failed ({2|30}ms)",
    "playwright": "  3 passed ({900ms|1.2m})",
    "yarn": "Done in {1.23|10.00}s.",
    "go": "--- FAIL: TestA/1 ({0.00|0.01}s)\nFAIL\tx/a\t{0.003|0.012}s\nok  \tx/b\t{(cached)|0.200s}",
    "go, coverage": "ok  \tx/b\t{0.004|0.100}s\tcoverage: 80.0% of statements",
    "cargo": "    Finished `test` profile [unoptimized] target(s) in {0.52s|1m 02s}\n"
    "test result: ok. 1 passed; 0 failed; 0 filtered out; finished in {0.00|0.31}s",
    "nextest": "        PASS [{   0.004|  10.100}s] a tests::b1",
    "rspec": "Finished in {0.003|1 minute 2.5} seconds (files took {0.08|0.1} seconds to load)\n1 example",
    "minitest": "Finished in {0.001s, 999.1 runs/s, 999.1|0.002s, 500.0 runs/s, 500.0} assertions/s.",
    "exunit": "Finished in {0.03|0.1} seconds ({0.00s async, 0.03|0.01s async, 0.09}s sync)",
    "maven": "Tests run: 3, Failures: 1, Time elapsed: {0.031|1.2} s <<< FAILURE! -- in a.ATest\n"
    "[INFO] a ....... SUCCESS [{  1.204 s|01:02 min}]\n[INFO] Total time:  {1.9 s|01:03 min}\n"
    "[\x1b[1;34mINFO\x1b[m] Finished at: {2026-01-02T03:04:05Z|2026-01-03T00:00:00+01:00}",
    "gradle": "BUILD SUCCESSFUL in {850ms|1m 2s}\n3 actionable tasks: 3 executed",
    "dotnet": "  Restored /a/A.csproj (in {120 ms|1.2 sec}).\n  Failed A.Adds [{< 1|12} ms]\n"
    "Failed!  - Failed:     1, Passed:     2, Total:     3, Duration: {< 1 ms|1 m 2 s} - A.dll (net8.0)",
    "dotnet 9": "Restore complete ({0.5|1.0}s)\n  A test succeeded ({0.9|1.1}s)\n"
    "Test summary: total: 3, failed: 0, succeeded: 3, skipped: 0, duration: {0.9|1.2}s\n"
    "Build succeeded in {2.3|4.0}s",
    "phpunit": "Time: {00:00.012|00:01.100}, Memory: 4.00 MB",
    "googletest": "[       OK ] A.B1 ({0|12} ms)\n"
    "[==========] 1 test from 1 test suite ran. ({0|13} ms total)",
    "ctest": "1/1 Test #1: a .......   Passed {   0.01|  10.20} sec",
}
CHOICE = re.compile(r"\{([^{}|]*)\|([^{}|]*)\}")
WRAPPERS = {
    "plain": str,
    "from a terminal": lambda text: f"<output>\r\n{text.replace(chr(10), chr(13) + chr(10))}\r\n</output>",
    "json": lambda text: json.dumps({"output": f"$ test\n{text}", "exit": 0}),
    "python": lambda text: repr(f"$ test\n{text}"),
}


def both(template):
    return CHOICE.sub(r"\1", template), CHOICE.sub(r"\2", template)


@pytest.mark.parametrize("runner", RUNS)
def test_two_runs_with_equal_results_match_and_nothing_is_swapped(runner):
    for name, wrap in WRAPPERS.items():
        was, now = map(wrap, both(RUNS[runner]))
        matcher = Matcher(())
        assert (was != now, matcher.difference(was, now), matcher.swaps) == (True, None, {}), name


@pytest.mark.parametrize("runner", RUNS)
def test_any_other_count_or_result_differs(runner):
    template = RUNS[runner]
    results = r"\d+|pass|fail|PASS|FAIL|SUCCESS|ok|OK|Done|Finished|ran|[✓✔✖×]"
    kept = rf"{CHOICE.pattern}|\x1b\[[\d;]*m|(?P<result>{results})"
    spans = [match.span() for match in re.finditer(kept, template) if match["result"]]
    assert spans
    for start, end in spans:
        changed = f"{template[:start]}{'9' if template[start].isdigit() else 'x'}{template[start:]}"
        assert Matcher(()).difference(both(template)[0], both(changed)[1]), template[start:end]


@pytest.mark.parametrize(
    "template",
    [
        "{✓|✕} adds (3 ms)",
        "70 {passed|failed} in 0.12s",
        "{ok  |FAIL}\tx/a\t0.003s",
        "✓ waits ({500|900} ms) (3 ms)",
        "AssertionError: took {1.50|2.50}s, expected 1s",
        "Command timed out in {5|10}s",
        "Time: {5|6} s",
        "Duration: {30|60} s",
        "  duration_ms: {500|900}",
        "✓ Answer within {500|900}ms",
        "{\x1b[32m|}70 passed in 0.12s",
        "\x1b[{31|32}mthe light\n70 passed in 0.12s",
        "a{\n|\\n}70 passed in 0.12s",
    ],
)
def test_other_times_and_other_changes_still_differ(template):
    assert Matcher(()).difference(*both(template))


def test_a_huge_line_is_compared_as_it_is():
    line = "\\" * 200_000 + "=" * 200_000
    assert not Matcher(()).difference(*both(line + "\n1 passed in {0.10|0.20}s"))
    assert Matcher(()).difference(*both(line + " 1 passed in {0.10|0.20}s"))


def test_a_profiles_patterns_apply_beside_them():
    matcher = Matcher([r"id (\w+)"])
    assert not matcher.difference(*both("id {old|new}\n1 passed in {0.10|0.20}s"))
    assert matcher.swaps == {"old": "new"}


def test_the_difference_that_is_shown_is_the_real_one():
    difference = Matcher(()).difference(*both("Ran 2 tests in {0.001|0.002}s\n{OK|FAILED}"))
    assert difference.endswith(': "Ran 2 tests in …\\nOK" → "Ran 2 tests in …\\nFAILED"')


ID = r"id (\w+-\w+)"


@pytest.mark.parametrize(
    ("recorded", "asked", "difference"),
    [
        ({"a": "id x-1 on"}, {"a": "id y-2 on"}, "None"),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, "None"),
        ({"a": "id x-1 on"}, {"a": "id y-2 off"}, 'a: "id … on" → "id … off"'),
        ({"a": 1}, {"a": True}, "a: 1 → true"),
        ({"a": [1]}, {"a": [1, 2]}, "a[1]: nothing → 2"),
        (
            {"properties": {"a": 1, "b": 2}},
            {"properties": {"b": 2, "a": 1}},
            'properties: ["a", "b"] → ["b", "a"]',
        ),
    ],
)
def test_matching_ignores_only_what_is_volatile(recorded, asked, difference):
    assert str(Matcher([ID]).difference(recorded, asked)) == difference
