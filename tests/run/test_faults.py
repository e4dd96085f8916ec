"""Faults of the rig are ERRORs that the next run makes good. What the agent or verify does is a grade."""

import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from uuid import uuid4

import pytest

from panebench.host.processes import Process, all_processes
from panebench.sandbox import cli
from panebench.sandbox.backend import backend
from panebench.sandbox.container import Container
from panebench.sandbox.snippets import Snippet
from tests.in_process import FAULT
from tests.project import leftovers_of, task, wait_for
from tests.run.test_run import AWKWARD_PROMPT
from tests.scripted_model import call, obeys, prompt_of, say
from tests.small_agent import install


def stored_results(project):
    rows = [json.loads((folder / "row.json").read_text())["row"] for folder in project.stored()]
    return {row["id"]: row["result"] for row in rows}


OWN_ID = "grep -oE '[0-9a-f]{64}/userdata' /proc/self/mountinfo | head -c 64; echo"  # of its container


def reasons(ran):
    return {row["id"]: row["reason"] for row in ran.rows}


class Target:
    """The parts of the one trial whose container has this id."""

    def __init__(self, container):
        inspect = ["podman", "inspect", "--format={{.Name}} {{.State.Pid}}", container]
        self.name, self.pid = subprocess.check_output(inspect, text=True).split()

    def agent(self):
        return [process for process in all_processes() if f" --container {self.name} " in process.command]

    def kill_agent(self):
        for process in self.agent():
            process.kill()

    def kill_tmux(self):
        process = self.agent()[0]
        while not process.name.startswith("tmux"):
            process = Process.find(process.parent)
        process.kill()

    def remove(self):
        cli.start("rm", "--force", "--time=0", self.name)

    def restart(self):
        cli.call("restart", "--time=0", self.name)

    def pause(self):
        cli.call("pause", self.name)

    def in_verify(self):
        wait_for(Path(f"/proc/{self.pid}/root/root/verifying").exists)
        return self

    def end_exec(self):
        for process in all_processes():
            if process.name == "podman" and f"exec -i -- {self.name}" in process.command:
                os.kill(process.pid, signal.SIGTERM)


def sabotage(faults):
    """A model that hands each task's target to its fault, after one tool call."""

    def script(request):
        fault = faults.get(prompt_of(request).removeprefix("touch ").removesuffix(".txt"))
        if fault and request["messages"][-1]["role"] == "user":
            return call("run_shell", command=f"{OWN_ID}; touch armed")
        if fault:
            fault(Target(request["messages"][-1]["content"].split()[0]))
        return obeys(request)

    return script


@pytest.mark.slow
def test_what_is_done_to_a_trial_from_outside_is_an_error(project, model):
    pool = ThreadPoolExecutor()
    faults = {
        "exec-ended": lambda target: pool.submit(lambda: target.in_verify().end_exec()),
        "removed-in-verify": lambda target: pool.submit(lambda: target.in_verify().remove()),
        "removed-in-turn": Target.remove,
        "tmux-killed": Target.kill_tmux,
        "paused": Target.pause,
    }
    slow = "if [ -f armed ]; then touch verifying; sleep 1000; fi"
    tasks = [task(id, verify=[slow, f"test -f {id}.txt"], verify_timeout=100, timeout=200) for id in faults]
    project.spec(*tasks, task("restarted", verify="false"), task("sound"))
    model.script = sabotage(faults | {"restarted": Target.restart})
    ran = project("run", *model.flags, "--continue")
    errors = dict.fromkeys([*faults, "restarted"], "ERROR")
    assert (ran.code, ran.results) == (2, errors | {"sound": "PASS"}), ran.out
    assert "podman exec ended during verify" in reasons(ran)["exec-ended"]
    assert "tmux server has gone" in reasons(ran)["tmux-killed"]
    for id in ("restarted", "paused"):
        assert reasons(ran)[id] == f"the container was {id} from outside."
    assert (stored_results(project), leftovers_of(ran.pid)) == ({"sound": "PASS"}, [])


def test_a_server_that_stumbles_is_asked_again_and_the_next_run_does_only_the_errors(project, model):
    stumbles = [(500, "oops"), (429, "slow down"), lambda handler: handler.connection.close()]

    def script(request):
        if "garbage" in prompt_of(request):
            return 200, "<html>Welcome to the hotel's network</html>"
        if "stumbles" in prompt_of(request) and stumbles:
            return stumbles.pop()
        return obeys(request)

    ids = ["fault", "stumbles", "garbage", "sound"]
    project.spec(*map(task, ids))
    model.script, project.outcomes = script, {"fault": FAULT}
    ran = project("run", *model.flags)
    passed = {"stumbles": "PASS", "sound": "PASS"}
    assert (ran.code, ran.results) == (2, dict.fromkeys(ids, "ERROR") | passed), ran.out
    assert "garbage" in reasons(ran)["garbage"]
    assert sum("garbage" in prompt_of(request) for request in model.requests) == 4
    assert (stored_results(project), project.leftovers()) == (passed, [])
    model.script, project.outcomes = obeys, {}
    again = project("run", *model.flags, "-n", 2)
    assert (again.code, again.fresh) == (0, ["fault", "garbage"])
    assert stored_results(project) == dict.fromkeys(ids, "PASS")


def test_a_dead_server_ends_the_run_early(project, model):
    def script(request):
        if "t1" not in prompt_of(request):
            return obeys(request)
        wait_for(project.stored)
        model.stop()
        return lambda handler: handler.connection.close()

    project.spec(*(task(f"t{n}") for n in range(7)))
    model.script = script
    ran = project("run", *model.flags)
    assert (ran.code, list(ran.results.values())) == (2, ["PASS"] + ["ERROR"] * 6)
    assert [row["reason"].startswith("not run") for row in ran.rows[1:]] == [False] * 3 + [True] * 3
    assert "the model server failed" in reasons(ran)["t2"]
    assert (stored_results(project), project.leftovers()) == ({"t0": "PASS"}, [])


def test_a_rejected_request_is_a_labelled_fail_and_a_server_without_tools_an_error(project, model):
    refusals = {"long": "the context length is exceeded", "toolless": "scripted does not support tools"}

    def script(request):
        if prompt_of(request) == "long" and request["messages"][-1]["role"] == "user":
            return call("run_shell", command="true")
        return 400, refusals[prompt_of(request)]

    project.spec(*(task(id, prompt=id) for id in refusals))
    install(project.folder)
    model.script = script
    ran = project("run", *model.flags, "--agent", "small/mine.yaml")
    assert (ran.results, stored_results(project)) == ({"long": "FAIL", "toolless": "ERROR"}, {"long": "FAIL"})
    assert ran.rows[0]["evidence"]["request_rejected"] == "HTTP 400: the context length is exceeded"
    assert "the agent needs tool calling" in reasons(ran)["toolless"]
    model.script = lambda request: (400, refusals["toolless"]) if "tools" in request else say("No.")
    (row,) = project("run", *model.flags, "toolless").rows  # the built-in agent tries again without tools
    assert (row["result"], row["labels"]) == ("FAIL", ["no_action"])


ASKS_ONCE = """import os, urllib.request
task = input("task> ")
body = '{"messages": [{"role": "user", "content": "%s"}], "tools": []}' % task
urllib.request.urlopen(os.environ["URL"] + "/chat/completions", body.encode())
"""


@pytest.mark.slow
def test_killing_the_exec_that_holds_the_agent_is_an_error(project, model):
    program = f"/{uuid4().hex}.py"

    def kill_exec(request):
        for process in all_processes():
            if process.name == "podman" and program in process.command:
                process.kill()
        return say("Done.")

    project.spec(task("a"))
    profile = {"files": {program: ASKS_ONCE + "input()"}, "command": f"python3 {program}"}
    project.write("once.yaml", json.dumps(profile | {"env": {"URL": "{{url}}"}, "idle": "^task>$"}))
    model.script = kill_exec
    ran = project("run", *model.flags, "--agent", "once.yaml")
    assert (ran.results, stored_results(project)) == ({"a": "ERROR"}, {})
    assert "ended from outside" in reasons(ran)["a"]


def test_what_verify_does_is_a_grade_and_is_reused(project, model):
    project.spec(
        task("hangs", verify="sleep 1000", verify_timeout=0.2),
        task("floods", verify="yes | head -c 50000000; false", verify_timeout=250),
        task("reads", verify='test -z "$(cat)"'),
    )
    ran = project("run", *model.flags, "-n", 2)
    results = {"hangs": "FAIL", "floods": "FAIL", "reads": "PASS"}
    assert (ran.code, ran.results, stored_results(project)) == (0, results, results), ran.out
    assert "did not finish in 0.2 s" in ran.rows[0]["verify_out"]
    assert "49934464 bytes left out" in ran.rows[1]["verify_out"]
    assert project("run", *model.flags).fresh == []


@pytest.mark.slow
def test_what_the_agent_does_is_a_grade_and_is_reused(project, model):
    greedy = "python3 -c 'b\"x\" * (2200 * 2**20)'; echo $? > status"
    expected = {
        "FAIL": [
            task("crashes"),
            task("wrecks", prompt="touch wrecks.txt; rm -rf /usr/bin"),
            task("kills-all", prompt="kill -9 -1"),
        ],
        "TIMEOUT": [task("sleeps", prompt="sleep 600; touch sleeps.txt", timeout=2)],
        "PASS": [
            task("one", prompt=AWKWARD_PROMPT),
            task("eats", prompt=greedy, verify=f"grep -x {137 if backend().caps.memory else 0} status"),
            task(
                "writes-on",
                prompt="head -c 99999 /dev/urandom; while echo x; do echo x >> log; sleep 0.05; done &",
                verify='n=$(wc -l < log); until [ "$(wc -l < log)" -gt $((n + 2)) ]; do sleep 0.1; done',
            ),
        ],
    }
    project.spec(*expected["FAIL"], *expected["TIMEOUT"], *expected["PASS"])
    model.script = sabotage({"crashes": Target.kill_agent})
    ran = project("run", *model.flags, "-n", 2)
    results = {task["id"]: result for result, tasks in expected.items() for task in tasks}
    assert (ran.code, ran.results, stored_results(project)) == (0, results, results), ran.out
    said = {row["id"]: row["verify_out"] for row in ran.rows}
    assert AWKWARD_PROMPT in map(prompt_of, model.requests)
    assert next(row["labels"] for row in ran.rows if row["id"] == "one") == []
    assert "wrecked its container" in said["wrecks"]
    assert leftovers_of(ran.pid) == []
    assert project("run", *model.flags).fresh == []


# Each process forks until it is refused, then tries again now and then: the table stays full, at little CPU.
BOMB = """python3 -Sc '
import os, resource, time
resource.setrlimit(resource.RLIMIT_NPROC, (1024, 1024))
while True:
    try: os.fork()
    except OSError: open("/full", "w").close(); time.sleep(2)'"""


@pytest.mark.slow
def test_an_agent_that_forks_without_end_fails(project, model):
    project.spec(task(prompt=f"{BOMB} &\nuntil [ -e /full ]; do :; done"))
    ran = project("run", *model.flags)
    assert (ran.code, stored_results(project), leftovers_of(ran.pid)) == (0, {"one": "FAIL"}, [])


@pytest.mark.slow
def test_a_fork_bomb_in_a_snippet_ends_at_its_timeout(container):
    assert container.run([Snippet("verify", BOMB, timeout=5)])[0].status is None
    assert container.run([Snippet("check", "while pgrep python3; do sleep 0.1; done", 30)])[0].ok


@pytest.mark.slow
def test_a_full_disk_ends_the_run_and_loses_nothing(project, model, container: Container):
    # A container's own small tmpfs, seen from outside, needs no root and leaves no mount behind.
    disk = Path(f"/proc/{container.state().pid}/root/dev/shm")
    flags = (*model.flags, "--results", disk / "results")

    def script(request):
        if "fills" in prompt_of(request):
            wait_for(lambda: list(disk.glob("results/attempts/*/*.json")))
            container.run([Snippet("fill", "cat /dev/zero > /dev/shm/filler")])
        return obeys(request)

    later = ["next", "then", "after"]  # the first two may start while it is graded
    project.spec(task("before"), task("fills"), *map(task, later))
    model.script = script
    ran = project("run", *flags)
    assert ran.code == 2
    assert "No space left on device" in ran.out
    assert not any("after" in prompt_of(request) for request in model.requests)
    assert sorted(path.parent.name for path in disk.glob("results/*/*")) == ["attempts", "contents", "trials"]
    assert leftovers_of(ran.pid) == []
    (disk / "filler").unlink()
    model.script = obeys
    again = project("run", *flags)
    assert (again.code, again.fresh) == (0, ["fills", *later])


def test_a_stored_trial_that_is_cut_short_or_newer_runs_again(project, model):
    project.spec(task("cut"), task("newer"), task("sound"))
    first = project("run", *model.flags, "-n", 2)
    cut, newer = (project.folder / "results/trials" / row["key"] / "row.json" for row in first.rows[:2])
    cut.write_bytes(cut.read_bytes()[:100])
    newer.write_text(json.dumps(json.loads(newer.read_text()) | {"format": 99}))
    again = project("run", *model.flags, "-n", 2)
    assert (again.code, again.fresh) == (0, ["cut", "newer"])
    assert "damaged" in again.out
    assert "newer panebench" in again.out
    assert len(list(project.folder.glob("results/aside/*/*"))) == 2


def test_a_spec_edited_during_the_run_takes_effect_in_the_next(project, model):
    def script(request):
        project.spec(task("a"), task("b", verify="false"))
        return obeys(request)

    project.spec(task("a"), task("b"))
    model.script = script
    assert project("run", *model.flags).results == {"a": "PASS", "b": "PASS"}
    again = project("run", *model.flags)
    assert (again.fresh, again.results) == (["b"], {"a": "PASS", "b": "FAIL"})


@pytest.mark.parametrize("undone", [False, True])
def test_a_trial_during_which_the_harness_was_edited_is_not_stored(project, model, undone):
    def script(request):
        if "b.txt" in prompt_of(request):
            wait_for(project.stored)
            project.write("prompt.txt", "second")
            if undone:
                project.write("prompt.txt", "first")
        return obeys(request)

    project.spec(task("a"), task("b"))
    project.write("prompt.txt", "first")
    flags = (*model.flags, "--harness", "prompt.txt")
    model.script = script
    ran = project("run", *flags)
    assert (ran.code, ran.results, stored_results(project)) == (2, {"a": "PASS", "b": "ERROR"}, {"a": "PASS"})
    assert "harness file" in reasons(ran)["b"]
    project.write("prompt.txt", "first")
    model.script = obeys
    assert project("run", *flags).fresh == ["b"]
