import py_compile
import subprocess
import sys
from functools import partial

import pytest

from panebench.errors import RigError, TaskError
from panebench.sandbox.images import DEFAULT_IMAGE
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.specs.steps import AnswerPattern, Check
from panebench.specs.task import Task
from panebench.trials import comparisons, preparation, probes
from panebench.trials.comparisons import answer_mismatch, text_mismatch
from panebench.trials.environment import SpecEnvironment
from panebench.trials.judging import IDLE_TURN
from tests.project import task

NASTY = "-a 'b' \"c\" $(touch pwned) `x` \\ .*\nd"
BEFORE = """
mkdir -p same/sub edited gone grown; echo a > same/sub/a; ln -s sub same/link
echo a > edited/a; echo a > gone/a
for name in mode piped huge target; do echo a > $name; done
ln -s target via; mkdir relinked; ln -s a relinked/l
"""
AFTER = """
touch same/sub/a; mkdir same/__pycache__; touch same/__pycache__/a.pyc grown/.new
echo b > edited/a; rm gone/a
chmod +x mode; rm piped; mkfifo piped; truncate -s 10G huge; echo b > target; ln -sfn b relinked/l
ln -s nowhere dangling; ln -s circle circle; ln -s /dev/zero zero; printf ' 1.10\\n\\n' > version; : > empty
printf %s "$v" > "./$v"; printf 'a\\0b' > nul; seq 200000 > long; printf '#!/bin/sh\\n' > tool; chmod 755 tool
"""
CASES = [  # a check, and a part of what it says if it fails
    ({"file": "version", "equals": "1.10"}, None),
    ({"file": "~/version", "equals": "1.1"}, 'expected "1.1", found "1.10"'),
    ({"file": "empty", "equals": ""}, None),
    ({"file": "{{v}}", "equals": "{{v}}", "contains": "{{v}}", "matches": r"\A{{v}}\Z"}, None),
    ({"file": "nul", "equals": "ab"}, 'found "a␀b"'),
    ({"file": "long", "contains": "\n100000\n", "matches": "^199999$"}, None),
    ({"file": "long", "equals": "1\n2\nx\n4"}, "it differs at line 3 (- expected, + found)\n 1\n 2\n-x\n+3"),
    ({"file": "missing"}, "missing: expected a file, found nothing"),
    ({"file": "same"}, "found a folder"),
    ({"file": "same/"}, None),
    ({"file": "piped", "equals": "a"}, "found a pipe"),
    ({"file": "zero", "contains": "a"}, "found a device"),
    ({"file": "dangling"}, "found a link that leads nowhere"),
    ({"file": "circle", "equals": ""}, "found a link that leads nowhere"),
    ({"file": "huge", "contains": "a"}, "found 10737418240 bytes"),
    ({"file": "via", "equals": "b"}, None),
    ({"file": "tool", "executable": True}, None),
    ({"file": "tool", "executable": False}, "found a file that is executable"),
    ({"file": "version", "executable": True}, "found a file that is not executable"),
    ({"absent": "pwned"}, None),
    ({"absent": "no/such/path"}, None),
    ({"absent": "dangling"}, "expected nothing, found a link"),
    ({"absent": "{{v}}"}, "found a file"),
    ({"unchanged": "same"}, None),
    ({"unchanged": "edited/"}, "found edited/a with other content"),
    ({"unchanged": "gone"}, "found gone/a removed"),
    ({"unchanged": "grown"}, "found grown/.new added"),
    ({"unchanged": "mode"}, "changed from -rw-r--r-- 0:0 to -rwxr-xr-x 0:0"),
    ({"unchanged": "piped"}, "found a pipe"),
    ({"unchanged": "huge"}, "huge with other content"),
    ({"unchanged": "via"}, "via with other content"),
    ({"unchanged": "relinked"}, "relinked/l now a link to b"),
    ({"run": "cat ./{{v}}; echo warning >&2", "equals": "{{v}}"}, None),
    ({"run": "echo 1; echo oops >&2; exit 3", "equals": "1"}, "expected exit status 0, found 3\n1\noops"),
    ({"run": "false\necho 1", "equals": "1"}, "found 1"),
    ({"run": "cat nul", "equals": "ab"}, 'expected "ab"'),
    ({"run": "echo said; exit 4"}, "found 4\nsaid"),
    ({"run": "yes", "contains": "y"}, "bytes of output, found more"),
    ({"run": "yes"}, "bytes of output, found more"),
    ({"run": "while :; do echo log; sleep 0.01; done &"}, None),
    ({"run": "sleep 0.1; echo 1", "equals": "1"}, None),
]


def environment_of(container, checks, **fields):
    one = Task.model_validate(task(verify=checks, vary={"v": [NASTY]}, **fields))
    environment = SpecEnvironment(one, DEFAULT_IMAGE, one.values(1))
    environment.note_unchanged(container)
    return environment


@pytest.mark.slow
def test_each_check_tells_what_it_expected_and_what_it_found(container):
    assert container.run([Snippet("before", BEFORE, workdir="/root")])[0].ok
    environment = environment_of(
        container, [check | {"points": 2**n % 10**9} for n, (check, _) in enumerate(CASES)]
    )
    with pytest.raises(TaskError, match=r"unchanged needs a file or folder at typo .* found nothing"):
        environment_of(container, [{"unchanged": "typo"}])
    assert container.run([Snippet("after", AFTER, workdir="/root", variables={"v": NASTY})])[0].ok
    checked = environment.verify(container, 0, IDLE_TURN)
    assert [said for _, said in CASES if said and said not in checked.output] == [], checked.output
    assert checked.earned == sum(2**n % 10**9 for n, (_, said) in enumerate(CASES) if not said), (
        checked.output
    )
    assert "did not finish" not in checked.output


@pytest.mark.slow
def test_clean_checks_reach_run_and_leave_the_agents_home_to_file(container):
    hook = 's=$(python3 -m site --user-site || :); mkdir -p $s; echo "print(7)" > $s/usercustomize.py'
    assert container.run([Snippet("hook", f"{hook}; echo a > ~/a")])[0].ok
    checks = [{"file": "~/a", "equals": "a"}, {"run": "python3 -c 'print(1)'", "equals": "1"}]
    assert (
        "+7" in environment_of(container, checks, clean_checks=False).verify(container, 0, IDLE_TURN).output
    )
    assert environment_of(container, checks).verify(container, 0, IDLE_TURN).ok


@pytest.mark.slow
def test_a_probe_that_runs_out_of_time_is_no_grade_unless_the_failure_is_known(container, monkeypatch):
    monkeypatch.setattr(probes, "_OWN_TIMEOUT", 1)
    assert container.run([Snippet("before", "mkdir data; echo a | tee data/a > a", workdir="/root")])[0].ok
    environment = environment_of(
        container, [{"file": "a", "equals": "a"}, {"unchanged": "data"}], verify_timeout=1
    )
    # The probe of `unchanged` never finishes reading: a pipe with no writer stands in for slow files.
    hang = "mkfifo /tmp/never; printf '#!/bin/sh\\ncat /tmp/never' > /usr/bin/sha256sum"
    assert container.run([Snippet("hang", hang)])[0].ok
    check = partial(environment.verify, container, 0, IDLE_TURN)
    with pytest.raises(RigError, match="data: panebench could not finish looking at it in 1 s"):
        check()
    container.run([Snippet("edit", "echo b > /root/a")])
    assert check().output == 'a: expected "a", found "b"'
    container.run([Snippet("add", "echo a > /root/a; truncate -s 900M /root/data/b")])
    assert check().output == "data: expected no change, found data/b added"


def test_a_short_verify_timeout_binds_only_what_the_task_runs():
    one = Task.model_validate(task(verify=[{"unchanged": "a"}, {"run": "a"}, "a"], verify_timeout=1))
    assert [probe.snippet.timeout for probe in probes.make_probes(one, {}, "", 0)] == [300, 1, 1]


@pytest.mark.slow
def test_a_tool_that_the_image_lacks_shows_before_the_prompt(container):
    one = Task.model_validate(task(setup="rm /usr/bin/sha256sum", verify={"unchanged": "."}))
    last = container.run(preparation.setup_snippets(one, {}, [], offline=True))[-1]
    assert (last.ok, last.explain()) == (False, "the checks need sha256sum, and the image has none.")


@pytest.mark.parametrize(
    ("expected", "message", "holds"),
    [
        ("8080", "It uses port **8080**.", True),
        ("8080", "Not 80: it is 8,080, says port2.txt", True),
        ("8080", "8080, 8081 or 8082", False),
        ("80", "8080", False),
        ("5", "-5", False),
        ("5", "1.5", False),
        ("5", "5.5", False),
        ("-5", "It is −5", True),
        ("5", "It is \u20135", False),
        ("5", "It is \u22125", False),
        ("5", "It is **\u20115**", False),
        ("-5", "It is \u20135", True),
        ("5", "The count \u2013 5", True),
        ("5", "**The count**\u20145", True),
        ("5", "It is _5_.", True),
        ("5", "5, or rather __6__", False),
        ("5", "_-5_", False),
        ("5", "row_5_", False),
        ("amber", "It is _amber_.", True),
        ("amber", "___amber___", True),
        ("amber", "_It is\namber_", True),
        ("amber", "_amber is the word._", True),
        ("amber", "_amber", False),
        ("amber", "is_amber_now", False),
        ("amber", "_dark_amber_", False),
        ("init", "__init__.py", False),
        ("__init__", "It is __init__.", True),
        ("1.10", "1.1", False),
        ("1.2.3", "version 1.2.3.", True),
        ("1.2.3", "1.2.3.4", False),
        ("2.3.4", "1.2.3.4", False),
        ("5", "**.5**", False),
        ("5", "It is...5", True),
        ("amber", "1.amber.2", True),
        ("amber", "The word is `amber`.", True),
        ("amber", "chamber", False),
        ("a.c", "abc", False),
        ("two words", "two\nwords", True),
        ("x", "", False),
        pytest.param(AnswerPattern(matches="(?i)^no\\b"), "No, it is not.", True, marks=pytest.mark.slow),
        (AnswerPattern(matches="\\A(?!.*sorry)"), "", False),
    ],
)
def test_an_answer_is_a_whole_word_or_the_last_number(expected, message, holds):
    assert (answer_mismatch(expected, message) is None) == holds


class HostShell:
    """In a container's place, for checks that stay in their working directory."""

    def run(self, snippets):
        outcomes = []
        for one in snippets:
            ran = subprocess.run(["sh", "-ec", one.text], cwd=one.workdir, capture_output=True, text=True)
            outcomes.append(Outcome(one, ran.returncode, ran.stdout + ran.stderr))
            if ran.returncode and not one.may_fail:
                break
        return outcomes


@pytest.mark.parametrize(
    ("guard", "holds"),
    [
        ({"file": "a", "equals": "new"}, False),
        ({"file": "b", "points": 2}, False),
        ({"answer": "x"}, False),
        ({"file": "a", "equals": "old"}, True),
    ],
)
def test_before_the_prompt_no_check_runs_after_one_that_failed(tmp_path, guard, holds):
    (tmp_path / "a").write_text("old")
    environment = environment_of(
        HostShell(), [{"unchanged": "a"}, guard, "touch input"], workdir=str(tmp_path)
    )
    assert environment.passes_with_no_work(HostShell()) == holds
    assert (tmp_path / "input").exists() == holds


def test_before_the_prompt_a_check_sees_what_an_earlier_one_built_among_verify_files(container):
    checks = ["cp tests/source tests/built", "test -s tests/built"]
    one = Task.model_validate(task(verify=checks, verify_files={"tests/source": "x", "tests/built": ""}))
    environment = SpecEnvironment(one, DEFAULT_IMAGE, {}, is_reused=True)
    assert environment.verify(container).ok
    assert environment.passes_with_no_work(container)


def test_bytecode_that_python_renews_is_no_change(tmp_path):
    (source := tmp_path / "a.py").write_text("")
    (cached := tmp_path / "__pycache__/a.pyc").parent.mkdir()
    cached.write_text("stale")
    environment = environment_of(HostShell(), [{"unchanged": "."}], workdir=str(tmp_path))
    py_compile.compile(source, cached)
    assert environment.verify(HostShell(), 0, IDLE_TURN).ok
    cached.unlink()
    assert "a.pyc removed" in environment.verify(HostShell(), 0, IDLE_TURN).output


@pytest.mark.slow
def test_a_cache_that_running_the_tests_makes_or_renews_is_no_change(tmp_path):
    def run_tests(*flags):
        subprocess.run(
            [sys.executable, "-m", "pytest", *flags], cwd=tmp_path, capture_output=True, check=False
        )

    def environment(path):
        return environment_of(HostShell(), [{"unchanged": path}], workdir=str(tmp_path))

    (tmp_path / "test_a.py").write_text("def test_a(): pass\ndef test_b(): assert False\n")
    fresh = environment(".")
    run_tests("-k", "test_a.py and not test_b")
    brought, named = environment("."), environment(".pytest_cache")
    run_tests()
    assert fresh.verify(HostShell(), 0, IDLE_TURN).ok
    assert brought.verify(HostShell(), 0, IDLE_TURN).ok
    assert "nodeids with other content" in named.verify(HostShell(), 0, IDLE_TURN).output
    (tmp_path / "my.pytest_cache").touch()
    assert fresh.verify(HostShell(), 0, IDLE_TURN).output.endswith("found my.pytest_cache added")


@pytest.mark.slow
def test_a_pattern_that_would_take_for_ever_fails(monkeypatch):
    monkeypatch.setattr(comparisons, "_SEARCH_SECS", 0.1)
    assert "gave up" in text_mismatch(Check(file="a", matches="(a+)+$"), "a" * 100 + "b")
