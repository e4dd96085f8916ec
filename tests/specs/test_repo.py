import json
import os
import subprocess

import pytest

from panebench.errors import UsageError
from panebench.plan.images import image_need
from panebench.specs.repo import is_test_file
from panebench.specs.suite import load_suite
from tests.repository import Repository, snapshot


@pytest.fixture
def repository(tmp_path):
    repository = Repository(tmp_path / "own")
    repository.commit({"calc.py": "old", "lib/a": "a", "was-a-file": "x", "tests/test_old.py": "old"})
    return repository


def load(repository, repo, **fields):
    task = {"id": "one", "repo": {"path": ".."} | repo, "prompt": "Mend it.", "verify": "true"} | fields
    repository.write({"specs/suite.yaml": json.dumps({"tasks": [task]})})
    return load_suite([repository.folder / "specs"])


def load_task(repository, repo, **fields):
    return load(repository, repo, **fields).tasks[0]


def test_a_fix_gives_its_parent_its_tests_and_a_solution_that_makes_the_rest(repository, tmp_path):
    parent, folder = repository.git("rev-parse", "HEAD"), repository.folder
    repository.git("rm", "-rq", "lib", "was-a-file", "tests/test_old.py")
    (folder / "-binary").write_bytes(bytes(range(256)))
    (folder / "link").symlink_to("$(calc).py")
    repository.write({"calc.py": "it's `new` {{x}} \\n é\n\n", "lib": "", "was-a-file/a b": "\r\n"})
    (folder / "calc.py").chmod(0o755)
    fix = repository.commit({"tests/test_new.py": "{{x}}"})
    before = snapshot(folder / ".git")
    task = load_task(repository, {"fix": fix[:7]})
    assert snapshot(folder / ".git") == before
    assert (task.repo.at, task.repo.fix, task.workdir) == (parent, fix, "/app")
    assert {path: one.members[0].read() for path, one in task.verify_files.items()} == {
        "tests/test_new.py": b"{{x}}"
    }
    assert task.hidden_paths == ["tests/test_new.py", "tests/test_old.py"]
    repository.git("checkout", "-q", parent)
    subprocess.run(["sh", "-e"], input=task.solution, text=True, cwd=folder, check=True)
    repository.git("add", "-A", ":!specs")
    assert repository.git("diff", "--cached", "--name-only", fix).split() == task.hidden_paths


def test_the_hash_holds_the_commit_and_not_the_path_or_the_name(repository, tmp_path):
    first = load_task(repository, {"at": "main"})
    repository.git("clone", "-q", ".", tmp_path / "clone")
    same = load_task(repository, {"path": "../../clone", "at": first.repo.at[:9]})
    repository.git("commit", "-qm", "next", "--allow-empty")
    moved = load_task(repository, {"at": "main"})
    assert first.content_hash() == same.content_hash() != moved.content_hash()
    tags = [image_need(task, None).layers[-1].tag("base") for task in (first, same, moved)]
    assert tags[0] == tags[1] != tags[2]


def test_test_files_replaces_the_usual_names_and_the_specs_own_fields_win(repository):
    repository.commit({"checks/a.t": "t", "tests/tool.py": "source"})
    task = load_task(repository, {"fix": "HEAD", "test_files": "*.t"}, workdir="/srv")
    assert (list(task.verify_files), task.workdir) == (["checks/a.t"], "/srv")
    assert "tests/tool.py" in task.solution
    own = load_task(repository, {"fix": "HEAD"}, solution="mine", verify_files={"tests/tool.py": "text"})
    assert (own.solution, own.verify_files) == ("mine", {"tests/tool.py": "text"})


def test_the_usual_names_of_tests_are_known():
    tests = "tests/a.py a/test/b.json a/b_test.go a/b.test.ts a/b.spec.js test.js conftest.py src/test/A.java"
    assert all(map(is_test_file, tests.split()))
    assert not any(map(is_test_file, ("src/latest.py", "testing/a.py", "contest/a.py", "lib/spec/a.py")))


def test_commits_share_the_toolchain_that_install_calls_on_the_sandbox_image_only(repository):
    def layers(image=None, **fields):
        repository.git("commit", "-qm", "next", "--allow-empty")
        return image_need(load_task(repository, {"at": "HEAD"}, **fields), image).layers

    pip, again = layers(install="pip install -e ."), layers(install="python3 -m pip install .")
    assert pip[0].tag("base") == again[0].tag("base") != layers(install="npm ci")[0].tag("base")
    assert [bool(layer.checkout) for layer in pip] == [False, True]
    assert len(layers(install="make pipeline")) == len(layers("python:3", install="pip install .")) == 1
    assert layers("python:3", toolchain="apt-get install gcc")[0].install == "apt-get install gcc"


@pytest.mark.parametrize(
    ("repo", "message"),
    [
        ({}, "it needs either at"),
        ({"at": "main", "fix": "main"}, "it needs either at"),
        ({"at": "main", "test_files": "t"}, "it goes with fix"),
        ({"at": "abcdef1"}, 'has no commit "abcdef1"'),
        ({"at": "--all"}, 'has no commit "--all"'),
        ({"fix": "main"}, "is the first commit"),
        ({"fixx": "main"}, 'Did you mean "fix"?'),
        ({"path": "gone", "at": "main"}, 'there is no folder "gone"'),
        ({"path": "../..", "at": "main"}, "is in no git repository"),
        ({"path": "https://example.com/a.git", "at": "main"}, "Clone it first"),
        ({"path": "../lib", "at": "main"}, "Set path to .., and start install and the checks with: cd lib"),
    ],
)
def test_a_repo_that_cannot_be_read_is_refused_with_its_line(repository, repo, message):
    with pytest.raises(UsageError, match=r"suite\.yaml:1: ") as error:
        load(repository, repo)
    assert message in str(error.value)


def test_a_clone_that_lacks_the_parent_or_the_files_says_how_to_get_them(repository, tmp_path):
    repository.commit({"calc.py": "new"})
    repository.git("config", "uploadpack.allowFilter", "true")
    for name, flag in (("shallow", "--depth=1"), ("partial", "--filter=blob:none")):
        repository.git("clone", "-q", "--no-checkout", flag, repository.folder.as_uri(), tmp_path / name)
        with pytest.raises(UsageError, match=f"is a {name} clone"):
            load(repository, {"path": os.fspath(tmp_path / name), "fix": "HEAD"})


def test_a_commit_that_holds_the_tasks_own_spec_gets_a_warning(repository):
    repository.commit({"specs/suite.yaml": "tasks:\n  - id: one-more\n"})
    assert not load(repository, {"at": "HEAD"}).warnings
    repository.commit({"specs/suite.yaml": "tasks:\n  - id: one\n"})
    assert "the agent can read the checks of task one" in load(repository, {"at": "HEAD"}).warnings[0]
