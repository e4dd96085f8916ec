import pickle
from pathlib import Path

import pytest

from panebench.cluster.bundle import pack
from panebench.errors import RigError, UsageError
from panebench.plan.options import Options
from panebench.plan.plan import make_plan
from panebench.plan.request import read_request
from panebench.run.builds import build, one_per_build, reserve
from panebench.specs.fields import fill
from tests.project import task


@pytest.fixture
def bundle_of(project, monkeypatch):
    def bundle_of(profile, *harness):
        project.spec(task())
        project.write("src/agent.sh", "echo one").chmod(0o755)
        project.write("results/run.json", "{}")
        project.write("mine.yaml", f"idle: ready\nharness: [src]\n{profile}")
        monkeypatch.chdir(project.folder)
        request = read_request(Options(models=("oracle",), agents=("mine.yaml",), harness=harness))
        return pickle.loads(pack(request, ()))

    return bundle_of


def test_a_host_agent_runs_the_files_that_were_hashed_wherever_they_lay(bundle_of, project, tmp_path):
    (tmp_path / "far.txt").write_text("far")
    bundle = bundle_of("runs_in: host\ncommand: sh {{here}}/src/agent.sh", f"{tmp_path}/*.txt")
    project.write("src/agent.sh", "echo two")
    agent = bundle.unpack(tmp_path / "worker")["mine"]
    script = agent.folders["here"] / "src/agent.sh"
    assert (script.read_text(), script.stat().st_mode & 0o777) == ("echo one", 0o755)
    assert agent.harness.hashes == bundle.agents["mine"].harness.hashes
    assert [Path(path).is_relative_to(tmp_path / "worker") for path in agent.harness.check()] == [True, True]


def test_a_worker_whose_own_stale_copy_might_run_is_refused(bundle_of, project, tmp_path):
    bundle = bundle_of(f"runs_in: host\ncommand: sh {project.folder}/src/agent.sh")
    bundle.unpack(tmp_path / "same")
    project.write("src/agent.sh", "echo stale")
    with pytest.raises(RigError, match=r"it has another .*agent\.sh"):
        bundle.unpack(tmp_path / "stale")


def test_a_mount_travels_with_its_links_and_without_the_suite_and_store(bundle_of, project, tmp_path):
    (project.folder / "link").symlink_to("src")
    agent = bundle_of("command: sh /app/src/agent.sh\nmount: .:/app").unpack(tmp_path / "worker")["mine"]
    ((source, target),) = agent.mounts
    assert source.is_relative_to(tmp_path / "worker")
    assert target == "/app"
    assert {path.name for path in source.iterdir()} == {"dodo.py", "doit.cfg", "link", "mine.yaml", "src"}
    assert (source / "link").readlink() == Path("src")


def test_a_host_agents_links_and_empty_folders_work_on_the_worker(bundle_of, project, tmp_path):
    project.write("far/data", "far")
    (project.folder / "src/empty").mkdir(parents=True)
    links = {"near": "agent.sh", "file": "../far/data", "folder": "../far", "loop": ".", "dangling": "gone"}
    for name, target in links.items():
        (project.folder / "src" / name).symlink_to(target)
    agent = bundle_of("runs_in: host\ncommand: sh {{here}}/src/agent.sh").unpack(tmp_path / "worker")["mine"]
    src = agent.folders["here"] / "src"
    assert [(src / name).read_text() for name in ("loop/near", "file", "folder/data")] == [
        "echo one",
        "far",
        "far",
    ]
    assert [str((src / name).readlink()) for name in ("near", "dangling")] == ["agent.sh", "gone"]
    assert (src / "empty").is_dir()


def test_each_folder_of_an_extended_profile_has_its_place_on_the_worker(bundle_of, project, tmp_path):
    project.write("base/base.yaml", "runs_in: host\ncommand: sh {{here}}/run.sh")
    project.write("base/run.sh", "echo base")
    bundle = bundle_of("extends: base/base.yaml", "base/run.sh")
    agent = bundle.unpack(tmp_path / "worker")["mine"]
    script = Path(fill(agent.profile.command, agent.folder_placeholders).removeprefix("sh "))
    assert script.is_relative_to(tmp_path / "worker")
    assert script.read_text() == "echo base"


@pytest.fixture
def built_bundle(project, monkeypatch):
    def built_bundle(profile, needed):
        project.spec(task())
        project.write("src/agent.sh", "echo one")
        for name in "abc":
            snippet = f"mkdir -p out; echo {name} > out/agent"
            project.write(f"{name}.yaml", f"idle: ready\nharness: src\nbuild: {snippet}\n{profile}")
        monkeypatch.chdir(project.folder)
        request = read_request(Options(models=("oracle",), agents=("a.yaml", "b.yaml", "c.yaml")))
        with reserve(request.agents, needed, request.private_paths, print) as agents:
            for agent in one_per_build(agents).values():
                build(agent, print)
            trials = [
                t
                for t in make_plan(request, strict=False).with_agents(agents).trials
                if t.side.name in needed
            ]
            return pickle.loads(pack(request, trials))

    return built_bundle


@pytest.mark.parametrize("how", ["mount: out:/app\ncommand: x", "runs_in: host\ncommand: x {{here}}/out"])
@pytest.mark.usefixtures("fake_engine")
def test_each_side_takes_its_own_outputs_to_the_worker(built_bundle, tmp_path, how):
    agents = built_bundle(how, {"a", "b"}).unpack(tmp_path / "worker")
    outputs = {name: a.mounts[0][0] if a.mounts else a.folders["here"] / "out" for name, a in agents.items()}
    assert {name: (out / "agent").read_text() for name, out in outputs.items()} == {"a": "a\n", "b": "b\n"}
    assert all(agent.harness.check() for agent in agents.values())


@pytest.mark.usefixtures("fake_engine")
def test_a_built_host_agent_that_a_worker_would_not_find_is_refused(bundle_of):
    bundle_of("runs_in: host\ncommand: mine\nbuild: make install")
    request = read_request(Options(models=("oracle",), agents=("mine.yaml",)))
    with pytest.raises(UsageError, match="would not find what the build of mine made"):
        pack(request, make_plan(request, strict=False).trials)
