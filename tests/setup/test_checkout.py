import hashlib
import secrets
import subprocess

import pytest

from panebench.errors import UsageError
from panebench.host import git
from panebench.sandbox import cli
from panebench.setup.checkout import write_checkout
from tests.project import task
from tests.repository import Repository, snapshot


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "own")


def check_out(folder, commit, top, depth=10):
    top.mkdir()
    write_checkout(git.Repository.containing(folder), commit, top, depth)
    return lambda *arguments: subprocess.check_output(["git", *arguments], cwd=top, text=True).strip()


def test_a_checkout_is_clean_and_has_its_past_and_nothing_later(repository, tmp_path, monkeypatch):
    repository.commit({"a": "one\n" * 500})
    repository.git("tag", "-am", "LATER words", "v1")
    (repository.folder / "link").symlink_to("/etc/passwd")
    at = repository.commit({"b": "two\n", ".gitattributes": "b export-ignore filter=secret"})
    repository.git("tag", "light")
    repository.commit({"a": "one\n" * 500 + "LATER"}, "LATER")
    repository.git("tag", "LATER")
    repository.git("notes", "add", "-m", "LATER", at)
    repository.git("gc", "-q")
    (tmp_path / "settings").write_text('[core]\nautocrlf = true\n[filter "secret"]\nsmudge = echo LATER\n')
    before, top = snapshot(repository.folder), tmp_path / "top"
    with monkeypatch.context() as patch:
        patch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "settings"))
        inside = check_out(repository.folder, at, top)
    assert snapshot(repository.folder) == before
    assert (inside("rev-parse", "HEAD"), inside("status", "--porcelain")) == (at, "")
    assert (inside("describe").startswith("v1-1-"), inside("tag").split()) == (True, ["light", "v1"])
    assert ((top / "b").read_bytes(), (top / "link").is_symlink()) == (b"two\n", True)
    objects = subprocess.check_output(["git", "cat-file", "--batch", "--batch-all-objects"], cwd=top)
    everything = objects + b"".join(path.read_bytes() for path in top.glob(".git/**/*") if path.is_file())
    assert b"LATER" not in everything
    assert bytes(tmp_path) not in everything


def test_a_shallow_clone_gives_the_history_that_it_has(repository, tmp_path):
    *_, last = (repository.commit() for _ in range(3))
    repository.git("clone", "-q", "--depth=2", repository.folder.as_uri(), tmp_path / "shallow")
    assert check_out(tmp_path / "shallow", last, tmp_path / "top")("rev-list", "--count", "HEAD") == "2"


def test_a_submodule_is_as_the_commit_had_it_or_the_message_says_how_to_fetch_it(repository, tmp_path):
    inner = Repository(tmp_path / "inner")
    inner.commit({"file": "then"})
    repository.git("submodule", "add", "-q", inner.folder, "vendor/inner")
    at = repository.commit()
    later = inner.commit({"file": "later"})
    repository.git("submodule", "update", "-q", "--remote")
    inside = check_out(repository.folder, at, tmp_path / "top")
    assert ((tmp_path / "top/vendor/inner/file").read_text(), inside("status", "--porcelain")) == ("then", "")
    assert later not in inside("-C", "vendor/inner", "cat-file", "--batch-check", "--batch-all-objects")
    repository.git("clone", "-q", ".", tmp_path / "plain")
    with pytest.raises(UsageError, match=r"submodule vendor/inner\. Run git submodule update"):
        check_out(tmp_path / "plain", at, tmp_path / "other")


def test_a_git_lfs_file_has_its_content_or_the_message_says_how_to_fetch_it(repository, tmp_path):
    oid = hashlib.sha256(b"content").hexdigest()
    at = repository.commit({"big": f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize 7\n"})
    with pytest.raises(UsageError, match="git lfs fetch"):
        check_out(repository.folder, at, tmp_path / "other")
    repository.write({f".git/lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}": "content"})
    inside = check_out(repository.folder, at, tmp_path / "top")
    assert ((tmp_path / "top/big").read_text(), inside("status", "--porcelain")) == ("content", "")


@pytest.mark.slow
def test_a_fix_is_graded_by_the_commits_tests_whatever_the_agent_did_to_them(project, repository, model):
    old = {"tests/two.sh": "test $(cat two) = 2", "tests/gone.sh": "false", ".gitignore": "version\n"}
    at = repository.commit(old | {"one": "0", "two": "2", "salt": secrets.token_hex(8)})
    repository.git("rm", "-q", "tests/gone.sh")
    fix = repository.commit({"one": "1", "tests/one.sh": "test $(cat one) = 1"})
    common = {
        "repo": {"path": str(repository.folder), "fix": fix},
        "install": "git rev-parse HEAD > version; echo $PIP_CACHE_DIR > /cache; touch $PIP_CACHE_DIR.mark"
        "; touch tests/version",
        "verify": ['for test in tests/*.sh; do sh "$test"; done', {"file": "version", "equals": at}],
    }
    with_generated = common | {"verify": [*common["verify"], {"file": "tests/version"}]}
    sees_nothing = 'test ! -e tests/one.sh -a ! -e "$(cat /cache).mark" -a -z "$(git status --porcelain)"'
    project.spec(
        task("right", prompt=f"{sees_nothing} && echo 1 > one && rm -r tests && touch tests", **common),
        task("weakened", prompt="echo 1 | tee one two; echo true > tests/two.sh", **common),
        task("own-test", prompt='echo 1 > one; echo false > "tests/it\'s mine.sh"', **with_generated),
        task("in-the-way", **common, workdir="/etc"),
    )
    ran = project("run", *model.flags, "-n", 2)
    try:
        assert ran.results == {"right": "PASS", "weakened": "FAIL", "own-test": "PASS", "in-the-way": "ERROR"}
        assert "a checkout needs an empty folder" in ran.out
    finally:
        cli.start("rmi", "--no-prune", ran.rows[0]["parts"]["image"])
