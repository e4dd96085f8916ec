"""The files of a profile or a side go over the task's, and are not the agent's work."""

import pytest

from panebench.audit.shared_shell import shared_shell_container
from panebench.errors import TaskError
from panebench.sandbox.container import Sandbox, fresh_container
from panebench.sandbox.images import DEFAULT_IMAGE
from panebench.sandbox.snippets import Snippet
from panebench.specs.sources import read_source
from panebench.trials.agent_start import place_files
from tests.project import task
from tests.small_agent import install

REPOSITORY = "git init -q; git add -A; git -c user.name=a -c user.email=a@b commit -qm one --allow-empty"


@pytest.fixture(scope="module")
def container():
    with shared_shell_container(Sandbox(DEFAULT_IMAGE)) as container:
        yield container


@pytest.fixture
def after(container):
    """Sets /app up, places the files, and gives what a command then prints there."""

    def run(text):
        (outcome,) = container.run([Snippet("test", f"mkdir -p /app; cd /app; {text}")])
        assert outcome.ok, outcome.output
        return outcome.output

    def after(setup, files, command):
        run("rm -rf /app ~/.config/git")
        run(setup)
        place_files(container, files, {"workdir": "/app"})
        return run(command)

    return after


@pytest.fixture
def kit(tmp_path):
    (tmp_path / "skills/act").mkdir(parents=True)
    (tmp_path / "skills/act/SKILL.md").write_text("act")
    (tmp_path / "skills/act/unwanted").write_text("")
    return read_source(tmp_path)


@pytest.mark.slow
def test_text_and_copies_follow_links_even_to_what_is_missing(after, kit):
    setup = "mkdir .claude; ln -s ../.agents/skills .claude/skills; ln -s docs/AGENTS.md CLAUDE.md"
    files = {".claude": kit, "CLAUDE.md": "told", ".claude/skills/act/unwanted": None}
    look = "test -L CLAUDE.md; test -L .claude/skills; cat docs/AGENTS.md; ls .agents/skills/act"
    assert after(setup, files, look) == "toldSKILL.md\n"


@pytest.mark.slow
def test_a_link_and_its_target_each_get_their_own_content(after, kit):
    setup = "echo old > AGENTS.md; ln -s AGENTS.md CLAUDE.md; ln -s AGENTS.md GEMINI.md"
    files = {"AGENTS.md": "a", "CLAUDE.md": "c", "GEMINI.md": read_source(kit.path / "skills/act/SKILL.md")}
    assert after(setup, files, "cat AGENTS.md CLAUDE.md GEMINI.md") == "acact"


@pytest.mark.slow
def test_null_removes_a_file_a_folder_or_a_link_but_not_what_that_leads_to(after):
    setup = "mkdir -p skills/old; touch a kept skills/old/x; ln -s kept link"
    files = {"a": None, "link": None, "absent": None, "skills": None, "skills/new": "n"}
    assert after(setup, files, "find . -mindepth 1 | sort") == "./kept\n./skills\n./skills/new\n"


@pytest.mark.slow
def test_git_shows_only_the_agents_own_changes_and_keeps_its_history(after, kit):
    setup = f"mkdir old skills; touch AGENTS.md gone old/x skills/own; {REPOSITORY}; touch loose"
    files = {
        "AGENTS.md": "new",
        "gone": None,
        "old": None,
        "a [1]*.md ": "",
        ".": kit,
        "loose": "",
        "z": None,
    }
    act = "echo x | tee z skills/own skills/act/mine > /dev/null; git add -A"
    look = "git status -s; git rev-list --count @"
    assert after(setup, files, f"{act}; {look}") == "A  loose\nA  skills/act/mine\nM  skills/own\nA  z\n1\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    "setup",
    [f"printf '*\\n!*/\\n!*.md\\n!.gitignore\\n' > .gitignore; {REPOSITORY}", ":"],
    ids=["a .gitignore that lists what to keep", "a repository that the agent makes"],
)
def test_git_leaves_new_files_out_where_its_excludes_do_not_hold(after, kit, setup):
    act = "git init -q; touch own.md; git add -A; git status -s"
    assert after(setup, {"AGENTS.md": "new", ".claude": kit}, act) == "A  own.md\n"


@pytest.mark.slow
def test_git_can_stash_and_check_out_a_commit_that_changes_a_placed_file(after):
    setup = f"echo one | tee AGENTS.md gone work; {REPOSITORY}; echo two | tee AGENTS.md gone; {REPOSITORY}"
    act = "echo x > work; git -c user.name=a -c user.email=a@b stash -q; cat AGENTS.md"
    look = "git checkout -q @~; git status -s; git rev-list --count @"
    assert after(setup, {"AGENTS.md": "told", "gone": None}, f"{act}; {look}") == "told1\n"


@pytest.mark.slow
def test_a_repository_of_roots_hides_the_files_from_another_user():
    with fresh_container(Sandbox(DEFAULT_IMAGE, user="1000")) as container:
        container.run([Snippet("setup", f"mkdir -m 777 /app; cd /app; touch old; {REPOSITORY}")], "0")
        place_files(container, {"old": "told", "new": "told"}, {"workdir": "/app"})
        (seen,) = container.run([Snippet("look", "cat old new; git status -s", workdir="/app")], "0")
    assert seen.output == "toldtold"


@pytest.mark.slow
@pytest.mark.parametrize(("setup", "cause"), [("ln -s a a", "go in a circle"), ("mkdir a", "Is a directory")])
def test_a_file_that_cannot_be_placed_is_an_error_with_its_cause(after, setup, cause):
    with pytest.raises(TaskError, match=cause):
        after(setup, {"a": "text"}, ":")


@pytest.mark.slow
def test_a_side_has_its_files_after_setup_in_or_out_of_the_container_and_no_check_sees_a_change(
    project, model
):
    install(project.folder)
    told = "{AGENTS.md: Act., new.md: '', old.md: null}"
    project.write(
        "sides.yaml",
        f"sides:\n  plain: {{agent: small/mine.yaml}}\n  inside: {{agent: small/mine.yaml, files: {told}}}\n"
        f"  host: {{agent: builtin, files: {told}}}\n",
    )
    project.spec(
        task(
            workdir="/app",
            files={"old.md": "Wait."},
            setup=f"echo Wait. > AGENTS.md; {REPOSITORY}",
            prompt="grep Act AGENTS.md && test -f new.md && ! test -e old.md && touch one.txt",
            verify='test "$(git status --porcelain)" = "?? one.txt"',
            clean_checks=True,
        )
    )
    rows = project("run", "--sides", "sides.yaml", *model.flags, "-n", 3).rows
    assert {row["side"]: row["result"] for row in rows} == {"plain": "FAIL", "inside": "PASS", "host": "PASS"}
