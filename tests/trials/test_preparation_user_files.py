"""The user's files at `wipe` paths, in a real container."""

import re
from contextlib import contextmanager

import pytest

from panebench.errors import FatalRigError
from panebench.sandbox import cli
from panebench.sandbox.container import Container, Sandbox, fresh_container, new_name, remove
from panebench.sandbox.images import DEFAULT_IMAGE
from panebench.sandbox.snippets import Snippet
from panebench.specs.task import Task
from panebench.trials import preparation
from panebench.trials.preparation import protect_user_files

pytestmark = pytest.mark.slow


def sh(container, text, user=None):
    (outcome,) = container.run([Snippet("test", f"cd /root 2>/dev/null || true; {text}")], user)
    assert outcome.ok, outcome.output
    return outcome.output.strip()


def run(container, *wipe, work="true", workdir="/root"):
    """Wipe and work as a run does. Return where each path was said to have gone."""
    tasks, said = [Task(id="a", prompt="p", verify="true", wipe=wipe, workdir=workdir)], []
    with protect_user_files(container, tasks, said.append):
        assert container.run([preparation.wipe_snippet(tasks)])[0].ok
        sh(container, work)
    return dict(re.findall(r"(?m)^  (.+) is now (.+)$", "\n".join(said)))


@contextmanager
def with_volume(folder, target):
    sandbox, name = Sandbox(DEFAULT_IMAGE), new_name()
    try:
        cli.call(
            "run", "-d", *sandbox.flags(name), f"--volume={folder}:{target}", DEFAULT_IMAGE, "sleep", "600"
        )
        yield Container(name)
    finally:
        remove([name])


def test_files_folders_and_links_are_moved_whole_and_nothing_behind_a_link_is(container):
    sh(
        container,
        'mkdir -p dir/in real; echo 1 > dir/in/f; chmod 751 dir; echo 2 > "-it\'s 100%"; echo 3 > real/f;'
        "ln -s real link; ln -s real way; ln -s nowhere broken",
    )
    moved = run(container, "dir/in", "dir", "-it's 100%", "link", "way/f", "broken", "missing")
    assert moved.keys() == {f"/root/{name}" for name in ("dir", "-it's 100%", "link", "broken")}
    folder = moved["/root/dir"].removesuffix("/root/dir")
    assert folder.startswith("/var/tmp/")
    look = f"cat way/f; cd {folder}; stat -c %a . root/dir; cd root; cat dir/in/f ./-*; readlink link broken"
    assert sh(container, look).split() == ["3", "700", "751", "1", "2", "real", "nowhere"]


def test_what_a_run_left_is_wiped_and_what_the_user_has_touched_since_is_moved(container):
    sh(container, "echo mine > a; echo later > new")
    work = "mkdir dir; echo run | tee a dir/f"
    first = run(container, "a", "dir", work=work)
    assert run(container, "a", "dir", work=work) == {}
    sh(container, f"mv {first['/root/a']} a; echo own > dir/f")
    moved = run(container, "a", "dir", "new")
    assert sh(container, f"cat {moved['/root/a']} {moved['/root/dir']}/f {moved['/root/new']}").split() == [
        "mine",
        "own",
        "later",
    ]


def test_a_service_finds_its_files_gone_as_after_a_wipe(container):
    sh(
        container,
        "mkdir dir; cd dir; touch f; setsid -f sleep 987 >/dev/null 2>&1; until pgrep -x sleep; do :; done",
    )
    run(container, "dir")
    assert sh(container, "ls /proc/$(pgrep -fx 'sleep 987')/cwd/ || true") == ""


def test_files_on_a_volume_stay_on_it(tmp_path):
    (tmp_path / "a").write_text("mine")
    with with_volume(tmp_path, "/my work") as container:
        (place,) = run(container, "a", workdir="/my work").values()
    assert (tmp_path / place.removeprefix("/my work/")).read_text() == "mine"


def test_a_wipe_path_that_holds_a_volume_is_refused_and_left_as_it_is(tmp_path):
    (tmp_path / "a").write_text("mine")
    with (
        with_volume(tmp_path, "/root/dir/data") as container,
        pytest.raises(FatalRigError, match="/root/dir/data is a mount point"),
    ):
        run(container, "dir")
    assert (tmp_path / "a").read_text() == "mine"


def test_what_cannot_be_moved_ends_the_run_and_is_not_lost():
    with fresh_container(Sandbox(DEFAULT_IMAGE, user="nobody")) as container:
        sh(container, "mkdir /work; echo mine > /work/a", "0")
        with pytest.raises(FatalRigError, match="Move them yourself"):
            run(container, "a", workdir="/work")
        assert sh(container, "cat /work/a") == "mine"
