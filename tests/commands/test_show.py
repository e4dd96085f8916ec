"""`show`, on trials that really ran."""

import json
import re
import shlex

import pytest

from tests import small_agent
from tests.every_api import APIS, COMMANDS, run_every_api
from tests.in_process import InProcessProject
from tests.private_tmux import PrivateTmux
from tests.project import BIN, Project, task, wait_for
from tests.scripted_model import ScriptedModel


@pytest.fixture(scope="module")
def really_ran(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("show"))
    small_agent.install(project.folder)
    assert set(run_every_api(project).results.values()) == {"PASS"}
    yield project
    project.close()


@pytest.fixture
def shared(really_ran, tmp_path):
    """The same folder, with commands that run in this process."""
    project = InProcessProject(tmp_path / "project")
    project.folder = really_ran.folder
    yield project
    project.close()


@pytest.fixture
def small(project):
    small_agent.install(project.folder)
    return project


def follow_the_hint(project, ran):
    (hint,) = re.findall(r"^Next, see why .*?: (.*)$", ran.out, re.MULTILINE)
    program, *words = shlex.split(hint)
    shown = project(*words, program=program)
    assert shown.code == 0, shown.err
    return hint, shown.out


@pytest.mark.slow
@pytest.mark.parametrize("api", APIS)
def test_each_api_gives_the_same_story_and_trajectory(shared, api):
    shown = shared("show", api).out
    assert f"Prompt\n  > {api} please\n" in shown
    assert (
        "Call 1\n  thinks  Two commands will do.\n  says    Let me look.\n"
        f"  runs    {COMMANDS[0]}\n          │ first 42\n  runs    {COMMANDS[1]}\n          │ second\n\n"
        "Call 2\n  says    All done.\n"
    ) in shown
    system, prompt, work, end = json.loads(shared("show", api, "--atif").out)["steps"]
    assert [step["message"] for step in (system, prompt, end)] == ["Be brief.", f"{api} please", "All done."]
    results = {one["source_call_id"]: one["content"] for one in work["observation"]["results"]}
    assert [(call["arguments"]["command"], results[call["tool_call_id"]]) for call in work["tool_calls"]] == [
        (COMMANDS[0], "first 42"),
        (COMMANDS[1], "second"),
    ]
    assert work["metrics"]["prompt_tokens"] == 10


@pytest.mark.slow
def test_only_a_terminal_gets_colour(shared):
    assert "\x1b" not in shared("show", "chat").out
    with PrivateTmux() as tmux:
        pane = tmux.window(
            "-c", shared.folder, f"env -u NO_COLOR {BIN}/panebench show chat; cat", size=(100, 60)
        )
        wait_for(lambda: "Checks" in tmux.screen(pane))
        assert re.search(r"\x1b\[32mPASS", tmux("capture-pane", "-p", "-e", "-t", pane))


def test_a_failed_run_names_the_command_that_shows_its_steps(small, model):
    steps = [
        {"prompt": "echo {{word}} > a", "verify": [{"file": "a"}]},
        {"prompt": r"printf '\033[2J[red]x'", "verify": [{"file": "b"}]},
    ]
    small.spec({"id": "steps", "vary": {"word": ["amber"]}, "steps": steps}, name="steps")
    flags = ("--agent", "small/mine.yaml", "--results", "my store", *model.flags)
    hint, shown = follow_the_hint(small, small("run", "steps", *flags))
    assert hint == "doit show --results 'my store' steps"
    assert re.search(
        r"Prompt 1\n  > echo amber > a\n.*Call 2.*Prompt 2.*Call 3.*│ ␛\[2J\[red\]x", shown, re.DOTALL
    )
    assert "Checks\n  holds   file: a\n\nPrompt 2" in shown
    assert "Files\n  added   /root/a\n    @@ -0,0 +1,1 @@\n    +amber\n\nChecks\n  fails   file: b\n" in shown
    assert small("show", "steps", *flags).err == ""
    assert "would not reuse this trial" in small("show", "steps", *flags, "--timeout", "9").err
    assert small("show", "steps", *flags[:4], "--model", "oracle").code == 3


@pytest.mark.slow
def test_an_error_shows_its_last_screen(really_ran, shared, model):
    shared.write("small/locked.yaml", "extends: mine.yaml\ncommand: echo Please log in first\n")
    ran = really_ran(
        "run", "chat", "--agent", "small/locked.yaml", "--results", "locked", "--out", "a.json", *model.flags
    )
    hint, shown = follow_the_hint(shared, ran)
    assert hint.endswith(ran.rows[0]["trial"])
    assert "never came up" in shown and "Last screen\n  │ Please log in first\n" in shown


def test_a_pair_shows_where_it_parted(small):
    small.spec(task("pair"), name="pair")
    with ScriptedModel(small_agent.writes_it_as_text) as model:
        flags = (*small_agent.BOTH, "--decide", "--max-trials", "2", *model.flags)
        small("run", "pair", *flags, program="panebench")
    shown = small("show", "pair").out
    assert shown.startswith("pair  FAIL")
    assert re.search(
        r"Beside rescuer · scripted  PASS, trial \w+\n  They first differ at call 2: the requests differ",
        shown,
    )
    assert "This trial made no further call.\n  The other, call 2:\n  says    Done." in shown
    assert "Call 1  shared reply" in small("show", "pair:rescuer").out
