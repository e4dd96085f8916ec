"""A grade is about the agent, whatever the machine does meanwhile."""

import json
import os
import signal
import subprocess
import sys
import threading
import time

import pytest

from panebench.sandbox import cli
from panebench.sandbox.container import Sandbox, fresh_container
from panebench.sandbox.images import DEFAULT_IMAGE
from panebench.sandbox.snippets import Snippet
from tests.project import task, wait_for
from tests.scripted_model import obeys

pytestmark = pytest.mark.rig

# Its screen stays idle, as if the profile's `busy` were out of date.
AGENT = """import json, os, subprocess, urllib.request
told = os.path.exists("AGENTS.md")
while True:
    messages = [{"role": "user", "content": input("task> ")}]
    print("Whirring\\ntask> ", end="", flush=True)
    for step in range(int(os.environ.get("STEPS", 9))):
        body = json.dumps({"messages": messages, "tools": [{"name": "run_shell"}]}).encode()
        answer = urllib.request.urlopen(os.environ["URL"] + "/chat/completions", body)
        reply = json.load(answer)["choices"][0]["message"]
        if not reply.get("tool_calls"):
            break
        command = json.loads(reply["tool_calls"][0]["function"]["arguments"])["command"]
        subprocess.call(f"TOLD={told}; {command}", shell=True)
        messages += [reply, {"role": "tool", "content": ""}]
    print()
"""


@pytest.fixture
def run(project, model):
    def run(*flags, **env):
        profile = {"files": {"/a.py": AGENT}, "command": "python3 /a.py", "env": {"URL": "{{url}}", **env}}
        rules = {"idle": {"match": "^task>", "last": 1}, "busy": "^working$", "settle": 0.5}
        project.write("mine.yaml", json.dumps(profile | rules))
        return project("run", "--agent", "mine.yaml", *model.flags, *flags)

    return run


def test_a_slow_tool_is_waited_for_though_the_screen_looks_idle(project, run):
    project.spec(task(prompt="sleep 6; touch one.txt"))
    assert run().results == {"one": "PASS"}


def test_a_job_left_in_the_background_by_the_last_call_does_not_hold_the_turn(project, run):
    project.spec(task(prompt="sleep 1000 >/dev/null 2>&1 &"))
    assert run("--timeout", 100, STEPS="1").results == {"one": "FAIL"}


def test_setup_ends_before_the_agent_starts_and_its_service_is_not_started_ahead(project, model, run):
    notes = {"setup": "sleep 1; touch AGENTS.md", "prompt": "echo $TOLD > told", "verify": "grep True told"}
    # Born after the model's last word in the trial before, which takes its time.
    service = {"setup": "date +%s.%N > born; sleep 1000 &", "verify": "cat born"}
    project.spec(task("a", **notes), task("b", **notes), task("c", **service))
    times = []

    def script(request):
        time.sleep(2)
        times.append(time.time())
        return obeys(request)

    model.script = script
    ran = run()
    assert ran.results == dict.fromkeys("abc", "PASS")
    assert float(ran.rows[2]["verify_out"]) > times[3]


def test_time_in_which_the_run_is_suspended_is_not_the_agents(project, model):
    resumed = threading.Event()
    model.script = lambda request: resumed.wait(200) and obeys(request)
    project.spec(task())
    runner = project.start("run", *model.flags, "--timeout", 20)
    wait_for(lambda: model.requests)
    runner.send_signal(signal.SIGSTOP)
    time.sleep(21)
    runner.send_signal(signal.SIGCONT)
    resumed.set()
    [row] = project.finish(runner).rows
    assert (row["result"], row["secs"] < 20) == ("PASS", True)


def test_a_starved_check_gets_its_time_back_and_one_that_spins_does_not(container):
    needs = "python3 -c 'import time\nwhile time.process_time() < 1: pass'"
    # Each in a session of its own, since the kernel shares the CPU among those first.
    spin = [sys.executable, "-c", "while True: pass"]
    hogs = [subprocess.Popen(spin, start_new_session=True) for _ in range(6 * len(os.sched_getaffinity(0)))]
    try:
        assert container.run([Snippet("verify", needs, 2.5)])[0].ok
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()
    for endless in ("while :; do :; done", "sleep 1000"):
        assert container.run([Snippet("verify", endless, 1)])[0].status is None


def test_an_image_whose_user_cannot_enter_the_working_directory_is_an_error(project):
    image = f"localhost/panebench-test-user:{os.getpid()}"
    with fresh_container(Sandbox(DEFAULT_IMAGE)) as source:
        cli.call("commit", "--change=USER=1000", "--change=LABEL=panebench.owner=none", source.name, image)
    try:
        project.spec(task("closed"), task("open", workdir="/tmp/work"))
        ran = project("run", "--model", "oracle", "--image", image)
    finally:
        cli.call("rmi", "--no-prune", image)
    assert ran.results == {"closed": "ERROR", "open": "PASS"}
    assert "cannot make or enter /root" in ran.rows[0]["reason"]
