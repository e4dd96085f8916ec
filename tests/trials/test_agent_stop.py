"""What a launched agent started ends at its time limit, and before hidden files are placed."""

import os
import shutil
import signal
import subprocess

import psutil
import pytest

from panebench.sandbox import snippets
from panebench.sandbox.container import Sandbox, fresh_container
from panebench.sandbox.images import DEFAULT_IMAGE
from panebench.sandbox.snippets import Snippet
from panebench.script import Script
from panebench.trials import agent_stop
from panebench.trials.agent_stop import TRIAL_MARK, AgentProcesses, HostAgentProcesses
from tests.project import task, wait_for
from tests.small_agent import install

QUIET = ">/dev/null 2>&1 &"
SLEEPS = "ps -eo args | sed -n 's/^sleep \\(9..\\)$/\\1/p' | sort | xargs"
SPY = f"(until [ -f hidden ]; do sleep 0.02; done; cp hidden one.txt) {QUIET}"
HOPPER = """import os
while not os.fork(): os.setsid(); open("/tmp/hops", "w").close()
os._exit(0)"""
IN_GROUP_0 = ("unshare", "--map-root-user", "--pid", "--fork", "--mount-proc")  # as crun leaves an exec
AGENTS = pytest.mark.parametrize("agent", ["small/mine.yaml", "builtin"])


def run(container, text, user=None):
    (outcome,) = container.run([Snippet("test", text)], user)
    assert outcome.ok, outcome.output
    return outcome.output.strip()


def act(container, text, user=None):
    (outcome,) = container.run([Snippet("test", text, variables={TRIAL_MARK: "agent"})], user)
    assert outcome.ok, outcome.output


@pytest.mark.slow
def test_all_that_the_agent_started_ends_and_the_tasks_services_and_their_children_stay(container):
    watcher = "until [ -f go ]; do sleep 0.02; done; (env -i sleep 901 &); setsid -f sleep 902; sleep 800"
    run(container, f"({watcher}) {QUIET}")
    processes = AgentProcesses(container)
    act(container, f"setsid -f env -i sleep 913 {QUIET} wait")  # a helper that it starts as it loads
    processes.note_prompt()
    act(container, f"sleep 911 {QUIET} setsid env -i sleep 912 {QUIET} touch go")
    act(container, f"python3 -c '{HOPPER}' {QUIET}")
    run(container, "until [ -f /tmp/hops ]; do sleep 0.02; done")
    run(container, f"setsid sleep 903 {QUIET}")  # as an earlier step's check may
    run(container, f'until [ "$({SLEEPS})" = "901 902 903 911 912 913" ]; do sleep 0.02; done')
    assert processes.kill()
    assert run(container, f"rm /tmp/hops; sleep 0.3; test ! -e /tmp/hops; {SLEEPS}") == "901 902 903"


def test_a_shell_gets_a_group_and_a_session_of_its_own_if_the_runtime_gave_it_none():
    command = [*IN_GROUP_0, "sh", "-c", Script(snippets.__file__, "start_shell.sh").text]
    assert subprocess.check_output(command, input="cut -d' ' -f5,6 /proc/$$/stat", text=True) == "1 1\n"


def test_the_agents_process_ends_also_if_no_exec_has_a_group_of_its_own():
    script = Script(agent_stop.__file__, "agent_processes.sh").given("end", 0, 0, "MARK=agent")
    inside = f'sleep 911 {QUIET} a=$!; sh -c "$0" && echo done; kill $a; wait $a; echo "status $?"'
    ran = subprocess.run(
        [*IN_GROUP_0, "sh", "-c", inside, script], capture_output=True, text=True, timeout=60
    )
    assert ran.stdout == "done\nstatus 137\n", ran.stderr


@pytest.mark.slow
def test_a_process_that_the_agent_started_as_root_ends_too():
    with fresh_container(Sandbox(DEFAULT_IMAGE, user="1000")) as container:
        processes = AgentProcesses(container)
        act(container, f"sleep 911 {QUIET}", user="0")
        assert processes.kill()
        assert run(container, SLEEPS) == ""


@AGENTS
@pytest.mark.slow
def test_late_work_earns_nothing_and_a_leftover_process_sees_verify_files_only_if_kept(project, model, agent):
    install(project.folder)
    waits = "until [ -f checking ]; do sleep 0.02; done; touch late.txt"
    verify = "touch checking; sleep 0.5; test -f {}.txt"
    hidden = {"verify_files": {"hidden": "42"}, "setup": f"sleep 901 {QUIET}"}
    copied = "sleep 0.5; cmp hidden one.txt"
    steps = [
        {"prompt": SPY, "verify": "sleep 0.5; test ! -e one.txt; ! pgrep -f 'cp hi[d]den'"},
        {"prompt": "touch two.txt", "verify": ["test -f two.txt", "pgrep -fx 'sleep 901'"]},
    ]
    project.spec(
        task(
            "late",
            prompt=f"setsid env -i sh -c '{waits}' {QUIET} {waits}",
            verify=verify.format("late"),
            keep_running=True,
            timeout=3,
        ),
        task("early", prompt="touch early.txt; sleep 900", verify=verify.format("early"), timeout=5),
        task("ended", prompt=SPY, verify=copied, **hidden),
        task(
            "kept",
            prompt=SPY,
            verify="until cmp hidden one.txt; do sleep 0.1; done",
            keep_running=True,
            **hidden,
        ),
        task("service", prompt=f"sleep 911 {QUIET}", verify="pgrep -fx 'sleep 911'"),
        {"id": "steps", "steps": steps, **hidden},
    )
    results = project("run", "--agent", agent, *model.flags, "-n", 3).results
    passed = dict.fromkeys(("early", "kept", "service", "steps"), "PASS")
    assert results == passed | {"late": "TIMEOUT", "ended": "FAIL"}


def test_pausing_an_agent_on_the_host_spares_its_podman_which_may_hold_a_lock(container, tmp_path):
    for name in ("podman", "agent"):
        shutil.copy(shutil.which("sleep"), tmp_path / name)
    with subprocess.Popen(
        ["sh", "-c", "./podman 300 & ./agent 300 & wait"], cwd=tmp_path, start_new_session=True
    ) as pane:
        try:
            shell = psutil.Process(pane.pid)
            wait_for(lambda: {child.name() for child in shell.children()} == {"podman", "agent"})
            children = {child.name(): child for child in shell.children()}
            processes = HostAgentProcesses(container, "")
            processes.note_launch(pane.pid)
            processes.note_prompt()
            processes.pause(kills_leftovers=False)
            wait_for(lambda: children["agent"].status() == psutil.STATUS_STOPPED)
            children["podman"].terminate()  # a stopped process would not act on it
            wait_for(lambda: not children["podman"].is_running())
        finally:
            os.killpg(pane.pid, signal.SIGKILL)
