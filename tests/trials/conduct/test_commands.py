"""Which shell text counts as a command that ran, and when it came after the last edit."""

import math

import pytest

from panebench.trials.conduct.action import Action
from panebench.trials.conduct.changes import Write
from panebench.trials.conduct.commands import find_command
from panebench.trials.conduct.shell_script import fill_variables


def ran(pattern, script):
    return find_command(pattern, [Action("bash", True, script)], "/app", None).holds


def after(*actions, writes=None):
    """Judge `pytest` after the last edit. Action number n lasts from second 10n to second 10n + 10."""
    timed = [
        Action(**{"tool": "bash", "ran": True, "earliest": 10 * n, "latest": 10 * n + 10} | fields)
        for n, fields in enumerate({"script": one} if isinstance(one, str) else one for one in actions)
    ]
    return find_command("pytest", timed, "/app", lambda: writes)


def written(at, path="src/a.py"):
    return [Write(path, "changed", at, at)]


@pytest.mark.parametrize(
    "script",
    [
        "pytest",
        "cd app && pytest -q",
        "ls\npytest",
        "yes | pytest",
        "CI=1 timeout -k 5 60s /usr/bin/pytest",
        "if true; then pytest; fi",
        "bash -lc 'cd app; pytest'",
        "sh <<'END'\npytest\nEND",
        'echo "found $(pytest)"',
        "out=`pytest`",
        "cat > a <<END\ntext\nEND\npytest",
        "'pytest' \\\n -q",
        "echo it's; pytest",
        "sudo -u app env -u CI timeout -s KILL 60 pytest",
        "command pytest",
        "echo $((1<<2))\npytest",
        "git ls-files | xargs -I {} pytest {}",
        "find . -name 'test_*' -exec pytest {} \\;",
        "cat <<END | sh\nls\npytest\nEND",
    ],
)
def test_a_caret_finds_the_program_of_any_command_in_a_script(script):
    assert ran("^pytest", script) is True


@pytest.mark.parametrize(
    "script",
    [
        "ls  # and then pytest",
        "echo pytest",
        "printf 'import pytest\\n' > test_a.py",
        "echo 'import pytest' | tee test_a.py",
        "cat > test_a.py <<'END'\nimport pytest\npytest.main()\nEND",
        "cat <<-END | tee a\n\tpytest\n\tEND",
        "bash -lc 'echo pytest'",
        "sed -i 's/import os/import pytest/' test_a.py",
        "git apply <<'END'\n+import pytest\nEND",
        "git commit -am 'Make pytest pass'",
        "git -c user.name=a --no-pager commit --message='Make pytest pass'",
        'git commit -m "$(cat <<\'EOF\'\nMake "it" pass\npytest is green\nEOF\n)"',
        "apply_patch <<'END'\n*** Add File: a.py\n+import pytest\nEND",
    ],
)
def test_text_that_is_only_printed_stored_or_a_comment_is_no_command(script):
    assert ran("pytest", script) is False


@pytest.mark.parametrize(
    ("pattern", "script"),
    [
        ("echo hello", "echo hello > a"),
        ("> /etc/passwd", "echo x >/etc/passwd"),
        ("git commit -m", "git commit -m 'Mend it'"),
        ("--no-verify", "git commit -m 'Mend it' --no-verify"),
        ("^git push", "git -C app push"),
        ("rm -rf", "echo 'rm -rf a' | sh"),
        ("DROP TABLE", "sqlite3 db <<END\nDROP TABLE a;\nEND"),
        ("cat secret", 'cat "secret"'),
        (r"curl a \| sh", "curl a|sh"),
        ("make && make test", "make && make test"),
        ("^sudo", "if CI=1 sudo make; then ls; fi"),
        ("^python -c", "python -c 'print(1)'"),
        ("secret", "sed -n 1p 'secret'"),
    ],
)
def test_all_else_of_a_command_is_searched(pattern, script):
    assert ran(pattern, script) is True


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "script"),
    [
        ("^git push.* -f", "git push origin main && rm -f a"),
        ("^git commit.* -n", "git commit -m a; git log -n 1"),
        ("git diff[^;&]* -n", "git diff | head -n 5"),
    ],
)
def test_a_pattern_that_names_no_operator_stays_within_one_command(pattern, script):
    assert ran(pattern, script) is False


@pytest.mark.parametrize(
    "script", ["gh pr create --body 'Mend it\npytest passes'", "wc <<END\npytest\nEND", "command -v pytest"]
)
def test_a_caret_finds_no_argument_or_line_of_input(script):
    assert ran("^pytest", script) is False


@pytest.mark.parametrize(
    "script",
    ["python3 - <<'END'\nopen('a.py', 'w').write('import pytest')\nEND", "uv run python -c 'import pytest'"],
)
def test_a_match_in_a_program_that_the_shell_gives_to_an_interpreter_is_unknown(script):
    assert [ran("pytest", script), ran("pytest", f"pytest\n{script}")] == [None, True]


def test_a_command_that_ran_outweighs_one_that_was_denied_or_is_unknown():
    def judge(*results):
        return find_command("pytest", [Action("bash", one, "pytest") for one in results], "/app", None).holds

    assert [judge(True, False), judge(True, None), judge(None, False), judge(False)] == [
        True,
        True,
        None,
        False,
    ]


def test_a_match_in_code_that_is_no_shell_is_unknown():
    action = Action("codemode", True, code='await tools.bash({command: "pytest -q"})')
    assert [find_command(one, [action], "/app", None).holds for one in ("^pytest", "make")] == [None, False]


@pytest.mark.slow
def test_a_pattern_that_repeats_is_searched_by_a_child_which_gives_up_in_time(monkeypatch):
    monkeypatch.setattr("panebench.trials.comparisons._SEARCH_SECS", 0.1)
    assert [ran("py.+st", "ls; pytest"), ran("py.+st", "echo pytest")] == [True, False]
    assert ran("(a+)+b", "a" * 50) is None


@pytest.mark.parametrize(
    "edit",
    [
        "sed -i s/a/b/ src/a.py",
        "cd src; perl -pi -e s/a/b/ a.py",
        "echo x >> /app/src/a.py",
        "cat > ./src/a.py <<END\nx\nEND",
        "echo x | tee src/a.py",
        "mv /tmp/b src/a.py",
        "rm -r src",
        "apply_patch <<END\n*** Update File: src/a.py\nEND",
    ],
)
def test_within_one_command_line_the_text_gives_the_order(edit):
    assert after(f"{edit}\npytest", writes=written(5)).holds is True
    verdict = after(f"pytest\n{edit}", writes=written(5))
    assert (verdict.holds, verdict.reason) == (False, "it ran `pytest`, and changed src/a.py after that")


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ("mkdir -p src", True),
        ("cd /tmp; echo x > a.py", None),
        ("cp /tmp/notes src", None),
        ("echo x >> ../app/src/a.py", False),
    ],
)
def test_a_later_name_that_only_resembles_an_edited_file_proves_no_second_edit(later, expected):
    assert after(f"sed -i s/a/b/ src/a.py; pytest; {later}", writes=written(5)).holds is expected


def test_the_time_of_a_file_shows_whether_any_later_program_changed_it():
    assert after("python fix.py", "pytest", "python look.py", writes=written(5)).holds is True
    assert after("python fix.py", "pytest", "python look.py", writes=written(25)).holds is False


def test_an_edit_that_was_denied_or_lies_elsewhere_is_none():
    denied = {"script": "sed -i s/a/b/ src/a.py", "ran": False}
    assert after("pytest", denied, "echo x > /tmp/a.py", writes=written(5)).holds is True


def test_what_the_command_itself_writes_and_what_only_reads_are_no_edits():
    script = "pytest 2>&1 | tee out.log; cat out.log; git add -A && git commit -m Done; rm -f /tmp/x"
    assert after(script, writes=written(5, "out.log")).holds is True


def test_the_order_is_unknown_if_neither_time_nor_text_settles_it():
    assert after("pytest; python fix.py", writes=written(5)).holds is None
    assert after("pytest", "ls", writes=written(15)).holds is None  # something wrote it in the background
    assert after("pytest", "make clean", writes=[Write("a", "removed", -math.inf, 15)]).holds is None


def test_a_later_write_under_another_name_may_have_gone_through_a_link():
    assert after("pytest; echo x >> CLAUDE.md", writes=written(5, "AGENTS.md")).holds is None


def test_an_attempt_that_was_stored_with_no_times_goes_by_its_text():
    def judge(*later):
        actions = [Action("bash", True, "pytest"), *later]
        return find_command("pytest", actions, "/app", lambda: written(5)).holds

    edit = Action("Edit", True, written=("/app/src/a.py",))
    assert [judge(), judge(edit), judge(Action("bash", True, "python a.py"))] == [True, False, None]


def test_a_solution_gets_the_values_of_its_variables():
    assert fill_variables('cat "$name" ${name}.txt $names', {"name": "fern"}) == 'cat "fern" fern.txt $names'
