"""`images save` and `images load`, on an engine of their own."""

import json
import os
import re
import shutil
import signal
import subprocess
import tarfile

import pytest

from panebench.sandbox import cli
from tests.project import task, wait_for

pytestmark = pytest.mark.slow


# An agent that needs no Python: a shell, to which each prompt is a command.
SHELL_AGENT = """
install: echo $$ > /agent
command: env PS1='task> ' sh
idle: {match: '^task>$', last: 1}
"""
PROGRAMS = "sh cat chmod env find head mkdir mktemp readlink rm sha256sum sleep stat tar timeout touch tr"


def write_small_root(path):
    """Write the files of an image that has just those programs, and is far quicker to save than ours."""
    programs = [shutil.which(name) for name in PROGRAMS.split()]
    linked = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    with tarfile.open(path, "w", dereference=True) as archive:
        for program in programs:
            archive.add(program, f"bin/{os.path.basename(program)}")
        for library in set(re.findall(r"(/\S+) \(0x", linked)):
            archive.add(library)
        for folder in ("root", "tmp"):
            archive.add(path.parent, folder, recursive=False)


def test_after_a_load_nothing_runs_again(project, storage, model, tmp_path):
    write_small_root(tmp_path / "root.tar")
    storage("import", "--change=ENV PATH=/bin", tmp_path / "root.tar", "localhost/small:1")
    project.write("installed.yaml", SHELL_AGENT)
    verify = "test -f one.txt -a -f /task -a -f /agent"
    project.spec(task(image="localhost/small:1", install="echo $$ > /task", verify=verify))
    flags = ("--agent", "installed.yaml", *model.flags)
    assert project("run", *flags).results == {"one": "PASS"}
    images = storage.images()
    assert project("images", "save", "cache/a:b", *flags).code == 0

    storage("rmi", "--all")
    assert "Loaded 3 images" in project("images", "load", "cache/a:b").out
    assert storage.images() == images
    again = project("run", *flags)
    assert (again.results, again.fresh) == ({"one": "PASS"}, [])


@pytest.fixture
def tiny(project, storage, tmp_path):
    """Makes another image under the name that the project's task has."""

    def make():
        with tarfile.open(tmp_path / "root.tar", "w") as archive:
            archive.add(project.folder / "dodo.py", "file")
        storage("import", tmp_path / "root.tar", "localhost/tiny:1")
        return storage.images()["localhost/tiny:1"]

    project.spec(task(image="localhost/tiny:1"))
    return make


def test_a_damaged_archive_changes_nothing_and_a_whole_one_moves_the_name(project, storage, tiny):
    saved, file = tiny(), project.folder / "images"
    assert project("images", "save", file).code == 0
    whole, other = file.read_bytes(), tiny()
    before = storage.images()
    for damaged in (whole[:-1], whole.replace(b"import", b"imporT"), whole[:10], b"{}"):
        file.write_bytes(damaged)
        refused = project("images", "load", file)
        assert (refused.code, "damaged" in refused.err) == (3, True)
    assert storage.images() == before
    assert (project("images", "save", file).code, file.read_bytes()) == (3, b"{}")
    file.write_bytes(whole)
    assert f"localhost/tiny:1 was {other[:12]} here" in project("images", "load", file).err
    assert storage.images()["localhost/tiny:1"] == saved
    assert json.loads(storage("image", "inspect", other))


def test_a_save_that_is_cut_short_leaves_the_file_as_it_was(project, tiny):
    tiny()
    file = project.write("cache/images", "panebench images 1\nearlier")
    real = cli.command_line()[0]
    # As podman does on SIGTERM, it stops half way and exits 0. The second time it hangs there.
    cut = f'"{real}" "$@" | head -c 1500; [ -e once ] && touch hung && exec sleep 600; touch once'
    script = f'#!/bin/sh\ncase " $* " in *" save "*) {cut} ;; *) exec "{real}" "$@" ;; esac\n'
    project.write("bin/podman", script).chmod(0o755)
    project.env["PATH"] = f"{project.folder / 'bin'}:{project.env['PATH']}"
    assert "cut short" in project("images", "save", file).err
    saving = project.start("images", "save", file)
    wait_for((project.folder / "hung").exists)
    saving.send_signal(signal.SIGINT)
    assert project.finish(saving).code == 130
    assert (list(file.parent.iterdir()), file.read_text()) == ([file], "panebench images 1\nearlier")
