"""Trials on a real Docker daemon of the tests' own, with no podman on PATH."""

import io
import json
import os
import pty
import socket
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from panebench.errors import RigError
from panebench.results.attempt import Contents
from panebench.sandbox.backend import Docker
from panebench.sandbox.container import Sandbox, fresh_container
from panebench.sandbox.images import DEFAULT_IMAGE, image_config
from panebench.sandbox.layer import EngineDiff
from panebench.sandbox.snapshot import SnapshotError
from panebench.sandbox.snippets import Snippet
from tests.private_docker import private_docker
from tests.project import BIN, task, wait_for
from tests.scripted_model import say
from tests.trials.test_isolation import ASK, KEY, SHELL_AGENT, files_with_key, looking

pytestmark = pytest.mark.slow

CAPS = """(cd /sys/fs/cgroup; cat memory.max pids.max memory/memory.limit_in_bytes pids/pids.max 2>/dev/null)
grep CapBnd /proc/self/status | tr -d '\\t'"""


@pytest.fixture(scope="module")
def daemon():
    with private_docker() as daemon:
        yield daemon


@pytest.fixture
def docker(daemon, project, monkeypatch):
    return daemon.serve(project, monkeypatch)


def test_an_installed_agent_is_as_isolated_as_on_podman(docker, project, model):
    then = f"{ASK}; grep -o 'Your key is [^ ]*' answer; touch /mnt/agent/new 2>/dev/null || echo read-only"
    project.spec(looking(project, then=f"{then}\n{CAPS}\ncat /opt/installed /opt/size"))
    project.write("lone.yaml", json.dumps({"tasks": [task("hidden-task")]}))
    own = {
        "install": f"echo {os.getpid()} > /opt/installed",
        "command": f"stty size > /opt/size; {SHELL_AGENT['command']}",
    }
    project.write("notes.txt", "shown-notes")
    project.write("results/old.json", "hidden-result")
    project.write("inside.yaml", json.dumps(SHELL_AGENT | own))
    docker.config.write_text('{"proxies": {"default": {"ftpProxy": "http://me:hidden-config@127.0.0.1"}}}')
    project.env |= {"OPENAI_API_KEY": KEY, "FTP_PROXY": "http://me:hidden-password@127.0.0.1"}
    model.script = lambda request: say(f"Your key is {KEY} .")
    ran = project("run", "one", *model.flags, "--agent=inside.yaml", "--suite=specs", "--suite=lone.yaml")
    image = ran.rows[0]["parts"]["image"]
    described, entrypoint = docker("image", "inspect", image), image_config(image).entrypoint
    docker("rmi", image)
    assert ran.rows[0]["verify_out"].splitlines() == [
        *("/mnt/agent/notes.txt", "/opt/control", "interfaces: lo", "Your key is [key]", "read-only"),
        *(str(2 * 2**30), "1024", "CapBnd:00000000800405fb", str(os.getpid()), "36 120"),
    ], ran.out
    assert (files_with_key(project), "hidden" in described, entrypoint) == ([], False, ())
    assert Docker().shares_files
    assert (ran.record["engine"], ran.rows[0]["parts"]["engine"], len(image)) == ("docker", "docker", 64)


@pytest.mark.parametrize("act", ["rm --force", "stop --time=0", "restart --time=0"])
def test_a_container_that_is_ended_during_a_check_was_not_broken_by_the_agent(docker, act):
    with fresh_container(Sandbox(DEFAULT_IMAGE, memory_mb=64)) as container, ThreadPoolExecutor() as pool:
        if act.startswith("stop"):  # only then does the engine keep a state in which OOMKilled could mislead
            assert container.run([Snippet("greedy", "head -c 500M /dev/zero | tail")])[0].status == 137
            with pytest.raises(RigError) as inside:
                container.run([Snippet("verify", "kill -9 0")])
            assert container.is_broken_from_inside(inside.value)

        def end():
            wait_for(lambda: any(process.command == "sleep 1000" for process in container.processes.list()))
            docker(*act.split(), container.name)

        ending = pool.submit(end)
        with pytest.raises(RigError) as outside:
            container.run([Snippet("verify", "sleep 1000")])
        ending.result()
        assert not container.is_broken_from_inside(outside.value)


def test_a_change_that_dockers_diff_misses_or_garbles_is_not_lost(docker, tmp_path):
    odd = r"/$(printf 'caf\351')"
    with fresh_container(Sandbox(DEFAULT_IMAGE)) as base:
        base.run([Snippet("make", f"echo 1 > /one; echo 2 > /two; touch -d @9 /one /two {odd}")])
        image = docker("commit", base.name)
    try:
        with fresh_container(Sandbox(image)) as container:
            listed, contents = EngineDiff(container, image), Contents(tmp_path)
            container.run([Snippet("swap", "mv /one /x; mv /two /one; mv /x /two")])
            entries, _ = listed.changes(contents.keep)
            files = {path: contents.read(e.content) for path, e in entries.items() if e.form != "folder"}
            assert files == {"/one": b"2\n", "/two": b"1\n"}
            container.run([Snippet("remove", f"rm {odd}")])
            with pytest.raises(SnapshotError, match="no UTF-8"):
                listed.changes(contents.keep)
    finally:
        docker("rmi", image)


def test_the_containers_user_gets_copied_files_and_only_their_new_parents(docker):
    def write(archive):
        header = tarfile.TarInfo("tmp/new/er/file")
        header.size = 3
        archive.addfile(header, io.BytesIO(b"hi\n"))

    look = "cat /tmp/new/er/file; stat -c '%u:%g %a' /tmp /tmp/new /tmp/new/er /tmp/new/er/file"
    with fresh_container(Sandbox(DEFAULT_IMAGE, user="12:34")) as container:
        (outcome,) = container.run([Snippet("look", look, upload=write)])
        assert outcome.output.splitlines() == ["hi", "0:0 1777", "12:34 755", "12:34 755", "12:34 644"]


def test_podman_is_offered_only_where_docker_neither_works_nor_was_chosen(docker, project):
    def shown(*flags):
        """By ./run's doit, to a user who says no."""
        ours, theirs = pty.openpty()
        os.write(ours, b"n\n")
        command, env = (
            [BIN / "doit", "run", "--model=oracle", *flags],
            project.env | {"PANEBENCH_SETUP": "ask"},
        )
        subprocess.run(command, cwd=project.folder, env=env, stdin=theirs, stdout=theirs, stderr=theirs)
        text = os.read(ours, 65536).decode()
        os.close(ours)
        os.close(theirs)
        return "is not running" in text, "podman (150 MB" in text, "nothing was installed" in text

    project.spec(task(install="true"))
    assert shown() == (False, False, True)
    project.env["DOCKER_HOST"] += ".stopped"
    assert shown() == (True, True, True)
    assert shown("--engine=docker") == (True, False, False)


def test_a_daemon_that_is_stopped_or_closed_to_us_is_named_so(docker, project):
    def error_of(*prefix):
        command = [*prefix, BIN / "doit", "run", "--model", "oracle"]
        ran = subprocess.run(command, cwd=project.folder, env=project.env, capture_output=True, text=True)
        assert (ran.returncode, project.stored()) == (2, []), ran.stdout + ran.stderr
        return ran.stderr

    project.spec(task())
    address = docker.socket.with_name("other.sock")
    project.env["DOCKER_HOST"] = f"unix://{address}"
    assert f"daemon at unix://{address} is not running" in error_of()
    assert "is not running" in project("doctor", "--model", "oracle").out
    with socket.socket(socket.AF_UNIX) as closed:
        closed.bind(str(address))
        address.chmod(0)
        as_a_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
        assert f"you may not use Docker's daemon at unix://{address}." in error_of(*as_a_user)


def test_an_image_comes_back_with_its_id_and_prune_finds_it(docker, project, tmp_path):
    with tarfile.open(tmp_path / "root.tar", "w") as archive:
        archive.add(project.folder / "dodo.py", "file")
    image = docker("import", tmp_path / "root.tar", tag := f"localhost/panebench-task:{'0' * 32}")
    project.spec(task(image=tag))
    project.env["XDG_STATE_HOME"] = str(tmp_path / "state")
    assert project("images", "save", "images").code == 0
    docker("rmi", tag)
    assert project("images", "load", "images").code == 0
    assert docker("image", "inspect", "--format={{.Id}}", tag) == image
    assert f"  {tag}: " in project("prune", "--days", "0").out
    docker("rmi", tag)
