"""Runs that are stopped, killed, or not alone."""

import os
import signal
import threading

import pytest

from tests.project import containers_of, leftovers_of, task, wait_for
from tests.scripted_model import obeys, prompt_of


@pytest.fixture
def stall(model):
    """The model thinks about the task `slow` until `stall.over` is set. `stall.calls` counts such calls."""

    def script(request):
        if "slow" in prompt_of(request):
            script.calls += 1
            script.over.wait()
        return obeys(request)

    script.calls, script.over, model.script = 0, threading.Event(), script
    yield script
    script.over.set()


@pytest.mark.parametrize(
    ("number", "code", "jobs"), [(signal.SIGINT, 130, 2), (signal.SIGTERM, 143, 1), (signal.SIGHUP, 129, 1)]
)
def test_a_signal_keeps_finished_trials_and_the_next_run_does_the_rest(project, model, number, code, jobs):
    def script(request):
        if "slow" in prompt_of(request):
            wait_for(project.stored)
            project.interrupt(number)
        return obeys(request)

    project.spec(task("quick"), task("slow"))
    model.script = script
    stopped = project("run", *model.flags, "-n", jobs)
    assert (stopped.code, stopped.results) == (code, {"quick": "PASS"})
    assert stopped.record["interrupted"]
    assert (project.leftovers(), len(project.stored())) == ([], 1)
    model.script = obeys
    again = project("run", *model.flags)
    assert (again.code, again.fresh, set(again.results.values())) == (0, ["slow"], {"PASS"})


@pytest.mark.slow
def test_ctrl_c_twice_in_mid_turn_leaves_nothing(project, model, stall):
    project.spec(task("quick"), task("slow"))
    process = project.start("run", *model.flags, "-n", 2)
    wait_for(lambda: stall.calls and project.stored())
    os.killpg(process.pid, signal.SIGINT)
    os.killpg(process.pid, signal.SIGINT)
    stopped = project.finish(process)
    assert (stopped.code, stopped.results) == (130, {"quick": "PASS"})
    assert (leftovers_of(process.pid), len(project.stored())) == ([], 1)


@pytest.mark.slow
def test_ctrl_c_while_containers_start_leaves_nothing(project, model, stall):
    project.spec(task("slow"), task("slower"), task("slowest"))
    process = project.start("run", *model.flags)
    wait_for(lambda: containers_of(process.pid))
    os.killpg(process.pid, signal.SIGINT)
    assert project.finish(process).code == 130
    assert (leftovers_of(process.pid), project.stored()) == ([], [])


@pytest.mark.slow
def test_what_a_killed_run_left_is_removed_and_what_a_live_run_owns_is_not(project, model, stall):
    project.spec(task("quick"), task("slow"), task("slow-too"))
    live = project.start("run", *model.flags, "slow-too")
    for calls, sweeper in enumerate([("clean",), ("run", *model.flags, "quick")], 2):
        killed = project.start("run", *model.flags, "quick", "slow")
        wait_for(lambda calls=calls: stall.calls == calls and project.stored())
        killed.kill()
        killed.communicate()
        owned = containers_of(live.pid)
        assert project(*sweeper).code == 0
        wait_for(lambda pid=killed.pid: not leftovers_of(pid))  # another run may be half way through them
        assert containers_of(live.pid) == owned != []
    stall.over.set()
    assert project.finish(live).results == {"slow-too": "PASS"}
    again = project("run", *model.flags)
    assert (again.code, again.fresh, set(again.results.values())) == (0, ["slow"], {"PASS"})


@pytest.mark.slow
def test_two_runs_on_one_store_pay_for_each_trial_once(project, model):
    project.spec(task("a"), task("b"))
    first, second = map(project.finish, [project.start("run", *model.flags) for _ in range(2)])
    assert (first.code, second.code) == (0, 0)
    assert [row["trial"] for row in first.rows] == [row["trial"] for row in second.rows]
    assert sorted(first.fresh + second.fresh) == ["a", "b"]
    assert len(model.requests) == 4
    assert leftovers_of(first.pid) + leftovers_of(second.pid) == []


@pytest.mark.slow
def test_a_run_whose_reader_goes_away_keeps_its_trials_and_leaves_nothing(project, model, stall):
    project.spec(task("slow"))
    process = project.start("run", *model.flags)
    wait_for(lambda: stall.calls)
    process.stdout.close()
    stall.over.set()
    assert process.stderr.read() == ""
    assert process.wait() == 128 + signal.SIGPIPE
    assert (len(project.stored()), leftovers_of(process.pid)) == (1, [])
