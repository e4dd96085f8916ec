"""A project's own doit tasks beside the specs, as far as no trial runs."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from panebench.commands.init import CONFIG
from panebench.engine import IMPORT_LINE
from tests.project import BIN, task, wait_for


def names(ran):
    assert ran.code == 0, ran.err
    return [line.split()[0] for line in ran.out.splitlines()]


@pytest.mark.parametrize("program", ["doit", "panebench"])
def test_an_own_task_runs_once_and_touches_no_spec(mixed, program):
    mixed.write("specs/broken.yaml", "tasks: 3")
    assert mixed("notes", program=program).out == ".  notes\n"
    assert mixed("notes", program=program).out == "-- notes\n"
    assert (mixed.folder / "notes.txt").read_text() == "written\n"
    assert not (mixed.folder / "results").exists()


def test_debug_needs_no_specs(project):
    project.write("dodo.py", "def task_mine(): return {'actions': ['true']}")
    assert project("run", "mine", "--debug").code == 0


def test_forget_info_and_clean_work_on_an_own_task(mixed):
    mixed.write("in.txt", "1")
    mixed.add("def task_copy(): return {'actions': ['cp in.txt out.txt'], 'file_dep': ['in.txt']}")
    mixed("copy", "notes")
    assert "up-to-date" in mixed("info", "copy").out
    mixed("forget", "copy")
    assert mixed("copy", "notes").out == ".  copy\n-- notes\n"
    assert mixed("clean", "--dry-run").code == 0 and (mixed.folder / "notes.txt").exists()
    assert "Removed " in mixed("clean").out
    assert not (mixed.folder / "notes.txt").exists()


def test_list_has_both_kinds_and_takes_doits_flags(mixed):
    assert names(mixed("list")) == ["a", "b", "notes"]
    assert "Write the notes." in mixed("list").out
    assert mixed("list", "--quiet").out == "a\nb\nnotes\n"
    assert names(mixed("list", "--all", "--repeats", "2", "a")) == ["a", "a:1", "a:2"]
    assert " -  specs/suite.yaml\n" in mixed("list", "--deps", "a").out
    assert names(mixed("list", "--tier", "easy")) == ["a"]
    assert mixed("list", "--template", "<{name}>", "b").out == "<b>\n"


def test_a_name_that_doit_cannot_take_is_escaped_in_a_subtask(mixed):
    listed = names(mixed("list", "--all", "a", "--model", "x=1,y*", "--url", "127.0.0.1:1"))
    assert listed == ["a", "a:x%3D1/1", "a:y%2A/1"]


def test_doit_config_gives_default_tasks_and_our_flags(mixed):
    mixed.add("DOIT_CONFIG = {'default_tasks': ['notes'], 'tier': 'easy', 'verbosity': 2}")
    assert mixed().out == ".  notes\n"
    assert names(mixed("list")) == ["a", "notes"]


def test_an_own_task_keeps_its_parameters_and_variables(mixed):
    mixed.add(
        "from doit import get_var\n"
        "def task_greet(): return {'actions': [f'echo {get_var(\"word\")} %(model)s'], 'verbosity': 2,\n"
        "    'params': [{'name': 'model', 'long': 'model', 'default': ''}]}"
    )
    assert mixed("greet", "--model", "mine", "word=hi").out == ".  greet\nhi mine\n"


def test_a_failed_own_task_stops_the_rest_unless_continued(mixed):
    mixed.add("def task_bad(): return {'actions': ['false']}")
    assert mixed("bad", "notes", "a").code == 1
    assert not (mixed.folder / "notes.txt").exists() and not (mixed.folder / "results").exists()
    assert mixed("bad", "notes", "--continue").code == 1
    assert (mixed.folder / "notes.txt").exists()


@pytest.mark.slow
@pytest.mark.parametrize("is_macos", [False, True])
def test_ctrl_c_ends_own_tasks_that_run_side_by_side(mixed, is_macos):
    mixed.add("import multiprocessing; multiprocessing.set_start_method('spawn')")  # as on macOS
    mixed.add(f"from panebench.host import system; system.is_macos = lambda: {is_macos}")
    mixed.add("def task_x(): return {'actions': ['touch x; sleep 1000']}")
    mixed.add("import time\ndef task_y(): return {'actions': ['touch y', lambda: time.sleep(1000)]}")
    run = mixed.start("x", "y", "-n", "2")
    wait_for(lambda: (mixed.folder / "x").exists() and (mixed.folder / "y").exists())
    os.killpg(run.pid, signal.SIGINT)
    assert mixed.finish(run, 60).code == 130


def test_an_ignored_spec_is_skipped_until_it_is_forgotten(mixed):
    assert mixed("ignore", "a").out == "ignoring a\n"
    assert names(mixed("list", "--status")) == ["I", "R", "R"]
    assert (mixed("a").out, mixed("a", "--min-pass", "0.5").code) == ("!! a\n", 1)
    assert mixed("run", "--dry-run").out.splitlines()[-2] == "1 of 1 trial would run."
    mixed("forget", "a")
    assert names(mixed("list", "--status")) == ["R", "R", "R"]


def test_single_trials_cannot_be_ignored(mixed):
    ran = mixed("ignore", "a:1")
    assert (ran.code, "Ignore all of a" in ran.err) == (3, True)


def test_a_spec_may_have_the_name_of_a_command_or_of_an_own_task(mixed):
    mixed.spec(task("list"), task("notes"))
    assert names(mixed("list")) == ["list", "spec-notes", "notes"]
    assert mixed("run", "list", "--dry-run").out.splitlines()[-2] == "1 of 1 trial would run."


def test_an_own_task_called_report_keeps_its_name_under_doit(mixed):
    mixed.add("def task_report(): return {'actions': ['true']}")
    assert mixed("report").out == ".  report\n"
    assert "usage: report" in mixed("report", program="panebench").err


@pytest.mark.parametrize(
    ("code", "arguments", "words"),
    [
        ("", ["ntes"], 'Did you mean "notes"?'),
        ("", ["run", "a:3", "--dry-run"], 'a has no trial "3"'),
        ("", ["run", "-r", "jsn"], "jsn"),
        ("def task_x(): return {'actions': [], 'task_dep': ['c']}", ["x"], "'c' does not exist"),
        ("raise ValueError('oops')", ["list"], "ValueError: oops"),
    ],
)
def test_a_mistake_gets_a_short_error(mixed, code, arguments, words):
    mixed.add(code)
    ran = mixed(*arguments)
    assert (ran.code, words in ran.err, len(ran.err) < 400) == (3, True, True), ran.err


@pytest.mark.slow
def test_tabcompletion_completes_tasks_and_our_flags(mixed):
    script = mixed("tabcompletion").out
    assert "audit" in script
    ask = (
        "_get_comp_words_by_ref() { words=(doit run n); cword=2; cur=n; prev=run; }\n"
        "__ltrim_colon_completions() { :; }\n"
        'COMP_WORDS=(doit run n); COMP_CWORD=2; _doit; echo "${COMPREPLY[@]}"'
    )
    offered = subprocess.check_output(
        ["bash", "-c", script + ask], text=True, cwd=mixed.folder, env=mixed.env
    )
    assert offered.split() == ["notes"]
    assert "--min-pass" in mixed("tabcompletion", "--shell", "zsh").out


@pytest.fixture
def theirs(project):
    """A doit project that has never heard of us."""
    shutil.rmtree(project.folder / "specs")
    (project.folder / "doit.cfg").unlink()
    project.write("dodo.py", "def task_mine(): return {'actions': ['true']}\n")
    return project


def test_init_in_a_doit_project_breaks_nothing_and_says_what_to_add(theirs):
    dodo = (theirs.folder / "dodo.py").read_text()
    said = theirs("init", program="panebench").out
    assert (theirs.folder / "dodo.py").read_text() == dodo
    assert (theirs().out, names(theirs("list"))) == (".  mine\n", ["mine"])
    assert json.loads(theirs("-r", "json").out)["tasks"][0]["result"] == "success"
    assert IMPORT_LINE in theirs("--model", "oracle").err
    [line] = [line for line in said.splitlines() if line.startswith("from ")]
    theirs.write("dodo.py", f"{dodo}{line}\n")
    assert {"mine", "shell-easy"} < set(names(theirs("list")))


def test_init_leaves_their_configuration_and_gives_the_lines_for_it(theirs):
    theirs.write("doit.cfg", "[GLOBAL]\nverbosity = 2\n")
    said = theirs("init", program="panebench").out
    assert (theirs.folder / "doit.cfg").read_text() == "[GLOBAL]\nverbosity = 2\n"
    assert CONFIG.partition("\n")[2] in said
    assert theirs().out == ".  mine\n"


def test_init_writes_no_configuration_that_their_doit_could_not_load(theirs):
    other = theirs.write("bin/doit", "#!/bin/sh\n")
    other.chmod(0o755)
    theirs.env["PATH"] = f"{other.parent}:{BIN}"
    assert "can import panebench" in theirs("init", program="panebench").out
    assert not (theirs.folder / "doit.cfg").exists()


def test_a_flag_for_trials_is_refused_if_the_default_tasks_have_none(mixed):
    mixed.add("DOIT_CONFIG = {'default_tasks': ['notes']}")
    ran = mixed("run", "--model", "oracle")
    assert (ran.code, "Write `run trials`" in ran.err) == (3, True)
    assert mixed("run", "trials", "--model", "oracle").results == {"a": "PASS", "b": "PASS"}
    assert not (mixed.folder / "notes.txt").exists()
