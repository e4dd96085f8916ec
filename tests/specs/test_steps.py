"""Checks and steps as they are read from a spec."""

import subprocess
import textwrap

import pytest

from panebench.errors import UsageError
from panebench.plan.trial import format_timeouts
from panebench.specs.shell import fill_snippet
from panebench.specs.suite import load_suite

NASTY = "a 'b' \"c\" $(echo x) `echo y` \\ * {{v}}\nd"


@pytest.fixture
def read(tmp_path):
    def read(fields):
        path = tmp_path / "s.yaml"
        path.write_text("tasks:\n  - id: t\n" + textwrap.indent(fields, "    "))
        return load_suite([path]).tasks[0]

    return read


def test_values_stay_as_they_were_typed(read):
    task = read("prompt: p\nverify: [{file: 010, equals: 1.10, contains: true}, {answer: 1e3}, test -f a]")
    file, answer, snippet = task.verify
    assert (file.file, file.equals, file.contains, answer.answer) == ("010", "1.10", "true", "1e3")
    assert snippet == "test -f a"


@pytest.mark.parametrize(
    ("check", "words"),
    [
        ("{fiel: a}", 'Did you mean "file"?'),
        ("{file: a, equal: b}", 'Did you mean "equals"?'),
        ("{answer: {match: a}}", 'Did you mean "matches"?'),
        ("{file: a, equals: one, two}", "a comma ends a value"),
        ("{file: a, absent: b}", "checks of their own"),
        ("{equals: a}", "a check needs one of"),
        ("{absent: a, equals: b}", "equals goes with file or run"),
        ("{answer: a, matches: b}", "Write answer: {matches: RE}"),
        ("{file: a, contains: ''}", "checks nothing"),
        ("{answer: ' '}", "checks nothing"),
        ("{run: ''}", "checks nothing"),
        ("{run: }", "checks nothing"),
        ("{file: }", "checks nothing"),
        ("{file: a, matches: '('}", "not a regular expression"),
        ('{file: a, matches: "\\bx"}', "a backspace"),
        ("{absent: '*.log'}", "no wildcard"),
        ("{run: 'if'}", "syntax error"),
        ("{file: a, points: -1}", "greater than or equal to 0"),
        ("{file: a, points: nan}", "points"),
        ("{file: [a]}", "must be text"),
        ("grep a: b", "must be text"),
        ("{absent: '{{prot}}'}", 'Did you mean "port"?'),
        ("{absent: $port.txt}", "write {{port}}"),
        ("{absent: $HOME/a}", "Start it with ~/"),
        ("{absent: ~root/a}", "Start it with ~/"),
        ('{absent: "a\\n"}', "a line break"),
        ("{asked: true}", "asked needs approve"),
    ],
)
def test_a_bad_check_is_refused_at_its_line(read, check, words):
    for fields, line in (
        (f"prompt: p\nverify:\n  - 'true'\n  - {check}", 7),
        (f"steps:\n  - prompt: p\n    verify:\n      - 'true'\n      - {check}", 8),
    ):
        with pytest.raises(UsageError) as refusal:
            read(f"vary: {{port: word}}\n{fields}")
        assert words in str(refusal.value)
        assert f"s.yaml:{line}: " in str(refusal.value)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ("prompt: p\nsteps: [{prompt: q, verify: a}]", "its prompt belongs in one of them"),
        ("solution: a\nsteps: [{prompt: q, verify: a}]", "its solution belongs in one of them"),
        ("steps: [{prompt: q}]", "none of its steps has verify"),
        ("steps: []", "at least 1 item"),
        ("steps: [hello]", "a step needs fields"),
        ("steps: [{verify: a}]", 'needs a value for "steps.prompt"'),
        ("steps: [{promt: q, verify: a}]", 'Did you mean "prompt"?'),
        ("steps: [{prompt: q, verify: a, approve: maybe}]", "boolean"),
        ("steps: [{prompt: q, verify: a, interrupt: 'if'}]", '"interrupt" in step 1 of task t'),
        ("steps: [{prompt: q, verify: a, interrupt: 5s}]", "it takes a snippet"),
        ("prompt: p\nverify: a\ninterrupt: yes", "it takes a snippet"),
        ("prompt: p\nverify: {file: a, points: 0}", "add up to 0"),
        ("verify: a", 'needs a value for "prompt"'),
    ],
)
def test_a_bad_conversation_is_refused_once(read, fields, words):
    with pytest.raises(UsageError) as refusal:
        read(fields)
    assert words in str(refusal.value)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ("verify: '! grep {{port}} a'", "write $port"),
        ("verify: a\nverify_files: {t: '{{prot}}'}", 'Did you mean "port"?'),
        ("verify: sed s/{{port}}/$port/ a\nfiles: {t: '{{port}} {{title}}'}", None),
        ("verify: {run: 'grep {{port}} a'}", None),
    ],
)
def test_a_placeholder_that_stays_text_earns_a_warning(read, tmp_path, fields, words):
    read(f"vary: {{port: word}}\nprompt: p\n{fields}")
    assert [words in warning for warning in load_suite([tmp_path]).warnings] == [True] * bool(words)


def test_a_tasks_own_fields_apply_to_its_steps(read):
    task = read("approve: false\nverify: c\nsteps: [{prompt: p, approve: true}, {prompt: q, verify: b}]")
    assert [(step.approve, step.verify) for step in task.conversation] == [(True, ()), (False, ("b", "c"))]
    assert task.outline == "(2 steps) p → q"


def test_the_key_holds_what_a_trial_meets_and_no_more(read):
    def made(more=""):
        return read(f"steps:\n  - prompt: p\n    verify: [{{run: a}}]\n    {more}")

    for more in ("solution: a", "cheats: a", "alternatives: a", "timeout: 5", "approve:"):
        assert made(more).content_hash() == made().content_hash()
    for more in ("approve: true", "interrupt: a"):
        assert made(more).content_hash() != made().content_hash()
    assert made("solution: a").solution_hash() != made().solution_hash()
    assert format_timeouts(made("timeout: 5"), 300) == "5s, verify 30s"
    assert format_timeouts(made("timeout: 5").without_step_timeouts(), 300) == "300s, verify 30s"


@pytest.mark.parametrize(
    ("snippet", "printed"),
    [
        ("printf %s {{v}}", "@"),
        ('printf %s "<{{v}}>"', "<@>"),
        ("printf %s '<{{v}}>'", "<@>"),
        ("printf %s \"it's $(printf %s {{v}} '{{v}}')\"", "it's @@"),
        ("# it's\nprintf %s a#'{{v}}'", "a#@"),
        ("cat <<E\n'{{v}}\nE\nprintf %s {{v}}", "'@\n@"),
        ("cat <<'E'\n{{v}}\nE", "@\n"),
        ("printf %s '{{other}}'", "{{other}}"),
    ],
)
def test_a_value_in_a_snippet_stays_text(snippet, printed):
    ran = subprocess.run(
        ["/bin/sh", "-ec", fill_snippet(snippet, {"v": NASTY})],
        env={"v": NASTY, "PATH": "/usr/bin:/bin"},
        capture_output=True,
        text=True,
    )
    assert ran.stdout == printed.replace("@", NASTY), ran.stderr


def test_must_pass_is_hashed_by_its_ids_alone(read, tmp_path):
    def from_file(data):
        (tmp_path / "ids.txt").write_bytes(data)
        return read("prompt: p\nverify: {tests: t, must_pass: {from: ids.txt}}")

    listed = read('prompt: p\nverify: {tests: t, must_pass: [\'a #1 "{{v}}"\', "b\\nc"]}')
    assert listed.verify[0].with_values({"v": "x"}).must_pass == ('a #1 "{{v}}"', "b c")
    for encoding in ("utf-8-sig", "utf-16"):
        assert (
            from_file('b c\r\n\r\na #1 "{{v}}"\r\n'.encode(encoding)).content_hash() == listed.content_hash()
        )
    assert from_file(b"b c\n").content_hash() != listed.content_hash()
    for data, words in ((b"\n", "it names no test"), (b"\xe9", "ids.txt is not UTF-8")):
        with pytest.raises(UsageError, match=words):
            from_file(data)


def test_a_suite_gets_more_time_unless_the_task_sets_it(read):
    fields = "prompt: p\nverify: {tests: t}\n"
    assert format_timeouts(read(fields), 5) == "5s, verify 600s"
    assert format_timeouts(read(f"{fields}verify_timeout: 30"), 5) == "5s, verify 30s"
