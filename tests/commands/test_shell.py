import subprocess

import pytest

from tests.project import BIN, Project, containers_of, task, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("shell") / "project")
    fields = {"vary": {"n": {"min": 100, "max": 999}}, "setup": "echo $n > given", "workdir": "/srv/a b"}
    checks = {"verify": ["touch checked", "sh hidden.sh"], "verify_files": {"hidden.sh": "exit 7"}}
    project.spec(task(solution="echo made > made; rm /etc/issue", **fields, **checks))
    assert project("run", "--model", "oracle").results == {"one": "FAIL"}
    return project


def stored(project):
    return {path: path.read_bytes() for path in (project.folder / "results").rglob("*") if path.is_file()}


def test_a_snippet_meets_the_files_before_any_check_and_changes_nothing(failed):
    before = stored(failed)
    snippet = 'test "$(cat given)" = "$n"; test ! -e /etc/issue; pwd; ls; rm made; sh hidden.sh'
    ran = failed("shell", "one", "--run", snippet)
    assert (ran.code, ran.out) == (7, "/srv/a b\ngiven\nhidden.sh\nmade\n"), ran.err
    assert stored(failed) == before
    assert not containers_of(ran.pid)


def test_at_a_terminal_it_is_a_shell_that_outlives_ctrl_c(failed, tmp_path):
    tmux = ["tmux", "-S", tmp_path / "s", "-f", "/dev/null"]

    def screen():
        return subprocess.run([*tmux, "capture-pane", "-p"], capture_output=True, text=True).stdout

    def press(*keys):
        subprocess.run([*tmux, "send-keys", *keys], check=True)

    command = f"{BIN}/doit shell one; echo ended $?; sleep 600"
    subprocess.run([*tmux, "new", "-d", "-x150", "-c", failed.folder, command], env=failed.env, check=True)
    try:
        wait_for(lambda: "/srv/a b#" in screen())
        assert "placed too: hidden.sh" in screen() and "  sh hidden.sh" in screen()
        press("echo be$((1))gun; sleep 600", "Enter")
        wait_for(lambda: "be1gun" in screen())
        wait_for(lambda: press("C-c") or screen().count("/srv/a b#") > 1)
        press("", "Enter", "exit 5", "Enter")
        wait_for(lambda: "ended 5" in screen())
    finally:
        subprocess.run([*tmux, "kill-server"], check=True)


def test_a_trial_without_its_files_is_refused_with_the_reason(failed, tmp_path):
    subprocess.run(["cp", "-r", failed.folder / "results", tmp_path / "copy"], check=True)
    for path in (tmp_path / "copy/contents").iterdir():
        path.write_text("damaged")
    ran = failed("shell", "one", "--results", tmp_path / "copy", "--run", "echo in")
    assert (ran.code, ran.out) == (2, "") and "damaged" in ran.err
