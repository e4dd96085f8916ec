"""`{from: PATH}` in a profile's files."""

import os
import pickle
import shutil

import pytest

from panebench.agents.agent import load_agent
from panebench.cluster.bundle import pack
from panebench.errors import RigError, TaskError, UsageError
from panebench.plan.options import Options
from panebench.plan.request import read_request
from panebench.sandbox.snippets import Snippet
from panebench.trials.agent_start import place_files, write_host_files
from tests.project import task

HOST = "idle: ready\nruns_in: host\ncommand: sh kit/run.sh\n"


@pytest.fixture
def agent_with(project, monkeypatch):
    project.write("base/kit/run.sh", "echo {{model}}").chmod(0o755)
    (project.folder / "base/kit/empty").mkdir()
    (project.folder / "base/kit/out").symlink_to("../..")
    monkeypatch.chdir(project.folder)

    def agent_with(base, more=""):
        project.write("base/base.yaml", base)
        return load_agent(str(project.write("mine.yaml", f"extends: base/base.yaml\n{more}")))

    return agent_with


def test_a_path_belongs_to_its_file_and_only_typed_text_is_filled(agent_with, project, tmp_path):
    project.write("brief.md", "{{nonsense}}")
    agent = agent_with(
        f"{HOST}files: {{kit: {{from: kit}}}}", "files: {A: {from: brief.md}, kit/m: '{{model}}'}"
    )
    write_host_files(agent.profile.files, {"model": "big"}, start := tmp_path / "start")
    assert [(start / name).read_text() for name in ("A", "kit/m", "kit/run.sh")] == [
        "{{nonsense}}",
        "big",
        "echo {{model}}",
    ]
    assert os.access(start / "kit/run.sh", os.X_OK)
    assert (start / "kit/empty").is_dir()
    assert os.readlink(start / "kit/out") == "../.."
    assert not agent.doubt


def test_the_content_is_in_the_key_and_its_place_is_not(agent_with, project):
    shutil.copytree("base/kit", "other", symlinks=True)
    first = agent_with(f"{HOST}files: {{kit: {{from: kit}}}}")
    moved = agent_with(HOST, "files: {kit: {from: other}}")
    assert (moved.profile_hash, moved.files_hash) == (first.profile_hash, first.files_hash)
    project.write("other/run.sh", "echo two")
    assert agent_with(HOST, "files: {kit: {from: other}}").profile_hash != first.profile_hash


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ("{a: {from: kit}}", 'no file or folder "kit" beside mine.yaml'),
        ("{kit/out/x: text}", 'makes "kit/out" a link'),
        ("{../a: {from: dodo.py}}", "leads out of its folder"),
        ("{a: '{{modle}}'}", "unknown placeholder"),
    ],
)
def test_what_cannot_be_placed_is_refused_with_its_line(agent_with, files, cause):
    with pytest.raises(UsageError, match=rf"mine\.yaml:2: .*{cause}"):
        agent_with("idle: ready\ncommand: sh\nfiles: {kit: {from: kit}}", f"files: {files}")


def test_nothing_is_written_through_a_link_on_the_host(agent_with, tmp_path):
    files = agent_with(f"{HOST}files: {{kit: {{from: kit}}, 'kit/{{{{model}}}}/x': a}}").profile.files
    with pytest.raises(RigError, match="leads out"):
        write_host_files(files, {"model": "out"}, tmp_path / "start")
    assert not (tmp_path / "x").exists()


def test_a_worker_has_the_files_that_were_hashed_and_an_edit_here_is_noticed(agent_with, project, tmp_path):
    agent = agent_with(f"{HOST}files: {{kit: {{from: kit}}}}")
    project.spec(task())
    bundle = pickle.loads(pack(read_request(Options(models=("oracle",), agents=("mine.yaml",))), ()))
    project.write("base/kit/run.sh", "echo two")
    write_host_files(bundle.unpack(tmp_path / "worker")["mine"].profile.files, {}, tmp_path / "there")
    assert (tmp_path / "there/kit/run.sh").read_text() == "echo {{model}}"
    with pytest.raises(TaskError, match=r"base/kit/run\.sh changed during the run"):
        write_host_files(agent.profile.files, {}, tmp_path / "here")


@pytest.mark.slow
def test_a_container_gets_them_at_home_in_the_workdir_and_anywhere(agent_with, container):
    files = "{~/.kit: {from: kit}, /tmp: {from: kit}, go: {from: kit/run.sh}, ~/.kit/m: '{{model}}'}"
    profile = agent_with(f"idle: ready\ncommand: sh\nfiles: {files}").profile
    place_files(container, profile.files, {"model": "big", "workdir": "/work"})
    (seen,) = container.run(
        [Snippet("look", "/work/go; ~/.kit/run.sh; /tmp/run.sh; cat ~/.kit/m; test -k /tmp")]
    )
    assert (seen.status, seen.output) == (0, "{{model}}\n" * 3 + "big")
