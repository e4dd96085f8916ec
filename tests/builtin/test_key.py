"""The built-in agent's key covers the files of panebench that it loads, and no others."""

import ast
import json
import sys
from pathlib import Path

import pytest

import panebench
from panebench.agents.agent import load_agent
from panebench.builtin.__main__ import main
from tests.project import task

PACKAGE = Path(panebench.__file__).parent
# Python runs this at its start. It logs each file that the process opens, which includes the modules.
SPY = """
import os, sys
log = os.open(os.environ["OPENED"], os.O_WRONLY | os.O_CREAT | os.O_APPEND)
sys.addaudithook(lambda event, args: event == "open" and os.write(log, f"{args[0]}\\n".encode()))
"""


def source_of(opened):
    """Return the module's source for a path in __pycache__, and any other path as it is."""
    path = Path(opened)
    is_bytecode = path.parent.name == "__pycache__"
    return path.parents[1] / f"{path.name.partition('.')[0]}.py" if is_bytecode else path


def has_code(init):
    statements = ast.parse(init.read_text()).body[1:]
    return any(not ast.unparse(statement).startswith("__version__ = ") for statement in statements)


@pytest.mark.slow
def test_the_key_covers_exactly_the_files_that_a_trial_loads(project, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SPY)
    env = {"PYTHONPATH": str(tmp_path), "OPENED": str(tmp_path / "opened")}
    project.write("spied.yaml", json.dumps({"extends": "builtin", "env": env}))
    project.spec(task())
    assert project("run", "--model", "oracle", "--agent", "spied.yaml").results == {"one": "PASS"}
    opened = set(map(source_of, (tmp_path / "opened").read_text().splitlines()))
    loaded = {path for path in opened if path.is_relative_to(PACKAGE)}
    covered = set(load_agent("builtin").harness.files)
    assert covered - loaded == set()
    assert {path for path in loaded - covered if path.name != "__init__.py" or has_code(path)} == set()


@pytest.mark.parametrize("name", ["builtin", "builtin-assisted"])
def test_the_covered_modules_import_no_other_module_of_ours_on_any_path(name):
    agent = load_agent(name)
    covered = {path for path in agent.harness.files if path.suffix == ".py"}
    imported = set()
    for node in (node for path in covered for node in ast.walk(ast.parse(path.read_text()))):
        assert getattr(node, "id", getattr(node, "attr", "")) not in ("import_module", "__import__")
        if isinstance(node, ast.Import):
            imported |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            imported |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    paths = {PACKAGE.parent / f"{module.replace('.', '/')}.py" for module in imported}
    assert {path for path in paths if path.exists()} - covered == set()
    assert {path.parent.name for path in covered} == {"panebench", "builtin", "host", "sandbox"}
    assert agent.doubt == ""


@pytest.mark.parametrize(
    ("command", "is_wrapped"),
    [
        ("{{python}} -P -m panebench agent --model {{model}} --url {{url}}", True),
        ("panebench agent --model {{model}} --url {{url}}", True),
        ("{{python}} -P -m panebench.builtin --model {{model}} --url {{url}} --nudge", False),
    ],
)
def test_a_profile_that_starts_it_through_our_command_line_has_that_in_its_key(
    tmp_path, monkeypatch, command, is_wrapped
):
    monkeypatch.chdir(tmp_path)  # the key also covers the folder in which the agent starts
    (tmp_path / "mine.yaml").write_text(json.dumps({"extends": "builtin", "command": command}))
    agent = load_agent(str(tmp_path / "mine.yaml"))
    wrapper = {PACKAGE / name for name in ("commands/agent.py", "commands/args.py", "models/endpoint.py")}
    assert wrapper & set(agent.keyed_files.files) == (wrapper if is_wrapped else set())
    assert agent.doubt == ""


def test_its_own_entry_takes_no_server_but_a_gateway(monkeypatch, capsys):
    flags = ["--model", "m", "--container", "c", "--workdir", "/", "--url", "https://models.invalid/v1"]
    monkeypatch.setattr(sys, "argv", ["builtin", *flags])
    with pytest.raises(SystemExit):
        main()
    assert "use `panebench agent`" in capsys.readouterr().err
