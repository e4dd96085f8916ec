"""Keys that are not exported are found wherever an agent can read them, and masking changes no task."""

import json
from pathlib import Path

import pytest

from panebench.errors import UsageError
from panebench.host import keys
from panebench.plan.options import Options
from panebench.plan.request import read_request
from tests.project import task
from tests.trials.test_isolation import SHELL_AGENT

KEY = "sk-made-up-AAAABBBB"
DOTENV = f"XAI_API_KEY={KEY}\n"
COPIES = {"files": {".": {"from": "app"}}}


@pytest.fixture
def request_of(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr(keys, "_in_files", {})

    def request_of(files, side=None, profile=None, model="m", **fields):
        project.spec(task(**fields))
        sides = {"sides": {"a": {"agent": "mine/mine.yaml", **(side or {})}}}
        ours = {"mine/mine.yaml": json.dumps(SHELL_AGENT | (profile or {})), "sides.yaml": json.dumps(sides)}
        for path, text in (ours | {"mine/notes.txt": ""} | files).items():
            project.write(path, text)
        return read_request(Options(sides=Path("sides.yaml"), models=(model,)))

    return request_of


@pytest.mark.parametrize(
    "given",
    [
        {"files": {"mine/apps/server/.env": DOTENV}},
        {
            "files": {"mine/apps/server/.env": DOTENV, "mine/apps/server/src/main.py": ""},
            "profile": {"harness": ["notes.txt", "!.env"]},
        },
        {"files": {}, "side": {"env": {"XAI_API_KEY": KEY}}},
        {"files": {}, "side": {"files": {".env": DOTENV}}},
        {"files": {"a/b/mine": DOTENV}, "side": {"files": {".env": {"from": "a/b/mine"}}}},
    ],
)
def test_a_key_within_an_agents_reach_is_masked(request_of, given):
    request_of(**given)
    assert keys.mask(KEY) == "[key]"


def test_a_key_that_a_task_copies_is_masked_with_a_warning(project, request_of):
    project.write("specs/app/a/b/.env", DOTENV)
    project.write("specs/app/notes.txt", KEY)
    project.spec(task(**COPIES, verify_files={"again": {"from": "app"}}))
    request = read_request(Options(models=("m",)))
    assert keys.mask(KEY) == "[key]"
    assert any("copies a .env file that sets XAI_API_KEY" in warning for warning in request.warnings)


@pytest.mark.parametrize(
    "fields",
    [{"prompt": f"Replace {KEY}."}, {"verify": f"grep {KEY} out"}, {"verify_files": {"t": {"from": "t.sh"}}}],
)
def test_a_value_that_a_task_is_about_is_no_key(project, request_of, fields):
    project.write("specs/app/.env", DOTENV)
    project.write("specs/t.sh", f"grep {KEY} out")
    project.spec(task(**COPIES, **fields))
    assert read_request(Options(models=("m",))).warnings == ()
    assert keys.mask(KEY) == KEY


@pytest.mark.parametrize("fields", [{"prompt": f"Write {KEY}."}, {"verify": f"grep {KEY} out"}])
def test_a_task_that_holds_the_key_of_an_agents_file_is_refused(request_of, fields):
    request_of({"mine/.env.test": DOTENV}, model="oracle", **fields)
    with pytest.raises(UsageError, match=r"task one holds the XAI_API_KEY of a \.env file") as refusal:
        request_of({}, **fields)
    assert KEY not in str(refusal.value)


def test_a_prompt_that_holds_an_exported_key_is_refused(request_of, monkeypatch):
    monkeypatch.setenv("XAI_API_KEY", KEY)
    with pytest.raises(UsageError, match="task one holds your XAI_API_KEY"):
        request_of({}, prompt=f"Write {KEY}.")


def test_a_dummy_key_is_left_in_a_prompt(request_of):
    request_of({"mine/.env.test": "OPENAI_API_KEY=my-test-key"}, prompt="Write my-test-key.")
    assert keys.mask("my-test-key") == "my-test-key"


def test_no_field_of_a_record_holds_a_key(project):
    project.env["XAI_API_KEY"] = KEY
    project.spec(task(prompt=f"Use {KEY}.", tags=[KEY], category=KEY))
    project.write(f"agent/{KEY}.txt", "")
    ran = project("run", "--model", "oracle", "--harness", "agent", "--out", "record.json")
    text = (project.folder / "record.json").read_text()
    assert ran.code == 0 and "Use [key]." in text and "[key].txt" in text and "AAAABBBB" not in text
