"""The manual's commands run, its YAML loads, and its links and tables match the product."""

import re
import subprocess

import pytest

from panebench.agents.profile_files import load_profile
from panebench.commands.registry import COMMANDS
from panebench.specs.suite import load_suite
from panebench.specs.task import Task
from tests.project import CHECKOUT, task
from tests.repository import Repository
from tests.scripted_model import claims_success

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.slow
def test_the_tutorial_runs_from_top_to_bottom(project, model):
    model.script = claims_success
    env = project.env | {"PANEBENCH_MODEL": "scripted", "PANEBENCH_URL": model.url}
    script = "".join(blocks(CHECKOUT / "docs/tutorial.md", "sh"))
    ran = subprocess.run(["sh", "-ec", script], cwd=project.folder, env=env, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    for words in ("1/1 passed", "0 run, 1 reused", "the task's spec changed", "inconclusive"):
        assert words in ran.stdout
    assert re.search(r"^renewal-bug +medium +PASS", ran.stdout, re.MULTILINE)
    assert len((project.folder / "demo/specs/billing.yaml").read_text().splitlines()) <= 15
    assert "shout" in (project.folder / "demo/report.html").read_text()


def test_the_dodo_with_a_task_of_ones_own_runs(project):
    project.spec(task("shell-easy"), task("other"))
    project.write("dodo.py", blocks(CHECKOUT / "docs/doit.md", "python")[0])
    assert project("notes").results == {"shell-easy": "PASS"}
    assert "oracle" in (project.folder / "notes.md").read_text()


def test_each_spec_and_profile_loads(tmp_path):
    loaded, repository = 0, Repository(tmp_path)
    repository.commit()
    repository.git("branch", "823ad60", repository.commit())  # the fix that the examples name
    path = tmp_path / "specs/example.yaml"
    for text in (text for page in PAGES for text in blocks(page, "yaml")):
        repository.write({path: text})
        if re.search("^tasks:", text, re.MULTILINE):
            loaded += bool(load_suite([path]).tasks)
        elif re.search("^idle:", text, re.MULTILINE):
            loaded += bool(load_profile(path))
    assert loaded >= 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_flags_exist(page):
    text = page.read_text()
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    for name, rest in re.findall(r"(?:doit|panebench|\./run) (\w+)((?: [^\s`|#]+)*)", text):
        if name in COMMANDS:
            known = {flag.long for flag in COMMANDS[name].flags} | {"--help"}
            assert set(re.findall(r"(?<= )--[a-z-]+", rest)) <= known, f"{name}{rest}"


def test_the_reference_is_complete():
    commands, specs = ((CHECKOUT / "docs" / name).read_text() for name in ("commands.md", "specs.md"))
    assert [name for name in COMMANDS if f"`{name}" not in commands] == []
    assert [flag.long for flag in COMMANDS["run"].flags if f"`{flag.long}" not in commands] == []
    assert [name for name in Task.model_fields if f"`{name}`" not in specs] == []
