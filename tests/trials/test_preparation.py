"""A task's `files`, `verify_files` and `install`, in real containers."""

import secrets
import stat
import threading
from functools import partial

import pytest

from panebench.errors import TaskError
from panebench.sandbox import cli
from panebench.sandbox.container import Sandbox, fresh_container
from panebench.sandbox.images import DEFAULT_IMAGE
from panebench.sandbox.snippets import Snippet
from panebench.specs.suite import load_suite
from panebench.trials import preparation
from panebench.trials.environment import SpecEnvironment
from tests.cluster.dask_cluster import DaskCluster
from tests.private_tmux import PrivateTmux
from tests.project import BIN, task, wait_for
from tests.scripted_model import obeys, prompt_of

pytestmark = pytest.mark.slow
FILES = {"app": {"from": "app"}, "app/port": "{{port}} $(id) '{{other}}'"}
HIDDEN = {
    "app/tests": {"from": "tests"},
    "a/b/want": "{{port}}",
    "c/test_c.py": "",
    "d": "",
    "e": "",
    "f/g": "",
}
LIST = "find . /tmp /var/tmp -mindepth 1 -printf '%p %y %m %U %l\\n' | sort; cat app/tests/mine"


@pytest.fixture
def fixtures(project):
    project.write("specs/app/run", "#!/bin/sh\necho ran").chmod(0o700)
    (project.folder / "specs/app/data").write_bytes(b"\0\xff\r\n")
    (project.folder / "specs/app/empty").mkdir()
    (project.folder / "specs/app" / ("é '\n" + "x" * 200)).touch(stat.S_IRUSR)
    (project.folder / "specs/app/link").symlink_to("/nowhere")
    project.write("specs/tests/check", "#!/bin/sh\ntest -f done").chmod(0o755)


def loaded(project, **fields):
    return load_suite([project.spec(task(**fields))]).tasks[0]


def output(container, one, text):
    (outcome,) = container.run([Snippet("look", text, workdir=one.workdir)])
    assert outcome.ok, outcome.explain()
    return outcome.output


def test_files_arrive_as_they_are_and_hidden_ones_come_and_go_for_any_user(project, fixtures):
    one = loaded(project, files=FILES, verify_files=HIDDEN, workdir="/tmp/work")
    values = {"port": "80"}
    with fresh_container(Sandbox(DEFAULT_IMAGE, user="1234:1234")) as container:
        assert container.run(preparation.setup_snippets(one, values, [], offline=True))[-1].ok
        look = "app/run; od -An -tx1 app/data; readlink app/link; cat app/port app/é*; rmdir app/empty"
        assert output(container, one, f"{look}; find . ! -user 1234") == (
            "ran\n 00 ff 0d 0a\n/nowhere\n80 $(id) '{{other}}'"
        )
        left = "mkdir app/tests c /tmp/far; echo mine > app/tests/mine; chmod 555 app/tests app"
        output(container, one, f"{left}; ln -s /tmp/far a; mkfifo d; ln -s /tmp/far/e e; touch f")
        before = output(container, one, LIST)
        hidden = partial(
            SpecEnvironment(one, DEFAULT_IMAGE, values, is_reused=True).verify_files_placed, container, 0
        )
        with hidden():
            look = "ls app/tests /tmp/far; cat a/b/want d e f/g; find . ! -user 1234"
            assert output(container, one, look) == "/tmp/far:\n\napp/tests:\ncheck\n80"
            output(container, one, "python3 -m py_compile c/test_c.py; mkdir .pytest_cache")
        assert output(container, one, LIST) == before

        with pytest.raises(KeyError), hidden():
            raise KeyError
        project.write("specs/tests/check", "#!/bin/sh\ntest -f dune")
        with pytest.raises(TaskError, match="changed during the run"), hidden():
            pass
        assert output(container, one, LIST) == before

        behind = loaded(project, files={"a/new": "x"}, workdir=one.workdir)
        refused = container.run(preparation.setup_snippets(behind, {}, [], offline=True))[-1]
        assert "a is a symbolic link" in refused.output


@pytest.fixture
def real(fixtures):
    """A task that passes only if its files were there, and its hidden ones were not."""
    act = "app/run && ! test -e app/tests && touch done"
    hidden_tests = {"app/tests": {"from": "tests"}}
    return task(
        "real", files=FILES, verify_files=hidden_tests, wipe=["app", "done"], verify="app/tests/check"
    ) | {"prompt": act, "solution": act, "incidental": "done"}


def test_installs_stack_a_mount_hides_the_tests_and_a_failed_install_is_one_error(project, real, model):
    mark = secrets.token_hex(8)
    project.write(
        "mine.yaml",
        "idle: ready\nbusy: working\nsettle: 0.2\ncommand: sh /all/agent.sh\nharness: agent.sh\n"
        "mount: .:/all\ninstall: cp /opt/task /opt/agent",
    )
    project.write(
        "agent.sh", 'while printf "\\033cready\\n"; read -r x; do echo working; sh -c "$x"; sleep 1; done'
    )
    real |= {
        "install": f"echo {mark} > /opt/task",
        "prompt": f"test -e /all/specs/tests/check || {{ {real['prompt']}; }}",
    }
    real["verify"] = [real["verify"], f"grep {mark} /opt/agent", "test -f /all/specs/app/run"]
    spec = project.spec(real, task("broken", install="echo no such package; false"))
    ran = project("run", *model.flags, "--agent", "mine.yaml", "--suite", spec)
    tags = [line.split()[-1] for line in ran.out.splitlines() if line.startswith("Installed as ")]
    cli.start("rmi", *reversed(tags))
    assert ran.results == {"real": "PASS", "broken": "ERROR"}, ran.out
    assert "no such package" in ran.rows[1]["reason"]
    assert len(tags) == 2


@pytest.mark.slow(in_process=True)
def test_the_audit_has_the_files_and_hides_the_tests(project, real):
    project.spec(real | {"cheats": "mkdir app/tests; echo true > app/tests/check; chmod +x app/tests/check"})
    ran = project("audit")
    assert (ran.code, "0 findings" in ran.out) == (0, True), ran.out + ran.err


def test_a_worker_gets_the_files_that_were_planned(project, real, tmp_path):
    project.spec(real)
    with DaskCluster(tmp_path / "dask", project.env) as cluster:
        cluster.worker()
        cluster.wait()
        ran = project("run", "--model", "oracle", "--cluster", cluster.address)
    assert ran.results == {"real": "PASS"}, ran.out


def test_an_attached_container_keeps_its_own_files_and_no_hidden_ones(project, real, model, container):
    over = threading.Event()
    model.script = lambda request: (prompt_of(request) == "ponder" and over.wait(120), obeys(request))[1]
    project.write("deaf.yaml", "extends: builtin\ninterrupt:")
    endless = task("endless", prompt="ponder", timeout=2, verify_files={"secret": "x"}, wipe="secret")
    container.run([Snippet("seed", "echo mine > /root/mine")])
    project.spec(task("unwiped", files={"mine": "theirs"}), real, endless)
    with PrivateTmux() as tmux:
        target = tmux.window(BIN / "panebench", "agent", *model.flags, "--container", container.name)
        wait_for(lambda: "┌ message" in tmux.screen())
        where = ("--target", target, "--tmux-socket", tmux.socket, "--container", container.name)
        ran = project("run", "--agent", "deaf.yaml", "--model", "scripted", *where)
        over.set()
    assert ran.results == {"unwiped": "SKIP", "real": "PASS", "endless": "TIMEOUT"}, ran.out
    assert "would see verify_files" in ran.rows[2]["verify_out"]
    (left,) = container.run([Snippet("look", "cat /root/mine; test ! -e /root/app/tests")])
    assert (left.status, left.output) == (0, "mine\n")
