"""The runner's one loop, as each scheduler uses it."""

import json
import threading

import pytest

from tests.project import task, wait_for
from tests.repository import Repository
from tests.small_agent import BOTH, install

INTERRUPTING_REPORTER = """
import signal, doit.reporter
class Reporter(doit.reporter.ZeroReporter):
    def get_status(self, task):
        if task.name == "a":
            signal.raise_signal(signal.SIGINT)
DOIT_CONFIG = {"reporter": Reporter}
"""


@pytest.fixture(autouse=True)
def small(project):
    install(project.folder)
    project.spec(task("a"))


def only_the_rescuer_passes(trial):
    return "PASS" if trial.side.name == "rescuer" else "FAIL"


def reported(ran):
    """Return each task's result in the report of `-r json`."""
    return {one["name"]: one["result"] for one in json.loads(ran.out)["tasks"]}


@pytest.mark.parametrize("flags", [("--repeats", 2), ("--decide", "--no-share", "--max-trials", 4)])
def test_a_slow_trial_holds_up_no_other(project, model, flags):
    last_has_started = threading.Event()

    def outcome(trial):
        if trial is project.trials[0]:
            return "PASS" if last_has_started.wait(60) else "ERROR"
        if len(project.trials) == 4:
            last_has_started.set()
        return "PASS"

    project.outcomes = outcome
    ran = project("run", *BOTH, *model.flags, "-n", 2, *flags)
    assert [row["result"] for row in ran.rows] == ["PASS"] * 4


def test_drawn_trials_are_doit_tasks_and_a_task_can_depend_on_their_spec(project, model):
    dodo = (project.folder / "dodo.py").read_text()
    project.write("dodo.py", f"{dodo}\ndef task_after(): return {{'actions': ['true'], 'task_dep': ['a']}}\n")
    project.outcomes = only_the_rescuer_passes
    command = ("run", "after", *BOTH, *model.flags, "--decide", "--no-share", "-r", "json")
    trial = "a:rescuer/7"
    first = reported(project(*command))
    assert [first[name] for name in (f"@attempt:{trial}", trial, "a", "after")] == ["success"] * 4
    again = reported(project(*command))
    assert [again[name] for name in (trial, "a", "after")] == ["up-to-date", "up-to-date", "success"]


@pytest.mark.parametrize(("result", "of_copy", "mark"), [("FAIL", "up-to-date", "U"), ("ERROR", "fail", "R")])
def test_sides_with_equal_keys_share_one_trial(project, model, result, of_copy, mark):
    project.write("small/copy.yaml", "extends: mine.yaml")
    project.outcomes = {"a": result}
    flags = ("--agent", "small/mine.yaml,small/copy.yaml", *model.flags)
    tasks = reported(project("run", *flags, "-n", 2, "-r", "json"))
    (ran,) = project.trials
    other = "copy" if ran.side.name == "mine" else "mine"
    assert tasks[f"a:{other}/1"] == of_copy
    assert [line[0] for line in project("list", "--all", "--status", *flags).out.splitlines()] == [mark] * 3


def test_a_pipe_gets_the_intervals_of_decide_every_twenty_trials(project, model):
    project.outcomes = {"a": "PASS"}
    ran = project("run", *BOTH, *model.flags, "--decide", "--no-share", "--max-trials", 24)
    assert (ran.out.count("run so far"), "20 trials run so far" in ran.out) == (1, True)
    assert "╋" in ran.out and "in 10 pairs" in ran.out


@pytest.mark.parametrize("broken", ["good", "bad"])
def test_bisect_blames_no_commit_if_an_end_does_not_build(project, model, broken):
    profile = "command: agent\nidle: x\nharness: src\nbuild: test ! -s src/flaw\n"
    repository = Repository(project.folder)
    for end in ("good", "bad"):
        repository.commit({"mine.yaml": profile, "src/flaw": "yes" if end == broken else ""})
        repository.git("tag", end)
    ran = project("bisect", "good..bad", "--agent", "mine.yaml", *model.flags)
    assert (ran.code, "both ends must build" in ran.err, project.trials) == (2, True, [])


def test_a_terminal_gets_a_live_view_of_the_bar_or_the_intervals(project, model):
    project.env |= {"TTY_COMPATIBLE": "1", "TERM": "xterm", "NO_COLOR": "1"}
    project.outcomes = {"a": "PASS"}
    assert " 1/2, about 0:" in project("run", *BOTH, *model.flags).out
    ran = project("run", *BOTH, *model.flags, "--decide", "--no-share", "--max-trials", 4)
    assert "rescuer: " in ran.out and "1 trial run so far" in ran.out


def test_after_an_exception_in_one_trial_the_running_one_is_kept_and_reported(project, model):
    project.spec(task("a"), task("b"))
    both_run = threading.Barrier(2)

    def outcome(trial):
        both_run.wait(60)
        if trial.task.id == "b":
            return OSError("it broke")
        wait_for(lambda: len(list(project.folder.glob("results/partial/*.lock"))) == 1)
        return "PASS"

    project.outcomes = outcome
    ran = project("run", *model.flags, "-n", 2, "-r", "json")
    assert (ran.code, "it broke" in ran.err, len(project.stored())) == (2, True, 1)
    assert (reported(ran)["a:1"], reported(ran)["b:1"], project.leftovers()) == ("success", "fail", [])


@pytest.mark.parametrize("flags", [(), ("--decide", "--no-share", "--max-trials", 2)])
def test_ctrl_c_after_the_last_trial_does_not_cost_the_record(project, model, flags):
    dodo = (project.folder / "dodo.py").read_text()
    project.write("dodo.py", dodo + INTERRUPTING_REPORTER)
    project.outcomes = {"a": "PASS"}
    ran = project("run", *BOTH, *model.flags, *flags)
    assert (ran.code, "Record: " in ran.err) == (130, True)
