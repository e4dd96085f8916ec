"""The manual's guides run, its YAML loads, and its links and reference match the product."""

import re

import pytest

from panebench.agents.profile import Profile
from panebench.agents.profile_fields import CONTEXT_PLACEHOLDERS, PLACEHOLDERS
from panebench.agents.profile_files import load_profile, shipped_names
from panebench.commands.registry import COMMANDS
from panebench.specs.repo import Repo
from panebench.specs.steps import Check, Step
from panebench.specs.suite import load_suite
from panebench.specs.task import Task
from tests import manual, reference
from tests.guides import GUIDES, Reader
from tests.project import BIN, CHECKOUT, task
from tests.repository import Repository

PAGES = [*manual.PAGES, *sorted(CHECKOUT.glob("*.md")), CHECKOUT / "benchmarks/README.md"]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))


@pytest.mark.slow
@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.__name__)
def test_a_guide_runs_as_written(guide, tmp_path):
    assert "Traceback" not in guide(Reader(tmp_path, BIN))


def test_the_manual_stays_short_and_the_readme_lists_each_page():
    assert len(manual.PAGES) <= 20
    assert sum(len(page.read_text().split()) for page in manual.PAGES) <= 26_000
    readme = (CHECKOUT / "README.md").read_text()
    assert [page.name for page in manual.PAGES if f"](docs/{page.name})" not in readme] == []


def test_the_reference_of_commands_is_as_the_code_generates_it():
    page = reference.PAGE.read_text()
    assert page == reference.up_to_date(page), "Run: python -m tests.reference"


def test_the_dodo_with_a_task_of_ones_own_runs(project):
    project.spec(task("shell-easy"), task("other"))
    project.write("dodo.py", manual.blocks(manual.text("commands"), "python")[0])
    assert project("notes").results == {"shell-easy": "PASS"}
    assert "oracle" in (project.folder / "notes.md").read_text()


def test_each_spec_and_profile_loads(tmp_path):
    loaded, repository = 0, Repository(tmp_path)
    repository.commit({f"specs/fixtures/{name}/a": "" for name in ("plural", "plural-tests")})
    repository.git("branch", "823ad60", repository.commit())  # the fix that the examples name
    path = tmp_path / "specs/example.yaml"
    for text in (text for page in manual.PAGES for text in manual.blocks(page.read_text(), "yaml")):
        repository.write({path: text})
        if re.search("^tasks:", text, re.MULTILINE):
            loaded += bool(load_suite([path]).tasks)
        elif re.search("^(idle|extends):", text, re.MULTILINE):
            loaded += bool(load_profile(path))
    assert loaded >= 10


def anchors(page):
    headings = re.findall("^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_to_a_page_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


@each_page
def test_the_flags_of_each_command_exist(page):
    text = page.read_text().replace("\\\n ", "")
    for name, rest in re.findall(r"(?:doit|panebench|\./run) ([\w-]+)((?: +[^\s`|#]+)*)", text):
        if name in COMMANDS:
            known = {flag.long for flag in COMMANDS[name].flags} | {"--help"}
            assert set(re.findall(r"(?<= )--[a-z-]+", re.sub("'.*?'", "", rest))) <= known, f"{name}{rest}"


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("tasks", [*Task.model_fields, *Step.model_fields]),
        ("checks", [*Check.model_fields]),
        ("repositories", [*Repo.model_fields]),
        (
            "profiles",
            [*Profile.model_fields, *(f"{{{{{name}" for name in (*PLACEHOLDERS, *CONTEXT_PLACEHOLDERS))],
        ),
        ("agents", [name for name in shipped_names() if name != "hack-house"]),
    ],
)
def test_the_reference_has_each_field(page, names):
    assert names
    assert [name for name in names if not re.search(rf"`{re.escape(name)}[`:}}]", manual.text(page))] == []
