"""The project that quick tests use keeps its commands apart, and its snippets off the host."""

import os

from panebench.host import keys, stopping
from tests.in_process import FAULT, STOP
from tests.project import task

ORACLE = ("--model", "oracle")


def test_a_snippet_reaches_no_file_or_process_of_the_host(project, tmp_path):
    (tmp_path / "kept").write_text("mine")
    checks = [
        f"test ! -e {tmp_path}/kept",
        f"test ! -e /proc/{os.getpid()}/root{tmp_path}",
        "test ! -w /usr/bin",
        'test "$HOME" = /root && test -z "$(ls -A /root)"',
    ]
    project.spec(task(workdir=str(tmp_path), wipe=["kept"], verify=checks))
    assert project("run", *ORACLE).results == {"one": "PASS"}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["kept", "project"]


def test_outcomes_are_scripted_and_a_stop_does_not_outlast_its_command(project):
    project.spec(*map(task, "abcde"))
    project.outcomes = {"a": "FAIL", "b": FAULT, "c": {"result": "PASS", "secs": 7.0}, "d": STOP}
    stopped = project("run", *ORACLE)
    assert (stopped.code, stopped.results) == (130, {"a": "FAIL", "b": "ERROR", "c": "PASS"})
    assert (stopped.rows[2]["secs"], stopping.requested()) == (7, False)
    project.outcomes = lambda trial: "PASS"
    again = project("run", *ORACLE)
    assert (again.code, again.fresh) == (0, ["b", "d", "e"])
    assert "".join(trial.task.id for trial in project.trials) == "abcdbde"


def test_a_command_leaves_no_key_and_no_dodo_module_behind(project, model):
    project.spec(task())
    project.env["ONE_COMMANDS_KEY"] = "sk-0123456789abcdef"
    assert project("list", *model.flags, "--key-env", "ONE_COMMANDS_KEY").code == 0
    assert "ONE_COMMANDS_KEY" not in [*keys.variables(), *os.environ]
    project.write("dodo.py", "def task_mine():\n    return {'actions': ['echo ran'], 'verbosity': 2}")
    assert "ran\n" in project("run", "mine").out
