"""Own tasks, builds and trials in one run."""

import json

from tests.project import task

AGENT = """
build: mkdir -p out && cp src/agent.sh out/ && echo built >> builds.log
harness: src
mount: out:/opt/agent
command: sh /opt/agent/agent.sh
idle: '^ready>'
busy: '^working$'
"""
SQLITE_REPORTER = """
import sqlite3, doit.reporter
class Reporter(doit.reporter.ConsoleReporter):
    def initialize(self, tasks, selected):
        self.database = sqlite3.connect(":memory:")
    def execute_task(self, task):
        self.write(self.database.execute("select ? || ' '", [task.name]).fetchone()[0])
    get_status = add_success = execute_task
DOIT_CONFIG = {"reporter": Reporter}
"""


def test_a_task_that_depends_on_a_spec_runs_after_it_and_only_that_spec_runs(mixed):
    mixed.add("def task_after(): return {'actions': ['cat results/run-*.json > seen'], 'task_dep': ['a']}")
    ran = mixed("after", "--repeats", "2", "-n", "2")
    assert (ran.code, ran.fresh, len(mixed.stored())) == (0, ["a", "a"], 2)
    assert json.loads((mixed.folder / "seen").read_text()) == ran.record
    assert mixed("after", "--repeats", "2").fresh == []
    mixed("clean", "--clean-all", "--forget")
    mixed("clean", "a")
    assert len(mixed.stored()) == 2
    mixed("forget", "a:2", "--repeats", "2")
    assert [row["cached"] for row in mixed("a", "--repeats", "2").rows] == [True, False]


def test_to_the_json_reporter_a_fail_succeeds_and_an_error_fails(mixed):
    mixed.spec(task("a", solution="true"), task("b", setup="exit 1"))
    mixed.add("def task_after(): return {'actions': ['true'], 'task_dep': ['b']}")

    def outcomes():
        ran = mixed("run", "-r", "json", "--continue")
        assert ran.code == 2 and "0/1 passed" in ran.err
        return {one["name"]: one["result"] for one in json.loads(ran.out)["tasks"]}

    assert {
        "a:1": "success",
        "b:1": "fail",
        "notes": "success",
        "after": "fail",
    }.items() <= outcomes().items()
    assert {"a:1": "up-to-date", "a": "up-to-date", "b:1": "fail"}.items() <= outcomes().items()


def test_a_reporter_of_the_projects_own_is_called_on_the_thread_that_made_it(mixed):
    mixed.add(SQLITE_REPORTER)
    mixed.outcomes = {"a": "PASS", "b": "PASS"}
    ran = mixed("a", "b", "-n", "2")
    assert (ran.code, ran.out.count("@attempt:a:1 ")) == (0, 3), ran.err


def test_verbosity_2_shows_what_the_checks_said(mixed):
    mixed.spec(task("a", verify="echo one; echo two"))
    assert "  checks: one\n    two\n" in mixed("a", "-v", "2").out


def test_a_task_named_before_a_spec_runs_before_its_key_is_made(mixed):
    mixed("a")
    mixed.add("def task_edit(): return {'actions': ['sed -i s/test.-f/test\\\\ -d/ specs/suite.yaml']}")
    assert mixed("edit", "a").results == {"a": "FAIL"}


def test_a_failed_gate_stops_the_tasks_after_it(mixed):
    mixed.spec(task("a", solution="true"))
    mixed.add("def task_ship(): return {'actions': ['touch shipped'], 'task_dep': ['trials']}")
    assert mixed("ship", "--min-pass", "1").code == 1
    assert not (mixed.folder / "shipped").exists()


def test_a_task_can_take_a_trials_row_with_getargs(mixed):
    mixed.add(
        "def task_tell(): return {'actions': ['echo %(got)s > told'], 'getargs': {'got': ('a:1', 'result')}}"
    )
    assert mixed("tell", "--single").code == 0
    assert (mixed.folder / "told").read_text() == "PASS\n"


def test_a_teardown_waits_for_the_trials_also_with_n(mixed):
    mixed.add("def task_serve(): return {'actions': ['true'], 'teardown': ['ls results/trials > seen']}")
    assert mixed("serve", "a", "-n", "2").code == 0
    assert (mixed.folder / "seen").read_text().split() == [mixed.stored()[0].name]


def test_an_edit_builds_and_reruns_and_going_back_runs_nothing(project, model):
    project.spec(task())
    project.write("agent/mine.yaml", AGENT)

    project.outcomes = lambda trial: (trial.agent.mounts[0][0] / "agent.sh").read_text()  # what was built

    def run(source):
        project.write("agent/src/agent.sh", source)
        ran = project("--agent", "agent/mine.yaml", *model.flags)
        builds = len((project.folder / "agent/builds.log").read_text().split())
        return ran.results["one"], ran.fresh, builds

    assert run("PASS") == ("PASS", ["one"], 1)
    assert run("FAIL") == ("FAIL", ["one"], 2)
    assert run("PASS") == ("PASS", [], 2)


def test_a_build_that_fails_runs_and_stores_nothing(project, model):
    project.spec(task())
    project.write("agent/src/agent.sh", "")
    project.write("agent/mine.yaml", AGENT.replace("mkdir", "echo no semicolon; exit 7; mkdir"))
    ran = project("--agent", "agent/mine.yaml", *model.flags)
    assert (ran.code, "no semicolon" in ran.err) == (2, True)
    assert not (project.folder / "results").exists()
