from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from panebench.commands import from_git
from panebench.history import maker
from panebench.history.validation import Dropped, Outcomes
from panebench.plan.images import image_need
from panebench.sandbox import images
from panebench.specs.suite import load_suite
from panebench.trials.junit_report import Case, Status, SuiteRun
from tests.repository import Repository, snapshot
from tests.scripted_model import say

RUNNER = """\
echo '<testsuite>'
for test in tests/*; do
    printf '<testcase name="%s">' "$test"
    sh "$test" || echo '<failure message="expected more"/>'
    echo '</testcase>'
done
echo "<testcase name='at $(date +%N)'/></testsuite>"
"""


def fix(repository, name, subject, folder=""):
    files = {f"{folder}{name}.sh": f"echo {name}", f"{folder}tests/{name}": f"test -f {name}.sh"}
    return repository.commit(files, subject)


@pytest.fixture
def scripted(monkeypatch):
    """Stands in for the containers. `tried` lists the tasks, and one whose id has "idle" is dropped."""
    script = SimpleNamespace(tried=[], works=lambda task: True)

    @contextmanager
    def validator_for(task, keeps_image=True):
        def compare_sides():
            script.tried.append(task.id.rpartition("-")[0])
            if "idle" in task.id:
                raise Dropped("it mends nothing")
            return Outcomes(("a",), {"a": Case(Status.FAILED, "expected 2")})

        if not script.works(task):
            raise Dropped("its install failed", "no such extra", blames_commands=True)
        run = SuiteRun(0, "", {"a": Case(Status.PASSED)})
        yield SimpleNamespace(
            compare_sides=compare_sides, run_working_tests=lambda: run, seconds=20, image=""
        )

    for module in (from_git, maker):
        monkeypatch.setattr(module, "validator_for", validator_for)
    monkeypatch.setattr(from_git, "provide_missing_images", lambda needs: {})
    return script


def test_a_later_call_goes_on_and_keeps_edits_removals_and_drops(project, scripted):
    repository = Repository(project.folder)
    repository.commit({"a": ""})
    for name, subject in (("old", "wip"), ("idle", "Be idle today"), ("new", "Print new things loudly")):
        fix(repository, name, subject)
    repository.commit({"README.md": ""})
    assert project("from-git", "--test", "run", "--limit", 1).code == 0
    path = project.folder / "specs/history.yaml"
    edited = path.read_text().replace("Print new", "Mine: print new") + "# a comment\n"
    path.write_text(edited)

    ran = project("from-git", "-n", 1)
    assert "5 commits: 2 tasks, 1 of them new, and 3 dropped." in ran.out and "1  it mends nothing" in ran.out
    assert "results/from-git/ has the output of each commit that was tried and dropped." in ran.out
    assert path.read_text().startswith(edited)
    new, old = load_suite([path]).tasks
    assert (new.tags, old.tags, old.verify_timeout) == ((), ("needs-prompt",), 240)

    path.write_text(edited)
    assert "1  you removed its task" in project("from-git").out and path.read_text() == edited
    assert scripted.tried == ["print-new-things-loudly", "be-idle-today", "wip"]
    path.write_text(edited.replace("verify_timeout: 240", "verify_timeout: 900"))
    project("from-git")
    project("from-git", "--test", "other")
    assert scripted.tried[3:] == ["be-idle-today"] * 2


def test_an_old_commit_gets_its_own_commands_but_the_newest_must_take_the_users(project, scripted):
    repository = Repository(project.folder)
    repository.commit({"pyproject.toml": "[project]\noptional-dependencies.test = []"})
    old = fix(repository, "old", "Print old things")
    repository.commit({"pyproject.toml": "[project]\noptional-dependencies.tests = []"})
    scripted.works = lambda task: ("[test]" if task.repo.fix == old else "[tests]") in task.install
    ran = project("from-git", "--install", "pip install .[wrong]")
    assert ran.code == 2 and "no such extra" in ran.err and not scripted.tried
    assert "--test, proposed" in project("from-git", "--install", "pip install .[tests]").out
    (task,) = load_suite([project.folder / "specs/history.yaml"]).tasks
    assert task.install == 'pip install -e ".[test]" pytest'


def test_commands_that_were_only_proposed_give_way_to_those_of_a_new_commit(project, scripted):
    repository = Repository(project.folder)
    repository.commit({"setup.py": ""})
    fix(repository, "old", "Print old things")
    project("from-git")
    repository.commit({"requirements-dev.txt": ""})
    assert "-r requirements-dev.txt" in project("from-git").out


def test_only_a_model_that_is_named_here_writes_prompts_and_its_tasks_are_tagged(project, scripted, model):
    repository = Repository(project.folder)
    repository.commit({"a": ""})
    fix(repository, "old", "wip")
    fix(repository, "new", "Print new things")
    project.env["PANEBENCH_MODEL"] = "oracle"
    project("from-git", "--test", "run", "--limit", 1)
    model.script = lambda request: say("The program should print the word old when it is started.")
    assert project("from-git", *model.flags).code == 0
    new, old = load_suite([project.folder / "specs/history.yaml"]).tasks
    assert (new.tags, old.tags) == ((), ("model-written",)) and "print the word old" in old.prompt


@pytest.mark.slow
def test_in_a_folder_of_a_shallow_monorepo_it_makes_a_task_that_the_oracle_passes(project, tmp_path_factory):
    origin = Repository(tmp_path_factory.mktemp("origin"))
    origin.commit({"my pkg/run": RUNNER, "my pkg/tests/old": "true", "my pkg/notes": ""})
    fix(origin, "cut", "Beyond the clone", "my pkg/")
    fix(origin, "greet", "Greet whoever calls (#7)", "my pkg/")
    fix(origin, "other", "Another project", "other/")
    origin.commit({"my pkg/notes": "more", "my pkg/tests/idle": "true"}, "Mend nothing")
    clone = tmp_path_factory.mktemp("clone")
    origin.git("clone", "-q", "--depth=4", origin.folder.as_uri(), clone)
    project.folder, before = clone / "my pkg", snapshot(clone / ".git")
    project("init", "--suite", "none", program="panebench")

    ran = project("from-git", "--test", 'sh run > "$JUNIT"')
    assert "3 commits: 1 task" in ran.out and "1  no test fails before it" in ran.out, ran.err
    (task,) = load_suite([project.folder / "specs"]).tasks
    assert task.verify[0].must_pass == ("tests/cut", "tests/greet", "tests/old")
    assert "my pkg/:\n\nGreet whoever calls\n" in task.prompt and not task.tags
    assert ran.out.endswith("\nNext, try each task with its own solution: panebench run --model oracle\n")
    ran = project("run", "--model", "oracle")
    need = image_need(task, None)
    images.remove_derived(need.layers[0].tag(need.base_id(images.image_id)))
    assert ran.results == {task.id: "PASS"} and "Installing" not in ran.out
    assert snapshot(clone / ".git") == before
