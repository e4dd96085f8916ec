"""The files that an agent or its build can read are in its key, even where `harness` does not name them."""

import json
from pathlib import Path

import pytest

from panebench.agents.agent import changed_files, load_agent
from panebench.agents.harness import RunFiles
from panebench.agents.implied_files import MANIFESTS, REPOSITORY_NON_CODE
from panebench.errors import FatalRigError
from panebench.run.builds import build
from tests.project import CHECKOUT
from tests.repository import Repository

HOST = {"runs_in": "host", "command": "interpreter {{here}}/main.py"}  # a real Python would be started
BUILT = {"build": "mkdir -p out; cp *.py out; date +%N | tee out/at > program", "mount": "out:/app"}
MOUNTED = {"mount": ".:/app"}


@pytest.fixture
def repo(tmp_path, monkeypatch):
    repo = Repository(tmp_path / "project")
    monkeypatch.chdir(repo.folder)
    return repo


def files(fields, source=""):
    profile = {"idle": "x", "command": "x", "harness": "main.py"} | fields
    return {"bot/bot.yaml": json.dumps(profile), "bot/main.py": source}


def load(revision=""):
    ours = RunFiles((Path.cwd() / "suite",), Path.cwd() / "results")
    return load_agent(f"bot/bot.yaml{revision}", (), ours)


def key(revision=""):
    agent = load(revision)
    assert not agent.doubt
    return agent.files_hash


FOR_EACH_CHANGE = pytest.mark.parametrize(
    ("fields", "source", "path", "counts"),
    [
        (HOST, "", "bot/tools.py", True),
        (HOST, "", "bot/prompts/system.txt", True),
        (HOST, "", "common/deep/README.md", True),
        (HOST, "", "README.md", False),
        (HOST, "# The docs are at https://example.com/docs/README.md", "docs/a.md", False),
        (HOST, "open('docs/a.md')", "docs/a.md", True),
        (HOST, "from specs import tools", "bot/specs/tools.py", True),
        (HOST, "import docs.search", "docs/search.py", True),
        (HOST, "", "tests/test_a.py", False),
        (HOST, "", "suite/a.yaml", False),
        (HOST | {"harness": ["main.py", "!data"]}, "", "bot/data/big", False),
        (BUILT, "", "bot/tools.py", True),
        (BUILT, "", "Makefile", True),
        (BUILT, "", "bot/CHANGELOG.md", False),
        (MOUNTED, "", "bot/README.md", False),
        (MOUNTED, "open('README.md')", "bot/README.md", True),
        (MOUNTED, "glob('*.md')", "bot/README.md", True),
        (MOUNTED | {"env": {"A": "/app/notes.txt"}}, "", "bot/notes.txt", True),
        (MOUNTED, "import common", "common/a.py", False),
    ],
)


def commit_agent(repo, fields, source, path):
    repo.commit(files(fields, source) | {path: "old", "pyproject.toml": 'readme = "README.md"'})


@FOR_EACH_CHANGE
def test_a_changed_file_enters_the_key_if_the_agent_can_use_it(repo, fields, source, path, counts):
    commit_agent(repo, fields, source, path)
    before = key()
    repo.write({path: "new"})
    assert (key() != before) == counts


@pytest.mark.slow  # each revision takes a dozen git processes
@FOR_EACH_CHANGE
def test_a_revision_counts_the_same_files_and_lists_the_changed_one(repo, fields, source, path, counts):
    commit_agent(repo, fields, source, path)
    before = key()
    repo.write({path: "new"})
    old, new = load("@main"), load()
    assert (old.files_hash, new.files_hash != before) == (before, counts)
    assert (changed_files(old, new), old.doubt, new.doubt) == ([path], "", "")
    repo.commit()
    assert key("@main") == key()


@pytest.mark.parametrize(
    ("fields", "path", "counts"),
    [
        (HOST, "bot/skills/new.md", True),
        (HOST, "plugin.py", True),
        (HOST, "settings.ini", True),
        (HOST, "report.html", False),
        (HOST, "bot/run.log", False),
        (HOST, "bot/ignored", False),
        (HOST, "bot/local.ini", True),
        (HOST, "bot/cache/a", False),
        (BUILT, "bot/new.py", True),
        (BUILT, "bot/src/deep/new.c", True),
        (BUILT, "bot/src/a.o", False),
    ],
)
def test_an_untracked_file_counts_unless_it_looks_like_an_output(repo, fields, path, counts):
    source = "read('settings.ini', 'local.ini'); write('cache/a')"
    repo.commit(files(fields, source) | {".gitignore": "ignored\nlocal.ini\ncache", "bot/src/a.c": ""})
    repo.write({path: "new"})
    assert (key() != key("@main")) == counts


@pytest.mark.parametrize(
    ("path", "mentions", "others"),
    [
        (
            "docs/a.md",
            [
                *("import os, sys, docs", "from . import docs as manual", "from .docs import search"),
                *("from a import (\n    b, docs, c,\n)", "from a import (\n    docs as d,\n)"),
                *("pub mod docs;", "use docs::search;", "python -m docs", "cp -r docs out", "ls $HERE/docs"),
                *("if true; then cd docs; fi", "FOLDER=docs", "folder: docs", "first look in docs/a"),
            ],
            ["# Keep the code, tests and docs in step.", "PROMPT = 'Read the docs first.'", "docstring"],
        ),
        (
            "README.md",
            [
                *("name.endswith('.md')", 'path.suffix == ".md"', r"/\.md$/", r"/\.(?:txt|md)$/"),
                *("*.{txt,md}", "f'{name}.md'", "cat $name.md", 'path.extension() == Some("md")'),
                *("glob('README*')", "name.startswith('README')"),
            ],
            ["open('prompt.md')", "# See the README.", "md = render(text).md", "glob('*.mdx')", "cmd = 1"],
        ),
    ],
)
def test_a_document_counts_however_code_names_it_and_not_for_prose(repo, path, mentions, others):
    repo.commit(files(HOST) | {path: ""})
    for source in (*mentions, *others):
        repo.write({"bot/main.py": source})
        assert (repo.folder / path in load().keyed_files.files) == (source in mentions), source


def test_what_a_build_makes_changes_no_key(repo):
    repo.commit(files(BUILT))
    agent = load()
    build(agent, print)
    assert key() == key("@main") == agent.files_hash


def test_outside_git_a_file_counts_once_the_agents_files_mention_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    others = {"bot/tools.py": "import kit", "bot/kit/a.py": "'prompt.md'", "prompt.md": "", "bot/idle.py": ""}
    for name, text in (files(HOST, "import tools") | others).items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    covered = {str(path.relative_to(tmp_path)) for path in load().keyed_files.files}
    assert covered == {"bot/main.py", "bot/tools.py", "bot/kit/a.py", "prompt.md"}


def test_the_repository_of_a_harness_file_counts_too(repo, tmp_path):
    other = Repository(tmp_path / "other")
    other.commit({"src/main.py": "", "data/prompt": "old"})
    repo.commit(files(HOST | {"harness": ["main.py", "../../other/src"]}))
    before = key()
    other.write({"data/prompt": "new"})
    assert before != key() == key("@main")


def test_a_superproject_does_not_lend_the_working_trees_files_to_a_revision(repo, tmp_path):
    inner = Repository(tmp_path / "inner")
    profile = {"idle": "x", "harness": ["main.py", "../common"]} | HOST
    inner.commit({"bot.yaml": json.dumps(profile), "main.py": "", "tools.py": "old"})
    repo.git("submodule", "add", "-q", inner.folder, "bot")
    repo.commit({"common/a": ""})
    before = key()
    repo.write({"bot/tools.py": "new"})
    assert key("@HEAD") == before != key()


def test_a_run_ends_for_an_edit_of_a_source_but_not_for_what_the_agent_may_write(repo):
    repo.commit(files(HOST) | {"bot/tools.py": ""})
    repo.write({"bot/history.json": "[]"})
    agent = load()
    repo.write({"bot/history.json": "[1]", "bot/session.json": ""})
    agent.harness.check()
    assert key() != agent.files_hash
    repo.write({"bot/tools.py": "new"})
    with pytest.raises(FatalRigError, match=r"changed during the run: bot/tools\.py"):
        agent.harness.check()


def test_a_variant_of_the_built_in_agent_takes_in_nothing_of_the_repository(repo):
    repo.commit({"bot/bot.yaml": "extends: builtin\nsettle: 3", "a.py": ""})
    assert load().keyed_files.files == load_agent("builtin").keyed_files.files


def test_the_manual_lists_each_default():
    page = (CHECKOUT / "docs/profiles.md").read_text()
    assert [name for name in (*REPOSITORY_NON_CODE, *MANIFESTS) if f"`{name}`" not in page] == []
