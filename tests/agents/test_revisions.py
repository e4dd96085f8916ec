"""FILE@REV: which files it gives, under which key, and what it refuses."""

import hashlib
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from panebench.agents.agent import changed_files, load_agent
from panebench.agents.harness import RunFiles
from panebench.agents.revisions import commits_between
from panebench.cluster.bundle import pack
from panebench.errors import UsageError
from panebench.host import ownership
from panebench.plan.options import Attachment, Options
from panebench.plan.request import read_request
from panebench.run.builds import build
from panebench.trials.agent_start import host_script
from tests.repository import Repository, snapshot

pytestmark = pytest.mark.slow  # each revision takes a dozen git processes

HOST = "idle: x\nruns_in: host\nharness: [src]\n"
MINE = f"{HOST}command: sh {{{{here}}}}/src/run.sh\n"
SPEC = "tasks: [{id: one, prompt: p, verify: test -f a, solution: touch a}]"


@pytest.fixture
def repo(tmp_path, monkeypatch):
    repo = Repository(tmp_path / "my project")
    repo.commit({"mine.yaml": MINE, "src/run.sh": "echo old", "specs/a.yaml": SPEC}, "first")
    monkeypatch.chdir(repo.folder)
    return repo


def load(reference, *globs):
    return load_agent(reference, globs, RunFiles((Path.cwd() / "specs",), Path.cwd() / "results"))


def key(agent):
    return agent.profile_hash, agent.files_hash, agent.doubt


def printed(agent, tmp_path):
    """What a host agent prints when it is started as a trial starts it."""
    script = host_script(agent.profile, agent.folder_placeholders, tmp_path / "trial", {}, agent.start_folder)
    return subprocess.check_output(["sh", "-c", script], text=True).strip()


def checkouts():
    return list(ownership.runtime_folder().glob(f"{ownership.current_owner()}-*"))


def test_each_way_to_name_a_revision_gives_its_files(repo, tmp_path):
    repo.git("tag", "-am", "release", "v1.0")
    for ref in ("refs/remotes/origin/main", "refs/heads/me@work", "refs/heads/-x"):
        repo.git("update-ref", ref, "HEAD")
    repo.commit({"src/run.sh": "echo new"})
    repo.write({"src/run.sh": "echo edited"})
    for revision in ("HEAD~1", "origin/main", "v1.0", "HEAD@{1}", "@^", "me@work", "-x", ":/first"):
        agent = load(f"mine.yaml@{revision}")
        assert (agent.name, printed(agent, tmp_path)) == (f"mine@{revision}", "old")


def test_a_file_may_have_an_at_sign_in_its_name_and_may_be_gone(repo):
    repo.commit({"mine.yaml@main": f"{MINE}name: plain", "v@2/a@b.yaml": "extends: ../mine.yaml"})
    assert load("mine.yaml@main").name == "plain"
    assert load("v@2/a@b.yaml").name == "a@b"
    shutil.rmtree("v@2")
    assert load("v@2/a@b.yaml@HEAD@{0}").name == "a@b@HEAD@{0}"
    with pytest.raises(UsageError, match="neither a profile that ships nor a file"):
        load("v@2/a@b.yaml")


def test_the_repository_is_left_alone_whatever_its_settings(repo, tmp_path, monkeypatch):
    attributes = "src/run.sh export-ignore\nsrc/id export-subst\n*.bat eol=crlf\n"
    repo.write({"src/id": "$Format:%H$", "src/a.bat": "a\r\n", ".gitattributes": attributes})
    Path("src/run.sh").chmod(0o755)
    Path("src/link").symlink_to("run.sh")
    repo.commit({"mine.yaml": f"{MINE}build: '! git tag built'"})
    expected = key(load("mine.yaml"))
    repo.git("worktree", "add", "-q", tmp_path / "linked")
    repo.git("sparse-checkout", "set", "specs")
    repo.git("config", "core.splitIndex", "true")
    repo.write({".git/hooks/post-index-change": f"#!/bin/sh\ntouch {tmp_path}/hooked"})
    Path(".git/hooks/post-index-change").chmod(0o755)
    monkeypatch.setenv("GIT_DIR", str(repo.folder / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(repo.folder / ".git/index"))
    before = snapshot(tmp_path)
    for folder in (repo.folder, tmp_path / "linked"):
        monkeypatch.chdir(folder)
        agent = load("mine.yaml@main")
        build(agent, print)
        assert key(agent) == expected
        assert os.access(agent.folders["here"] / "src/link", os.X_OK)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("profile", "cwd", "globs"),
    [
        (MINE, "src", ["*.sh", "../lib"]),
        (MINE, "../outside", ["*.md", "../my project/lib"]),
        (MINE, "..", ["TOP/lib", "!TOP/lib/b"]),
        ("idle: x\nruns_in: host\ncommand: sh src/run.sh\nharness: [., ../outside]", ".", []),
        ("idle: x\ncommand: sh {{here}}/src/run.sh\nmount: .\nharness: src", ".", []),
        ("idle: x\ncommand: x\nmount: ['TOP/src:/app', ../outside]\nharness: [TOP/src, ../outside]", ".", []),
        ("idle: x\ncommand: x\nmount: out\nbuild: make\nharness: src", "lib", []),
        ("idle: x\ncommand: x\nfiles: {a: {from: src/run.sh}}", ".", []),
        ("extends: lib/base.yaml\nharness: src", ".", []),
        ("extends: ../outside/base.yaml\nharness: src", ".", []),
        ("extends: TOP/../outside/base.yaml\nharness: src", ".", []),
        ("extends: builtin", ".", ["src"]),
    ],
)
def test_equal_files_give_the_working_trees_key_and_others_do_not(repo, monkeypatch, profile, cwd, globs):
    base = "idle: x\nruns_in: host\ncommand: echo {{here}}"
    repo.write({"../outside/a.md": "a", "../outside/base.yaml": base, "lib/b": "b", "lib/base.yaml": base})
    repo.write({"src/__pycache__/a.pyc": "", "results/trials/a/row.json": "", ".gitignore": "*.pyc\ntrials"})
    Path("src/far").symlink_to("../../outside/a.md")
    Path("src/run.sh").chmod(0o600)
    Path("src").chmod(0o750)
    repo.commit({"mine.yaml": profile.replace("TOP", str(repo.folder))})
    repo.commit({"src/run.sh": "echo new"})
    monkeypatch.chdir(cwd)
    file, globs = (
        os.path.relpath(repo.folder / "mine.yaml"),
        [g.replace("TOP", str(repo.folder)) for g in globs],
    )
    now, same, old = (load(f"{file}{revision}", *globs) for revision in ("", "@main", "@main~"))
    assert key(same) == key(now) != key(old)
    assert same.harness.hashes == now.harness.hashes
    same.harness.check()
    assert [target for _, target in same.mounts] == [target for _, target in now.mounts]
    assert now.profile.runs_in == "host" or same.folder_placeholders == now.folder_placeholders


@pytest.mark.parametrize(
    ("cwd", "folder"),
    [
        (".", "."),
        ("untracked", ".."),
        ("..", "my project"),
        ("../bench", "../my project"),
        ("../bench", "agent"),
    ],
)
def test_a_relative_command_runs_the_revisions_files(repo, tmp_path, monkeypatch, cwd, folder):
    repo.commit({"mine.yaml": f"{HOST}command: sh '{folder}/src/run.sh'", ".gitignore": "untracked"})
    repo.write({"untracked/a": "", "../bench/a": ""})
    (tmp_path / "bench/agent").symlink_to(repo.folder)
    monkeypatch.chdir(cwd)
    expected = key(load(f"{folder}/mine.yaml"))
    repo.write({"src/run.sh": "echo edited"})
    agent = load(f"{folder}/mine.yaml@main")
    assert (printed(agent, tmp_path), key(agent)) == ("old", expected)


@pytest.mark.parametrize(
    ("profile", "words"),
    [
        (f"{HOST}command: sh 'TOP/src/run.sh'", "the working tree's"),
        (f"{HOST}command: sh $HOME/alias/src/run.sh", "the working tree's"),
        (f"{MINE}env: {{A: ~/alias/src}}", "the working tree's"),
        (f"{MINE}build: make -C 'TOP'", "the working tree's"),
        (f"{HOST}command: run.sh --fast", "run.sh on your PATH"),
        ("extends: TOP/base.yaml", "leads into the working tree"),
        ("idle: x\ncommand: x\nharness: ../*/src/*.sh", "leads into the working tree"),
        ("idle: x\ncommand: x\nharness: src\nbuild: make\nmount: ~/", "holds the working tree"),
        ("idle: x\ncommand: x\nharness: src\nbuild: make\nmount: ../out", "outside the repository"),
        ("idle: x", "a live agent"),
    ],
)
def test_a_way_into_the_working_tree_is_refused(repo, tmp_path, monkeypatch, profile, words):
    (tmp_path / "alias").symlink_to(repo.folder)
    Path("src/run.sh").chmod(0o755)
    repo.commit(
        {
            "base.yaml": MINE,
            "mine.yaml": profile.replace("TOP", str(repo.folder)),
        }
    )
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{repo.folder}/src")
    with pytest.raises(UsageError, match=f"^mine.yaml@main: .*{words}"):
        load("mine.yaml@main")


def test_a_link_or_a_search_path_into_the_working_tree_is_refused(repo, monkeypatch):
    Path("unnamed").symlink_to(repo.folder / "src")
    repo.commit()
    with pytest.raises(UsageError, match="main: unnamed leads into the working tree"):
        load("mine.yaml@main")
    monkeypatch.setenv("PYTHONPATH", str(repo.folder / "src"))
    with pytest.raises(UsageError, match="your PYTHONPATH holds"):
        load("mine.yaml@main~")


def test_the_revisions_suite_and_store_are_emptied_or_masked(repo):
    mounted = "idle: x\ncommand: x\nmount: .:/app\nharness: ."
    repo.commit({"results/trials/a/transcript.json": "touch a", "all.yaml": mounted})
    agent = load("mine.yaml@main")
    assert [
        *(agent.folders["here"] / "specs").iterdir(),
        *(agent.folders["here"] / "results").iterdir(),
    ] == []
    assert load("all.yaml@main").masks == ("/app/specs", "/app/results")


def test_a_suite_among_the_agents_files_stays_though_a_link_leads_to_them(repo, tmp_path):
    repo.commit({"mine.yaml": MINE.replace("[src]", "[.]")})
    (tmp_path / "alias").symlink_to(repo.folder)
    agent = load("../alias/mine.yaml@main")
    assert any(path.endswith("specs/a.yaml") for path in agent.harness.check())


def test_untracked_files_that_it_may_need_are_a_warning(repo):
    repo.commit({"mine.yaml": f"{HOST}command: .venv/bin/python src/run.sh"})
    repo.write({".venv/bin/python": "", "node_modules/a": ""})
    assert [warning.split(". ")[0] for warning in load("mine.yaml@main").warnings] == [
        "mine.yaml@main: the revision has no .venv/bin/python",
        "mine.yaml@main: the revision has no node_modules",
    ]


def test_a_revision_cannot_be_attached_to(repo):
    with pytest.raises(UsageError, match="Leave out @REV"):
        read_request(Options(agents=("mine.yaml@main",), attachment=Attachment()))


def test_each_failure_names_its_cause_and_leaves_nothing(repo, tmp_path, monkeypatch):
    repo.commit({"bad.yaml": "idle: x\ncomand: y", "none.yaml": MINE.replace("[src]", "[lib]")})
    repo.git("clone", "-q", "--depth=1", repo.folder.as_uri(), tmp_path / "shallow")
    before = checkouts()
    for reference, words in {
        "mine.yaml@nope": 'has no commit "nope".$',
        "mine.yaml@": 'has no commit ""',
        "mine.yaml@--all": 'has no commit "--all"',
        "mine.yaml@^main": "has no commit",
        "mine.yaml@main:src": "has no commit",
        "../shallow/mine.yaml@HEAD~": "shallow clone",
        "bad.yaml@main~": "has no file bad.yaml",
        "bad.yaml@main": '^bad.yaml@main:2: unknown field "comand"',
        "none.yaml@main": f"^none.yaml@main:3: .* no file under {re.escape(str(repo.folder))}",
        "builtin@main": "ships with panebench",
        "../mine.yaml@main": "in no git repository",
    }.items():
        with pytest.raises(UsageError, match=words) as failure:
            load(reference)
        assert str(ownership.runtime_folder()) not in str(failure.value)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UsageError, match="needs git"):
        load("mine.yaml@main")
    assert set(checkouts()) <= set(before)


def test_a_partial_clone_fetches_nothing(repo, tmp_path):
    repo.commit({"src/run.sh": "echo new"})
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "-q", "--filter=blob:none", repo.folder.as_uri(), tmp_path / "partial")
    before = snapshot(tmp_path)
    with pytest.raises(UsageError, match="cannot be checked out"):
        load("../partial/mine.yaml@HEAD~")
    assert snapshot(tmp_path) == before


def test_a_submodule_arrives_at_its_own_commit_or_is_an_error(repo, tmp_path):
    library = Repository(tmp_path / "library")
    library.commit({"a": "old"})
    repo.git("submodule", "add", "-q", library.folder, "src/lib")
    repo.commit({"out.yaml": MINE.replace("[src]", "[src, '!lib']")})
    assert key(load("mine.yaml@main")) == key(load("mine.yaml"))
    repo.git("rm", "-q", "src/lib")
    agent = load("mine.yaml@main")
    assert (agent.folders["here"] / "src/lib/a").read_text() == "old"
    shutil.rmtree(".git/modules")
    with pytest.raises(UsageError, match="src/lib is a submodule whose commit"):
        load("mine.yaml@main")
    assert load("out.yaml@main").warnings[0].startswith("out.yaml@main: src/lib is a submodule")


def test_an_lfs_file_comes_from_the_local_store_or_is_an_error(repo):
    oid = hashlib.sha256(b"big").hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize 3\n"
    repo.commit({"src/big": pointer, ".gitattributes": "big filter=lfs"})
    repo.git("config", "filter.lfs.process", "false")
    repo.git("config", "filter.lfs.required", "true")
    with pytest.raises(UsageError, match="src/big is a Git LFS file"):
        load("mine.yaml@main")
    repo.write({f".git/lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}": "big", "src/big": "big"})
    assert key(load("mine.yaml@main")) == key(load("mine.yaml"))


def test_a_checkout_serves_one_agent_and_goes_with_it(repo, tmp_path):
    first = load("mine.yaml@main")
    (folder := first.folders["here"]).joinpath("src/run.sh").write_text("echo spoilt")
    assert printed(load("mine.yaml@main"), tmp_path) == "old"
    del first
    assert not folder.exists()


@pytest.mark.parametrize("end", ["pass", f"import os; os.kill(os.getpid(), {signal.SIGKILL})"])
def test_no_checkout_outlasts_its_run_and_the_next_sweep(repo, end):
    start = "from panebench.agents.agent import *; a = load_agent('mine.yaml@main')"
    code = f"{start}; print(a.folders['here']); {end}"
    folder = Path(
        subprocess.run([sys.executable, "-uc", code], capture_output=True, text=True).stdout.strip()
    )
    for abandoned in filter(folder.is_relative_to, ownership.abandoned_folders()):
        assert end != "pass"
        ownership.release(abandoned)
    assert (folder.name, folder.exists()) == ("my project", False)


def test_a_worker_starts_each_side_among_its_own_files(repo, tmp_path):
    repo.commit({"mine.yaml": f"{HOST}command: sh src/run.sh"})
    repo.write({"src/run.sh": "echo edited", "../far": ""})
    options = {"models": ("oracle",), "agents": ("mine.yaml@main", "mine.yaml")}
    bundle = pickle.loads(pack(read_request(Options(**options)), ()))
    old, _ = bundle.unpack(tmp_path / "worker").values()
    assert (old.start_folder.is_relative_to(tmp_path / "worker"), printed(old, tmp_path)) == (True, "old")
    with pytest.raises(UsageError, match="a worker would not find"):
        pack(read_request(Options(**options, harness=("../far",))), ())


def test_commits_follow_first_parents_and_leave_them_only_to_reach_the_good_one(repo):
    repo.git("checkout", "-qb", "side")
    repo.commit(subject="side 1")
    repo.commit(subject="side 2")
    repo.git("checkout", "-q", "main")
    repo.commit(subject="second")
    repo.git("merge", "-q", "--no-ff", "-m", "merge", "side")
    last = repo.commit(subject="läst\n\nbody")

    def subjects(good, bad):
        return [commit.subject for commit in commits_between("mine.yaml", good, bad)]

    assert subjects("main~3", "main") == ["first", "second", "merge", "läst"]
    assert subjects("side~", "main") == ["side 1", "side 2", "merge", "läst"]
    assert [commit.hash for commit in commits_between("mine.yaml", "main", "HEAD")] == [last]
    for good, bad, words in (
        ("main", "side", "no ancestor"),
        ("side", "main~2", "no ancestor"),
        ("x", "main", "no commit"),
    ):
        with pytest.raises(UsageError, match=words):
            subjects(good, bad)


@pytest.mark.parametrize(("name", "branch"), [("main", "heads/main"), ("origin/main", "remotes/origin/main")])
def test_a_name_of_both_a_tag_and_a_branch_is_refused(repo, tmp_path, name, branch):
    repo.git("tag", name)
    new = repo.commit({"src/run.sh": "echo new"})
    repo.git("update-ref", f"refs/{branch}", new)
    repo.git("config", "core.warnAmbiguousRefs", "false")
    for suffix in ("", "~0", "^{commit}", "@{0}"):
        words = re.escape(f"Write refs/tags/{name}{suffix} or refs/{branch}{suffix}.")
        with pytest.raises(UsageError, match=words):
            load(f"mine.yaml@{name}{suffix}")
        for ends in ((name + suffix, "HEAD"), ("HEAD~", name + suffix)):
            with pytest.raises(UsageError, match=words):
                commits_between("mine.yaml", *ends)
    assert printed(load(f"mine.yaml@refs/tags/{name}"), tmp_path) == "old"
    assert printed(load(f"mine.yaml@{branch}"), tmp_path) == "new"


def test_the_changed_files_of_two_revisions_are_listed_and_the_repository_is_left_alone(repo):
    repo.commit({"README.md": "a", "docs/old.md": "a", "same": "a", ".gitignore": "ignored"})
    repo.git("mv", "docs/old.md", "docs/new.md")
    repo.commit()
    repo.write({"README.md": "b", "same": "a", "docs/\udcff": "", "ignored": "", "results/trials/a": ""})
    old, new, now = (load(f"mine.yaml{revision}") for revision in ("@main~", "@main", ""))
    before = snapshot(repo.folder)
    assert changed_files(old, new) == ["docs/new.md", "docs/old.md"]
    assert changed_files(new, now) == changed_files(now, new) == ["README.md", r"docs/\xff"]
    assert changed_files(now, now) == changed_files(old, old) == []
    assert snapshot(repo.folder) == before
