import logging
import re
from pathlib import Path

import pytest

from panebench.host import debug_log
from tests.project import task

KEY = "made-up-key-8f3a0c55d1"


def log_of(stderr):
    return Path(re.search("^Debug log: (.*)", stderr, re.MULTILINE)[1]).read_text()


@pytest.mark.slow
def test_each_engine_call_tmux_command_and_model_call_names_its_trial(project, model, tmp_path):
    project.env |= {"MY_KEY": KEY, "XDG_CACHE_HOME": str(tmp_path)}
    project.spec(task("a"), task("b"))
    ran = project("run", *model.flags, "--key-env", "MY_KEY", "-n", "2", "--debug")
    assert ran.results == {"a": "PASS", "b": "PASS"}
    log = log_of(ran.err)
    for name in "ab":
        lines = "\n".join(line for line in log.splitlines() if f" [{name}:" in line)
        for words in ("podman run", "podman exec", "podman rm", "new-session", "tmux -C capture-pane"):
            assert words in lines
        assert re.search(r"call 0: POST chat/completions.*call 0: ANSWERED, HTTP 200", lines, re.DOTALL)
    assert KEY not in log


def test_the_log_has_each_choice_of_the_scheduler_and_each_result(project):
    project.spec(task("a"), task("b"))
    project.outcomes = {"a": "PASS", "b": "FAIL"}
    found = re.findall("run.runner: (.*)", log_of(project("run", "--model", "oracle", "--debug").err))
    assert [re.sub(r":\S+", "", line) for line in found] == [
        *("FixedScheduler chose a", "a is PASS", "FixedScheduler chose b", "b is FAIL"),
        "FixedScheduler chose to end",
    ]


def test_an_unexpected_exception_says_how_to_get_the_log_which_then_holds_it(project, monkeypatch):
    monkeypatch.setattr(project, "ran", lambda code, out, err, pid: (code, err))
    project.spec(task())
    project.outcomes = {"one": ZeroDivisionError("a bug")}
    code, err = project("run", "--model", "oracle")
    assert (code, "run with --debug" in err, "Debug log" in err) == (2, True, False)
    assert "ZeroDivisionError: a bug" in log_of(project("run", "--model", "oracle", "--debug")[1])


def test_no_key_password_or_variable_reaches_the_log_and_a_line_stays_one_line(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    logger = logging.getLogger("panebench.test")
    with pytest.raises(ValueError), debug_log.enabled():
        logger.debug("%s", ["podman", "--env=TOKEN=two\nwords", "--build-arg=A=b", "http://me:pw@host", KEY])
        logger.debug("%s", f"{'x' * 940}{KEY}\x1b[2J\n")
        raise ValueError(KEY)
    logger.debug("after the block")
    first, second, rest = log_of(capsys.readouterr().err).split("\n", 2)
    assert first.endswith("[-] test: podman --env=TOKEN=... --build-arg=A=... http://***@host '[key]'")
    assert second.endswith("x[key]␛[2J")
    assert rest.endswith("ValueError: [key]\n")
