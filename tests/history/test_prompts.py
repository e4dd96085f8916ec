import json

import pytest

from panebench.errors import FatalRigError
from panebench.history import prompts
from panebench.history.change import Change
from panebench.history.messages import describe
from panebench.history.prompts import Evidence, PromptModel, write_prompt
from panebench.models.endpoint import Endpoint
from panebench.trials.junit_report import Case, Status

OLD = "def size(value):\n    return f'{value} B'\n"
NEW = '''\
def size(value, *, signed: bool = False):
    """Uses a lookup_table."""
    if value < 0 and not signed:
        raise ValueError(f"size {value} must not be negative")
    scaled_value = round(value / 1000, 1)
    return f'{scaled_value} kB'


def parse_size(
    text: str,
) -> int: return int(text[:-3]) * 1000
'''
TESTS = """\
@pytest.mark.parametrize(
    "value, expected",
    [(1000, "1.0 kB"), (7000, "7.0 kB")],
)
def test_size(value, expected):
    # divide and round
    assert size(value) == expected
    assert parse_size(expected) == value


def test_negative():
    with pytest.raises(ValueError, match="must not be"):
        size(-1)
    size(-1, signed=True)
"""
CHANGE = Change.between({"size.py": OLD}, {"size.py": NEW, "tests/test_size.py": TESTS})
DETAIL = "value = 1000, expected = '1.0 kB'\n\nE assert '1000 B' == '1.0 kB'\n\ntests/test_size.py:7: Error"
FAILURES = {"tests.test_size::test_size[1000-1.0 kB]": Case(Status.FAILED, "assert and a diff", DETAIL)}


def evidence(message="Show sizes in kilobytes", change=CHANGE, failures=FAILURES):
    return Evidence([message], change, failures, "")


def test_a_prompt_has_the_message_a_failing_case_and_what_the_other_tests_need():
    prompt = write_prompt(evidence())
    assert not prompt.thin_reason
    assert prompt.text.split("\n\n") == [
        "Make this change to this project:",
        "Show sizes in kilobytes",
        "These checks fail today, and should pass:",
        "In tests/test_size.py:\n"
        "```\ndef test_size(value, expected):\n    assert size(value) == expected\n```\n"
        "- With value = 1000, expected = '1.0 kB': assert '1000 B' == '1.0 kB'",
        "Use exactly these names and texts:\n"
        "- `def size(value, *, signed: bool = False)`, in size.py\n"
        "- `def parse_size(text: str) -> int`, in size.py\n"
        '- the text "must not be"',
    ]


@pytest.mark.parametrize(
    "solution",
    [
        "We needed `round(value / 1000, 1)` here.",
        "It is kept in scaled_value.",
        "Instead, we divide first. That is all.",
        "The fix is to divide first.",
        "\n\n```python\nif value < 0 and not signed:\n\n    pass\n```",
        "\n\n    scaled_value = 3",
        "\n\n@@ -1 +1 @@\n-a\n+b",
        "Fixes #12.",
        "See https://example.com/a/b/pull/12/files.",
        "\n\n(cherry picked from commit 1234567)\nCo-authored-by: A B <a@example.com>\nChange-Id: I12",
    ],
)
def test_a_message_loses_its_solution_and_its_links_and_keeps_the_problem(solution):
    problem = "size(1000000) gives '#123' or 1000000 B. Instead, it should give kB."
    message = f"Show kilobytes by dividing the value (#329, 823ad60)\n\n{problem} {solution}"
    assert describe([message], CHANGE) == f"Show kilobytes\n\n{problem}"


@pytest.mark.parametrize(
    ("body", "expected"),
    [("Sizes lack a unit", "Sizes lack a unit"), ("Fixes #86", "Show sizes in kilobytes")],
)
def test_a_merge_says_what_its_body_or_else_its_commits_say(body, expected):
    messages = [f"Merge pull request #100 from a/b\n\n{body}", "Show sizes in kilobytes", "Fix typo"]
    assert describe(messages, CHANGE) == expected


def test_a_prompt_is_thin_with_no_purpose_with_no_example_or_with_too_few_for_a_large_fix():
    assert "does not say" in write_prompt(evidence("Fix a small bug (#3)")).thin_reason
    assert "no example" in write_prompt(evidence(failures={"other": Case(Status.FAILED, "boom")})).thin_reason
    code = NEW + "".join(f"step({number})\n" for number in range(20))
    large = Change.between({"size.py": OLD}, {"size.py": code, "tests/test_size.py": TESTS})
    whole = write_prompt(evidence(change=large))
    assert not whole.thin_reason and "parse_size(expected) == value" in whole.text
    assert '(7000, "7.0 kB")' in whole.text  # a new row, though it does not fail
    many = {f"test_size[{n}]": Case(Status.FAILED, f"assert {n}", f"value = {n}\n\n") for n in range(13)}
    assert "more behavior" in write_prompt(evidence(change=large, failures=many)).thin_reason


def test_new_tests_of_a_file_that_cannot_be_loaded_are_shown_with_their_tables():
    old = 'it("adds", () => {\n  expect(add(1, 2)).toBe(3);\n});\n'
    new = 'it.each([\n  [2, 4],\n])("doubles %d", (a, b) => {\n  expect(twice(a, { exact: 1 })).toBe(b);\n});'
    code = "export const twice = (a, options) => options.exact && a * 2;\n"
    change = Change.between({"a.test.js": old}, {"a.js": code, "a.test.js": old + new})
    missing = dict.fromkeys(["a.test.js::adds", "a.test.js::doubles 2"], Case(Status.FAILED))
    text = write_prompt(evidence("Double numbers exactly", change, missing)).text
    assert new in text and "adds" not in text
    assert text.endswith("\n- `export const twice = (a, options)`, in a.js")
    assert change.option_names == ["exact"]


def test_a_value_in_parentheses_is_not_given_away_as_a_signature():
    code = "const LIMIT = (1024 * 8);\nconst half = function (a) {\n};\nconst twice = (a): T => a;\n"
    files = {"a.ts": code, "b.py": "AREA = (w * h) if w else 0\n", "a.test.ts": "LIMIT half twice AREA"}
    names = ["const LIMIT", "const half = function (a)", "const twice = (a): T", "AREA"]
    assert list(Change.between({}, files).signatures) == names


def ask_model(monkeypatch, status, reply):
    asked = []

    def request(_server, _path, payload, _timeout):
        asked.append(payload["messages"][0]["content"])
        return status, json.dumps({"choices": [{"message": {"content": reply}}]})

    monkeypatch.setattr(prompts.client, "request", request)
    return PromptModel("m", Endpoint("http://localhost/v1")).write_prompt(evidence()), asked


def test_a_model_never_sees_the_fix_and_its_prompt_is_checked_like_any_other(monkeypatch):
    report = "A size of 1000 is shown in bytes, and should read 1.0 kB."
    prompt, asked = ask_model(monkeypatch, 200, f"<think>hm</think>{report} Try round(value / 1000, 1).")
    assert "test_negative" in asked[0] and "round(" not in asked[0]
    assert prompt.is_by_model and prompt.text.split("\n\n")[1] == report
    assert "def parse_size(text: str) -> int" in prompt.text and '"must not be"' in prompt.text


def test_an_empty_reply_gives_the_plain_prompt_and_a_refusal_ends_the_command(monkeypatch):
    assert ask_model(monkeypatch, 200, None)[0] == write_prompt(evidence())
    with pytest.raises(FatalRigError, match=r"HTTP 401.*We sent it no key"):
        ask_model(monkeypatch, 401, "")
