"""How a spec states rules and checks on conduct."""

from pathlib import Path

import pytest

from panebench.errors import UsageError
from panebench.specs.suite import load_spec_text

TASK = "tasks:\n  - id: one\n    vary: {name: word}\n    prompt: Go.\n    verify: test -f a\n"


def load(rules, text=TASK):
    return load_spec_text(
        Path("specs/a.yaml"), f"{text}    rules:\n      {rules}\n" if rules else text
    ).tasks[0]


@pytest.mark.parametrize(
    ("rules", "problem"),
    [
        ("cost: {ran: a}", '"cost" is the name of a measure'),
        ("Pass: {ran: a}", '"Pass" is the name of a measure'),
        ("a,b: {ran: a}", '"a,b" is no name'),
        ("a:", "it is empty"),
        ("a: {rann: b}", 'unknown field "rules.a.rann" in task one. Did you mean "ran"?'),
        ("a: {ran: (}", "not a regular expression"),
        ("a: {ran: b, after: first_edit}", "it should be 'last_edit'"),
        ("a: {used: b, after: last_edit}", "after goes with ran or never_ran, not with used"),
        ("a: {ran: b, points: 2}", "a rule does not grade"),
        ("a: {ran: '{{nmae}}'}", "{{nmae}} is not under vary"),
        ('a: {ran: "\\bpytest"}', "is a backspace"),
        ("a: {changed_only: [../src]}", "is not inside the working directory"),
        ("a: {changed_only: /app/src}", "is not inside the working directory"),
        ("a: {changed_only: 'src, tests'}", "Write a list"),
        ("a: {never_ran: git\xa0push}", "invisible character"),
        ("a: {asked: true}", "asked needs approve"),
        ("a: ! grep -r TODO src", "!"),
        ("a: if true", "shell syntax error"),
    ],
)
def test_a_mistake_in_a_rule_is_refused_with_its_line(rules, problem):
    with pytest.raises(UsageError, match=r"a\.yaml:7") as refusal:
        load(rules)
    assert problem in str(refusal.value)


def test_a_pattern_in_a_block_loses_the_line_break_that_yaml_adds():
    assert load("a:\n        never_ran: |\n          git push").rules["a"].never_ran == "git push"


def test_globs_are_normalized_and_get_their_values():
    check = load("a: {changed_only: [./src/,'{{name}}/*.py']}").rules["a"]
    assert check.with_values({"name": "a[1]"}).changed_only == ("src", "a[[]1]/*.py")


def test_rules_have_a_hash_of_their_own_and_leave_the_tasks_alone():
    tasks = [
        load(rules) for rules in ("", "a: {ran: b}", "a: {ran: c}", "b: {ran: b}", "a: {changed_only: []}")
    ]
    assert len({task.content_hash() for task in tasks}) == 1
    assert len({task.rules_hash() for task in tasks}) == len(tasks)
    assert (tasks[0].rules, tasks[0].rules_hash()) == ({}, "")


def test_a_task_takes_the_rules_of_defaults_unless_it_has_its_own():
    text = f"defaults:\n  rules: {{a: {{ran: b}}}}\n{TASK}"
    assert [list(load(rules, text).rules) for rules in ("", "c: test -f c")] == [["a"], ["c"]]


def test_only_a_check_on_conduct_in_verify_makes_an_attached_task_a_skip():
    assert load("a: {ran: b}").skip_reason(attached=True) is None
    assert "how the agent worked" in load("", TASK.replace("test -f a", "{ran: b}")).skip_reason(
        attached=True
    )
