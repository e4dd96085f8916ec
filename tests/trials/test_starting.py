"""An agent that runs inside the container. It is the one that the manual builds, taken from the page."""

import re
import time

import pytest

from tests.project import CHECKOUT, leftovers_of, task
from tests.scripted_model import obeys

pytestmark = pytest.mark.rig

AGENT, PROFILE = (
    re.search(rf"^```{language}\n(.*?)^```$", (CHECKOUT / "docs/profiles.md").read_text(), re.S | re.M)[1]
    for language in ("python", "yaml")
)


@pytest.fixture
def run(project, model):
    """The profile lies in the project's root, so the suite and the store are inside its mount."""
    project.write("agent.py", AGENT)
    project.write("mine.yaml", PROFILE + "settle: 0.5\nstartup: 180\n")
    return lambda *flags: project("run", "--agent", "mine.yaml", *model.flags, *flags)


def test_editing_a_harness_file_reruns_and_editing_another_does_not(project, run):
    project.spec(task())
    first = run()
    assert (first.results, first.fresh) == ({"one": "PASS"}, ["one"])
    assert leftovers_of(first.pid) == []
    project.write("notes.txt", "not part of the agent")
    assert run().fresh == []
    project.write("agent.py", AGENT.replace("subprocess.getoutput(command)", '"it did not run"'))
    assert run().results == {"one": "FAIL"}


def test_the_agent_sees_no_suite_store_network_or_key_and_cannot_write_its_mount(project, model, run):
    key = project.env["OPENAI_API_KEY"] = "sk-only-for-the-server"
    project.write("results/earlier.txt", "an earlier result")
    look = (
        "find /opt/mine -type f > files; ls /sys/class/net > devices; "
        "cat /proc/[0-9]*/environ > variables; touch /opt/mine/written"
    )
    checks = [
        "grep -qx /opt/mine/agent.py files",
        "! grep -E '/(specs|results)/' files",
        'test "$(cat devices)" = lo',
        "grep -qa BASE_URL variables",
        f"! grep -a {key} variables",
    ]
    project.spec(task(prompt=look, verify=checks))
    ran = run()
    assert ran.results == {"one": "PASS"}, ran.out
    assert not (project.folder / "written").exists()
    assert {name.lower(): value for name, value in model.headers[0].items()}["authorization"].endswith(key)


def test_the_agent_is_stopped_for_verify_and_its_service_lives(project, run):
    checks = [
        "ps -o stat= -p \"$(pgrep -f '^python3 /opt/mine/agent')\" | grep -q T",
        "rm -f beat; until test -f beat; do sleep 0.1; done",
    ]
    project.spec(task(prompt="while :; do touch beat; sleep 0.1; done >/dev/null 2>&1 &", verify=checks))
    ran = run()
    assert ran.results == {"one": "PASS"}, ran.out


def test_a_crash_in_the_turn_is_a_fail(project, run):
    project.spec(task(prompt="kill -9 $PPID"))
    ran = run()
    assert (ran.code, ran.results) == (0, {"one": "FAIL"})


def test_a_silent_model_does_not_end_the_turn_though_the_screen_looks_idle(project, model, run):
    def slow(request):
        time.sleep(3 if len(request["messages"]) == 1 else 0)
        return obeys(request)

    model.script = slow
    project.write("agent.py", AGENT.replace('print("working...")', 'print("task>")'))
    project.spec(task())
    assert run().results == {"one": "PASS"}


def test_files_and_variables_arrive_as_text(project, run):
    files = 'files:\n  ~/.mine/{{model}}.conf: "it\'s $HOME `id` {{model}}"\n'
    project.write("mine.yaml", PROFILE.replace("env:\n", files + "env:\n  ODD: a 'b' $c\n"))
    checks = ["grep -qxF \"it's \"'$HOME `id` scripted' .mine/scripted.conf", "grep -qxF \"a 'b' \"'$c' odd"]
    project.spec(task(prompt="printenv ODD > odd", verify=checks))
    ran = run()
    assert ran.results == {"one": "PASS"}, ran.out


def test_a_footer_that_changed_is_an_error_that_shows_the_screen_and_names_probe(project, run):
    project.write("agent.py", AGENT.replace("task> ", "your wish? "))
    project.write("mine.yaml", PROFILE + "startup: 20\n")
    project.spec(task())
    ran = run()
    assert (ran.code, ran.results, project.stored()) == (2, {"one": "ERROR"}, [])
    assert "| your wish?" in ran.out
    assert "panebench probe" in ran.out


def test_so_is_a_footer_that_changes_after_the_turn(project, run):
    project.write("agent.py", AGENT + '    input("anything else? ")\n')
    project.spec(task(verify="false"))
    ran = run("--timeout", "15")
    assert ran.results == {"one": "ERROR"}
    assert "| anything else?" in ran.out
    assert "panebench probe" in ran.out


def test_a_mount_with_no_harness_is_refused_before_anything_runs(project, model, run):
    project.write("mine.yaml", PROFILE.replace("harness: agent.py\n", ""))
    project.spec(task())
    ran = run()
    assert (ran.code, model.requests) == (3, [])
    assert "mine.yaml:1: no harness file" in ran.err
