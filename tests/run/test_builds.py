"""Builds: what is in their key, where they run, and what they may not do."""

import os
import threading
import time
from pathlib import Path

import pytest

from panebench.agents.agent import load_agent
from panebench.errors import RigError, UsageError
from panebench.host import stopping
from panebench.host.processes import Process
from panebench.run.builds import build, one_per_build, reserve

COPY = "mkdir -p out; cp src/main out/agent"
MOUNTED = "mount: out:/app\ncommand: /app/agent"
ON_HOST = "runs_in: host\ncommand: sh {{here}}/out/agent"


def by_side(*agents):
    return {agent.name: agent for agent in agents}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "mine/src").mkdir(parents=True)
    (tmp_path / "mine/src/main").write_text("A\n")
    return tmp_path / "mine"


@pytest.fixture
def agent_with(folder):
    def agent_with(snippet, name="a", how=MOUNTED, harness="src"):
        (folder / f"{name}.yaml").write_text(f"idle: x\nharness: {harness}\n{how}\nbuild: |\n  {snippet}\n")
        return load_agent(str(folder / f"{name}.yaml"))

    return agent_with


def key(agent):
    return agent.profile_hash, agent.files_hash


def output(agent):
    return (agent.mounts[0][0] if agent.mounts else agent.folders["here"] / "out") / "agent"


def wait_for(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_key_holds_the_snippet_the_sources_and_the_mount_but_no_output(agent_with, folder):
    first = agent_with(COPY)
    build(first, print)
    assert (folder / "out/agent").read_text() == "A\n"
    assert key(agent_with(COPY)) == key(first)
    assert key(agent_with(f"{COPY}; true")) != key(first)
    assert key(agent_with(COPY, how=MOUNTED.replace("out", "debug"))) != key(first)
    (folder / "src/main").write_text("B\n")
    assert key(agent_with(COPY)) != key(first)
    (folder / "src/main").write_text("A\n")
    assert key(agent_with(COPY)) == key(first)


def test_a_build_gets_here_and_not_the_model_key(agent_with, folder, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    build(agent_with('mkdir out; echo {{here}} "${OPENAI_API_KEY-none}" > out/agent'), print)
    assert (folder / "out/agent").read_text() == f"{folder} none\n"


def test_a_failed_build_shows_the_end_of_its_output(agent_with):
    with pytest.raises(RigError) as failure:
        build(agent_with(r"seq 5000; printf '\033[1mno \377\n' >&2; (exit 7); echo later"), print)
    text = str(failure.value)
    assert (failure.value.exit_code, "exit status 7" in text) == (2, True)
    assert text.endswith("5000\n  ␛[1mno \ufffd")
    assert len(text.splitlines()) == 31


@pytest.mark.parametrize(
    ("snippet", "error", "words"),
    [
        (f"{COPY}; touch src/main.o", UsageError, 'made src/main.o, which "harness" matches'),
        (f"{COPY}; echo B > src/main", RigError, "src/main changed during the build"),
        (f"sleep 0.05; echo B > src/main; {COPY}; echo A > src/main", RigError, "src/main changed during"),
        (f"{COPY}; rm src/main", RigError, "src/main changed during"),
        ("true", RigError, "left no folder out to mount"),
    ],
)
@pytest.mark.parametrize("with_rival", [False, True])
def test_a_build_whose_outputs_are_in_doubt_is_refused(agent_with, snippet, error, words, with_rival):
    agents = [agent_with(snippet), *[agent_with("make", "b")] * with_rival]
    with reserve(by_side(*agents), {"a"}, (), print) as ready, pytest.raises(error, match=words):
        build(ready["a"], print)


@pytest.mark.parametrize("with_rival", [False, True])
def test_sources_edited_since_the_plan_are_not_built(agent_with, folder, with_rival):
    agents = [agent_with(COPY), *[agent_with("make", "b")] * with_rival]
    (folder / "src/main").write_text("B\n")
    with (
        pytest.raises(RigError, match="changed during the run"),
        reserve(by_side(*agents), {"a"}, (), print) as ready,
    ):
        build(ready["a"], print)
    assert not (folder / "out").exists()


def test_a_stop_ends_all_that_the_build_started_even_if_it_resists(agent_with, folder, monkeypatch):
    monkeypatch.setattr("panebench.run.builds._GRACE_SECONDS", 0.2)
    agent = agent_with("trap '' TERM; env -i sleep 60 & echo $! > new; mv new pid; wait")
    building = stopping.run_in_background(lambda: build(agent, print))
    wait_for((folder / "pid").exists)
    stopping.request()
    try:
        assert isinstance(building.exception(20), stopping.Interrupted)
    finally:
        stopping.reset()
    wait_for(lambda: not Process.find(int((folder / "pid").read_text())))


def test_equal_builds_run_once_in_place_and_answer_for_each_agent(agent_with, folder):
    other = agent_with(COPY, "b", MOUNTED.replace("out", "other"))
    agents = [agent_with(COPY), other, load_agent("builtin")]
    with reserve(by_side(*agents), {"a", "b", "builtin"}, (), print) as ready:
        (only,) = one_per_build(ready).values()
        assert (output(only), ready["builtin"]) == (folder / "out/agent", agents[2])
        with pytest.raises(RigError, match="no folder other"):
            build(only, print)


@pytest.mark.parametrize("how", [MOUNTED, ON_HOST])
def test_different_builds_in_one_folder_get_copies_that_are_removed(agent_with, folder, how):
    agents = [agent_with(f"{COPY}; echo {name} >> out/agent", name, how) for name in "abc"]
    before = sorted(folder.rglob("*"))
    with reserve(by_side(*agents), {"a", "b"}, (), print) as ready:
        for agent in one_per_build(ready).values():
            build(agent, print)
        assert {name: output(a).read_text() for name, a in ready.items()} == {"a": "A\na\n", "b": "A\nb\n"}
        assert [key(agent) for agent in ready.values()] == [key(agent) for agent in agents[:2]]
    assert not any(agent.build.folder.exists() for agent in ready.values())
    assert sorted(folder.rglob("*")) == before


def test_a_copy_keeps_links_and_times_and_leaves_out_the_private_paths(agent_with, folder, tmp_path):
    for path in ("specs/a.yaml", "results/row", "../common/lib", "../far"):
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text(path)
    (folder / "inner").symlink_to(folder / "src")
    (folder / "outer").symlink_to("../far")
    os.mkfifo(folder / "pipe")
    os.utime(folder / "src/main", (1, 1))
    agents = [agent_with(f"make {name}", name, harness="[src, specs, ../common]") for name in "ab"]
    with reserve(by_side(*agents), {"a"}, [folder / "specs", folder / "results"], print) as ready:
        copy = ready["a"].build.folder
        assert {path.name for path in copy.iterdir()} == {"a.yaml", "b.yaml", "src", "inner", "outer"}
        assert ((copy / "inner").readlink(), (copy / "outer").readlink()) == (Path("src"), tmp_path / "far")
        assert (copy / "../common/lib").is_file()
        assert (copy / "src/main").stat().st_mtime == 1


@pytest.mark.parametrize(
    ("how", "words"),
    [
        ("runs_in: host\ncommand: mine/out/agent", "would not find the copy"),
        ("runs_in: host\ncommand: FOLDER/out/agent {{here}}", "in full"),
        ("mount: linked:/app\ncommand: x", "behind a link"),
    ],
)
def test_an_agent_that_would_not_run_its_copy_is_refused(agent_with, folder, tmp_path, how, words):
    (tmp_path / "shared").mkdir()
    (folder / "linked").symlink_to(tmp_path / "shared")
    agents = [agent_with(f"make {name}", name, how.replace("FOLDER", str(folder))) for name in "ab"]
    with pytest.raises(UsageError, match=words), reserve(by_side(*agents), {"a", "b"}, (), print):
        pass


def test_a_second_run_waits_while_the_first_uses_the_folder(agent_with):
    first, second, waiting = agent_with(COPY), agent_with("make", "b"), threading.Event()

    def run_second():
        with reserve(by_side(second), {"b"}, (), lambda _: waiting.set()):
            pass

    with reserve(by_side(first), {"a"}, (), print):
        later = stopping.run_in_background(run_second)
        assert waiting.wait(20)
        assert not later.done()
    later.result(20)
