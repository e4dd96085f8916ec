"""After an edit to the last checks, a stored attempt is graded again and no model is asked."""

import gzip
import json
import signal
from pathlib import Path

import pytest

from panebench.reports.story import load_story
from panebench.results.record import Row
from panebench.results.store import Store
from tests import portable_agent, small_agent
from tests.harbor_folder import harbor_task, rewarding
from tests.project import task, wait_for

# Until its exec, the process has the command line of the shell that forked it.
BEHIND = ">/dev/null 2>&1 & until grep -qx sleep /proc/$!/comm; do :; done"


@pytest.fixture
def run(project, model):
    """The scripted model runs each prompt as a command."""
    small_agent.install(project.folder)
    flags = ("--agent", "small/mine.yaml", "--url", model.url, "--model", "m")
    return lambda *more, command="run": project(command, *flags, *more)


def how(ran):
    ways = {(False, False): "run", (False, True): "regraded", (True, False): "reused", (True, True): "reused"}
    return [f"{row['id']} {row['result']} {ways[row['cached'], row['regraded']]}" for row in ran.rows]


def test_only_the_edited_task_is_regraded_and_no_server_is_asked(project, model, run):
    edit = task("edit", setup="echo a > f; echo k > k", prompt="echo b >> f; rm k", solution="echo b >> f")
    project.spec(edit | {"verify": "grep -q typo f"}, task("other"))
    first = run()
    assert how(first) == ["edit FAIL run", "other PASS run"]
    store = Store(project.folder / "results")
    diffs = load_story(Row(**first.rows[0]), store).files
    assert [(one.path, one.kind, one.hunks[0].lines) for one in diffs if "/root" in one.path] == [
        ("/root/f", "changed", ((" ", "a"), ("+", "b"))),
        ("/root/k", "deleted", (("-", "k"),)),
    ]

    mended = {"verify": [{"file": "f", "equals": "a\nb"}, {"run": "sh t", "points": 3}, {"answer": "Done"}]}
    project.spec(edit | mended | {"verify_files": {"t": "test ! -e k"}, "clean_checks": True}, task("other"))
    assert "0 of 2 trials would run, and 1 would be regraded." in run("--dry-run").out
    assert "would be regraded with no model call" in run("edit", command="info").out
    calls = len(model.requests)
    second = run("-r", "json", "-o", "tasks.json")
    assert how(second) == ["edit PASS regraded", "other PASS reused"]
    assert len(model.requests) == calls
    assert "0 run, 1 reused, 1 regraded" in second.out and "Spent" not in second.out
    tasks = {t["name"]: t["result"] for t in json.loads((project.folder / "tasks.json").read_text())["tasks"]}
    assert (tasks["@attempt:edit:1"], tasks["edit:1"]) == ("up-to-date", "success")
    assert (second.rows[0]["trial"], second.rows[0]["score"]) == (first.rows[0]["trial"], 1)
    finding = store.findings(Row(**second.rows[0]))[0]
    assert (finding.check, finding.holds, finding.found) == ("file: f, equals: a\nb", True, "a\nb")

    project.spec(edit | {"verify": "grep -q typo f"}, task("other"))
    assert how(run()) == ["edit FAIL reused", "other PASS reused"]


@pytest.mark.slow
def test_the_relay_of_an_agent_in_the_container_is_no_leftover(project, model):
    project.write("mine.yaml", json.dumps(portable_agent.PROFILE))
    project.spec(task(verify="test -f typo"))
    assert how(project("run", "--agent", "mine.yaml", *model.flags)) == ["one FAIL run"]
    project.spec(task())
    assert how(project("run", "--agent", "mine.yaml", *model.flags)) == ["one PASS regraded"]


@pytest.mark.slow(in_process=True)
def test_a_task_with_no_set_up_is_tried_with_its_solution_alone(project, run):
    clock = 'test -f one.txt && test "$(stat -c %z one.txt)" = "$(cat was)"'
    solution = "touch one.txt; stat -c %z one.txt > was"

    def containers_after_edit(**fields):
        project.spec(task(**fields))
        run()
        project.spec(task(**fields) | {"verify_timeout": 60})
        project.engine.calls.clear()
        return how(run()), sum(call[0] == "run" for call in project.engine.calls)

    assert containers_after_edit() == (["one PASS regraded"], 3)
    assert containers_after_edit(setup="touch f") == (["one PASS regraded"], 5)
    assert containers_after_edit(prompt=solution, solution=solution, verify=clock)[0] == ["one PASS run"]
    assert project.leftovers() == []


@pytest.mark.slow(in_process=True)
def test_a_task_whose_files_are_not_its_state_runs_again_alike_for_a_failure(project, run):
    tasks = [
        task("service", prompt="true", solution=f"sleep 300 {BEHIND}"),
        task("unsolved", solution=""),
        task("hosts", prompt="true", solution="echo 1.2.3.4 a >> /etc/hosts"),
        task("inode", setup="touch f; stat -c %z f > was", verify='test "$(stat -c %z f)" = "$(cat was)"'),
        task("noted", setup="touch f"),
    ]
    project.spec(*tasks)
    run("-n", "2")
    project.spec(
        *(one | {"verify": [one["verify"], {"unchanged": "f"} if one is tasks[-1] else ":"]} for one in tasks)
    )
    said = run(*(one["id"] for one in tasks), command="info").out
    for why in (
        "after its solution, `sleep 300` still ran",
        "it has no solution",
        "/etc/hosts was written to",
        "sees more than a snapshot keeps",
        "`unchanged` names a new path, f",
    ):
        assert why in said
    again = run("service", "noted")
    assert how(again) == ["service FAIL run", "noted PASS run"]
    assert not any(row["forced"] for row in again.rows)


def test_one_attempt_that_left_a_process_forces_all_of_its_task_even_after_a_partial_run(project, model, run):
    stray = task(vary={"n": {"min": 1, "max": 10**6}}, prompt="touch one.txt # {{n}}")
    project.spec(stray)
    run()
    obeys, model.script = model.script, lambda request: obeys(with_a_stray(request))
    run("--repeats", "2")
    model.script = obeys
    project.spec(stray | {"verify": "test -e one.txt"})
    assert "`sleep 301` still ran. That makes it a forced rerun." in run("one", command="info").out
    assert how(run("--repeats", "2", "one:2")) == ["one PASS run"]
    rest = run("--repeats", "2")
    assert how(rest) == ["one PASS run", "one PASS reused"]
    assert [row["forced"] for row in rest.rows] == [True, True]
    project.spec(stray | {"verify": "test ! -e one.txt"})
    last = run("--repeats", "2")
    assert how(last) == ["one FAIL regraded"] * 2
    assert [row["forced"] for row in last.rows] == [True, True]


def with_a_stray(request):
    return json.loads(json.dumps(request).replace("touch one.txt", f"sleep 301 {BEHIND}; touch one.txt"))


@pytest.mark.slow(in_process=True)
def test_a_damaged_or_forgotten_attempt_gives_no_grade(project, run):
    names = ["changed", "cut", "deleted", "content", "forgotten", "sound"]
    tasks = [task(name, prompt=f"echo {name} > {name}.txt") for name in names]
    project.spec(*tasks)
    folders = {row["id"]: project.folder / "results/trials" / row["key"] for row in run("-n", "2").rows}
    changed, cut, deleted = (folders[name] / "snapshot.json.gz" for name in names[:3])
    changed.write_bytes(changed.read_bytes()[:4] + b"time" + changed.read_bytes()[8:])  # gzip checks no time
    cut.write_bytes(cut.read_bytes()[:-9])
    deleted.unlink()
    (content,) = (
        p for p in (project.folder / "results/contents").iterdir() if p.read_bytes() == b"content\n"
    )
    content.write_text("CONTENT\n")
    project.spec(*(one | {"verify": f"grep -x {one['id']} {one['id']}.txt"} for one in tasks))
    assert "Set 1 trial aside" in run("forgotten", command="forget").out
    again = run("-n", "2")
    assert how(again) == [f"{name} PASS {'regraded' if name == 'sound' else 'run'}" for name in names]
    assert [row["id"] for row in again.rows if row["forced"]] == ["forgotten"]
    assert content.read_text() == "content\n"


def test_a_conversation_keeps_its_earlier_steps_and_runs_again_if_their_checks_change(project, run):
    def talk(id, first, last, points=1):
        steps = [
            {"prompt": "touch a", "solution": "touch a", "verify": [{"file": first, "points": 1}]},
            {"prompt": "touch b", "solution": "touch b", "verify": [{"file": last, "points": points}]},
        ]
        return {"id": id, "steps": steps}

    project.spec(talk("late", "a", "typo"), talk("early", "typo", "typo"))
    assert [(row["failed_step"], row["score"]) for row in run().rows] == [(2, 0.5), (1, 0)]
    project.spec(talk("late", "a", "b", 3), talk("early", "typo", "b"))
    again = run()
    assert how(again) == ["late PASS regraded", "early FAIL regraded"]
    assert [(row["failed_step"], row["score"]) for row in again.rows] == [(None, 1), (1, 0)]
    findings = Store(project.folder / "results").findings(Row(**again.rows[1]))
    assert [(f.step, f.holds) for f in findings] == [(1, False), (2, None)]
    project.spec(talk("early", "a", "b"))
    assert how(run()) == ["early PASS run"]


@pytest.mark.slow
def test_a_kill_in_mid_regrade_loses_nothing(project, model, run):
    project.spec(task())
    first = run("--repeats", "2")
    project.spec(task(verify="sleep 1; test -f one.txt"))
    flags = ("--agent", "small/mine.yaml", "--url", model.url, "--model", "m", "--repeats", "2")
    killed = project.start("run", *flags)
    wait_for(lambda: list((project.folder / "results/partial").glob("*.lock")))
    killed.send_signal(signal.SIGKILL)
    killed.communicate()
    again = run("--repeats", "2")
    assert [(row["trial"], row["regraded"]) for row in again.rows] == [(r["trial"], True) for r in first.rows]


def test_a_verdict_is_regraded_with_its_borrowed_replies(project, model, run):
    flags = ("--url", model.url, "--model", "m", *small_agent.BOTH, "--decide", "--max-trials", "4")
    project.spec(task(verify="test -f typo"))
    first = project("run", *flags)
    project.spec(task())
    calls = len(model.requests)
    again = project("run", *flags)
    assert (how(first), how(again)) == (["one FAIL run"] * 4, ["one PASS regraded"] * 4)
    assert len(model.requests) == calls
    assert [row["borrowed"] for row in again.rows] == [row["borrowed"] for row in first.rows]


def test_an_agent_that_writes_too_much_is_graded_and_not_regraded(project, run):
    big = task(prompt="truncate -s 5G big; touch one.txt")
    project.spec(big)
    assert how(run()) == ["one PASS run"]
    project.spec(big | {"verify": "test -e one.txt"})
    assert "more than 256 MiB of files differed" in run("--dry-run").out


@pytest.mark.slow
def test_what_a_snapshot_loses_turns_no_grade_round(project, run):
    """The solution passes each of these checks from a snapshot too, so it alone would not tell."""
    bind = """python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind("s")'"""
    index = "git init -q; touch -d 2020-01-01 f; git add f"
    changed = ["test -f index.txt", "! git diff-files --quiet"]
    deep = "python3 -c \"import os; [(os.mkdir('d' * 250), os.chdir('d' * 250)) for _ in range(20)]\""
    tasks = [
        task("socket", setup=bind, prompt="true", solution="rm s", verify="test ! -e s"),
        task("shm", setup=": > /dev/shm/f", prompt="echo x >> /dev/shm/f", verify="! grep -s x /dev/shm/f"),
        task("index", setup=index, solution="touch index.txt f", verify=changed),
        task("wreck", prompt="rm -rf /usr/bin /usr/sbin"),
        task("deep", prompt=f"touch deep.txt; {deep}"),
        task(
            "moved",
            setup="mkdir -p a/b; touch a/b/f",
            prompt="mv a c; mv c a",
            verify="test -f a/b/f",
            clean_checks=True,
        ),
    ]
    project.spec(*tasks)
    first = run("-n", "2")
    assert list(first.results.values()) == ["FAIL"] * 4 + ["PASS"] * 2
    project.spec(*(one | {"verify_timeout": 60} for one in tasks))
    again = run("-n", "2")
    assert again.results == first.results
    assert [row["id"] for row in again.rows if row["regraded"]] == ["moved"]
    assert [row["id"] for row in again.rows if row["forced"]] == ["wreck", "deep"]


@pytest.mark.slow
def test_no_part_of_a_secret_is_kept_or_told_and_shell_has_the_other_files(project):
    project.env["HOST_TOKEN"] = token = "hush-" + "0123456789" * 9
    solve = """echo "$T" > /held; ln /held /twin; touch "/named-$T" /kept; ln -s "/to/$T" /link
    tail -f "/named-$T" >/dev/null 2>&1 & until grep -q named /proc/$!/cmdline; do :; done"""
    folder = harbor_task(
        project.folder / "specs/one", 'env = {T = "${HOST_TOKEN}"}', {"solution/solve.sh": solve}
    )
    project.env["PANEBENCH_PASS_ENV"] = "HOST_TOKEN"
    said = [project("run", "--model", "oracle")]
    (folder / "tests/test.sh").write_text(rewarding("test -f /kept"))
    said += [project("info", "one", "--model", "oracle"), project("show", "one")]
    said.append(project("shell", "one", "--run", "ls -d /kept /named*; readlink /link; test ! -e /held"))
    assert "[key]` still ran" in said[1].out
    assert (said[-1].code, said[-1].out) == (0, "/kept\n/named-[key]\n/to/[key]\n"), said[-1].err
    assert not any(token[:8] in ran.out + ran.err for ran in said)
    for path in filter(Path.is_file, (project.folder / "results").rglob("*")):
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert token[:8].encode() not in data, path
