"""Trials on a Docker daemon that shares no files, network or processes with us, as one in a VM."""

import json
import os

import pytest

from panebench.errors import RigError
from panebench.sandbox import mounts
from panebench.sandbox.container import Sandbox, fresh_container, remove
from panebench.sandbox.engine import list_owned
from panebench.sandbox.images import DEFAULT_IMAGE
from panebench.sandbox.mounts import SharedFolders
from panebench.sandbox.snippets import Snippet
from tests.private_docker import private_docker
from tests.project import containers_of, leftovers_of, task, wait_for
from tests.scripted_model import say
from tests.trials.test_isolation import ASK, KEY, SHELL_AGENT, files_with_key, looking

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def daemon():
    with private_docker(apart=True) as daemon:
        yield daemon


@pytest.fixture
def docker(daemon, project, monkeypatch):
    project.env = {name: value for name, value in project.env.items() if not name.startswith("PIP_")}
    project.env["PIP_CONFIG_FILE"] = os.devnull  # or this machine's local indexes would be copied
    return daemon.serve(project, monkeypatch)


@pytest.fixture
def mounted_agent(project):
    project.write("notes.txt", "shown-notes")
    project.write("inside.yaml", json.dumps(SHELL_AGENT))
    return "--agent=inside.yaml"


def test_an_installed_and_mounted_agent_is_as_isolated_as_on_a_local_engine(docker, project, model):
    then = f"{ASK}; grep -o 'Your key is [^ ]*' answer; touch /mnt/agent/new 2>/dev/null || echo read-only"
    project.spec(looking(project, then=f"{then}\ncat /opt/installed"))
    project.write("lone.yaml", json.dumps({"tasks": [task("hidden-task")]}))
    project.write("notes.txt", "shown-notes")
    project.write("results/old.json", "hidden-result")
    project.write("wheels/one.whl", "a wheel\n")
    project.write("authority.pem", "a certificate\n")
    install = f'cat "$PIP_FIND_LINKS/one.whl" "$PIP_CERT" > /opt/installed; : {os.getpid()}'
    project.write("inside.yaml", json.dumps(SHELL_AGENT | {"install": install}))
    project.env |= {"OPENAI_API_KEY": KEY, "PIP_FIND_LINKS": "wheels", "PIP_CERT": "authority.pem"}
    model.script = lambda request: say(f"Your key is {KEY} .")
    volumes = docker("volume", "ls", "--quiet")
    ran = project("run", "one", *model.flags, "--agent=inside.yaml", "--suite=specs", "--suite=lone.yaml")
    assert ran.rows[0]["verify_out"].splitlines() == [
        *("/mnt/agent/notes.txt", "/opt/control", "interfaces: lo", "Your key is [key]", "read-only"),
        *("a wheel", "a certificate"),
    ], ran.out
    docker("rmi", ran.rows[0]["parts"]["image"])
    assert (files_with_key(project), docker("volume", "ls", "--quiet")) == ([], volumes)


def test_a_run_sweeps_up_after_a_killed_one_and_keeps_a_time_limit(docker, project, model, mounted_agent):
    volumes = docker("volume", "ls", "--quiet")
    project.spec(task(prompt="sleep 1000"))
    killed = project.start("run", *model.flags, mounted_agent)
    wait_for(lambda: len(containers_of(killed.pid)) == 2)  # the trial's, and that of the mount's copy
    killed.kill()
    killed.communicate()
    late = "(until [ -e go ]; do sleep 0.1; done; touch one.txt) & sleep 1000"
    verify = "touch go; sleep 1; test -f one.txt"
    project.spec(task(prompt=f"{ASK}; echo; echo working; {late}", timeout=3, verify=verify))
    assert project("run", *model.flags, mounted_agent).results == {"one": "TIMEOUT"}
    assert (leftovers_of(killed.pid), docker("volume", "ls", "--quiet")) == ([], volumes)


def test_a_trial_of_the_oracle_is_regraded_entered_and_not_reused_on_podman(docker, project):
    flags = ("--model", "oracle")
    project.spec(task(verify="test -f other.txt"))
    assert project("run", *flags).results == {"one": "FAIL"}
    project.spec(task())
    (row,) = project("run", *flags).rows
    assert (row["result"], row["regraded"]) == ("PASS", True)
    assert project("shell", "one", *flags, "--run", "ls").out == "one.txt\n"
    project.env["PATH"] += ":/usr/bin:/usr/local/bin"
    assert "(engine: docker → podman)" in project("info", "one", *flags).out
    assert project("run", *flags, "--engine", "docker").fresh == []


def test_a_copy_shows_what_a_bind_mount_would(docker, tmp_path):
    for path, text in {"a/deep/run": "echo ran", "a/rules": "old", "a/skills/x": "", "new": "new"}.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    (tmp_path / "a/deep/run").chmod(0o700)
    (tmp_path / "a/out").symlink_to("../../etc/debian_version")
    (tmp_path / "fewer").mkdir()
    (tmp_path / os.fsdecode(b"a/caf\xe9")).touch()
    os.mkfifo(tmp_path / "a/pipe")
    given = {"a": "/opt/a/", "new": "/opt/a/rules", "fewer": "/opt/a/skills", "a/deep": "/usr/share"}
    sandbox = Sandbox(
        DEFAULT_IMAGE, user="12", mounts=tuple((f"{tmp_path}/{s}", t) for s, t in given.items())
    )
    look = "cd /opt/a; deep/run; cat rules; echo; ls -b . skills /usr/share; test -s out"
    with SharedFolders() as folders, fresh_container(folders.provide(sandbox)) as container:
        (outcome,) = container.run([Snippet("look", look)])
    names = [".:", "caf\\351", "deep", "out", "rules", "skills", "/usr/share:", "run", "skills:"]
    assert (outcome.status, outcome.output.split()) == (0, ["ran", "new", *names])


def test_a_copy_is_used_again_only_if_it_is_known_to_be_right(docker, tmp_path, monkeypatch):
    def edited():
        raise RigError("edited")

    (tmp_path / "file").write_text("four")
    sandbox, before = Sandbox(DEFAULT_IMAGE, mounts=((str(tmp_path), "/a"),)), list_owned()
    with SharedFolders() as folders:
        with pytest.raises(RigError, match="edited"):
            folders.provide(sandbox, 1, edited)
        assert list_owned() == before
        assert (
            folders.provide(sandbox, 1) == folders.provide(sandbox, 1, edited) != folders.provide(sandbox, 2)
        )
        remove([found.name for found in list_owned() if found not in before])
        with pytest.raises(RigError, match="removed from outside"):
            folders.provide(sandbox, 1)
        monkeypatch.setattr(mounts, "MAX_COPY_BYTES", 3)
        with pytest.raises(RigError, match="Name a smaller folder"):
            folders.provide(sandbox, 3)
