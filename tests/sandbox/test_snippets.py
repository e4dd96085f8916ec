import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from panebench.errors import RigError
from panebench.host.processes import all_processes
from panebench.sandbox.container import Container, Sandbox, fresh_container, new_name
from panebench.sandbox.images import DEFAULT_IMAGE
from panebench.sandbox.snippets import KEPT_BYTES, NotStarted, Snippet
from tests.project import wait_for

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def container():
    """One for all these tests, so each must leave it fit for the others."""
    with fresh_container(Sandbox(DEFAULT_IMAGE)) as container:
        yield container


def run(container, *texts, **fields):
    return container.run([Snippet("verify", text, may_fail=True, **fields) for text in texts])


def commands_in(container):
    return run(container, "ps -eo args")[0].output.splitlines()


def test_statuses_that_podman_also_uses_are_the_snippets_own(container):
    statuses = [0, 1, 125, 126, 127, 137, 255]
    assert [outcome.status for outcome in run(container, *(f"exit {n}" for n in statuses))] == statuses


def test_a_batch_ends_at_the_first_command_that_fails(container):
    outcomes = container.run([Snippet("a", "echo a"), Snippet("b", "false\necho b"), Snippet("c", "echo c")])
    assert [(outcome.status, outcome.output) for outcome in outcomes] == [(0, "a\n"), (1, "")]


def test_text_of_any_size_arrives_whole_and_cannot_read_itself(container):
    value = "it's $(not) `run` \\ \n ünï"
    large, reading, quoted, binary, tidying, last = run(
        container,
        f"x={'a' * 300_000}; echo ${{#x}}",
        "cat\necho after",
        'printf %s "$v"',
        r"printf 'a\377\0b'",
        "trap '' TERM; kill 0; echo alive",
        "echo last >&2",
        variables={"v": value},
    )
    assert (large.output, reading.output, quoted.output) == ("300000\n", "after\n", value)
    assert (binary.output, tidying.output, last.output) == ("a\ufffd\0b", "alive\n", "last\n")


def test_output_keeps_its_first_and_last_32_kib(container):
    whole = "".join(f"{n}\n" for n in range(1, 200_001))
    long, fitting = run(container, "seq 200000", f"seq 200000 | head -c {2 * KEPT_BYTES}")
    gap = f"\n[… {len(whole) - 65536} bytes left out …]\n"
    assert long.output == whole[:32768] + gap + whole[-32768:]
    assert fitting.output == whole[:65536]


def test_a_hung_snippet_is_ended_with_its_children_but_not_an_earlier_service(container):
    run(container, "(while echo tick; do sleep 0.1; done; touch /died) & sleep 1001 &")
    (outcome,) = run(container, "setsid sleep 1002 & env -i sleep 1003 & sleep 1004", timeout=1)
    assert outcome.status is None
    assert [line for line in commands_in(container) if line.startswith("sleep 100")] == ["sleep 1001"]
    assert run(container, "test ! -e /died")[0].ok


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_killed_exec_is_the_rigs_fault_and_leaves_no_process(container, number):
    begun = Path(f"/proc/{container.state().pid}/root/begun-{number}")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, container, f"touch /begun-{number}; sleep 1005")
        wait_for(begun.exists)
        for process in all_processes():
            if process.parent == os.getpid() and container.name in process.command:
                os.kill(process.pid, number)
        with pytest.raises(RigError, match="podman exec ended during verify") as caught:
            running.result()
    assert not container.is_broken_from_inside(caught.value)
    assert "sleep 1005" not in commands_in(container)


def test_a_snippet_that_could_not_be_read_does_not_pass():
    # The cat that reads the snippet fails, as under the OOM killer, and the one that relays output works.
    failing = '#!/bin/sh\n[ -z "$PANEBENCH_SNIPPET" ] || exit 9\nexec /bin/cat\n'
    with fresh_container(Sandbox(DEFAULT_IMAGE)) as spoilt:
        run(spoilt, f"printf %s '{failing}' > /usr/local/bin/cat; chmod +x /usr/local/bin/cat")
        assert run(spoilt, "false")[0].status == 9


def test_a_failure_on_a_full_disk_is_the_rigs_fault(container):
    assert run(container, "false", workdir="/dev/shm")[0].status == 1
    with pytest.raises(RigError, match="disk is full") as caught:
        run(container, "cat /dev/zero > filler", workdir="/dev/shm")
    assert not container.is_broken_from_inside(caught.value)
    assert run(container, "rm /dev/shm/filler")[0].ok


def test_a_missing_container_is_not_a_failed_snippet():
    container = Container(new_name())
    with pytest.raises(NotStarted, match="no such container") as caught:
        run(container, "true")
    assert not container.is_broken_from_inside(caught.value)
