"""An agent that runs inside the container. It is the one that the manual builds, taken from the page."""

import json
import re
import time
from functools import partial
from types import SimpleNamespace

import pytest

from panebench.agents.agent import load_agent
from panebench.agents.profile_fields import context_values, fill_with_context
from panebench.terminal.screen import NotReady, Pattern, Screen, ScreenRules
from panebench.trials.agent_start import explain_failed_start
from tests import manual
from tests.project import leftovers_of, task
from tests.scripted_model import obeys, prompt_of
from tests.small_agent import install

AGENT, PROFILE = (manual.files("test-your-agent")[name] for name in ("mine/agent.py", "mine/mine.yaml"))


@pytest.fixture
def run(project, model):
    """The profile lies in the project's root, so the suite and the store are inside its mount."""
    project.write("agent.py", AGENT)
    project.write("mine.yaml", PROFILE + "settle: 0.5\nstartup: 180\n")
    return lambda *flags: project("run", "--agent", "mine.yaml", *model.flags, *flags)


@pytest.mark.parametrize(
    ("idle", "is_dead", "is_shown", "blames_space"),
    [("^> $", False, True, True), ("^ready$", False, True, False), ("^> $", True, False, False)],
)
def test_an_agent_that_never_came_up_shows_the_pattern_that_did_not_match(
    idle, is_dead, is_shown, blames_space
):
    agent = SimpleNamespace(profile=SimpleNamespace(portable=""))
    trial = SimpleNamespace(agent=agent, parts=SimpleNamespace(agent_image=""))
    error = NotReady("is not ready", Screen((">",), dead=is_dead))
    told = str(explain_failed_start(trial, None, ScreenRules(Pattern(re.compile(idle))), error))
    assert (f"'{idle}' did not match" in told, "no trailing spaces" in told) == (is_shown, blames_space)


def test_editing_a_harness_file_reruns_and_editing_another_does_not(project, model):
    install(project.folder)
    project.spec(task())
    run = partial(project, "run", "--agent", "small/mine.yaml", *model.flags)
    first = run()
    assert (first.results, first.fresh) == ({"one": "PASS"}, ["one"])
    project.write("small/notes.txt", "not part of the agent")
    assert run().fresh == []
    agent = project.folder / "small/agent.py"
    agent.write_text(agent.read_text().replace("getoutput(command)", '"it did not run"'))
    assert run().results == {"one": "FAIL"}


@pytest.mark.slow
def test_an_agent_in_the_container_is_shut_in_watched_and_stopped_for_verify(project, model, run):
    def script(request):
        time.sleep(2 if len(request["messages"]) == 1 and "silent" in prompt_of(request) else 0)
        return obeys(request)

    model.script = script
    key = project.env["OPENAI_API_KEY"] = "sk-only-for-the-server"
    project.write("results/earlier.txt", "an earlier result")
    files = 'files:\n  ~/.mine/{{model}}.conf: "it\'s $HOME `id` {{model}}"\n'
    profile = (project.folder / "mine.yaml").read_text()
    project.write("mine.yaml", profile.replace("env:\n", files + "env:\n  ODD: a 'b' $c\n"))
    looks_idle = 'print("task>" if "silent" in str(messages) else "working...")'
    project.write("agent.py", AGENT.replace('print("working...")', looks_idle))
    project.spec(
        task(
            "sees-no-suite-store-network-or-key",
            prompt="find /opt/mine -type f > files; ls /sys/class/net > devices; "
            "cat /proc/[0-9]*/environ > variables; touch /opt/mine/written",
            verify=[
                "grep -qx /opt/mine/agent.py files",
                "! grep -E '/(specs|results)/' files",
                'test "$(cat devices)" = lo',
                "grep -qa BASE_URL variables",
                f"! grep -a {key} variables",
            ],
        ),
        task(
            "stopped-and-its-service-lives",
            prompt="while :; do touch beat; sleep 0.1; done >/dev/null 2>&1 &",
            verify=[
                "ps -o stat= -p \"$(pgrep -f '^python3 /opt/mine/agent')\" | grep -q T",
                "rm -f beat; until test -f beat; do sleep 0.1; done",
            ],
        ),
        task(
            "files-and-variables-are-text",
            prompt="printenv ODD > odd",
            verify=[
                "grep -qxF \"it's \"'$HOME `id` scripted' .mine/scripted.conf",
                "grep -qxF \"a 'b' \"'$c' odd",
            ],
        ),
        task("silent"),  # its model is, while its screen looks idle
        task("crash", prompt="kill -9 $PPID"),
    )
    ran = run("-n", 2)
    assert (ran.code, list(ran.results.values())) == (0, ["PASS"] * 4 + ["FAIL"]), ran.out
    assert not (project.folder / "written").exists()
    assert {name.lower(): value for name, value in model.headers[0].items()}["authorization"].endswith(key)
    assert leftovers_of(ran.pid) == []


@pytest.mark.slow
def test_a_footer_that_changed_is_an_error_that_shows_the_screen_and_names_probe(project, run):
    project.write("agent.py", AGENT.replace("task> ", "your wish? "))
    project.write("mine.yaml", PROFILE + "startup: 4\n")
    project.spec(task())
    ran = run()
    assert (ran.code, ran.results, project.stored()) == (2, {"one": "ERROR"}, [])
    assert "| your wish?" in ran.out
    assert "panebench probe" in ran.out


@pytest.mark.slow
def test_so_is_a_footer_that_changes_after_the_turn(project, run):
    project.write("agent.py", AGENT + '    input("anything else? ")\n')
    project.spec(task(verify="false"))
    ran = run("--timeout", "5")
    assert ran.results == {"one": "ERROR"}
    assert "| anything else?" in ran.out
    assert "panebench probe" in ran.out


def test_a_mount_with_no_harness_is_refused_before_anything_runs(project, model, run):
    project.write("mine.yaml", PROFILE.replace("harness: agent.py\n", ""))
    project.spec(task())
    ran = run()
    assert (ran.code, model.requests) == (3, [])
    assert "mine.yaml:2: no harness file" in ran.err


@pytest.mark.parametrize(
    ("length", "window", "reply"), [(0, "", ""), (32768, "32768", "4096"), (200000, "200000", "")]
)
def test_the_shipped_agents_get_the_length_and_keep_their_own_limits_without_one(length, window, reply):
    values = {"model": "m", "url": "u", **context_values(length)}
    env = load_agent("claude-code").profile.env
    assert fill_with_context(env["CLAUDE_CODE_MAX_CONTEXT_TOKENS"], values) == window
    assert fill_with_context(env["CLAUDE_CODE_MAX_OUTPUT_TOKENS"], values) == reply
    settings = fill_with_context(load_agent("pi").profile.files["/tmp/.pi/models.json"], values)
    (model,) = json.loads(settings)["providers"]["gateway"]["models"]
    assert model.get("contextWindow", 0) == length


@pytest.mark.parametrize(("length", "result"), [(8192, "PASS"), (4096, "ERROR")])
def test_a_context_that_is_too_short_for_the_agent_is_no_grade(project, model, length, result):
    install(project.folder)
    profile = project.folder / "small/mine.yaml"
    profile.write_text(profile.read_text() + "min_context: 8000\nenv: {WINDOW: '{{context}}'}\n")
    model.pages["/props"] = {"default_generation_settings": {"n_ctx": length}}
    project.spec(task(prompt="echo $WINDOW > told", verify=f"grep -x {length} told"))
    (row,) = project("run", "--agent", profile, *model.flags).rows
    assert row["result"] == result
    assert result == "PASS" or "needs a context of 8000 tokens, and scripted has 4096" in row["reason"]
