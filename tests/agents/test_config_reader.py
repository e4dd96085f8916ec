"""Which files of a repository make up a configuration."""

import json

import pytest

from panebench.agents.config import Reason
from panebench.agents.config_reader import ConfigReader
from panebench.agents.globs import PathGlobs
from panebench.errors import UsageError
from panebench.specs.sources import FileKind
from tests.repository import Repository, snapshot

READS = ("**/MINE.md", ".mine/skills", ".mine/settings.json", ".mcp.json")


@pytest.fixture
def repo(tmp_path):
    return Repository(tmp_path / "my project")


def read(repo, label="."):
    return ConfigReader(repo.folder, [repo.folder / "specs"]).read(label, READS)


def link(repo, path, target):
    (repo.folder / path).parent.mkdir(parents=True, exist_ok=True)
    (repo.folder / path).symlink_to(target)


def test_a_glob_takes_a_whole_folder_and_no_wildcard_leads_into_dependencies():
    globs = PathGlobs(READS)
    taken = ["MINE.md", "a/b/MINE.md", ".mine/skills/x/SKILL.md", ".mine/skills/x/node_modules/y.js"]
    left = ["MINE.mdx", "node_modules/a/MINE.md", "a/.mine/skills/x", ".mine/skills/.DS_Store", "b/MINE.md"]
    assert [path for path in taken + left if globs.matches(path, closed={"b"})] == taken
    assert [path for path in (".mine", "docs") if globs.matches(path, is_link=True)] == [".mine"]


def test_the_digest_goes_by_content_and_the_working_tree_has_what_git_does_not_ignore(repo):
    repo.commit({"MINE.md": "old\r\n", ".gitignore": "ignored/", ".mine/skills/a/run": "", "code.py": ""})
    repo.write({"ignored/MINE.md": "", "code.py": "new", "specs/MINE.md": ""})
    before = snapshot(repo.folder / ".git")
    first = read(repo, "main")
    assert first.digest == read(repo).digest != read(repo, "none").digest
    repo.write({"new/MINE.md": "é"})
    (repo.folder / "MINE.md").unlink()
    (repo.folder / ".mine/skills/a/run").chmod(0o755)
    assert {path: file[:2] for path, file in read(repo).files.items()} == {
        ".mine/skills/a/run": (FileKind.PROGRAM, b""),
        "new/MINE.md": (FileKind.FILE, "é".encode()),
    }
    assert first.files["MINE.md"].data == b"old\r\n"
    assert snapshot(repo.folder / ".git") == before
    with pytest.raises(UsageError, match=r'config "mian": .* has no commit "mian"'):
        read(repo, "mian")


def test_links_and_imports_bring_their_targets_but_nothing_outside(repo):
    (repo.folder.parent / "outside.md").write_text("private")
    told = "See @docs/a.md, `@code.md`, me@code.md, @../outside.md and @specs/gone.md.\n```\n@code.md\n```"
    files = {"AGENTS.md": told, "docs/a.md": "@b.md", "docs/b.md": "@a.md", "code.md": "", "specs/a.yaml": ""}
    links = {"MINE.md": "AGENTS.md", ".mine/skills": "../kit", "kit/top": "..", "kit/out": "../../outside.md"}
    for path, target in (links | {"kit/gone": "../specs/gone", "kit/circle": "circle"}).items():
        link(repo, path, target)
    repo.commit(files | {"kit/x/SKILL.md": "skill"})
    config = read(repo, "HEAD")
    assert config.digest == read(repo).digest
    plain = [path for path, file in config.files.items() if file.kind is not FileKind.LINK]
    assert plain == ["AGENTS.md", "docs/a.md", "docs/b.md", "kit/x/SKILL.md"]
    seen = config.contents_under({"MINE.md": b"over"}, ["docs"])
    assert seen == {"AGENTS.md": b"over", "MINE.md": b"over"} | dict.fromkeys(
        ("kit/x/SKILL.md", ".mine/skills/x/SKILL.md"), b"skill"
    )


@pytest.mark.parametrize(
    "files",
    [
        {"MINE.md": "Follow @specs/rules.md."},
        {"MINE.md": "@docs/a.md", "docs/a.md": "@../specs/rules.md"},
        {".mine/settings.json": '{"read": "specs/rules.md"}'},
        {".mine/settings.json": '{"instructions": ["specs/*.md"]}'},
        {".mine/settings.json": '{"hook": "$PROJECT_DIR/specs/hook.sh"}'},
    ],
)
def test_a_private_file_that_the_agent_would_need_is_refused(repo, files):
    repo.commit(files | {"specs/rules.md": "", "specs/hook.sh": ""})
    for label in ("HEAD", "."):
        with pytest.raises(UsageError, match=r"leads to specs/\w+\.\w+, which .* Move it, or name another"):
            read(repo, label)


@pytest.mark.parametrize("target", ["specs", "specs/rules.md"])
def test_a_link_to_something_private_is_refused(repo, target):
    repo.write({"specs/rules.md": ""})
    link(repo, "MINE.md", target)
    with pytest.raises(UsageError, match=f"MINE.md leads to {target}, which the agent never gets"):
        read(repo)


def test_a_mere_mention_of_something_private_is_not_refused(repo):
    settings = {
        "hook": "hook.sh",
        "skip": ["specs", "rules.md", "specs/a.yaml"],
        "deny": "Read(specs/rules.md)",
    }
    files = {
        "MINE.md": "See specs/rules.md and `@specs/rules.md`.",
        ".mine/settings.json": json.dumps(settings),
        "hook.sh": "ls specs results specs/check.py",
    }
    repo.write(
        files | dict.fromkeys(("specs/rules.md", "specs/a.yaml", "specs/check.py", "specs/MINE.md"), "")
    )
    assert read(repo).files.keys() == files.keys()


def test_the_ignored_files_are_those_that_would_have_come_along(repo):
    missed = [".mine/skills/a/SKILL.md", "kit/b/SKILL.md", "notes/a.md"]
    others = [".mine/skills/a/node_modules/x.js", ".mine/skills/a/.DS_Store", "notes/b.md", "specs/MINE.md"]
    repo.commit({"MINE.md": "@notes/a.md", ".gitignore": ".mine/skills/a\nkit\nnotes\nspecs"})
    repo.write(dict.fromkeys(missed + others, ""))
    link(repo, ".mine/skills/b", "../../kit/b")
    assert ConfigReader(repo.folder, [repo.folder / "specs"]).list_ignored(READS) == missed


def test_a_declared_script_comes_with_its_helpers_and_leaves_the_projects_code_alone(repo):
    settings = {
        "hook": '"$PROJECT_DIR"/scripts/hook.sh --config package.json',
        "servers": [["python", "-m", "tools.server"], ["uv", "run", "--directory", "mcp", "main.py"]],
        "skills": "../kit",
        "deny": ["Edit(src/code.py)"],
    }
    wanted = {
        ".mine/settings.json": json.dumps(settings),
        "scripts/hook.sh": ". scripts/lib.sh",
        "scripts/lib.sh": "",
        "kit/a/SKILL.md": "---\r\nhooks:\r\n  - command: ./check.sh\r\npaths: src/code.py\r\n---\r\n",
        "check.sh": "",
        ".mcp.json": json.dumps({"mcpServers": {"a": {"command": "node", "args": ["./js", "src"]}}}),
        "js/package.json": "",
        "js/lib/main.js": "",
        "tools/server.py": "from tools.store import find\nimport src",
        "tools/store/__init__.py": "",
        "mcp/main.py": "",
        "mcp/pyproject.toml": "",
    }
    repo.write(wanted | dict.fromkeys(("src/code.py", "package.json", "scripts/release.sh", "kit/other"), ""))
    assert list(read(repo).files) == sorted(wanted)


def test_a_task_keeps_its_own_version_of_what_its_fix_touches_unless_the_agent_reads_that(repo):
    link(repo, ".mine/skills", "../kit")
    repo.write({"MINE.md": "@notes.md", "notes.md": "", "kit/a.md": "", "kit/b.md": "", "src/other.py": ""})
    repo.write(
        {".mine/settings.json": '"src/server.py"', "src/server.py": "import fixed, other", "src/fixed.py": ""}
    )
    config = read(repo)
    assert config.files["src/fixed.py"].reason is Reason.HELPER
    assert config.without(["elsewhere.py"]) is config
    rest = config.without(["MINE.md", "notes.md", "kit/a.md", "kit/gone.md", "src/fixed.py"])
    assert config.files.keys() - rest.files.keys() == {"notes.md", "kit/a.md", "src/fixed.py"}
    assert rest.kept == {"kit/a.md", "kit/gone.md"}
    assert [path for path, file in rest.files.items() if file.is_fallback] == ["src/other.py"]


@pytest.mark.slow(in_process=True)
def test_skills_may_be_a_submodule_or_a_clone(repo, tmp_path):
    kit = Repository(tmp_path / "kit")
    kit.commit({"SKILL.md": "skill"})
    repo.git("submodule", "add", "-q", kit.folder, ".mine/skills/a")
    repo.commit()
    repo.git("clone", "-q", kit.folder, ".mine/skills/b")
    assert list(read(repo, "main").files) == [".mine/skills/a/SKILL.md"]
    assert list(read(repo).files) == [".mine/skills/a/SKILL.md", ".mine/skills/b/SKILL.md"]
    repo.git("clone", "-q", ".", tmp_path / "clone")
    with pytest.raises(UsageError, match=r"\.mine/skills/a is a submodule whose commit has not been fetched"):
        ConfigReader(tmp_path / "clone", []).read("main", READS)


def test_imported_code_and_manifests_never_replace_a_tasks_own(repo):
    code = ["package.json", "src/index.tsx"]
    repo.write(
        {"MINE.md": "@docs/a.md @package.json @src/index.tsx @hook.sh", "docs/a.md": "", "hook.sh": ""}
    )
    repo.write(dict.fromkeys(code, "") | {".mine/settings.json": '"hook.sh"'})
    assert [path for path, file in read(repo).files.items() if file.is_fallback] == code


def test_a_scripts_helpers_leave_the_fixed_code_alone_in_any_language(repo):
    repo.write({".mine/settings.json": '"hook.sh"', "hook.sh": "tsc src/index.ts", "src/index.ts": ""})
    assert read(repo).without(["src/App.tsx"]).files["src/index.ts"].is_fallback
    assert not read(repo).without(["src/README.md"]).files["src/index.ts"].is_fallback


def test_settings_may_name_instructions_by_a_glob(repo):
    settings = json.dumps({"instructions": ["./rules/*.md", "packages/*/HOW.md"], "ignore": ["**/*.md"]})
    wanted = {".mine/settings.json": settings, "packages/a/HOW.md": "", "rules/a.md": ""}
    repo.write(wanted | {"CHANGES.md": "", "rules/a.py": ""})
    assert list(read(repo).files) == list(wanted)
