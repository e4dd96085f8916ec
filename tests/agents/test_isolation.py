"""An agent at a revision runs the revision's code, whatever has been installed from the working tree."""

import json
import os
import venv
from pathlib import Path

import pytest

from panebench.agents.agent import load_agent
from panebench.errors import UsageError
from panebench.run.builds import build
from tests.agents.test_revisions import key, printed
from tests.repository import Repository

pytestmark = pytest.mark.slow

# As the editable installs of setuptools do, it maps a name to a folder.
FINDER = """import importlib.util, sys
class Finder:
    def find_spec(name, path=None, target=None):
        if name == "bot":
            return importlib.util.spec_from_file_location(name, {!r})
sys.meta_path.insert(0, Finder)
"""
PACKAGE = {
    "src/bot/__init__.py": "from bot import words\ndef main(): print(words.TEXT)",
    "src/bot/__main__.py": "import bot; bot.main()",
    "src/bot/words.py": "import library; TEXT = 'old'",
    "start.py": "import bot; bot.main()",
    ".gitignore": ".venv\n__pycache__",
}


class Install:
    """A project with a virtual environment in it, whose programs are on PATH."""

    def __init__(self, folder):
        self.repo = Repository(folder)
        venv.create(folder / ".venv", symlinks=True)
        (self.site,) = folder.glob(".venv/lib/python*/site-packages")
        (self.site / "library.py").touch()
        self.script("bot", f"#!{folder}/.venv/bin/python\nimport bot; bot.main()")

    def script(self, name, text):
        self.repo.write({f".venv/bin/{name}": text})
        (self.repo.folder / ".venv/bin" / name).chmod(0o755)

    def add(self, style):
        source = self.repo.folder / "src"
        (self.site / "bot-1.dist-info").mkdir()
        origin = {"url": self.repo.folder.as_uri(), "dir_info": {"editable": style != "copy"}}
        (self.site / "bot-1.dist-info/direct_url.json").write_text(json.dumps(origin))
        if style == "path":
            (self.site / "bot.pth").write_text(str(source))
        elif style == "finder":
            (self.site / "bot_finder.py").write_text(FINDER.format(f"{source}/bot/__init__.py"))
            (self.site / "bot.pth").write_text("import bot_finder")
        elif style == "link":
            (self.site / "bot").symlink_to(source / "bot")

    def commit(self, **fields):
        profile = {"idle": "x", "runs_in": "host", "harness": "src", "command": "bot"} | fields
        self.repo.commit(PACKAGE | {"bot.yaml": json.dumps(profile)})


@pytest.fixture
def install(tmp_path, monkeypatch):
    install = Install(tmp_path / "project")
    monkeypatch.chdir(install.repo.folder)
    monkeypatch.setenv("PATH", f"{install.repo.folder}/.venv/bin:{os.environ['PATH']}")
    return install


@pytest.mark.parametrize(
    ("style", "fields"),
    [
        ("path", {}),
        ("finder", {}),
        ("link", {}),
        ("path", {"command": "python -m bot"}),
        ("finder", {"command": "python {{here}}/start.py"}),
        ("path", {"command": "PYTHONPATH='/no where' bot"}),
        ("finder", {"env": {"PYTHONPATH": "{{here}}/plugins"}}),
        ("copy", {"env": {"PYTHONPATH": "{{here}}/src"}}),
    ],
)
def test_each_side_runs_its_own_code(install, tmp_path, style, fields):
    install.commit(**fields)
    install.add(style)
    old, current = load_agent("bot.yaml@main"), load_agent("bot.yaml")
    assert key(old) == key(current)
    install.repo.write({"src/bot/words.py": "TEXT = 'edited'"})
    assert (printed(old, tmp_path), printed(current, tmp_path)) == ("old", "edited")


def test_a_revision_has_the_modules_that_were_removed_since_and_not_those_that_were_added(install, tmp_path):
    install.repo.write({"src/gone.py": "print('gone')"})
    install.commit(command="python -c 'import gone'; python -c 'import added' 2>&1 | tail -1")
    install.add("path")
    Path("src/gone.py").rename("src/added.py")
    lines = printed(load_agent("bot.yaml@main"), tmp_path).splitlines()
    assert lines == ["gone", "ModuleNotFoundError: No module named 'added' at this git revision"]


@pytest.mark.parametrize("style", ["path", "link"])
@pytest.mark.parametrize("has_init", [(False, False), (True, False), (False, True)])
def test_a_revision_has_its_own_data_whichever_tree_has_an_init_file(install, tmp_path, style, has_init):
    source = """import importlib.resources, kit
for path in [*importlib.resources.files("kit").iterdir(), *(f"{each}/a.md" for each in kit.__path__)]:
    if str(path).endswith(".md"):
        print(open(path).read())"""
    install.repo.write({"read.py": source, "src/kit/a.md": "old", "src/kit/tools.py": ""})
    init = Path("src/kit/__init__.py")
    if has_init[0]:
        init.touch()
    install.commit(command="python {{here}}/read.py")
    install.add(style)
    if style == "link":
        (install.site / "kit").symlink_to(init.parent.absolute())
    install.repo.write({"src/kit/a.md": "new", "src/kit/b.md": "added", str(init): ""})
    if not has_init[1]:
        init.unlink()
    assert printed(load_agent("bot.yaml@main"), tmp_path).split() == ["old", "old"]


def test_a_build_imports_the_revision_and_the_users_sitecustomize_still_runs(install, tmp_path, monkeypatch):
    install.commit(build="bot > built")
    install.add("finder")
    install.repo.write({"src/bot/words.py": "TEXT = 'edited'", "../own/sitecustomize.py": "print('own')"})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "own"))
    old = load_agent("bot.yaml@main")
    build(old, print)
    assert (old.folders["here"] / "built").read_text() == "own\nold\n"


@pytest.mark.parametrize(
    ("style", "fields", "words"),
    [
        ("path", {"command": "python -BI -m bot"}, "editable install of the working tree, and with -I"),
        ("finder", {"command": "from-pipx"}, "editable install of the working tree, and with -E"),
        ("finder", {"command": "outer"}, "with -E"),
        ("copy", {}, "an installed copy of"),
        ("none", {"command": "shim"}, r"the script .*/shim names .*/start\.py"),
        ("none", {"build": "python -m pip install -q -e ."}, 'its build runs "pip install -q -e'),
        ("none", {"build": "npm ci\nnpm link"}, 'its build runs "npm link"'),
    ],
)
def test_an_install_that_cannot_be_led_to_the_revision_is_refused(install, style, fields, words):
    install.commit(**fields)
    install.add(style)
    install.script("from-pipx", f"#!{Path.cwd()}/.venv/bin/python -E\nimport bot; bot.main()")
    install.script("outer", "#!/bin/sh\n# It's a wrapper.\nexec from-pipx")
    install.script("shim", f'#!/bin/sh\nexec python "{Path.cwd()}/start.py"')
    with pytest.raises(UsageError, match=f"^bot.yaml@main: .*{words}"):
        load_agent("bot.yaml@main")


@pytest.mark.parametrize(
    "fields",
    [
        {"command": "python -I {{here}}/start.py"},
        {"build": "python -m venv .venv\n.venv/bin/python -m pip install -e ."},
        {"build": "pip install -r requirements.txt"},
    ],
)
def test_what_leads_to_no_other_code_is_not_refused(install, fields):
    install.commit(**fields)
    assert key(load_agent("bot.yaml@main")) == key(load_agent("bot.yaml"))


def test_a_package_that_npm_linked_is_refused(install, tmp_path, monkeypatch):
    install.commit()
    (tmp_path / "node_modules/@me").mkdir(parents=True)
    (tmp_path / "node_modules/@me/bot").symlink_to(Path.cwd())
    monkeypatch.setenv("NODE_PATH", str(tmp_path / "node_modules"))
    with pytest.raises(UsageError, match=r"your NODE_PATH holds .*@me/bot"):
        load_agent("bot.yaml@main")
