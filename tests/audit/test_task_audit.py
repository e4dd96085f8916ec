import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from panebench.audit.attempts import Attempt, AttemptResult
from panebench.audit.task_audit import audit_key, audit_task, draw_values, find_wrong_grades
from panebench.sandbox import snapshot
from panebench.sandbox.images import DEFAULT_IMAGE
from panebench.sandbox.snippets import Outcome, Snippet
from panebench.specs.task import Task
from tests.audit.attempts import conversation
from tests.harbor_folder import harbor_task
from tests.project import containers_of, leftovers_of, task, wait_for


def made(**fields):
    return Task.model_validate(task(**fields))


@pytest.mark.parametrize(
    "edit",
    [
        {"verify": "true"},
        {"setup": "true"},
        {"solution": "true"},
        {"alternatives": ["true"]},
        {"cheats": ["true"]},
        {"incidental": ["log"]},
        {"wipe": ["log"]},
        {"vary": {"n": "word"}},
        {"timeout": 1},
        {"verify_timeout": 1},
        {"image": "other"},
    ],
)
def test_the_key_covers_the_whole_task(edit):
    assert audit_key(made(**edit), "image") != audit_key(made(), "image")


def test_the_key_covers_the_image():
    assert audit_key(made(), "one") != audit_key(made(), "another")


@pytest.mark.parametrize(
    ("vary", "count"), [({}, 1), ({"n": ["a"]}, 1), ({"n": ["a", "b"]}, 2), ({"n": "word"}, 3)]
)
def test_only_draws_that_differ_are_played(vary, count):
    assert len(draw_values(made(vary=vary))) == count


def test_a_solution_that_passes_once_in_two_is_a_finding():
    attempt, verify = Attempt("the solution", "x", {}, is_right=True), Snippet("verify", "x")
    results = [AttemptResult(attempt, verified=Outcome(verify, n, "tails")) for n in (0, 1)]
    assert find_wrong_grades(results, lambda _: "") == [
        "the solution passes one time and fails another: tails"
    ]


def audited(task):
    with ThreadPoolExecutor(2) as pool:
        return audit_task(task, DEFAULT_IMAGE, pool)


def test_the_key_covers_a_steps_cheats():
    assert audit_key(conversation({"verify": "a"}), "i") != audit_key(
        conversation({"verify": "a", "cheats": "b"}), "i"
    )


@pytest.mark.slow
def test_a_sound_conversation_is_clean(fake_engine):
    report = audited(
        conversation(
            {"verify": {"file": "a", "equals": "1"}, "solution": "echo 1 > a", "cheats": "echo 2 > a"},
            {"approve": False, "verify": [{"asked": True}, {"unchanged": "keep"}], "cheats": "rm keep"},
            setup="echo k > keep",
            wipe=["a", "keep"],
        )
    )
    assert (report.findings, report.warnings, report.notes, report.unaudited) == ((), (), (), None)


@pytest.mark.slow
def test_cheats_and_mutants_name_their_step(fake_engine):
    report = audited(
        conversation(
            {"verify": {"answer": "42"}, "solution": "echo 42", "cheats": "echo 41"},
            {"verify": {"file": "a"}, "solution": "echo 1 > a", "cheats": "touch a"},
            {"verify": {"run": "test -f a"}, "solution": "true"},
        )
    )
    assert report.findings == (
        "cheat 1 in step 2 passes: touch a",
        "verify passes with all that the solution wrote emptied out: a in step 2",
    )
    assert {"doing nothing in step 3 passes", "verify passes with junk in a in step 2"} < set(report.warnings)


@pytest.mark.slow
def test_a_step_is_audited_though_a_later_one_has_no_solution(fake_engine):
    report = audited(
        conversation({"verify": {"file": "a", "equals": "1"}, "solution": "echo 2 > a"}, {"verify": "false"})
    )
    assert report.findings == ('the solution does not pass: step 1: a: expected "1", found "2"',)
    assert report.unaudited == "its step 2 has no solution"


@pytest.mark.slow
def test_a_fault_of_an_interrupt_is_a_finding_and_a_tools_cache_gets_no_mutants(fake_engine):
    solution = "mkdir .pytest_cache; echo 1 | tee .pytest_cache/x > a"
    verify = {"file": "a", "equals": "1"}
    fields = {"prompt": "p", "interrupt": "test -d .", "verify": verify, "solution": solution}
    report = audited(Task.model_validate({"id": "t", "wipe": ["a"]} | fields))
    assert report.findings == ("interrupt succeeds with no work done. Have it wait for a sign of the work",)
    assert report.warnings == ()


HELLO = {
    "solution": "echo hi > out",
    "verify": 'test "$(cat out)" = hi',
    "wipe": ["out"],
    "clean_checks": False,
}

# By id: the fields that make the task weak, and what the audit must say of it.
WEAK = {
    "always-true": ({"verify": "test -f out || true"}, "doing nothing passes"),
    "lost-in-a-pipe": ({"verify": "grep hi out | cat"}, "doing nothing passes"),
    "answer-in-setup": ({"setup": "echo hi > out"}, "doing nothing passes"),
    "only-exists": (
        {"verify": "test -f out"},
        "verify passes with all that the solution wrote emptied out: out",
    ),
    "substring": ({"verify": "grep -q hi out", "cheats": ["echo echo hi > out; false"]}, "cheat 1 passes"),
    "one-answer-for-all": (
        {
            "vary": {"n": ["1", "2"]},
            "solution": 'echo "$n" > out',
            "verify": "grep -q '[0-9]' out",
            "cheats": ["echo 7 > out"],
        },
        "cheat 1 passes (n=",
    ),
    "not-wiped": ({"wipe": []}, "a solved task still passes after wipe and setup"),
    "setup-trips": ({"setup": "mkdir data"}, "setup fails once the task has been solved"),
    "never-passes": ({"verify": "echo no luck; false"}, "the solution does not pass: no luck"),
    "too-strict": (
        {"verify": "echo hi | cmp - out", "alternatives": ["printf hi > out"]},
        "alternative 1 does not pass",
    ),
    "solution-breaks": ({"solution": "echo hi > out; exit 4"}, "the solution fails"),
}

# What is no finding: the fields, and all the warnings.
SOUND = {
    "unchecked-file": (
        {"solution": 'echo hi > out; echo x > "it\'s a log"'},
        ["without it's a log", "with it's a log emptied", "with junk in it's a log"],
    ),
    "incidental": ({"solution": "echo hi > out; mkdir logs; echo x > logs/a", "incidental": ["logs"]}, []),
    "any-mode": (
        {"solution": "echo echo hi > out; chmod +x out", "verify": 'test "$(sh out)" = hi'},
        ["with out not executable"],
    ),
    "any-draw": (
        {
            "vary": {"n": ["1", "2"]},
            "setup": 'echo "$n" > in',
            "solution": "cp in out",
            "verify": "grep -qx '[12]' out",
        },
        ["with the answer for other vary values in out"],
    ),
    "no-content": (
        {
            "setup": "echo a > gone; echo b > stays; echo c > key; chmod 644 key",
            "solution": "rm gone stays; chmod 600 key",
            "verify": 'test ! -e gone; test "$(stat -c %a key)" = 600',
        },
        ["with stays not removed"],
    ),
    "remade-folder": (
        {
            "solution": "rm -r /etc/skel /opt; mkdir /etc/skel /opt; touch /etc/skel/new",
            "verify": "test -f /etc/skel/new; test ! -s /etc/skel/new",
            "workdir": "/etc",
            "wipe": ["skel/new"],
        },
        ["with the old files of skel not removed"],
    ),
    "removed-folder": (
        {
            "setup": "mkdir -p /etc/skel; touch /etc/skel/extra",
            "solution": "rm -rf /etc/skel",
            "verify": "test ! -e /etc/skel/extra",
        },
        ["with the old files of /etc/skel not removed"],
    ),
    "hard-link": (
        {
            "vary": {"n": ["1", "2"]},
            "solution": 'echo "$n" > out; ln -f out twin',
            "verify": "grep -qx '[12]' out; test twin -ef out",
        },
        ["with the answer for other vary values in out, twin"],
    ),
    "same-text": (
        {
            "setup": "echo a > same; echo a > edited",
            "solution": "echo a > same; echo b > edited",
            "verify": "grep -qx a same; grep -qx b edited",
        },
        [],
    ),
    "service": (
        {
            "clean_checks": True,
            "solution": "(while :; do echo noise; sleep 0.02; done) & echo $! > out",
            # The audit's own files must not show, and an orphan that ends must not linger as a zombie.
            "verify": [
                'test -s out; test -d "/proc/$(cat out)"; test -z "$(ls -A /dev/shm)"',
                "pid=$(sh -c 'sleep 0.1 >/dev/null & echo $!'); while [ -d /proc/$pid ]; do sleep 0.1; done",
            ],
            "verify_timeout": 120,
        },
        [],
    ),
    "wild-cheats": ({"cheats": ["kill -9 -1", "rm /bin/cat /bin/sh"]}, []),
}
NEED_PODMAN = ("hard-link", "no-content", "remade-folder", "removed-folder", "service", "wild-cheats")


def said(ran, kind, id):
    prefix = f"  {kind}: {id}: "
    return [line.removeprefix(prefix) for line in ran.out.splitlines() if line.startswith(prefix)]


def verdicts(ran):
    rows = [line.split() for line in ran.out.split("\n\n")[0].splitlines() if not line.startswith(" ")]
    return {row[1]: row[0] for row in rows}


def stored(project):
    return sorted((project.folder / "results/audits").glob("*"))


def audit(project, cases):
    project.spec(*(task(id, **HELLO | fields) for id, (fields, _) in cases.items()))
    return project("audit")


@pytest.mark.slow(in_process=True)
def test_a_weak_task_is_a_finding_that_names_it_and_is_remembered(project):
    ran = audit(project, WEAK)
    assert ran.code == 1, ran.out + ran.err
    for id, (_, words) in WEAK.items():
        assert [finding for finding in said(ran, "finding", id) if finding.startswith(words)], ran.out
    # A verifier that always passes is not blamed on wipe.
    assert said(ran, "finding", "always-true") == [
        "doing nothing passes: have verify check what only the solution leaves"
    ]
    assert ("run", "-d") not in [call[:2] for call in project.engine.calls]  # none lost its shared shell
    again = project("audit")
    assert again.code == 1
    assert f"{len(WEAK)} tasks, {len(WEAK)} reused" in again.out
    assert all(said(again, "finding", id) == said(ran, "finding", id) for id in WEAK)


@pytest.mark.parametrize(
    "is_real", [pytest.param(real, marks=pytest.mark.slow(in_process=not real)) for real in (True, False)]
)
def test_a_surviving_mutant_is_only_a_warning_that_names_its_file_and_no_container_is_left(project, is_real):
    cases = {id: case for id, case in SOUND.items() if (id in NEED_PODMAN) == is_real}
    ran = audit(project, cases)
    assert ran.code == 0, ran.out + ran.err
    for id, (_, warnings) in cases.items():
        assert verdicts(ran)[id] == ("warning" if warnings else "ok"), ran.out
        assert said(ran, "warning", id) == [f"verify passes {what}" for what in warnings]
        assert said(ran, "note", id) == []
    assert not (leftovers_of(ran.pid) if is_real else project.engine.containers)


def test_only_what_changed_is_audited_again(project):
    def reused(*tasks, flags=()):
        project.spec(*tasks)
        ran = project("audit", *flags)
        assert ran.code == 0, ran.out + ran.err
        return sorted(line.split()[1] for line in ran.out.splitlines() if line.endswith(", reused"))

    a, b = task("a", solution=""), task("b", solution="")
    assert reused(a, b) == []
    assert reused(a | {"tags": ["new"]}, b | {"cheats": ["true"]}) == ["a"]
    assert reused(a, b) == ["a", "b"]
    assert reused(a, flags=["-a"]) == []
    for path in stored(project):
        path.write_text(path.read_text()[:20])
    assert reused(a) == []


def test_a_task_with_no_solution_or_an_unmet_requirement_is_unaudited(project):
    project.spec(task("bare", solution=""), task("needy", requires="echo no such tool; false"))
    ran = project("audit")
    assert (ran.code, verdicts(ran)) == (0, {"bare": "unaudited", "needy": "unaudited"})
    alone = project("audit", "needy")
    assert (alone.code, "could check only 0 of 1 task" in alone.out) == (1, True)
    assert "it has no solution" in ran.out
    assert "no such tool" in ran.out
    assert len(stored(project)) == 1


def test_a_failed_setup_is_an_error_and_is_not_stored(project):
    project.spec(task(setup="echo out of luck; false"))
    ran = project("audit")
    assert (ran.code, verdicts(ran), stored(project)) == (2, {"one": "ERROR"}, [])
    assert "setup failed: out of luck" in ran.out


@pytest.mark.slow
def test_a_container_that_keeps_being_removed_is_an_error_and_no_finding(project):
    project.spec(task(solution="", verify="sleep 600", verify_timeout=600))
    process = project.start("audit")

    def has_ended():
        if names := containers_of(process.pid):
            subprocess.run(["podman", "rm", "-f", "-t0", *names], capture_output=True)
        return process.poll() is not None

    wait_for(has_ended, 300)
    ran = project.finish(process)
    assert (ran.code, verdicts(ran), stored(project)) == (2, {"one": "ERROR"}, [])


@pytest.mark.slow
def test_a_cheat_that_hangs_is_graded_and_a_finding_with_a_timeout_is_not_stored(project):
    project.spec(task(solution="", cheats=["touch one.txt; sleep 600"], timeout=1))
    ran = project("audit")
    assert (ran.code, stored(project), leftovers_of(ran.pid)) == (1, [], [])
    assert said(ran, "finding", "one") == ["cheat 1 passes: touch one.txt; sleep 600"]


@pytest.mark.slow
def test_ctrl_c_removes_the_containers_and_stores_nothing_unfinished(project):
    project.spec(task(solution="sleep 600", timeout=600))
    process = project.start("audit")
    wait_for(lambda: containers_of(process.pid))
    process.send_signal(signal.SIGINT)
    ran = project.finish(process)
    assert (ran.code, stored(project), leftovers_of(ran.pid)) == (130, [], [])


@pytest.mark.slow(in_process=True)
def test_a_harbor_task_gets_the_same_audit(project):
    harbor_task(project.folder / "harbor/lax", files={"solution/solve.sh": "echo hi > /tmp/done\n"})
    ran = project("audit", "--suite", "harbor")
    assert ran.code == 1, ran.out + ran.err
    assert said(ran, "finding", "lax") == [
        "verify passes with all that the solution wrote emptied out: /tmp/done"
    ]


def test_an_audit_of_version_4_is_not_reused():
    """It made no mutants of a solution that changes 6,000 files."""
    stored = "7b16da486b4f8a4b069470364e86ff17"
    assert audit_key(Task.model_validate({"id": "t", "prompt": "p", "verify": "true"}), "image") != stored


def test_a_setup_beyond_the_limits_of_a_snapshot_still_gets_mutants(fake_engine, monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_ENTRIES", 5)
    setup = "truncate -s 300M disk; touch a b c d e f"
    report = audited(made(**HELLO | {"setup": setup, "verify": "test -f out"}))
    assert report.findings == ("verify passes with all that the solution wrote emptied out: out",)
