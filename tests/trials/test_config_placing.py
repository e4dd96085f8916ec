"""A configuration replaces the task's own files in the container, and is not the agent's work."""

import pytest

from panebench.agents.config import Config, ConfigFile, Reason
from panebench.audit.shared_shell import shared_shell_container
from panebench.sandbox.container import Sandbox
from panebench.sandbox.images import DEFAULT_IMAGE
from panebench.sandbox.snippets import Snippet
from panebench.specs.sources import FileKind
from panebench.trials.config_placing import place_config

pytestmark = pytest.mark.slow

READS = ("**/MINE.md", "**/.mine/skills", ".mine/hook")
COMMIT = "git init -q; git add -A; git -c user.name=a -c user.email=a@b commit -qm one"
LIST = "find . -name .git -prune -o ! -type d -print | sort | xargs; git add -A; git status -s"


@pytest.fixture(scope="module")
def after():
    """Sets /app up, places a configuration, and gives what a command then prints there."""
    with shared_shell_container(Sandbox(DEFAULT_IMAGE)) as container:

        def run(text):
            (outcome,) = container.run([Snippet("test", f"mkdir -p /app; cd /app; {text}")])
            assert outcome.ok, outcome.output
            return outcome.output

        def after(setup, config, command):
            run("rm -rf /app ~/.config/git")
            run(setup)
            place_config(container, config, "/app")
            return run(command)

        yield after


def text(data, **more):
    return ConfigFile(FileKind.FILE, data, **more)


def test_none_removes_what_the_agent_would_read_but_for_the_files_of_dependencies(after):
    folders = "a/.mine/skills/x node_modules/a vendor .mine/skills"
    files = "MINE.md a/MINE.md a/.mine/skills/x/y node_modules/a/MINE.md vendor/MINE.md .mine/hook .mine/own"
    setup = f"mkdir -p {folders}; touch {files}; printf '/vendor\\n/.mine\\n' > .gitignore; {COMMIT}"
    left = "./.gitignore ./.mine/own ./node_modules/a/MINE.md ./vendor/MINE.md\n"
    assert after(setup, Config("none", READS), LIST) == left


def test_files_replace_links_and_links_replace_folders_unseen_by_git(after):
    setup = (
        "mkdir -p .mine/skills/old kit/old; touch .mine/skills/old/x kit/old/x kit/fixed; "
        f"echo task | tee AGENTS.md own.py; ln -s AGENTS.md MINE.md; {COMMIT}"
    )
    files = {
        "MINE.md": text(b"told\n"),
        ".mine/skills": ConfigFile(FileKind.LINK, b"../kit"),
        ".mine/hook": ConfigFile(FileKind.PROGRAM, b"echo hooked"),
        "kit/new": text(b"\xff"),
        "own.py": text(b"today\n", reason=Reason.HELPER, is_fallback=True),
        "gap.py": text(b"today\n", reason=Reason.HELPER, is_fallback=True),
    }
    config = Config(".", READS, files, linked=("kit",), kept=frozenset({"kit/fixed"}))
    look = "cat MINE.md AGENTS.md own.py gap.py; .mine/hook; ls .mine/skills/; touch work; git add -A"
    seen = after(setup, config, f"{look}; git status -s; git stash -q; git diff HEAD")
    assert seen == "told\ntask\ntask\ntoday\nhooked\nfixed\nnew\nA  work\n"


def test_a_folder_replaces_a_link_and_what_that_led_to_stays(after):
    ignore = "mkdir -p ~/.config/git; echo a.log > ~/.config/git/ignore; touch a.log"
    setup = f"{ignore}; mkdir -p kit/skills; touch kit/skills/old; ln -s kit .mine; {COMMIT}"
    config = Config(".", READS, {".mine/skills/new": text(b"")})
    left = "./.mine/skills/new ./a.log ./kit/skills/old\n"  # agents would skip what info/exclude lists
    assert after(setup, config, f"{LIST}; ! grep -s new .git/info/exclude") == left
