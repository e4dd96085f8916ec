"""A container's processes, as its monitor reports them."""

import time

import pytest

from panebench.errors import RigError
from panebench.sandbox import cli, monitor, snippets
from panebench.sandbox.snippets import Snippet
from panebench.sandbox.time_limit import TimeLimit
from tests.project import wait_for


def start(container, text):
    assert container.run([Snippet("start", f"({text}) >/dev/null 2>&1 &")])[0].ok


def find(container, ending):
    return wait_for(lambda: [one for one in container.processes.list() if one.command.endswith(ending)])[0]


def test_a_process_is_described_whatever_its_name_and_arguments(container):
    before, wall = container.processes.ticks_now(), time.time()
    link = r"""name=$(printf 'a) Z\n(b'); ln -s /bin/sh "/tmp/$name" """
    start(container, f"""{link}; exec "/tmp/$name" -c 'sleep 900; :' 'two words' "$(printf '\\377')" """)
    child = find(container, "sleep 900")
    process = find(container, " two words \ufffd")
    assert (process.name, process.parent, child.parent) == ("a) Z\n(b", 1, process.pid)
    assert before <= process.start_ticks <= container.processes.ticks_now()
    assert wall - 0.02 <= process.started <= time.time()


def test_the_load_is_that_of_the_processes_and_not_of_the_monitor(container):
    wait_for(lambda: container.processes.measure_load().cores_wanted == 0)
    start(container, "while :; do :; done")
    wait_for(lambda: (load := container.processes.measure_load()).cores_wanted == 1 and load.cpu_secs > 0.05)


def test_a_monitor_that_is_killed_or_stopped_is_replaced(container, monkeypatch):
    first = container.monitor.ask("echo $$").output
    container.run([Snippet("end", f"kill {first}")])
    assert (container.monitor.ask("echo $$").output, container.monitor.has_first_shell) == (first, True)
    container.run([Snippet("kill", f"kill -9 {first}")])
    assert not container.monitor.has_first_shell
    second = container.monitor.ask("echo $$").output
    assert not container.was_restarted()
    with monkeypatch.context() as impatient:
        impatient.setattr(monitor, "_ANSWER_SECONDS", 0.1)
        assert container.monitor.ask("sleep 900") is None
    assert container.monitor.ask("echo $$; false") not in [None, (1, first), (1, second)]
    container.close()
    assert (container.processes.list(), container.processes.measure_load()) == ([], None)


def test_a_check_within_its_limit_is_measured_only_by_a_monitor_that_was_there_before(container, monkeypatch):
    sampled = []

    def note(seconds, sampling=None):
        sampled.extend([sampling.is_intrusive] if sampling else [])
        return TimeLimit(seconds, sampling)

    monkeypatch.setattr(snippets, "TimeLimit", note)
    container.run([Snippet("verify", ":")])
    container.monitor.start()
    container.run([Snippet("verify", ":")])
    assert sampled == [True, False]


def test_a_script_of_ours_gets_an_exec_only_without_a_monitor_or_if_it_fails_there(container):
    def execs_of(text):
        before = len(container.batches)
        outcome = container.run_own(Snippet("own", text, workdir="/tmp", variables={"word": "it's"}))
        return outcome.status, outcome.output, len(container.batches) - before

    assert execs_of('echo "$word $PWD"') == (0, "it's /tmp\n", 1)
    container.monitor.start()
    assert execs_of('echo "$word $PWD"') == (0, "it's /tmp\n", 0)
    assert execs_of("false; echo on") == (1, "", 1)


@pytest.mark.slow
def test_a_pause_and_a_restart_are_noticed(container):
    assert container.processes.list()
    cli.call("pause", container.name)
    try:
        with pytest.raises(RigError, match="paused from outside"):
            wait_for(container.check_not_paused)
        with pytest.raises(RigError, match="paused from outside"):
            container.processes.list()
    finally:
        cli.call("unpause", container.name)
    assert not container.was_restarted()
    cli.call("restart", "--time=0", container.name)
    assert container.was_restarted()
