"""Profiles as people type them."""

import re

import pytest

from panebench.agents.agent import load_agent
from panebench.agents.profile_files import SHIPPED, shipped_names
from panebench.commands.registry import COMMANDS
from panebench.errors import UsageError
from panebench.specs.shell import find_syntax_errors
from tests.agents.dialects import AGENTS

IDLE = "idle: '^>'\n"
RUNS = "command: agent\n"


def loaded(folder, text, encoding="utf-8"):
    (folder / "mine.yaml").write_bytes(text.encode(encoding))
    return load_agent(str(folder / "mine.yaml"))


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("", 1, "idle"),
        (RUNS, 1, 'needs a value for "idle"'),
        (IDLE + "comand: agent\n", 2, 'Did you mean "command"'),
        (IDLE + "send: !{{prompt}}\n", 2, "single quotes"),
        (IDLE + "command: ! agent\n", 2, "as a tag"),
        (IDLE + "busy: [working]\n", 2, "single quotes"),
        (IDLE + "busy: step #1\n", 2, "cuts this text"),
        (IDLE + 'busy: "\\bworking"\n', 2, "backspace"),
        (IDLE + "busy: status: working\n", 2, "single quotes"),
        (IDLE + "busy: '(working'\n", 2, "not a regular expression"),
        (IDLE + "busy: ''\n", 2, "matches every screen"),
        (IDLE + "busy: {match: a, title: b}\n", 2, "or else title"),
        (IDLE + RUNS + "install: >\n  echo a\n  echo b\n", 3, "joins these lines"),
        (IDLE + RUNS + "install: echo 'a\n", 3, "syntax error"),
        (IDLE + "settle: 1\n" + IDLE, 3, "on line 1"),
        (IDLE + "env:\n\tA: b\n", 3, "tab"),
        (IDLE + "env:\n  A: {{url}}\n", 3, "single quotes"),
        (IDLE + "env:\n  A B: c\n", 3, "environment variable"),
        (IDLE + "command:\n", 2, "is empty"),
        (IDLE + "command: agent {{modle}}\n", 2, 'Did you mean "model"'),
        (IDLE + "send: hello\n", 2, "{{prompt}}"),
        (IDLE + "input: '^> .*'\n", 2, "one group"),
        (IDLE + "submit: Return\n", 2, "no tmux key"),
        (IDLE + "dialogs:\n  - match: sure\n", 3, "keys"),
        (IDLE + "settle: soon\n", 2, "not a time"),
        (IDLE + "install: 'true'\n", 2, "needs a command"),
        (IDLE + RUNS + "runs_in: host\nfiles: {~/.profile: x}\n", 4, "relative"),
        (IDLE + RUNS + "harness: src/*.py\n", 3, "matches no file"),
        (IDLE + RUNS + "mount: .\n", 3, "no harness file"),
        (IDLE + RUNS + "mount: src\n", 3, "not a folder"),
        (IDLE + RUNS + "mount: .:opt\nharness: mine.yaml\n", 3, "FOLDER:/TARGET"),
    ],
)
def test_a_bad_profile_is_refused_with_file_line_and_cause(tmp_path, text, line, words):
    with pytest.raises(UsageError) as refusal:
        loaded(tmp_path, text)
    assert f"mine.yaml:{line}: " in str(refusal.value)
    assert words in str(refusal.value)


def test_values_stay_the_text_that_was_typed(tmp_path):
    profile = loaded(tmp_path, "idle: 010\nversion: 1.10\nenv: {A: no, B: 2026-01-05}\nsubmit: y\n").profile
    assert (profile.idle.match, profile.version, profile.submit) == ("010", "1.10", ("y",))
    assert profile.env == {"A": "no", "B": "2026-01-05"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_profile_from_windows_has_the_key_of_its_clean_twin(tmp_path, encoding):
    clean = loaded(tmp_path, IDLE + RUNS + "runs_in: host\nstartup: 120\nsubmit: [Escape, Enter]\n")
    text = "x-p: &p '^>'\nidle: *p\n" + RUNS + "runs_in: Host\nstartup: 2m\nsubmit: Escape Enter\n"
    assert loaded(tmp_path, text.replace("\n", "\r\n"), encoding).profile_hash == clean.profile_hash


@pytest.mark.parametrize("name", AGENTS)
def test_a_third_party_profile_installs_the_version_that_it_states(name):
    profile = load_agent(name).profile
    assert re.search(rf"(==|@){re.escape(profile.version)}\s", profile.install)
    assert find_syntax_errors([profile.install, profile.command]) == {}


def test_no_python_names_a_third_party_agent():
    names = "|".join(name for name in shipped_names() if load_agent(name).profile.install)
    examples = "|".join(re.escape(f'"{one}"') for command in COMMANDS.values() for one in command.examples)
    texts = {file: re.sub(examples, "", file.read_text()) for file in SHIPPED.parent.parent.rglob("*.py")}
    assert [file for file, text in texts.items() if re.search(rf"\b({names})\b", text, re.IGNORECASE)] == []
