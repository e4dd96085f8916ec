"""`prune` as it is typed, on an engine of its own."""

import os
import secrets
import shutil
import tarfile

import pytest

from panebench.results.store import Store
from panebench.results.uses import keep_images_from_prune, note_image_use
from tests.project import task, wait_for
from tests.reports.stored import put

pytestmark = pytest.mark.slow


def test_only_a_typed_yes_removes(project, storage):
    row = put(Store(project.folder / "results"))
    project.env |= {"PANEBENCH_YES": "1"}
    project.write("pyproject.toml", "[tool.doit]\nyes = true\ndays = 0\n")
    listed = project("prune")
    assert (
        "1 old trial, " in listed.out and "  one: 1\n" in listed.out and "Nothing was changed" in listed.out
    )
    assert project("prune", "--yes", "missing.json").code == project("prune", "--days", "-1").code == 3
    assert "Nothing to remove" in project("prune", "--yes", "--days", "1").out
    assert [folder.name for folder in project.stored()] == [row.key]
    assert (project("prune", "--yes").code, project.stored()) == (0, [])


def test_a_live_run_keeps_its_store_and_a_pruned_trial_comes_back_as_forced(project, storage):
    """The runs use the machine's own images, which `prune` does not see."""

    def start_run(*flags):
        private, project.env = project.env, {k: v for k, v in project.env.items() if k not in storage.env}
        process, project.env = project.start("run", "--model", "oracle", *flags), private
        return process

    project.spec(task("first"), task("slow", solution="sleep 600"))
    live = start_run()
    wait_for(project.stored)
    assert "A run is using the store" in project("prune", "--days", "0", "--yes").out
    assert len(project.stored()) == 1
    live.terminate()
    project.finish(live)
    assert "Freed" in project("prune", "--days", "0", "--yes").out
    assert sorted(os.listdir(project.folder / "results/contents")) == project.stored() == []
    assert project.finish(start_run("first")).rows[0]["forced"]


def test_images_go_by_their_last_use_in_any_project(project, storage, tmp_path, monkeypatch):
    def made(base, kind="task"):
        tag, container = f"localhost/panebench-{kind}:{secrets.token_hex(16)}", storage("create", base, "x")
        storage("cp", project.write(secrets.token_hex(4), "text"), f"{container}:/")
        storage("commit", "--quiet", container, tag)
        storage("rm", container)
        return tag

    with tarfile.open(tmp_path / "root.tar", "w") as archive:
        archive.add(project.folder / "dodo.py", "file")
    storage("import", tmp_path / "root.tar", base := "localhost/panebench-sandbox:1")
    old, below, in_a_container, tagged = (made(base) for _ in range(4))
    old_agent, used, in_a_baseline = made(old, "agent"), made(below, "agent"), made(base, "agent")
    storage("create", in_a_container, "x")
    storage("tag", tagged, "localhost/mine:1")
    on_an_untagged = made(replaced := made(base))
    untagged = storage.images()[replaced]
    storage("untag", untagged)
    project.write("baseline.json", f'{{"rows": [{{"parts": {{"image": "{untagged}"}}}}]}}')
    ids = storage.images()

    other = tmp_path / "other"
    other.mkdir()
    (other / "baseline.json").write_text(f'{{"rows": [{{"parts": {{"image": "{ids[in_a_baseline]}"}}}}]}}')
    monkeypatch.chdir(other)
    monkeypatch.setenv("XDG_STATE_HOME", storage.env["XDG_STATE_HOME"])
    with monkeypatch.context() as later:
        later.setattr("time.time", lambda: 2**33)
        note_image_use([ids[used]], other / "results")

    with keep_images_from_prune():
        held = project("prune", "--days", "0", "--yes")
    assert "3 old images" in held.out and "A run is live" in held.out and storage.images() == ids
    assert project("prune", "--days", "0", "--yes").code == 0
    assert ids.keys() - storage.images().keys() == {old, old_agent, on_an_untagged}
    storage("image", "exists", untagged)
    shutil.rmtree(other)
    project("prune", "--days", "0", "--yes")
    assert ids.keys() - storage.images().keys() == {old, old_agent, on_an_untagged, in_a_baseline}
