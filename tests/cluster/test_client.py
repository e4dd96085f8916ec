import logging
import re
import signal
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from panebench.cluster.client import silence_dask
from panebench.host.processes import all_processes
from tests import manual
from tests.cluster.dask_cluster import DaskCluster
from tests.project import leftovers_of, task, wait_for
from tests.scripted_model import ScriptedModel, obeys


def runners_of(*workers):
    children = [
        int(pid)
        for worker in workers
        for thread in Path(f"/proc/{worker.pid}/task").iterdir()
        for pid in (thread / "children").read_text().split()
    ]
    return [p.pid for p in all_processes() if p.pid in children and "cluster.runner" in p.command]


@pytest.mark.slow
def test_a_killed_workers_trial_runs_elsewhere_and_a_lost_scheduler_is_no_grade(project, model, tmp_path):
    project.spec(task("a"), task("b", prompt="true"))
    project.env["OPENAI_API_KEY"] = "the-users-own-key"
    answers = threading.Event()
    model.script = lambda request: answers.wait(200) and obeys(request)
    with DaskCluster(tmp_path / "dask", project.env | {"OPENAI_API_KEY": "the-workers-key"}) as cluster:
        doomed, unnamed = cluster.worker("doomed"), cluster.worker()
        cluster.wait()
        flags = ("run", *model.flags, "--cluster", cluster.address)
        running = project.start(*flags)
        wait_for(lambda: len(model.requests) == 2 or running.poll() is not None, 200)  # with no -n
        runners = runners_of(doomed, unnamed)
        doomed.kill()
        doomed.wait()
        answers.set()
        ran = project.finish(running)
        assert ran.code == 0, ran.out + ran.err
        assert len(runners) == 2
        wait_for(lambda: not any(leftovers_of(pid) for pid in runners))
        assert "Lost doomed." in ran.out
        assert (ran.results, ran.fresh) == ({"a": "PASS", "b": "FAIL"}, ["a", "b"])
        assert not (project.folder / "results/aside").exists()
        assert {re.sub(r"\d", "N", row["worker"]) for row in ran.rows} == {"worker-N"}
        assert "127.0.0.1" not in str(ran.record)
        sent_keys = {value for headers in model.headers for value in headers.values() if "-key" in value}
        assert sent_keys == {"Bearer the-workers-key"}
        assert [request["messages"][-1]["role"] for request in model.requests].count("user") == 3

        answers.clear()
        asked, stored = len(model.requests), project.stored()
        running = project.start(*flags, "--repeats", "2")
        wait_for(lambda: len(model.requests) > asked or running.poll() is not None, 200)
        (runner,) = runners_of(unnamed)
        cluster.scheduler.kill()
        lost = project.finish(running)
        answers.set()
    errors = [row for row in lost.rows if row["repeat"] == 2]
    assert (lost.code, [row["result"] for row in errors]) == (2, ["ERROR", "ERROR"])
    assert "the scheduler is lost" in errors[0]["reason"]
    assert (project.stored(), len(stored)) == (stored, 2)
    wait_for(lambda: not leftovers_of(runner))

    assert project("run", *model.flags).fresh == []  # the keys are those of a local run
    project.spec(task("a", verify="test ! -e a.txt"), task("b", prompt="true"))
    rows = project(*flags).rows  # from the worker's snapshot, and with no cluster
    assert [(row["result"], row["regraded"]) for row in rows] == [("FAIL", True), ("FAIL", False)]


AGENT = """printf 'ready> '; read -r line; echo working
sh -c "$line"; echo "from $0" > who.txt
echo over; read -r _
"""


@pytest.mark.slow
def test_over_tls_the_harness_reaches_a_fit_worker_and_the_unfit_are_refused(project, model, tmp_path):
    blocks = manual.blocks(manual.text("running"), "sh")
    script = "".join(block for block in blocks if block.startswith(("openssl", "export DASK")))
    made = subprocess.run(["sh", "-ec", f"{script}env"], cwd=tmp_path, capture_output=True, text=True)
    tls = dict(line.split("=", 1) for line in made.stdout.splitlines() if line.startswith("DASK_"))
    assert tls, made.stderr

    project.write("mine/agent.sh", AGENT)
    project.write("mine/data.txt", "not hashed, but mounted")
    project.write(
        "mine/mine.yaml",
        "command: sh {{here}}/agent.sh\nmount: [.]\nharness: [agent.sh]\n"
        "idle: {match: '^(ready>|over)', last: 1}\nbusy: {match: '^working', last: 1}\ndone: '^over'\n",
    )
    here = project.folder / "mine"
    rules = {"idle": {"changed_only": []}}
    checks = [f"grep -q {here}/agent.sh who.txt", f"test -s {here}/data.txt"]
    checks.append(f"grep ' {here} ' /proc/self/mountinfo | grep -q /files{here}")  # the copy, not ours
    project.spec(task("a", verify=checks, rules=rules), task("b", prompt="touch /begun; sleep 600"))
    storage = tmp_path / "storage.conf"
    storage.write_text(f'[storage]\ndriver="vfs"\ngraphroot="{tmp_path}/g"\nrunroot="{tmp_path}/r"\n')
    model.digest, project.env["OLLAMA_HOST"] = "a" * 64, model.url
    with (
        ScriptedModel(digest="b" * 64) as other,
        DaskCluster(tmp_path / "dask", project.env | tls, ("--protocol", "tls")) as cluster,
    ):
        fit = cluster.worker("fit")
        cluster.worker("other-model", OLLAMA_HOST=other.url)
        cluster.worker("other-image", CONTAINERS_STORAGE_CONF=str(storage))
        cluster.wait()
        assert cluster.address.startswith("tls://")
        flags = ("run", "--model", "scripted", "--agent", "mine/mine.yaml", "--cluster", cluster.address)
        without_certificate = project(*flags)
        assert without_certificate.code == 2
        assert "certificates" in without_certificate.err

        project.env |= tls
        running = project.start(*flags)
        wait_for(lambda: project.stored() or running.poll() is not None, 200)
        runners = runners_of(fit)
        running.send_signal(signal.SIGINT)
        ran = project.finish(running)
        assert ran.code == 130, ran.out + ran.err
        assert len(runners) == 1
        wait_for(lambda: not leftovers_of(runners[0]))
    assert "Refused other-model: its scripted has the digest bbbb" in ran.out
    assert "Refused other-image: it does not have the image" in ran.out
    assert [(row["id"], row["result"], row["worker"]) for row in ran.rows] == [("a", "PASS", "fit")]
    assert ran.rows[0]["rules"] == {"idle": False}


def test_no_logger_of_dasks_reaches_the_terminal():
    silence_dask()
    for name in ("distributed.client", "distributed.core", "tornado.application", "asyncio", "the.users"):
        assert logging.getLogger(name).isEnabledFor(logging.CRITICAL) == (name == "the.users")


@pytest.mark.parametrize("address", ["8786", "http://127.0.0.1:1", "tcp://127.0.0.1", "127.0.0.1:99999"])
def test_what_is_no_schedulers_address_is_refused(project, address):
    ran = project("run", "--cluster", address)
    assert ran.code == 3
    assert "tls://scheduler:8786" in ran.err


@pytest.fixture
def silent_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.getsockname()[1]}"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_live_agent_cannot_be_on_a_cluster(project, silent_address):
    project.spec(task())
    ran = project("run", "--cluster", silent_address, "--tmux-socket", "none")
    assert ran.code == 3
    assert "Leave out --cluster" in ran.err


@pytest.mark.parametrize("holder", ["settings.env", "task one"])
def test_the_key_in_a_file_or_task_stops_the_run_before_anything_is_sent(project, silent_address, holder):
    key = project.env["OPENAI_API_KEY"] = "the-users-own-key"
    project.spec(task(setup=f": {key * (holder == 'task one')}"))
    project.write("settings.env", key * (holder == "settings.env"))
    ran = project("run", "--model", "oracle", "--harness", "settings.env", "--cluster", silent_address)
    assert ran.code == 3
    assert f"{holder} holds your OPENAI_API_KEY" in ran.err
    assert key not in ran.out + ran.err
