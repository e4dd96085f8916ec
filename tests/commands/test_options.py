"""A key_env in the settings is for the server that it was named with."""

import pytest

from panebench.commands.parsing import parse
from panebench.commands.settings import drop_foreign_key_env
from panebench.engine.config import command_settings, find_settings, read_config, setting_layers
from panebench.host import keys
from tests.project import task

BOTH = "[GLOBAL]\nurl = a:1\nkey-env = TEAM_KEY\n"


@pytest.mark.parametrize(
    ("given", "key_env"),
    [
        ({"doit.cfg": BOTH}, "TEAM_KEY"),
        ({"doit.cfg": BOTH, "flags": "--url http://a:1/v1/"}, "TEAM_KEY"),
        ({"doit.cfg": BOTH, "flags": "--url b:1"}, None),
        ({"doit.cfg": BOTH, "flags": "--url b:1 --key-env TEAM_KEY"}, "TEAM_KEY"),
        ({"doit.cfg": BOTH, "env": {"URL": "b:1"}}, None),
        ({"doit.cfg": BOTH, "dodo": {"url": "b:1"}}, None),
        ({"doit.cfg": f"{BOTH}[run]\nurl = b:1"}, None),
        ({"doit.cfg": "[GLOBAL]\nurl = b:1", "pyproject.toml": "[tool.doit]\nurl='a:1'\nkey_env='A'"}, None),
        ({"doit.cfg": "[GLOBAL]\nkey_env = TEAM_KEY", "flags": "--url b:1"}, "TEAM_KEY"),
        ({"env": {"URL": "a:1", "KEY_ENV": "TEAM_KEY"}, "flags": "--url b:1"}, None),
        ({"doit.cfg": BOTH, "env": {"URL": "b:1", "KEY_ENV": "B_KEY"}, "flags": "--url a:1"}, "TEAM_KEY"),
    ],
)
def test_a_key_env_does_not_follow_a_url_that_overrides_its_own(tmp_path, monkeypatch, given, key_env):
    monkeypatch.setattr(keys, "_variables", set())
    for name in ("doit.cfg", "pyproject.toml"):
        (tmp_path / name).write_text(given.get(name, ""))
    for name, value in given.get("env", {}).items():
        monkeypatch.setenv(f"PANEBENCH_{name}", value)
    dodo = given.get("dodo", {})
    call = parse("run", given.get("flags", "").split(), command_settings(read_config(tmp_path), dodo, "run"))
    layers = setting_layers(find_settings(tmp_path, dodo), "run")
    assert drop_foreign_key_env(call, layers).key_env == key_env
    assert key_env or keys.variables() == [call.key_env]


def test_a_command_needs_no_key_of_a_server_that_it_does_not_ask(project, model):
    project.spec(task())
    project.write("pyproject.toml", f"[tool.doit]\nurl = '{model.url}/team/v1'\nkey_env = 'UNSET_KEY'\n")
    assert "UNSET_KEY that --key-env names is not set" in project("run", "--dry-run", "--model", "m").err
    assert project("run", "--dry-run", *model.flags).code == 0
