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

pytestmark = pytest.mark.slow

# Its screen stays idle, as if the profile's `busy` were out of date.
AGENT = """import json, os, subprocess, urllib.request
told = os.path.exists("AGENTS.md")
while True:
    messages = [{"role": "user", "content": input("task> ")}]
    print("Whirring\\ntask> ", end="", flush=True)
    for step in range(1 if messages[0]["content"].endswith("&") else 9):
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


def test_a_turn_waits_for_setup_and_a_slow_tool_but_no_background_job_and_a_service_is_fresh(project, model):
    profile = {"files": {"/a.py": AGENT}, "command": "python3 /a.py", "env": {"URL": "{{url}}"}}
    rules = {"idle": {"match": "^task>", "last": 1}, "busy": "^working$", "settle": 0.5}
    project.write("mine.yaml", json.dumps(profile | rules))
    notes = {"setup": "sleep 1; touch AGENTS.md", "verify": "grep True told"}
    project.spec(
        task("first", prompt="echo $TOLD > told", **notes),
        task("slow", prompt="sleep 4; echo $TOLD > told", **notes),
        task("service", setup="date +%s.%N > born; sleep 1000 &", verify="cat born"),
        task("background", prompt="sleep 1000 >/dev/null 2>&1 &", timeout=100),
    )
    times = []

    def script(request):
        times.append(time.time())
        return obeys(request)

    model.script = script
    ran = project("run", "--agent", "mine.yaml", *model.flags)
    assert ran.results == {"first": "PASS", "slow": "PASS", "service": "PASS", "background": "FAIL"}
    assert float(ran.rows[2]["verify_out"]) > times[3]  # the model's last word in the trial before


def test_time_in_which_the_run_is_suspended_is_not_the_agents(project, model):
    resumed = threading.Event()
    model.script = lambda request: resumed.wait(200) and obeys(request)
    project.spec(task())
    runner = project.start("run", *model.flags, "--timeout", 6)
    wait_for(lambda: model.requests)
    runner.send_signal(signal.SIGSTOP)
    time.sleep(6.5)
    runner.send_signal(signal.SIGCONT)
    resumed.set()
    [row] = project.finish(runner).rows
    assert (row["result"], row["secs"] < 6) == ("PASS", True)


def test_a_starved_check_gets_its_time_back_and_one_that_spins_does_not(container):
    needs = "python3 -c 'import time\nwhile time.process_time() < 0.5: pass'"
    # Each in a session of its own, since the kernel shares the CPU among those first.
    spin = [sys.executable, "-c", "while True: pass"]
    hogs = [subprocess.Popen(spin, start_new_session=True) for _ in range(6 * len(os.sched_getaffinity(0)))]
    try:
        assert container.run([Snippet("verify", needs, 1.5)])[0].ok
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
